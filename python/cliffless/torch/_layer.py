"""A linear layer whose weights are packed."""

import contextlib
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn

from .. import _core
from .._operations import Accuracy, quantize
from .._packed import PackedMatrix, pack, unpack
from .._quantized import QuantizedMatrix
from . import _calls
from ._operators import tensor_of
from ._weight import UnpackedWeight

#: Of a pickled layer.
_PICKLE_VERSION = 1
PACKABLE_TYPES = (torch.float32, torch.float16, torch.bfloat16)


def packed(w: Any, device: torch.device) -> PackedMatrix:
    matrix = pack(w, str(device))
    matrix._data = tensor_of(matrix._data)
    return matrix


def pack_rows(rows: Tensor, format: str | None) -> PackedMatrix:
    return packed(rows.detach() if format is None else quantize(rows, format), rows.device)


def _stamp_of(weight: Tensor) -> tuple[int, int]:
    return weight.data_ptr(), 0 if weight.is_inference() else weight._version


class PackedLinear(nn.Module):
    """What `accelerate` turns a layer into. Its weights are in `packed`, and get no gradient.

    `weight` is the parameter, if that is tied to one that had to stay. Otherwise it is a read-only
    tensor that is unpacked whenever its values are used.
    """

    __module__ = "cliffless.torch"

    in_features: int
    out_features: int
    bias: Tensor | None
    packed: PackedMatrix
    accuracy: Accuracy
    #: The class that it had, and whether that keeps its weights as (K, N).
    _original: type[nn.Module]
    _is_transposed: bool
    _dtype: torch.dtype
    #: What a tied parameter was when it was last packed.
    _stamp: tuple[int, int] | None

    @classmethod
    def _adopt(
        cls, layer: Any, matrix: PackedMatrix, accuracy: str, is_transposed: bool, is_tied: bool
    ) -> None:
        """The object stays, and with it its hooks, its bias and every reference to it."""
        weight = layer.weight
        vars(layer).update(
            packed=matrix,
            accuracy=accuracy,
            out_features=matrix.shape[0],
            in_features=matrix.shape[1],
            _original=type(layer),
            _is_transposed=is_transposed,
            _dtype=weight.dtype,
            _stamp=_stamp_of(weight),
        )
        layer.weight = weight if is_tied else None
        layer.__class__ = cls

    @property
    def _format(self) -> str | None:
        """None for dense weights."""
        return self.packed.format if self.packed.dtype is None else None

    def forward(self, x: Tensor) -> Tensor:
        parameters = self._parameters
        bias = parameters["bias"]
        # A small model spends as long in calls as in kernels, so the usual case makes few.
        if parameters["weight"] is None and _calls.is_plain(x, bias):
            return _core.linear(
                x, self.packed._native, bias, None, self.accuracy, None, None, None, None
            )
        return self._product(x, bias)

    def _product(self, x: Tensor, bias: Tensor | None) -> Tensor:
        self._follow_tie()
        y: Tensor = _calls.linear(x, self.packed, bias, None, self.accuracy, None, None, None, None)
        return y

    def extra_repr(self) -> str:
        sizes = f"in_features={self.in_features}, out_features={self.out_features}"
        return f"{sizes}, bias={self.bias is not None}, {self.packed.format}, {self.accuracy}"

    def __getattr__(self, name: str) -> Any:
        if name != "weight" or self._parameters["weight"] is not None:
            return super().__getattr__(name)
        return self._unpacked() if torch.compiler.is_compiling() else UnpackedWeight(self)

    def _unpacked(self) -> Tensor:
        rows: Tensor = _calls.dequantize(self.packed, None, self._dtype, None)
        return rows.T.contiguous() if self._is_transposed else rows

    def _repack(self, weight: Tensor) -> None:
        self.packed = pack_rows(weight.T if self._is_transposed else weight, self._format)

    def _follow_tie(self) -> None:
        weight = self._parameters["weight"]
        if weight is None or torch.compiler.is_compiling() or self._stamp == _stamp_of(weight):
            return
        self._repack(weight)
        self._stamp, self._dtype = _stamp_of(weight), weight.dtype
        self.out_features, self.in_features = self.packed.shape

    def _apply(self, fn: Callable[[Tensor], Tensor], recurse: bool = True) -> Any:
        """For to(), half() and the like. Where nothing is packed, the old layer comes back."""
        before = torch.empty(0, dtype=self._dtype, device=self.packed.device)
        after = fn(before)
        is_tied = self._parameters["weight"] is not None
        if after.dtype not in PACKABLE_TYPES or after.device.type not in ("cpu", "cuda"):
            if not is_tied:
                self.weight = nn.Parameter(self._unpacked())
            del self.packed
            self.__class__ = self._original
            return self._apply(fn, recurse)
        if not is_tied and self._format is None and after.dtype != before.dtype:
            self._repack(fn(self._unpacked()))
        elif not is_tied and after.device != before.device:
            self.packed = packed(self.packed, after.device)
        self._dtype = after.dtype
        super()._apply(fn, recurse)
        self._follow_tie()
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
        self._follow_tie()

    def _load(self, weight: Tensor, metadata: dict[str, Any]) -> None:
        device = torch.device(self.packed.device)
        if self._format is not None and metadata.get("format") == self._format:
            # The weights may have been edited since, or cut to another shape.
            with contextlib.suppress(ValueError):
                blocks = QuantizedMatrix(metadata["blocks"].cpu(), self._format, self.packed.shape)
                rows = (weight.T if self._is_transposed else weight).cpu()
                if torch.equal(_calls.dequantize(blocks, None, weight.dtype, None), rows):
                    self.packed = packed(blocks, device)
                    return
        self._repack(weight.to(device, self._dtype))

    def __getstate__(self) -> tuple[int, dict[str, Any]]:
        return _PICKLE_VERSION, super().__getstate__()

    def __setstate__(self, state: tuple[int, dict[str, Any]]) -> None:
        if state[0] != _PICKLE_VERSION:
            raise ValueError("this PackedLinear was pickled in a newer format; upgrade cliffless")
        super().__setstate__(state[1])
        self.packed._data = tensor_of(self.packed._data)
