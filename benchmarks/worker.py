"""One contestant's process. It answers each line with seconds a call, or null if it cannot run.

A line with a case prepares that case; an empty line times it again.
"""

import json
import statistics
import sys

import numpy as np

from cases import Case
from runners import RUNNERS, Way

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


def check(case: Case, way: Way) -> None:
    """A fast wrong answer must not count. The tolerance admits any peer's rounding."""
    if way.result is None:
        return
    got = np.asarray(way.result())[..., -1, -8:].astype(np.float64)
    row = case.a()[..., -1:, :].astype(np.float64)
    columns = case.last_columns(8).astype(np.float64)
    if not np.allclose(got, (row @ columns)[..., 0, :], rtol=0, atol=0.03 * case.k**0.5):
        raise ArithmeticError(f"{case}: wrong answer")


def main() -> None:
    name = sys.argv[1]
    best: Way | None = None
    for line in sys.stdin:
        seconds = None
        if line.strip():
            case, best = Case.parse(line.strip()), None
            ways = list(RUNNERS[name](case))
            times = [time_slice(way) for way in ways]
            if len(ways) > 1:
                times = [min(time, time_slice(way)) for time, way in zip(times, ways, strict=True)]
            if ways:
                seconds = min(times)
                best = ways[times.index(seconds)]
                if name != "as_f32":
                    check(case, best)
        elif best:
            seconds = time_slice(best)
        print(json.dumps(seconds), flush=True)


if __name__ == "__main__":
    main()
