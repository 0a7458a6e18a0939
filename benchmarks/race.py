"""Races cliffless against its peers. docs/performance.md gives the method.

Run benchmarks/setup first, and this with the Python that it installs:

    build/peers/py/bin/python benchmarks/race.py [SUITE | CASE]...

A case is one of these, and may end in :offset=16 (or 32 or 48), which starts every operand that
many bytes past a cache line:

    matmul:TYPE:MxNxK[:nt][:batch=N][:relaxed][:opencl][:cold][:serial]
    linear:FORMAT:MxNxK[:unpacked][:cold][:serial]    (relaxed if quantized)
    convert:FROM:TO:SHAPE[:t][:cold][:serial]
    softmax:TYPE:SHAPE[:axis=N][:cold][:serial]

or attention:TYPE:HxLxSxD[:groups=G][:batch=N][:causal][:relaxed], whose operands lie as NumPy's do.

It uses the cores that it is allowed (see taskset), and exits 1 if a suite misses a target.
"""

import argparse
import contextlib
import json
import math
import sys
from pathlib import Path
from typing import Any

from attention_cases import Attention
from attention_targets import ATTENTION_RIVALS, ATTENTION_SUITES
from contest import Contest
from opencl_targets import OPENCL_SUITES
from pass_runners import PASS_PEERS
from pass_targets import PASS_SUITES
from passes import Pass, parse_case
from results import add_write_option, write
from runners import peers_for
from targets import PRODUCT_SUITES
from verdicts import PEER_NAMES, Result, Suite

SUITES: dict[str, Suite[Any]] = PRODUCT_SUITES | PASS_SUITES | ATTENTION_SUITES | OPENCL_SUITES


def describe(result: Result[Any], width: int = 42) -> str:
    text = f"{result.case!s:{width}} {result.seconds('cliffless') * 1e3:10.4g} ms"
    text += f"  control {result.ratio('control'):.2f}"
    if result.best_peer:
        text += f"  {result.speedup:5.2f}x {result.best_peer:8}"
    if not math.isnan(result.share_of_limit):
        text += f"  {result.share_of_limit:4.0%} of the limit"
    for other in result.rounds:
        if other not in (*PEER_NAMES, "cliffless", "control", "fma", "dot", "read", "copy"):
            text += f"  {other} {result.ratio(other):.2f}"
    return text


def suite_for(subject: str) -> Suite[Any]:
    if subject in SUITES:
        return SUITES[subject]
    if subject.startswith("attention:"):
        return Suite([Attention.parse(subject)], ATTENTION_RIVALS, lambda _: iter(()))
    case = parse_case(subject)
    if isinstance(case, Pass):
        return Suite([case], [*PASS_PEERS, "copy"], lambda _: iter(()))
    if case.opencl:
        return Suite([case], ["clblast", "on_cpu"], lambda _: iter(()))
    limits = ["fma", "dot"] if case.type == "bf16" else ["fma"]
    others = ["strict"] if case.quantized else limits
    if case.serial:  # The limits are those of every core.
        return Suite([case], peers_for(case), lambda _: iter(()))
    return Suite([case], [*peers_for(case), *others, "read"], lambda _: iter(()))


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("subjects", nargs="*", default=SUITES, help=f"suites: {', '.join(SUITES)}")
    parser.add_argument("--rounds", type=int, default=12, help="the most rounds for a case")
    parser.add_argument("--seconds", type=float, default=10, help="after which five rounds do")
    parser.add_argument("--skip", default="", help="peers to leave out, with commas between")
    parser.add_argument("--json", type=Path, help="a file for every round's time")
    add_write_option(parser)
    arguments = parser.parse_args()
    try:
        suites = {subject: suite_for(subject) for subject in arguments.subjects}
    except ValueError as error:
        parser.error(str(error))

    missed = False
    rounds = {}
    with contextlib.closing(Contest(arguments.rounds, arguments.seconds)) as contest:
        for name, suite in suites.items():
            others = [x for x in suite.runners if x not in arguments.skip.split(",")]
            results = []
            for case in suite.cases:
                results.append(contest.run(case, ["cliffless", *others, "control"]))
                rounds[str(case)] = results[-1].rounds
                print(describe(results[-1]), flush=True)
            verdicts = list(suite.judge(results))
            for verdict in verdicts:
                missed |= verdict.word == "MISSED"
                print(f"{name}: {verdict}")
            if arguments.write and verdicts:
                write(arguments.write, f"race {name}", [verdict.row() for verdict in verdicts])
    if arguments.json:
        arguments.json.write_text(json.dumps({"version": 1, "seconds": rounds}))
    return int(missed)


if __name__ == "__main__":
    sys.exit(main())
