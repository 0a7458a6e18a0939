"""Python and the command on the emulated CUDA driver, which a process must have from its start."""

import json
import os
import shutil
from pathlib import Path

import pytest

pytestmark = pytest.mark.devices

PRELUDE = """
import pickle, ml_dtypes, pytest
from cuda_arrays import *
a = np.arange(12, dtype=np.float32).reshape(3, 4)
"""


def link_as_wheels(build, place, nvrtc="cu13/lib", cublas="cu13/lib"):
    """The emulated driver alone in place/driver, and the other libraries in place/nvidia."""
    for folder, library in [
        ("driver", "driver/libcuda.so.1"),
        (f"nvidia/{nvrtc}", "nvrtc/libnvrtc.so.13"),
        (f"nvidia/{cublas}", "driver/libcublasLt.so.13"),
    ]:
        (place / folder).mkdir(parents=True, exist_ok=True)
        (place / folder / Path(library).name).symlink_to(build / "emulation" / library)


@pytest.fixture(scope="module")
def cache(tmp_path_factory):
    return tmp_path_factory.mktemp("cuda")


@pytest.fixture
def emulated(build, cache):
    return {
        "LD_LIBRARY_PATH": str(build / "emulation" / "driver"),
        "CLIFFLESS_CUDA_PATH": str(build / "emulation" / "nvrtc"),
        "CLIFFLESS_CACHE_DIR": str(cache),
    }


@pytest.fixture
def passes(python, emulated):
    def call(code, **env):
        path = os.pathsep.join([str(Path(__file__).parent), os.environ.get("PYTHONPATH", "")])
        done = python(PRELUDE + code, PYTHONPATH=path, **emulated, **env)
        assert done.returncode == 0, done.stderr
        return done

    return call


def test_a_call_goes_on_the_frameworks_current_stream_and_does_not_wait(passes):
    passes("""
x, y = CupyArray(a), CupyArray(a.T)
c = cliffless.matmul(x, y)
wait(None)
assert type(c) is CupyArray and x.streams == y.streams == [-1] and not c.host.any()
wait(current.ptr)
assert (c.host == a @ a.T).all()
""")


def test_other_frameworks_are_told_the_stream_and_waited_for(passes):
    passes("""
x, y = Array(a), Array(a.T)
c = cliffless.matmul(x, y)
assert type(c) is Array and x.streams == [1] and (c.host == a @ a.T).all()
c = cliffless.matmul(CupyArray(a), y)
assert y.streams[-1] == current.ptr and (c.host == a @ a.T).all()
""")


def test_types_packed_weights_and_host_operands(passes):
    passes("""
small = cliffless.convert(Array(a.astype(ml_dtypes.bfloat16)), "f8_e4m3fn")
assert small.dtype == ml_dtypes.float8_e4m3fn and (small.host == a).all()
w = cliffless.quantize(np.full((5, 32), -8, np.float32), "q4_0")
x = np.ones(32, np.float32)
packed = cliffless.pack(cliffless.QuantizedMatrix(Array(w.data), "q4_0", w.shape))
again = pickle.loads(pickle.dumps(packed))
assert packed.device == again.device == "cuda:0"
assert (cliffless.linear(Array(x), packed, np.ones(5)).host == -255).all()
assert (cliffless.linear(x, again) == -256).all()
""")


def test_bad_arrays_are_refused(passes):
    passes("""
for error, cause, call in [
    (ValueError, "JAX array", lambda: cliffless.softmax(Array(a), out=JaxArray(a))),
    (ValueError, "b is on cuda:1", lambda: cliffless.matmul(Array(a), Array(a.T, 1))),
    (ValueError, "device is 'cpu'", lambda: cliffless.softmax(Array(a), device="cpu")),
    (ValueError, "host memory", lambda: cliffless.quantize(Array(np.ones((2, 32))), "q4_0")),
    (TypeError, "int32", lambda: cliffless.softmax(Array(a.astype(np.int32)))),
    (TypeError, "in place", lambda: cliffless.convert(Array(a), "f16", inplace=True)),
    (cliffless.DeviceError, "use opencl", lambda: cliffless.softmax(a, device="cuda:4")),
]:
    with pytest.raises(error, match=cause):
        call()
""")


def test_a_second_process_compiles_nothing(passes):
    code = "cliffless.log_softmax(a, device='cuda:2')"
    first, second = (passes(code, CLIFFLESS_VERBOSE="1").stderr for _ in range(2))
    assert "compiled along for cuda:2" in first
    assert "loaded along for cuda:2" in second
    assert "compiled" not in second


