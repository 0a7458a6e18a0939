import os
from typing import Any, Literal, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

_Accuracy: TypeAlias = Literal["strict", "relaxed"]

__version__: str

class PackedMatrix:
    @property
    def shape(self) -> tuple[int, int]: ...
    @property
    def dtype(self) -> np.dtype[Any]: ...
    @property
    def nbytes(self) -> int: ...

class ModelFiles:
    def __init__(self, path: str | os.PathLike[str]) -> None: ...
    def names(self) -> list[str]: ...
    def metadata(self) -> dict[str, str]: ...
    def tensor(self, name: str) -> Any: ...

def default_threads() -> int: ...
def matmul(
    a: ArrayLike,
    b: ArrayLike,
    out: NDArray[Any] | None = None,
    out_dtype: DTypeLike | None = None,
    alpha: float = 1,
    beta: float = 0,
    accuracy: _Accuracy = "strict",
    *,
    threads: int | None = None,
    plan: str | None = None,
) -> NDArray[Any]: ...
def linear(
    x: ArrayLike,
    w: ArrayLike | PackedMatrix,
    bias: ArrayLike | None = None,
    out: NDArray[Any] | None = None,
    accuracy: _Accuracy = "strict",
    *,
    out_dtype: DTypeLike | None = None,
    threads: int | None = None,
    plan: str | None = None,
) -> NDArray[Any]: ...
def pack(
    w: ArrayLike | PackedMatrix,
    device: str = "cpu",
    *,
    threads: int | None = None,
    plan: str | None = None,
) -> PackedMatrix: ...
def unpack(w: PackedMatrix, *, threads: int | None = None) -> Any: ...
