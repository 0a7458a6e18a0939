"""What the extension asks of arrays on a CUDA device. It imports no framework itself."""

import sys
from typing import Any

import numpy as np

#: DLPack's names for streams.
_NO_STREAM = -1
_LEGACY_STREAM = 1


def _framework_of(array: Any, name: str, array_class: str) -> Any:
    module = sys.modules.get(name)
    return module if isinstance(array, getattr(module, array_class, ())) else None


def stream_of(array: Any) -> int | None:
    """Its framework's current stream on its device, or None if the framework has no such thing."""
    if torch := _framework_of(array, "torch", "Tensor"):
        return torch.cuda.current_stream(array.device).cuda_stream or _LEGACY_STREAM
    if cupy := _framework_of(array, "cupy", "ndarray"):
        with array.device:
            return cupy.cuda.get_current_stream().ptr or _LEGACY_STREAM
    return None


def export(array: Any, stream: int | None = None) -> object:
    """Its capsule. `stream` waits for what is being written to it; without one, it is ready on its
    framework's current stream, or else on the legacy one."""
    if torch := _framework_of(array, "torch", "Tensor"):
        with torch.cuda.device(array.device):
            # Only the order matters, and DLPack refuses conjugated tensors and gradients.
            return array.new_empty(0).__dlpack__(stream=stream)
    if _framework_of(array, "cupy", "ndarray"):
        with array.device:
            return array.__dlpack__(stream=stream or _NO_STREAM)
    return array.__dlpack__(stream=stream or _LEGACY_STREAM)


def empty(like: Any, dtype: np.dtype[Any], shape: list[int]) -> Any:
    if cupy := _framework_of(like, "cupy", "ndarray"):
        with like.device:
            return cupy.empty(shape, dtype)
    return like.__array_namespace__().empty(tuple(shape), dtype=dtype, device=like.device)


def workspace(like: Any, size: int) -> tuple[Any, int]:
    """So many bytes on the current stream of PyTorch or CuPy, and their address."""
    if torch := _framework_of(like, "torch", "Tensor"):
        tensor = like.new_empty(size, dtype=torch.uint8)
        return tensor, tensor.data_ptr()
    array = empty(like, np.dtype(np.uint8), [size])
    return array, array.data.ptr


def retyped(array: Any, dtype: np.dtype[Any], strides: list[int]) -> Any:
    """Another view of its memory, with strides in bytes."""
    if cupy := _framework_of(array, "cupy", "ndarray"):
        return cupy.ndarray(array.shape, dtype, array.data, tuple(strides))
    raise TypeError(f"a {type(array).__name__} cannot be converted in place; pass out=")
