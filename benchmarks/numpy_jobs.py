"""Races PyPI's NumPy, SciPy and scikit-learn against themselves with the drop-in preloaded.

Run benchmarks/setup first, and this with the Python in which it installs those wheels:

    build/peers/wheels/bin/python benchmarks/numpy_jobs.py [JOB]...

A second stock process is the control. It exits 1 if a target is missed.
"""

import argparse
import math
import os
import statistics
import subprocess
import sys
from pathlib import Path

from contest import Contestant
from results import add_write_option, write
from verdicts import Verdict, lowest

JUDGED = [
    "qr",
    "svd",
    "eigh",
    "matvec",
    "pca",
    "randomized-pca",
    "kmeans",
    "solve",
    "cholesky",
    "knn",
]
# Reported, but outside the targets.
OTHERS = ["matmul", "gram", "covariance", "small-steps"]
LEAST, MEAN = 0.97, 1.25
HERE = Path(__file__).resolve().parent


class Side(Contestant):
    """As a user runs it: with no count of threads set, so that scikit-learn's limits hold."""

    def __init__(self, name: str, preload: str = "") -> None:
        self.name = name
        env = {
            key: value
            for key, value in os.environ.items()
            if not key.startswith("OPENBLAS_") and not key.endswith("_NUM_THREADS")
        }
        env |= {"LD_PRELOAD": preload, "CLIFFLESS_CACHE_DIR": "/dev/null/none"}
        command = [sys.executable, str(HERE / "numpy_worker.py")]
        self.process = subprocess.Popen(
            command, env=env, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True, bufsize=1
        )


def race(job: str, sides: list[Side], rounds: int) -> tuple[float, float]:
    """The speed of the drop-in, and of the control, over stock's."""
    expected, *results = (side.ask(job) or 0 for side in sides)
    if not all(math.isclose(result, expected, rel_tol=1e-6) for result in results):
        raise SystemExit(f"{job}: the results sum to {results}, but stock's to {expected}")
    times: list[list[float]] = [[] for _ in sides]
    for round in range(rounds):
        for i in range(len(sides))[:: 1 if round % 2 else -1]:
            times[i].append(sides[i].ask() or 0)
    # Not the fastest rounds: how often pools get in each other's way is part of the result.
    stock, ours, control = map(statistics.median, times)
    speeds = f"drop-in {stock / ours:5.2f}x   control {stock / control:5.2f}x"
    print(f"{job:<15} stock {stock * 1e3:7.1f} ms   {speeds}", flush=True)
    return stock / ours, stock / control


def judge(speeds: dict[str, tuple[float, float]]) -> list[Verdict]:
    judged = {job: speeds[job] for job in JUDGED if job in speeds}
    if not judged:
        return []
    worst = lowest(
        Verdict(f"worst: {job}", ours, LEAST, abs(math.log(control)))
        for job, (ours, control) in judged.items()
    )
    ours, control = map(statistics.geometric_mean, zip(*judged.values(), strict=True))
    if len(judged) < len(JUDGED):
        print(f"geometric mean of {len(judged)} of the {len(JUDGED)} jobs: {ours:.2f}")
        return [worst]
    return [worst, Verdict("geometric mean", ours, MEAN, abs(math.log(control)))]


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("jobs", nargs="*", default=JUDGED + OTHERS, help=", ".join(JUDGED + OTHERS))
    parser.add_argument("--rounds", type=int, default=7)
    parser.add_argument(
        "--library", type=Path, default=HERE.parent / "build/release/libcliffless_blas.so"
    )
    add_write_option(parser)
    arguments = parser.parse_args()
    if unknown := set(arguments.jobs) - {*JUDGED, *OTHERS}:
        parser.error(f"there is no job {unknown.pop()!r}")
    if arguments.rounds < 1:
        parser.error("--rounds must be at least 1")
    if not arguments.library.is_file():
        parser.error(f"{arguments.library} is missing; has benchmarks/setup been run?")
    sides = [Side("stock"), Side("drop-in", str(arguments.library.resolve())), Side("control")]
    try:
        verdicts = judge({job: race(job, sides, arguments.rounds) for job in arguments.jobs})
    finally:
        for side in sides:
            side.process.kill()
    for verdict in verdicts:
        print(verdict)
    if arguments.write:
        write(arguments.write, "NumPy with the drop-in", [verdict.row() for verdict in verdicts])
    return int(any(verdict.word == "MISSED" for verdict in verdicts))


if __name__ == "__main__":
    sys.exit(main())
