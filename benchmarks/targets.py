"""The suites of cases, and the speed that each must reach."""

import itertools
import math
import statistics
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass

from cases import SCALES_AT, Case
from runners import DENSE_PEERS, PEERS


@dataclass
class Result:
    case: Case
    # For each runner, its seconds a call in each round.
    rounds: dict[str, list[float]]

    def seconds(self, runner: str) -> float:
        """Neighbours on a shared machine only ever add time, so the fastest rounds count."""
        return statistics.mean(sorted(self.rounds[runner])[:3])

    def ratio(self, runner: str) -> float:
        return self.seconds(runner) / self.seconds("cliffless")

    @property
    def best_peer(self) -> str:
        return min((name for name in self.rounds if name in PEERS), key=self.seconds, default="")

    @property
    def speedup(self) -> float:
        return self.ratio(self.best_peer) if self.best_peer else math.nan

    @property
    def share_of_limit(self) -> float:
        return max((self.ratio(x) for x in ("fma", "read") if x in self.rounds), default=math.nan)

    @property
    def reads_at_limit(self) -> bool:
        return "read" in self.rounds and self.ratio("read") >= 0.85


@dataclass
class Verdict:
    what: str
    measured: float
    needed: float
    # How far the control differed from cliffless: a miss by no more than this is a tie.
    noise: float

    @property
    def word(self) -> str:
        if self.measured >= self.needed:
            return "met"
        return "tie" if self.measured * (1 + self.noise) >= self.needed else "MISSED"


Figure = Callable[[Result], float]


def worst(what: str, results: list[Result], figure: Figure, needed: float) -> Verdict:
    """The lowest case that misses by more than its own control's spread, or else the lowest."""
    verdicts = [
        Verdict(f"{what}, worst: {r.case}", figure(r), needed, abs(math.log(r.ratio("control"))))
        for r in results
    ]
    return lowest(verdicts)


def mean(what: str, results: list[Result], figure: Figure, needed: float) -> Verdict:
    noise = abs(math.log(statistics.geometric_mean(r.ratio("control") for r in results)))
    value = statistics.geometric_mean(map(figure, results))
    return Verdict(f"{what}, geometric mean", value, needed, noise)


def speedup(result: Result) -> float:
    return result.speedup


def judge_squares(results: list[Result]) -> Iterator[Verdict]:
    yield worst("against the fastest peer", results, speedup, 1.0)


def judge_small(results: list[Result]) -> Iterator[Verdict]:
    yield mean("against the fastest peer", results, speedup, 1.1)


def judge_limits(results: list[Result]) -> Iterator[Verdict]:
    one = [r for r in results if r.case.m == 1]
    few = [r for r in results if 2 <= r.case.m <= 32]
    yield worst("share of the read limit at M = 1", one, lambda r: r.ratio("read"), 0.85)
    yield worst("share of the limit at M = 2 to 32", few, lambda r: r.share_of_limit, 0.7)


def judge_rows(results: list[Result]) -> Iterator[Verdict]:
    yield mean("against the fastest peer", results, speedup, 1.15)
    yield worst(
        "against the fastest peer", [r for r in results if not r.reads_at_limit], speedup, 0.95
    )
    yield from judge_limits(results)


def judge_half(results: list[Result]) -> Iterator[Verdict]:
    yield mean("against the fastest peer", results, speedup, 1.5)
    yield worst("against our f32", results, lambda r: r.ratio("as_f32"), 1 / 1.03)
    few = [r for r in results if r.case.m <= 4]
    yield worst("against our f32 at M <= 4", few, lambda r: r.ratio("as_f32"), 1 / 0.6)
    yield from judge_limits(results)


def judge_quantized(results: list[Result]) -> Iterator[Verdict]:
    yield mean("against ggml", results, speedup, 1.5)
    yield worst("against ggml", [r for r in results if not r.reads_at_limit], speedup, 0.97)
    one = [r for r in results if r.case.m == 1]
    yield worst("share of the read limit at M = 1", one, lambda r: r.ratio("read"), 0.85)


def judge_formats(results: list[Result]) -> Iterator[Verdict]:
    yield worst("against ggml", results, speedup, 1)


def judge_strict(results: list[Result]) -> Iterator[Verdict]:
    one, many = ([r for r in results if r.case.m == m] for m in (1, 512))
    yield worst("relaxed time over strict at M = 1", one, lambda r: 1 / r.ratio("strict"), 1 / 1.7)
    yield worst(
        "f32 time over strict at M = 512",
        many,
        lambda r: r.ratio("as_f32") / r.ratio("strict"),
        1 / 1.05,
    )


def step(what: str, first: Result, second: Result, needed: float) -> Verdict:
    """The second's time over the first's."""
    noise = sum(abs(math.log(r.ratio("control"))) for r in (first, second))
    ratio = second.seconds("cliffless") / first.seconds("cliffless")
    return Verdict(f"{what}, worst: {first.case}", ratio, needed, noise)


