"""What the reference's test programs do not reach: other names, widths and routines."""

import ctypes
import subprocess
from ctypes import c_char_p, c_double, c_float, c_int32, c_int64

import numpy as np
import pytest
from ml_dtypes import bfloat16

ROWS, COLUMNS, PLAIN, TRANSPOSED, ADJOINT, CONJUGATE = 101, 102, 111, 112, 113, 114
DTYPES = {"s": np.float32, "d": np.float64, "c": np.complex64, "z": np.complex128}
C_NAMES = {"cblas_{}": c_int32, "scipy_cblas_{}": c_int32} | dict.fromkeys(
    ["cblas_{}_64", "cblas_{}64_", "scipy_cblas_{}64_"], c_int64
)
FORTRAN_NAMES = {"{}_": c_int32, "scipy_{}_": c_int32} | dict.fromkeys(
    ["{}_64_", "{}_64", "scipy_{}_64_"], c_int64
)


@pytest.fixture
def blas(build):
    return ctypes.CDLL(str(build / "libcliffless_blas.so"))


def integers(dtype, *shape, seed=0):
    parts = np.random.default_rng(seed).integers(-4, 5, (2, *shape))
    return (parts[0] + 1j * parts[1] if np.dtype(dtype).kind == "c" else parts[0]).astype(dtype)


def product(a, b):
    return np.einsum("...ik,...kj", a, b)


def call_c(function, width, dtype, flags, *arguments):
    def passed(x):
        if isinstance(x, float) and np.dtype(dtype).kind == "c":
            return np.array([x], dtype).ctypes
        if isinstance(x, float):
            return (c_double if dtype == np.float64 else c_float)(x)
        return width(x) if isinstance(x, int) else x if x is None else x.ctypes

    function(*flags, *map(passed, arguments))


def call_fortran(function, width, dtype, flags, *arguments):
    def passed(x):
        if isinstance(x, int):
            # What follows a 32-bit integer must not be read as part of it.
            return (width * 2)(x, -1)
        return (np.array([x], dtype) if isinstance(x, float) else x).ctypes

    function(*map(c_char_p, flags), *map(passed, arguments))


@pytest.mark.parametrize(
    "routine", ["sgemm", "dgemm", "cgemm", "zgemm", "cgemm3m", "zgemm3m", "sbgemm"]
)
def test_gemm_under_every_name(blas, routine):
    dtype = DTYPES[routine[0]]
    a, b, old = (integers(dtype, *shape) for shape in ((3, 5), (4, 5), (3, 4)))
    expected = 2 * product(a, b.conj().T) - old
    if routine == "sbgemm":
        a, b = a.astype(bfloat16), b.astype(bfloat16)
    for name, width in C_NAMES.items():
        c, function = old.copy(), blas[name.format(routine)]
        call_c(function, width, dtype, (ROWS, PLAIN, ADJOINT), 3, 4, 5, 2.0, a, 5, b, 5, -1.0, c, 4)
        np.testing.assert_array_equal(c, expected, name)
    for name, width in FORTRAN_NAMES.items():
        c, function = old.copy(), blas[name.format(routine)]
        call_fortran(function, width, dtype, (b"c", b"N"), 4, 3, 5, 2.0, b, 5, a, 5, -1.0, c, 4)
        np.testing.assert_array_equal(c, expected, name)


@pytest.mark.parametrize("letter", DTYPES)
def test_gemv_under_every_name(blas, letter):
    dtype = DTYPES[letter]
    a, x = integers(dtype, 3, 5), integers(dtype, 9)
    for name, width in C_NAMES.items():
        y, function = np.full(3, np.nan, dtype), blas[name.format(f"{letter}gemv")]
        call_c(function, width, dtype, (ROWS, CONJUGATE), 3, 5, 1.0, a, 5, x, -2, 0.0, y, 1)
        np.testing.assert_array_equal(y, (a.conj() * x[::-2]).sum(1), name)
    for name, width in FORTRAN_NAMES.items():
        y, function = np.full(3, np.nan, dtype), blas[name.format(f"{letter}gemv")]
        call_fortran(function, width, dtype, (b"t",), 5, 3, 1.0, a, 5, x, 2, 0.0, y, -1)
        np.testing.assert_array_equal(y[::-1], (a * x[::2]).sum(1), name)


@pytest.mark.parametrize("letter", DTYPES)
def test_strided_batches_under_every_name(blas, letter):
    dtype = DTYPES[letter]
    a, b = integers(dtype, 6, 5, 3), integers(dtype, 4, 5)
    for name, width in C_NAMES.items():
        c, function = np.full((6, 5, 3), 9, dtype), blas[name.format(f"{letter}gemm_batch_strided")]
        arguments = (3, 4, 5, 1.0, a, 3, 15, b, 5, 0, 0.0, c, 3, 15, 6)
        call_c(function, width, dtype, (COLUMNS, PLAIN, PLAIN), *arguments)
        np.testing.assert_array_equal(c[:, :4], product(b, a), name)
        assert (c[:, 4] == 9).all()


