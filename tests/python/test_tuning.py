"""Tuning records, through the command and the package. No test depends on which plan is fastest."""

import fcntl
import json
import os
import resource
import signal
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from safetensors.numpy import save_file

WORD = "matmul:f32:100x90x300"
# As version 1 of the format has it.
RECORD = {
    "target": "scalar",
    "threads": 2,
    "class": "matmul:f32/n:f32/n:f32/n",
    "bucket": "1x128x96x384",
    "problem": WORD,
    "speedup": 1.5,
}


@pytest.fixture
def cache(tmp_path):
    return tmp_path / "cache"


@pytest.fixture
def env(cache):
    return {
        "CLIFFLESS_CACHE_DIR": str(cache),
        "CLIFFLESS_MAX_ISA": "scalar",
        "CLIFFLESS_NUM_THREADS": "2",
    }


@pytest.fixture
def record(cli, cache, env):
    """Makes a record for this device, with a plan that the cost model would never choose."""
    cli("tune", WORD, "--budget", "1ms", **env)
    (own,) = json.loads((cache / "tuning.json").read_text())["records"]
    assert own | {"speedup": 1.5} == own | RECORD
    (cache / "tuning.json").unlink()
    return lambda tm=3, **changes: own | {"plan": plan(tm)} | changes


def plan(tm):
    return f"scalar.direct,swap=0,tm={tm},tn=92,taper=0,split=0,threads=2"


def document(*records):
    return json.dumps({"version": 1, "records": records})


@pytest.fixture
def explain(cli, env):
    return lambda word=WORD, *more: json.loads(cli("explain", word, "--json", *more, **env).stdout)[
        0
    ]


def test_tune_lists_its_candidates_and_explain_names_its_record(cli, env, explain):
    (result,) = json.loads(cli("tune", WORD, "--budget", "0.5", "--json", **env).stdout)
    assert len(result["candidates"]) > 1
    assert all(each["seconds"] > 0 for each in result["candidates"])
    assert f"the tuning of {WORD} on this device" in explain()["source"]
    assert cli("tune", "softmax:f32:50x50", "--list", **env).stdout.count("scalar.a") > 3


def test_look_up_falls_to_the_architecture_then_the_vendor(cache, record, explain):
    records = [
        record(12, device="c", architecture="c", vendor="c"),
        record(9, device="b", architecture="b"),
        record(6, device="a"),
        record(3),
    ]
    for tm, source in ((3, "this device"), (6, "this architecture"), (9, "this vendor")):
        (cache / "tuning.json").write_text(document(*records))
        assert explain()["plan"] == plan(tm)
        assert source in explain()["source"]
        records.pop()
    (cache / "tuning.json").write_text(document(*records))
    assert explain()["source"] == "cost model"


def test_a_small_product_takes_its_own_record(cli, cache, env, explain):
    word = "matmul:c64:20"
    cli("tune", word, "--budget", "0.2", **env)
    (own,) = json.loads((cache / "tuning.json").read_text())["records"]
    (cache / "tuning.json").write_text(document(own | {"plan": "scalar.blocked"}))
    assert explain(word)["plan"].startswith("scalar.blocked")


def test_a_record_serves_its_bucket_class_and_threads_alone(cache, record, explain):
    (cache / "tuning.json").write_text(document(record()))
    assert explain("matmul:f32:101x91x333")["plan"] == plan(3)
    for other in (
        ["matmul:f32:129x90x300"],
        [f"{WORD}:nt"],
        [f"{WORD}:relaxed"],
        [WORD, "-t", "3"],
    ):
        assert explain(*other)["source"] == "cost model"


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("scalar.dot", "strict result's bits"),
        ("scalar.new", "no kernel"),
        ("scalar.runs", "another operation"),
    ],
)
def test_a_record_that_does_not_apply_is_passed_over(cache, record, explain, text, cause):
    order = "dot" if "dot" not in explain()["plan"] else "tiled"
    (cache / "tuning.json").write_text(document(record(plan=text.replace("dot", order))))
    assert explain()["source"] == "cost model"
    assert cause in explain()["notes"][0]


def test_a_file_that_an_editor_has_saved_reads_the_same(cache, record, explain):
    text = json.dumps(json.loads(document(record())), indent="\t", sort_keys=True)
    (cache / "tuning.json").write_bytes(text.replace("\n", "\r\n").encode("utf-8-sig"))
    assert explain()["plan"] == plan(3)


@pytest.mark.parametrize(
    "damage",
    [
        "",
        '{"version": 1, "rec',
        "[]",
        '{"version": 2, "records": []}',
        document({"plan": 1}),
        "[" * 99999,
    ],
    ids=range(6),
)
def test_a_damaged_file_gives_one_warning_and_is_kept(cli, cache, env, explain, damage):
    cache.mkdir()
    (cache / "tuning.json").write_text(damage)
    for command in (["tune", "--budget", "1ms"], ["bench", "--time", "0"]):
        (warning,) = cli(*command, WORD, "matmul:f32:70", **env).stderr.splitlines()
        assert str(cache / "tuning.json") in warning
    assert (cache / "tuning.json").read_text() == damage
    assert "tuning-2.json" in explain()["source"]


