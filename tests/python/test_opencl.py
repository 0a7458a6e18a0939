"""PyOpenCL arrays, queues and events, and the command on a device."""

import gc
import json
import os
import pickle
import subprocess
import sys
import threading

import numpy as np
import pyopencl as cl
import pyopencl.array as cla
import pytest
from ml_dtypes import bfloat16

import cliffless

pytestmark = pytest.mark.devices

RNG = np.random.default_rng(1)
PRODUCT = """
a = np.ones((40, 40), np.float32)
assert (cliffless.matmul(a, a, device="opencl", plan="direct") == 40).all()
"""


def integers(*shape, dtype=np.float32):
    return RNG.integers(-3, 4, shape).astype(dtype)


@pytest.fixture(scope="module")
def queue():
    return cl.CommandQueue(cl.Context(cl.get_platforms()[0].get_devices()[:1]))


def test_every_operation_takes_host_arrays():
    a, b = integers(50, 140)[:, ::2], integers(60, 70).T
    out = np.full((50, 120), 7, np.float32)
    cliffless.matmul(a, b, out=out[:, ::-2], beta=1, device="opencl")
    np.testing.assert_array_equal(out[:, ::-2], a @ b + 7)
    assert (out[:, ::2] == 7).all()
    np.testing.assert_array_equal(cliffless.linear(a, b.T, b[0], device="opencl"), a @ b + b[0])
    np.testing.assert_array_equal(
        cliffless.convert(a, bfloat16, device="opencl:0"), a.astype(bfloat16)
    )
    np.testing.assert_allclose(cliffless.softmax(a, device="opencl"), cliffless.softmax(a), 2e-6)


def test_every_operation_takes_and_returns_pyopencl_arrays(queue):
    a, b = integers(50, 70), integers(60, 70)
    on_a, on_b = cla.to_device(queue, a), cla.to_device(queue, b)
    product = cliffless.matmul(on_a[3:, 1::2], on_b.T[1::2])
    assert isinstance(product, cla.Array)
    assert product.queue == queue
    np.testing.assert_array_equal(product.get(), a[3:, 1::2] @ b.T[1::2])
    np.testing.assert_array_equal(cliffless.linear(on_a, on_b, b[:, 0]).get(), a @ b.T + b[:, 0])
    assert cliffless.matmul(on_a[0], on_a[1]).get() == a[0] @ a[1]
    assert cliffless.matmul(on_a[:0], on_b.T).shape == (0, 60)
    np.testing.assert_allclose(cliffless.softmax(on_b, out=on_b).get(), cliffless.softmax(b), 2e-6)
    narrow = cliffless.convert(on_a, bfloat16, inplace=True)
    assert narrow.base_data == on_a.base_data
    np.testing.assert_array_equal(cliffless.convert(narrow, np.float32).get(), a)


def test_a_call_returns_at_once_and_keeps_order_by_events(queue):
    unordered = cl.CommandQueue(
        queue.context, properties=cl.command_queue_properties.OUT_OF_ORDER_EXEC_MODE_ENABLE
    )
    a = cla.to_device(unordered, np.zeros((50, 50), np.float32))
    gate = cl.UserEvent(queue.context)
    ones = np.ones((50, 50), np.float32)
    a.add_event(cl.enqueue_copy(queue, a.data, ones, wait_for=[gate], is_blocking=False))
    result = cliffless.convert(cliffless.matmul(cliffless.matmul(a, a), a), bfloat16, inplace=True)
    unordered.flush()
    waiting = result.events[-1].command_execution_status
    gate.set_status(cl.command_execution_status.COMPLETE)
    assert waiting != cl.command_execution_status.COMPLETE
    assert (cliffless.convert(result, np.float32).get() == bfloat16(2500)).all()


def test_bad_arrays_are_refused(queue):
    a = cla.to_device(queue, integers(32, 32))
    with pytest.raises(ValueError, match="overlaps a"):
        cliffless.matmul(a[:16, :16], a[16:, :16], out=a[8:24, 8:24])
    part = cla.Array(queue, (8, 32), np.float32, data=a.data.get_sub_region(1024, 1024))
    with pytest.raises(ValueError, match="overlaps x"):
        cliffless.softmax(a[4:12], out=part)
    cliffless.softmax(a[:8], out=part)
    with pytest.raises(ValueError, match="does not fit in its buffer of 4096 bytes"):
        cliffless.softmax(cla.Array(queue, (33, 32), np.float32, data=a.data))
    with pytest.raises(ValueError, match="multiple of 4"):
        cliffless.softmax(cla.Array(queue, (4,), np.float32, data=a.data, offset=2))
    other = cl.CommandQueue(cl.Context([queue.device]))
    with pytest.raises(ValueError, match="b is in another context"):
        cliffless.matmul(a, cla.to_device(other, integers(32, 32)))
    with pytest.raises(ValueError, match="no queue"):
        cliffless.softmax(a.with_queue(None))
    with pytest.raises(ValueError, match="device is 'cpu', but"):
        cliffless.softmax(a, device="cpu")
    with pytest.raises(ValueError, match="'gpu' is not cpu, opencl"):
        cliffless.softmax(a, device="gpu")
    with pytest.raises(TypeError, match="PyOpenCL queue, not int"):
        cliffless.softmax(a, device=0)
    with pytest.raises(cliffless.DeviceError, match="no opencl:9; this machine has opencl:0"):
        cliffless.softmax(integers(3), device="opencl:9")


