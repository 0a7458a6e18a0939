import numpy as np
import pytest
from ml_dtypes import bfloat16

import cliffless


def normal(*shape, dtype=np.float32):
    return np.random.default_rng(shape).standard_normal(shape).astype(dtype)


def reference(q, k, v, added=0):
    q, k, v = (np.asarray(x, np.float64) for x in (q, k, v))
    k, v = (np.repeat(x, q.shape[-3] // x.shape[-3], -3) for x in (k, v))
    shares = np.exp(q @ k.swapaxes(-1, -2) / np.sqrt(q.shape[-1]) + added)
    return shares / shares.sum(-1, keepdims=True) @ v


@pytest.mark.parametrize(
    ("dtype", "error"), [(np.float32, 2e-6), (np.float16, 2e-3), (bfloat16, 2e-2)]
)
@pytest.mark.parametrize("queries", [1, 30])
def test_a_cache_is_read_where_it_lies(dtype, error, queries):
    q = normal(2, queries, 6, 24, dtype=dtype).swapaxes(1, 2)
    k, v = normal(2, 1, 99, 2, 24, dtype=dtype).swapaxes(2, 3)[..., :70, :]
    y = cliffless.attention(q, k, v[..., :10], causal=True)
    assert (y.shape, y.dtype) == ((2, 6, queries, 10), dtype)
    hidden = np.where(np.tri(queries, 70, 70 - queries), 0, -np.inf)
    np.testing.assert_allclose(
        y.astype(np.float64), reference(q, k, v[..., :10], hidden), atol=error
    )
    for mask in (hidden, hidden == 0, (hidden == 0).tolist(), hidden.astype(bfloat16)):
        assert cliffless.attention(q, k, v[..., :10], mask).tobytes() == y.tobytes()


@pytest.mark.parametrize("format", ["q8_0", "q4_0"])
def test_quantized_keys_and_values(format):
    q, out = normal(4, 3, 64), np.empty((4, 3, 64), np.float32)
    k, v = (cliffless.quantize(x, format)[:, :50] for x in normal(2, 2, 80, 64))
    assert cliffless.attention(q, k, v, out=out) is out
    np.testing.assert_allclose(
        out, reference(q, cliffless.dequantize(k), cliffless.dequantize(v)), atol=2e-6
    )


def test_settings():
    q, k, v = (
        np.array([[0], [100]], np.float32),
        np.ones((2, 1), np.float32),
        np.array([[2], [6]], np.float32),
    )
    assert cliffless.attention(q, k, v, window=1).tolist() == [[2], [6]]
    assert cliffless.attention(q, k, v, window=1, scale=0, sinks=[0.0]).tolist() == [[1], [3]]
    assert cliffless.attention(q, k, v, window=1, softcap=3, sinks=[3.0])[1] == 3
    assert cliffless.attention(q, k, v, out_dtype="bf16").dtype == bfloat16


def test_errors_name_their_cause():
    q = normal(4, 3, 8)
    with pytest.raises(ValueError, match=r"q \(4, 3, 8\), k \(3, 3, 8\).*multiple"):
        cliffless.attention(q, q[:3], q[:3])
    with pytest.raises(ValueError, match="q has type f64"):
        cliffless.attention(q.astype(np.float64), q, q)
    with pytest.raises(TypeError, match=r"the mask has dtype int64.*or bool"):
        cliffless.attention(q, q, q, np.ones((3, 3), np.int64))
    with pytest.raises(ValueError, match="k has type q4_1"):
        cliffless.attention(normal(1, 32), cliffless.quantize(normal(3, 32), "q4_1"), q[0])
