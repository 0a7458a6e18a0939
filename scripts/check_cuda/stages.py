"""What the two builds and the six stages run."""

import fnmatch
import json
import os
import re
import shlex
import sys
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from processes import CORES, Job, run

ROOT = Path(__file__).resolve().parents[2]
BUILD = ROOT / "build/gpu"
#: What `scripts/check-cuda --fetch` leaves.
OFFLINE = ROOT / "build/offline"


@dataclass
class Attempt:
    """One run of a build or a stage."""

    log: Path
    deadline: float
    tests: list[str]
    small: bool
    #: Those that decide its result.
    jobs: list[Job] = field(default_factory=list)

    def run(self, jobs: list[Job], workers: int = CORES) -> None:
        self.jobs += jobs
        run(jobs, self.log, self.deadline, workers)

    def prepare(self, job: Job) -> bool:
        """Runs a job that later ones need. It counts only if it does not pass."""
        self.run([job])
        if job.state == "passed":
            self.jobs.pop()
        return job.state == "passed"


def _search_path(variable: str, *folders: Path) -> str:
    """The folders, and then the variable's own."""
    return os.pathsep.join(filter(None, [*map(str, folders), os.environ.get(variable)]))


def set_environment() -> None:
    os.environ.update(
        PYTHONPATH=_search_path("PYTHONPATH", BUILD / "python", OFFLINE / "python"),
        PYTHONUNBUFFERED="1",
        PYTHONFAULTHANDLER="1",
        CLIFFLESS_CACHE_DIR=str(BUILD / "cache"),
    )
    # CMake and Ninja may be this Python's packages.
    os.environ["PATH"] += os.pathsep + str(Path(sys.executable).parent)
    # Every stage takes the NVRTC and cuBLASLt that PyTorch does.
    for wheels in (Path(folder, "nvidia") for folder in sys.path):
        if any(wheels.glob("*/lib/libnvrtc.so.*")):
            os.environ.setdefault("CLIFFLESS_CUDA_PATH", str(wheels))


def _build(attempt: Attempt, target: str, without: str) -> None:
    """`without` is the option for what only the other build needs."""
    configure: list[str | Path] = ["cmake", "-S", ROOT, "--preset=gpu"]
    configure += [f"-DPython_EXECUTABLE={sys.executable}"]
    configure += [f"-DCMAKE_PREFIX_PATH={OFFLINE}/usr;{BUILD}/googletest/prefix"]
    configure += shlex.split(os.environ.get("CMAKE_ARGS", ""))
    # Each build should survive a package that only the other lacks.
    if not attempt.prepare(Job("configure", configure)):
        attempt.jobs.pop()
        if not attempt.prepare(Job(f"configure without {without}", [*configure, f"-D{without}=0"])):
            return
    attempt.run([Job(target, ["ninja", "-C", BUILD, f"-j{CORES}", "-k0", target])])


def build_extension(attempt: Attempt) -> None:
    _build(attempt, "_core", without="CLIFFLESS_TESTS")


def build_tests(attempt: Attempt) -> None:
    source, folder = OFFLINE / "usr/src/googletest", BUILD / "googletest"
    if source.exists():
        configure: list[str | Path] = ["cmake", "-GNinja", "-S", source, "-B", folder]
        configure += ["-DBUILD_GMOCK=OFF", f"-DCMAKE_INSTALL_PREFIX={folder}/prefix"]
        configure += ["-DCMAKE_INSTALL_LIBDIR=lib"]
        install = Job("GoogleTest", ["ninja", "-C", folder, "install"])
        if not (
            attempt.prepare(Job("configure GoogleTest", configure)) and attempt.prepare(install)
        ):
            return
    _build(attempt, "cliffless_tests", without="CLIFFLESS_PYTHON")


def _unit_tests(attempt: Attempt, name: str) -> None:
    """Each class has a process, since after one fault in a kernel CUDA refuses all later work."""
    file = ROOT / "tests/python" / name
    classes = re.findall(r"^class (\w+)\(unittest", file.read_text(), re.MULTILINE)
    attempt.run([Job(each, [sys.executable, file, "-v", each]) for each in classes])


