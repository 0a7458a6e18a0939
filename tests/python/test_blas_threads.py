"""The drop-in beside the OpenBLAS of NumPy's and SciPy's wheels: whose code, and whose threads."""

import os
import re
import subprocess
import sys

import pytest

pytestmark = pytest.mark.skipif(
    not 2 <= len(os.sched_getaffinity(0)) <= 32, reason="pools are shared on 2 to 32 processors"
)

PRELUDE = """
import os, signal, threading, time
from pathlib import Path
import numpy as np
from threadpoolctl import threadpool_limits

rng = np.random.default_rng(0)
a, v = rng.integers(-4, 5, (800, 800)).astype(float), np.ones(800)
small = a[:200, :200].copy()

def product():
    assert (small @ small)[0, 0] == (small[0] * small[:, 0]).sum()

def numpy_jobs():
    assert (a @ v == a.sum(1)).all()

def scipy_jobs():
    from scipy.linalg import blas
    assert (blas.dtrmm(1, small, np.eye(200)) == np.triu(small)).all()

def lu():
    assert np.allclose(np.linalg.solve(small, small), np.eye(200))

def openblas_workers():
    '''For each, once all are asleep: the nanoseconds that it has run, and how often.'''
    python = {thread.native_id for thread in threading.enumerate()} | {os.getpid()}
    tasks = [task for task in Path("/proc/self/task").iterdir() if int(task.name) not in python]
    tasks = [task for task in tasks if "cliffless" not in (task / "comm").read_text()]
    while any(") S" not in (task / "stat").read_text() for task in tasks):
        time.sleep(0.002)
    return {task: (task / "schedstat").read_text().split()[::2] for task in tasks}

def wakes_openblas(job):
    before = openblas_workers()
    job()
    return any(before.get(task) != runs for task, runs in openblas_workers().items())
"""


@pytest.fixture
def preloaded(build):
    def call(code, status=0, **variables):
        env = {k: v for k, v in os.environ.items() if not re.match(r"OPENBLAS_|.*_NUM_THREADS", k)}
        env |= {"LD_PRELOAD": str(build / "libcliffless_blas.so"), **variables}
        command = [sys.executable, "-c", PRELUDE + code]
        done = subprocess.run(command, env=env, capture_output=True, text=True, timeout=120)
        assert done.returncode == status, done.stderr[-3000:]
        return done.stderr

    return call


def test_after_a_product_both_wheels_run_on_the_one_pool(preloaded):
    preloaded("""
assert wakes_openblas(numpy_jobs)
product()
assert not wakes_openblas(numpy_jobs)
import scipy.linalg
assert wakes_openblas(scipy_jobs)
product()

def lapack():
    for module in (np.linalg, scipy.linalg):
        q, r = module.qr(small)
        u, s, vt = module.svd(small)
        w, x = module.eigh(small + small.T)
        assert np.allclose(q @ r, small) and np.allclose(u * s @ vt, small)
        assert np.allclose(x * w @ x.T, small + small.T)
    factor = np.linalg.cholesky(a @ a.T)
    assert np.allclose(factor @ factor.T, a @ a.T)

assert not any(map(wakes_openblas, (numpy_jobs, scipy_jobs, lapack)))
""")


def test_lu_has_openblas_workers_until_the_next_product(preloaded):
    preloaded("""
import scipy.linalg

def wide_lu():
    p, lower, upper = scipy.linalg.lu(a[:150], p_indices=True)
    assert np.allclose(np.einsum("ik,k", lower, upper.sum(1))[p], a[:150].sum(1))

for factor, jobs in ((lu, numpy_jobs), (wide_lu, scipy_jobs)) * 2:
    product()
    assert not wakes_openblas(jobs)
    factor()
    assert wakes_openblas(jobs)
""")


def test_openblas_workers_soon_stop_spinning_unless_the_user_says_otherwise(preloaded):
    preloaded("assert os.environ['OPENBLAS_THREAD_TIMEOUT'] == '18'")
    preloaded("assert os.environ['OPENBLAS_THREAD_TIMEOUT'] == '9'", OPENBLAS_THREAD_TIMEOUT="9")


