import contextlib
import json
import os
import pty
import subprocess

import numpy as np
import pytest
from ml_dtypes import bfloat16
from safetensors.numpy import save_file

QUICK = ("--time", "0.001")


def test_bench_counts_eight_operations_for_a_complex_term_and_says_so(cli):
    (result,) = json.loads(
        cli("bench", "matmul:c64:20x30x40:conj=a", "--json", "--time", "0.01").stdout
    )
    assert result["correct"]
    assert result["gflops"] * 1e9 * result["seconds"] == pytest.approx(8 * 20 * 30 * 40)
    assert "8MNK" in cli("bench", "matmul:c128:9", "--time", "0.01").stdout


def test_info(cli):
    info = json.loads(cli("info", "--json", CLIFFLESS_MAX_ISA="scalar").stdout)
    assert info["isa"] == "scalar"
    assert {k["name"].split(".")[0] for k in info["kernels"] if k["available"]} == {"scalar"}
    assert all(limit > 0 for limit in info["limits"].values())
    assert "GFLOP/s" in cli("info").stdout


def test_explain_gives_the_plan_and_why_others_lost(cli):
    word = "matmul:bf16:1x4096x4096:nt"
    (result,) = json.loads(cli("explain", word, "--json").stdout)
    (winner,) = (k for k in result["kernels"] if k["verdict"] == "chosen")
    assert winner["plan"] == result["plan"]
    assert winner["name"].endswith(".dot")
    brief, whole = (cli("explain", word, *more).stdout for more in ([], ["--all"]))
    assert "not contiguous" in whole
    listed = [line.split()[0] for line in brief.split("verdict\n")[1].splitlines()[:-1]]
    assert listed == [k["name"] for k in result["kernels"] if k["contends"]]
    assert winner["name"] in listed
    assert len(listed) < 10
    assert f"{len(result['kernels']) - len(listed)} more could not be chosen" in brief


def test_lists_and_ranges(cli):
    def problems(word):
        return [r["problem"] for r in json.loads(cli("explain", word, "--json").stdout)]

    assert problems("matmul:bf16,f16,f32:1..32768x4096x4096") == [
        f"matmul:{dtype}:{2**power}x4096x4096"
        for dtype in ("bf16", "f16", "f32")
        for power in range(16)
    ]
    assert problems("matmul:f32:3,10..30+10") == [
        f"matmul:f32:{n}x{n}x{n}" for n in (3, 10, 20, 30)
    ]
    assert problems("linear:f16:2x3x4:x=f32,bf16") == [
        "linear:f16:2x3x4",
        "linear:f16:2x3x4:x=bf16",
    ]


def test_bench_json(cli):
    results = json.loads(
        cli(
            "bench", "matmul:f32:60x70x80", "linear:bf16:2x64x64", "-t", "1,2", "--json", *QUICK
        ).stdout
    )
    assert [r["threads"] for r in results] == [1, 2, 1, 2]
    assert all(
        r["correct"] is True and r["version"] == 1 and r["fraction_of_limit"] > 0 for r in results
    )
    first = results[0]
    assert first["gflops"] == pytest.approx(2 * 60 * 70 * 80 / first["seconds"] / 1e9)
    assert first["gbps"] == pytest.approx(
        4 * (60 * 70 + 70 * 80 + 60 * 80) / first["seconds"] / 1e9
    )


def test_bench_names_the_limit_that_binds(cli):
    words = ("matmul:f32:1x512x512", "convert:f32:f16:539140", "softmax:f32:99x99:inplace")
    product, *others = json.loads(cli("bench", *words, "--json", *QUICK).stdout)
    assert product["bound_by"] in ("FMA", "read")
    assert [r["bound_by"] for r in others] == ["copy", "copy"]
    _, heading, row = cli("bench", words[1], *QUICK).stdout.splitlines()
    assert row.index("copy") == heading.index("bound")


def test_bench_takes_offsets_from_a_cache_line(cli):
    word = "convert:f32:bf16:70x90:t"
    results = json.loads(cli("bench", word, "--offset", "0,16,1", "--json", *QUICK).stdout)
    assert [(r["offset"], r["correct"]) for r in results] == [(0, True), (16, True), (1, True)]
    assert f"{word} --offset 16" in cli("bench", word, "--offset", "16", "--cold", *QUICK).stdout


def test_bench_table_with_a_forced_plan_and_cold_caches(cli):
    done = cli("bench", "matmul:f16:4x300x300", "--plan", "scalar.stream", "--cold", *QUICK)
    title, heading, row = done.stdout.splitlines()
    assert "cold" in title
    assert heading.split()[2:7] == ["time", "spread", "GFLOP/s", "GB/s", "limit"]
    assert row.split()[-2:] == ["ok", "scalar.stream"]
    assert done.stderr == ""


def test_progress_shows_on_a_terminal(build):
    reader, terminal = pty.openpty()
    command = [build / "cliffless", "bench", "matmul:f32:8,9", "--json", *QUICK]
    done = subprocess.run(command, stdout=subprocess.PIPE, stderr=terminal, check=True)
    os.close(terminal)
    shown = b""
    with contextlib.suppress(OSError):
        while more := os.read(reader, 4096):
            shown += more
    os.close(reader)
    assert b"[2/2] matmul:f32:9x9x9" in shown
    assert len(json.loads(done.stdout)) == 2


