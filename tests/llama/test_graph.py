"""How the plug-in runs a graph, and what it costs its host."""

import ctypes
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import gguf
import numpy as np
import pytest

from hosts import HOST, ROOT, call, new_context, read, run_example, weights_buffer
from program_models import quantize, write_random

F32, F16, I32 = (gguf.GGMLQuantizationType[name] for name in ("F32", "F16", "I32"))


@pytest.mark.parametrize(("model", "gate"), [("plain", "linear"), ("experts", "grouped_linear")])
def test_a_token_is_one_part_with_its_products_fused(models, model, gate):
    log = run_example(quantize(models / f"{model}.gguf", "Q8_0"), CLIFFLESS_VERBOSE="1")
    assert re.search(r"splits = 2\b", log)
    assert re.search(r"cliffless: linear of( linear:q8_0:1x256x256\S* \S*){3} ", log)
    assert re.search(rf"cliffless: gated {gate} of( linear:q8_0:1x288x256\S* \S*){{2}} ", log)


def test_it_lets_gpus_be_pipelined(load_plug_in):
    load_plug_in()

    class Properties(ctypes.Structure):
        _fields_ = (
            *(
                (name, ctypes.c_void_p)
                for name in ("name", "description", "free", "total", "type", "id")
            ),
            *((name, ctypes.c_bool) for name in ("is_async", "host_buffer", "from_host", "events")),
            ("later", ctypes.c_char * 256),
        )

    call(
        "backend_dev_get_props",
        call("backend_dev_by_name", b"CLIFFLESS"),
        ctypes.byref(found := Properties()),
    )
    assert (found.is_async, found.host_buffer, found.events) == (True, False, True)


def test_experts_take_no_mappings_and_leave_their_source_alone(load_plug_in):
    load_plug_in()
    context, data = new_context(), np.random.default_rng(0).integers(1, 256, 24 << 21, np.uint8)
    w, kept = call("new_tensor_3d", context, F16, 1024, 1024, 24), data.copy()
    buffer = weights_buffer(context)
    before = Path("/proc/self/maps").read_text().count("\n")
    call("backend_tensor_set", w, data.ctypes.data, 0, data.size)
    assert Path("/proc/self/maps").read_text().count("\n") < before + 12
    assert read(w, 0, data.size) == data.tobytes() == kept.tobytes()
    call("backend_buffer_free", buffer)
    call("free", context)


def test_other_operations_on_packed_weights_and_an_id_of_minus_one(load_plug_in):
    load_plug_in()
    values = np.random.default_rng(0).standard_normal((2, 20, 32), np.float32)
    weights, context = new_context(), new_context()
    w = call("new_tensor_3d", weights, F32, 32, 20, 2)
    buffer = weights_buffer(weights)
    call("backend_buffer_set_usage", buffer, 1)
    call("backend_tensor_set", w, values.ctypes.data, 0, values.nbytes)
    x, ids = (
        call("new_tensor_3d", context, F32, 32, 1, 1),
        call("new_tensor_2d", context, I32, 3, 1),
    )
    results = [call("mul_mat_id", context, w, x, ids), call("sum_rows", context, w)]
    graph = call("new_graph", context)
    for tensor in (x, ids):
        call("set_input", tensor)
    for tensor in results:
        call("set_output", tensor)
        call("build_forward_expand", graph, tensor)
    backends = [call("backend_init_by_name", name, None) for name in (b"CLIFFLESS", b"CPU")]
    scheduler = call("backend_sched_new", (ctypes.c_void_p * 2)(*backends), None, 2, 2048, 0, 0)
    call("backend_sched_synchronize", scheduler)
    call("backend_sched_alloc_graph", scheduler, graph)
    # So the host makes no copy of the weights.
    assert (
        call("backend_sched_get_tensor_backend", scheduler, results[1]).value == backends[0].value
    )
    for _ in range(2):
        call("backend_tensor_set", x, np.ones(32, np.float32).tobytes(), 0, 128)
        call("backend_tensor_set", ids, np.int32([1, -1, 0]).tobytes(), 0, 12)
        call("backend_sched_graph_compute", scheduler, graph)
        sums = values.sum(2)
        for tensor, expected in zip(
            results, (np.array([sums[1], 0 * sums[0], sums[0]]), sums), strict=True
        ):
            found = np.frombuffer(read(tensor, 0, expected.nbytes), np.float32)
            np.testing.assert_allclose(found, expected.ravel(), atol=1e-5)
    call("backend_sched_free", scheduler)
    for backend in backends:
        call("backend_free", backend)
    call("backend_buffer_free", buffer)


