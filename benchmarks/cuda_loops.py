"""Counts the instructions of CUDA kernels as NVRTC compiles them for an H100. It needs no GPU.

For each kernel that a problem launches, it prints the registers and the longer innermost
loops. It needs the tests' build, NVRTC, and nvdisasm,
which is in the toolkit and in PyPI's nvidia-cuda-nvdisasm.
"""

import argparse
import os
import re
import subprocess
import tempfile
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

BUILD = Path(__file__).parents[1] / "build/dev"
PROBLEMS = [
    "linear:q4_0:16x8192x8192:x=f16:y=f16",
    "linear:q4_k:32x8192x8192:x=f16:y=f16",
    "linear:q4_0:4096x4096x4096:x=f16:y=f16",
    "linear:q4_k:4096x4096x4096:x=bf16:y=bf16",
    "linear:q4_0:4096x4096x4096",
    "matmul:f16:16x4096x4096:nt",
    "matmul:f16:16x4096x4097:nt",
]
#: A shorter loop only copies or counts.
LEAST_LOOP = 40


def loops(assembly: str) -> Iterator[Counter[str]]:
    """The instructions of each loop that has no other within it."""
    lines = assembly.splitlines()
    labels = {line[:-1]: at for at, line in enumerate(lines) if line.startswith(".L_")}
    last_end = -1
    for end, line in enumerate(lines):
        branch = re.search(r"BRA.*`\((\.L_\w+)\)", line)
        if branch and labels[branch[1]] < end:
            if labels[branch[1]] > last_end:
                body = "\n".join(lines[labels[branch[1]] : end + 1])
                yield Counter(re.findall(r"\*/\s+(?:@!?U?P\w+ )?([A-Z0-9]+)", body))
            last_end = end


def report(problem: str, nvdisasm: str) -> None:
    with tempfile.TemporaryDirectory() as cache:
        # The emulated driver loads what NVRTC compiles, and then fails to run it.
        libraries = f"{BUILD / 'emulation/driver'}:{os.environ.get('LD_LIBRARY_PATH', '')}"
        subprocess.run(
            [BUILD / "cliffless", "bench", problem, "--device", "cuda"],
            env=os.environ | {"LD_LIBRARY_PATH": libraries, "CLIFFLESS_CACHE_DIR": cache},
            capture_output=True,
        )
        for entry in sorted(Path(cache, "programs").iterdir()):
            name, stored = entry.name.split("-")[0], entry.read_bytes()
            entry.write_bytes(stored[stored.index(b"\x7fELF") :])
            assembly = subprocess.check_output([nvdisasm, entry], text=True)
            registers = 1 + max(map(int, re.findall(r"\bR(\d+)\b", assembly)))
            print(f"{problem} {name}: {registers} registers")
            for loop in loops(assembly):
                if loop.total() >= LEAST_LOOP:
                    most = ", ".join(f"{count} {kind}" for kind, count in loop.most_common(6))
                    print(f"  {loop.total():5} instructions: {most}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("problems", nargs="*", default=PROBLEMS)
    parser.add_argument("--nvdisasm", default="nvdisasm")
    options = parser.parse_args()
    for problem in options.problems:
        report(problem, options.nvdisasm)


if __name__ == "__main__":
    main()
