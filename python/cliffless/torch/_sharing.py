"""Packed weights in shared memory, which reach another process as a handle."""

from multiprocessing.reduction import ForkingPickler
from typing import Any

import torch
from torch import Tensor

from .._packed import PackedMatrix
from ._operators import tensor_of


def share(matrix: PackedMatrix) -> None:
    """The values stay, so whatever else holds the matrix gains too."""
    matrix = getattr(matrix, "stored", matrix)
    data = tensor_of(matrix._data)
    if not data.is_shared():
        with torch.inference_mode(False):
            matrix._data = torch.empty_like(data).share_memory_().copy_(data)
        vars(matrix).pop("_native", None)


def _reduce(matrix: PackedMatrix) -> Any:
    data = matrix._data
    if isinstance(data, Tensor) and data.is_cpu and data.is_shared():
        return PackedMatrix._of, (data, matrix._format, matrix._shape, matrix._layout)
    return matrix.__reduce_ex__(2)


ForkingPickler.register(PackedMatrix, _reduce)
