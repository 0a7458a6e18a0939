"""One contestant's process. It answers each line with seconds a call, or null if it cannot run.

A line with a case prepares that case; an empty line times it again.
"""

import json
import statistics
import sys

from cases import Case
from native import Way
from pass_runners import PASS_RUNNERS
from passes import Pass
from runners import RUNNERS

SLICE_SECONDS = 0.04


def time_slice(way: Way) -> float:
    """The median over one short slice of the run."""
    calls, seconds = 1, way.time(1)
    if seconds > SLICE_SECONDS:
        return seconds
    while way.time(calls) < SLICE_SECONDS / 50:
        calls *= 4
    samples: list[float] = []
    while sum(samples) < SLICE_SECONDS:
        samples.append(way.time(calls))
    return statistics.median(samples) / calls


def prepare(name: str, word: str) -> tuple[Case | Pass, list[Way]]:
    if word.startswith(("convert", "softmax")):
        return (tensors := Pass.parse(word)), list(PASS_RUNNERS[name](tensors))
    return (product := Case.parse(word)), list(RUNNERS[name](product))


def main() -> None:
    name = sys.argv[1]
    best: Way | None = None
    for line in sys.stdin:
        seconds = None
        if line.strip():
            best = None
            case, ways = prepare(name, line.strip())
            times = [time_slice(way) for way in ways]
            if len(ways) > 1:
                times = [min(time, time_slice(way)) for time, way in zip(times, ways, strict=True)]
            if ways:
                seconds = min(times)
                best = ways[times.index(seconds)]
                if (
                    name not in ("as_f32", "as_real", "next", "larger")
                    and best.result
                    and not case.check(best.result())
                ):
                    raise ArithmeticError(f"{case}: wrong answer")
        elif best:
            seconds = time_slice(best)
        print(json.dumps(seconds), flush=True)


if __name__ == "__main__":
    main()
