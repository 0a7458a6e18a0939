"""Runs processes side by side until a deadline, and collects their output in one log."""

import contextlib
import os
import re
import shlex
import signal
import subprocess
import tempfile
import time
from collections import deque
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO

CORES = len(os.sched_getaffinity(0))
#: Of a job's output, the log keeps this much from each end.
KEPT_BYTES = 32 << 10
#: How long stopped jobs have to end their own children.
GRACE_SECONDS = 2

_SKIPPED = re.compile(r"^\[  SKIPPED \]|^OK \(skipped", re.MULTILINE)
#: What a compiler, CMake, Python, C++, compute-sanitizer or GoogleTest says first of a fault.
_CAUSE = re.compile(
    r"^(.*\berror: .*|CMake Error.*\n.*|[\w.]*(Error|Exception)(:.*|$)| +what\(\):.*"
    r"|=========+ (?!COMPUTE-SANITIZER|ERROR SUMMARY: 0|RACECHECK SUMMARY: 0)\S.*"
    r"|.*: Failure(\n.+){0,4})",
    re.MULTILINE,
)


@dataclass
class Job:
    name: str
    command: Sequence[str | Path]
    env: Mapping[str, str] = field(default_factory=dict)
    #: Or passed, skipped, failed, or stopped.
    state: str = "not started"
    output: str = ""

    def last_line(self) -> str:
        return self.output.strip().rpartition("\n")[2]

    def cause(self) -> str:
        """One line on why it failed."""
        found = _CAUSE.search(self.output)
        return " ".join((found[0] if found else self.last_line()).split())


class _Process:
    """A job that has started, in a process group of its own."""

    def __init__(self, job: Job, output: IO[bytes]) -> None:
        self.job, self.output, self.start = job, output, time.monotonic()
        self.popen = subprocess.Popen(
            job.command,
            env={**os.environ, **job.env},
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
            start_new_session=True,
        )

    def send(self, number: int) -> None:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(self.popen.pid, number)

    def finish(self, status: int | None) -> str:
        """Gives the job its result, and returns how it ended. A stopped job has no status."""
        self.send(signal.SIGKILL)
        with self.output:
            self.output.seek(0)
            text = self.output.read().decode(errors="replace")
        if status is not None and status < 0:
            text += f"\n{signal.strsignal(-status)}\n"
        self.job.output = text
        if status == 0:
            self.job.state = "skipped" if _SKIPPED.search(text) else "passed"
        else:
            self.job.state = "stopped" if status is None else "failed"
        return f"{self.job.state} after {time.monotonic() - self.start:.1f} s"


def _write(log: Path, job: Job, ending: str) -> None:
    text = job.output
    if len(text) > 2 * KEPT_BYTES:
        text = f"{text[:KEPT_BYTES]}\n[the middle is left out]\n{text[-KEPT_BYTES:]}"
    words = [*(f"{name}={value}" for name, value in job.env.items()), *map(str, job.command)]
    with log.open("a", encoding="utf-8") as file:
        print(f"== {job.name}: {ending}\n$ {shlex.join(words)}\n{text}", file=file)


def run(jobs: Sequence[Job], log: Path, deadline: float, workers: int = CORES) -> None:
    """Starts them in order. Those that run at the deadline, or at an interruption, are stopped."""
    waiting = deque(jobs)
    running: list[_Process] = []
    try:
        while (waiting or running) and time.monotonic() < deadline:
            while waiting and len(running) < workers:
                job = waiting.popleft()
                try:
                    running.append(_Process(job, tempfile.TemporaryFile()))  # noqa: SIM115
                except OSError as error:
                    job.state, job.output = (
                        "failed",
                        f"cannot run {error.filename}: {error.strerror}",
                    )
                    _write(log, job, job.state)
            time.sleep(0.02)
            for process in [each for each in running if each.popen.poll() is not None]:
                running.remove(process)
                _write(log, process.job, process.finish(process.popen.returncode))
    finally:
        for process in running:
            process.send(signal.SIGTERM)
        # One that is stuck in the driver may outlive even SIGKILL, so none is waited for longer.
        patience = time.monotonic() + GRACE_SECONDS
        for process in running:
            with contextlib.suppress(subprocess.TimeoutExpired):
                process.popen.wait(max(patience - time.monotonic(), 0))
            _write(log, process.job, process.finish(None))
