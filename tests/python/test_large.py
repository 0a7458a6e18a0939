"""Operands of more than 2^31 elements. Pages of zeros that are only read take no memory."""

import ml_dtypes
import numpy as np
import pytest

import cliffless

pytestmark = pytest.mark.slow


def test_a_conversion():
    x = np.zeros(2**31 + 1000, np.float16)
    places = [0, 2**31 - 1, 2**31, len(x) - 1]
    x[places] = [1, 2, 3, 4]
    y = cliffless.convert(x, ml_dtypes.float8_e4m3fn)
    assert y[places].tolist() == [1, 2, 3, 4]
    assert np.count_nonzero(y.view(np.uint8)) == 4


def test_products():
    side = 46_400
    w = np.zeros((side, side), np.float16)
    w[[0, -2, -1], [0, -2, -1]] = diagonal = [1, 2, 3]
    x = np.ones((2, side), np.float32)
    for y in (cliffless.matmul(x, w), cliffless.linear(x, w)):
        assert y[:, [0, -2, -1]].tolist() == [diagonal] * 2
        assert y.sum() == 12
    assert cliffless.matmul(w.reshape(-1), w.reshape(-1)) == 14
