"""One contestant's process. It answers each line with seconds a call, or null if it cannot run.

A line with a case prepares that case; an empty line times it again. The arguments are the
contestant's name, and the seconds that one timing lasts.
"""

import json
import statistics
import sys

from attention_cases import Attention
from attention_runners import ATTENTION_RUNNERS
from cases import Case
from native import Way
from pass_runners import PASS_RUNNERS
from passes import Pass, parse_case
from runners import RUNNERS


def time_slice(way: Way, length: float) -> float:
    """The median over one short slice of the run."""
    calls, seconds = 1, way.time(1)
    if seconds > length:
        return seconds
    while way.time(calls) < length / 50:
        calls *= 4
    samples: list[float] = []
    while sum(samples) < length:
        samples.append(way.time(calls))
    return statistics.median(samples) / calls


def prepare(name: str, word: str) -> tuple[Case | Pass | Attention, list[Way]]:
    if word.startswith("attention"):
        attention = Attention.parse(word)
        return attention, list(ATTENTION_RUNNERS[name](attention))
    case = parse_case(word)
    return case, list(PASS_RUNNERS[name](case) if isinstance(case, Pass) else RUNNERS[name](case))


def fastest(ways: list[Way], length: float) -> tuple[Way, float]:
    times = [time_slice(way, length) for way in ways]
    if len(ways) > 1:
        times = [min(time, time_slice(way, length)) for time, way in zip(times, ways, strict=True)]
    return ways[times.index(min(times))], min(times)


def main() -> None:
    name, length = sys.argv[1], float(sys.argv[2])
    best: Way | None = None
    for line in sys.stdin:
        seconds = None
        if line.strip():
            best = None
            case, ways = prepare(name, line.strip())
            if ways:
                best, seconds = fastest(ways, length)
                if (
                    name not in ("as_f32", "as_real", "next", "larger")
                    and best.result
                    and not case.check(best.result())
                ):
                    raise ArithmeticError(f"{case}: wrong answer")
            del ways
        elif best:
            seconds = time_slice(best, length)
        print(json.dumps(seconds), flush=True)


if __name__ == "__main__":
    main()