def test_callers_on_several_threads_get_right_answers(preloaded):
    preloaded("""
from concurrent.futures import ThreadPoolExecutor
import scipy.linalg

def expert_lu():
    '''It reaches OpenBLAS's workers past the drop-in, where the wheel binds its own calls.'''
    assert np.allclose(scipy.linalg.lapack.dgesvx(small, small)[7], np.eye(200))

def repeat(job):
    for _ in range(5):
        job()

product()
with ThreadPoolExecutor(5) as pool:
    list(pool.map(repeat, [numpy_jobs, scipy_jobs, product, scipy_jobs, numpy_jobs]))
    assert not wakes_openblas(numpy_jobs)
    list(pool.map(repeat, [expert_lu, scipy_jobs, lu, numpy_jobs, product]))
    product()
    assert wakes_openblas(numpy_jobs)
""")


def test_fork_gives_openblas_its_workers_back(preloaded):
    preloaded("""
product()
numpy_jobs()
child = os.fork()
signal.alarm(60)  # A child that hangs must not outlive the test.
for job in (product, numpy_jobs, lu, product):
    job()
assert wakes_openblas(numpy_jobs)
if child:
    assert os.waitpid(child, 0)[1] == 0
""")


def test_so_does_a_count_of_threads_that_cannot_be_shared(preloaded):
    preloaded("""
product()
with threadpool_limits(40):
    numpy_jobs()
product()
assert wakes_openblas(numpy_jobs)
""")


@pytest.mark.parametrize(
    ("variables", "limited"),
    [({}, ["1", "2"]), ({"CLIFFLESS_NUM_THREADS": "2"}, ["2", "2"])],
)
def test_threadpoolctls_limit_holds_unless_ours_is_set(preloaded, variables, limited):
    code = """
from scipy.linalg import blas
for multiply in (lambda: a @ a, lambda: blas.dgemm(1, a, a)):
    with threadpool_limits(1, "blas"):
        multiply()
    multiply()
"""
    log = preloaded(code, CLIFFLESS_VERBOSE="1", OPENBLAS_NUM_THREADS="2", **variables)
    assert re.findall(r"threads=(\d+)", log) == limited * 2, log


@pytest.mark.parametrize(
    ("code", "taken"),
    [
        ("small @ small", True),
        ("small @ small.T", True),
        ("a[:20] @ a[:20].T", False),
        ("a @ v", False),
        ("np.ones((1400, 800)) @ v", True),
        ("np.linalg.svd(small)", False),
        ("from scipy.linalg import blas; blas.dgemm(1, small, small)", True),
        ("from scipy.linalg import blas; blas.dgemm(1, small[:9], small[:, :9])", False),
    ],
)
def test_which_calls_are_passed_back(preloaded, code, taken):
    assert ("cliffless: matmul" in preloaded(code, CLIFFLESS_VERBOSE="1")) == taken


def test_a_bad_choice_of_calls_is_named(preloaded):
    assert "CLIFFLESS_BLAS_TAKES must be" in preloaded("a @ v", -6, CLIFFLESS_BLAS_TAKES="some")


# Its LAPACK calls dgemm_ through the loader, as that of NumPy 2.5 does.
OPENBLAS = """
const char* openblas_get_config(void) { return "OpenBLAS 0.3.34 MAX_THREADS=64"; }
int openblas_get_parallel(void) { return 1; }
int openblas_get_num_threads(void) { return 2; }
void dgemm_(char* op_a, char* op_b, int* m, int* n, int* k, double* alpha, double* a, int* lda,
            double* b, int* ldb, double* beta, double* c, int* ldc) { *c = -1; }
void update(int n, int k, double* a, double* c) {
  double one = 1, zero = 0;
  dgemm_("N", "N", &n, &n, &k, &one, a, &n, a, &k, &zero, c, &n);
}
"""


def test_the_hosts_own_thin_products_go_back_to_it(preloaded, tmp_path):
    command = ["cc", "-shared", "-fPIC", "-xc", "-", "-o", tmp_path / "host.so"]
    subprocess.run(command, input=OPENBLAS, text=True, check=True)
    preloaded(f"""
import ctypes
ones, c = np.ones((300, 300)), np.zeros((300, 300))
for k, expected in ((32, -1), (300, 300)):
    ctypes.CDLL("{tmp_path}/host.so").update(300, k, ones.ctypes, c.ctypes)
    assert c[0, 0] == expected
""")
