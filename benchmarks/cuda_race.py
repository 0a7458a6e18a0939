"""Races cliffless against PyTorch and its cuBLAS on the first GPU. docs/cuda.md gives the method.

It exits 1 if a target is missed.
"""

import argparse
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


class Sizes(NamedTuple):
    models: dict[str, tuple[int, int, int]]
    matvec: tuple[int, int]
    #: N and K of the dense products, and their values of M.
    side: int
    rows: Sequence[int]
    softmaxes: Sequence[tuple[int, ...]]
    #: The elements of a copy or a conversion.
    length: int
    #: Rows of activations on quantized weights: a few, a middling number, and a prompt's.
    few: Sequence[int]
    middling: Sequence[int]
    prompt: int
    #: An odd length of a softmax's rows, and their number.
    vocabulary: tuple[int, int]


FULL = Sizes(
    MODELS,
    (8192, 28672),
    4096,
    [1 << power for power in range(16)],
    [(64, 16, 100, 100), (4096, 32768)],
    1 << 28,
    [8, 16, 32],
    [33, 64, 128, 256],
    4096,
    (50257, 2048),
)
SMALL = Sizes(
    {"tiny": (64, 128, 2)}, (64, 256), 64, [1], [(2, 2, 4, 100)], 1 << 10, [8], [], 8, (101, 2)
)


class Verdict(NamedTuple):
    what: str
    measured: float
    needed: float
    noise: float

    def is_missed(self) -> bool:
        return self.measured * (1 + self.noise) < self.needed

    def __str__(self) -> str:
        word = "MISSED" if self.is_missed() else "met" if self.measured >= self.needed else "tie"
        figures = f"{self.measured:.2f}, needs {self.needed:.3g} (noise {self.noise:.0%})"
        return f"{self.what}: {figures}: {word}"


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
def copy_bandwidth(length: int) -> float:
    """Bytes read and written in a second."""
    source = random(length, dtype=torch.float32)
    (seconds,), _ = race([functools.partial(torch.empty_like(source).copy_, source)])
    return 2 * int(source.nbytes) / seconds


