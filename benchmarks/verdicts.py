"""A case's timings, and how they are held against a target."""

import math
import re
import statistics
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Generic, TypeVar

from attention_cases import Attention
from cases import Case
from pass_runners import PASS_PEERS
from passes import Pass
from results import Row
from runners import PEERS

C = TypeVar("C", Case, Pass, Attention)
PEER_NAMES = {*PEERS, *PASS_PEERS}


@dataclass
class Result(Generic[C]):
    case: C
    # For each runner, its seconds a call in each round.
    rounds: dict[str, list[float]]

    def seconds(self, runner: str) -> float:
        """Neighbours on a shared machine only ever add time, so the fastest rounds count."""
        return statistics.mean(sorted(self.rounds[runner])[:3])

    def ratio(self, runner: str) -> float:
        return self.seconds(runner) / self.seconds("cliffless")

    @property
    def noise(self) -> float:
        return abs(math.log(self.ratio("control")))

    @property
    def best_peer(self) -> str:
        return min(
            (name for name in self.rounds if name in PEER_NAMES), key=self.seconds, default=""
        )

    @property
    def speedup(self) -> float:
        return self.ratio(self.best_peer) if self.best_peer else math.nan

    @property
    def share_of_limit(self) -> float:
        """Arithmetic is held to the fastest instruction that was timed for it."""
        arithmetic = min((self.ratio(x) for x in ("fma", "dot") if x in self.rounds), default=0)
        memory: list[float] = [self.ratio(x) for x in ("read", "copy") if x in self.rounds]
        return max([arithmetic, *memory]) or math.nan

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

    def row(self) -> Row:
        mark = {"met": "{}", "tie": "{} (a tie)", "MISSED": "**{}**"}[self.word]
        figure = re.sub(r"\S+:\w[\w:=]*", r"`\g<0>`", self.what)
        # A perplexity's or a cosine's margin is a fraction of a percent.
        digits = 3 if 0.99 <= self.needed < 1 else 2
        target = f"{self.needed:.{digits}f}" if self.needed else ""
        return Row(figure, mark.format(f"{self.measured:.{digits}f}"), target)

    def __str__(self) -> str:
        figures = f"{self.measured:.2f}, needs {self.needed:.2f} (noise {self.noise:.0%})"
        return f"{self.what}: {figures}: {self.word}"


Figure = Callable[[Result[C]], float]


def worst(what: str, results: list[Result[C]], figure: Figure[C], needed: float) -> Verdict:
    """The lowest case that misses by more than its own control's spread, or else the lowest."""
    verdicts = [Verdict(f"{what}, worst: {r.case}", figure(r), needed, r.noise) for r in results]
    return lowest(verdicts)


def mean(what: str, results: list[Result[C]], figure: Figure[C], needed: float) -> Verdict:
    noise = abs(math.log(statistics.geometric_mean(r.ratio("control") for r in results)))
    value = statistics.geometric_mean(map(figure, results))
    return Verdict(f"{what}, geometric mean", value, needed, noise)


def speedup(result: Result[C]) -> float:
    return result.speedup


def lowest(verdicts: Iterable[Verdict]) -> Verdict:
    return min(verdicts, key=lambda v: (v.word != "MISSED", v.measured))


@dataclass
class Suite(Generic[C]):
    cases: list[C]
    # Beside cliffless and its control.
    runners: list[str]
    judge: Callable[[list[Result[C]]], Iterator[Verdict]]
