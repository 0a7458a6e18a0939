"""benchmarks/scoreboard.py, with made-up times in place of the peers."""

import json
import sys
from collections import Counter
from pathlib import Path
from xml.etree import ElementTree

import gguf
import numpy as np
import pytest

sys.path.append(str(Path(__file__).parents[2] / "benchmarks"))

import contest
import race
import scoreboard
from cases import BEYOND_CACHE, SCALES_AT, Case
from passes import Pass, parse_case
from results import BEGIN, END
from scoreboard_cases import DENSE_TYPES, cases_for, random_cases, real_cases
from scoreboard_plot import plot
from scoreboard_report import Board
from verdicts import Result, Verdict

PAGE = f"# Title\n\nBefore.\n\n{BEGIN}\n{END}\n\n### After\n"


def result(size, speedup, control=1.0):
    rounds = {"cliffless": [1.0], "mkl": [speedup], "blis": [9.0], "control": [control]}
    return Result(Case("f32", size, size, size, offset=16), rounds)


def board(*results, cpu="A", seed=1, commit="abc1234", whole=True):
    return Board(cpu, 2, seed, commit, whole, results=list(results))


@pytest.mark.parametrize("seed", range(1, 9))
def test_a_seed_draws_every_kind_of_case(seed):
    cases = cases_for(seed)
    assert 190 <= len(cases) <= 210
    assert [parse_case(str(case)) for case in cases] == cases
    assert {case.offset for case in cases} == {16}
    products = [case for case in random_cases(seed) if isinstance(case, Case)]
    for type in DENSE_TYPES:
        own = [case for case in products if case.type == type and case.op == "matmul"]
        assert {case.transposed for case in own} == {False, True}
        assert len({(case.m == 1, case.n == 1) for case in own}) == 4
        assert any(case.batch > 1 for case in own)
    linears = [case for case in products if case.op == "linear"]
    assert len({(case.quantized, case.unpacked) for case in linears}) == 4
    assert {case.type for case in linears} >= set(SCALES_AT)
    for case in linears:
        if case.quantized:
            block, _ = gguf.GGML_QUANT_SIZES[gguf.GGMLQuantizationType[case.type.upper()]]
            assert case.k % block == 0
        assert case.copies * case.weight_bytes >= BEYOND_CACHE
    passes = [case for case in random_cases(seed) if isinstance(case, Pass)]
    assert len({(case.axis is None, case.options) for case in passes}) == 3


def test_a_seed_changes_only_the_random_shapes():
    assert cases_for(1) == cases_for(1)
    assert set(cases_for(1)) & set(cases_for(2)) == set(real_cases())


def test_the_cases_of_the_suites_read_back():
    for suite in race.SUITES.values():
        assert [race.suite_for(str(case)).cases[0] for case in suite.cases] == suite.cases


@pytest.mark.parametrize("offset", [0, 16])
def test_operands_start_at_the_offset(offset):
    product = Case("c64", 3, 5, 7, offset=offset)
    ((x, y),) = Pass("f32", "bf16", (5, 3), options=("t",), offset=offset).operands()
    a, (b,) = product.a(), product.stored_b()
    assert {each.ctypes.data % 64 for each in (a, b, product.c(), x, y)} == {offset}
    assert product.check(a @ b)
    assert not product.check(a.conj() @ b)


def test_copies_of_weights_are_equal_and_apart(monkeypatch):
    monkeypatch.setattr("cases.BEYOND_CACHE", 3 << 20)
    first, *others = Case("q8_0", 40, 1000, 1024, cold=True, offset=16).stored_b()
    assert len(others) == 2
    for copy in others:
        assert copy.ctypes.data % 64 == 16
        assert not np.shares_memory(first, copy)
        np.testing.assert_array_equal(first, copy)


def test_the_summary_counts_only_what_exceeds_the_noise():
    alone = Result(Case("f16", 5, 5, 5), {"cliffless": [1.0], "control": [1.0]})
    text = board(
        result(1, 2.0), result(2, 0.98), result(3, 0.9, 1.2), result(4, 0.5), alone
    ).summary()
    assert "Commit abc1234, 2 threads, 4 cases" in text
    assert "control's noise: 2 (50%)" in text
    assert "that noise: 1, against a target of none. Without the allowance: 2." in text
    assert "Geometric mean: 0.97x" in text
    assert "No peer ran `matmul:f16:5x5x5`" in text


def test_the_summary_lists_the_ten_worst():
    text = board(*(result(size, 2 - size / 10) for size in range(1, 14))).summary()
    rows = [line.replace("|", " ").split() for line in text.splitlines() if line.startswith("| `")]
    assert rows[0] == ["`matmul:f32:13x13x13`", "0.70x", "mkl", "0%"]
    assert [row[1] for row in rows] == [f"{tenths / 10:.2f}x" for tenths in range(7, 17)]


def test_an_entry_replaces_only_that_of_its_cpu_and_seed():
    boards = [
        board(result(1, 1), cpu=cpu, seed=seed) for cpu, seed in (("A", 1), ("A", 10), ("B", 1))
    ]
    page = PAGE
    for each in boards:
        page = each.written_in(page)
    assert page.startswith(f"# Title\n\nBefore.\n\n{BEGIN}\n\n### A\n\n| Benchmark |")
    assert (page.count("### A\n"), page.count("### B")) == (1, 1)
    assert page.endswith(f"|\n\n{END}\n\n### After\n")
    assert page.count("abc1234") == 3 * 3
    newer = board(result(1, 1), commit="fedcba9")
    assert newer.written_in(page) == page.replace("abc1234", "fedcba9", 3)


