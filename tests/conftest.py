import os
import subprocess
import sys
from pathlib import Path

import pytest

BUILD = Path(os.environ.get("CLIFFLESS_BUILD", Path(__file__).parents[1] / "build" / "dev"))
# The user's tuning records must not sway the tests.
os.environ["CLIFFLESS_CACHE_DIR"] = "/dev/null/none"


def run(command, env):
    command = [str(part) for part in command]
    return subprocess.run(
        command, env=os.environ | env, capture_output=True, text=True, timeout=300
    )


@pytest.fixture
def build():
    return BUILD


@pytest.fixture
def cli():
    """Runs the command, and expects an exit status."""

    def call(*arguments, status=0, **env):
        done = run([BUILD / "cliffless", *arguments], env)
        assert done.returncode == status, done.stderr
        return done

    return call


@pytest.fixture
def python():
    """Runs code in a new interpreter, in which NumPy starts no threads."""

    def call(code, **env):
        prelude = "import os, time, numpy as np, cliffless\n"
        return run([sys.executable, "-c", prelude + code], {"OPENBLAS_NUM_THREADS": "1"} | env)

    return call
