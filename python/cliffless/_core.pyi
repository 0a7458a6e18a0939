import os
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, Literal, TypeAlias

import numpy as np

from ._quantized import QuantizedMatrix

_Accuracy: TypeAlias = Literal["strict", "relaxed"]

#: A device's name, or a PyOpenCL queue.
_Place: TypeAlias = object

__version__: str
MAX_THREADS: int
#: In the order of DType.
types: list[np.dtype[Any]]

class DeviceError(RuntimeError): ...
class DeviceMemoryError(DeviceError, MemoryError): ...

class Device:
    id: str
    name: str
    is_cpu: bool
    has_f64: bool
    memory_bytes: int

class Packed:
    shape: tuple[int, ...]
    format: str
    layout: str
    nbytes: int
    device: str
    def bytes(self) -> Any: ...

class CompiledLayer:
    def __init__(
        self, types: Sequence[str], n: int, k: int, activation: str | None, accuracy: str
    ) -> None: ...
    def run(self, rows: int, x: int, w: int, gate: int, bias: int, y: int, /) -> None: ...

class ModelFiles:
    def __init__(self, path: str | os.PathLike[str]) -> None: ...
    def count(self) -> int: ...
    def name(self, index: int) -> str: ...
    def contains(self, name: bytes) -> bool: ...
    def layers(self) -> list[str]: ...
    def metadata(self) -> dict[str, str]: ...
    def tensor(self, name: bytes) -> tuple[Any, Any]: ...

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
def problems_of(
    path: str | os.PathLike[str], batches: list[int], accuracy: _Accuracy, /
) -> list[str]: ...
def export_tuning(path: str | os.PathLike[str]) -> int: ...
def import_tuning(path: str | os.PathLike[str]) -> int: ...
def default_threads() -> int: ...
def set_default_threads(threads: int) -> None: ...
def cache_folder() -> Path: ...
def defers_bf16() -> bool: ...
def matmul(
    a: Any,
    b: Any,
    out: Any,
    out_dtype: Any,
    alpha: complex,
    beta: complex,
    accuracy: str,
    conj_a: bool,
    conj_b: bool,
    threads: int | None,
    plan: str | None,
    device: _Place,
) -> Any: ...
def fused_linear(x: Any, w: Any, ids: Any, bias: Any, out: Any, /, *rest: Any) -> Any: ...
def linear(
    x: Any,
    w: Any,
    bias: Any,
    out: Any,
    accuracy: str,
    out_dtype: Any,
    threads: int | None,
    plan: str | None,
    device: _Place,
) -> Any: ...
def convert(
    x: Any,
    dtype: Any,
    out: Any,
    saturate: bool,
    inplace: bool,
    threads: int | None,
    plan: str | None,
    device: _Place,
) -> Any: ...
def softmax(
    log: bool,
    x: Any,
    axis: int,
    out: Any,
    out_dtype: Any,
    accuracy: str,
    zero_masked_rows: bool,
    threads: int | None,
    plan: str | None,
    device: _Place,
) -> Any: ...
def attention(
    q: Any,
    k: Any,
    v: Any,
    mask: Any,
    causal: bool,
    scale: float | None,
    window: int | None,
    softcap: float | None,
    sinks: Any,
    out: Any,
    out_dtype: Any,
    accuracy: str,
    threads: int | None,
    plan: str | None,
    device: _Place,
) -> Any: ...
def attention_shape(q: Sequence[int], k: Sequence[int], v: Sequence[int], /) -> list[int]: ...
def matmul_shape(a: Sequence[int], b: Sequence[int], /) -> list[int]: ...
def grouped_linear_shape(
    x: Sequence[int], w: Sequence[int], ids: Sequence[int], /
) -> list[int]: ...
def linear_shape(x: Sequence[int], w: Sequence[int], /) -> list[int]: ...
def pack(w: Any, device: _Place, threads: int | None, plan: str | None) -> Packed: ...
def borrow(data: Any, format: str, shape: Sequence[int], layout: str, /) -> Packed: ...
def take_rows(w: Packed, ids: Any, dtype: Any, /) -> Any: ...
def unpack(w: Packed, threads: int | None) -> Any: ...
def register_quantized(cls: type, /) -> None: ...
def row_bytes(format: str, k: int, /) -> int: ...
def quantize(
    w: Any, format: str, threads: int | None, importance: Any = None
) -> QuantizedMatrix: ...
def dequantize(w: QuantizedMatrix, out: Any, out_dtype: Any, threads: int | None) -> Any: ...
def xla_handler(on_cuda: bool, /) -> object: ...
