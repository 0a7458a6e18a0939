"""Races grouped_linear against one `linear` with as much work, and as many bytes of weights.

That has all the experts in use one below the other, and the mean of their rows. Where the mean is
no whole number, its time lies between those of the two nearest. It exits 1 if a target is missed.
"""

import functools
import itertools
import math
import statistics
import sys
import timeit
from typing import Any

import ml_dtypes
import numpy as np

import cliffless
from verdicts import Verdict

EXPERTS, USED, N, K = 64, 8, 768, 2048
TOKENS = (1, 2, 8, 32, 128, 512)
KINDS: tuple[tuple[str, Any], ...] = (("q4_k", "relaxed"), ("q8_0", "strict"), ("bf16", "strict"))
#: Calls take turns on this many copies of the weights, so that those come from memory.
COPIES = 3


def race(w: Any, accuracy: Any, tokens: int, skewed: bool, stacks: list[Any]) -> Verdict:
    random = np.random.default_rng(0)
    x = random.standard_normal((max(tokens, 2), K), np.float32)
    # A skewed expert is chosen in inverse proportion to its rank.
    shares = 1 / np.arange(1, EXPERTS + 1) ** skewed
    ids = np.array(
        [random.choice(EXPERTS, USED, False, shares / shares.sum()) for _ in range(tokens)]
    )
    count = len(np.unique(ids))
    part, whole = math.modf(ids.size / count)
    turns = range(EXPERTS // count)
    # Each turn has other experts.
    numbered = np.searchsorted(np.unique(ids), ids)
    grouped = [
        functools.partial(
            cliffless.grouped_linear,
            x[:tokens],
            stack,
            numbered + turn * count,
            out=np.empty((tokens, USED, N), np.float32),
        )
        for stack, turn in itertools.product(stacks, turns)
    ]
    matrices = [
        cliffless.pack(w[turn * count * N : (turn + 1) * count * N])
        for _ in range(COPIES)
        for turn in turns
    ]
    plain = [
        [
            functools.partial(
                cliffless.linear, x[:rows], matrix, out=np.empty((rows, count * N), np.float32)
            )
            for matrix in matrices
        ]
        for rows in (int(whole), int(whole) + 1)
    ]
    contestants = [grouped, *plain, grouped]
    times: list[list[float]] = [[] for _ in contestants]
    for _ in range(7):
        for calls, own in zip(contestants, times, strict=True):
            own.append(
                sum(
                    timeit.timeit(functools.partial(call, accuracy=accuracy), number=1)
                    for call in calls
                )
            )
    ours, fewer, more, control = (statistics.mean(sorted(each)[:3]) for each in times)
    what = f"{tokens} tokens{', skewed' * skewed}, {ours / len(grouped) * 1e3:.2f} ms"
    return Verdict(
        what, (fewer + part * (more - fewer)) / ours, 0.85, abs(math.log(control / ours))
    )


def main() -> int:
    values = np.random.default_rng(0).standard_normal((N, K), np.float32)
    missed = False
    for format, accuracy in KINDS:
        w: Any
        if format == "bf16":
            w = np.tile(values.astype(ml_dtypes.bfloat16), (EXPERTS, 1))
            stack = w.reshape(EXPERTS, N, K)
        else:
            blocks = np.tile(cliffless.quantize(values, format).data, (EXPERTS, 1))
            w = cliffless.QuantizedMatrix(blocks, format, (EXPERTS * N, K))
            stack = cliffless.QuantizedMatrix(blocks, format, (EXPERTS, N, K))
        stacks = [cliffless.pack(stack) for _ in range(COPIES)]
        for tokens, skewed in [*((each, False) for each in TOKENS), (32, True), (512, True)]:
            verdict = race(w, accuracy, tokens, skewed, stacks)
            missed |= verdict.word == "MISSED"
            print(f"{format} {accuracy}, {verdict}", flush=True)
    return int(missed)


if __name__ == "__main__":
    sys.exit(main())