def test_a_large_gemm3m_takes_three_products_and_no_strassen(build, python):
    code = f"""
import ctypes
a = np.ones((300, 300), np.complex64)
a[0, 0] = np.nan
c, one, zero = np.empty_like(a), np.complex64([1]), np.complex64([0])
ctypes.CDLL("{build}/libcliffless_blas.so").cblas_cgemm3m(
    101, 111, 111, *[300] * 3, one.ctypes, *[a.ctypes, 300] * 2, zero.ctypes, c.ctypes, 300
)
assert (c[1:, 1:] == 300).all()
"""
    done = python(code, CLIFFLESS_VERBOSE="1")
    assert done.returncode == 0, done.stderr
    assert ".3m," in done.stderr


HOST = """
#include <stdio.h>
void sbgemm_(char* op_a, char* op_b, int* m, int* n, int* k, float* alpha, short* a, int* lda,
             short* b, int* ldb, float* beta, float* c, int* ldc) {
  printf("%c%c %dx%dx%d %g %g ", *op_a, *op_b, *m, *n, *k, *alpha, *beta);
  printf("%x:%d %x:%d %g:%d\\n", *a, *lda, *b, *ldb, *c, *ldc);
}
"""


@pytest.mark.parametrize(
    ("library", "has_host", "expected"),
    [
        ("libcliffless_blas_on_amx.so", True, ["TN 4x3x5 2 -1 4000:7 3f80:6 9:8", "9.0"]),
        ("libcliffless_blas_on_amx.so", False, ["11.0"]),
        ("libcliffless_blas.so", True, ["11.0"]),
    ],
)
def test_on_amx_sbgemm_is_left_to_a_host_that_has_it(
    build, python, tmp_path, library, has_host, expected
):
    host = tmp_path / "host.so"
    command = ["cc", "-shared", "-fPIC", "-xc", "-", "-o", host]
    subprocess.run(command, input=HOST, text=True, check=True)
    code = """
from ctypes import CDLL, c_float
from ml_dtypes import bfloat16
a, b, c = np.ones((3, 6), bfloat16), np.full((4, 7), 2, bfloat16), np.full((3, 8), 9, np.float32)
CDLL(None).cblas_sbgemm(
    101, 111, 112, 3, 4, 5, c_float(2), a.ctypes, 6, b.ctypes, 7, c_float(-1), c.ctypes, 8
)
CDLL(None).fflush(None)
print(c[0, 0])
"""
    preload = f"{build / library} {host if has_host else ''}"
    done = python(code, LD_PRELOAD=preload, CLIFFLESS_MAX_ISA="scalar")
    assert done.stdout.splitlines() == expected, done.stderr


def test_an_output_that_overlaps_an_input_gets_the_right_answer(blas):
    a = integers(np.float64, 70, 70)
    expected = product(a, a)
    flags = (ROWS, PLAIN, PLAIN)
    call_c(blas.cblas_dgemm, c_int32, np.float64, flags, 70, 70, 70, 1.0, a, 70, a, 70, 0.0, a, 70)
    np.testing.assert_array_equal(a, expected)


def test_with_alpha_zero_the_inputs_may_be_null(blas):
    c = np.float32([1, 2, 3, 4])
    flags = (COLUMNS, PLAIN, TRANSPOSED)
    call_c(blas.cblas_sgemm, c_int32, np.float32, flags, 2, 2, 2, 0.0, None, 2, None, 2, 2.0, c, 2)
    call_c(
        blas.cblas_sgemv, c_int32, np.float32, flags[:2], 2, 2, 0.0, None, 2, None, -1, 3.0, c, 1
    )
    assert c.tolist() == [6, 12, 6, 8]


@pytest.mark.parametrize(
    ("index", "value", "position"),
    [
        (0, -1, 4),
        (5, 1, 9),
        (6, -1, 10),
        (8, 1, 12),
        (9, -1, 13),
        (12, 1, 16),
        (13, 0, 17),
        (13, 1, 17),
        (14, -1, 18),
    ],
)
def test_with_no_handler_a_bad_argument_is_printed_and_nothing_written(
    blas, capfd, index, value, position
):
    a, c = np.ones(8, np.float32), np.zeros(8, np.float32)
    arguments = [2, 2, 2, 1.0, a, 2, 4, a, 2, 4, 0.0, c, 2, 4, 2]
    arguments[index] = value
    call_c(blas.cblas_sgemm_batch_strided, c_int32, np.float32, (ROWS, PLAIN, PLAIN), *arguments)
    assert f"argument {position} of cblas_sgemm_batch_strided" in capfd.readouterr().err
    assert not c.any()


def test_it_defines_no_other_routine_and_no_handler(build):
    command = ["nm", "-D", "--defined-only", "--just-symbols", build / "libcliffless_blas.so"]
    names = subprocess.run(command, check=True, capture_output=True, text=True).stdout.split()
    assert "sgemm_" in names
    assert [name for name in names if "gem" not in name and not name.startswith("_Z")] == []
