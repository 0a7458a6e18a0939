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
    if not (tensor.is_cpu or tensor.is_cuda):
        raise ValueError(f"{op}: {name} is on {tensor.device}; move it to the CPU or a CUDA device")
    if tensor.layout is not torch.strided or tensor.is_nested:
        raise TypeError(f"{op}: {name} is sparse or nested; make a dense tensor of it")
    if tensor.is_neg():
        raise ValueError(f"{op}: {name} is lazily negated; pass {name}.resolve_neg()")
    code = _CODES.get(tensor.dtype)
    if code is None:
        raise TypeError(f"{op}: {name} has dtype {tensor.dtype}; convert it to float32")
    return (
        tensor.data_ptr(),
        code,
        tensor.shape,
        tensor.stride(),
        tensor.get_device(),
        tensor.is_conj(),
    )


def empty(like: Tensor, code: int, shape: list[int]) -> tuple[Tensor, int, int]:
    tensor = like.new_empty(shape, dtype=_TYPES[code])
    return tensor, tensor.data_ptr(), tensor.get_device()


def retyped(tensor: Tensor, dtype: np.dtype[Any], strides: list[int]) -> Tensor:
    """Another view of its memory, with strides in bytes."""
    return tensor.new_empty(0, dtype=getattr(torch, dtype.name)).set_(
        tensor.untyped_storage(),
        tensor.storage_offset() * tensor.element_size() // dtype.itemsize,
        tensor.shape,
        [stride // dtype.itemsize for stride in strides],
    )