def smoke(attempt: Attempt) -> None:
    _unit_tests(attempt, "cuda_smoke.py")


def frameworks(attempt: Attempt) -> None:
    _unit_tests(attempt, "cuda_frameworks.py")


def race(attempt: Attempt) -> None:
    command: list[str | Path] = [sys.executable, ROOT / "benchmarks/cuda_race.py"]
    command += ["--small"] * attempt.small
    suites = ("matvecs", "models", "passes", "quantized_rows", "cliffs", "dense")
    attempt.run([Job(suite, [*command, suite]) for suite in suites], workers=1)


def _names_in(listing: str, test_filter: str) -> list[str]:
    """The tests that --gtest_list_tests has printed, in the order of the filter's patterns."""
    names = [
        suite + test
        for suite, tests in re.findall(r"^(\S+\.)(?:  #.*)?\n((?:  .*\n)+)", listing, re.MULTILINE)
        for test in re.findall(r"^  (\S+)", tests, re.MULTILINE)
    ]
    patterns = test_filter.partition("-")[0].split(":")
    return list(dict.fromkeys(name for each in patterns for name in fnmatch.filter(names, each)))


def _cpp_tests(attempt: Attempt, suites: str, env: dict[str, str]) -> None:
    """The suites of tests/devices.cmake that match, with a process for each of their tests."""
    index = Job("list suites", ["ctest", "--test-dir", BUILD, "--show-only=json-v1", "-R", suites])
    if not attempt.prepare(index):
        return
    jobs = []
    program = BUILD / "cliffless_tests"
    for suite in json.loads(index.output[index.output.index("{") :])["tests"]:
        # CTest gives no command for a program that it cannot find.
        if "command" not in suite:
            raise FileNotFoundError("compute-sanitizer is not on PATH or in $CUDA_HOME/bin")
        *command, test_filter = suite["command"]
        (settings,) = (p["value"] for p in suite["properties"] if p["name"] == "ENVIRONMENT")
        variables = env | dict(setting.split("=", 1) for setting in settings if setting)
        listing = Job("list tests", [program, test_filter, "--gtest_list_tests"], variables)
        if not attempt.prepare(listing):
            return
        tool = command[command.index("--tool") + 1] + " " if "--tool" in command else ""
        jobs += [
            Job(tool + name, [*command, f"--gtest_filter={name}"], variables)
            for name in _names_in(listing.output, test_filter.removeprefix("--gtest_filter="))
            if any(fnmatch.fnmatchcase(name, pattern) for pattern in attempt.tests)
        ]
    # More would only wait for the GPU, and each has a context of half a gigabyte.
    attempt.run(jobs, workers=min(CORES, 16))


def conformance(attempt: Attempt) -> None:
    _cpp_tests(attempt, "^gpu_cuda$", {})


def sanitizer(attempt: Attempt) -> None:
    _cpp_tests(attempt, "^sanitizer_", {})


def opencl(attempt: Attempt) -> None:
    # A container often has NVIDIA's OpenCL driver, but no loader and no file that names it.
    vendors = BUILD / "vendors"
    vendors.mkdir(exist_ok=True)
    (vendors / "nvidia.icd").write_text("libnvidia-opencl.so.1\n")
    env = {
        "OCL_ICD_VENDORS": os.environ.get("OCL_ICD_VENDORS", f"{vendors}/"),
        "LD_LIBRARY_PATH": _search_path("LD_LIBRARY_PATH", *OFFLINE.glob("usr/lib/*-linux-gnu")),
    }
    _cpp_tests(attempt, "^gpu_opencl$", env)


class Step(NamedTuple):
    name: str
    run: Callable[[Attempt], None]
    #: Its share of the time that is left when it starts, against those of the steps after it.
    share: int
    #: The build that a stage needs. A build has none.
    needs: str | None = None


STEPS = (
    Step("extension", build_extension, 0),
    Step("smoke", smoke, 4, "extension"),
    Step("frameworks", frameworks, 6, "extension"),
    Step("race", race, 13, "extension"),
    Step("tests", build_tests, 4),
    Step("conformance", conformance, 14, "tests"),
    Step("sanitizer", sanitizer, 5, "tests"),
    Step("opencl", opencl, 5, "tests"),
)
