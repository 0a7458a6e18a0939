"""Shows which CPUs the library's threads get, in a new interpreter."""

import json
import os
from pathlib import Path

import pytest

SIBLINGS = "/sys/devices/system/cpu/cpu{}/topology/thread_siblings_list"
# One CPU of each core.
CORES = sorted({Path(SIBLINGS.format(n)).read_text(): n for n in os.sched_getaffinity(0)}.values())
needs_two_cores = pytest.mark.skipif(len(CORES) < 2, reason="needs two cores")

REPORT = """
a = np.ones((300, 300), np.float32)
cliffless.matmul(a, a, threads=2)
tasks = [int(task) for task in os.listdir("/proc/self/task")]
(worker,) = [task for task in tasks if open(f"/proc/{task}/comm").read() == "cliffless\\n"]
print([cliffless.default_threads(), *(sorted(os.sched_getaffinity(task)) for task in (0, worker))])
"""


def placement(python, start, cpus, **env):
    """The default thread count, the main thread's CPUs and a worker's, in a process that is held
    to `cpus` as by taskset and then runs `start`."""
    counts = {"CLIFFLESS_NUM_THREADS": "", "OPENBLAS_NUM_THREADS": "", "OMP_NUM_THREADS": "2"}
    done = python(f"os.sched_setaffinity(0, {cpus})\n{start}\n{REPORT}", **counts, **env)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)
