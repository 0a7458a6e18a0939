"""`cliffless run`. tests/llama has its part with the plug-in."""

import shutil
import subprocess
import sys

import pytest

PRODUCT = "import numpy as np; a = np.ones((300, 300)); print((a @ (a + 1))[0, 0])"


def test_a_program_gets_the_drop_in(cli):
    done = cli("run", "--", sys.executable, "-c", PRODUCT, CLIFFLESS_VERBOSE="1")
    assert done.stdout == "600.0\n"
    assert "cliffless: matmul:f64:300x300x300" in done.stderr


@pytest.mark.parametrize("dashes", [["--"], []])
def test_its_arguments_and_exit_status_pass_unchanged(cli, dashes):
    script = 'printf "%s|" "$@"; exit 7'
    done = cli("run", *dashes, "sh", "-c", script, "sh", "--help", "a b", "--", "", status=7)
    assert done.stdout == "--help|a b|--||"


def test_what_is_already_preloaded_stays_first(cli, build):
    done = cli("run", "--", "printenv", "LD_PRELOAD", LD_PRELOAD="libm.so.6")
    assert done.stdout == f"libm.so.6:{build.resolve() / 'libcliffless_blas.so'}\n"


def test_a_program_that_cannot_start_is_named(cli, tmp_path):
    assert "cannot start absent: No such file" in cli("run", "--", "absent", status=127).stderr
    assert "Permission denied" in cli("run", "--", tmp_path, status=126).stderr


def test_it_may_be_installed_under_a_name_with_a_space(build, tmp_path):
    (folder := tmp_path / "my files").mkdir()
    for name in ("cliffless", "libcliffless_blas.so"):
        shutil.copy(build / name, folder)
    command = [folder / "cliffless", "run", "--", "cat", "/proc/self/maps"]
    done = subprocess.run(command, capture_output=True, text=True)
    assert (str(folder / "libcliffless_blas.so") in done.stdout, done.stderr) == (True, "")
