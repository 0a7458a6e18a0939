"""The library as a guest in a process: threads, the GIL and the environment."""

import ctypes.util
import multiprocessing
import os
import re
import sys
import threading

import numpy as np
import pytest
import threadpoolctl

import cliffless
from affinity import CORES, needs_two_cores, placement

PRODUCT = "a = np.ones((300, 300), np.float32); cliffless.matmul(a, a"
THREADS = "print(len(os.listdir('/proc/self/task')))\n"


def test_threads_start_only_when_a_call_needs_them(python):
    small = "cliffless.matmul(np.eye(10), np.eye(10), threads=3)\n"
    done = python(f"{THREADS}{small}{THREADS}{PRODUCT}, threads=3)\n{THREADS}")
    assert done.stdout.split() == ["1", "1", "3"]


def test_an_idle_second_costs_under_20_ms_of_cpu(python):
    idle = "t = time.process_time(); time.sleep(1); print(time.process_time() - t)"
    assert float(python(f"{PRODUCT}, threads=8)\n{idle}").stdout) < 0.02


def test_other_threads_run_during_a_call():
    a = np.ones((500, 500), np.float32)
    started, ran = threading.Event(), []
    other = threading.Thread(target=lambda: (started.wait(), ran.append(True)))
    other.start()
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1000)  # The interpreter itself now never hands over.
    try:
        started.set()
        for _ in range(200):
            if not ran:
                cliffless.matmul(a, a, threads=1)
        assert ran
    finally:
        sys.setswitchinterval(interval)
        other.join()


def test_the_thread_count_follows_affinity_and_the_variable(python):
    count = "print(cliffless.default_threads())"
    pin = "os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])\n"
    assert python(pin + count, CLIFFLESS_NUM_THREADS="", OPENBLAS_NUM_THREADS="").stdout == "1\n"
    assert python(count, CLIFFLESS_NUM_THREADS="5").stdout == "5\n"


@needs_two_cores
def test_the_thread_count_follows_other_libraries_variables(python):
    code = """
for ours, openblas, omp in [
    ("", "many", " 1, 2"), ("", "1", "2"), ("", "2", "1"), ("3", "1", "1"),
    ("", "", "9" * 30), ("0", "", "1"), ("", "0", "-1"), ("", "", ""),
]:
    os.environ.update(CLIFFLESS_NUM_THREADS=ours, OPENBLAS_NUM_THREADS=openblas)
    os.environ.update(OMP_NUM_THREADS=omp)
    if os.fork() == 0:
        print(cliffless.default_threads(), flush=True)
        os._exit(0)
    os.wait()
"""
    *followed, huge, zero, unreadable, unset = map(int, python(code).stdout.split())
    assert followed == [1, 1, 2, 3]
    assert 2 <= zero == unreadable == unset <= len(CORES)
    assert unset <= huge <= len(os.sched_getaffinity(0))


@needs_two_cores
@pytest.mark.parametrize(
    ("runtime", "binding"),
    [
        ("gomp", {"OMP_PROC_BIND": "true"}),
        ("gomp", {"OMP_PLACES": ",".join(f"{{{cpu}}}" for cpu in CORES[:2])}),
        ("omp", {"KMP_AFFINITY": "granularity=fine,compact"}),
    ],
)
def test_workers_are_bound_by_taskset_and_not_by_openmp(python, runtime, binding):
    if (library := ctypes.util.find_library(runtime)) is None:
        pytest.skip(f"needs lib{runtime}")
    start = f"import ctypes; ctypes.CDLL({library!r}).omp_get_num_places()"
    first, second = both = CORES[:2]
    assert placement(python, start, both, **binding) == [2, [first], both]
    assert placement(python, start, [second], **binding) == [1, [second], [second]]
    rebind = f"{start}; os.sched_setaffinity(0, [{second}])"
    assert placement(python, rebind, both, **binding) == [1, [second], [second]]


@pytest.mark.parametrize("variable", ["CLIFFLESS_NUM_THREADS", "CLIFFLESS_MAX_ISA"])
def test_a_bad_variable_is_named(python, variable):
    assert re.search(
        f"ValueError: {variable}.*'many'", python(PRODUCT + ")", **{variable: "many"}).stderr
    )


def test_a_verbose_line_can_be_replayed(python, cli):
    code = "cliffless.matmul(np.ones((2, 9, 8))[:, ::-1], np.ones((7, 16), np.float16)[:, ::2].T)"
    done = python(code, CLIFFLESS_VERBOSE="1", CLIFFLESS_MAX_ISA="scalar")
    _, problem, plan, _, unit = done.stderr.split()
    assert plan.startswith("scalar.")
    assert unit == "ms"
    assert problem in cli("bench", problem, "--plan", plan, "--time", "0").stdout


def test_threadpoolctl_sees_and_limits_the_threads(python):
    (ours,) = threadpoolctl.ThreadpoolController().select(internal_api="cliffless").info()
    assert (ours["num_threads"], ours["version"]) == (
        cliffless.default_threads(),
        cliffless.__version__,
    )
    limited = "import threadpoolctl\nwith threadpoolctl.threadpool_limits(1, 'blas'): "
    done = python(f"{limited}{PRODUCT})\n{THREADS}{PRODUCT})\n{THREADS}", CLIFFLESS_NUM_THREADS="3")
    assert done.stdout.split() == ["1", "3"]
    with pytest.raises(ValueError, match="threads is -1"):
        cliffless.set_default_threads(-1)


@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_matrices_travel_to_other_processes(method, monkeypatch):
    x = np.random.default_rng(0).integers(-8, 8, (300, 256)).astype(np.float32)
    x[:, ::32] = -8
    blocks = cliffless.quantize(x, "q4_0")
    weights = [blocks, cliffless.pack(blocks), cliffless.pack(x.astype(np.float16))]
    expected = cliffless.matmul(x, x.T, threads=2)
    # A new interpreter then packs in another layout.
    monkeypatch.setenv("CLIFFLESS_MAX_ISA", "scalar")
    with multiprocessing.get_context(method).Pool(1) as pool:
        results = pool.starmap_async(cliffless.linear, [(x, w) for w in weights]).get(60)
        results.append(cliffless.linear(x, pool.apply(cliffless.pack, (blocks,))))
    np.testing.assert_array_equal(results, [expected] * 4)
