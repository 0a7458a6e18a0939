import functools
from typing import Any, NoReturn

import numpy as np
from numpy.typing import DTypeLike

from . import _core
from ._quantized import QuantizedMatrix
from ._reordered import Reordered, ReorderedMatrix

#: A pickle holds this and the unpacked weights, since the packed layout differs among CPUs, and
#: then their device if they are on one.
_PICKLE_VERSION = 1
DENSE_TYPES = {"f32": "float32", "f16": "float16", "bf16": "bfloat16"}


class _CudaBytes:
    """Packed weights for DLPack. They are complete, so no stream has to wait."""

    def __init__(self, native: _core.Packed) -> None:
        self._native = native

    def __dlpack__(self, **_: Any) -> Any:
        return self._native.bytes()

    def __dlpack_device__(self) -> tuple[int, int]:
        return 2, int(self._native.device.removeprefix("cuda:"))


class PackedMatrix:
    """Weights that pack() has laid out for this CPU or a device. They never change.

    It has the weights' shape and format, their dtype (None if they are quantized), its device and
    its nbytes. A pickle of it opens on any CPU. Indexing a stack of experts picks one or a slice of
    them, and copies nothing.

    >>> cliffless.pack(np.ones((4, 8, 32), np.float16))[1]
    <cliffless.PackedMatrix f16 (8, 32)>
    """

    __module__ = "cliffless"
    _format: str
    _shape: tuple[int, ...]
    _layout: str

    def __init__(self, native: _core.Packed) -> None:
        self._native = native
        self._format, self._shape, self._layout = native.format, native.shape, native.layout
        #: One row of bytes, which is what PyTorch's operators and JAX's calls are given.
        self._data: Any = None
        if native.device == "cpu":
            self._data = native.bytes()
        elif native.device.startswith("cuda"):
            self._data = _CudaBytes(native)

    @functools.cached_property
    def _native(self) -> _core.Packed:
        """For one that JAX has rebuilt around an array of its own."""
        return _core.borrow(self._data, self._format, self._shape, self._layout)

    @property
    def shape(self) -> tuple[int, ...]:
        return self._shape

    @property
    def format(self) -> str:
        return self._format

    @property
    def dtype(self) -> np.dtype[Any] | None:
        """None for quantized weights."""
        return np.dtype(DENSE_TYPES[self._format]) if self._format in DENSE_TYPES else None

    @property
    def device(self) -> str:
        return self._native.device

    @property
    def nbytes(self) -> int:
        return self._native.nbytes

    @classmethod
    def _of(cls, data: Any, format: str, shape: tuple[int, ...], layout: str) -> "PackedMatrix":
        """Unchecked, around bytes that something else holds."""
        matrix = object.__new__(cls)
        matrix._data, matrix._format, matrix._shape, matrix._layout = data, format, shape, layout
        return matrix

    def __getitem__(self, index: int | slice) -> "PackedMatrix":
        if len(self._shape) != 3 or (isinstance(index, slice) and index.step not in (None, 1)):
            raise TypeError(
                "only a packed stack can be indexed, by neighbouring experts; else unpack() it"
            )
        if not self._layout.startswith("cpu"):
            raise TypeError(
                f"a stack on {self.device} cannot be indexed; pack the experts one by one"
            )
        picked = range(self._shape[0])[index]
        first, end = (
            (picked.start, picked.stop) if isinstance(picked, range) else (picked, picked + 1)
        )
        size = self._data.shape[1] // max(self._shape[0], 1)
        shape = (len(picked), *self._shape[1:]) if isinstance(picked, range) else self._shape[1:]
        return self._of(self._data[:, first * size : end * size], self._format, shape, self._layout)

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> NoReturn:
        raise TypeError("a PackedMatrix can only be the w of linear(); else unpack() it")

    def __repr__(self) -> str:
        place = "" if self._layout.startswith("cpu") else f" on {self.device}"
        return f"<cliffless.PackedMatrix {self._format} {self._shape}{place}>"

    def __deepcopy__(self, memo: object) -> "PackedMatrix":
        return self

    def __getstate__(self) -> tuple[Any, ...]:
        return _PICKLE_VERSION, unpack(self), *([] if self.device == "cpu" else [self.device])

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        """Weights from a device go back to it, or to the CPU if it is absent."""
        if len(state) not in (2, 3) or state[0] != _PICKLE_VERSION:
            raise ValueError("this PackedMatrix was pickled in a newer format; upgrade cliffless")
        is_present = len(state) == 3 and state[2] in [each.id for each in _core.devices()]
        PackedMatrix.__init__(
            self, _core.pack(state[1], state[2] if is_present else None, None, None)
        )


class ReorderedPackedMatrix(Reordered, PackedMatrix):
    """What pack() makes of a ReorderedMatrix."""

    dtype = None
    device: Any = property(lambda self: self.stored.device)


def data_of(w: Any) -> Any:
    """The array that holds weights of any kind."""
    return w._data if isinstance(w, PackedMatrix | QuantizedMatrix) else w


def native(w: Any) -> Any:
    """Weights of any kind, as the extension takes them."""
    return w._native if isinstance(w, PackedMatrix) else w


def pack(
    w: Any, device: object = None, *, threads: int | None = None, plan: str | None = None
) -> PackedMatrix:
    """Copies weights into the layout that linear() reads fastest. No value changes.

    Args:
        w: float32, float16, bfloat16 or quantized weights of shape (N, K), or a stack of experts
            (E, N, K) for grouped_linear().
        device: "cuda[:N]", "opencl[:N]" or a PyOpenCL queue. The weights stay there until they
            are released. The default is where w is.
        threads: the most threads to use. The default is default_threads().
        plan: packing has no plans to choose from, so this must be None.

    >>> w = cliffless.pack(np.ones((8, 32), np.float32))
    >>> cliffless.linear(np.ones((5, 32), np.float32), w).shape
    (5, 8)
    """
    if isinstance(w, Reordered):
        return ReorderedPackedMatrix(pack(w.stored, device, threads=threads, plan=plan), w.order)
    if isinstance(w, PackedMatrix):
        if device is None or (isinstance(device, str) and w.device in (device, f"{device}:0")):
            return w
        w = unpack(w, threads=threads)
    return PackedMatrix(_core.pack(w, device, threads, plan))


def unpack(w: PackedMatrix, *, threads: int | None = None) -> Any:
    """The weights that were packed, bit for bit, in a NumPy array or a QuantizedMatrix.

    Args:
        w: what pack() returned.
        threads: the most threads to use. The default is default_threads().

    >>> cliffless.unpack(cliffless.pack(np.eye(2, dtype=np.float32))).tolist()
    [[1.0, 0.0], [0.0, 1.0]]
    """
    if not isinstance(w, PackedMatrix):
        raise TypeError(f"unpack: w must be a PackedMatrix, not {type(w).__name__}")
    if isinstance(w, Reordered):
        return ReorderedMatrix(unpack(w.stored, threads=threads), w.order)
    return _core.unpack(w._native, threads)
