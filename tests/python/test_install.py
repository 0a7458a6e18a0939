"""The installed library, from another project."""

import re
import subprocess
from pathlib import Path

import cliffless

ROOT = Path(__file__).parents[2]
PROJECT = """
cmake_minimum_required(VERSION 3.22)
project(user CXX)
find_package(cliffless REQUIRED)
add_executable(user main.cpp)
target_link_libraries(user cliffless::cliffless)
"""


def run(*command):
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout


def example(language):
    return re.search(f"```{language}\n(.*?)```", (ROOT / "README.md").read_text(), re.DOTALL)[1]


def test_the_readme_cpp_example_builds_with_find_package(build, tmp_path):
    run("cmake", "--install", build, "--prefix", tmp_path / "prefix")
    (tmp_path / "CMakeLists.txt").write_text(PROJECT)
    (tmp_path / "main.cpp").write_text(example("cpp"))
    run(
        "cmake",
        "-GNinja",
        "-S",
        tmp_path,
        "-B",
        tmp_path / "build",
        f"-DCMAKE_PREFIX_PATH={tmp_path}/prefix",
    )
    run("cmake", "--build", tmp_path / "build")
    assert run(tmp_path / "build" / "user") == "19 22 43 50\n"


def test_the_readme_python_example_runs(python):
    done = python(example("python"))
    assert done.stdout == "(8, 4096) bfloat16\n", done.stderr


def test_the_package_and_the_library_have_one_version():
    assert f'version = "{cliffless.__version__}"' in (ROOT / "pyproject.toml").read_text()
