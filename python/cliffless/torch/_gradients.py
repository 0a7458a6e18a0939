"""The operators' gradients, made of operators that have gradients themselves."""

from typing import Any

import torch
from torch import Tensor

from ._attention_gradients import attention_gradients
from ._operators import library, ops


def _register(name: str, backward: Any, keep: Any = lambda inputs, _output: inputs) -> None:
    """backward(needed, grad, *keep(inputs, output)) gives the gradients of the first inputs."""

    def setup(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
        values = keep(inputs, output)
        ctx.places = [i for i, value in enumerate(values) if isinstance(value, Tensor)]
        ctx.others = [None if isinstance(value, Tensor) else value for value in values]
        ctx.save_for_backward(*(values[i] for i in ctx.places))

    def run(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        values = list(ctx.others)
        for i, tensor in zip(ctx.places, ctx.saved_tensors, strict=True):
            values[i] = tensor
        # The dispatcher leaves out last arguments that have their defaults.
        needed = [*ctx.needs_input_grad, *[False] * len(values)]
        gradients = (*backward(needed, grad, *values), *[None] * len(needed))
        return gradients[: len(ctx.needs_input_grad)]

    torch.library.register_autograd(f"cliffless::{name}", run, setup_context=setup, lib=library)
    ops.make_transformable(name, run, setup)


def _conjugate(factor: complex) -> complex:
    """torch.compile's symbolic numbers have no conjugate()."""
    return factor.conjugate() if isinstance(factor, complex) else factor


def _product_for(
    operand: Tensor,
    left: Tensor,
    right: Tensor,
    alpha: complex,
    conj: tuple[bool, bool],
    accuracy: str,
) -> Tensor:
    """left @ right as an operand's gradient: summed where it was broadcast, and rounded last."""
    is_complex = left.is_complex() or right.is_complex() or isinstance(alpha, complex)
    whole = torch.broadcast_shapes(left.shape[:-2], right.shape[:-2]) == operand.shape[:-2]
    dtype = operand.dtype if whole else torch.promote_types(operand.dtype, torch.float32)
    if is_complex:
        dtype = torch.promote_types(torch.promote_types(dtype, torch.float32), torch.complex64)
    grad: Tensor = ops.matmul(left, right, None, dtype, alpha, 0, *conj, accuracy)
    return (
        (grad if operand.is_complex() else grad.real).sum_to_size(operand.shape).to(operand.dtype)
    )


def _matmul(
    needed: list[bool],
    grad: Tensor,
    a: Tensor,
    b: Tensor,
    c: Tensor | None,
    _dtype: Any,
    alpha: complex,
    beta: complex,
    conj_a: bool,
    conj_b: bool,
    accuracy: str,
    *_: Any,
) -> tuple[Tensor | None, ...]:
    g, left, right = grad, a, b
    if b.dim() == 1:
        g, right = g.unsqueeze(-1), b.unsqueeze(-1)
    if a.dim() == 1:
        g, left = g.unsqueeze(-2), a.unsqueeze(0)
    if right.dim() == 2:
        g, left = g.flatten(0, -2), left.flatten(0, -2)
    # Conjugating an operand conjugates its gradient, and so each of that's factors.
    for_a = for_b = None
    if needed[0]:
        factor = alpha if conj_a else _conjugate(alpha)
        for_a = _product_for(
            left, g, right.mT, factor, (conj_a, conj_a == conj_b), accuracy
        ).reshape(a.shape)
    if needed[1]:
        factor = alpha if conj_b else _conjugate(alpha)
        for_b = _product_for(
            right, left.mT, g, factor, (conj_a == conj_b, conj_b), accuracy
        ).reshape(b.shape)
    return for_a, for_b, grad * _conjugate(beta) if needed[2] else None


def _rows(tensor: Tensor) -> Tensor:
    return tensor.unsqueeze(0).flatten(0, -2)


def _for_bias(grad: Tensor, bias: Tensor) -> Tensor:
    return _rows(grad).sum(0, dtype=torch.promote_types(grad.dtype, torch.float32)).to(bias.dtype)


def _linear(
    needed: list[bool],
    grad: Tensor,
    x: Tensor,
    w: Tensor,
    bias: Tensor,
    _dtype: Any,
    accuracy: str,
    *_: Any,
) -> tuple[Tensor | None, ...]:
    return (
        ops.matmul(grad, w, None, x.dtype, accuracy=accuracy) if needed[0] else None,
        ops.matmul(_rows(grad).mT, _rows(x), None, w.dtype, accuracy=accuracy)
        if needed[1]
        else None,
        _for_bias(grad, bias) if needed[2] else None,
    )


def _linear_blocks(
    needed: list[bool],
    grad: Tensor,
    x: Tensor,
    data: Tensor,
    format: str,
    n: int,
    k: int,
    layout: str,
    bias: Tensor,
    *_: Any,
) -> tuple[Tensor | None, ...]:
    for_x = None
    if needed[0]:
        for_x = ops.matmul(
            grad, ops.dequantize(data, format, n, k, layout, torch.float32), None, x.dtype
        )
    return for_x, *[None] * 5, _for_bias(grad, bias) if needed[6] else None


def _without_x(inputs: tuple[Any, ...], y: Tensor) -> tuple[Any, ...]:
    x, axis, _out_dtype, zero_masked_rows, *_ = inputs
    return y, x.dtype, axis, zero_masked_rows


def _softmax(
    _needed: Any, grad: Tensor, y: Tensor, dtype: torch.dtype, axis: int, _zero_masked_rows: bool
) -> tuple[Tensor]:
    return (torch.ops.aten._softmax_backward_data(grad, y, axis, y.dtype).to(dtype),)


def _log_softmax(
    _needed: Any, grad: Tensor, y: Tensor, dtype: torch.dtype, axis: int, zero_masked_rows: bool
) -> tuple[Tensor]:
    if zero_masked_rows:
        # Any other row of zeros has one element, and so no gradient either.
        grad = grad.masked_fill((y == 0).all(axis, keepdim=True), 0)
    return (torch.ops.aten._log_softmax_backward_data(grad, y, axis, y.dtype).to(dtype),)


_register("matmul", _matmul)
_register("linear", _linear)
_register("linear_blocks", _linear_blocks)
_register(
    "convert",
    lambda _needed, grad, dtype: (ops.convert(grad, dtype),),
    lambda inputs, _output: (inputs[0].dtype,),
)
_register("softmax", _softmax, _without_x)
_register("log_softmax", _log_softmax, _without_x)
_register("attention", attention_gradients)
