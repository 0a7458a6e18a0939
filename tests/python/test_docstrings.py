from pathlib import Path

PROGRAM = f"""
import sys
sys.path.append({str(Path(__file__).parent)!r})
import docstrings
for name in docstrings.names_of(cliffless):
    print(name, flush=True)
    docstrings.check(getattr(cliffless, name))
"""


def test_each_names_its_arguments_and_its_example_runs(python, tmp_path, monkeypatch):
    """In another process, since some store tuning records."""
    monkeypatch.chdir(tmp_path)
    done = python(PROGRAM, CLIFFLESS_CACHE_DIR=str(tmp_path))
    assert done.returncode == 0, done.stdout + done.stderr
    assert {"matmul", "DeviceError"} <= set(done.stdout.split())
