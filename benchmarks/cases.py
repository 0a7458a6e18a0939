"""The products that are raced, spelt as `cliffless bench` spells them, and their operands."""

import dataclasses
import functools
import math
import re
from dataclasses import dataclass
from typing import Any

import gguf
import ml_dtypes
import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]

DTYPES: dict[str, Any] = {
    "f32": np.float32,
    "f64": np.float64,
    "f16": np.float16,
    "bf16": ml_dtypes.bfloat16,
    "f8_e4m3fn": ml_dtypes.float8_e4m3fn,
    "f8_e5m2": ml_dtypes.float8_e5m2,
}
COMPLEX: dict[str, Any] = {"c64": np.complex64, "c128": np.complex128}
# Where each block format has its f16 scales; mxfp4 has an exponent byte.
SCALES_AT = {
    "q4_0": [0],
    "q4_1": [0, 2],
    "q5_0": [0],
    "q5_1": [0, 2],
    "q8_0": [0],
    "q2_k": [80, 82],
    "q3_k": [108],
    "q4_k": [0, 2],
    "q5_k": [0, 2],
    "q6_k": [208],
    "iq4_nl": [0],
    "iq4_xs": [0],
    "mxfp4": [],
}
# Weights with this few rows against them come from memory, as a model's do.
FEW_ROWS = 18
BEYOND_CACHE = 256 << 20


@dataclass(frozen=True)
class Case:
    type: str
    m: int
    n: int
    k: int
    transposed: bool = False
    batch: int = 1
    relaxed: bool = False
    opencl: bool = False
    # Dense weights that each side lays out beforehand, as quantized ones always are.
    packed: bool = False

    @staticmethod
    def parse(word: str) -> "Case":
        types = "|".join(["f32", "f64", "f16", "bf16", *COMPLEX, *SCALES_AT])
        pattern = rf"(?:matmul|linear):({types}):(\d+)x(\d+)x(\d+)(:nt)?(?::batch=(\d+))?"
        match = re.fullmatch(pattern + "(:relaxed)?(:opencl)?", word)
        if not match:
            raise ValueError(
                f"{word!r} is not matmul:TYPE:MxNxK[:nt][:batch=N][:relaxed][:opencl] or "
                "linear:FORMAT:MxNxK"
            )
        m, n, k = (int(size) for size in match.group(2, 3, 4))
        packed = word.startswith("linear") and match[1] not in SCALES_AT
        batch, relaxed, opencl = int(match[6] or 1), bool(match[7]), bool(match[8])
        return Case(match[1], m, n, k, packed or bool(match[5]), batch, relaxed, opencl, packed)

    def __str__(self) -> str:
        options = ":nt" * (self.transposed and not self.packed) + f":batch={self.batch}" * (
            self.batch > 1
        )
        options += ":relaxed" * self.relaxed + ":opencl" * self.opencl
        return f"{self.op}:{self.type}:{self.m}x{self.n}x{self.k}{options}"

    @property
    def kind(self) -> "Case":
        return dataclasses.replace(self, m=0)

    @property
    def op(self) -> str:
        return "linear" if self.quantized or self.packed else "matmul"

    @property
    def quantized(self) -> bool:
        return self.type in SCALES_AT

    @property
    def flops(self) -> int:
        return (8 if self.type in COMPLEX else 2) * self.batch * self.m * self.n * self.k

    @property
    def weight_bytes(self) -> int:
        if self.quantized:
            block, size = gguf.GGML_QUANT_SIZES[gguf.GGMLQuantizationType[self.type.upper()]]
            return int(self.n * self.k // block * size)
        return self.batch * self.n * self.k * int(np.dtype((DTYPES | COMPLEX)[self.type]).itemsize)

    @property
    def copies(self) -> int:
        cold = self.m <= FEW_ROWS and self.weight_bytes > 1 << 18
        return math.ceil(BEYOND_CACHE / self.weight_bytes) if cold else 1

    def shape(self, rows: int, cols: int) -> tuple[int, ...]:
        return (self.batch, rows, cols) if self.batch > 1 else (rows, cols)

    def a(self) -> Array:
        return random(self.shape(self.m, self.k), "f32" if self.quantized else self.type, 0)

    def stored_b(self) -> list[Array]:
        """Equal copies, to be used in turn."""
        if self.quantized:
            return copies_of((self.n, self.weight_bytes // self.n), self.type, self.copies)
        shape = self.shape(self.n, self.k) if self.transposed else self.shape(self.k, self.n)
        return copies_of(shape, self.type, self.copies)

    def b(self, stored: Any) -> Any:
        return stored.swapaxes(-1, -2) if self.transposed else stored

    def last_columns(self, count: int) -> Any:
        """The values of those of B."""
        stored = self.stored_b()[0]
        if self.quantized:
            return gguf.dequantize(stored[-count:], gguf.GGMLQuantizationType[self.type.upper()]).T
        return self.b(stored)[..., -count:]

    def check(self, result: Any) -> bool:
        """Of the last elements. The tolerance admits any peer's rounding."""
        wide = np.complex128 if self.type in COMPLEX else np.float64
        got = np.asarray(result)[..., -1, -8:].astype(wide)
        row = self.a()[..., -1:, :].astype(wide)
        columns = self.last_columns(8).astype(wide)
        return bool(np.allclose(got, (row @ columns)[..., 0, :], rtol=0, atol=0.03 * self.k**0.5))

    def c(self, type: str = "") -> Array:
        return aligned(self.shape(self.m, self.n), type or self.type)


def aligned(shape: tuple[int, ...], type: str) -> Array:
    """Zeros that start on a cache line: NumPy's own alignment differs from run to run."""
    dtype = np.dtype((DTYPES | COMPLEX).get(type, np.uint8))
    size = math.prod(shape) * dtype.itemsize
    raw = np.zeros(size + 64, np.uint8)
    start = -raw.ctypes.data % 64
    return np.ndarray(shape, dtype, raw, start)


def random(shape: tuple[int, ...], type: str, seed: int) -> Array:
    result = aligned(shape, type)
    if type in COMPLEX:
        result.real, result.imag = random((2, *shape), "f32", seed)
        return result
    if type in DTYPES:
        result[...] = np.random.default_rng(seed).random(shape, np.float32) * 2 - 1
        return result
    result[...] = np.random.default_rng(seed).integers(0, 256, shape, np.uint8)
    block, size = gguf.GGML_QUANT_SIZES[gguf.GGMLQuantizationType[type.upper()]]
    blocks = result.reshape(-1, size)
    for at in SCALES_AT[type]:
        blocks[:, at : at + 2] = np.array([2**-7 if block == 32 else 2**-12], np.float16).view(
            np.uint8
        )
    if type == "mxfp4":
        blocks[:, 0] = 124
    return result


@functools.lru_cache(maxsize=1)
def copies_of(shape: tuple[int, ...], type: str, count: int) -> list[Array]:
    copies = [random(shape, type, 1)] + [aligned(shape, type) for _ in range(count - 1)]
    for copy in copies[1:]:
        copy[...] = copies[0]
    return copies
