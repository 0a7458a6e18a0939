"""Runs contestants in turn on the same cores, each in a process of its own."""

import json
import os
import signal
import subprocess
import sys
import time
from pathlib import Path
from typing import Any

from attention_cases import Attention
from cases import Case
from native import PEERS_FOLDER
from passes import Pass
from runners import PYPI_NUMPY, THREADS
from verdicts import PEER_NAMES, C, Result

# A peer this far behind the best is not timed further, and one this far behind sits out the
# larger cases of its kind, where one call can take minutes.
DROP_BEHIND = 1.6
HOPELESS = 8


class Failure(SystemExit):
    """A contestant's process has ended: it crashed, was wrong, or is not installed."""

    def __init__(self, name: str) -> None:
        super().__init__(f"{name} failed; has benchmarks/setup been run?")
        self.name = name


class Contestant:
    """Its process is stopped between turns, so that its spinning threads take no core."""

    def __init__(self, name: str, script: str, *arguments: str) -> None:
        self.name = name
        # A system may pin OpenBLAS to old kernels; the peers get their best.
        env = {key: value for key, value in os.environ.items() if not key.startswith("OPENBLAS_")}
        for library in ("OMP", "OPENBLAS", "BLIS", "MKL", "CLIFFLESS"):
            env[f"{library}_NUM_THREADS"] = str(THREADS)
        env["CLIFFLESS_CACHE_DIR"] = "/dev/null/none"  # Untuned.
        env["POCL_AFFINITY"] = "1"  # Its threads otherwise often share one core.
        if "compiled" in name:
            # conda-forge's PyTorch does not link Inductor's code to SLEEF, which leaves it scalar.
            env["LD_PRELOAD"] = str(PEERS_FOLDER / "py/lib/libsleef.so")
        python = PEERS_FOLDER / "wheels/bin/python" if name == PYPI_NUMPY else Path(sys.executable)
        if not python.exists():
            raise Failure(name)
        command = [str(python), str(Path(__file__).with_name(script)), name, *arguments]
        self.process = subprocess.Popen(
            command, env=env, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True, bufsize=1
        )

    def ask(self, line: str = "") -> float | None:
        assert self.process.stdin is not None
        assert self.process.stdout is not None
        self.process.send_signal(signal.SIGCONT)
        self.process.stdin.write(line + "\n")
        answer = self.process.stdout.readline()
        if not answer:
            raise Failure(self.name)
        self.process.send_signal(signal.SIGSTOP)
        seconds: float | None = json.loads(answer)
        return seconds


class Contest:
    """The processes last from case to case."""

    def __init__(self, rounds: int, seconds: float, turn_seconds: float = 0.04) -> None:
        self.rounds = rounds
        self.seconds = seconds
        self.turn_seconds = turn_seconds
        self.contestants: dict[str, Contestant] = {}
        self.hopeless: set[tuple[str, Case | Pass | Attention]] = set()
        # Those that are still timed in the latest case.
        self.running: list[str] = []

    def close(self) -> None:
        for name in list(self.contestants):
            self.dismiss(name)

    def dismiss(self, name: str) -> None:
        """Its next case starts a new process."""
        if contestant := self.contestants.pop(name, None):
            contestant.process.kill()
            contestant.process.wait()

    def run(self, case: C, runners: list[str]) -> Result[C]:
        self.running = []
        for name in runners:
            if name not in self.contestants:
                self.contestants[name] = Contestant(name, "worker.py", str(self.turn_seconds))
            if (name, case.kind) not in self.hopeless and self.contestants[name].ask(str(case)):
                self.running.append(name)
        result = Result(case, {name: [] for name in self.running})
        self.add_rounds(result, self.rounds)
        return result

    def add_rounds(self, result: Result[Any], rounds: int) -> None:
        """To the result of the latest case."""
        start, first = time.monotonic(), len(result.rounds["cliffless"])
        for round in range(first, first + rounds):
            for name in self.running if round % 2 else reversed(self.running):
                result.rounds[name].append(self.contestants[name].ask() or 0)
            for name in [name for name in self.running if name in PEER_NAMES]:
                behind = min(result.rounds[name]) / min(result.rounds[result.best_peer])
                if behind > HOPELESS and result.seconds(name) > 0.2:
                    self.hopeless.add((name, result.case.kind))
                if behind > (DROP_BEHIND if round else 2 * DROP_BEHIND):
                    self.running.remove(name)
            if round >= 4 and time.monotonic() - start > self.seconds:
                break
