"""The results, in at most 20 lines."""

import itertools
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field

from processes import Job

LINES = 20
COLUMNS = 200


@dataclass
class Result:
    name: str
    jobs: Sequence[Job] = field(default_factory=list)
    seconds: float = 0
    #: Why it did not run, or did not run to its end.
    hindrance: str = ""

    def is_unfinished(self) -> bool:
        return any(job.state in ("stopped", "not started") for job in self.jobs)

    def verdict(self) -> str:
        states = {job.state for job in self.jobs}
        if "failed" in states:
            return "FAILED"
        if self.is_unfinished():
            return "STOPPED"
        return "passed" if "passed" in states and not self.hindrance else "NOT RUN"

    def row(self) -> str:
        counts = [f"{n} {state}" for state, n in Counter(job.state for job in self.jobs).items()]
        remarks = ", ".join(filter(None, [*counts, self.hindrance])) or "no test matches"
        return f"{self.name:<12}{self.verdict():<8}{self.seconds:4.0f} s  {remarks}"

    def details(self) -> list[str]:
        failed = [f"{job.name}: {job.cause()}" for job in self.jobs if job.state == "failed"]
        return failed + [f"{job.name} was stopped" for job in self.jobs if job.state == "stopped"]


def summary(heading: str, results: Sequence[Result], footing: str) -> str:
    """Under each row come its failures. The rows take turns at the lines that are left."""
    turns = itertools.zip_longest(*([(r.name, line) for line in r.details()] for r in results))
    shown = [detail for turn in turns for detail in turn if detail][: LINES - 2 - len(results)]
    lines = [heading]
    for result in results:
        lines += [result.row(), *(f"  {line}" for name, line in shown if name == result.name)]
    return "\n".join([*(line[:COLUMNS] for line in lines), footing])