def test_packed_weights_stay_on_their_device(queue):
    w = cliffless.quantize(integers(37, 64), "q4_0")
    x = integers(1, 64)
    expected = cliffless.linear(x, w)
    on_w = cliffless.QuantizedMatrix(cla.to_device(queue, w.data), "q4_0", w.shape)
    own = cliffless.pack(w, device="opencl")
    for packed in (
        own,
        cliffless.pack(w, queue),
        cliffless.pack(on_w),
        pickle.loads(pickle.dumps(own)),
    ):
        assert packed.device == "opencl:0"
        np.testing.assert_array_equal(cliffless.unpack(packed).data, w.data)
        np.testing.assert_allclose(cliffless.linear(x, packed), expected, atol=1e-4)
    on_x = cla.to_device(queue, x)
    for weights in (cliffless.pack(own, queue), on_w):
        np.testing.assert_allclose(cliffless.linear(on_x, weights).get(), expected, atol=1e-4)
    assert cliffless.pack(own, "cpu").device == "cpu"
    with pytest.raises(ValueError, match="w is in another context"):
        cliffless.linear(on_x, own)
    with pytest.raises(ValueError, match="packed for the CPU"):
        cliffless.linear(on_x, cliffless.pack(w))
    with pytest.raises(ValueError, match="host memory"):
        cliffless.dequantize(on_w)


def test_packed_weights_are_freed_on_release():
    def resident():
        with open("/proc/self/statm") as file:
            return int(file.read().split()[1]) * os.sysconf("SC_PAGE_SIZE")

    if not cliffless.devices()[0].is_cpu:
        pytest.skip("only a CPU device's memory is the process's")
    w = np.ones((4096, 4096), np.float32)
    packed = [cliffless.pack(w, "opencl") for _ in range(3)]
    held = resident()
    del packed
    gc.collect()
    assert held - resident() > 2.5 * w.nbytes


