import copy
import pickle

import numpy as np
import pytest
from ml_dtypes import bfloat16

import cliffless
from test_matmul import whole_numbers

TYPES = [np.float32, np.float16, bfloat16]


@pytest.mark.parametrize("prepare", [np.asarray, cliffless.pack])
@pytest.mark.parametrize("batch", [(), (3,), (2, 1, 3), (0,)])
@pytest.mark.parametrize("dtype", TYPES)
def test_is_x_times_w_transposed_plus_bias(prepare, batch, dtype):
    x, w, bias = (
        whole_numbers((*batch, 9)),
        whole_numbers((20, 9), seed=1),
        whole_numbers(20, seed=2),
    )
    result = cliffless.linear(x.astype(dtype), prepare(w.astype(bfloat16)), bias.astype(dtype))
    np.testing.assert_array_equal(result, (x @ w.T + bias).astype(dtype), strict=True)


def test_takes_lists_and_a_float64_bias():
    w = cliffless.pack(np.eye(2, dtype=bfloat16))
    result = cliffless.linear([1.0, 2.0], w, np.array([0.5, 0.25]))
    np.testing.assert_array_equal(result, np.array([1.5, 2.25], np.float32), strict=True)
    assert cliffless.linear([0.1], [[1.0]], [0.2]).tolist() == [0.1 + 0.2]


def test_writes_to_out():
    out = np.full((3, 8), np.nan, np.float16)
    x, w = whole_numbers((3, 5)), whole_numbers((4, 5))
    assert cliffless.linear(x, cliffless.pack(w), out=out[:, ::2]).base is out
    np.testing.assert_array_equal(out[:, ::2], x @ w.T)
    assert np.isnan(out[:, 1::2]).all()


@pytest.mark.parametrize("dtype", TYPES)
def test_packed_weights_describe_copy_and_unpack(dtype):
    w = np.random.default_rng(0).normal(size=(37, 11)).astype(dtype)
    packed = cliffless.pack(w)
    assert (packed.shape, packed.dtype) == (w.shape, w.dtype)
    assert w.nbytes <= packed.nbytes < 2 * w.nbytes
    for same in (
        packed,
        cliffless.pack(packed),
        copy.deepcopy(packed),
        pickle.loads(pickle.dumps(packed)),
    ):
        assert cliffless.unpack(same).tobytes() == w.tobytes()


def stored(*state):
    """What unpickling does with a stored state."""
    matrix = cliffless.PackedMatrix.__new__(cliffless.PackedMatrix)
    matrix.__setstate__(state)
    return matrix


def test_pickles_carry_a_version_and_a_public_name():
    w = whole_numbers((2, 3))
    assert b"_core" not in pickle.dumps(cliffless.PackedMatrix)
    np.testing.assert_array_equal(cliffless.unpack(stored(1, w)), w)
    with pytest.raises(ValueError, match="upgrade"):
        stored(2, w)


def test_errors():
    w = cliffless.pack(np.ones((4, 3), np.float32))
    with pytest.raises(ValueError, match=r"linear: x \(2, 4\) and w \(4, 3\)"):
        cliffless.linear(np.ones((2, 4), np.float32), w)
    with pytest.raises(ValueError, match="not f64"):
        cliffless.linear(np.ones(3), w)
    with pytest.raises(ValueError, match="convert it to f32"):
        cliffless.pack(np.ones((2, 2)))
    with pytest.raises(cliffless.DeviceError, match="cuda"):
        cliffless.pack(np.ones((2, 2), np.float32), device="cuda:99")
