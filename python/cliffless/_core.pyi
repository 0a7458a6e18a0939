import os
from collections.abc import Callable
from typing import Any, Literal, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from ._quantized import QuantizedMatrix

_Accuracy: TypeAlias = Literal["strict", "relaxed"]

#: A device's name, or a PyOpenCL queue.
_Place: TypeAlias = object

__version__: str

class DeviceError(RuntimeError): ...
class DeviceMemoryError(DeviceError, MemoryError): ...

class Device:
    id: str
    name: str
    is_cpu: bool
    has_f64: bool
    memory_bytes: int

class PackedMatrix:
    @property
    def shape(self) -> tuple[int, int]: ...
    @property
    def dtype(self) -> np.dtype[Any] | None: ...
    @property
    def format(self) -> str: ...
    @property
    def nbytes(self) -> int: ...
    @property
    def device(self) -> str: ...

class ModelFiles:
    def __init__(self, path: str | os.PathLike[str]) -> None: ...
    def names(self) -> list[str]: ...
    def metadata(self) -> dict[str, str]: ...
    def tensor(self, name: str) -> Any: ...

class Candidate:
    plan: str
    seconds: float
    failure: str

class Tuning:
    problem: str
    threads: int
    usual: Candidate
    best: Candidate
    candidates: list[Candidate]
    space: int

def tune(
    problems: list[str],
    budget: float,
    threads: int | None,
    cold: bool,
    exhaustive: bool,
    progress: Callable[[str, float], bool | None] | None,
    device: str,
) -> list[Tuning]: ...
def devices() -> list[Device]: ...
def is_on_device(value: object) -> bool: ...
def problems_of(
    path: str | os.PathLike[str], batches: list[int], accuracy: _Accuracy, /
) -> list[str]: ...
def export_tuning(path: str | os.PathLike[str]) -> int: ...
def import_tuning(path: str | os.PathLike[str]) -> int: ...
def default_threads() -> int: ...
def matmul(
    a: ArrayLike,
    b: ArrayLike,
    out: NDArray[Any] | None = None,
    out_dtype: DTypeLike | None = None,
    alpha: complex = 1,
    beta: complex = 0,
    accuracy: _Accuracy = "strict",
    *,
    conj_a: bool = False,
    conj_b: bool = False,
    threads: int | None = None,
    plan: str | None = None,
    device: _Place = None,
) -> NDArray[Any]: ...
def linear(
    x: ArrayLike,
    w: ArrayLike | QuantizedMatrix | PackedMatrix,
    bias: ArrayLike | None = None,
    out: NDArray[Any] | None = None,
    accuracy: _Accuracy = "strict",
    *,
    out_dtype: DTypeLike | None = None,
    threads: int | None = None,
    plan: str | None = None,
    device: _Place = None,
) -> NDArray[Any]: ...
def convert(
    x: ArrayLike,
    dtype: DTypeLike | None,
    out: NDArray[Any] | None = None,
    saturate: bool = False,
    inplace: bool = False,
    *,
    threads: int | None = None,
    plan: str | None = None,
    device: _Place = None,
) -> NDArray[Any]: ...
def softmax(
    x: ArrayLike,
    axis: int = -1,
    out: NDArray[Any] | None = None,
    out_dtype: DTypeLike | None = None,
    accuracy: _Accuracy = "strict",
    zero_masked_rows: bool = False,
    *,
    threads: int | None = None,
    plan: str | None = None,
    device: _Place = None,
) -> NDArray[Any]: ...
def log_softmax(
    x: ArrayLike,
    axis: int = -1,
    out: NDArray[Any] | None = None,
    out_dtype: DTypeLike | None = None,
    accuracy: _Accuracy = "strict",
    zero_masked_rows: bool = False,
    *,
    threads: int | None = None,
    plan: str | None = None,
    device: _Place = None,
) -> NDArray[Any]: ...
def pack(
    w: ArrayLike | QuantizedMatrix | PackedMatrix,
    device: _Place = None,
    *,
    threads: int | None = None,
    plan: str | None = None,
) -> PackedMatrix: ...
def unpack(w: PackedMatrix, *, threads: int | None = None) -> Any: ...
def register_quantized(cls: type, /) -> None: ...
def row_bytes(format: str, k: int, /) -> int: ...
def quantize(w: ArrayLike, format: str, threads: int | None) -> QuantizedMatrix: ...
def dequantize(
    w: QuantizedMatrix, out: NDArray[Any] | None, out_dtype: DTypeLike | None, threads: int | None
) -> NDArray[Any]: ...
