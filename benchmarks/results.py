"""The tables in docs/performance.md. Each CPU has one, and each benchmark some rows in it."""

import argparse
import platform
import re
import subprocess
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

ROOT = Path(__file__).resolve().parents[1]
BEGIN, END = "<!-- results -->", "<!-- /results -->"
HEADINGS = ["Benchmark", "Figure", "Result", "Target", "Commit"]


class Row(NamedTuple):
    figure: str
    result: str
    target: str = ""


def cpu_name() -> str:
    """With the model's number, since virtual machines give many CPUs one name."""
    lines = (line.partition(":") for line in Path("/proc/cpuinfo").read_text().splitlines())
    facts = {key.strip(): " ".join(value.split()) for key, _, value in lines}
    name = facts.get("model name", platform.machine()).replace("(R)", "").replace("(TM)", "")
    keys = ("cpu family", "model", "CPU implementer", "CPU part")
    numbers = [f"{key.split()[-1]} {facts[key]}" for key in keys if key in facts]
    return f"{name} ({', '.join(numbers)})" if numbers else name


def commit() -> str:
    """Changes to the docs do not count, so that writing one result does not mark the next."""

    def git(*arguments: str) -> str:
        return subprocess.run(["git", *arguments], cwd=ROOT, capture_output=True, text=True).stdout

    changed = git("status", "--porcelain", "--untracked-files=no", "--", ".", ":!*.md")
    return (git("rev-parse", "--short", "HEAD").strip() or "unknown") + "-dirty" * bool(changed)


def split_page(page: str) -> tuple[str, str, str]:
    """What is before the markers, between them, and after them."""
    parts = re.split(f"^({BEGIN}|{END})$", page, flags=re.MULTILINE)
    if parts[1::2] != [BEGIN, END]:
        raise ValueError(f"it needs one line {BEGIN} and, after it, one line {END}")
    return parts[0], parts[2], parts[4]


def with_rows(page: str, cpu: str, benchmark: str, commit: str, rows: Iterable[Row]) -> str:
    """The page with these rows in place of the benchmark's old ones for that CPU, or else last."""
    before, between, after = split_page(page)
    tables: dict[str, dict[str, list[str]]] = {}
    for entry in re.split("^### ", between, flags=re.MULTILINE)[1:]:
        title, *lines = filter(None, entry.splitlines())
        for line in lines[2:]:
            tables.setdefault(title, {}).setdefault(line.split("|")[1].strip(), []).append(line)
    tables.setdefault(cpu, {})[benchmark] = [_line([benchmark, *row, commit]) for row in rows]
    top = [_line(HEADINGS), "|---" * len(HEADINGS) + "|"]
    entries = [
        "\n".join([f"### {title}\n", *top, *(line for own in table.values() for line in own)])
        for title, table in tables.items()
    ]
    return "\n\n".join([before + BEGIN, *entries, END + after])


def _line(cells: list[str]) -> str:
    return f"| {' | '.join(cells)} |"


def write(page: Path, benchmark: str, rows: Iterable[Row]) -> None:
    """For this CPU and commit."""
    page.write_text(with_rows(page.read_text(), cpu_name(), benchmark, commit(), rows))


def marked_page(path: str) -> Path:
    try:
        split_page(Path(path).read_text())
    except (OSError, ValueError) as error:
        raise argparse.ArgumentTypeError(f"{path}: {error}") from error
    return Path(path)


def add_write_option(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--write",
        type=marked_page,
        nargs="?",
        const=str(ROOT / "docs/performance.md"),
        metavar="PAGE",
        help="put the results in this CPU's table in docs/performance.md, or in PAGE",
    )
