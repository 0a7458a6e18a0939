import ml_dtypes
import numpy as np
import pytest
from ml_dtypes import bfloat16, float8_e4m3fn, float8_e5m2

import cliffless

NARROW = [np.float16, bfloat16, float8_e4m3fn, float8_e5m2]
FLOATS = [np.float64, np.float32, *NARROW]

pytestmark = pytest.mark.filterwarnings("ignore:.*encountered in")


def bits(x):
    return x.view(f"u{x.itemsize}")


def every_code(dtype):
    size = np.dtype(dtype).itemsize
    return np.arange(256**size, dtype=f"u{size}").view(dtype)


def assert_same(got, expected):
    assert got.dtype == expected.dtype
    nan = np.isnan(expected)
    np.testing.assert_array_equal(np.isnan(got), nan)
    np.testing.assert_array_equal(bits(got[~nan]), bits(expected[~nan]))


@pytest.mark.parametrize("to", FLOATS)
@pytest.mark.parametrize("dtype", [*NARROW, np.float32])
def test_agrees_with_ml_dtypes(dtype, to):
    if dtype in NARROW:
        x = every_code(dtype)
    else:
        x = np.random.default_rng(0).integers(0, 2**32, 2**17, np.uint32).view(dtype)
    exact = x.astype(np.float32)
    assert_same(cliffless.convert(x, to), exact.astype(to))
    largest = np.float64(ml_dtypes.finfo(to).max)
    assert_same(
        cliffless.convert(x, to, saturate=True),
        np.clip(exact.astype(float), -largest, largest).astype(to),
    )


@pytest.mark.slow
@pytest.mark.parametrize("to", [bfloat16, np.float16])
def test_every_f32(to):
    # Rounding is monotonic, so the reference is needed only on both sides of each of its steps.
    infinity = int(bits(np.array(np.inf, to)))
    values = every_code(to)[: infinity + 1].astype(float)
    values[-1] = 2 * values[-2] - values[-3]
    ties = bits(((values[:-1] + values[1:]) / 2).astype(np.float32))
    codes = np.arange(infinity + 1, dtype=np.uint16)
    steps = ties + (codes[:-1] % 2 == 0)
    np.testing.assert_array_equal(bits(steps.view(np.float32).astype(to)), codes[1:])
    np.testing.assert_array_equal(bits((steps - 1).view(np.float32).astype(to)), codes[:-1])

    edges = np.concatenate([[0], steps, [0x7F800001]])
    size = 2**20
    offsets, y = np.arange(size, dtype=np.uint32), np.empty(size, to)
    for first in range(0, 2**31, size):
        expected = np.repeat(codes, np.diff(np.clip(edges, first, first + size)))
        for sign in (0, 1):
            cliffless.convert((offsets + (first + sign * 2**31)).view(np.float32), to, out=y)
            assert np.array_equal(bits(y)[: len(expected)], expected + sign * 2**15), hex(first)
            assert np.isnan(y[len(expected) :]).all()


def test_reorders_into_a_contiguous_result():
    x = np.random.default_rng(0).normal(size=(2, 3, 20, 30)).astype(np.float32)
    for view in (x.transpose(0, 2, 3, 1), x.T, x[::-1, :, ::2, ::-3], x[0, 0, 0, 0], x[:, :0]):
        y = cliffless.convert(view, "bf16")
        assert y.flags.c_contiguous
        assert_same(y, np.asarray(view).astype(bfloat16))


def test_out_gives_the_layout():
    x = np.arange(12.0).reshape(3, 4)
    out = np.zeros((4, 6), np.float16)
    view = out[:, ::2].T
    assert cliffless.convert(x, np.float16, out=view) is view
    np.testing.assert_array_equal(view, x)
    assert not out[:, 1::2].any()


@pytest.mark.parametrize("order", "CF")
def test_in_place_is_a_view_of_the_front(order):
    x = np.random.default_rng(0).normal(size=(300, 501)).astype(np.float32, order=order)
    expected, address = x.astype(bfloat16), x.ctypes.data
    y = cliffless.convert(x, bfloat16, inplace=True)
    del x
    assert y.ctypes.data == address
    assert y.flags.writeable
    assert_same(y, expected)


@pytest.mark.parametrize(
    ("call", "error", "cause"),
    [
        (lambda x: cliffless.convert(x, np.int8), TypeError, "int8"),
        (lambda x: cliffless.convert(x.view(np.int32), "f16"), TypeError, "int32"),
        (lambda x: cliffless.convert(x, None), TypeError, "dtype is None"),
        (lambda x: cliffless.convert(x, "f16", out=x.copy()), ValueError, "dtype is f16"),
        (lambda x: cliffless.convert(x, "f32", out=x[::-1]), ValueError, "overlaps"),
        (lambda x: cliffless.convert(x, "f64", inplace=True), ValueError, "wider"),
        (lambda x: cliffless.convert(x[::2], "f16", inplace=True), ValueError, "not contiguous"),
        (lambda x: cliffless.convert(x, "f16", out=x, inplace=True), ValueError, "not both"),
        (lambda x: cliffless.convert([1.0], "f16", inplace=True), TypeError, "list"),
        (
            lambda x: cliffless.convert(np.broadcast_to(x, 8), "f16", inplace=True),
            ValueError,
            "read-only",
        ),
    ],
)
def test_bad_arguments_are_named_and_change_nothing(call, error, cause):
    x = np.arange(8, dtype=np.float32)
    with pytest.raises(error, match=f"convert.*{cause}"):
        call(x)
    np.testing.assert_array_equal(x, np.arange(8))