def test_threads_share_a_device():
    wrong = []

    def work(value):
        a = np.full((50, 50), value, np.float32)
        for _ in range(50):
            wrong.append((cliffless.matmul(a, a, device="opencl") != 50 * value**2).any())

    threads = [threading.Thread(target=work, args=(value,)) for value in range(4)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert wrong == [False] * 200


def test_running_out_of_memory_names_the_device_and_later_calls_work(python):
    code = """
wide = np.broadcast_to(np.float32(1), (40000, 1))
try:
    cliffless.matmul(wide, wide.T, device="opencl")
except MemoryError as error:
    assert isinstance(error, cliffless.DeviceError)
    print(error)
"""
    done = python(code + PRODUCT, POCL_MEMORY_LIMIT="1")
    assert done.returncode == 0, done.stderr
    assert cliffless.devices()[0].name in done.stdout
    assert "cannot allocate 6400000000 bytes" in done.stdout


def test_a_forked_child_gets_an_error_and_does_not_hang(python):
    code = """
if os.fork() == 0:
    try:
        cliffless.matmul(a, a, device="opencl")
    except cliffless.DeviceError as error:
        print(error, cliffless.matmul(a, a)[0, 0], flush=True)
    os._exit(0)
os.wait()
"""
    assert "'spawn' does 40.0" in python(PRODUCT + code).stdout


def test_without_a_driver_the_cpu_works_and_info_says_why(cli, python, tmp_path):
    absent = {"OCL_ICD_VENDORS": str(tmp_path)}
    assert "opencl     unavailable: no driver is installed" in cli("info", **absent).stdout
    assert "no driver" in cli("bench", "--device", "opencl", status=2, **absent).stderr
    assert python("print(cliffless.devices())", **absent).stdout == "[]\n"
    (tmp_path / "libOpenCL.so.1").write_text("no library")
    done = cli("info", "--json", LD_LIBRARY_PATH=str(tmp_path))
    assert "libOpenCL.so.1 cannot be loaded" in json.loads(done.stdout)["backends"][0]["reason"]


def test_nothing_links_to_opencl(build):
    for file in ("cliffless", "libcliffless.so"):
        assert "OpenCL" not in subprocess.check_output(["ldd", build / file], text=True)


def test_only_a_terminal_is_told_of_compiling(python, tmp_path):
    def said_on_a_terminal():
        screen, terminal = os.openpty()
        code = f"import numpy as np, cliffless{PRODUCT}"
        env = os.environ | {"CLIFFLESS_CACHE_DIR": str(tmp_path)}
        subprocess.run([sys.executable, "-c", code], stderr=terminal, env=env, check=True)
        os.write(terminal, b"end")
        said = ""
        while not said.endswith("end"):
            said += os.read(screen, 4096).decode()
        os.close(terminal)
        os.close(screen)
        return said

    assert said_on_a_terminal().count("compiling kernels for opencl:0") == 1
    assert said_on_a_terminal() == "end"
    assert python(PRODUCT).stderr == ""


def test_compiled_programs_are_cached_whatever_befalls_the_cache(python, tmp_path):
    def step(folder=tmp_path):
        done = python(PRODUCT, CLIFFLESS_CACHE_DIR=str(folder), CLIFFLESS_VERBOSE="1")
        assert done.returncode == 0, done.stderr
        (verb,) = (verb for verb in ("compiled", "loaded") if f": {verb} direct" in done.stderr)
        return verb

    verbs = []
    cold = [threading.Thread(target=lambda: verbs.append(step())) for _ in range(8)]
    for thread in cold:
        thread.start()
    for thread in cold:
        thread.join()
    assert len(verbs) == 8
    assert "compiled" in verbs
    (entry,) = (tmp_path / "programs").iterdir()
    assert step() == "loaded"
    whole = entry.read_bytes()
    driver = cl.get_platforms()[0].get_devices()[0].driver_version.encode()
    for damaged in (b"", whole[: len(whole) // 2], whole.replace(driver, b"0" * len(driver), 1)):
        entry.write_bytes(damaged)
        assert step() == "compiled"
    assert step() == "loaded"
    assert step("/proc/read-only") == "compiled"


def test_the_commands_take_a_device(cli, tmp_path):
    on = ("--device", "opencl", "--json")
    info = json.loads(cli("info", *on).stdout)
    assert info["backends"][0]["devices"][0]["name"] == cliffless.devices()[0].name
    assert info["limits"]["f32_gflops"] > 0
    words = ("matmul:f32:70", "convert:f32:bf16:999:inplace", "softmax:f32:9x100")
    done = cli("bench", *words, "--time", "0.01", *on)
    for result in json.loads(done.stdout):
        assert result["correct"]
        assert result["device"] == "opencl:0"
        assert result["plan"].startswith("opencl.")
    (tmp_path / "device.json").write_text(done.stdout)
    (tmp_path / "cpu.json").write_text(
        cli("bench", words[0], "-t1", "--time", "0", "--json").stdout
    )
    assert (
        "in common"
        in cli("compare", tmp_path / "cpu.json", tmp_path / "device.json", status=2).stderr
    )
    stress = json.loads(cli("stress", "matmul:f32:70", "--duration", "0.2", *on).stdout)
    assert stress["results"] > 1
    assert stress["wrong"] == 0
    assert "for the CPU" in cli("bench", "-t2", *on, status=2).stderr


def test_a_sweep_takes_a_device(build):
    command = [build / "cliffless", "sweep", "matmul:f32:70..72+1", "--device", "opencl", "--json"]
    (survey,) = json.loads(subprocess.run(command, capture_output=True).stdout)
    assert survey["device"] == "opencl:0"
    assert [point["seconds"] > 0 for point in survey["series"][0]["points"]] == [True] * 3


def test_a_model_runs_on_a_device(cli, tmp_path):
    from safetensors.numpy import save_file

    save_file({"layer.weight": integers(64, 96)}, tmp_path / "model.safetensors")
    for flags in ((), ("--unpacked",), ("--quantize", "q4_0")):
        arguments = (tmp_path / "model.safetensors", "--batch", "1", "--time", "0", *flags)
        (result,) = json.loads(cli("bench", *arguments, "--device", "opencl", "--json").stdout)
        assert result["correct"]
        assert result["plan"].startswith("opencl.")


def test_tuning_a_device_keeps_a_record_for_it_alone(cli, python, tmp_path):
    word = "convert:f32:bf16:50000"
    code = f"""
(t,) = cliffless.tune("{word}", 2, device="opencl")
assert len(t.candidates) > 1 and all(c.seconds > 0 for c in t.candidates), t.candidates
"""
    env = {"CLIFFLESS_CACHE_DIR": str(tmp_path)}
    # The driver is already running in the process that tunes.
    done = python(PRODUCT + code, **env)
    assert done.returncode == 0, done.stderr
    document = json.loads((tmp_path / "tuning.json").read_text())
    assert document["records"][0]["target"] == "opencl"
    document["records"][0]["plan"] = "opencl.runs,w=4,gx=16,each=2"
    (tmp_path / "tuning.json").write_text(json.dumps(document))
    assert (
        "plan     opencl.runs,w=4,gx=16,each=2"
        in cli("explain", word, "--device", "opencl", **env).stdout
    )
    assert "from     cost model\n" in cli("explain", word, "-t1", **env).stdout
