"""scripts/check-cuda, from a clean copy with no network, on the emulated driver."""

import os
import re
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

from conftest import BUILD
from installs import ROOT, run
from test_cuda import link_as_wheels

pytestmark = pytest.mark.slow

STEPS = ["extension", "smoke", "frameworks", "race", "tests", "conformance", "sanitizer", "opencl"]
FEW = ["--small", "--tests", "CudaKernels.TheRounded*:Convert.DoesNotRoundTwice"]
# Only the processes that need PyTorch import it. It must find its own wheels before ours.
SITE = """
import pathlib, sys
script = pathlib.Path(sys.orig_argv[1])
if "PyTorch" in sys.orig_argv or (script.name == "cuda_race.py" and "torch" in script.read_text()):
    sys.path.insert(0, {packages!r})
    import torch_cuda
    torch_cuda.install()
"""
SANITIZER = """#!/bin/bash
while [[ $1 == --* ]]; do shift 2; done
[[ -z $FINDING ]] || { echo "========= $FINDING"; exit 1; }
exec "$@"
"""
HANGING = """
import os, signal, subprocess, unittest

class Hanging(unittest.TestCase):
    def test(self):
        signal.signal(signal.SIGTERM, signal.SIG_IGN)
        child = subprocess.Popen(["sleep", "100"])
        with open(os.environ["PIDS"], "w") as file:
            print(os.getpid(), child.pid, file=file)
        child.wait()

unittest.main()
"""


class Machine:
    """It has NVRTC and cuBLASLt only as NVIDIA's wheels lay them out."""

    def __init__(self, place):
        self.copy, self.logs, self.pids = place / "a copy", place / "logs", place / "pids"
        for name in run("git", "-C", ROOT, "ls-files", "-zco", "--exclude-standard").split("\0"):
            if (ROOT / name).is_file():
                (self.copy / name).parent.mkdir(parents=True, exist_ok=True)
                shutil.copy(ROOT / name, self.copy / name)
        # With the paths and the flags of the tests' own build, its objects come from the cache.
        (self.copy / "build").mkdir()
        (self.copy / "build/venv").symlink_to(sys.prefix)
        werror = re.search("CLIFFLESS_WERROR:.*", (BUILD / "CMakeCache.txt").read_text())[0]

        link_as_wheels(BUILD, place)
        (packages,) = ROOT.glob("build/venv-frameworks/lib/python*/site-packages")
        (place / "sitecustomize.py").write_text(SITE.format(packages=str(packages)))
        (place / "compute-sanitizer").write_text(SANITIZER)
        (place / "compute-sanitizer").chmod(0o755)
        self.env = os.environ | {
            "PYTHON": f"{self.copy}/build/venv/bin/python",
            "PYTHONPATH": f"{place}:{self.copy}/tests/emulation/cuda",
            "PATH": f"{place}:{os.environ['PATH']}",
            "LD_LIBRARY_PATH": f"{place}/driver",
            "CMAKE_ARGS": f"-D{werror}",
            "OCL_ICD_VENDORS": "/etc/OpenCL/vendors",
            "POCL_WORK_GROUP_METHOD": "loops",
            "PIDS": str(self.pids),
        }

    def start(self, *arguments, **env):
        command = ["unshare", "--map-root-user", "--net", self.copy / "scripts/check-cuda"]
        return subprocess.Popen(
            [*command, "--logs", "logs", *arguments],
            cwd=self.logs.parent,
            env=self.env | env,
            stdout=subprocess.PIPE,
            text=True,
        )

    def finish(self, process, status):
        """The summary, and its verdicts."""
        output = process.communicate()[0]
        assert process.returncode == status, output
        summary = (self.logs / "summary.txt").read_text()
        assert output.endswith(summary)
        assert len(summary.splitlines()) <= 20
        return summary, dict(re.findall(r"^(\w+) +(\D+?) +\d+ s  ", summary, re.MULTILINE))

    def check(self, *arguments, status=1, **env):
        return self.finish(self.start(*arguments, **env), status)

    def survivors(self):
        states = [Path(f"/proc/{pid}/status") for pid in self.pids.read_text().split()]
        return [path for path in states if path.exists() and "zombie" not in path.read_text()]


@pytest.fixture(scope="module")
def machine(tmp_path_factory):
    run(ROOT / "scripts/test-frameworks", "--install")
    return Machine(tmp_path_factory.mktemp("machine"))


