"""The plug-in as a user of the wheel gets it, with no checkout."""

import os
import re
import shutil
import subprocess
import sys

import llama_cpp
import pytest

from hosts import HOST, ROOT
from installs import examples
from program_models import quantize

TREE = HOST / "vendor/llama.cpp"


@pytest.fixture(scope="module")
def user(tmp_path_factory):
    """Runs a program in a folder that has the wheel installed, and gives all that it prints."""
    home = tmp_path_factory.mktemp("home")
    # tests/python/test_packages.py leaves one. Otherwise pip builds it.
    package = next(ROOT.glob("build/dist/*.whl"), ROOT)
    pip = [sys.executable, "-m", "pip", "install", "-q", "--no-deps", "--target", home / "site"]
    subprocess.run([*pip, package], check=True)
    # The host is a source package, and this is how an installed one tells its version.
    (info := home / f"site/llama_cpp_python-{llama_cpp.__version__}.dist-info").mkdir()
    shutil.copy(HOST / "PKG-INFO", info / "METADATA")
    shutil.copy(ROOT / "tests/python/docstrings.py", home)
    env = os.environ | {"PYTHONPATH": f"{home}/site:{HOST}", "CLIFFLESS_CACHE_DIR": f"{home}/cache"}

    def call(*command, status=0):
        both = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
        done = subprocess.run(command, cwd=home, env=env, text=True, errors="replace", **both)
        assert done.returncode == status, done.stdout
        return done.stdout

    call.command = home / "site/bin/cliffless"
    return call


def generate(user, models):
    model = quantize(models / "plain.gguf", "Q4_0")
    return user(user.command, "run", "--", HOST / "build/bin/llama-simple", "-m", model, "-n", "3")


def test_run_takes_the_plug_in_once_it_is_built_for_a_tree(user, models):
    assert "CLIFFLESS model buffer" not in generate(user, models)
    *_, path = user(user.command, "plug-in", TREE).splitlines()
    assert "CLIFFLESS model buffer" in generate(user, models)
    assert user(user.command, "plug-in", TREE) == f"{path}\n"


def test_one_for_another_ggml_leaves_the_program_as_it_was(user, models, tmp_path):
    shutil.copytree(TREE / "ggml", tmp_path / "ggml")
    settings = tmp_path / "ggml/CMakeLists.txt"
    settings.write_text(re.sub(r"(VERSION_MAJOR )\d+", r"\g<1>77", settings.read_text()))
    user(user.command, "plug-in", tmp_path)
    log = generate(user, models)
    assert "not loaded: it was built for ggml 77." in log
    assert "CLIFFLESS model buffer" not in log
    (tmp_path / "ggml/include/ggml.h").write_text("")
    assert "too old" in user(user.command, "plug-in", tmp_path, status=2)


def test_one_call_loads_it_into_llama_cpp_python(user, models):
    (code,) = examples("python", "docs/llama-cpp.md")
    code = code.replace("model.gguf", str(quantize(models / "plain.gguf", "Q4_0")))
    checks = "\nimport docstrings\nfor name in cliffless.llama.__all__:"
    checks += " docstrings.check(getattr(cliffless.llama, name))"
    log = user(sys.executable, "-c", code + checks)
    assert "fetching the headers" in log
    assert "CLIFFLESS model buffer" in log
    assert user(user.command, "plug-in") == user(user.command, "plug-in", TREE)
