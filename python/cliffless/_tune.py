import os
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Literal

from . import _core


@dataclass(frozen=True)
class Candidate:
    plan: str
    #: A call, or 0 if it failed.
    seconds: float
    failure: str


@dataclass(frozen=True)
class Tuning:
    problem: str
    threads: int
    #: The cost model's plan, and the one that is kept.
    usual: Candidate
    best: Candidate
    #: All that were tried, the fastest first, out of `space` plans.
    candidates: list[Candidate] = field(repr=False)
    space: int


def tune(
    subjects: str | os.PathLike[str] | Iterable[str | os.PathLike[str]],
    budget: float = 60,
    *,
    threads: int | None = None,
    batches: Sequence[int] = (1, 512),
    accuracy: Literal["strict", "relaxed"] = "strict",
    cold: bool = False,
    exhaustive: bool = False,
    progress: Callable[[str, float], bool | None] | None = None,
    device: str = "cpu",
) -> list[Tuning]:
    """Finds the fastest plans on a device within `budget` seconds, and stores them.

    A subject is a problem, such as "matmul:f32:512x512x512", or the path of a model, whose
    products are tuned at `batches` rows and `accuracy`. `progress(problem, share_of_budget)` may
    return False to stop. That and Ctrl-C keep what has been found.
    """
    words: list[str] = []
    for subject in [subjects] if isinstance(subjects, str | os.PathLike) else subjects:
        if isinstance(subject, str) and ":" in subject and not os.path.exists(subject):
            words.append(subject + ":relaxed" * (accuracy == "relaxed"))
        else:
            words += _core.problems_of(subject, list(batches), accuracy)

    def candidate(each: _core.Candidate) -> Candidate:
        return Candidate(each.plan, each.seconds, each.failure)

    return [
        Tuning(
            t.problem,
            t.threads,
            candidate(t.usual),
            candidate(t.best),
            [*map(candidate, t.candidates)],
            t.space,
        )
        for t in _core.tune(words, budget, threads, cold, exhaustive, progress, device)
    ]
