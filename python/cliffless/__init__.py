"""Mixed-precision kernels with no performance cliffs, on NumPy and ml_dtypes arrays."""

from ._core import (
    PackedMatrix,
    __version__,
    convert,
    default_threads,
    linear,
    log_softmax,
    matmul,
    pack,
    softmax,
    unpack,
)
from ._model import Model, load
from ._quantized import QuantizedMatrix, dequantize, quantize

__all__ = [
    "Model",
    "PackedMatrix",
    "QuantizedMatrix",
    "__version__",
    "convert",
    "default_threads",
    "dequantize",
    "linear",
    "load",
    "log_softmax",
    "matmul",
    "pack",
    "quantize",
    "softmax",
    "unpack",
]
