"""What llvm-mca expects of the inner loops on matrix instructions.

    python3 benchmarks/inner_loops.py

It reads the objects that `scripts/test` has built on x86-64, and needs Debian's llvm-22. For each
kernel it takes the innermost loop that is richest in the instruction, and prints that loop's share
of the rate which the instruction has alone.
"""

import re
import subprocess
from pathlib import Path
from typing import NamedTuple

BUILD = Path(__file__).parent.parent / "build"


class Kernel(NamedTuple):
    build: str
    source: str
    # A part of the function's name.
    function: str
    instruction: str
    cpus: tuple[str, ...]


NEOVERSE = ("neoverse-v1", "neoverse-v2")
KERNELS = [
    Kernel("dev", "amx", "squares<float, false>", "tdpbf16ps", ("sapphirerapids",)),
    Kernel("aarch64", "neonbf16", "tiles<3>", "bfmmla", NEOVERSE),
    Kernel("aarch64", "neoni8mm_quant", "32, 8, false", "smmla", NEOVERSE),
    Kernel("aarch64", "neoni8mm_quant", "32, 0, true", "smmla", NEOVERSE),
    Kernel("aarch64", "neoni8mm_quant", "16, 32, false", "smmla", NEOVERSE),
    Kernel("aarch64", "neondot_quant", "32, 4, false>::decoded_tile", "sdot", NEOVERSE),
]


def output_of(*command: str, given: str = "") -> str:
    return subprocess.run(command, input=given, capture_output=True, text=True, check=True).stdout


def inner_loop(kernel: Kernel) -> list[str]:
    """Its instructions, without the branches."""
    folder = BUILD / kernel.build / f"src/CMakeFiles/cliffless_{kernel.source}.dir/cpu/targets"
    listing = output_of(
        "llvm-objdump-22", "-dC", "--no-show-raw-insn", f"{folder}/{kernel.source}.cpp.o"
    )
    branch = re.compile(r"(?:j\w+|b|b\.\w+|[ct]bn?z)\s.*?0x(\w+) <")
    loops = []
    for function in listing.split("\n\n"):
        if kernel.function not in function.partition("\n")[0]:
            continue
        code = {int(at, 16): text for at, text in re.findall(r"^ +(\w+):\s+(.*)", function, re.M)}
        uses = [at for at, text in code.items() if text.startswith(kernel.instruction)]
        spans = [
            range(int(jump[1], 16), at) for at, text in code.items() if (jump := branch.match(text))
        ]
        for use in uses:
            span = min((span for span in spans if use in span), key=len, default=range(0))
            loops.append([code[at] for at in span if at in code and not branch.match(code[at])])
    return max(loops, key=lambda loop: len(only(kernel, loop)) ** 2 / (len(loop) + 1))


def only(kernel: Kernel, loop: list[str]) -> list[str]:
    return [text for text in loop if text.startswith(kernel.instruction)]


def cycles(kernel: Kernel, cpu: str, loop: list[str]) -> int:
    triple = "aarch64" if kernel.build == "aarch64" else "x86_64"
    text = "\n".join(re.sub(r"^adrp\s+(\w+),.*", r"mov \1, #0", line) for line in loop)
    report = output_of(
        "llvm-mca-22", f"-mtriple={triple}", f"-mcpu={cpu}", "-mattr=+i8mm,+bf16", given=text
    )
    return int(re.findall(r"Total Cycles: +(\d+)", report)[0])


def main() -> None:
    for kernel in KERNELS:
        loop = inner_loop(kernel)
        alone = only(kernel, loop)
        spills = sum(
            bool(re.search(r"^st.*\b[qd]\d+, \[sp|zmm\d+, \S*\(%rsp", text)) for text in loop
        )
        shares = ", ".join(
            f"{cpu} {cycles(kernel, cpu, alone) / cycles(kernel, cpu, loop):.0%}"
            for cpu in kernel.cpus
        )
        print(
            f"{kernel.instruction} in {kernel.function}: {len(alone)} of {len(loop)} instructions, "
            f"{spills} spills; {shares}"
        )


if __name__ == "__main__":
    main()
