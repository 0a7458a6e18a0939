"""Mixed-precision kernels with no performance cliffs, on NumPy and ml_dtypes arrays."""

from ._core import (
    PackedMatrix,
    __version__,
    convert,
    default_threads,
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
    "Model",
    "PackedMatrix",
    "QuantizedMatrix",
    "Tuning",
    "__version__",
    "convert",
    "default_threads",
    "dequantize",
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
