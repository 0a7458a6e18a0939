"""An embedding whose table is quantized, and packed so that an output layer can share it."""

from typing import Any

import torch
from torch import Tensor, nn

from .. import _core
from . import _calls
from ._operators import _BLOCKS, _operator, ops
from ._packed_module import PackedModule, combined, reduced


def _take_rows(
    ids: Tensor, data: Tensor, format: str, n: int, k: int, layout: str, dtype: torch.dtype
) -> Any:
    return _core.take_rows(_core.borrow(data, format, (n, k), layout), ids, dtype)


_operator(
    "embedding_blocks",
    f"Tensor ids, {_BLOCKS}, ScalarType dtype",
    _take_rows,
    lambda ids, _data, _format, _n, k, _layout, dtype: ids.new_empty((*ids.shape, k), dtype=dtype),
)


class PackedEmbedding(PackedModule, nn.Embedding):
    @classmethod
    def _class_for(cls, original: type) -> type:
        """A subclass's own `forward` stays, and reaches ours through super()."""
        if original is nn.Embedding:
            return PackedEmbedding
        return combined(f"Packed{original.__name__}", original, PackedEmbedding)

    def _resized(self) -> None:
        self.num_embeddings, self.embedding_dim = self._shape

    def _assign(self, value: Tensor) -> bool:
        """As when a vocabulary is resized. The table is then dense again."""
        weight = nn.Parameter(value)
        for module in {self, *self._packed_sharers()}:
            module.weight = weight
        return True

    def forward(self, input: Tensor) -> Tensor:
        if self._parameters["weight"] is not None:
            return super().forward(input)
        if isinstance(input, torch.fx.Proxy):
            return self._as_fx_leaf(input)
        if _calls.is_plain(input):
            if self._kept is not None:
                self._age_kept()
            return _core.take_rows(self._packed._native, input, self._dtype)
        return ops.embedding_blocks(input, *_calls._blocks(self._packed), self._dtype)

    def extra_repr(self) -> str:
        return f"{super().extra_repr()}, {self._format_name}"

    def __reduce_ex__(self, _protocol: Any) -> Any:
        return reduced(PackedEmbedding, self.__getstate__())
