"""What is raced, spelt as `cliffless bench` spells it, and the operands for it."""

import functools
import math
import re
from dataclasses import dataclass
from typing import Any

import ml_dtypes
import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]

DTYPES: dict[str, Any] = {
    "f32": np.float32,
    "f64": np.float64,
    "f16": np.float16,
    "bf16": ml_dtypes.bfloat16,
}
# Weights with this few rows against them come from memory, as a model's do.
FEW_ROWS = 16
BEYOND_CACHE = 256 << 20


@dataclass(frozen=True)
class Case:
    type: str
    m: int
    n: int
    k: int
    transposed: bool = False
    batch: int = 1

    @staticmethod
    def parse(word: str) -> "Case":
        pattern = rf"matmul:({'|'.join(DTYPES)}):(\d+)x(\d+)x(\d+)(:nt)?(?::batch=(\d+))?"
        match = re.fullmatch(pattern, word)
        if not match:
            raise ValueError(f"{word!r} is not matmul:TYPE:MxNxK[:nt][:batch=N]")
        m, n, k = (int(size) for size in match.group(2, 3, 4))
        return Case(match[1], m, n, k, bool(match[5]), int(match[6] or 1))

    def __str__(self) -> str:
        options = ":nt" * self.transposed + f":batch={self.batch}" * (self.batch > 1)
        return f"matmul:{self.type}:{self.m}x{self.n}x{self.k}{options}"

    @property
    def flops(self) -> int:
        return 2 * self.batch * self.m * self.n * self.k

    @property
    def weight_bytes(self) -> int:
        return self.batch * self.n * self.k * int(np.dtype(DTYPES[self.type]).itemsize)

    @property
    def copies(self) -> int:
        cold = self.m <= FEW_ROWS and self.weight_bytes > 1 << 22
        return math.ceil(BEYOND_CACHE / self.weight_bytes) if cold else 1

    def shape(self, rows: int, cols: int) -> tuple[int, ...]:
        return (self.batch, rows, cols) if self.batch > 1 else (rows, cols)

    def a(self) -> Array:
        return random(self.shape(self.m, self.k), self.type, 0)

    def stored_b(self) -> list[Array]:
        """Equal copies, to be used in turn."""
        shape = self.shape(self.n, self.k) if self.transposed else self.shape(self.k, self.n)
        return copies_of(shape, self.type, self.copies)

    def b(self, stored: Any) -> Any:
        return stored.swapaxes(-1, -2) if self.transposed else stored

    def c(self, type: str = "") -> Array:
        return aligned(self.shape(self.m, self.n), type or self.type)


def aligned(shape: tuple[int, ...], type: str) -> Array:
    """Zeros that start on a cache line: NumPy's own alignment differs from run to run."""
    size = math.prod(shape) * np.dtype(DTYPES[type]).itemsize
    raw = np.zeros(size + 64, np.uint8)
    start = -raw.ctypes.data % 64
    return np.ndarray(shape, DTYPES[type], raw, start)


def random(shape: tuple[int, ...], type: str, seed: int) -> Array:
    result = aligned(shape, type)
    result[...] = np.random.default_rng(seed).random(shape, np.float32) * 2 - 1
    return result


@functools.lru_cache(maxsize=1)
def copies_of(shape: tuple[int, ...], type: str, count: int) -> list[Array]:
    copies = [random(shape, type, 1)] + [aligned(shape, type) for _ in range(count - 1)]
    for copy in copies[1:]:
        copy[...] = copies[0]
    return copies
