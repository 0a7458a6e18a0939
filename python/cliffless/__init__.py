"""Mixed-precision kernels with no performance cliffs, for NumPy, PyTorch, JAX and GPU arrays."""

import importlib
from types import ModuleType

from . import _threadpoolctl  # noqa: F401
from ._core import (
    Device,
    DeviceError,
    DeviceMemoryError,
    __version__,
    default_threads,
    devices,
    export_tuning,
    import_tuning,
    set_default_threads,
)
from ._model import Model, load
from ._operations import (
    attention,
    convert,
    dequantize,
    grouped_linear,
    linear,
    log_softmax,
    matmul,
    quantize,
    softmax,
)
from ._packed import PackedMatrix, pack, unpack
from ._quantized import QuantizedMatrix
from ._tune import Candidate, Tuning, tune

__all__ = [
    "Candidate",
    "Device",
    "DeviceError",
    "DeviceMemoryError",
    "Model",
    "PackedMatrix",
    "QuantizedMatrix",
    "Tuning",
    "__version__",
    "attention",
    "convert",
    "default_threads",
    "dequantize",
    "devices",
    "export_tuning",
    "grouped_linear",
    "import_tuning",
    "linear",
    "load",
    "log_softmax",
    "matmul",
    "pack",
    "quantize",
    "set_default_threads",
    "softmax",
    "tune",
    "unpack",
]


def __getattr__(name: str) -> ModuleType:
    if name in ("jax", "llama", "torch", "transformers"):
        return importlib.import_module(f".{name}", __name__)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
