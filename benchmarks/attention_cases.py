"""The raced cases of attention, spelt as `cliffless bench` spells them."""

import math
import re
from dataclasses import dataclass
from typing import Any

import numpy as np

from cases import BEYOND_CACHE, MALLOC_OFFSET, Array, copies_of, dtype_of, random, zeros

FLAGS = ("causal", "relaxed")


@dataclass(frozen=True)
class Attention:
    type: str
    heads: int
    queries: int
    keys: int
    depth: int
    groups: int
    batch: int = 1
    causal: bool = False
    relaxed: bool = False

    @staticmethod
    def parse(word: str) -> "Attention":
        match = re.fullmatch(
            r"attention:(f32|f16|bf16):(\d+)x(\d+)x(\d+)x(\d+)(?::groups=(\d+))?(?::batch=(\d+))?"
            r"(:causal)?(:relaxed)?",
            word,
        )
        if not match or (match[8] and match[3] != match[4]):
            raise ValueError(
                f"{word!r} is not attention:TYPE:HxLxSxD[:groups=G][:batch=N][:causal][:relaxed], "
                "with L = S if it is causal"
            )
        heads, queries, keys, depth = map(int, match.group(2, 3, 4, 5))
        groups, batch = int(match[6] or heads), int(match[7] or 1)
        return Attention(
            match[1], heads, queries, keys, depth, groups, batch, bool(match[8]), bool(match[9])
        )

    def __str__(self) -> str:
        options = f":groups={self.groups}" * (self.groups != self.heads)
        options += f":batch={self.batch}" * (self.batch > 1)
        options += "".join(f":{flag}" for flag in FLAGS if getattr(self, flag))
        return (
            f"attention:{self.type}:{self.heads}x{self.queries}x{self.keys}x{self.depth}{options}"
        )

    @property
    def kind(self) -> "Attention":
        return self

    @property
    def flops(self) -> int:
        """Of the visible scores."""
        scores = self.keys * (self.keys + 1) // 2 if self.causal else self.queries * self.keys
        return 4 * self.batch * self.heads * scores * self.depth

    def q(self) -> Array:
        return random(
            (self.batch, self.heads, self.queries, self.depth), self.type, 0, MALLOC_OFFSET
        )

    def y(self) -> Array:
        return zeros((self.batch, self.heads, self.queries, self.depth), self.type, MALLOC_OFFSET)

    def caches(self, offset: int = MALLOC_OFFSET) -> list[Array]:
        """Equal copies of k and v, stacked, to be used in turn. One query finds them in memory."""
        shape = (2, self.batch, self.groups, self.keys, self.depth)
        size = math.prod(shape) * dtype_of(self.type).itemsize
        count = math.ceil(BEYOND_CACHE / size) if self.queries == 1 else 1
        return copies_of(shape, self.type, count, offset)

    def check(self, result: Any) -> bool:
        """Of the last query. The tolerance admits any peer's rounding."""
        k, v = self.caches()[0][:, -1, -1].astype(np.float64)
        shares = np.exp(k @ self.q()[-1, -1, -1].astype(np.float64) / math.sqrt(self.depth))
        expected = shares @ v / shares.sum()
        error = np.asarray(result)[-1, -1, -1].astype(np.float64) - expected
        return bool(np.linalg.norm(error) < 0.02 * np.linalg.norm(expected))
