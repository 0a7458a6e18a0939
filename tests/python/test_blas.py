"""What the reference's test programs do not reach: other names, widths and routines."""

import ctypes
import itertools
import platform
import re
import subprocess
from ctypes import c_char_p, c_double, c_float, c_int32, c_int64

import numpy as np
import pytest
from ml_dtypes import bfloat16

ROWS, COLUMNS, PLAIN, TRANSPOSED, ADJOINT, CONJUGATE = 101, 102, 111, 112, 113, 114
UPPER, LOWER = 121, 122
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


@pytest.mark.parametrize(("name", "dtype"), [("bf16bf16f32", bfloat16), ("f16f16f32", np.float16)])
def test_mkls_names_for_16_bit_inputs(blas, name, dtype):
    a, b, c = (integers(np.float32, *shape) for shape in ((3, 5), (4, 5), (3, 4)))
    expected = 2 * product(a, b.T) - c
    arguments = (3, 4, 5, 2.0, a.astype(dtype), 5, b.astype(dtype), 5, -1.0, c, 4)
    call_c(blas[f"cblas_gemm_{name}"], c_int32, np.float32, (ROWS, PLAIN, TRANSPOSED), *arguments)
    np.testing.assert_array_equal(c, expected)


def call_groups(function, width, groups, count=None):
    """Each group is (alpha, As, Bs, beta, Cs): lists of row-major matrices."""
    dtype = groups[0][1][0].dtype
    alpha, beta = (np.array([group[i] for group in groups], dtype).ctypes for i in (0, 3))
    a, b, c = (np.uintp([x.ctypes.data for g in groups for x in g[i]]).ctypes for i in (1, 2, 4))
    shapes = [(*g[1][0].shape, g[2][0].shape[1], len(g[1])) for g in groups]
    m, k, n, sizes = (np.array(column, width).ctypes for column in zip(*shapes, strict=True))
    ops = np.full(len(groups), PLAIN, np.int32).ctypes
    function(
        ROWS, ops, ops, m, n, k, alpha, a, k, b, n, beta, c, n, width(count or len(groups)), sizes
    )


@pytest.mark.parametrize("letter", DTYPES)
def test_grouped_batches_under_every_name(blas, letter):
    dtype, rng = DTYPES[letter], np.random.default_rng(0)
    # Evenly spaced, with one B, descending, a few scattered, many scattered, and single.
    orders = [range(5), range(5), range(4, -1, -1), [0, 2, 1], rng.permutation(600), [0]]
    for name, width in C_NAMES.items():
        groups, pairs = [], []
        for i, order in enumerate(orders):
            shapes = [(3 + i, 9), (9, 4 + i), (3 + i, 4 + i)]
            a, b, c = (integers(dtype, len(order), *shape, seed=i) for shape in shapes)
            b = np.broadcast_to(b[0], b.shape) if i == 1 else b
            pairs.append((c, (i + 1) * product(a, b) + (2 - i) * c))
            a, b, c = ([x[j] for j in order] for x in (a, b, c))
            groups.append((i + 1, a, b, 2 - i, c))
        call_groups(blas[name.format(f"{letter}gemm_batch")], width, groups)
        for c, expected in pairs:
            np.testing.assert_array_equal(c, expected, name)


def test_a_bad_group_stops_the_whole_batch(blas, capfd):
    a, c = np.ones((2, 2), np.float32), np.zeros((2, 2), np.float32)
    good, no_columns = (1, [a], [a], 0, [c]), (1, [a[:, :0]], [a], 0, [c])
    call_groups(blas.cblas_sgemm_batch, c_int32, [good, no_columns])
    call_groups(blas.cblas_sgemm_batch, c_int32, [good], count=-1)
    assert re.findall(r"(\d+) of cblas_sgemm_batch", capfd.readouterr().err) == ["9", "15"]
    assert not c.any()


RANK_K = ["ssyrk", "dsyrk", "csyrk", "zsyrk", "cherk", "zherk"]


def rank_k(routine, a, old, beta, lower):
    """2·A·Aᵀ + beta·C in one triangle, and C in the other."""
    hermitian = "herk" in routine
    full = 2 * product(a, (a.conj() if hermitian else a).T) + (beta * old if beta else 0)
    if hermitian:
        np.fill_diagonal(full, full.diagonal().real)
    triangle = np.tri(len(a), dtype=bool)
    return np.where(triangle if lower else triangle.T, full, old)


