from pathlib import Path

import pytest

import cliffless
from docstrings import names_of


@pytest.mark.parametrize("name", names_of(cliffless))
def test_it_names_the_arguments_and_its_example_runs(name, python, tmp_path, monkeypatch):
    """In a process of its own, since some store tuning records."""
    monkeypatch.chdir(tmp_path)
    code = f"import sys; sys.path.append({str(Path(__file__).parent)!r}); import docstrings"
    done = python(f"{code}; docstrings.check(cliffless.{name})", CLIFFLESS_CACHE_DIR=str(tmp_path))
    assert done.returncode == 0, done.stdout + done.stderr