def test_the_page_and_the_plot_give_each_kinds_mean():
    run = board(result(1, 8.0), result(2, 0.5), cpu="<A>")
    assert "f32 and f64: mean of 2; worst, `matmul:f32:2x2x2` | 2.00; 0.50 |" in run.written_in(
        PAGE
    )
    picture = ElementTree.fromstring(plot(run))
    assert {"f32 and f64", "2.0x"} < set(picture.itertext())
    slow, fast = (dot.attrib for dot in picture.findall("{*}circle"))
    assert float(slow["cx"]) < float(fast["cx"])
    assert slow["fill"] != fast["fill"]


def test_a_verdicts_row_marks_a_miss_and_a_tie():
    rows = [Verdict("worst: matmul:f32:8", 0.9, 1, noise).row() for noise in (0, 0.2)]
    assert rows == [
        ("worst: `matmul:f32:8`", text, "1.00") for text in ("**0.90**", "0.90 (a tie)")
    ]


@pytest.mark.parametrize("page", ["", f"{BEGIN}\n", f"{END}\n{BEGIN}\n", PAGE + PAGE])
def test_a_page_needs_its_markers(page):
    with pytest.raises(ValueError, match="needs one line"):
        board(result(1, 1)).written_in(page)


@pytest.fixture
def times(monkeypatch, tmp_path):
    """Seconds by contestant and case, or None for a failure. Otherwise ours are 1, and peers' 2."""
    given = {}

    class Scripted:
        def __init__(self, name, *_):
            self.name = name

        def ask(self, line=""):
            self.word = line.removesuffix(":offset=16") or self.word
            usual = 1e-3 if self.name in ("cliffless", "control") else 2e-3
            if (seconds := given.get((self.name, self.word), usual)) is None:
                raise contest.Failure(self.name)
            return seconds

    monkeypatch.setattr(contest, "Contestant", Scripted)
    monkeypatch.setattr(contest.Contest, "dismiss", lambda self, name: self.contestants.pop(name))
    monkeypatch.chdir(tmp_path)
    Path("page.md").write_text(PAGE)
    return given


def test_a_run_gives_close_cases_more_rounds_and_is_saved(times, capsys):
    times["mkl", "matmul:f32:64x64x64"] = 0.8e-3
    times["ggml", "linear:q4_0:1x4096x4096"] = 1.05e-3
    assert scoreboard.main(["--json", "run.json", "--write", "page.md"]) == 1
    saved, page = json.loads(Path("run.json").read_text()), Path("page.md").read_text()
    assert saved["version"] == 1
    counts = Counter(len(rounds["cliffless"]) for rounds in saved["seconds"].values())
    assert counts == {4: len(cases_for(1)) - 2, 8: 1, 16: 1}
    assert "than the noise | 1 | 0 |" in page

    Path("page.md").write_text(PAGE)
    assert scoreboard.main(["--read", "run.json", "--write", "page.md"]) == 1
    assert Path("page.md").read_text() == page
    capsys.readouterr()
    scoreboard.main(["--behind", "run.json", "--list"])
    assert capsys.readouterr().out == "matmul:f32:64x64x64:offset=16\n"


@pytest.mark.parametrize("file", sorted(Path(__file__).parents[1].glob("released/*/race.json")))
def test_a_run_that_a_release_saved_opens_whole(file):
    board = Board.from_json(file.read_text())
    assert json.loads(board.to_json())["seconds"] == json.loads(file.read_text())["seconds"]
    assert [each.speedup for each in board.results] == pytest.approx([3, 3])


def test_a_peer_that_fails_is_reported_and_comes_back(times, capsys):
    words = [f"matmul:f32:{size}x2x2" for size in (2, 3, 4)]
    times["blis", words[1]] = None
    assert scoreboard.main([*words, "--json", "run.json"]) == 0
    assert f"blis on `{words[1]}:offset=16`" in capsys.readouterr().out
    saved = Board.from_json(Path("run.json").read_text())
    assert ["blis" in each.rounds for each in saved.results] == [True, False, True]
    assert not saved.whole


@pytest.mark.parametrize(("name", "size"), [("blis", 2), ("cliffless", 3), ("control", 3)])
def test_a_missing_peer_or_our_own_failure_ends_the_run(times, name, size):
    times[name, f"matmul:f32:{size}x2x2"] = None
    with pytest.raises(SystemExit, match=f"{name} failed"):
        scoreboard.main(["matmul:f32:2x2x2", "matmul:f32:3x2x2"])


@pytest.mark.usefixtures("times")
@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("softmax: --write page.md", "whole run"),
        ("--skip jax --write page.md", "whole run"),
        ("--read part.json --write page.md", "whole run"),
        ("--write part.json", "needs one line"),
        ("--read page.md", "not a file from"),
        ("--skip nobody", "no peer 'nobody'"),
        ("--rounds 0", "at least 1"),
        ("--json nowhere/run.json", "no folder"),
        ("q9_9", "neither a case nor part of one"),
    ],
)
def test_bad_arguments_are_refused(words, message, capsys):
    Path("part.json").write_text(board(result(1, 1), whole=False).to_json())
    with pytest.raises(SystemExit):
        scoreboard.main(words.split())
    assert message in capsys.readouterr().err
    assert Path("page.md").read_text() == PAGE
