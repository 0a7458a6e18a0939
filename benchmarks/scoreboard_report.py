"""One run of the scoreboard: its summary, its JSON, and its entry in docs/performance.md."""

import dataclasses
import json
import re
import statistics
from dataclasses import dataclass, field
from typing import Any

from passes import parse_case
from verdicts import Result, Verdict

TARGET = 0.97
WORST = 10
BEGIN, END = "<!-- scoreboard -->", "<!-- /scoreboard -->"


def is_under(result: Result[Any], speed: float) -> bool:
    """By more than the control differs from cliffless."""
    return Verdict("", result.speedup, speed, result.noise).word == "MISSED"


@dataclass
class Board:
    cpu: str
    threads: int
    seed: int
    commit: str
    # Whether every case of the seed has been raced against every peer.
    whole: bool = False
    # "PEER on CASE", for each case that went on without a peer that crashed or was wrong.
    failures: list[str] = field(default_factory=list)
    results: list[Result[Any]] = field(default_factory=list)

    def to_json(self) -> str:
        """The format of race.py, with one more key."""
        about = {name: value for name, value in vars(self).items() if name != "results"}
        seconds = {str(result.case): result.rounds for result in self.results}
        return json.dumps({"version": 1, "seconds": seconds, "scoreboard": about})

    @staticmethod
    def from_json(text: str) -> "Board":
        try:
            saved = json.loads(text)
            if saved["version"] != 1:
                raise ValueError(f"version {saved['version']} is not known")
            results: list[Result[Any]] = []
            for word, rounds in saved["seconds"].items():
                case: Any = parse_case(word)
                results.append(Result(case, rounds))
            return Board(**saved["scoreboard"], results=results)
        except (KeyError, TypeError, json.JSONDecodeError) as error:
            raise ValueError("it is not a file from scoreboard.py --json") from error

    @property
    def contested(self) -> list[Result[Any]]:
        """Those that some peer ran, slowest first."""
        return sorted((r for r in self.results if r.best_peer), key=lambda r: r.speedup)

    def under(self, speed: float) -> list[Result[Any]]:
        return [result for result in self.contested if is_under(result, speed)]

    @property
    def title(self) -> str:
        return f"### {self.cpu}, seed {self.seed}"

    def summary(self) -> str:
        """In Markdown, which also reads well in a terminal."""
        results = self.contested
        if not results:
            return "No peer ran any of the cases.\n"
        behind = len(self.under(1))
        mean = statistics.geometric_mean(result.speedup for result in results)
        noise = statistics.median(result.noise for result in results)
        lines = [
            f"Commit {self.commit}, {self.threads} threads, {len(results)} cases.",
            "",
            f"- Behind the best peer by more than the control's noise: {behind}"
            f" ({behind / len(results):.0%}).",
            f"- Under {TARGET}x by more than that noise: {len(self.under(TARGET))}, against a"
            f" target of none. Without the allowance: {sum(r.speedup < TARGET for r in results)}.",
            f"- Geometric mean: {mean:.2f}x. Median noise: {noise:.1%}.",
            *(f"- No peer ran `{r.case}`." for r in self.results if not r.best_peer),
            *(f"- Failed, and left out of that case: {failure}." for failure in self.failures),
            "",
            *table([["Worst cases", "Speed", "Best peer", "Noise"], *map(row, results[:WORST])]),
        ]
        return "\n".join(lines) + "\n"


def row(result: Result[Any]) -> list[str]:
    word = dataclasses.replace(result.case, offset=0)  # It is the same in every case.
    return [f"`{word}`", f"{result.speedup:.2f}x", result.best_peer, f"{result.noise:.0%}"]


def table(rows: list[list[str]]) -> list[str]:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    ruled = [rows[0], ["-" * width for width in widths], *rows[1:]]
    return ["| " + " | ".join(map(str.ljust, cells, widths)) + " |" for cells in ruled]


def split_page(page: str) -> tuple[str, str, str]:
    """What is before the markers, between them, and after them."""
    parts = re.split(f"^({BEGIN}|{END})$", page, flags=re.MULTILINE)
    if parts[1::2] != [BEGIN, END]:
        raise ValueError(f"it needs one line {BEGIN} and, after it, one line {END}")
    return parts[0], parts[2], parts[4]


def with_entry(page: str, board: Board) -> str:
    """The page with this board's entry in place of that for the same CPU and seed, or else last."""
    before, between, after = split_page(page)
    entries = [text.strip() for text in re.split("^(?=### )", between, flags=re.MULTILINE)]
    by_title = {entry.splitlines()[0]: entry for entry in entries if entry}
    by_title[board.title] = f"{board.title}\n\n{board.summary().strip()}"
    return "\n\n".join([before + BEGIN, *by_title.values(), END + after])