@pytest.mark.parametrize(
    ("nvrtc", "cublas"), [("cu13/lib", "cu13/lib"), ("cuda_nvrtc/lib", "cublas/lib")]
)
def test_the_libraries_are_found_in_a_folder_of_nvidias_wheels(
    python, build, cache, tmp_path, nvrtc, cublas
):
    """What NVIDIA's own libraries compile or launch cannot run on the emulated driver."""
    link_as_wheels(build, tmp_path, nvrtc, cublas)
    done = python(
        "for plan in ('cublaslt', 'direct'):\n"
        "    print(cliffless.matmul(np.ones(3), np.ones(3), device='cuda', plan=plan))",
        LD_LIBRARY_PATH=str(tmp_path / "driver"),
        CLIFFLESS_CUDA_PATH=str(tmp_path / "nvidia"),
        CLIFFLESS_CACHE_DIR=str(cache),
    )
    assert done.stdout == "3.0\n3.0\n", done.stderr


def test_the_newest_nvrtc_is_taken_and_an_older_one_than_the_card_gives_ptx(
    python, build, cache, tmp_path
):
    for folder in ("13.2", "13.4/lib64"):
        (tmp_path / folder).mkdir(parents=True)
        shutil.copy(build / "emulation/nvrtc/libnvrtc.so.13", tmp_path / folder)
    done = python(
        "print(cliffless.matmul(np.ones(3), np.ones(3), device='cuda', plan='direct'))",
        LD_LIBRARY_PATH=f"{build / 'emulation/driver'}:{tmp_path / '13.2'}",
        CUDA_HOME=str(tmp_path / "13.4"),
        CLIFFLESS_CACHE_DIR=str(tmp_path),
    )
    assert done.stdout == "3.0\n", done.stderr
    (entry,) = (tmp_path / "programs").iterdir()
    assert b"NVRTC 13.4\n--gpu-architecture=compute_80 " in entry.read_bytes()
    assert b" --no-cache\n" in entry.read_bytes()


def test_a_fallback_is_told(cli, passes, emulated):
    code = "cliffless.matmul(*[np.ones((33, 33), 'f2')] * 2, device='cuda', plan='cublaslt')"
    assert "(staged ran: cuBLASLt offers no" in passes(code, CLIFFLESS_VERBOSE="1").stderr
    told = cli("explain", "matmul:f16:33", "--device", "cuda", "--plan", "cublaslt", **emulated)
    assert "staged would run: cuBLASLt offers no" in told.stdout


def test_workspace_is_the_frameworks_own(passes):
    passes("""
made = []
sys.modules["cupy"].empty = lambda *form: made.append(CupyArray(np.zeros(*form))) or made[-1]
c = cliffless.matmul(CupyArray(a), CupyArray(a.T), plan="staged")
wait(current.ptr)
assert (c.host == a @ a.T).all() and made[1].dtype == np.uint8 and made[1].host.any()
""")


def test_attention_and_experts(passes):
    passes("""
x = a / 9
y = cliffless.attention(Array(x), Array(x), Array(x), causal=True)
np.testing.assert_allclose(y.host, cliffless.attention(x, x, x, causal=True), 1e-5)
w, ids = np.stack([a, -a]), np.array([[1], [-1], [0]])
y = cliffless.grouped_linear(Array(a), cliffless.pack(w, "cuda"), Array(ids), activation="relu")
assert (y.host == cliffless.grouped_linear(a, w, ids, activation="relu")).all()
""")


def test_a_devices_name_stays_text(cli, emulated):
    name = 'Emulated GTX 1080 <b>"{}\x1b[2J'
    shown = name.replace("\x1b", r"\x1b")
    assert json.dumps(name) in cli("info", "--json", **emulated).stdout
    assert shown in cli("info", **emulated).stdout
    refusal = cli("explain", "matmul:f32:8", "--device", "cuda:4", status=2, **emulated)
    assert shown in refusal.stderr


def test_info_lists_the_cards_or_says_why_not(cli, emulated):
    def cuda(**env):
        backends = json.loads(cli("info", "--json", **emulated, **env).stdout)["backends"]
        return next(backend for backend in backends if backend["name"] == "cuda")

    devices = cuda()["devices"]
    assert devices[1]["name"] == "Emulated Tesla T4"
    assert ["reason" in device for device in devices] == [False] * 4 + [True]
    refusal = cli(
        "explain", "matmul:f32:8", "--device", "cuda", status=2, CUDA_VISIBLE_DEVICES="", **emulated
    )
    assert "cuda is not available: the driver finds no GPU" in refusal.stderr
