import math
import operator
from collections.abc import Sequence
from typing import Any, NoReturn

import numpy as np
from numpy.typing import DTypeLike

from . import _core

_PICKLE_VERSION = 1


class QuantizedMatrix:
    """Weights in a block format, as quantize() and load() give them.

    Indexing picks experts or slices rows, and copies nothing.

    Args:
        data: their bytes, flat or with a row of bytes for each row of weights, in any array that
            the operations take. It is not copied.
        format: ggml's name for the format, such as "q4_k".
        shape: (N, K), or (E, N, K) for a layer of experts.

    >>> cliffless.QuantizedMatrix(bytes(4 * 18), "q4_0", (4, 32))[1:3]
    <cliffless.QuantizedMatrix q4_0 (2, 32)>
    """

    __module__ = "cliffless"
    #: As in a file, unlike a PackedMatrix.
    _layout = ""

    def __init__(self, data: Any, format: str, shape: Sequence[int]) -> None:
        self._format = format.lower()
        self._shape = tuple(operator.index(size) for size in shape)
        if len(self._shape) < 2 or min(self._shape) < 0:
            raise ValueError(f"QuantizedMatrix: the shape {self._shape} is not (..., N, K)")
        rows = (*self._shape[:-1], _core.row_bytes(self._format, self._shape[-1]))
        array: Any = np.frombuffer(data, np.uint8) if isinstance(data, bytes) else data
        if not hasattr(array, "dtype"):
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
        self._data: Any = array if array.shape == rows else array.reshape(rows)

    @classmethod
    def _of(cls, data: Any, format: str, shape: tuple[int, ...]) -> "QuantizedMatrix":
        """Unchecked, for data that a framework is tracing."""
        matrix = object.__new__(cls)
        matrix._data, matrix._format, matrix._shape = data, format, shape
        return matrix

    @property
    def data(self) -> Any:
        return self._data

    @property
    def format(self) -> str:
        return self._format

    @property
    def shape(self) -> tuple[int, ...]:
        return self._shape

    @property
    def nbytes(self) -> int:
        return math.prod(self._data.shape)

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
        raise TypeError(
            "a QuantizedMatrix can only be the weights of a linear operation, or the k or v of "
            "attention(); else dequantize() it"
        )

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
