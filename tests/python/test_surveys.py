"""sweep, compare and stress. survey_test.cpp has the tests of their judgement."""

import json
import subprocess
from html.parser import HTMLParser
from pathlib import Path

import numpy as np
import pytest

# Right, and a hundred times too slow at one size.
CBLAS = """
#define GEMM(name, T)                                                                   \\
  extern "C" void name(int, int ta, int tb, int m, int n, int k, T, const T* a, int lda, \\
                       const T* b, int ldb, T, volatile T* c, int ldc) {                \\
    for (int at = 0; at < m * n * (m == 20 ? 100 : 1); ++at) {                          \\
      const int i = at / n % m, j = at % n;                                             \\
      T sum = 0;                                                                        \\
      for (int p = 0; p < k; ++p)                                                       \\
        sum += a[ta == 111 ? i * lda + p : p * lda + i] *                               \\
               b[tb == 111 ? p * ldb + j : j * ldb + p];                                \\
      c[i * ldc + j] = sum;                                                             \\
    }                                                                                   \\
  }
GEMM(cblas_sgemm, float)
GEMM(cblas_dgemm, double)
"""


class Page(HTMLParser):
    def __init__(self, text):
        super().__init__()
        self.tags, self.text = [], ""
        self.feed(text)

    def handle_starttag(self, tag, attrs):
        self.tags.append((tag, dict(attrs)))

    def handle_data(self, data):
        self.text += data


def sweep(build, *arguments):
    """Our survey, whatever cliffs it has."""
    done = subprocess.run(
        [build / "cliffless", "sweep", *arguments, "--json"], capture_output=True, text=True
    )
    (survey,) = json.loads(done.stdout)
    kinds = [finding["kind"] for series in survey["series"] for finding in series["findings"]]
    assert survey["cliffs"] == kinds.count("cliff")
    assert survey["vector_steps"] == kinds.count("vector_step")
    assert done.returncode == (survey["cliffs"] > 0)
    return survey


def test_sweep_takes_an_offset(build):
    (series,) = sweep(build, "softmax:f32:16,17", "--offset", "16")["series"]
    assert [point["offset"] for point in series["points"]] == [16, 16]


def test_sweep_times_changing_shapes_beside_repeated_ones(build):
    word = "matmul:f32:1x64x1..20+1:batch=8"
    (series,) = sweep(build, word, "--changing")["series"]
    assert [(p["problem"], p["shapes"], p["repeated"]) for p in series["points"]] == [
        ("matmul:f32:1x64x20:batch=8", word, repeated) for repeated in (True, False)
    ]
    assert all(point["seconds"] > 0 for point in series["points"])


def test_sweep_tries_orders_of_many_axes(build):
    titles = [series["title"] for series in sweep(build, "alignments", "--quick")["series"]]
    assert any("order=" in title for title in titles)


def test_sweep_has_alignments_views_and_shapes(build):
    survey = sweep(build, "softmax", "shapes", "--quick")
    points = [point for series in survey["series"] for point in series["points"]]
    assert {point["offset"] for point in points} == {0, 1, 16}
    assert any(":sx=" in point["problem"] for point in points)
    assert any("shapes" in point for point in points)


def test_sweep_finds_a_peers_cliff_and_reports_it(build, tmp_path):
    library = tmp_path / "<img src=x>&.so"
    subprocess.run(
        ["c++", "-xc++", "-shared", "-fPIC", "-", "-o", library], input=CBLAS, text=True, check=True
    )
    command = [build / "cliffless", "sweep", "matmul:f32:19..21+1", "--against", library, "--json"]
    done = subprocess.run(
        [*command, "--report", tmp_path / "r.html"], capture_output=True, text=True
    )
    ours, theirs = json.loads(done.stdout)
    assert done.returncode == (ours["cliffs"] > 0)
    assert ours["problems"] == theirs["problems"] == 3
    assert {finding["slow"] for finding in theirs["series"][0]["findings"]} == {1}
    assert {finding["kind"] for finding in theirs["series"][0]["findings"]} == {"cliff"}

    page = Page((tmp_path / "r.html").read_text())
    assert library.name in page.text
    assert "Roofline" in page.text
    assert [tag for tag, _ in page.tags].count("svg") == 2
    assert any(tag == "circle" and "stroke" in attrs for tag, attrs in page.tags)
    assert not any("src" in attrs or "href" in attrs for _, attrs in page.tags)


def results(seed, slower=1.0, correct=True):
    rng = np.random.default_rng(seed)
    return [
        {
            "version": 1,
            "problem": word,
            "threads": 2,
            "correct": correct,
            "seconds": scale,
            "samples": list(scale * rng.lognormal(0, 0.03, 100)),
        }
        for word, scale in (("matmul:f32:8x8x8", 1e-6), ("matmul:f32:9x9x9", 2e-6 * slower))
    ]