def scalar_type(routine):
    return np.finfo(DTYPES[routine[0]]).dtype if "herk" in routine else DTYPES[routine[0]]


@pytest.mark.parametrize("routine", RANK_K)
def test_syrk_and_herk_under_every_name(blas, routine):
    a, old = integers(DTYPES[routine[0]], 3, 5), integers(DTYPES[routine[0]], 3, 3)
    expected, scalars = rank_k(routine, a, old, -1, lower=True), scalar_type(routine)
    for name, width in C_NAMES.items():
        c, function = old.copy(), blas[name.format(routine)]
        call_c(function, width, scalars, (ROWS, LOWER, PLAIN), 3, 5, 2.0, a, 5, -1.0, c, 3)
        np.testing.assert_array_equal(c, expected, name)
    for name, width in FORTRAN_NAMES.items():
        c, function = old.copy("F"), blas[name.format(routine)]
        call_fortran(function, width, scalars, (b"l", b"N"), 3, 5, 2.0, a.copy("F"), 3, -1.0, c, 3)
        np.testing.assert_array_equal(c, expected, name)


@pytest.mark.parametrize(
    ("routine", "n", "k"),
    [
        *itertools.product(RANK_K, [49, 250], [7]),
        *(("dsyrk", n, 7) for n in (48, 96, 145, 384, 769)),
        # In several slabs of K.
        ("dsyrk", 130, 6300),
        ("zherk", 65, 4100),
    ],
)
def test_syrk_and_herk_write_their_triangle_and_no_more(blas, routine, n, k):
    dtype, hermitian = DTYPES[routine[0]], "herk" in routine
    a, old = integers(dtype, n, k), integers(dtype, n, n, seed=1)
    cases = itertools.product((ROWS, COLUMNS), (LOWER, UPPER), (False, True), (0.0, -1.0))
    for layout, triangle, across, beta in cases:
        order = "C" if layout == ROWS else "F"
        stored = np.array((a.conj() if hermitian else a).T if across else a, order=order)
        padded = np.full((n + 3, n + 3), 9, dtype, order)
        padded[:n, :n] = old if beta else np.nan
        expected = padded.copy()
        expected[:n, :n] = rank_k(routine, a, padded[:n, :n], beta, triangle == LOWER)
        flags = (layout, triangle, (ADJOINT if hermitian else TRANSPOSED) if across else PLAIN)
        arguments = (n, k, 2.0, stored, stored.shape[layout == ROWS], beta, padded, n + 3)
        call_c(blas[f"cblas_{routine}"], c_int32, scalar_type(routine), flags, *arguments)
        np.testing.assert_array_equal(padded, expected, str(flags))


def test_syrk_does_about_half_of_gemms_work(build, python):
    code = f"""
from ctypes import CDLL, c_float
a, c = np.ones((1500, 100), np.float32), np.zeros((1500, 1500), np.float32)
CDLL("{build}/libcliffless_blas.so").cblas_ssyrk(
    101, 122, 111, 1500, 100, c_float(1), a.ctypes, 100, c_float(0), c.ctypes, 1500
)
assert (c == 100 * np.tri(1500)).all()
"""
    done = python(code, CLIFFLESS_VERBOSE="1")
    assert done.returncode == 0, done.stderr
    calls = re.findall(r"matmul:f32:(\d+)x(\d+)x(\d+)(?:\S*batch=(\d+))?", done.stderr)
    work = sum(np.prod([int(size or 1) for size in sizes]) for sizes in calls)
    assert 0.5 < work / (1500 * 1500 * 100) < 0.54, done.stderr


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
void dgemm_(void) {}
void ROUTINE(int layout, int op_a, int op_b, int m, int n, int k, float alpha, short* a, int lda,
             short* b, int ldb, float beta, float* c, int ldc) {
  printf("%d %d %d %dx%dx%d %g %g ", layout, op_a, op_b, m, n, k, alpha, beta);
  printf("%x:%d %x:%d %g:%d\\n", *a, lda, *b, ldb, *c, ldc);
}
"""
PASSED_ON = ["101 111 112 3x4x5 2 -1 3f80:6 4000:7 9:8", "9.0"]


@pytest.mark.parametrize("routine", ["cblas_sbgemm", "cblas_gemm_bf16bf16f32"])
@pytest.mark.parametrize(
    ("library", "has_routine", "expected"),
    [
        ("libcliffless_blas_on_amx.so", True, PASSED_ON),
        ("libcliffless_blas_on_amx.so", False, ["11.0"]),
        ("libcliffless_blas.so", True, ["11.0"]),
    ],
)
def test_on_amx_bf16_is_left_to_a_host_that_has_it(
    build, python, tmp_path, routine, library, has_routine, expected
):
    host = tmp_path / "host.so"
    name = routine if has_routine else "another"
    command = ["cc", "-shared", "-fPIC", f"-DROUTINE={name}", "-xc", "-", "-o", host]
    subprocess.run(command, input=HOST, text=True, check=True)
    code = f"""
