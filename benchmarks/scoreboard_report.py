"""One run of the scoreboard: its summary, its JSON, and its rows in docs/performance.md."""

import dataclasses
import json
import statistics
from dataclasses import dataclass, field
from typing import Any

from cases import COMPLEX
from passes import Pass, parse_case
from results import Row, with_rows
from verdicts import Result, Verdict

TARGET = 0.97
WORST = 10


def is_under(result: Result[Any], speed: float) -> bool:
    """By more than the control differs from cliffless."""
    return Verdict("", result.speedup, speed, result.noise).word == "MISSED"


def kind_of(case: Any) -> str:
    if isinstance(case, Pass):
        return "conversion" if case.axis is None else "softmax"
    if case.quantized:
        return "quantized, not packed" if case.unpacked else "quantized, packed"
    if case.type in COMPLEX:
        return "complex"
    return "f32 and f64" if case.type in ("f32", "f64") else "bf16 and f16"


def mean_of(results: list[Result[Any]]) -> float:
    return statistics.geometric_mean(result.speedup for result in results)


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
    def by_kind(self) -> dict[str, list[Result[Any]]]:
        """The kind with the greatest gain first, and in each the slowest case first."""
        kinds: dict[str, list[Result[Any]]] = {}
        for result in self.contested:
            kinds.setdefault(kind_of(result.case), []).append(result)
        return dict(sorted(kinds.items(), key=lambda item: -mean_of(item[1])))

    def written_in(self, page: str) -> str:
        count = len(self.contested)
        rows = [
            Row(f"all {count} cases, geometric mean", f"{mean_of(self.contested):.2f}"),
            Row(f"cases under {TARGET} by more than the noise", str(len(self.under(TARGET))), "0"),
        ]
        for kind, own in self.by_kind.items():
            worst = row(own[0])[0]
            figure = f"{kind}: mean of {len(own)}; worst, {worst}"
            rows.append(Row(figure, f"{mean_of(own):.2f}; {own[0].speedup:.2f}"))
        return with_rows(page, self.cpu, f"scoreboard, seed {self.seed}", self.commit, rows)

    @property
    def title(self) -> str:
        return f"### {self.cpu}, seed {self.seed}"

    def summary(self) -> str:
        """In Markdown, which also reads well in a terminal."""
        results = self.contested
        if not results:
            return "No peer ran any of the cases.\n"
        behind = len(self.under(1))
        mean = mean_of(results)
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
