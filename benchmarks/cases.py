"""The products that are raced, spelt as `cliffless bench` spells them, and their operands."""

import dataclasses
import functools
import math
import mmap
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
# The same for those of 3 bits or fewer, nvfp4 and f8_e4m3. They have a suite of their own.
SMALL_FORMATS = {name: [0] for name in ("iq1_s", "iq2_xxs", "iq2_xs", "iq2_s", "iq3_xxs", "iq3_s")}
SMALL_FORMATS |= {"iq1_m": [], "tq1_0": [52], "tq2_0": [64], "nvfp4": [], "q1_0": [0], "q2_0": [0]}
SMALL_FORMATS |= {"f8_e4m3": []}
QUANTIZED = SCALES_AT | SMALL_FORMATS
# Weights with this few rows against them come from memory, as a model's do.
FEW_ROWS = 18
BEYOND_CACHE = 256 << 20
# Bytes past a cache line at which glibc's malloc, and so NumPy, starts a large array.
MALLOC_OFFSET = 16
# Random values repeat after this many, a prime, since drawing them all would outlast the race.
PERIOD = 1_000_003
# From this size NumPy asks for huge pages.
HUGE_ARRAY = 4 << 20
FLAGS = ("relaxed", "opencl", "unpacked", "cold", "serial")
OFFSET_PATTERN = r"(?::offset=(0|16|32|48))?"


def block_of(format: str) -> tuple[int, int]:
    """Its weights, and its bytes."""
    if format in ("q2_0", "f8_e4m3"):
        return (64, 18) if format == "q2_0" else (32, 32)
    sizes: tuple[int, int] = gguf.GGML_QUANT_SIZES[gguf.GGMLQuantizationType[format.upper()]]
    return sizes


