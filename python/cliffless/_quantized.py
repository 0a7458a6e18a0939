import math
import operator
from collections.abc import Sequence
from typing import Any, NoReturn

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from . import _core

_PICKLE_VERSION = 1


class QuantizedMatrix:
    """Weights of shape (N, K) in a GGUF block format, or (E, N, K) for a layer of experts.

    `data` is their bytes, flat or with a row of bytes for each row of weights, in a NumPy
    array or one on a device. It is not copied. Indexing picks experts or slices rows, and copies
    nothing either.
    """

    __module__ = "cliffless"

    def __init__(self, data: NDArray[np.uint8] | bytes, format: str, shape: Sequence[int]) -> None:
        self._format = format.lower()
        self._shape = tuple(operator.index(size) for size in shape)
        if len(self._shape) < 2 or min(self._shape) < 0:
            raise ValueError(f"QuantizedMatrix: the shape {self._shape} is not (..., N, K)")
        rows = (*self._shape[:-1], _core.row_bytes(self._format, self._shape[-1]))
        array: Any = np.frombuffer(data, np.uint8) if isinstance(data, bytes) else data
        if not _core.is_on_device(array):
            array = np.asarray(array)
        if str(array.dtype) not in ("uint8", "torch.uint8"):
            raise TypeError(
                f"QuantizedMatrix: data has dtype {array.dtype}; pass the blocks' bytes as uint8, "
                "or encode real weights with quantize()"
            )
        if math.prod(array.shape) != math.prod(rows):
            raise ValueError(
                f"QuantizedMatrix: {self._format} weights of shape {self._shape} take "
                f"{math.prod(rows)} bytes, but data has {math.prod(array.shape)}"
            )
        self._data: NDArray[np.uint8] = array if array.shape == rows else array.reshape(rows)

    @property
    def data(self) -> NDArray[np.uint8]:
        return self._data

    @property
    def format(self) -> str:
        return self._format

    @property
    def shape(self) -> tuple[int, ...]:
        return self._shape

    @property
    def nbytes(self) -> int:
        return self._data.nbytes

    def __len__(self) -> int:
        return self._shape[0]

    def __getitem__(self, index: int | slice | tuple[int | slice, ...]) -> "QuantizedMatrix":
        indices = index if isinstance(index, tuple) else (index,)
        if len(indices) >= len(self._shape):
            raise IndexError("a QuantizedMatrix cannot be cut along K; dequantize it first")
        data = self._data[indices]
        if data.ndim == 1:
            data = data.reshape(1, -1)
        return QuantizedMatrix(data, self._format, (*data.shape[:-1], self._shape[-1]))

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> NoReturn:
        raise TypeError("a QuantizedMatrix can only be the w of linear(); else dequantize() it")

    def __repr__(self) -> str:
        return f"<cliffless.QuantizedMatrix {self._format} {self._shape}>"

    def __getstate__(self) -> tuple[Any, ...]:
        return _PICKLE_VERSION, self._data, self._format, self._shape

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        if state[0] != _PICKLE_VERSION:
            raise ValueError(
                "this QuantizedMatrix was pickled in a newer format; upgrade cliffless"
            )
        _, self._data, self._format, self._shape = state


_core.register_quantized(QuantizedMatrix)


def quantize(w: ArrayLike, format: str, *, threads: int | None = None) -> QuantizedMatrix:
    """Encodes weights as q4_0, q4_1, q5_0, q5_1, q8_0, q4_k, q5_k or q6_k."""
    return _core.quantize(w, format.lower(), threads)


def dequantize(
    w: QuantizedMatrix | _core.PackedMatrix,
    out: NDArray[Any] | None = None,
    out_dtype: DTypeLike | None = None,
    *,
    threads: int | None = None,
) -> NDArray[Any]:
    """The weights' values, as float32 unless `out` or `out_dtype` says otherwise."""
    blocks = _core.unpack(w) if isinstance(w, _core.PackedMatrix) else w
    if not isinstance(blocks, QuantizedMatrix):
        raise TypeError(f"dequantize: w must be a QuantizedMatrix, not {type(blocks).__name__}")
    return _core.dequantize(blocks, out, out_dtype, threads)