@pytest.mark.parametrize(
    ("changes", "verdict", "status"),
    [
        ({}, "no sure change", 0),
        ({"slower": 1.1}, "slower", 1),
        ({"slower": 0.9}, "faster", 0),
        ({"correct": False}, "wrong", 1),
    ],
)
def test_compare(cli, tmp_path, changes, verdict, status):
    old, new = tmp_path / "old.json", tmp_path / "new.json"
    old.write_bytes(json.dumps(results(0), indent=4).replace("\n", "\r\n").encode("utf-8-sig"))
    new.write_text(json.dumps(results(1, **changes)))
    _, result = json.loads(cli("compare", old, new, "--json", status=status).stdout)
    assert result["verdict"] == verdict
    assert result["low"] < changes.get("slower", 1) < result["high"]
    assert verdict in cli("compare", old, new, status=status).stdout


def test_compare_reads_folders_of_what_bench_prints(cli, tmp_path):
    text = cli("bench", "matmul:f32:8,9", "--json", "--time", "0.001").stdout
    (tmp_path / "runs").mkdir()
    for name in ("runs/1.json", "runs/2.json"):
        (tmp_path / name).write_text(text)
    (tmp_path / "new.json").write_text(json.dumps(json.loads(text)[:1]))
    rows = json.loads(cli("compare", tmp_path / "runs", tmp_path / "new.json", "--json").stdout)
    assert [row["verdict"] for row in rows] == ["no sure change", "removed"]


def test_compare_keeps_offsets_apart(cli, tmp_path):
    old, new = tmp_path / "old.json", tmp_path / "new.json"
    old.write_text(json.dumps(results(0)))
    aligned, misaligned = results(0)
    new.write_text(json.dumps([aligned | {"offset": 0}, misaligned | {"offset": 16}]))
    rows = json.loads(cli("compare", old, new, "--json").stdout)
    assert [row["verdict"] for row in rows] == ["no sure change", "removed", "added"]
    assert rows[2]["problem"].endswith("--offset 16")


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("[", "not JSON"),
        ("{}", "not the list"),
        ("[]", "no results"),
        ('[{"version": 2}]', "version is 2"),
        ('[{"problem": "a"}]', "seconds"),
        ('[{"problem": "a", "seconds": 1}]', "in common"),
    ],
)
def test_compare_names_a_bad_file(cli, tmp_path, text, cause):
    (tmp_path / "old.json").write_text(json.dumps(results(0)))
    (tmp_path / "new.json").write_text(text)
    error = cli("compare", tmp_path / "old.json", tmp_path / "new.json", status=2).stderr
    assert cause in error
    assert "new.json" in error


def test_stress(cli):
    result = json.loads(cli("stress", "matmul:f64:100", "--duration", "200ms", "--json").stdout)
    assert result["wrong"] == 0
    assert result["results"] == sum(each["results"] for each in result["intervals"]) > 0
    assert all(each["fraction_of_limit"] > 0 for each in result["intervals"])


@pytest.mark.parametrize("package", ["numpy", "scipy"])
def test_sweep_takes_the_openblas_of_a_wheel(build, package):
    (library,) = Path(np.__file__).parents[1].glob(f"{package}.libs/lib*openblas*")
    command = [build / "cliffless", "sweep", "matmul:f64:20,21", "--against", library, "--json"]
    _, theirs = json.loads(subprocess.run(command, stdout=subprocess.PIPE).stdout)
    assert (theirs["library"], theirs["problems"]) == (library.name, 2)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["sweep", "--against", "/absent/libblas.so"], "libblas.so"),
        (["sweep", "--against", "libm.so.6"], "no cblas_sgemm"),
        (["sweep", "--report", "/absent/r.html"], "cannot write"),
        (["sweep", "gemm"], "gemm"),
        (["sweep", "--changing"], "--changing is for problems"),
        (["sweep", "views", "--offset", "16"], "--offset is for problems"),
        (["sweep", "matmul:f32:8,9", "--offset", "0,16"], "one offset"),
        (["sweep", "matmul:f32:8", "--changing"], "one problem"),
        (["sweep", "matmul:f32,f16:8", "--changing"], "only sizes may change"),
        (["sweep", "linear:f32:1x8,9x8", "--changing"], "packed weights"),
        (["stress", "softmax:f32:9"], "a product"),
        (["stress", "--duration", "10x"], "--duration"),
        (["tune", "--budget", "0s"], "--budget"),
        (["tune", "absent.gguf"], "absent.gguf"),
    ],
)
def test_bad_input_is_named_before_anything_runs(cli, arguments, cause):
    done = cli(*arguments, status=2)
    assert cause in done.stderr
    assert done.stdout == ""
