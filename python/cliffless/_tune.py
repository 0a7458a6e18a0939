import os
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Literal

from . import _core


@dataclass(frozen=True)
class Candidate:
    """One plan that tune() has tried.

    Attributes:
        plan: as an operation's plan= takes it.
        seconds: the time of a call, or 0 if it failed.
        failure: why it failed, or "".

    >>> (tuning,) = cliffless.tune("matmul:f32:64", budget=0.2)
    >>> tuning.usual.seconds > 0, tuning.usual.failure
    (True, '')
    """

    plan: str
    seconds: float
    failure: str


@dataclass(frozen=True)
class Tuning:
    """What tune() has found for one problem.

    Attributes:
        problem, threads: the calls that it serves.
        usual, best: the cost model's plan, and the one that is kept.
        candidates: all that were tried, the fastest first.
        space: how many plans there are.

    >>> (tuning,) = cliffless.tune("matmul:f32:64", budget=0.2)
    >>> tuning.best.seconds <= tuning.usual.seconds
    True
    """

    problem: str
    threads: int
    usual: Candidate
    best: Candidate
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
    """Times the plans for some problems, and stores the fastest for all later calls.

    It returns a Tuning for each problem. On the CPU, a strict result keeps its bits.

    Args:
        subjects: problems, such as "matmul:f32:512x512x512", or the paths of models.
        budget: the seconds for all of them together.
        threads: the records serve calls that allow this many. The default is default_threads().
        batches: the rows of activations at which a model's products are tuned.
        accuracy: the records serve the calls with this accuracy, "strict" or "relaxed".
        cold: the operands come from memory, and not from a cache.
        exhaustive: try every plan, however long that takes.
        progress: is called with the problem and the share of the budget that is spent, and may
            return False to stop. That and Ctrl-C keep what has been found.
        device: "cpu", "cuda[:N]" or "opencl[:N]".

    >>> [tuning.problem for tuning in cliffless.tune("matmul:f32:64", budget=0.2)]
    ['matmul:f32:64x64x64']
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
