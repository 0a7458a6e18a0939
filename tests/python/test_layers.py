"""Includes point one way, as docs/architecture.md draws it."""

import re
from pathlib import Path

ROOT = Path(__file__).parents[2]
# A folder may include those of earlier rows, and not its neighbours.
LAYERS = [
    ["core"],
    ["formats", "platform"],
    ["cpu", "gpu", "io"],
    ["plan"],
    ["api"],
    ["measure"],
    ["tune"],
    ["survey", "c"],
]
LEVELS = {folder: level for level, row in enumerate(LAYERS) for folder in row}
BACK_ENDS = ["gpu/cuda", "gpu/opencl"]


def includes(folder):
    for path in (ROOT / folder).rglob("*.[ch]pp"):
        for name in re.findall(r'^#include "(.*)"', path.read_text(), re.MULTILINE):
            yield str(path.relative_to(ROOT / folder)), name


def test_a_folder_includes_only_those_below_it():
    pairs = [(path, name) for path, name in includes("src") if "/" in name]
    assert {path.split("/")[0] for path, _ in pairs} == set(LEVELS)
    for path, name in pairs:
        own, other = path.split("/")[0], name.split("/")[0]
        assert own == other or LEVELS[other] < LEVELS[own], f"{path} includes {name}"


def test_back_ends_are_reached_only_through_their_entry():
    for path, name in includes("src"):
        for folder in BACK_ENDS:
            if name.startswith(folder) and not path.startswith(folder):
                assert not path.startswith(tuple(BACK_ENDS)), f"{path} includes {name}"
                assert name.endswith(("backend.hpp", "families.hpp")), f"{path} includes {name}"


def test_public_headers_include_nothing_private():
    assert not list(includes("include"))
