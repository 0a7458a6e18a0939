import itertools

import numpy as np
import pytest
from ml_dtypes import bfloat16

import cliffless

TYPES = [np.float32, np.float64, np.float16, bfloat16]


def whole_numbers(shape, dtype=np.float32, seed=0):
    """Small enough that every product and sum here is exact in any type."""
    return np.random.default_rng(seed).integers(-2, 3, shape).astype(dtype)


@pytest.mark.parametrize(
    ("a", "b"),
    [
        ((5,), (5,)),
        ((5,), (5, 3)),
        ((4, 5), (5,)),
        ((5,), (2, 5, 3)),
        ((2, 4, 5), (5,)),
        ((2, 1, 4, 5), (3, 5, 6)),
        ((1, 2, 1, 2, 1, 2, 3, 4), (2, 1, 2, 1, 4, 3)),
        ((0, 5), (5, 3)),
        ((4, 0), (0, 3)),
        ((0,), (0,)),
        ((0, 4, 5), (1, 5, 3)),
    ],
)
def test_shapes_follow_numpy(a, b):
    a, b = whole_numbers(a), whole_numbers(b, seed=1)
    result, expected = cliffless.matmul(a, b), np.matmul(a, b)
    assert type(result) is type(expected)
    np.testing.assert_array_equal(result, expected, strict=True)


@pytest.mark.parametrize(("left", "right"), list(itertools.product(TYPES, TYPES)))
def test_result_types_follow_numpy(left, right):
    a, b = whole_numbers((3, 7), left), whole_numbers((7, 5), right, 1)
    # np.matmul has no loop for bfloat16, and so widens; np.dot keeps the type.
    expected = np.dot(a, b) if left is right else np.matmul(a, b)
    np.testing.assert_array_equal(cliffless.matmul(a, b), expected, strict=True)


def test_lists_read_only_and_strided_arrays():
    assert cliffless.matmul([[1.0, 2.0]], [3.0, 4.0]).tolist() == [11]
    assert cliffless.matmul(np.ones(2, np.float32), [0.1, 0.2]) == 0.1 + 0.2
    a = whole_numbers((20, 30))[::-2, 1::3]
    b = np.broadcast_to(whole_numbers(7), (10, 7))
    assert not b.flags.writeable
    np.testing.assert_array_equal(cliffless.matmul(a, b), a @ b)
    unaligned = np.frombuffer(b"\0" + a.tobytes(), np.float32, offset=1).reshape(a.shape)
    np.testing.assert_array_equal(cliffless.matmul(unaligned, b), a @ b)


def test_out_alpha_and_beta():
    a, b, c = whole_numbers((4, 5)), whole_numbers((5, 6), seed=1), whole_numbers((6, 4), seed=2).T
    expected = 2 * a @ b - c
    assert cliffless.matmul(a, b, out=c, alpha=2, beta=-1) is c
    np.testing.assert_array_equal(c, expected)
    scalar = np.zeros((), np.float32)
    assert cliffless.matmul(a[0], a[0], scalar) is scalar
    assert scalar == a[0] @ a[0]


@pytest.mark.parametrize("spelling", [np.float32, "float32", "f32", np.dtype("f4")])
def test_out_dtype_keeps_the_wide_sum(spelling):
    result = cliffless.matmul(
        np.array([256, 1], bfloat16), np.ones(2, bfloat16), out_dtype=spelling
    )
    assert result == 257
    assert result.dtype == np.float32


def test_narrow_results_are_rounded_once():
    a, b = (np.random.default_rng(seed).normal(size=(70, 70)).astype(bfloat16) for seed in (0, 1))
    wide = cliffless.matmul(a, b, out_dtype=np.float32, plan="tiled")
    for dtype in (bfloat16, np.float16):
        narrow = cliffless.matmul(a, b, out_dtype=dtype, plan="tiled")
        assert narrow.tobytes() == wide.astype(dtype).tobytes()


@pytest.mark.parametrize("left", [np.complex64, np.complex128, np.float32, np.float64])
@pytest.mark.parametrize("right", [np.complex64, np.complex128])
def test_complex_products_are_numpys(left, right):
    parts = np.random.default_rng(0).integers(-9, 10, (4, 3, 20, 20))
    a = (parts[0] + 1j * parts[1] if np.dtype(left).kind == "c" else parts[0]).astype(left)
    b = (parts[2, 0] + 1j * parts[3, 0]).astype(right).T
    np.testing.assert_array_equal(cliffless.matmul(a, b), a @ b, strict=True)
    np.testing.assert_array_equal(cliffless.matmul(b, a, conj_a=True), b.conj() @ a)
    np.testing.assert_array_equal(cliffless.matmul(a, b[0], conj_b=True), a @ b[0].conj())
    out = a @ b
    cliffless.matmul(a, b, out, alpha=2j, beta=np.complex64(1 - 1j))
    np.testing.assert_array_equal(out, (1 + 1j) * (a @ b))


def test_a_complex_alpha_makes_a_real_product_complex():
    x = np.float32([[3]])
    np.testing.assert_array_equal(
        cliffless.matmul(x, x, alpha=1j), np.complex64([[9j]]), strict=True
    )


SQUARE = np.ones((2, 2), np.float32)


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        ({"a": np.ones((2, 2), np.int32)}, TypeError, "a has dtype int32.*astype"),
        ({"b": [[1, 2], [3, 4]]}, TypeError, "b has dtype int64.*astype"),
        ({"a": SQUARE > 0}, TypeError, "bool"),
        ({"a": SQUARE * 1j, "out": SQUARE.copy()}, ValueError, "complex.*f32"),
        ({"alpha": 1j, "out": SQUARE.copy()}, ValueError, "alpha or beta is complex"),
        ({"a": SQUARE.astype(np.clongdouble)}, TypeError, "astype.np.complex128"),
        ({"a": None}, TypeError, "object"),
        ({"a": SQUARE.astype(">f4")}, TypeError, "byte-swapped.*newbyteorder"),
        ({"out": SQUARE.astype(">f4")}, TypeError, "byte-swapped"),
        ({"beta": 1}, ValueError, "beta.*out="),
        ({"a": np.ones((2, 3))}, ValueError, r"matmul.*\(2, 3\) and \(2, 2\)"),
        ({"a": 2.0}, ValueError, "scalar"),
        ({"a": np.ones((1,) * 7 + (2, 2))}, ValueError, "9 dimensions"),
        ({"a": np.ones((2, 2), "f4,u1")["f0"]}, ValueError, "ascontiguousarray"),
        ({"out": [[0.0, 0.0]] * 2}, TypeError, "NumPy array"),
        ({"out": np.broadcast_to(SQUARE.copy(), (2, 2))}, ValueError, "read-only"),
        ({"out": np.ones((2, 3))}, ValueError, r"\(2, 2\).*\(2, 3\)"),
        ({"out": SQUARE}, ValueError, "overlaps"),
        ({"out": SQUARE.copy(), "out_dtype": np.float64}, ValueError, "only one"),
        ({"out_dtype": np.int8}, TypeError, "out_dtype"),
        ({"accuracy": "fast"}, ValueError, "'strict' or 'relaxed'"),
        ({"threads": -1}, ValueError, "threads"),
        ({"plan": "none"}, ValueError, "names no kernel"),
    ],
)
def test_errors_say_what_to_do(arguments, error, message):
    with pytest.raises(error, match=message):
        cliffless.matmul(**({"a": SQUARE, "b": SQUARE} | arguments))
    assert (SQUARE == 1).all()
