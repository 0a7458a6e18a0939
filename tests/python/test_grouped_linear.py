import math
import pickle

import ml_dtypes
import numpy as np
import pytest

import cliffless

RANDOM = np.random.default_rng(0)
X, W, GATE, BIAS = (
    RANDOM.standard_normal(shape, np.float32) / 4
    for shape in ((5, 64), (3, 9, 64), (3, 9, 64), (3, 9))
)
IDS = np.array([[0, 2], [1, 1], [-1, 0], [2, -1], [2, 0]])
ACTIVATIONS = {
    None: lambda z: z,
    "relu": lambda z: np.maximum(z, 0),
    "gelu": lambda z: z * (1 + np.vectorize(math.erf)(z / 2**0.5)) / 2,
    "gelu_tanh": lambda z: z * (1 + np.tanh((2 / np.pi) ** 0.5 * (z + 0.044715 * z**3))) / 2,
    "silu": lambda z: z / (1 + np.exp(-z)),
}
FORMS = {
    "plain": lambda w: w,
    "bf16": lambda w: cliffless.pack(w.astype(ml_dtypes.bfloat16)),
    "quantized": lambda w: cliffless.quantize(w, "q4_0"),
    "packed": lambda w: cliffless.pack(cliffless.quantize(w, "q8_0")),
}


def values(w):
    w = cliffless.unpack(w) if isinstance(w, cliffless.PackedMatrix) else w
    return np.float64(cliffless.dequantize(w) if isinstance(w, cliffless.QuantizedMatrix) else w)


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("activation", ACTIVATIONS)
def test_experts_with_a_gate(form, activation):
    w, gate = FORMS[form](W), FORMS[form](GATE)
    up, z = (np.einsum("tk,tsnk->tsn", X, values(each)[IDS]) for each in (w, gate))
    expected = ACTIVATIONS[activation](z) * (up + BIAS[IDS]) * (IDS >= 0)[..., None]
    y = cliffless.grouped_linear(X, w, IDS, BIAS, activation=activation, gate=gate)
    np.testing.assert_allclose(y, expected, atol=1e-5)
    one = cliffless.linear(X[1], w[1], BIAS[1], activation=activation, gate=gate[1])
    np.testing.assert_allclose(one, expected[1, 0], atol=1e-5)


@pytest.mark.parametrize("dtype", [np.int8, np.uint16, np.int32, np.longlong, np.uint64])
def test_ids_of_any_integer_type_and_a_row_for_each_slot(dtype):
    x, out = np.stack([X, -X], 1), np.empty((5, 2, 9), np.float16)
    assert cliffless.grouped_linear(x, W, abs(IDS).astype(dtype), out=out) is out
    np.testing.assert_allclose(out, np.einsum("tsk,tsnk->tsn", x, W[abs(IDS)]), atol=2e-3)


def test_no_tokens_and_f64():
    assert cliffless.grouped_linear(X[:0], W, IDS[:0]).shape == (0, 2, 9)
    y = cliffless.linear(X, np.float64(W[0]), activation="gelu")
    np.testing.assert_allclose(y, ACTIVATIONS["gelu"](X @ np.float64(W[0]).T), atol=1e-14)


@pytest.mark.parametrize(
    ("change", "error", "words"),
    [
        ({"ids": IDS + 1}, ValueError, r"ids\[0, 1\] is 3, but there are 3 experts"),
        ({"ids": IDS * 1.0}, TypeError, "ids has dtype float64"),
        ({"ids": None}, TypeError, "ids is None"),
        ({"ids": IDS[1:]}, ValueError, "do not fit"),
        ({"w": W[0]}, ValueError, r"\(E, N, K\)"),
        ({"gate": GATE[:2]}, ValueError, "the gate has shape"),
        ({"bias": BIAS[0]}, ValueError, r"bias of shape \(3, 9\)"),
        ({"activation": "swish"}, ValueError, "'swish'.*'silu'"),
        ({"plan": "qint"}, ValueError, "not quantized"),
    ],
)
def test_a_refusal_writes_nothing(change, error, words):
    out = np.full((5, 2, 9), 7, np.float32)
    with pytest.raises(error, match=words):
        cliffless.grouped_linear(**{"x": X, "w": W, "ids": IDS, "out": out} | change)
    assert (out == 7).all()


def test_a_packed_stack_is_indexed_and_pickled():
    w = W.astype(ml_dtypes.bfloat16)
    stack = pickle.loads(pickle.dumps(cliffless.pack(w)))
    assert (stack.shape, stack[-1].shape, stack[1:].shape) == ((3, 9, 64), (9, 64), (2, 9, 64))
    assert np.shares_memory(stack._data, stack[1]._data)
    for index in (slice(None), -1, slice(1, 3), slice(2, 1)):
        assert cliffless.unpack(stack[index]).tobytes() == w[index].tobytes()
    with pytest.raises(IndexError):
        stack[3]
    with pytest.raises(TypeError, match="stack"):
        stack[0][0]