@pytest.fixture
def model(tmp_path):
    def random(*shape):
        return np.random.default_rng(0).normal(size=shape).astype(bfloat16)

    tensors = {f"layers.{i}.up.weight": random(96, 64) for i in range(2)}
    tensors |= {"c_fc.weight": random(64, 40), "c_fc.bias": random(40)}
    tensors |= {"embed_tokens.weight": random(50, 64), "ids\x1b[2J": np.ones((2, 2), np.int64)}
    save_file(tensors, tmp_path / "model.safetensors")
    return tmp_path


def test_bench_runs_every_matrix_of_a_model(cli, model):
    results = json.loads(cli("bench", model, "--json", *QUICK).stdout)
    assert {(r["problem"], r["count"]) for r in results} == {
        (f"linear:bf16:{batch}x{n}x64", count)
        for batch in (1, 512)
        for n, count in ((96, 2), (40, 1), (50, 1))
    }
    assert all(r["correct"] for r in results)
    for batch in (1, 512):
        rows = [r for r in results if r["batch"] == batch]
        total = sum(r["count"] * r["seconds"] for r in rows)
        assert rows[0]["ms_per_token"] == pytest.approx(1e3 * total / batch)


def test_bench_lists_what_it_skipped(cli, model):
    text = cli("bench", model / "model.safetensors", "--unpacked", *QUICK).stdout
    for expected in (
        "4 weight matrices",
        "tied to embed_tokens",
        "c_fc.bias",
        "ms a token",
        r"ids\x1b[2J",
    ):
        assert expected in text


def test_bench_sums_up_many_skipped_tensors(cli, tmp_path):
    vectors = [f"layers.{i}.{name}.bias" for i in range(9) for name in "abcdefg"]
    tensors = {name: np.ones(8, np.float32) for name in vectors}
    save_file(tensors | {"w": np.ones((8, 8), np.float32)}, tmp_path / "model.safetensors")
    brief, whole = (cli("bench", tmp_path, *more, *QUICK).stdout for more in ([], ["--list"]))
    (line,) = (line for line in brief.splitlines() if "bias" in line)
    assert "(63 tensors): layers.*.a.bias, layers.*.b.bias, layers.*.c.bias and others" in line
    assert set(vectors) < set(whole.split())


def test_a_tensors_name_stays_text(cli, tmp_path):
    name = '<b>"{0}%s\\ \x1b]0;x\x07\x9b2J\né'
    path = tmp_path / "m\x1b[2J.safetensors"
    save_file({name: np.ones((8, 8), np.float32), name + "2": np.ones(3, np.int8)}, path)
    as_json = cli("bench", path, "--json", *QUICK)
    assert json.loads(as_json.stdout)
    table = cli("bench", path, *QUICK)
    assert r'<b>"{0}%s\ \x1b]0;x\x07\x9b2J\x0aé' in table.stdout
    for text in (table.stdout, table.stderr, as_json.stdout, as_json.stderr):
        assert text.replace("\n", "").isprintable()


def test_a_built_in_model_needs_no_file(cli):
    results = json.loads(cli("bench", "llama-7b", "--batch", "1", "--json", *QUICK).stdout)
    sizes = ([int(size) for size in r["problem"].split(":")[2].split("x")] for r in results)
    weights = sum(r["count"] * n * k for r, (_, n, k) in zip(results, sizes, strict=True))
    assert weights == 6_607_077_376


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["bench", "matmul:f32:8", "matmul:f33:8"], "'f33'"),
        (["bench", "absent.safetensors"], "absent.safetensors"),
        (["bench", "matmul:f32:9..3"], "not a range"),
        (["bench", "matmul:f32:1..999+1x1..999+1x8"], "more than 100000"),
        (["bench", "matmul:f64:1000000"], "MB"),
        (["bench", "matmul:f32:8:sc=0x1"], "share memory"),
        (["bench", "matmul:bf16:8", "--plan", "direct"], "does not apply"),
        (["bench", "--threads", "0"], "--threads"),
        (["bench", "--offset", "64"], "0 to 63"),
        (["bench", "--offset", "x"], "--offset"),
        (["bench", "llama-7b", "--offset", "16"], "not for a model"),
        (["info", "--device", "cuda:99"], "cuda"),
        (["explain"], "required"),
        (["bnech", "matmul:f32:8"], "did you mean 'bench'?"),
        (["benchmark"], "did you mean 'bench'?"),
        (["Sweep"], "did you mean 'sweep'?"),
        (["plugin"], "did you mean 'plug-in'?"),
        (["matmul:f32:8"], "did you mean 'bench matmul:f32:8'?"),
        (["frobnicate"], "--help lists them"),
        (["run"], "needs a program"),
        (["run", "--"], "needs a program"),
        (["run", "--json", "true"], "no option --json"),
        (["plug-in"], "one folder"),
        (["plug-in", "/absent"], "not a source tree"),
    ],
)
def test_bad_input_is_named_before_anything_runs(cli, arguments, cause):
    done = cli(*arguments, status=2)
    assert cause in done.stderr
    assert done.stdout == ""


def test_bench_gives_elements_a_second(cli):
    words = ["convert:f32:bf16:140x3851", "softmax:bf16:4x16x10x10:axis=1:inplace"]
    results = json.loads(cli("bench", *words, "--json", *QUICK).stdout)
    for result, count in zip(results, (539140, 6400), strict=True):
        assert result["correct"]
        assert result["elements_per_second"] == pytest.approx(count / result["seconds"])
    assert "Gelem/s" in cli("bench", words[0], *QUICK).stdout
