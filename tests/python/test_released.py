"""What a release stored opens whole. tests/released/write.py wrote the files."""

import json
import pickle
from pathlib import Path

import numpy as np
import pytest

import cliffless

RELEASES = sorted(Path(__file__).parents[1].glob("released/[0-9]*"))
pytestmark = pytest.mark.parametrize("release", RELEASES, ids=lambda folder: folder.name)


def test_pickled_matrices(release):
    stored = pickle.loads((release / "matrices.pickle").read_bytes())
    w = np.arange(3 * 32).reshape(3, 32) % 17 - 8
    expected = {
        "quantized": stored["values"],
        "q8_0": stored["values"],
        "f32": w,
        "bf16": w[:, :31],
    }
    for name, values in expected.items():
        identity = np.eye(stored[name].shape[1], dtype=np.float32)
        np.testing.assert_array_equal(cliffless.linear(identity, stored[name]).T, values)


def test_tuning_records(release, cli, python, tmp_path):
    env = {"CLIFFLESS_CACHE_DIR": str(tmp_path / "cache"), "CLIFFLESS_MAX_ISA": "scalar"}
    stored, copy = release / "tuning.json", tmp_path / "copy.json"
    code = f"cliffless.import_tuning({str(stored)!r}); cliffless.export_tuning({str(copy)!r})"
    assert python(code, **env).returncode == 0
    records, again = (json.loads(file.read_text())["records"] for file in (stored, copy))
    assert sorted(again, key=str) == sorted(records, key=str)
    for record in records:
        if plan := record["plan"]:
            explained = cli("explain", record["problem"], "--plan", plan, "--json", **env)
            assert json.loads(explained.stdout)[0]["plan"] == plan


def test_bench_results(release, cli):
    results = release / "bench.json"
    assert "matmul:f32:100x90x300" in cli("compare", results, results).stdout
