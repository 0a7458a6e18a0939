"""Races about 200 products, conversions and softmaxes against the best peer for each.

Run benchmarks/setup first, and this with the Python that it installs:

    build/peers/py/bin/python benchmarks/scoreboard.py [--seed N] [--json FILE] [--write]

Half the problems are from real programs, and the seed draws the others. All operands start 16 bytes
past a cache line, as malloc leaves them. To race only some, give cases as race.py spells them, or
parts of their words: `q4_k`, `softmax:`, `:unpacked`.

It exits 1 if a case is under 0.97x by more than the control's noise.
"""

import argparse
import contextlib
import sys
import time
from pathlib import Path
from typing import Any

from cases import Case
from contest import Contest, Failure
from pass_runners import PASS_PEERS
from passes import Pass, parse_case
from race import describe
from results import add_write_option, commit, cpu_name
from runners import THREADS, peers_for
from scoreboard_cases import as_allocated, cases_for
from scoreboard_plot import plot
from scoreboard_report import TARGET, Board
from verdicts import PEER_NAMES, Result

TURN_SECONDS = 0.02
# After this long, a series of rounds ends early.
SERIES_SECONDS = 4
# A case under each of these speeds gets so many times its first rounds again. The first is above 1,
# so that a lucky start is examined as well as an unlucky one.
MORE_ROUNDS = ((1.1, 1), (1.0, 2))


def chosen(subjects: list[str], cases: list[Case | Pass]) -> list[Case | Pass]:
    found = []
    for subject in subjects:
        try:
            found.append(as_allocated(parse_case(subject)))
        except ValueError:
            if not (matches := [case for case in cases if subject in str(case)]):
                raise ValueError(f"{subject!r} is neither a case nor part of one") from None
            found += matches
    return list(dict.fromkeys(found))


def race(contest: Contest, board: Board, case: Any, skipped: set[str]) -> Result[Any]:
    """A peer that has run before and now fails is recorded, and the case goes on without it."""
    peers = list(PASS_PEERS) if isinstance(case, Pass) else peers_for(case)
    try:
        result = contest.run(
            case, ["cliffless", *(x for x in peers if x not in skipped), "control"]
        )
        for speed, times in MORE_ROUNDS:
            if result.speedup < speed:
                contest.add_rounds(result, times * contest.rounds)
    except Failure as failure:
        name = failure.name
        if name not in PEER_NAMES or not any(name in r.rounds for r in board.results):
            raise
        contest.dismiss(name)
        board.failures.append(f"{name} on `{case}`")
        return race(contest, board, case, skipped | {name})
    return result


def race_all(cases: list[Case | Pass], arguments: argparse.Namespace) -> Board:
    board = Board(cpu_name(), THREADS, arguments.seed, commit())
    start = time.monotonic()
    with contextlib.closing(Contest(arguments.rounds, SERIES_SECONDS, TURN_SECONDS)) as contest:
        for number, case in enumerate(cases, 1):
            board.results.append(race(contest, board, case, arguments.skip))
            board.whole = number == len(cases) and not is_partial(arguments)
            progress = f"{number:3}/{len(cases)} {time.monotonic() - start:4.0f} s"
            print(progress, describe(board.results[-1], 52), flush=True)
            if arguments.json:
                arguments.json.write_text(board.to_json())
    print()
    return board


def is_partial(arguments: argparse.Namespace) -> bool:
    return bool(arguments.cases or arguments.behind or arguments.skip or arguments.every > 1)


def positive(text: str) -> int:
    if int(text) < 1:
        raise argparse.ArgumentTypeError("it must be at least 1")
    return int(text)


def peer_names(text: str) -> set[str]:
    names = set(filter(None, text.split(",")))
    if unknown := names - PEER_NAMES:
        raise argparse.ArgumentTypeError(f"there is no peer {unknown.pop()!r}")
    return names


def saved_board(path: str) -> Board:
    try:
        return Board.from_json(Path(path).read_text())
    except (OSError, ValueError) as error:
        raise argparse.ArgumentTypeError(f"{path}: {error}") from error


def make_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    add = parser.add_argument
    add("cases", nargs="*", help="cases, or parts of their words (default: all)")
    add("--seed", type=int, default=1, help="draws the random shapes (default: 1)")
    add("--behind", type=saved_board, metavar="FILE", help="race the cases under 1x in a saved run")
    add("--every", type=positive, default=1, metavar="N", help="race only every Nth case")
    add("--list", action="store_true", help="print the cases, and race none")
    add("--rounds", type=positive, default=4, help="a close case gets up to four times as many")
    add("--skip", type=peer_names, default="", help="peers to leave out, with commas between")
    add("--json", type=Path, metavar="FILE", help="for every round's time; saved after each case")
    add("--read", type=saved_board, metavar="FILE", help="sum up a saved run, and race nothing")
    add("--plot", type=Path, metavar="FILE", help="for an SVG picture of every case's speed")
    add_write_option(parser)
    return parser


def main(words: list[str] | None = None) -> int:
    parser = make_parser()
    arguments = parser.parse_args(words)
    if arguments.read and (is_partial(arguments) or arguments.json):
        parser.error("--read races nothing, so it goes only with --write and --plot")
    if arguments.write and (is_partial(arguments) or (arguments.read and not arguments.read.whole)):
        parser.error("--write needs a whole run: every case, against every peer")
    if arguments.json and not arguments.json.parent.is_dir():
        parser.error(f"there is no folder {arguments.json.parent}")
    cases = cases_for(arguments.seed)
    if arguments.behind:
        cases = [result.case for result in arguments.behind.contested if result.speedup < 1]
    try:
        cases = (chosen(arguments.cases, cases) if arguments.cases else cases)[:: arguments.every]
    except ValueError as error:
        parser.error(str(error))
    if arguments.list:
        print(*cases, sep="\n")
        return 0
    if not cases:
        print("No case was behind.")
        return 0

    board = arguments.read or race_all(cases, arguments)
    print(f"{board.title}\n\n{board.summary()}", end="")
    if arguments.write:
        arguments.write.write_text(board.written_in(arguments.write.read_text()))
    if arguments.plot:
        arguments.plot.write_text(plot(board))
    return int(bool(board.under(TARGET)) or not board.contested)


if __name__ == "__main__":
    sys.exit(main())
