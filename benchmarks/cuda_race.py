"""Races cliffless against PyTorch and its cuBLAS on the first GPU. docs/cuda.md gives the method.

It exits 1 if a target is missed.
"""

import functools
import math
import sys
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch

import cliffless

Call = Callable[[], Any]

ROUNDS = 7
#: Hidden size, feed-forward size and layers.
MODELS = {"7B": (4096, 11008, 32), "13B": (5120, 13824, 40), "33B": (6656, 17920, 60)}
TIMED_LAYERS = 4


class Verdict(NamedTuple):
    what: str
    measured: float
    needed: float
    noise: float


class Graph:
    """Calls in one CUDA graph, so that Python's time counts for nobody."""

    def __init__(self, calls: Sequence[Call]) -> None:
        for call in calls:
            call()
        self.calls = calls
        self.graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(self.graph):
            for call in calls:
                call()

    def seconds(self) -> float:
        """For each call."""
        start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
        start.record()
        self.graph.replay()
        end.record()
        end.synchronize()
        return float(start.elapsed_time(end)) / 1e3 / len(self.calls)


def race(ours: Sequence[Call], *others: Sequence[Call]) -> tuple[list[float], float]:
    """Each one's time in turns, and by how much ours differs from itself."""
    graphs = [Graph(calls) for calls in (ours, *others, ours)]
    rounds = [[graph.seconds() for graph in graphs] for _ in range(ROUNDS)]
    *times, control = (float(time) for time in np.median(rounds, axis=0))
    return times, abs(control / times[0] - 1)


def random(*shape: int, dtype: Any) -> Any:
    return torch.randn(shape, dtype=dtype, device="cuda")


def check(ours: Any, theirs: Any) -> None:
    """The tolerance admits any rounding."""
    if not (ours.float() - theirs.float()).abs().max() <= 0.05 * theirs.abs().max():
        raise ArithmeticError("the answers differ")


@functools.cache
def copy_bandwidth() -> float:
    """Bytes read and written in a second."""
    source = random(1 << 28, dtype=torch.float32)
    (seconds,), _ = race([functools.partial(torch.empty_like(source).copy_, source)])
    return 2 * int(source.nbytes) / seconds


@functools.cache
def quantized(format: str, n: int, k: int) -> cliffless.QuantizedMatrix:
    rows = cliffless.quantize(np.random.default_rng(1).normal(size=(64, k)), format)
    return cliffless.QuantizedMatrix(np.tile(rows.data, (n // 64, 1)), format, (n, k))


def matvec(w: cliffless.QuantizedMatrix, accuracy: Any) -> Call:
    """On a copy of its own."""
    x = random(1, w.shape[1], dtype=torch.float16)
    call = functools.partial(cliffless.linear, x, cliffless.pack(w, "cuda"), accuracy=accuracy)
    check(call()[:, :64], x.float() @ torch.from_numpy(cliffless.dequantize(w[:64])).cuda().T)
    return call


def matvecs() -> Iterator[Verdict]:
    for format in ("q4_0", "q8_0", "q4_k"):
        w = quantized(format, 8192, 28672)
        for accuracy in ("strict", "relaxed"):
            (seconds,), noise = race([matvec(w, accuracy) for _ in range(4)])
            share = w.nbytes / seconds / copy_bandwidth()
            yield Verdict(f"{format} {accuracy}, share of the copy bandwidth", share, 0.8, noise)


def models() -> Iterator[Verdict]:
    for name, (hidden, wide, layers) in MODELS.items():
        layer = [(hidden, hidden)] * 4 + [(wide, hidden)] * 2 + [(hidden, wide)]
        ours = [matvec(quantized("q4_0", n, k), "relaxed") for n, k in layer * TIMED_LAYERS]
        theirs = [
            functools.partial(
                torch.nn.functional.linear,
                random(1, k, dtype=torch.float16),
                random(n, k, dtype=torch.float16),
            )
            for n, k in layer * TIMED_LAYERS
        ]
        (own, peer), noise = race(ours, theirs)
        token = own * len(layer) * layers * 1e3
        yield Verdict(f"{name} at {token:.2f} ms a token, against f16", peer / own, 2.5, noise)


def products(m: int, dtype: Any, turned: bool, **options: Any) -> tuple[list[Call], list[Call]]:
    """At few rows, weights take turns so that they come from memory."""
    x = random(m, 4096, dtype=dtype)
    weights = [random(4096, 4096, dtype=dtype) for _ in range(8 if m <= 512 else 1)]
    weights = [w.T if turned else w for w in weights]
    out = torch.empty_like(x)
    ours: list[Call] = [functools.partial(cliffless.matmul, x, w, out, **options) for w in weights]
    check(ours[0](), x @ weights[0])
    return ours, [functools.partial(torch.matmul, x, w, out=out) for w in weights]


def dense() -> Iterator[Verdict]:
    for m in (1 << power for power in range(16)):
        for turned in (False, True):
            times = {}
            for dtype in (torch.float32, torch.bfloat16, torch.float16):
                (times[dtype], peer), noise = race(*products(m, dtype, turned))
                case = f"{dtype} {m}x4096x4096{':nt' * turned}"
                yield Verdict(f"{case}, against cuBLAS", peer / times[dtype], 0.97, noise)
                if dtype != torch.float32:
                    speed = times[torch.float32] / times[dtype]
                    yield Verdict(f"{case}, against our f32", speed, 1, noise)
    scaled, _ = products(8192, torch.bfloat16, False, plan="scaled")
    (own, half), noise = race(scaled, products(8192, torch.float16, False)[0])
    yield Verdict("bf16 by way of f16, share of the f16 rate", half / own, 0.6, noise)


def passes() -> Iterator[Verdict]:
    for shape in ((64, 16, 100, 100), (4096, 32768)):
        xs = [random(*shape, dtype=torch.bfloat16) for _ in range(4)]
        check(cliffless.softmax(xs[0]), torch.softmax(xs[0], -1))
        (own, peer), noise = race(
            *([functools.partial(f, x, -1) for x in xs] for f in (cliffless.softmax, torch.softmax))
        )
        share = 2 * 2 * math.prod(shape) / own / copy_bandwidth()
        yield max(
            Verdict(f"softmax of {shape}, against PyTorch", peer / own, 1.5, noise),
            Verdict(f"softmax of {shape}, share of the copy bandwidth", share, 0.85, noise),
            key=lambda verdict: verdict.measured / verdict.needed,
        )
    for source, target in ((torch.float32, torch.bfloat16), (torch.float16, torch.float32)):
        x = random(1 << 28, dtype=source)
        y = torch.empty_like(x, dtype=target)
        (own,), noise = race([functools.partial(cliffless.convert, x, None, y)])
        check(y, x)
        share = (x.nbytes + y.nbytes) / own / copy_bandwidth()
        yield Verdict(f"{source} to {target}, share of the copy bandwidth", share, 0.9, noise)


def main() -> int:
    print(f"{torch.cuda.get_device_name()} copies {copy_bandwidth() / 1e9:.0f} GB/s")
    missed = False
    for suite in (matvecs, models, dense, passes):
        for what, measured, needed, noise in suite():
            word = "met" if measured >= needed else "tie"
            if measured * (1 + noise) < needed:
                word, missed = "MISSED", True
            print(f"{what}: {measured:.2f}, needs {needed} (noise {noise:.0%}): {word}", flush=True)
    return int(missed)


if __name__ == "__main__":
    sys.exit(main())
