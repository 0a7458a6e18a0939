"""Runs contestants in turn on the same cores, each in a process of its own."""

import json
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

from cases import Case
from passes import Pass
from runners import THREADS
from verdicts import PEER_NAMES, C, Result

# A peer this far behind the best is not timed further, and one this far behind sits out the
# larger cases of its kind, where one call can take minutes.
DROP_BEHIND = 1.6
HOPELESS = 8


class Contestant:
    """Its process is stopped between turns, so that its spinning threads take no core."""

    def __init__(self, name: str, script: str = "worker.py") -> None:
        self.name = name
        # A system may pin OpenBLAS to old kernels; the peers get their best.
        env = {key: value for key, value in os.environ.items() if not key.startswith("OPENBLAS_")}
        for library in ("OMP", "OPENBLAS", "BLIS", "MKL", "CLIFFLESS"):
            env[f"{library}_NUM_THREADS"] = str(THREADS)
        env["CLIFFLESS_CACHE_DIR"] = "/dev/null/none"  # Untuned.
        env["POCL_AFFINITY"] = "1"  # Its threads otherwise often share one core.
        command = [sys.executable, str(Path(__file__).with_name(script)), name]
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
            raise SystemExit(f"{self.name} failed; has benchmarks/setup been run?")
        self.process.send_signal(signal.SIGSTOP)
        seconds: float | None = json.loads(answer)
        return seconds


class Contest:
    def __init__(self, rounds: int, seconds: float) -> None:
        self.rounds = rounds
        self.seconds = seconds
        self.contestants: dict[str, Contestant] = {}
        self.hopeless: set[tuple[str, Case | Pass]] = set()

    def close(self) -> None:
        for contestant in self.contestants.values():
            contestant.process.kill()

    def run(self, case: C, runners: list[str]) -> Result[C]:
        kind = case.kind
        running = []
        for name in runners:
            if name not in self.contestants:
                self.contestants[name] = Contestant(name)
            if (name, kind) not in self.hopeless and self.contestants[name].ask(str(case)):
                running.append(name)
        result = Result(case, {name: [] for name in running})
        start = time.monotonic()
        for round in range(self.rounds):
            for name in running if round % 2 else reversed(running):
                result.rounds[name].append(self.contestants[name].ask() or 0)
            for name in [name for name in running if name in PEER_NAMES]:
                behind = min(result.rounds[name]) / min(result.rounds[result.best_peer])
                if behind > HOPELESS and result.seconds(name) > 0.2:
                    self.hopeless.add((name, kind))
                if behind > (DROP_BEHIND if round else 2 * DROP_BEHIND):
                    running.remove(name)
            if round >= 4 and time.monotonic() - start > self.seconds:
                break
        return result