def lowest(verdicts: Iterable[Verdict]) -> Verdict:
    return min(verdicts, key=lambda v: (v.word != "MISSED", v.measured))


def judge_batches(results: list[Result]) -> Iterator[Verdict]:
    pairs = [(a, b) for a, b in itertools.pairwise(results) if a.case.type == b.case.type]
    yield lowest(step("t(b + 1) over t(b)", a, b, 1 / 1.1) for a, b in pairs)
    yield lowest(step("t(1) over t(2)", b, a, 1 / 1.3) for a, b in pairs if a.case.m == 1)


def judge_pack(results: list[Result]) -> Iterator[Verdict]:
    yield worst(
        "GB/s on one core", results, lambda r: r.case.weight_bytes / r.seconds("pack") / 1e9, 1
    )


def judge_llama(results: list[Result]) -> Iterator[Verdict]:
    for (format, m), group in itertools.groupby(results, lambda r: (r.case.type, r.case.m)):
        counted = [(LLAMA_7B[r.case.n, r.case.k], r) for r in group]
        ours, control, ggml = (
            1e3 * sum(count * r.seconds(runner) for count, r in counted) / m
            for runner in ("cliffless", "control", "ggml")
        )
        what = f"{format} at batch {m}, {ours:.1f} ms a token against ggml's {ggml:.1f}"
        yield Verdict(what, ggml / ours, 1, abs(math.log(control / ours)))


def judge_call(results: list[Result]) -> Iterator[Verdict]:
    yield worst(
        "100 ns over our time from C++", results, lambda r: 100e-9 / r.seconds("cliffless"), 1
    )
    yield worst(
        "against np.matmul from Python", results, lambda r: r.ratio("numpy") / r.ratio("python"), 1
    )


@dataclass
class Suite:
    cases: list[Case]
    # Beside cliffless and its control.
    runners: list[str]
    judge: Callable[[list[Result]], Iterator[Verdict]]


def rows(*types: str) -> list[Case]:
    return [
        Case(type, 1 << power, 4096, 4096, transposed)
        for type in types
        for transposed in (False, True)
        for power in range(12)
    ]


SMALL_SIZES = (8, 13, 16, 23, 32, 47, 64, 100, 128, 191, 256, 383, 512)
BATCHES = ((8, 1024), (13, 512), (16, 512), (32, 128), (47, 64), (64, 64), (128, 16), (255, 8))
MAIN_FORMATS = ("q4_0", "q8_0", "q4_k", "q6_k")
WEIGHT_SHAPES = ((4096, 4096), (11008, 4096), (4096, 11008), (1536, 576))
# How many matrices of each shape a token goes through.
LLAMA_7B = {(4096, 4096): 128, (11008, 4096): 64, (4096, 11008): 32, (32000, 4096): 1}
SUITES = {
    "squares": Suite(
        [Case(type, n, n, n) for type in ("f32", "f64") for n in (1024, 1537, 2048, 3000, 4096)],
        [*DENSE_PEERS, "fma"],
        judge_squares,
    ),
    "small": Suite(
        [Case("f32", n, n, n) for n in SMALL_SIZES]
        + [Case("f32", n, n, n, batch=batch) for n, batch in BATCHES],
        [*DENSE_PEERS],
        judge_small,
    ),
    "rows": Suite(rows("f32"), [*DENSE_PEERS, "fma", "read"], judge_rows),
    "half": Suite(rows("bf16", "f16"), [*DENSE_PEERS, "as_f32", "fma", "read"], judge_half),
    "quantized": Suite(
        [
            Case(format, m, n, k)
            for format in MAIN_FORMATS
            for n, k in WEIGHT_SHAPES
            for m in (1, 2, 4, 8, 32, 512)
            if k % 256 == 0 or not format.endswith("_k")
        ],
        ["ggml", "read"],
        judge_quantized,
    ),
    "formats": Suite(
        [
            Case(format, m, 4096, 4096)
            for format in SCALES_AT
            if format not in MAIN_FORMATS
            for m in (1, 8, 512)
        ],
        ["ggml"],
        judge_formats,
    ),
    "strict": Suite(
        [Case(format, m, 4096, 4096) for format in MAIN_FORMATS for m in (1, 512)],
        ["strict", "as_f32"],
        judge_strict,
    ),
    "batches": Suite(
        [Case(format, m, 4096, 4096) for format in MAIN_FORMATS for m in range(1, 19)],
        [],
        judge_batches,
    ),
    "pack": Suite([Case(format, 1, 4096, 4096) for format in SCALES_AT], ["pack"], judge_pack),
    "llama": Suite(
        [
            Case(format, m, n, k)
            for format in ("q4_0", "q4_k")
            for m in (1, 512)
            for n, k in LLAMA_7B
        ],
        ["ggml"],
        judge_llama,
    ),
    "call": Suite([Case("f32", 4, 4, 4)], ["python", "numpy"], judge_call),
}
