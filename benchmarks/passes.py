"""The raced cases that make one pass from a tensor to another: conversion and softmax."""

import functools
import math
import re
from dataclasses import dataclass
from typing import Any

import ml_dtypes
import numpy as np

from cases import BEYOND_CACHE, DTYPES, OFFSET_PATTERN, Arena, Array, Case, dtype_of, randomize

OPTIONS = ("t", "cold", "serial")


@dataclass(frozen=True)
class Pass:
    type: str
    out_type: str
    shape: tuple[int, ...]
    # Of a softmax; None for a conversion.
    axis: int | None = None
    # t: x is stored transposed. cold: operands come from memory. serial: one thread.
    options: tuple[str, ...] = ()
    # Bytes past a cache line at which x and y start.
    offset: int = 0

    @staticmethod
    def parse(word: str) -> "Pass":
        types, options = "|".join(DTYPES), "|".join(OPTIONS)
        match = re.fullmatch(
            rf"(?:convert:({types})|softmax):({types}):(\d+(?:x\d+)*)(?::axis=(\d))?"
            rf"((?::(?:{options}))*){OFFSET_PATTERN}",
            word,
        )
        if not match:
            raise ValueError(
                f"{word!r} is not convert:FROM:TO:SHAPE or softmax:TYPE:SHAPE[:axis=N]"
            )
        shape = tuple(int(size) for size in match[3].split("x"))
        axis = None if match[1] else int(match[4] or len(shape) - 1)
        chosen = tuple(match[5].split(":")[1:])
        return Pass(match[1] or match[2], match[2], shape, axis, chosen, int(match[6] or 0))

    def __str__(self) -> str:
        shape = "x".join(map(str, self.shape))
        options = [*self.options, *[f"offset={self.offset}"] * (self.offset > 0)]
        if self.axis is None:
            return ":".join(["convert", self.type, self.out_type, shape, *options])
        return ":".join(["softmax", self.type, shape, f"axis={self.axis}", *options])

    @property
    def kind(self) -> "Pass":
        return self

    @property
    def elements(self) -> int:
        return math.prod(self.shape)

    def operands(self) -> list[tuple[Array, Array]]:
        """Pairs of x and y, to be used in turn."""
        return operands_of(self)

    def check(self, result: Any) -> bool:
        """Of the last elements. The tolerance admits any peer's rounding."""
        axis = -1 if self.axis is None else self.axis
        last = (-1,) * (len(self.shape) - 1)
        x, got = (
            np.moveaxis(np.asarray(a), axis, -1)[last] for a in (self.operands()[0][0], result)
        )
        if self.axis is None:
            expected = x[-64:].astype(np.float64)
        else:
            expected = np.exp(x.astype(np.float64))
            expected = (expected / expected.sum())[-64:]
        info = ml_dtypes.finfo(DTYPES[self.out_type])  # type: ignore[no-untyped-call]
        return bool(
            np.allclose(
                got[-64:].astype(np.float64),
                expected,
                rtol=max(4 * float(info.eps), 1e-4),
                atol=float(info.smallest_subnormal),
            )
        )


def parse_case(word: str) -> Case | Pass:
    return Pass.parse(word) if word.startswith(("convert", "softmax")) else Case.parse(word)


INPUTS, OUTPUTS = Arena(), Arena()


@functools.lru_cache(maxsize=1)
def operands_of(case: Pass) -> list[tuple[Array, Array]]:
    transposed = "t" in case.options
    stored = case.shape[::-1] if transposed else case.shape
    size = case.elements * (dtype_of(case.type).itemsize + dtype_of(case.out_type).itemsize)
    count = math.ceil(BEYOND_CACHE / size) if "cold" in case.options else 1
    inputs = INPUTS.arrays(stored, case.type, count, case.offset)
    outputs = OUTPUTS.arrays(case.shape, case.out_type, count, case.offset)
    pairs = []
    for x, y in zip(inputs, outputs, strict=True):
        randomize(x, case.type, 0)
        y.view(np.uint8)[...] = 1
        pairs.append((x.T if transposed else x, y))
    return pairs
