"""The experts of a Transformers model, whose weights are stacks (E, N, K), on `grouped_linear`."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn

from .._operations import matmul
from .._packed import PackedMatrix
from . import _calls
from ._gated import activation_name, is_unobserved
from ._packed_module import PICKLE_VERSION, PackedModule, combined, reduced, state_of


def stack_names(module: nn.Module) -> tuple[str, ...]:
    """Of the weights of a module that follows Transformers' interface for experts, or none."""
    settings = vars(module)
    if not all(name in settings for name in ("has_gate", "has_bias", "is_transposed")):
        return ()
    names = "gate_up_proj" if module.has_gate else "up_proj", "down_proj"
    return names if all(name in module._parameters for name in names) else ()


def has_halves(module: nn.Module, name: str) -> bool:
    """Whether each matrix is a gate above its weights, and nothing else is done between them."""
    return (
        name == "gate_up_proj"
        and not module.has_bias
        and getattr(module._apply_gate, "__name__", "") == "_default_apply_gate"
    )


class Stack(PackedModule):
    """One parameter of the experts. In halves, it is packed as twice as many matrices."""

    def __init__(self, weight: Tensor, is_transposed: bool, in_halves: bool, accuracy: Any) -> None:
        super().__init__()
        self._parameters["weight"] = None
        self._dtype, self._is_transposed, self._in_halves = weight.dtype, is_transposed, in_halves
        self._original, self.accuracy, self._format = nn.Module, accuracy, None

    def in_halves(self, shape: tuple[int, ...]) -> tuple[int, ...]:
        return (2 * shape[0], shape[1] // 2, shape[2]) if self._in_halves else shape

    def _whole(self, shape: tuple[int, ...]) -> tuple[int, ...]:
        return (shape[0] // 2, shape[1] * 2, shape[2]) if self._in_halves else shape

    @property
    def _shape(self) -> tuple[int, ...]:
        experts, n, k = self._whole(self._packed.shape)
        return (experts, k, n) if self._is_transposed else (experts, n, k)

    def _rows_of(self, weight: Tensor) -> Tensor:
        rows = super()._rows_of(weight)
        return rows.reshape(self.in_halves(rows.shape))

    def _weight_of(self, rows: Tensor) -> Tensor:
        return super()._weight_of(rows.view(self._whole(rows.shape)))

    def _blocks(self) -> Tensor:
        blocks = super()._blocks()
        return blocks.view(self._whole(blocks.shape))

    def product(self, x: Tensor, ids: Tensor, bias: Any, activation: str | None = None) -> Any:
        w: PackedMatrix = self._packed
        rest = bias, None, self.accuracy, None, None, None, None, activation
        if not self._in_halves:
            return _calls.fused_linear(x, w, ids, *rest, None)
        if activation is not None:
            return _calls.fused_linear(x, w[1:], ids + ids, *rest, w[:-1])
        halves = [_calls.fused_linear(x, half, ids + ids, *rest, None) for half in (w[:-1], w[1:])]
        return torch.cat(halves, -1)


class PackedExperts(nn.Module):
    """A parameter that is packed reads as a packed layer's `weight` does."""

    _stacks: dict[str, Stack]
    _original: Any
    #: The class of `act_fn`, and our name for it.
    _activation: tuple[type, str | None]

    @classmethod
    def _adopt(cls, module: Any, name: str, stack: Stack) -> None:
        if not isinstance(module, cls):
            function = getattr(module, "act_fn", None)
            vars(module).update(
                _stacks={},
                _original=type(module),
                _activation=(type(function), activation_name(function)),
            )
            cls._take_class(module)
        module._stacks[name], module._parameters[name] = stack, None

    def _take_class(self) -> None:
        self.__class__ = combined(f"Packed{self._original.__name__}", PackedExperts, self._original)

    def _packed_stacks(self) -> dict[str, Stack]:
        return {name: x for name, x in self._stacks.items() if self._parameters[name] is None}

    def _restore(self, on_meta: bool = False) -> None:
        for name, stack in self._packed_stacks().items():
            stack._restore(on_meta)
            self._parameters[name] = stack.weight
        del self._stacks
        self.__class__ = self._original

    def __getattr__(self, name: str) -> Any:
        stacks = self.__dict__.get("_stacks", {})
        if name in stacks and self._parameters[name] is None:
            return stacks[name].weight
        return super().__getattr__(name)

    def forward(self, hidden_states: Tensor, top_k_index: Tensor, top_k_weights: Tensor) -> Any:
        stacks = self._packed_stacks()
        if len(stacks) < 2:
            return super().forward(hidden_states, top_k_index, top_k_weights)
        name = "gate_up_proj" if self.has_gate else "up_proj"
        up, down = stacks[name], stacks["down_proj"]
        biases = [
            getattr(self, f"{x}_bias") if self.has_bias else None for x in (name, "down_proj")
        ]
        function = self._modules.get("act_fn")
        kind, activation = self._activation
        if (
            activation
            and type(function) is kind
            and is_unobserved(function)
            and (up._in_halves or not self.has_gate)
        ):
            hidden = up.product(hidden_states, top_k_index, biases[0], activation)
        else:
            sums = up.product(hidden_states, top_k_index, biases[0])
            hidden = (self._apply_gate if self.has_gate else self.act_fn)(sums.flatten(0, 1))
            hidden = hidden.unflatten(0, top_k_index.shape)
        each = down.product(hidden, top_k_index, biases[1])
        return matmul(top_k_weights.unsqueeze(1), each, out_dtype=hidden_states.dtype).squeeze(1)

    def extra_repr(self) -> str:
        return ", ".join(f"{name}: {x._format_name}" for name, x in self._packed_stacks().items())

    def _apply(self, fn: Callable[[Tensor], Tensor], recurse: bool = True) -> Any:
        stacks = self._packed_stacks().values()
        if not all(
            x._can_stay_packed(fn(torch.empty(1, dtype=x._dtype, device="cpu"))) for x in stacks
        ):
            self._restore()
            return self._apply(fn, recurse)
        for stack in stacks:
            stack._apply(fn)
        return super()._apply(fn, recurse)

    def _save_to_state_dict(self, destination: Any, prefix: str, keep_vars: bool) -> None:
        metadata = getattr(destination, "_metadata", {}).get(prefix[:-1], {})
        for name, stack in self._packed_stacks().items():
            stack._save_weight(destination, prefix + name, metadata.setdefault(name, {}))
        super()._save_to_state_dict(destination, prefix, keep_vars)

    def _load_from_state_dict(
        self,
        state_dict: dict[str, Any],
        prefix: str,
        metadata: dict[str, Any],
        strict: bool,
        missing: list[str],
        unexpected: list[str],
        errors: list[str],
    ) -> None:
        for name, stack in self._packed_stacks().items():
            stack._load_weight(state_dict, prefix + name, metadata.get(name, {}), missing, errors)
        super()._load_from_state_dict(
            state_dict, prefix, metadata, strict, missing, unexpected, errors
        )

    def __reduce_ex__(self, _protocol: Any) -> Any:
        return reduced(PackedExperts, (PICKLE_VERSION, self.__getstate__()))

    def __setstate__(self, pickled: tuple[int, dict[str, Any]]) -> None:
        super().__setstate__(state_of(pickled, self))
        self._take_class()
