import numpy as np
import pytest
from ml_dtypes import bfloat16

import cliffless

OPS = ["softmax", "log_softmax"]


def logits(shape, scale=4, dtype=np.float32):
    return (scale * np.random.default_rng(0).normal(size=shape)).astype(dtype)


def reference(op, x, axis=-1):
    below = x.astype(np.longdouble) - x.max(axis, keepdims=True).astype(np.longdouble)
    others = np.where(below < 0, np.exp(below), 0).sum(axis, keepdims=True)
    logs = below - np.log1p(others + ((below == 0).sum(axis, keepdims=True) - 1))
    return (np.exp(logs) if op == "softmax" else logs).astype(float)


@pytest.mark.parametrize("op", OPS)
@pytest.mark.parametrize("axis", [0, 1, -1])
@pytest.mark.parametrize("dtype", [np.float16, bfloat16])
def test_16_bit_results_are_one_of_the_two_nearest(op, axis, dtype):
    x = logits((3, 21, 100), 12, dtype)
    y, true = getattr(cliffless, op)(x, axis), reference(op, x, axis)
    assert y.dtype == dtype
    below, above = (np.nextafter(y, dtype(limit)).astype(float) for limit in (-np.inf, np.inf))
    assert ((below < true) & (true < above)).all()


@pytest.mark.parametrize("op", OPS)
def test_f32_output_from_16_bit_input(op):
    x = logits((50, 70), dtype=bfloat16)
    y = getattr(cliffless, op)(x, out_dtype=np.float32)
    np.testing.assert_allclose(y, reference(op, x), rtol=16 * 2**-24)


@pytest.mark.parametrize("op", OPS)
@pytest.mark.parametrize("scale", [0.1, 1, 10])
@pytest.mark.parametrize("n", [2, 3, 17, 100, 4096, 151936])
def test_f32_is_no_worse_than_pytorch(op, scale, n):
    torch = pytest.importorskip("torch")
    # A row's errors all share the rounding of its sum, so a few rows are no sample.
    x = logits((max(400_000 // n, 24), n), scale)
    true = reference(op, x)
    place = np.spacing(abs(true).astype(np.float32)).astype(float)
    ours = abs(getattr(cliffless, op)(x) - true) / place
    theirs = abs(getattr(torch, op)(torch.from_numpy(x), -1).numpy() - true) / place
    assert ours.max() <= theirs.max()
    assert ours.mean() <= theirs.mean()


def test_in_place_and_masked_rows():
    x = np.array([[0, 0], [-np.inf, -np.inf]], np.float32)
    assert np.isnan(cliffless.softmax(x)[1]).all()
    assert cliffless.softmax(x, out=x, zero_masked_rows=True) is x
    np.testing.assert_array_equal(x, [[0.5, 0.5], [0, 0]])


def test_lists_scalars_and_empty_arrays():
    np.testing.assert_array_equal(cliffless.softmax([1.5, 1.5]), [0.5, 0.5])
    assert cliffless.softmax(np.float32(3)) == 1
    assert cliffless.log_softmax(np.zeros((3, 0))).shape == (3, 0)


def test_bad_arguments_are_named():
    with pytest.raises(ValueError, match=r"softmax: axis is -3.*\(2, 2\)"):
        cliffless.softmax(np.zeros((2, 2)), -3)
    with pytest.raises(TypeError, match=r"log_softmax.*int64"):
        cliffless.log_softmax([1, 2])
