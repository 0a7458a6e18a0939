"""Mixed-precision kernels with no performance cliffs, on NumPy and ml_dtypes arrays."""

from ._core import PackedMatrix, __version__, default_threads, linear, matmul, pack, unpack
from ._model import Model, load
from ._quantized import QuantizedMatrix, dequantize, quantize

__all__ = [
    "Model",
    "PackedMatrix",
    "QuantizedMatrix",
    "__version__",
    "default_threads",
    "dequantize",
    "linear",
    "load",
    "matmul",
    "pack",
    "quantize",
    "unpack",
]
