"""A linear layer whose weights are packed."""

import contextlib
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor, nn

from .. import _core
from .._operations import Accuracy
from .._packed import PackedMatrix, unpack
from .._quantized import QuantizedMatrix
from . import _calls
from ._operators import tensor_of
from ._ties import pack_rows, packed, packed_copy, tied_linear, watch
from ._weight import UnpackedWeight

#: Of a pickled layer.
_PICKLE_VERSION = 1
PACKABLE_TYPES = {torch.float32: "f32", torch.float16: "f16", torch.bfloat16: "bf16"}


class PackedLinear(nn.Module):
    """What `accelerate` turns a layer into. Its weights are in `packed`, and get no gradient.

    `weight` is the parameter, if that is tied to one that had to stay. Otherwise it is a read-only
    tensor that is unpacked whenever its values are used.
    """

    __module__ = "cliffless.torch"

    in_features: int
    out_features: int
    bias: Tensor | None
    accuracy: Accuracy
    #: Not used while the layer has a parameter as its weight.
    _packed: Any
    #: None for dense weights.
    _format: str | None
    #: The class that it had, and whether that keeps its weights as (K, N).
    _original: type[nn.Module]
    _is_transposed: bool
    _dtype: torch.dtype
    #: All the layers that had one parameter with this one, itself included; or none.
    _sharers: Sequence["PackedLinear"] = ()

    @classmethod
    def _adopt(
        cls,
        layer: Any,
        matrix: PackedMatrix | None,
        format: str | None,
        accuracy: str,
        is_transposed: bool,
    ) -> None:
        """The object stays, and with it its hooks, its bias and every reference to it.

        With no matrix, so does its parameter.
        """
        weight = layer.weight
        out_features, in_features = weight.shape[:: -1 if is_transposed else 1]
        vars(layer).update(
            _packed=matrix,
            _format=format,
            accuracy=accuracy,
            out_features=out_features,
            in_features=in_features,
            _original=type(layer),
            _is_transposed=is_transposed,
            _dtype=weight.dtype,
        )
        layer.weight = weight if matrix is None else None
        layer.__class__ = cls

    @property
    def packed(self) -> PackedMatrix:
        weight = self._parameters["weight"]
        matrix: PackedMatrix = self._packed
        if weight is None:
            return matrix
        watch(weight)
        return packed_copy(weight, self._is_transposed, self._format) or self._pack(weight)

    @packed.setter
    def packed(self, matrix: PackedMatrix) -> None:
        self._packed, self._format = matrix, matrix.format if matrix.dtype is None else None

    @property
    def _format_name(self) -> str:
        weight = self._parameters["weight"]
        dtype = self._dtype if weight is None else weight.dtype
        return self._format or PACKABLE_TYPES.get(dtype, str(dtype))

    def forward(self, x: Tensor) -> Tensor:
        parameters = self._parameters
        bias = parameters["bias"]
        # A small model spends as long in calls as in kernels, so the usual case makes few.
        if parameters["weight"] is None and _calls.is_plain(x, bias):
            return _core.linear(
                x, self._packed._native, bias, None, self.accuracy, None, None, None, None
            )
        return self._product(x, bias)

    def _product(self, x: Tensor, bias: Tensor | None) -> Tensor:
        weight = self._parameters["weight"]
        y: Tensor
        if weight is None:
            y = _calls.linear(x, self._packed, bias, None, self.accuracy, None, None, None, None)
        else:
            y = tied_linear(x, weight, self._is_transposed, self._format, bias, self.accuracy)
        return y

    def extra_repr(self) -> str:
        sizes = f"in_features={self.in_features}, out_features={self.out_features}"
        return f"{sizes}, bias={self.bias is not None}, {self._format_name}, {self.accuracy}"

    def __getattr__(self, name: str) -> Any:
        if name != "weight" or self._parameters["weight"] is not None:
            return super().__getattr__(name)
        return self._unpacked() if torch.compiler.is_compiling() else UnpackedWeight(self)

    def _unpacked(self) -> Tensor:
        rows: Tensor = _calls.dequantize(self._packed, None, self._dtype, None)
        return rows.T.contiguous() if self._is_transposed else rows

    def _pack(self, weight: Tensor) -> PackedMatrix:
        return pack_rows(weight.T if self._is_transposed else weight, self._format)

    def _watch_tie(self) -> None:
        """After anything that may bring a new parameter, which a compiled graph cannot watch."""
        weight = self._parameters["weight"]
        if weight is not None:
            watch(weight)

    def _packed_sharers(self) -> list["PackedLinear"]:
        return [layer for layer in self._sharers or [self] if layer._parameters["weight"] is None]

    def register_parameter(self, name: str, param: nn.Parameter | None) -> None:
        super().register_parameter(name, param)
        if name == "weight" and param is not None:
            self._packed = None
            self.out_features, self.in_features = param.shape[:: -1 if self._is_transposed else 1]
            self._watch_tie()

    def _apply(self, fn: Callable[[Tensor], Tensor], recurse: bool = True) -> Any:
        """For to(), half() and the like. Where nothing is packed, the old layer comes back."""
        weight = self._parameters["weight"]
        if weight is None:
            before = torch.empty(0, dtype=self._dtype, device=self._packed.device)
        else:
            before = weight.new_empty(0)
        after = fn(before)
        if after.dtype not in PACKABLE_TYPES or after.device.type not in ("cpu", "cuda"):
            if weight is None:
                weight = nn.Parameter(self._unpacked())
                for layer in self._packed_sharers():
                    layer.weight = weight
            self._sharers = ()
            self.__class__ = self._original
            return self._apply(fn, recurse)
        if weight is None and self._format is None and after.dtype != before.dtype:
            self._packed = self._pack(fn(self._unpacked()))
        elif weight is None and after.device != before.device:
            self._packed = packed(self._packed, after.device)
        self._dtype = after.dtype
        super()._apply(fn, recurse)
        self._watch_tie()
        return self

    # A state_dict is the original layer's. Quantizing its weights again would not always give the
    # same blocks, so those go into its metadata.
    def _save_to_state_dict(self, destination: Any, prefix: str, keep_vars: bool) -> None:
        if self._parameters["weight"] is None:
            destination[f"{prefix}weight"] = self._unpacked()
            if self._format is not None and hasattr(destination, "_metadata"):
                blocks = tensor_of(unpack(self.packed).data)
                destination._metadata[prefix[:-1]].update(format=self._format, blocks=blocks)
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
        key = f"{prefix}weight"
        if self._parameters["weight"] is None:
            weight = state_dict.pop(key, None)
            if weight is None:
                missing.append(key)
            elif weight.shape != self.weight.shape:
                errors.append(f"size mismatch for {key}: {weight.shape}, not {self.weight.shape}")
            else:
                self._load(weight, metadata)
        super()._load_from_state_dict(
            state_dict, prefix, metadata, strict, missing, unexpected, errors
        )
        self._watch_tie()

    def _load(self, weight: Tensor, metadata: dict[str, Any]) -> None:
        """As a parameter would, this changes the layers that share it, unless it is assigned."""
        self._packed = self._pack_state(weight, metadata)
        if metadata.get("assign_to_params_buffers"):
            return
        for layer in self._packed_sharers():
            is_alike = layer._is_transposed == self._is_transposed
            layer._packed = self._packed if is_alike else layer._pack_state(weight, {})

    def _pack_state(self, weight: Tensor, metadata: dict[str, Any]) -> PackedMatrix:
        device = torch.device(self.packed.device)
        if self._format is not None and metadata.get("format") == self._format:
            # The weights may have been edited since, or cut to another shape.
            with contextlib.suppress(ValueError):
                blocks = QuantizedMatrix(metadata["blocks"].cpu(), self._format, self.packed.shape)
                rows = (weight.T if self._is_transposed else weight).cpu()
                if torch.equal(_calls.dequantize(blocks, None, weight.dtype, None), rows):
                    return packed(blocks, device)
        return self._pack(weight.to(device, self._dtype))

    def __getstate__(self) -> tuple[int, dict[str, Any]]:
        state = super().__getstate__()
        # Version 1 has `packed` even beside a parameter, and a `_stamp` of None has it made again.
        del state["_packed"], state["_format"]
        return _PICKLE_VERSION, state | {"packed": self.packed, "_stamp": None}

    def __setstate__(self, state: tuple[int, dict[str, Any]]) -> None:
        if state[0] != _PICKLE_VERSION:
            raise ValueError("this PackedLinear was pickled in a newer format; upgrade cliffless")
        super().__setstate__({k: v for k, v in state[1].items() if k not in ("packed", "_stamp")})
        self.packed = state[1]["packed"]
        self._packed._data = tensor_of(self._packed._data)
        if self._parameters["weight"] is not None:
            self._packed = None
        self._watch_tie()
