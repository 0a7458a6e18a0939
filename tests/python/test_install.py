"""The installed library, from another project."""

import re
import subprocess

import pytest

import cliffless
from installs import ROOT, example, output_of_project, run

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


@pytest.fixture
def prefix(build, tmp_path):
    """It has been moved since it was installed."""
    run("cmake", "--install", build, "--prefix", tmp_path / "staged")
    return (tmp_path / "staged").rename(tmp_path / "prefix")


@pytest.fixture
def lib(prefix):
    (path,) = prefix.glob("lib*/**/libcliffless.so")
    return path.parent


@pytest.fixture
def flags(lib):
    found = run("pkg-config", "--cflags", "--libs", lib / "pkgconfig" / "cliffless.pc")
    return [*found.split(), f"-Wl,-rpath,{lib}"]


def test_the_cpp_example_builds_with_find_package(prefix, tmp_path):
    finding, path = "find_package(cliffless REQUIRED)", f"-DCMAKE_PREFIX_PATH={prefix}"
    assert output_of_project(tmp_path, finding, tmp_path / "build", path) == "19 22 43 50\n"


def test_only_the_public_api_is_exported(prefix, lib):
    headers = "".join(path.read_text() for path in prefix.glob("include/cliffless/*"))
    # What the drop-in and the plug-in call.
    for path in ROOT.glob("src/*/*.hpp"):
        marked = r"class CLIFFLESS_FOR_FRONT_ENDS .*?^};|CLIFFLESS_FOR_FRONT_ENDS .*?;"
        headers += "".join(re.findall(marked, path.read_text(), re.DOTALL | re.MULTILINE))
    for library in (
        lib / "libcliffless.so",
        lib / "libcliffless_blas.so",
        cliffless._core.__file__,
    ):
        symbols = run("nm", "-DC", "--defined-only", "--format=just-symbols", library).splitlines()
        assert symbols
        for symbol in symbols:
            if re.fullmatch(
                r"PyInit__core|cliffless_python_extension|\w*(gem[mv]|syrk|herk|getrf|gesv)\w*",
                symbol,
            ):
                continue
            name = re.sub(r"^.* for |\[abi:\w+\]|\(.*", "", symbol)
            assert name.startswith("cliffless"), symbol
            assert re.search(rf"\b{name.split('::')[-1]}\b(\(|( final)? :| {{)", headers), symbol
            assert not re.search("::(Contents|Storage)::", name)


def test_the_c_example_and_the_drop_in_link_with_pkg_config(flags, tmp_path):
    (tmp_path / "api.c").write_text(example("c", "docs/c.md"))
    run("cc", "-std=c99", tmp_path / "api.c", "-o", tmp_path / "api", *flags)
    assert run(tmp_path / "api") == "7 10 15 22\n"
    (tmp_path / "blas.c").write_text(BLAS_USER)
    libraries = ["-lcliffless_blas", "-l:libblas.so.3"]
    run("cc", tmp_path / "blas.c", "-o", tmp_path / "blas", *flags, *libraries)
    done = subprocess.run(
        [tmp_path / "blas"], env={"CLIFFLESS_VERBOSE": "1"}, capture_output=True, text=True
    )
    assert done.stdout == "81 DGEMM  3\n"
    assert "cliffless: matmul:f64:1x1x1" in done.stderr


@pytest.mark.devices
def test_the_opencl_examples_run_and_an_installation_tunes_a_device(
    prefix, flags, python, tmp_path
):
    for compiler, language in (("c++ -std=c++20", "cpp"), ("cc -std=c99", "c")):
        source = tmp_path / f"user.{language}"
        source.write_text(example(language, "docs/opencl.md"))
        run(*compiler.split(), source, "-o", tmp_path / "user", *flags, "-lOpenCL")
        assert run(tmp_path / "user") == "7 10 15 22\n"
    done = python(example("python", "docs/opencl.md"))
    assert done.stdout == "(8, 512) (8, 512)\n", done.stderr
    tune = [prefix / "bin" / "cliffless", "tune", "convert:f32:bf16:999", "--budget", "1ms"]
    assert "opencl.runs" in run(
        "env", f"CLIFFLESS_CACHE_DIR={tmp_path}", *tune, "--device", "opencl"
    )


def test_the_readme_python_example_runs(python):
    done = python(example("python"))
    assert done.stdout == "(8, 4096) bfloat16\n", done.stderr


def test_the_package_and_the_library_have_one_version():
    assert f'version = "{cliffless.__version__}"' in (ROOT / "pyproject.toml").read_text()