THREADS = """
import ctypes, pathlib, sys
library, model, evaluates = sys.argv[1:4]
# Nothing that it loads is global, as in a wheel.
plain = ctypes.CDLL
ctypes.CDLL = lambda path, **_: plain(path)
import llama_cpp
plain(llama_cpp.llama_cpp._lib._name).ggml_backend_load(library.encode())
model = llama_cpp.Llama(model, n_threads=2, n_threads_batch=2, verbose=False)
if evaluates:
    model.eval(list(range(5, 45)))
    assert "libgomp" not in pathlib.Path("/proc/self/maps").read_text()
print(*(x.read_text().strip() for x in pathlib.Path("/proc/self/task").glob("*/comm")))
"""


def thread_names(tmp_path, library, libraries, evaluates, *arguments):
    write_random(tmp_path / "wide.gguf", 512, 1024, 1, 300)
    env = {
        "LLAMA_CPP_LIB_PATH": libraries,
        "LD_LIBRARY_PATH": libraries,
        "OPENBLAS_NUM_THREADS": "1",
        "CLIFFLESS_NUM_THREADS": "3",
    }
    command = [
        sys.executable,
        "-c",
        THREADS,
        library,
        tmp_path / "wide.gguf",
        evaluates,
        *arguments,
    ]
    done = subprocess.run(command, env=os.environ | env, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout.split()


def test_packing_keeps_to_the_programs_threads(tmp_path, library):
    libraries = str(HOST / "build/bin")
    assert len(thread_names(tmp_path, library, libraries, "")) == 3
    assert len(thread_names(tmp_path, library, libraries, "", "-t", "1")) == 1


def test_it_finds_a_wheels_renamed_openmp(tmp_path, library):
    own = re.search(r"/\S*libgomp\S*", Path("/proc/self/maps").read_text())[0]
    libraries = Path(shutil.copytree(HOST / "build/bin", tmp_path / "bin", symlinks=True))
    shutil.copy(own, libraries / "libgomx.so.1")
    for file in libraries.glob("lib*"):
        if not file.is_symlink():
            file.write_bytes(file.read_bytes().replace(b"libgomp.so.1", b"libgomx.so.1"))
    names = thread_names(tmp_path, library, str(libraries), "yes")
    assert len(names) > 1
    assert "cliffless" not in names


def test_only_what_the_host_has_on_matrix_instructions_is_left_to_it(tmp_path):
    (tmp_path / "ask.cpp").write_text("""
        #include <cstdio>
        #include "deference.hpp"
        using namespace cliffless::ggml;
        int main() {
          for (int i = 0; i < GGML_TYPE_COUNT; ++i) {
            const auto type = static_cast<ggml_type>(i);
            if (host_has_amx_kernel(GGML_OP_MUL_MAT_ID, type, 64)) return 1;
            if (host_has_amx_kernel(GGML_OP_MUL_MAT, type, 48)) return 1;
            if (host_has_amx_kernel(GGML_OP_MUL_MAT, type, 64)) std::printf("%d ", i);
          }
        }""")
    ggml = HOST / "vendor/llama.cpp/ggml"
    subprocess.run(
        ["c++", f"-I{ggml}/include", f"-I{ROOT}/integrations/ggml", "ask.cpp"],
        cwd=tmp_path,
        check=True,
    )
    numbers = subprocess.run(tmp_path / "a.out", check=True, capture_output=True).stdout.split()
    theirs = (
        (ggml / "src/ggml-cpu/amx/common.h")
        .read_text()
        .split("qtype_has_amx_kernels")[1]
        .split("}")[0]
    )
    assert {gguf.GGMLQuantizationType(int(x)).name for x in numbers} == set(
        re.findall(r"GGML_TYPE_(\w+)", theirs)
    )


def test_an_old_tree_is_refused_clearly(tmp_path):
    for file in ("ggml/include/ggml.h", "ggml/src/ggml-backend-impl.h"):
        (tmp_path / file).parent.mkdir(parents=True)
        (tmp_path / file).touch()
    command = [
        "cmake",
        f"-DCLIFFLESS_LLAMA_SOURCE={tmp_path}",
        "-P",
        ROOT / "integrations/ggml/CMakeLists.txt",
    ]
    assert "too old" in " ".join(
        subprocess.run(command, capture_output=True, text=True).stderr.split()
    )
