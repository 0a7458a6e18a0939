"""Activations, gates and grouped_linear as operations of PyTorch and of JAX."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import torch
from torch.nn import functional

import cliffless
import cliffless.jax
import cliffless.torch

IDS = torch.tensor([[0, 2], [1, 1], [-1, 0]])
ACTIVATIONS = {
    None: lambda z: z,
    "relu": functional.relu,
    "gelu": functional.gelu,
    "gelu_tanh": functools.partial(functional.gelu, approximate="tanh"),
    "silu": functional.silu,
}


def operands(x_shape, experts=(3,)):
    torch.manual_seed(0)
    shapes = x_shape, (*experts, 5, 32), (*experts, 5, 32), (*experts, 5)
    return [(torch.randn(shape) / 3).requires_grad_() for shape in shapes]


def stock(x, w, gate, bias, activation, ids):
    def product(w):
        return x @ w.T if ids is None else (w[ids] @ x.view(3, -1, 32, 1)).squeeze(-1)

    y = product(w) + (bias if ids is None else bias[ids])
    y = ACTIVATIONS[activation](y) if gate is None else ACTIVATIONS[activation](product(gate)) * y
    return y if ids is None else y * (ids >= 0)[..., None]


def ours(x, w, gate, bias, activation, ids):
    if ids is None:
        return cliffless.linear(x, w, bias, activation=activation, gate=gate)
    return cliffless.grouped_linear(x, w, ids, bias, activation=activation, gate=gate)


CASES = [
    ((3, 32), "silu", True, IDS),
    ((3, 2, 32), "gelu", False, IDS),
    ((3, 32), None, False, IDS),
    ((2, 3, 32), "gelu_tanh", True, None),
    ((32,), "relu", False, None),
    ((3, 32), None, True, None),
]


@pytest.mark.parametrize(("shape", "activation", "gated", "ids"), CASES)
def test_values_and_gradients_are_stocks(shape, activation, gated, ids):
    x, w, gate, bias = operands(shape, () if ids is None else (3,))
    given = x, w, gate if gated else None, bias
    wanted = [each for each in given if each is not None]

    def results(function):
        y = function(*given, activation, ids)
        return y, *torch.autograd.grad(y.square().sum(), wanted)

    expected = results(stock)
    torch.testing.assert_close(results(ours), expected)

    arrays = [None if each is None else jnp.asarray(each.detach()) for each in given]
    numbers = None if ids is None else jnp.asarray(ids)
    run = jax.jit(lambda arrays: ours(*arrays, activation, numbers))
    found = run(arrays), *jax.tree.leaves(jax.grad(lambda a: (run(a) ** 2).sum())(arrays))
    for array, tensor in zip(found, expected, strict=True):
        np.testing.assert_allclose(array, tensor.detach(), atol=1e-5, rtol=1e-5)


@pytest.mark.parametrize("pack", [cliffless.pack, lambda w: w])
def test_quantized_experts_are_compiled_and_differentiated(pack):
    x, w, gate, bias = operands((3, 32))
    blocks = [pack(cliffless.quantize(each.detach().numpy(), "q8_0")) for each in (w, gate)]
    values = [torch.from_numpy(cliffless.dequantize(each)) for each in blocks]
    expected = stock(x, *values, bias, "silu", IDS)
    (slope,) = torch.autograd.grad(expected.sum(), x)
    y = torch.compile(
        lambda x: ours(x, *blocks, bias, "silu", IDS), fullgraph=True, backend="aot_eager"
    )(x)
    torch.testing.assert_close((y, *torch.autograd.grad(y.sum(), x)), (expected, slope))

    rest = jnp.asarray(bias.detach()), "silu", jnp.asarray(IDS)
    gradient = jax.jit(jax.grad(lambda x, blocks: ours(x, *blocks, *rest).sum()))
    np.testing.assert_allclose(gradient(jnp.asarray(x.detach()), blocks), slope, atol=1e-5)


def test_torch_func_takes_gradients():
    x, w, gate, bias = (each.detach() for each in operands((3, 32), ()))
    packed = cliffless.pack(w)
    for own, theirs in [
        (lambda x: cliffless.linear(x, w, bias), lambda x: x @ w.T + bias),
        (lambda x: cliffless.linear(x, packed), lambda x: x @ w.T),
        (lambda x: cliffless.matmul(w, x.T), lambda x: w @ x.T),
        (lambda x: cliffless.softmax(x), lambda x: x.softmax(-1)),
        (
            lambda x: cliffless.attention(x, w, gate),
            lambda x: (x @ w.T / 32**0.5).softmax(-1) @ gate,
        ),
        (
            lambda x: ours(x, w, gate, bias, "silu", None),
            lambda x: stock(x, w, gate, bias, "silu", None),
        ),
    ]:
        gradients = [torch.func.grad(lambda x, f=f: f(x).square().sum()) for f in (own, theirs)]
        torch.testing.assert_close(*(each(x) for each in gradients))
        torch.testing.assert_close(*(torch.func.vmap(each)(x[:, None]) for each in gradients))
