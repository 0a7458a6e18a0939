"""Mixed-precision kernels with no performance cliffs, on NumPy and ml_dtypes arrays."""

from ._core import PackedMatrix, __version__, default_threads, linear, matmul, pack, unpack
from ._model import Model, load

__all__ = [
    "Model",
    "PackedMatrix",
    "__version__",
    "default_threads",
    "linear",
    "load",
    "matmul",
    "pack",
    "unpack",
]
