"""The suites of cases, and the speed that each must reach."""

import math
import statistics
from collections.abc import Callable, Iterator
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
    return min(verdicts, key=lambda v: (v.word != "MISSED", v.measured))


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
    "call": Suite([Case("f32", 4, 4, 4)], ["python", "numpy"], judge_call),
}
