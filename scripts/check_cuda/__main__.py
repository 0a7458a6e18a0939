"""Builds cliffless, and checks it on the first NVIDIA GPU. It exits 1 unless every stage passes."""

import argparse
import math
import signal
import sys
import time
from pathlib import Path

from processes import GRACE_SECONDS, Job, run
from stages import BUILD, STEPS, Attempt, Step, set_environment
from summary import Result, summary

STAGES = [step.name for step in STEPS if step.needs]


def seconds(text: str) -> float:
    if not 0 < float(text) < math.inf:
        raise ValueError(text)
    return float(text)


def stage(text: str) -> tuple[str, float | None]:
    name, has_limit, limit = text.partition("=")
    if name not in STAGES:
        raise argparse.ArgumentTypeError(f"'{name}' is not one of {', '.join(STAGES)}")
    return name, seconds(limit) if has_limit else None


def parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="scripts/check-cuda",
        description=__doc__,
        epilog="With --fetch alone, it only puts packages for another machine in build/offline.",
    )
    add = parser.add_argument
    add("stages", nargs="*", type=stage, metavar="STAGE[=SECONDS]", help=", ".join(STAGES))
    add("--logs", type=Path, default=BUILD / "logs", metavar="FOLDER", help="or build/gpu/logs")
    add("--time", type=seconds, default=570, metavar="SECONDS", help="for the whole run, or 570")
    add("--tests", default="*", metavar="PATTERN[:PATTERN]...", help="only these C++ tests")
    add("--small", action="store_true", help="race at tiny sizes, to see only that it runs")
    return parser


def name_of_gpu(log: Path) -> str:
    query = Job("GPU", ["nvidia-smi", "--query-gpu=name,driver_version", "--format=csv,noheader"])
    run([query], log, time.monotonic() + 10)
    return query.output.partition("\n")[0] if query.state == "passed" else query.cause()


def main() -> int:
    options = parser().parse_intermixed_args()
    start = time.monotonic()
    end = start + options.time - GRACE_SECONDS
    limits = dict(options.stages) or dict.fromkeys(STAGES)
    wanted = {*limits, *(step.needs for step in STEPS if step.name in limits)}
    steps = [step for step in STEPS if step.name in wanted]
    logs = {s.name: options.logs / f"{s.name if s.needs else 'build'}.log" for s in steps}
    try:
        options.logs.mkdir(parents=True, exist_ok=True)
        for log in logs.values():
            log.write_text("")
    except OSError as error:
        parser().error(f"cannot write {error.filename}: {error.strerror}")
    set_environment()
    heading = f"GPU: {name_of_gpu(options.logs / 'build.log')}"
    results = {step.name: Result(step.name, hindrance="interrupted") for step in steps}

    def report() -> str:
        footing = f"It took {time.monotonic() - start:.0f} s. The logs are in {options.logs}."
        text = summary(heading, list(results.values()), footing)
        (options.logs / "summary.txt").write_text(text + "\n", encoding="utf-8")
        return text

    def limit_of(step: Step) -> float:
        left = max(end - time.monotonic(), 0)
        # A build may take it all, since the stages after it can do nothing without it.
        if step.needs is None:
            return left
        shares = sum(each.share for each in steps[steps.index(step) :])
        return min(limits[step.name] or left * step.share / shares, left)

    def perform(step: Step, result: Result) -> None:
        if step.needs and results[step.needs].verdict() != "passed":
            result.hindrance = f"the {step.needs} did not build"
            return
        begun, limit = time.monotonic(), limit_of(step)
        print(f"== {step.name}, for at most {limit:.0f} s", flush=True)
        attempt = Attempt(logs[step.name], begun + limit, options.tests.split(":"), options.small)
        result.jobs = attempt.jobs
        try:
            step.run(attempt)
            result.hindrance = "out of time" if result.is_unfinished() else ""
        except Exception as error:  # Whatever it is, the other stages still run.
            result.hindrance = f"{type(error).__name__}: {error}"
        finally:
            result.seconds = time.monotonic() - begun

    # The jobs are in sessions of their own, so nothing else would stop them.
    for number in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, signal.default_int_handler)
    try:
        for step in steps:
            report()
            perform(step, results[step.name])
    except KeyboardInterrupt:
        return 130
    finally:
        print(f"\n{report()}")
    return int(any(result.verdict() != "passed" for result in results.values()))


sys.exit(main())
