"""Attention in PyTorch and JAX, against f64 arithmetic in PyTorch."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import torch

import cliffless
import cliffless.jax
import cliffless.torch

SETTINGS = [{}, {"causal": True, "scale": 0.3}, {"window": 3, "softcap": 2.0}]


def operands():
    torch.manual_seed(0)
    q, k, v, mask, sinks = (
        torch.randn(s) for s in [(2, 4, 5, 8), (2, 7, 8), (1, 2, 7, 3), (5, 7), (4,)]
    )
    mask[:, 1] = -torch.inf
    return [q, k, v, mask, sinks]


def reference(q, k, v, mask, sinks, causal=False, scale=8**-0.5, window=None, softcap=None):
    scores = q @ k.repeat_interleave(2, -3).mT * scale
    scores = (softcap * torch.tanh(scores / softcap) if softcap else scores) + mask
    if causal or window:
        scores = scores + torch.ones(5, 7).tril(2).triu(3 - (window or 9)).log()
    shares = scores.exp()
    total = shares.sum(-1, keepdim=True) + sinks.exp()[:, None, None]
    return shares / total @ v.repeat_interleave(2, -3)


def expected_for(settings):
    inputs = [x.double().requires_grad_() for x in operands()]
    y = reference(*inputs, **settings)
    return [x.detach().float() for x in (y, *torch.autograd.grad(y.square().sum(), inputs))]


def with_unused_nans():
    inputs = operands()
    inputs[1][..., 1, :] = inputs[2][..., 1, :] = torch.nan
    return inputs


@pytest.mark.parametrize("settings", SETTINGS)
@pytest.mark.parametrize("compiled", [False, True])
def test_pytorch_values_and_gradients(settings, compiled):
    def attend(q, k, v, mask, sinks):
        return cliffless.attention(q, k, v, mask, sinks=sinks, **settings)

    torch.compiler.reset()
    inputs = [x.requires_grad_() for x in with_unused_nans()]
    y = (torch.compile(attend, fullgraph=True, backend="aot_eager") if compiled else attend)(
        *inputs
    )
    torch.testing.assert_close(
        [y, *torch.autograd.grad(y.square().sum(), inputs)], expected_for(settings)
    )
    with torch.no_grad():
        assert torch.equal(attend(*inputs), y)


@pytest.mark.parametrize("settings", SETTINGS)
def test_jax_values_and_gradients(settings):
    def attend(q, k, v, mask, sinks):
        return cliffless.attention(q, k, v, mask, sinks=sinks, **settings)

    inputs = [jnp.asarray(x.numpy()) for x in with_unused_nans()]
    y, back = jax.vjp(jax.jit(attend), *inputs)
    for ours, expected in zip((y, *back(2 * y)), expected_for(settings), strict=True):
        np.testing.assert_allclose(ours, expected, atol=1e-5)


@pytest.mark.parametrize("mapped", range(5))
def test_jax_maps_any_operand(mapped):
    def attend(x):
        q, k, v, mask, sinks = *inputs[:mapped], x, *inputs[mapped + 1 :]
        return cliffless.jax.attention(q, k, v, mask, sinks=sinks)

    inputs = [jnp.asarray(x.numpy()) for x in operands()]
    both = jnp.stack([inputs[mapped], inputs[mapped] * 2])
    np.testing.assert_array_equal(jax.vmap(attend)(both), [attend(x) for x in both])


def test_quantized_caches_pass_gradients_to_the_queries():
    torch.manual_seed(0)
    q, cache = (
        torch.randn(2, 3, 32, requires_grad=True),
        cliffless.quantize(torch.randn(1, 9, 32), "q8_0"),
    )
    dense = cliffless.dequantize(cache)
    (expected,) = torch.autograd.grad(cliffless.attention(q, dense, dense).sum(), q)
    (ours,) = torch.autograd.grad(cliffless.attention(q, cache, cache).sum(), q)
    torch.testing.assert_close(ours, expected)
    blocks = cliffless.QuantizedMatrix(cache.data.numpy(), "q8_0", cache.shape)
    in_jax = jax.grad(lambda x: cliffless.attention(x, blocks, blocks).sum())(q.detach().numpy())
    np.testing.assert_allclose(in_jax, expected, atol=1e-5)


def test_jax_refuses_a_bad_mask_while_tracing():
    q = jnp.ones((3, 8))
    with pytest.raises(ValueError, match=r"mask \(2, 3\)"):
        jax.eval_shape(cliffless.attention, q, q, q, jnp.ones((2, 3)))
