"""What the extension asks of PyTorch's tensors. It is imported only once there is one."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from . import _core

threads = torch.get_num_threads

_TYPES: list[Any] = [getattr(torch, dtype.name, None) for dtype in _core.types]
_CODES = {dtype: code for code, dtype in enumerate(_TYPES)}


def describe(tensor: Tensor, op: str, name: str) -> tuple[Any, ...]:
    """Its address, type, shape and strides, its CUDA device or -1, and whether it is conjugated."""
    is_cpu = tensor.is_cpu
    if not is_cpu and not tensor.is_cuda:
        raise ValueError(f"{op}: {name} is on {tensor.device}; move it to the CPU or a CUDA device")
    if tensor.is_neg():
        raise ValueError(f"{op}: {name} is lazily negated; pass {name}.resolve_neg()")
    dtype = tensor.dtype
    if dtype not in _CODES:
        raise TypeError(f"{op}: {name} has dtype {dtype}; convert it to float32")
    try:
        memory = tensor.data_ptr(), _CODES[dtype], tensor.shape, tensor.stride()
    except RuntimeError as error:
        raise TypeError(
            f"{op}: {name} is sparse, nested or has no memory; make it dense"
        ) from error
    return *memory, -1 if is_cpu else tensor.get_device(), dtype.is_complex and tensor.is_conj()


def empty(like: Tensor, code: int, shape: list[int]) -> tuple[Tensor, int, int]:
    tensor = like.new_empty(shape, dtype=_TYPES[code])
    return tensor, tensor.data_ptr(), -1 if like.is_cpu else like.get_device()


def retyped(tensor: Tensor, dtype: np.dtype[Any], strides: list[int]) -> Tensor:
    """Another view of its memory, with strides in bytes."""
    return tensor.new_empty(0, dtype=getattr(torch, dtype.name)).set_(
        tensor.untyped_storage(),
        tensor.storage_offset() * tensor.element_size() // dtype.itemsize,
        tensor.shape,
        [stride // dtype.itemsize for stride in strides],
    )
