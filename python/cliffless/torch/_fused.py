"""The operator of `grouped_linear`, and of `linear` with an activation or a gate; and its
gradients."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from .. import _core, _results
from . import _inductor
from ._gradients import _register, _rows
from ._operators import _OPTIONS, _numpy_type, _operator, _result, _weights, ops, stack_values


class FusedCall(NamedTuple):
    """The operator's arguments. Weights with a format are bytes, packed if they have a layout."""

    x: Tensor
    w: Tensor
    gate: Tensor | None
    ids: Tensor | None
    bias: Tensor | None
    shape: Sequence[int]
    gate_shape: Sequence[int]
    format: str
    layout: str
    gate_format: str
    gate_layout: str
    activation: str | None
    out_dtype: torch.dtype | None = None
    accuracy: str = "strict"
    threads: int | None = None
    plan: str | None = None

    def of_w(self, dtype: torch.dtype) -> "FusedCall":
        """The product alone."""
        return self._replace(gate=None, activation=None, out_dtype=dtype)

    def of_gate(self, dtype: torch.dtype) -> "FusedCall":
        assert self.gate is not None
        return self.of_w(dtype)._replace(
            w=self.gate, format=self.gate_format, layout=self.gate_layout, bias=None
        )


def _run(*arguments: Any) -> Any:
    call = FusedCall(*arguments)
    w = _weights(call.w, call.format, call.shape, call.layout) if call.format else call.w
    gate = call.gate
    if gate is not None and call.gate_format:
        gate = _weights(gate, call.gate_format, call.gate_shape, call.gate_layout)
    options = call.accuracy, call.out_dtype, call.threads, call.plan, None
    return _core.fused_linear(call.x, w, call.ids, call.bias, None, *options, call.activation, gate)


def _fake(*arguments: Any) -> Tensor:
    _inductor.install()
    call = FusedCall(*arguments)
    x, ids, shape = call.x, call.ids, tuple(call.shape)
    op = "linear" if ids is None else "grouped_linear"
    rows = x.shape[:-1] if ids is None else ids.shape
    if ids is None:
        fits = x.dim() > 0 and len(shape) == 2
    else:
        fits = len(shape) == 3 and ids.dim() == 2 and x.shape[:-1] in (rows, rows[:1])
    torch._check_value(
        fits and x.shape[-1] == shape[-1],
        lambda: f"{op}: x {tuple(x.shape)} and w {shape} do not fit {tuple(rows)} results",
    )
    bias = None if call.bias is None else call.bias.shape
    _results.check_beside(op, shape, shape if call.gate is None else call.gate_shape, bias)
    w = None if call.format else _numpy_type(call.w)
    gate = w if call.gate is None else None if call.gate_format else _numpy_type(call.gate)
    experts, added = (None if a is None else _numpy_type(a) for a in (ids, call.bias))
    dtype = _results.of_fused_linear(
        _numpy_type(x), w, gate, experts, added, call.out_dtype, call.accuracy, call.activation
    )
    return _result(op, (*rows, shape[-2]), dtype, *call[:5])


def _outer_products(grad: Tensor, x: Tensor, ids: Tensor, experts: int) -> Tensor:
    """The gradient of a stack of experts."""
    result = grad.new_zeros(experts, grad.shape[-1], x.shape[-1])
    for expert in ids[ids >= 0].unique().tolist():
        tokens, slots = torch.where(ids == expert)
        rows = x[tokens] if x.dim() == 2 else x[tokens, slots]
        result[expert] = ops.matmul(grad[tokens, slots].mT, rows, None, grad.dtype)
    return result


def _value_and_slope(activation: str | None, z: Tensor) -> tuple[Tensor, Tensor]:
    if activation is None:
        return z, torch.ones_like(z)
    if activation == "relu":
        return functional.relu(z), (z > 0).to(z.dtype)
    if activation == "gelu":
        share = torch.special.ndtr(z)
        return z * share, share + z * torch.exp(-z * z / 2) / math.sqrt(2 * math.pi)
    inner, slope = z, torch.ones_like(z)
    if activation == "gelu_tanh":
        factor = math.sqrt(8 / math.pi)
        inner, slope = factor * (z + 0.044715 * z**3), factor * (1 + 3 * 0.044715 * z * z)
    share = torch.sigmoid(inner)
    return z * share, share * (1 + z * slope * (1 - share))


def _for_x(call: FusedCall, grad: Tensor) -> Tensor:
    """`call` is one product."""
    w = call.w
    if call.ids is None:
        if call.format:
            w = ops.dequantize(w, call.format, *call.shape, call.layout, torch.float32)
        return ops.matmul(grad, w, None, grad.dtype)
    if call.format:
        w = stack_values(w, call.format, call.shape, call.layout, torch.float32)
    back = call._replace(
        x=grad, w=w.mT, bias=None, shape=w.mT.shape, format="", layout="", plan=None
    )
    each: Tensor = ops.fused_linear(*back)
    return each if call.x.dim() == 3 else each.sum(1)


def _for_w(call: FusedCall, grad: Tensor) -> Tensor:
    if call.ids is None:
        return ops.matmul(_rows(grad).mT, _rows(call.x), None, call.w.dtype)
    return ops.expert_gradients(grad, call.x, call.ids.long(), call.shape[0]).to(call.w.dtype)


def _for_bias(call: FusedCall, grad: Tensor) -> Tensor:
    if call.ids is None:
        return _rows(grad).sum(0)
    sums = grad.new_zeros(call.shape[0] + 1, call.shape[1])
    return sums.index_add(0, call.ids.flatten().long() + 1, _rows(grad))[1:]


def _gradients(needed: list[bool], grad: Tensor, *arguments: Any) -> tuple[Tensor | None, ...]:
    """The sums are computed again."""
    call = FusedCall(*arguments)
    is_wide = any(a is not None and a.dtype is torch.float64 for a in (grad, *call[:3]))
    wide = torch.float64 if is_wide else torch.float32
    up, grad = call.of_w(wide), grad.to(wide)
    products = [(up, grad)]
    if call.gate is not None:
        gate = call.of_gate(wide)
        value, slope = _value_and_slope(call.activation, ops.fused_linear(*gate))
        products = [(up, grad * value), (gate, grad * slope * ops.fused_linear(*up))]
    elif call.activation is not None:
        products = [(up, grad * _value_and_slope(call.activation, ops.fused_linear(*up))[1])]
    for_x = for_bias = None
    if needed[0]:
        for_x = torch.stack([_for_x(*each) for each in products]).sum(0).to(call.x.dtype)
    if needed[4] and call.bias is not None:
        for_bias = _for_bias(*products[0]).to(call.bias.dtype)
    for_w, for_gate = (_for_w(*products[i]) if needed[1 + i] else None for i in range(2))
    return for_x, for_w, for_gate, None, for_bias


_operator(
    "fused_linear",
    "Tensor x, Tensor w, Tensor? gate, Tensor? ids, Tensor? bias, SymInt[] shape, "
    "SymInt[] gate_shape, str format, str layout, str gate_format, str gate_layout, "
    f"str? activation, ScalarType? out_dtype=None, {_OPTIONS}",
    _run,
    _fake,
)
_operator(
    "expert_gradients",
    "Tensor grad, Tensor x, Tensor ids, SymInt experts",
    _outer_products,
    lambda grad, x, _ids, experts: grad.new_empty(experts, grad.shape[-1], x.shape[-1]),
)
_register("fused_linear", _gradients)
