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
BLAS_USER = r"""
#include <stdio.h>
void dgemm_();
double ddot_();
void xerbla_(const char* name, const int* position, size_t length) {
  printf("%.*s %d\n", (int)length, name, *position);
}
int main(void) {
  int one = 1, bad = -1;
  double a = 3, c, alpha = 1, beta = 0;
  dgemm_("N", "N", &one, &one, &one, &alpha, &a, &one, &a, &one, &beta, &c, &one);
  printf("%g ", ddot_(&one, &c, &one, &c, &one));
  dgemm_("N", "N", &bad, &one, &one, &alpha, &a, &one, &a, &one, &beta, &c, &one);
}
"""


def run(*command):
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout


def example(language, page="README.md"):
    return re.search(f"```{language}\n(.*?)```", (ROOT / page).read_text(), re.DOTALL)[1]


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


def test_the_c_example_and_the_drop_in_link_from_an_installation(build, tmp_path):
    run("cmake", "--install", build, "--prefix", tmp_path)
    (lib,) = tmp_path.glob("lib*/**/libcliffless_blas.so")
    flags = [f"-I{tmp_path}/include", f"-L{lib.parent}", f"-Wl,-rpath,{lib.parent}"]
    (tmp_path / "api.c").write_text(example("c", "docs/c.md"))
    run("cc", "-std=c99", tmp_path / "api.c", "-o", tmp_path / "api", *flags, "-lcliffless")
    assert run(tmp_path / "api") == "7 10 15 22\n"
    (tmp_path / "blas.c").write_text(BLAS_USER)
    libraries = ["-lcliffless_blas", "-l:libblas.so.3"]
    run("cc", tmp_path / "blas.c", "-o", tmp_path / "blas", *flags, *libraries)
    done = subprocess.run(
        [tmp_path / "blas"], env={"CLIFFLESS_VERBOSE": "1"}, capture_output=True, text=True
    )
    assert done.stdout == "81 DGEMM  3\n"
    assert "cliffless: matmul:f64:1x1x1" in done.stderr


def test_the_opencl_examples_run_and_an_installation_tunes_a_device(build, python, tmp_path):
    run("cmake", "--install", build, "--prefix", tmp_path)
    (lib,) = tmp_path.glob("lib*/**/libcliffless_blas.so")
    flags = [f"-I{tmp_path}/include", f"-L{lib.parent}", f"-Wl,-rpath,{lib.parent}"]
    for compiler, language in (("c++ -std=c++20", "cpp"), ("cc -std=c99", "c")):
        source = tmp_path / f"user.{language}"
        source.write_text(example(language, "docs/opencl.md"))
        run(*compiler.split(), source, "-o", tmp_path / "user", *flags, "-lcliffless", "-lOpenCL")
        assert run(tmp_path / "user") == "7 10 15 22\n"
    done = python(example("python", "docs/opencl.md"))
    assert done.stdout == "(8, 512) (8, 512)\n", done.stderr
    tune = [tmp_path / "bin" / "cliffless", "tune", "convert:f32:bf16:999", "--budget", "1ms"]
    assert "opencl.runs" in run(
        "env", f"CLIFFLESS_CACHE_DIR={tmp_path}", *tune, "--device", "opencl"
    )


def test_the_readme_python_example_runs(python):
    done = python(example("python"))
    assert done.stdout == "(8, 4096) bfloat16\n", done.stderr


def test_the_package_and_the_library_have_one_version():
    assert f'version = "{cliffless.__version__}"' in (ROOT / "pyproject.toml").read_text()
