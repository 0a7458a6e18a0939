"""How time and memory follow the work, and time the cores. It exits 1 if a target is missed."""

import os
import re
import subprocess
import sys
import tempfile
import timeit
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import gguf
import numpy as np
from safetensors.numpy import save_file

import cliffless
from cases import DTYPES, random
from verdicts import Verdict

Call = Callable[[], object]
CORES = sorted(os.sched_getaffinity(0))
ROUNDS = 7
# Ten times the work may take this much more than ten times the time or the memory.
SLACK = 1.3


def product(m: int, n: int, k: int, threads: int = 0) -> Call:
    a, b, c = (random(shape, "f32", 0) for shape in ((m, k), (k, n), (m, n)))
    return partial(cliffless.matmul, a, b, out=c, threads=threads)


def model(folder: Path, suffix: str, count: int) -> Call:
    path = folder / f"{count}.{suffix}"
    tensors = {f"layers.{i}.weight": np.ones((2, 4), np.float32) for i in range(count)}
    if suffix == "safetensors":
        save_file(tensors, path)
    else:
        writer = gguf.GGUFWriter(path, "llama")
        for name, tensor in tensors.items():
            writer.add_tensor(name, tensor)
        writer.write_header_to_file()
        writer.write_kv_data_to_file()
        writer.write_tensors_to_file()
        writer.close()
    return lambda: dict(cliffless.load(path))


def workloads(folder: Path, times: int) -> Iterator[tuple[str, Call]]:
    yield "matmul, by M", product(1024 * times, 1024, 1024)
    yield "matmul, by N", product(1024, 1024 * times, 1024)
    yield "matmul, by K", product(1024, 1024, 1024 * times)
    x = random((8192 * times, 4096), "f32", 0)
    y = np.ones(x.shape, DTYPES["bf16"])
    yield "convert", partial(cliffless.convert, x, y.dtype, out=y)
    yield "transpose", partial(cliffless.convert, x.T, y.dtype, out=y.reshape(4096, -1))
    yield "softmax, by rows", partial(cliffless.softmax, x, out=y)
    yield "softmax, by their length", partial(cliffless.softmax, x.ravel(), out=y.ravel())
    yield "quantize", partial(cliffless.quantize, x, "q4_0")
    w = cliffless.quantize(x, "q4_0")
    yield "pack", partial(cliffless.pack, w)
    yield "linear", partial(cliffless.linear, x[:32], cliffless.pack(w), accuracy="relaxed")
    for suffix in ("safetensors", "gguf"):
        yield f"load, {suffix}", model(folder, suffix, 1000 * times)


def gain(what: str, base: Call, ours: Call, needed: float) -> Verdict:
    """The time of `base` over that of `ours`, which is also its own control."""
    rounds = [[timeit.timeit(call, number=1) for call in (base, ours, ours)] for _ in range(ROUNDS)]
    before, after, control = np.min(rounds, axis=0)
    return Verdict(what, before / after, needed, abs(np.log(after / control)))


def megabytes_of(call: Call) -> float:
    """The most that is resident during a call, beyond what was before."""

    def peak() -> float:
        return int(re.findall(r"VmHWM:\s+(\d+)", Path("/proc/self/status").read_text())[0]) / 1024

    Path("/proc/self/clear_refs").write_text("5")
    before = peak()
    call()
    return peak() - before


def growth(folder: Path) -> Iterator[Verdict]:
    for (name, usual), (_, large) in zip(workloads(folder, 1), workloads(folder, 10), strict=True):
        # A call may also need its threads' scratch memory.
        room = 10 * SLACK * megabytes_of(usual) + 32 * len(CORES)
        used = megabytes_of(large)
        yield Verdict(f"{name}: {used:.0f} MB, and the room over that", room / max(used, 1), 1, 0)
        ten_times = partial(timeit.timeit, usual, number=10)
        yield gain(f"{name}: ten calls over one ten times as large", ten_times, large, 1 / SLACK)


def cores() -> Iterator[Verdict]:
    deep, square = (32, 32, 262144), (2048, 2048, 2048)
    yield gain("32x32x262144 over one thread", product(*deep, 1), product(*deep), 0.75 * len(CORES))
    # The busy core still has half its time for us, and we need half of that.
    busy = subprocess.Popen([sys.executable, "-c", "while True: pass"])
    try:
        os.sched_setaffinity(busy.pid, CORES[-1:])
        needed = len(CORES) - 0.75
        yield gain(
            "with one core busy, over one thread", product(*square, 1), product(*square), needed
        )
    finally:
        busy.kill()


def main() -> int:
    missed = False
    with tempfile.TemporaryDirectory() as folder:
        for verdicts in (growth(Path(folder)), cores()):
            for verdict in verdicts:
                missed |= verdict.word == "MISSED"
                print(verdict, flush=True)
    return int(missed)


if __name__ == "__main__":
    sys.exit(main())