from ctypes import CDLL, c_float
from ml_dtypes import bfloat16
a, b, c = np.ones((3, 6), bfloat16), np.full((4, 7), 2, bfloat16), np.full((3, 8), 9, np.float32)
CDLL(None).{routine}(
    101, 111, 112, 3, 4, 5, c_float(2), a.ctypes, 6, b.ctypes, 7, c_float(-1), c.ctypes, 8
)
CDLL(None).fflush(None)
print(c[0, 0])
"""
    done = python(code, LD_PRELOAD=f"{build / library} {host}", CLIFFLESS_MAX_ISA="scalar")
    assert done.stdout.splitlines() == expected, done.stderr


def test_an_output_that_overlaps_an_input_gets_the_right_answer(blas):
    a = integers(np.float64, 70, 70)
    expected = product(a, a)
    flags = (ROWS, PLAIN, PLAIN)
    call_c(blas.cblas_dgemm, c_int32, np.float64, flags, 70, 70, 70, 1.0, a, 70, a, 70, 0.0, a, 70)
    np.testing.assert_array_equal(a, expected)


def test_a_syrk_whose_output_overlaps_its_input_gets_the_right_answer(blas):
    a = integers(np.float64, 150, 150)
    expected, flags = rank_k("dsyrk", a, a, 0, lower=True), (ROWS, LOWER, PLAIN)
    call_c(blas.cblas_dsyrk, c_int32, np.float64, flags, 150, 150, 2.0, a, 150, 0.0, a, 150)
    np.testing.assert_array_equal(a, expected)


def test_with_alpha_zero_the_inputs_may_be_null(blas):
    c = np.float32([1, 2, 3, 4])
    flags = (COLUMNS, PLAIN, TRANSPOSED)
    call_c(blas.cblas_sgemm, c_int32, np.float32, flags, 2, 2, 2, 0.0, None, 2, None, 2, 2.0, c, 2)
    call_c(
        blas.cblas_sgemv, c_int32, np.float32, flags[:2], 2, 2, 0.0, None, 2, None, -1, 3.0, c, 1
    )
    flags = (ROWS, LOWER, PLAIN)
    call_c(blas.cblas_ssyrk, c_int32, np.float32, flags, 2, 2, 0.0, None, 2, 2.0, c, 2)
    assert c.tolist() == [12, 12, 12, 16]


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
    own = r"gem[mv]|syrk|herk|^scipy_.(getrf|gesv)_|^_Z"
    assert [name for name in names if not re.search(own, name)] == []


@pytest.mark.skipif(platform.machine() != "x86_64", reason="it sets MXCSR")
@pytest.mark.parametrize("letter", "sdcz")
def test_a_subnormal_alpha_survives_a_mode_that_flushes(blas, letter):
    dtype, tiny, large = (
        DTYPES[letter],
        *((2**-140, 2**50) if letter in "sc" else (2**-1040, 2**500)),
    )
    a, alpha, c = np.full((1, 1), large, dtype), np.array([tiny], dtype), np.zeros((2, 1), dtype)
    one, zero = (c_int32 * 1)(1), np.zeros(1, dtype)
    scaled = alpha.ctypes, a.ctypes, one
    libm, saved = ctypes.CDLL("libm.so.6"), (c_int32 * 8)()
    libm.fegetenv(saved)
    libm.fesetenv((c_int32 * 8)(*saved[:7], saved[7] | 0x8040))
    blas[f"{letter}gemm_"](
        b"N", b"N", one, one, one, *scaled, a.ctypes, one, zero.ctypes, c[0].ctypes, one
    )
    blas[f"{letter}syrk_"](b"L", b"N", one, one, *scaled, zero.ctypes, c[1].ctypes, one)
    libm.fesetenv(saved)
    np.testing.assert_array_equal(c, tiny * large * large)
