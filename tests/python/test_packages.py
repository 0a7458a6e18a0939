"""Each way to build cliffless from outside its checkout. CXX names the compiler."""

import os
import sys

import pytest

from installs import ROOT, example, output_of_project, run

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
    assert "matmul:f32:64" in run(venv / "bin/cliffless", "bench", "matmul:f32:64", "--time", "0")


def test_a_wheel_built_from_the_sdist(sdist, tmp_path):
    run(sys.executable, "-m", "pip", "wheel", "-q", "--no-deps", "--no-cache-dir", sdist)
    (wheel,) = tmp_path.glob("*.whl")
    install(wheel, tmp_path / "venv")
    (site,) = tmp_path.glob("venv/lib/python*/site-packages")
    operations = ("matmul", "linear", "quantized", "convert", "softmax")
    tests = [ROOT / f"tests/python/test_{name}.py" for name in operations]
    tests += [
        ROOT / "tests/python/test_opencl.py::test_tuning_a_device_keeps_a_record_for_it_alone"
    ]
    installed = (f"PYTHONPATH={site}", f"CLIFFLESS_BUILD={site}/cliffless")
    run("env", *installed, sys.executable, "-m", "pytest", "-q", *tests)


def test_pip_installs_the_last_commit_from_git(tmp_path, monkeypatch):
    # The system's JSON library, where the wheel has PyPI's.
    monkeypatch.setenv("CMAKE_ARGS", "-DCLIFFLESS_WERROR=ON -DCLIFFLESS_JSON_INCLUDE=/usr/include")
    install(f"git+file://{ROOT}", tmp_path / "venv")


def test_add_subdirectory(sdist, tmp_path):
    run("tar", "-xf", sdist)
    (source,) = tmp_path.glob("cliffless-*")
    settings = ("-DCMAKE_BUILD_TYPE=Release", "-DCLIFFLESS_WERROR=ON")
    finding = f"add_subdirectory({source.name})"
    assert output_of_project(tmp_path, finding, source / "build/user", *settings) == "19 22 43 50\n"
