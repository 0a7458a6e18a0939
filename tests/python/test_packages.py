"""Each way to build cliffless from outside its checkout. CXX names the compiler."""

import os
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

from installs import ROOT, example, output_of_project, run
from test_run import PRODUCT

pytestmark = pytest.mark.slow


@pytest.fixture(autouse=True)
def _elsewhere(tmp_path, monkeypatch):
    """Built as the tests' own build was, two folders down, its objects come from the cache."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("PYTHONPATH", raising=False)
    for name, value in {
        "TMPDIR": tmp_path,
        "CCACHE_BASEDIR": tmp_path,
        "CXX": os.environ.get("CXX", "c++"),
        "CMAKE_CXX_COMPILER_LAUNCHER": "ccache",
        "CMAKE_BUILD_PARALLEL_LEVEL": len(os.sched_getaffinity(0)),
        "CMAKE_ARGS": "-DCLIFFLESS_WERROR=ON",
    }.items():
        monkeypatch.setenv(name, str(value))


@pytest.fixture(scope="module")
def sdist(tmp_path_factory):
    folder = tmp_path_factory.mktemp("sdist")
    run(sys.executable, "-m", "build", "--sdist", "--outdir", folder, ROOT)
    (archive,) = folder.iterdir()
    return archive


def install(requirement, venv):
    run(sys.executable, "-m", "venv", venv)
    run(venv / "bin/pip", "install", "-q", "--no-compile", requirement)
    assert run(venv / "bin/python", "-c", example("python")) == "(8, 4096) bfloat16\n"
    verbose = ("env", "CLIFFLESS_VERBOSE=1", venv / "bin/cliffless", "run", "--")
    log = run(*verbose, venv / "bin/python", "-c", PRODUCT, stderr=subprocess.STDOUT)
    assert "cliffless: matmul:f64:300x300x300" in log


def test_a_wheel_built_from_the_sdist(sdist, tmp_path):
    run(sys.executable, "-m", "pip", "wheel", "-q", "--no-deps", "--no-cache-dir", sdist)
    tools = f"PATH={Path(sys.executable).parent}:{os.environ['PATH']}"
    run("env", tools, "auditwheel", "repair", *tmp_path.glob("*.whl"), "-w", "repaired")
    (wheel,) = tmp_path.glob("repaired/*manylinux*.whl")
    assert not [name for name in zipfile.ZipFile(wheel).namelist() if ".libs/lib" in name]
    install(wheel, tmp_path / "venv")
    assert "matmul:f32:64" in run("venv/bin/cliffless", "bench", "matmul:f32:64", "--time", "0")
    (site,) = tmp_path.glob("venv/lib/python*/site-packages")
    finding, prefix = "find_package(cliffless REQUIRED)", f"-DCMAKE_PREFIX_PATH={site}/cliffless"
    assert output_of_project(tmp_path, finding, tmp_path / "user", prefix) == "19 22 43 50\n"
    Path("user.c").write_text(example("c", "docs/c.md"))
    flags = run("pkg-config", "--cflags", "--libs", site / "cliffless/lib/pkgconfig/cliffless.pc")
    run("cc", "user.c", *flags.split(), f"-Wl,-rpath,{site}/cliffless/lib")
    assert run("./a.out") == "7 10 15 22\n"
    operations = ("matmul", "linear", "quantized", "convert", "softmax")
    tests = [ROOT / f"tests/python/test_{name}.py" for name in operations]
    tests += [
        ROOT / "tests/python/test_opencl.py::test_tuning_a_device_keeps_a_record_for_it_alone"
    ]
    installed = (f"PYTHONPATH={site}", f"CLIFFLESS_BUILD={site}/cliffless")
    run("env", *installed, sys.executable, "-m", "pytest", "-q", *tests)
    # For tests/llama.
    shutil.rmtree(ROOT / "build/dist", ignore_errors=True)
    shutil.copytree(wheel.parent, ROOT / "build/dist")


def test_pip_installs_the_last_commit_from_git_without_cli11(tmp_path, monkeypatch):
    # The system's JSON library, where the wheel has PyPI's.
    settings = "-DCLIFFLESS_JSON_INCLUDE=/usr/include -DCMAKE_DISABLE_FIND_PACKAGE_CLI11=ON"
    monkeypatch.setenv("CMAKE_ARGS", f"-DCLIFFLESS_WERROR=ON {settings}")
    install(f"git+file://{ROOT}", tmp_path / "venv")
    done = subprocess.run(["venv/bin/cliffless", "bench"], capture_output=True, text=True)
    assert (done.returncode, "install CLI11 and fmt" in done.stderr) == (2, True)


def test_add_subdirectory(sdist, tmp_path):
    run("tar", "-xf", sdist)
    (source,) = tmp_path.glob("cliffless-*")
    settings = ("-DCMAKE_BUILD_TYPE=Release", "-DCLIFFLESS_WERROR=ON")
    finding = f"add_subdirectory({source.name})"
    assert output_of_project(tmp_path, finding, source / "build/user", *settings) == "19 22 43 50\n"
