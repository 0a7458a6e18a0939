"""Other people's programs, with the drop-in preloaded."""

import os
import subprocess
import sys
import sysconfig
from pathlib import Path

import pytest

SYSTEM = Path("/usr/lib") / sysconfig.get_config_var("MULTIARCH")
TYPES = {"s": "f32", "d": "f64", "c": "c64", "z": "c128"}


@pytest.fixture
def preloaded(build, tmp_path):
    """Each product that reaches the library leaves a line on stderr."""

    def call(*command, stdin=None, takes="all"):
        env = {
            "LD_PRELOAD": str(build / "libcliffless_blas.so"),
            "LD_LIBRARY_PATH": f"{SYSTEM}/blas:{SYSTEM}/lapack",
            "CLIFFLESS_VERBOSE": "1",
            "CLIFFLESS_BLAS_TAKES": takes,
        }
        done = subprocess.run(
            command, env=os.environ | env, input=stdin, capture_output=True, text=True, cwd=tmp_path
        )
        assert done.returncode == 0, done.stdout + done.stderr[-2000:]
        return done

    return call


@pytest.mark.parametrize("letter", TYPES)
@pytest.mark.parametrize("level", [2, 3])
@pytest.mark.parametrize("interface", ["fortran", "c"])
def test_the_reference_test_programs_pass(preloaded, tmp_path, letter, level, interface):
    routines = ["gemv"] if level == 2 else ["gemm", "syrk", *["herk"] * (letter in "cz")]
    if interface == "fortran":
        program, settings = f"xblat{level}{letter}", f"{letter}blat{level}.in"
    else:
        program, settings = f"x{letter}cblat{level}", f"{letter}in{level}"
    stdin = (SYSTEM / "blas" / settings).read_text()
    done = preloaded(SYSTEM / "blas" / program, stdin=stdin, takes="auto")
    report = done.stdout + "".join(path.read_text() for path in tmp_path.glob("*.out"))
    assert "END OF TESTS" in report
    assert not any(word in report for word in ("FAIL", "SUSPECT", "*****")), report
    passed = [line.lower() for line in report.splitlines() if "PASSED" in line]
    for routine in routines:
        own = [line for line in passed if letter + routine in line]
        assert len(own) == (2 if interface == "fortran" else 3), report
    assert done.stderr.count(f"cliffless: matmul:{TYPES[letter]}:") > 1000


def test_numpys_own_matmul_and_dot_tests_pass(preloaded):
    done = preloaded(
        *(sys.executable, "-m", "pytest", "-q", "-s", "-p", "no:cacheprovider"),
        *("--pyargs", "numpy._core.tests.test_multiarray"),
        *("-k", "(Matmul or TestDot or TestInner or TestVdot) and not huge"),
    )
    assert " passed" in done.stdout
    for type in TYPES.values():
        assert f"cliffless: matmul:{type}:" in done.stderr


@pytest.mark.parametrize("takes", ["auto", "all"])
def test_some_of_numpys_and_scipys_linalg_tests_pass(preloaded, takes):
    modules = [f"scipy.linalg.tests.test_{x}" for x in ("blas", "decomp_cholesky", "decomp_lu")]
    modules.append("numpy.linalg.tests.test_linalg")  # Last, since it forks.
    arguments = ["-q", "-s", "-p", "no:cacheprovider", "-m", "not slow", "--pyargs", *modules]
    arguments += ["-k", "not Norm and not Cond"]
    # The first product moves both wheels onto the pool.
    code = "import numpy as np, pytest, scipy.linalg; np.ones((99, 99)) @ np.ones((99, 99))\n"
    code += f"raise SystemExit(pytest.main({arguments}))"
    done = preloaded(sys.executable, "-c", code, takes=takes)
    assert " passed" in done.stdout
    assert "cliffless: matmul:c128:" in done.stderr


def test_it_reaches_scipys_wheel_and_leaves_it_the_other_routines(preloaded):
    code = """
import numpy as np
from scipy.linalg import blas
a = np.arange(12).reshape(3, 4) * (1 + 2j)
assert (blas.zgemm(1, a, a, trans_b=2) == 5 * np.einsum("ik,jk", a.real, a.real)).all()
assert blas.ddot([1, 2], [3, 4]) == 11
"""
    assert preloaded(sys.executable, "-c", code).stderr.count("cliffless: matmul:c128:3x3x4") == 1


@pytest.mark.parametrize(("letter", "dtype"), [("d", "float64"), ("z", "complex128")])
def test_an_lu_solve_through_lapack(preloaded, letter, dtype):
    code = f"""
import ctypes, numpy as np
rng = np.random.default_rng(0)
a = np.asfortranarray(rng.random((300, 600)).view("{dtype}")[:, :300])
b = rng.random(600).view("{dtype}")[:300].copy()
lu, x, pivots = a.copy("F"), b.copy(), np.zeros(300, np.int32)
n, one, info = (np.int32([value]) for value in (300, 1, -99))
solve = ctypes.CDLL("liblapack.so.3").{letter}gesv_
solve(*(v.ctypes for v in (n, one, lu, n, pivots, x, n, info)))
assert info == 0 and abs(np.einsum("ij,j", a, x) - b).max() < 1e-10
"""
    done = preloaded(sys.executable, "-c", code, takes="auto")
    assert f"cliffless: matmul:{TYPES[letter]}:236x236x64" in done.stderr