@pytest.fixture
def replace(machine):
    """Changes a file of the copy for one test."""
    names = []

    def call(name, text):
        names.append(name)
        (machine.copy / name).write_text(text)

    yield call
    for name in names:
        shutil.copy(ROOT / name, machine.copy / name)


def test_every_stage_passes(machine):
    summary, verdicts = machine.check(*FEW, "--time", "3000", status=0)
    assert list(verdicts.items()) == [(step, "passed") for step in STEPS]
    counts = dict(re.findall(r"^(\w+) .* s  (\d+) passed", summary, re.MULTILINE))
    assert [counts[stage] for stage in ("race", *STEPS[5:])] == ["6", "2", "3", "1"]
    assert len(list(machine.logs.iterdir())) == 8
    assert "compiled qwarp for cuda:0 (Emulated H100)" in (machine.logs / "smoke.log").read_text()
    assert "bf16 by way of f16" in (machine.logs / "race.log").read_text()
    assert (
        "--kernel-name kernel_substring=cliffless_" in (machine.logs / "sanitizer.log").read_text()
    )
    assert not list(machine.copy.glob("build/gpu/**/*avx*"))


def test_stages_that_hang_crash_or_fail_do_not_stop_the_others(machine, replace):
    replace("tests/python/cuda_smoke.py", HANGING)
    replace("benchmarks/cuda_race.py", "import os; os.abort()")
    stages = ("smoke=3", "race", "conformance", "sanitizer", "opencl")
    summary, verdicts = machine.check(*FEW, *stages, FINDING="Invalid __global__ read")
    assert [verdicts.get(step) for step in STEPS] == [
        *("passed", "STOPPED", None, "FAILED"),
        *("passed", "passed", "FAILED", "passed"),
    ]
    assert "  Hanging was stopped\n" in summary
    assert "  matvecs: Fatal Python error: Aborted\n" in summary
    assert re.search("  memcheck CudaKernels.* Invalid __global__ read\n", summary)
    assert not machine.survivors()


def test_many_failures_share_the_summarys_lines(machine):
    stages = ("smoke", "sanitizer", "opencl")
    summary, _ = machine.check(*stages, FINDING="Race", OCL_ICD_VENDORS="/dev/null")
    assert len(summary.splitlines()) == 20
    assert "opencl is not available: no driver is installed" in summary


def test_without_a_gpu_each_stage_says_so(machine):
    summary, verdicts = machine.check("smoke", "conformance", CUDA_VISIBLE_DEVICES="")
    assert verdicts["smoke"] == verdicts["conformance"] == "FAILED"
    assert re.search("  Products: .*the driver finds no GPU", summary)
    assert re.search("  list tests: .*the driver finds no GPU", summary)


def test_a_stage_that_runs_no_test_has_not_passed(machine):
    summary, verdicts = machine.check("conformance", "--tests", "Misspelt.*")
    assert verdicts["conformance"] == "NOT RUN"
    assert "no test matches" in summary


def test_a_stopped_run_ends_its_jobs_and_gives_its_summary(machine, replace):
    replace("tests/python/cuda_smoke.py", HANGING)
    machine.pids.write_text("")
    process = machine.start("smoke", "conformance")
    while process.poll() is None and not machine.pids.read_text():
        time.sleep(0.05)
    process.send_signal(signal.SIGTERM)
    _, verdicts = machine.finish(process, 130)
    assert list(verdicts.values()) == ["passed", "STOPPED", "NOT RUN", "NOT RUN"]
    assert not machine.survivors()


def test_a_build_that_fails_costs_only_the_stages_that_need_it(machine, replace):
    replace("tests/devices.cmake", 'message(FATAL_ERROR "no GoogleTest")')
    summary, verdicts = machine.check("smoke", "conformance")
    assert list(verdicts.values()) == ["passed", "passed", "FAILED", "NOT RUN"]
    assert "no GoogleTest" in summary


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["smok"], "'smok' is not one of smoke, frameworks"),
        (["race=soon"], "race=soon"),
        (["--time", "0"], "--time"),
        (["--logs", "/dev/null/logs"], "cannot write /dev/null/logs"),
    ],
)
def test_bad_arguments_are_refused(arguments, cause):
    done = subprocess.run([ROOT / "scripts/check-cuda", *arguments], capture_output=True, text=True)
    assert done.returncode == 2
    assert cause in done.stderr