def dequantized(rows: Array, format: str) -> Array:
    if format == "f8_e4m3":
        return np.asarray(rows.view(ml_dtypes.float8_e4m3fn), np.float32)
    if format not in ("q1_0", "q2_0"):
        return np.asarray(gguf.dequantize(rows, gguf.GGMLQuantizationType[format.upper()]))
    # The gguf package does not decode these.
    bits, blocks = int(format[1]), rows.reshape(len(rows), -1, 18)
    codes = blocks[..., 2:, None] >> np.arange(0, 8, bits) & 2**bits - 1
    scales = blocks[..., None, :2].copy().view(np.float16)
    return np.asarray((codes * (3 - bits) - 1) * scales, np.float32).reshape(len(rows), -1)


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
    # `linear` on weights as they lie, dense or quantized.
    unpacked: bool = False
    # Weights come from memory at any number of rows.
    cold: bool = False
    # One thread.
    serial: bool = False
    # Bytes past a cache line at which every operand starts.
    offset: int = 0

    @staticmethod
    def parse(word: str) -> "Case":
        types = "|".join(["f32", "f64", "f16", "bf16", *COMPLEX, *QUANTIZED])
        pattern = rf"(?:matmul|linear):({types}):(\d+)x(\d+)x(\d+)(:nt)?(?::batch=(\d+))?"
        pattern += rf"((?::(?:{'|'.join(FLAGS)}))*){OFFSET_PATTERN}"
        match = re.fullmatch(pattern, word)
        if not match or (":unpacked" in word and not word.startswith("linear")):
            raise ValueError(
                f"{word!r} is not matmul:TYPE:MxNxK[:nt][:batch=N][:relaxed][:opencl] or "
                "linear:FORMAT:MxNxK[:unpacked], then [:cold][:serial][:offset=16|32|48]"
            )
        m, n, k = (int(size) for size in match.group(2, 3, 4))
        flags = {flag: flag in match[7].split(":") for flag in FLAGS}
        dense_linear = word.startswith("linear") and match[1] not in QUANTIZED
        return Case(
            match[1],
            m,
            n,
            k,
            transposed=dense_linear or bool(match[5]),
            batch=int(match[6] or 1),
            packed=dense_linear and not flags["unpacked"],
            offset=int(match[8] or 0),
            **flags,
        )

    def __str__(self) -> str:
        options = ":nt" * (self.transposed and not (self.packed or self.unpacked))
        options += f":batch={self.batch}" * (self.batch > 1)
        options += "".join(f":{flag}" for flag in FLAGS if getattr(self, flag))
        options += f":offset={self.offset}" * (self.offset > 0)
        return f"{self.op}:{self.type}:{self.m}x{self.n}x{self.k}{options}"

    @property
    def kind(self) -> "Case":
        return dataclasses.replace(self, m=0)

    @property
    def op(self) -> str:
        return "linear" if self.quantized or self.packed or self.unpacked else "matmul"

    @property
    def quantized(self) -> bool:
        return self.type in QUANTIZED

    @property
    def flops(self) -> int:
        return (8 if self.type in COMPLEX else 2) * self.batch * self.m * self.n * self.k

    @property
    def weight_bytes(self) -> int:
        if self.quantized:
            block, size = block_of(self.type)
            return int(self.n * self.k // block * size)
        return self.batch * self.n * self.k * dtype_of(self.type).itemsize

    @property
    def copies(self) -> int:
        """A B of one column is a vector, not weights, so it stays in cache unless `cold`."""
        cold = (self.cold or (self.m <= FEW_ROWS and self.n > 1)) and self.weight_bytes > 1 << 18
        return math.ceil(BEYOND_CACHE / self.weight_bytes) if cold else 1

    def shape(self, rows: int, cols: int) -> tuple[int, ...]:
        return (self.batch, rows, cols) if self.batch > 1 else (rows, cols)

    def a(self) -> Array:
        type = "f32" if self.quantized else self.type
        return random(self.shape(self.m, self.k), type, 0, self.offset)

    def stored_b(self) -> list[Array]:
        """Equal copies, to be used in turn."""
        shape = self.shape(self.n, self.k) if self.transposed else self.shape(self.k, self.n)
        if self.quantized:
            shape = (self.n, self.weight_bytes // self.n)
        return copies_of(shape, self.type, self.copies, self.offset)

    def b(self, stored: Any) -> Any:
        return stored.swapaxes(-1, -2) if self.transposed else stored

    def last_columns(self, count: int) -> Any:
        """The values of those of B."""
        stored = self.stored_b()[0]
        if self.quantized:
            return dequantized(stored[-count:], self.type).T
        return self.b(stored)[..., -count:]

    def check(self, result: Any) -> bool:
        """Of the last elements. The tolerance admits any peer's rounding."""
        wide = np.complex128 if self.type in COMPLEX else np.float64
        got = np.asarray(result)[..., -1, -8:].astype(wide)
        row = self.a()[..., -1:, :].astype(wide)
        columns = self.last_columns(8).astype(wide)
        return bool(np.allclose(got, (row @ columns)[..., 0, :], rtol=0, atol=0.03 * self.k**0.5))

    def c(self, type: str = "") -> Array:
        return zeros(self.shape(self.m, self.n), type or self.type, self.offset)


def dtype_of(type: str) -> np.dtype[Any]:
    """Bytes, for a block format."""
    dtype: np.dtype[Any] = np.dtype((DTYPES | COMPLEX).get(type, np.uint8))
    return dtype


def room_for(shape: tuple[int, ...], type: str) -> int:
    """The bytes in which such an array fits at any offset."""
    return math.prod(shape) * dtype_of(type).itemsize + 64


def placed(room: Array, shape: tuple[int, ...], type: str, offset: int) -> Array:
    """Starts `offset` bytes past a cache line: NumPy's own alignment differs from run to run."""
    return np.ndarray(shape, dtype_of(type), room, (offset - room.ctypes.data) % 64)


def zeros(shape: tuple[int, ...], type: str, offset: int = 0) -> Array:
    return placed(np.zeros(room_for(shape, type), np.uint8), shape, type, offset)


@functools.cache
def period_of(type: str, seed: int) -> Array:
    """Values from -1 to 1, or the bytes of whole blocks."""
    generator = np.random.default_rng(seed)
    if type not in QUANTIZED:
        real, imaginary = generator.random((2, PERIOD), np.float32) * 2 - 1
        return np.asarray(real + 1j * imaginary if type in COMPLEX else real, dtype_of(type))
    block, size = block_of(type)
    blocks = generator.integers(0, 256, (PERIOD // block | 1, size), np.uint8)
    scale = np.array([2**-7 if block == 32 else 2**-12], np.float16)
    for at in QUANTIZED[type]:
        blocks[:, at : at + 2] = scale.view(np.uint8)
    if type == "mxfp4":
        blocks[:, 0] = 124
    if type == "nvfp4":
        blocks[:, :4] = 8
    if type == "f8_e4m3":
        blocks &= 0xBF
    if type == "iq1_m":
        blocks[:, 55] &= 0x1F
    return blocks.reshape(-1)


def randomize(array: Array, type: str, seed: int) -> Array:
    values, flat = period_of(type, seed), array.reshape(-1)
    for start in range(0, flat.size, values.size):
        flat[start : start + values.size] = values[: flat.size - start]
    return array


def random(shape: tuple[int, ...], type: str, seed: int, offset: int = 0) -> Array:
    return randomize(zeros(shape, type, offset), type, seed)


class Arena:
    """Memory that each case takes over from the last: new pages cost more than a short race."""

    def __init__(self) -> None:
        # For small arrays and for huge ones, so that each has the pages that NumPy would give it.
        self.memory: dict[bool, Array] = {}

    def arrays(self, shape: tuple[int, ...], type: str, count: int, offset: int) -> list[Array]:
        """They overlap those of earlier calls."""
        room = room_for(shape, type)
        huge = room >= HUGE_ARRAY
        if huge not in self.memory or self.memory[huge].size < room * count:
            size = max(room * count, 2 * BEYOND_CACHE)
            self.memory[huge] = (
                np.empty(size, np.uint8)
                if huge
                else np.frombuffer(mmap.mmap(-1, size, mmap.MAP_PRIVATE), np.uint8)
            )
        return [placed(self.memory[huge][i * room :], shape, type, offset) for i in range(count)]


WEIGHTS = Arena()


@functools.lru_cache(maxsize=1)
def copies_of(shape: tuple[int, ...], type: str, count: int, offset: int) -> list[Array]:
    return [randomize(copy, type, 1) for copy in WEIGHTS.arrays(shape, type, count, offset)]