def test_export_and_import(cli, cache, env, record, explain, tmp_path):
    (cache / "tuning.json").write_text(document(record(), record(6, device="a")))
    cli("tune", "--export", tmp_path / "out.json", **env)
    (cache / "tuning.json").write_text(document(record(9), record(12, threads=5)))
    assert "2 records" in cli("tune", "--import", tmp_path / "out.json", **env).stderr
    assert explain()["plan"] == plan(3)
    assert len(json.loads((cache / "tuning.json").read_text())["records"]) == 3
    (tmp_path / "out.json").write_text("{")
    assert "out.json" in cli("tune", "--import", tmp_path / "out.json", status=2, **env).stderr


def test_processes_that_store_at_once_lose_nothing(cli, cache, env, record, tmp_path):
    def store(number):
        (tmp_path / f"{number}.json").write_text(document(record(threads=number)))
        cli("tune", "--import", tmp_path / f"{number}.json", **env)

    with ThreadPoolExecutor(16) as pool:
        list(pool.map(store, range(1, 33)))
    records = json.loads((cache / "tuning.json").read_text())["records"]
    assert sorted(each["threads"] for each in records) == list(range(1, 33))


def test_ctrl_c_keeps_what_is_done(build, cache, env):
    command = [build / "cliffless", "tune", "softmax:f32:50x50", "matmul:f32:600", "--budget", "1h"]
    with subprocess.Popen(
        command, env=os.environ | env, stdout=subprocess.PIPE, text=True, start_new_session=True
    ) as process:
        while process.poll() is None and not (cache / "tuning.json").exists():
            time.sleep(0.01)
        os.killpg(process.pid, signal.SIGINT)
        assert "softmax:f32:50x50" in process.communicate(timeout=120)[0]
    assert process.returncode == 130
    assert "softmax" in (cache / "tuning.json").read_text()


@pytest.mark.parametrize("is_killed", [False, True])
def test_a_full_disk_or_a_kill_while_storing_loses_nothing(
    build, cache, env, record, cli, is_killed
):
    """A limit on the size of files stands for both: its signal kills in the middle of the write."""

    def limit():
        signal.signal(signal.SIGXFSZ, signal.SIG_DFL if is_killed else signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100))

    (cache / "tuning.json").write_text(before := document(record()))
    tune = ["tune", "softmax:f32:50x50", "--budget", "1ms"]
    done = subprocess.run(
        [build / "cliffless", *tune],
        env=os.environ | env,
        preexec_fn=limit,
        capture_output=True,
        text=True,
    )
    assert done.returncode == (-signal.SIGXFSZ if is_killed else 2)
    assert is_killed or ("File too large" in done.stderr and "tuning.json" in done.stderr)
    assert (cache / "tuning.json").read_text() == before
    assert len(list(cache.glob("*.part"))) == is_killed
    cli(*tune, **env)
    assert not list(cache.glob("*.part"))
    assert len(json.loads((cache / "tuning.json").read_text())["records"]) == 2


def test_only_abandoned_drafts_are_removed(cli, env, tmp_path):
    kept = {"out.json.22.part", "out.json.part", "out.json.mine.part", "other.json.11.part"}
    for name in (*kept, "out.json.11.part"):
        (tmp_path / name).touch()
    with (tmp_path / "out.json.22.part").open("w") as being_written:
        fcntl.flock(being_written, fcntl.LOCK_EX)
        cli("tune", "--export", tmp_path / "out.json", **env)
    assert {path.name for path in tmp_path.glob("*.part")} == kept


def test_a_budget_that_is_too_small_is_refused_before_anything_runs(cli, python, cache, env):
    done = cli("tune", WORD, "matmul:f32:6000", "--budget", "1s", status=2, **env)
    assert "1 s is too small for matmul:f32:6000x6000x6000" in done.stderr
    assert (
        "ValueError: tune: a budget" in python("cliffless.tune('matmul:f32:6000', 1)", **env).stderr
    )
    assert not cache.exists()


def test_a_folder_that_cannot_be_written_is_refused_at_once(cli):
    assert "/dev/null" in cli("tune", WORD, "--budget", "1h", status=2).stderr


def test_a_record_takes_effect_in_a_running_program_and_changes_no_bit(
    python, cache, env, record, tmp_path
):
    (tmp_path / "in.json").write_text(document(record()))
    done = python(
        "a, b = np.random.rand(100, 300).astype('f4'), np.random.rand(300, 90).astype('f4')\n"
        "before = cliffless.matmul(a, b)\n"
        f"assert not os.path.exists({str(cache / 'tuning.json')!r})\n"
        f"assert cliffless.import_tuning({str(tmp_path / 'in.json')!r}) == 1\n"
        "assert (cliffless.matmul(a, b) == before).all()",
        CLIFFLESS_VERBOSE="1",
        **env,
    )
    assert done.returncode == 0, done.stderr
    assert [plan(3) in line for line in done.stderr.splitlines()] == [False, True]


def test_python_tunes_a_model_and_passes_on_an_exception(python, cli, env, tmp_path):
    save_file({"up.weight": np.ones((96, 64), np.float16)}, tmp_path / "m.safetensors")
    done = python(
        f"(t,) = cliffless.tune({str(tmp_path / 'm.safetensors')!r}, 0.3, batches=[40])\n"
        "print(t.problem, t.best.seconds > 0, t.best.plan in [c.plan for c in t.candidates])\n"
        f"cliffless.tune({WORD!r}, 3600, progress=lambda *_: os.kill(os.getpid(), 2))",
        **env,
    )
    assert done.stdout == "linear:f16:40x96x64 True True\n"
    assert "KeyboardInterrupt" in done.stderr
    assert (
        "linear:f16:40x96x64"
        in cli("tune", tmp_path, "--batch", "40", "--budget", "0.1", **env).stdout
    )
