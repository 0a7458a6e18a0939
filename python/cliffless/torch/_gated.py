"""Runs a gated feed-forward's two products and its activation as one call."""

import functools
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.nn.modules import module as modules

from .._packed import PackedMatrix
from . import _calls
from ._bound import Bound
from ._layer import PackedLinear

_ACTIVATIONS = {
    "relu": functional.relu,
    "gelu": functional.gelu,
    "gelu_tanh": functools.partial(functional.gelu, approximate="tanh"),
    "silu": functional.silu,
}


def activation_name(function: Any) -> str | None:
    """Ours for a module of PyTorch or Transformers that gives the same values, if there is one."""
    if not isinstance(function, nn.Module) or function.state_dict():
        return None
    if type(function).__module__ not in ("torch.nn.modules.activation", "transformers.activations"):
        return None
    if isinstance(
        function, nn.RReLU | nn.Softmax | nn.LogSoftmax | nn.Softmin | nn.Softmax2d | nn.GLU
    ):
        return None
    z = torch.linspace(-3, 3, 64, dtype=torch.float32, device="cpu") ** 5
    values = function.forward(z.clone())
    same = (k for k, f in _ACTIVATIONS.items() if torch.allclose(values, f(z), 1e-6, 2e-6))
    return next(same, None)


def is_unobserved(*parts: nn.Module) -> bool:
    """Whether nothing would notice that they are not called."""
    if modules._global_forward_hooks or modules._global_forward_pre_hooks:
        return False
    for part in parts:
        if part._forward_hooks or part._forward_pre_hooks or "forward" in part.__dict__:
            return False
    return True


def _direct(self: Any, x: Any) -> Any:
    return self.down(self.act(self.gate(x)) * self.up(x))


def _named(self: Any, x: Any) -> Any:
    y = self.down(self.act(self.gate(x)) * self.up(x))
    return y


def _can_fuse(gate: Any, up: Any) -> bool:
    return (
        type(gate) is type(up) is PackedLinear
        and gate._parameters["weight"]
        is up._parameters["weight"]
        is gate._parameters["bias"]
        is None
        and gate.accuracy == up.accuracy
        and type(gate._packed) is type(up._packed) is PackedMatrix
        and gate._packed._shape == up._packed._shape
    )


def gated_forward(
    module: nn.Module,
    names: tuple[str, ...],
    kind: type,
    activation: str,
    *args: Tensor,
    **kwargs: Tensor,
) -> Any:
    """Any part may have been replaced since, or have been given a hook."""
    if len(args) != 1 or kwargs:
        return type(module).forward(module, *args, **kwargs)
    x = args[0]
    down, act, gate, up = [module._modules.get(name) for name in names]
    if (
        type(act) is not kind
        or not _can_fuse(gate, up)
        or not is_unobserved(act, gate, up)
        or not (isinstance(x, Tensor) and x.is_cpu)
        or x.is_nested
        or (x.requires_grad and torch.is_grad_enabled())
        or torch._C._is_any_autocast_enabled()
    ):
        return type(module).forward(module, x)
    options = up.accuracy, None, None, None, None
    bias = up._parameters["bias"]
    return down(
        _calls.fused_linear(x, up._packed, None, bias, None, *options, activation, gate._packed)
    )


def fuse_gate(module: nn.Module) -> bool:
    """Only a `forward` with the very instructions of `down(act(gate(x)) * up(x))` is replaced."""
    code = getattr(type(module).forward, "__code__", None)
    if code is None or code.co_code not in (_direct.__code__.co_code, _named.__code__.co_code):
        return False
    _, act, gate, up = (module._modules.get(name) for name in code.co_names)
    if code.co_argcount != 2 or code.co_names[0] not in module._modules or not _can_fuse(gate, up):
        return False
    activation = activation_name(act)
    if activation is None or not isinstance(vars(module).get("forward"), Bound | None):
        return False
    module.forward = Bound(gated_forward, module, code.co_names, type(act), activation)
    return True
