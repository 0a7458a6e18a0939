"""Mixed-precision kernels with no performance cliffs, on NumPy arrays and on a GPU's own."""

from ._core import (
    Device,
    DeviceError,
    DeviceMemoryError,
    PackedMatrix,
    __version__,
    convert,
    default_threads,
    devices,
    export_tuning,
    import_tuning,
    linear,
    log_softmax,
    matmul,
    pack,
    softmax,
    unpack,
)
from ._model import Model, load
from ._quantized import QuantizedMatrix, dequantize, quantize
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
    "convert",
    "default_threads",
    "dequantize",
    "devices",
    "export_tuning",
    "import_tuning",
    "linear",
    "load",
    "log_softmax",
    "matmul",
    "pack",
    "quantize",
    "softmax",
    "tune",
    "unpack",
]
