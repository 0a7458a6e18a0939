"""A linear layer whose weights are packed."""

import abc
from typing import Any

import torch
from torch import Tensor, nn

from .. import _core
from .._packed import PackedMatrix
from . import _calls
from ._encoder import on_tokens
from ._packed_module import PACKABLE_TYPES, PackedModule, combined, reduced
from ._ties import pack_rows, tied_linear

_is_autocasting = torch._C._is_any_autocast_enabled


class _PackedProduct(PackedModule):
    in_features: int
    out_features: int
    bias: Tensor | None

    @classmethod
    def _class_for(cls, original: type) -> type:
        """Tools tell by the class which way round the weights are."""
        if issubclass(original, nn.Linear):
            return PackedLinear
        kind = combined("PackedConv1D", _PackedProduct, original)
        PackedLinear.register(kind)
        return kind

    @property
    def _has_rows_of_linear(self) -> bool:  # type: ignore[override]
        return not self._is_transposed

    def _resized(self) -> None:
        self.out_features, self.in_features = self._shape[:: -1 if self._is_transposed else 1]

    def _can_stay_packed(self, like: Tensor) -> bool:
        return like.dtype in PACKABLE_TYPES and (like.is_cpu or like.is_cuda)

    def forward(self, x: Tensor) -> Tensor:
        parameters = self._parameters
        bias = parameters["bias"]
        # A small model spends as long in calls as in kernels, so the usual case makes few.
        if (
            parameters["weight"] is None
            and type(self._packed) is PackedMatrix
            and _calls.is_plain(x, bias)
            and not (_is_autocasting() or x.is_nested is not False)
        ):
            if self._kept is not None:
                self._age_kept()
            return _core.linear(
                x, self._packed._native, bias, None, self.accuracy, None, None, None, None
            )
        return self._product(x, bias)

    def _product(self, x: Tensor, bias: Tensor | None) -> Tensor:
        if isinstance(x, torch.fx.Proxy):
            return self._as_fx_leaf(x)
        if x.is_nested:
            return on_tokens(lambda rows: self._product(rows, bias), x)
        cast = None
        if (
            _is_autocasting()
            and torch.is_autocast_enabled(x.device.type)
            and x.dtype in PACKABLE_TYPES
        ):
            x = x.to(torch.get_autocast_dtype(x.device.type))
            cast = PACKABLE_TYPES.get(x.dtype)
        weight = self._parameters["weight"]
        y: Tensor
        if weight is None:
            w = self._packed if self._format or cast is None else self._packed_as(cast)
            y = _calls.linear(x, w, bias, None, self.accuracy, None, None, None, None)
        else:
            y = tied_linear(
                x, weight, self._is_transposed, self._format or cast, bias, self.accuracy
            )
        return y

    def _packed_as(self, format: str) -> PackedMatrix:
        """A traced graph takes the weights as they are."""
        matrix: PackedMatrix = self._packed
        if type(matrix) is not PackedMatrix or matrix._format == format or not _calls.is_plain():
            return matrix
        if self._cast is None or self._cast[0] is not matrix or self._cast[1].format != format:
            with torch.inference_mode(False):
                self._cast = matrix, pack_rows(self._rows_of(self._unpacked()), format)
        return self._cast[1]

    def extra_repr(self) -> str:
        sizes = f"in_features={self.in_features}, out_features={self.out_features}"
        return f"{sizes}, bias={self.bias is not None}, {self._format_name}, {self.accuracy}"

    __repr__ = nn.Module.__repr__

    def __reduce_ex__(self, protocol: Any) -> Any:
        if type(self) is PackedLinear:
            return super().__reduce_ex__(protocol)
        return reduced(PackedLinear, self.__getstate__())


class PackedLinear(_PackedProduct, nn.Linear, metaclass=abc.ABCMeta):
    """What `accelerate` turns a layer into. Its weights are in `packed`, and get no gradient.

    `weight` is the parameter, if that is tied to one that had to stay. Otherwise it is a read-only
    tensor that is unpacked when its values are used. A packed Conv1D counts as one too.

    >>> model = cliffless.torch.accelerate(torch.nn.Sequential(torch.nn.Linear(64, 8)), "q4_0")
    >>> model[0].packed
    <cliffless.PackedMatrix q4_0 (8, 64)>
    """

    __module__ = "cliffless.torch"