@functools.cache
def quantized(format: str, n: int, k: int) -> cliffless.QuantizedMatrix:
    rows = cliffless.quantize(np.random.default_rng(1).normal(size=(64, k)), format)
    return cliffless.QuantizedMatrix(np.tile(rows.data, (n // 64, 1)), format, (n, k))


def matvec(w: cliffless.QuantizedMatrix, accuracy: Any, rows: int = 1) -> Call:
    """On a copy of its own."""
    x = random(rows, w.shape[1], dtype=torch.float16)
    call = functools.partial(cliffless.linear, x, cliffless.pack(w, "cuda"), accuracy=accuracy)
    check(call()[:, :64], x.float() @ torch.from_numpy(cliffless.dequantize(w[:64])).cuda().T)
    return call


def matvecs(sizes: Sizes) -> Iterator[Verdict]:
    for format in ("q4_0", "q8_0", "q4_k"):
        w = quantized(format, *sizes.matvec)
        for accuracy in ("strict", "relaxed"):
            (seconds,), noise = race([matvec(w, accuracy) for _ in range(4)])
            share = w.nbytes / seconds / copy_bandwidth(sizes.length)
            yield Verdict(f"{format} {accuracy}, share of the copy bandwidth", share, 0.8, noise)


def models(sizes: Sizes) -> Iterator[Verdict]:
    for name, (hidden, wide, layers) in sizes.models.items():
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


def products(
    m: int, side: int, dtype: Any, turned: bool, **options: Any
) -> tuple[list[Call], list[Call]]:
    """At few rows, weights take turns so that they come from memory."""
    x = random(m, side, dtype=dtype)
    weights = [random(side, side, dtype=dtype) for _ in range(8 if m <= 512 else 1)]
    weights = [w.T if turned else w for w in weights]
    out = torch.empty_like(x)
    ours: list[Call] = [functools.partial(cliffless.matmul, x, w, out, **options) for w in weights]
    check(ours[0](), x @ weights[0])
    return ours, [functools.partial(torch.matmul, x, w, out=out) for w in weights]


def dense(sizes: Sizes) -> Iterator[Verdict]:
    side = sizes.side
    for m in sizes.rows:
        for turned in (False, True):
            times = {}
            for dtype in (torch.float32, torch.bfloat16, torch.float16):
                (times[dtype], peer), noise = race(*products(m, side, dtype, turned))
                case = f"{dtype} {m}x{side}x{side}{':nt' * turned}"
                yield Verdict(f"{case}, against cuBLAS", peer / times[dtype], 0.97, noise)
                if dtype != torch.float32:
                    speed = times[torch.float32] / times[dtype]
                    yield Verdict(f"{case}, against our f32", speed, 1, noise)
    scaled, _ = products(2 * side, side, torch.bfloat16, False, plan="scaled")
    (own, half), noise = race(scaled, products(2 * side, side, torch.float16, False)[0])
    yield Verdict("bf16 by way of f16, share of the f16 rate", half / own, 0.6, noise)


def passes(sizes: Sizes) -> Iterator[Verdict]:
    for shape in sizes.softmaxes:
        xs = [random(*shape, dtype=torch.bfloat16) for _ in range(4)]
        check(cliffless.softmax(xs[0]), torch.softmax(xs[0], -1))
        (own, peer), noise = race(
            *([functools.partial(f, x, -1) for x in xs] for f in (cliffless.softmax, torch.softmax))
        )
        share = 2 * 2 * math.prod(shape) / own / copy_bandwidth(sizes.length)
        yield max(
            Verdict(f"softmax of {shape}, against PyTorch", peer / own, 1.5, noise),
            Verdict(f"softmax of {shape}, share of the copy bandwidth", share, 0.85, noise),
            key=lambda verdict: verdict.measured / verdict.needed,
        )
    for source, target in ((torch.float32, torch.bfloat16), (torch.float16, torch.float32)):
        x = random(sizes.length, dtype=source)
        y = torch.empty_like(x, dtype=target)
        (own,), noise = race([functools.partial(cliffless.convert, x, None, y)])
        check(y, x)
        share = (x.nbytes + y.nbytes) / own / copy_bandwidth(sizes.length)
        yield Verdict(f"{source} to {target}, share of the copy bandwidth", share, 0.9, noise)


def quantized_rows(sizes: Sizes) -> Iterator[Verdict]:
    side = sizes.side
    cases = [(m, "relaxed", 3.0) for m in sizes.few] + [(m, "relaxed", 1.0) for m in sizes.middling]
    for m, accuracy, needed in [*cases, (sizes.prompt, "strict", 0.5)]:
        _, theirs = products(m, side, torch.float16, True)
        for format in ("q4_0", "q4_k") if side % 256 == 0 else ("q4_0",):
            w = quantized(format, side, side)
            # As many bytes as the f16 weights have, so that neither stay in the cache.
            ours = [matvec(w, accuracy, m) for _ in range(4 * len(theirs))]
            (own, peer), noise = race(ours, theirs)
            yield Verdict(f"{format} {accuracy}, {m} rows, against f16", peer / own, needed, noise)


def cliffs(sizes: Sizes) -> Iterator[Verdict]:
    """Each beside the nearest case that is easy."""
    side = sizes.side
    w = random(side, side, dtype=torch.bfloat16)
    x = random(sizes.prompt, side, dtype=torch.float32)
    check(cliffless.linear(x, w), x @ w.float().T)
    (own, narrow), noise = race(
        *([functools.partial(cliffless.linear, each, w)] for each in (x, x.bfloat16()))
    )
    # An f32 is three bf16 numbers, and each may take twice the time of the 16-bit product.
    yield Verdict("f32 activations on bf16 weights, against bf16 ones", narrow / own, 1 / 6, noise)

    odd, rows = sizes.vocabulary
    (own, even), noise = race(
        *(
            [functools.partial(cliffless.softmax, random(rows, n, dtype=torch.bfloat16))]
            for n in (odd, odd + -odd % 8)
        )
    )
    yield Verdict(f"softmax of rows of {odd}, against aligned ones", even / own, 1 / 1.1, noise)

    memory = [random(side * side + 8, dtype=torch.float16) for _ in range(8)]
    for m in (1, *sizes.few, sizes.prompt):
        x = random(m, side, dtype=torch.float16)
        (own, aligned), noise = race(
            *(
                [
                    functools.partial(cliffless.linear, x, each[at:][: side * side].view(side, -1))
                    for each in memory
                ]
                for at in (1, 0)
            )
        )
        yield Verdict(f"{m} rows on misaligned f16, against aligned", aligned / own, 1 / 1.3, noise)


SUITES = {x.__name__: x for x in (matvecs, models, passes, quantized_rows, cliffs, dense)}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("suites", nargs="*", metavar="SUITE", help=f"of {', '.join(SUITES)}")
    parser.add_argument("--small", action="store_true", help="tiny sizes, which have no targets")
    options = parser.parse_args()
    if unknown := set(options.suites) - set(SUITES):
        parser.error(f"'{unknown.pop()}' is not one of {', '.join(SUITES)}")
    sizes = SMALL if options.small else FULL
    print(f"{torch.cuda.get_device_name()} copies {copy_bandwidth(sizes.length) / 1e9:.0f} GB/s")
    verdicts = []
    for suite in options.suites or SUITES:
        for verdict in SUITES[suite](sizes):
            verdicts.append(verdict)
            print(verdict, flush=True)
    missed = [verdict for verdict in verdicts if verdict.is_missed()]
    if options.small or not missed:
        return 0
    worst = min(missed, key=lambda verdict: verdict.measured / verdict.needed)
    print(f"{len(missed)} of {len(verdicts)} targets are missed. The worst is {worst}")
    return 1


if __name__ == "__main__":
    sys.exit(main())
