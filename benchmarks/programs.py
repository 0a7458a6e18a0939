"""Races whole programs with cliffless and without: Transformers, llama.cpp and ONNX Runtime.

Run benchmarks/setup first, and this with the Python that it installs:

    build/peers/py/bin/python benchmarks/programs.py [RACE]...

Times are for a token, or else for a load or a pass. It exits 1 if a target is missed. With --avx2,
PyTorch and cliffless keep to AVX2, which makes a CPU with bf16 arithmetic stand for one without.
"""

import argparse
import math
import os
import statistics
import sys
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from contest import Contestant
from results import add_write_option, write
from verdicts import Verdict

AVX2 = {
    "ATEN_CPU_CAPABILITY": "avx2",
    "ONEDNN_MAX_CPU_ISA": "AVX2",
    "MKL_ENABLE_INSTRUCTIONS": "AVX2",
    "CLIFFLESS_MAX_ISA": "avx2",
}


@dataclass
class Race:
    stock: str
    #: How cliffless is used: first the way that is judged, then any others.
    ways: list[str]
    #: The speed that each phase must reach, or 0 to report it.
    needs: dict[str, float]
    #: A measurement that is no time, and how far above the stock program's it may be; or the least
    #: that a cosine may be.
    quality: dict[str, float] = field(default_factory=dict)
    #: In place of `needs`, where the stock program has bf16 instructions.
    needs_beside_bf16: dict[str, float] | None = None
    #: The same as `needs`, against the program that --llama-bench names.
    needs_beside_other: dict[str, float] = field(default_factory=dict)
    #: The program that has the ways, if it is not the stock one.
    own: str = ""


BESIDE_BF16 = {"prompt": 1.15, "generation": 1}
Q8 = ["q8_0,relaxed", "q8_0,strict", "q8_0,relaxed,own_pool"]
RACES = {
    "bf16-small": Race(
        "torch:small:bfloat16",
        ["dense,strict"],
        {"prompt": 3, "generation": 1.3},
        {"logit error": 0},
        BESIDE_BF16,
    ),
    "bf16-wide": Race(
        "torch:wide:bfloat16", ["dense,strict"], {"prompt": 3, "generation": 1.3}, {}, BESIDE_BF16
    ),
    "q8_0-small": Race(
        "torch:small:float32", Q8, {"prompt": 0, "generation": 1.5}, {"perplexity": 0.01}
    ),
    "q8_0-wide": Race("torch:wide:float32", Q8, {"prompt": 0, "generation": 3}),
    "f32-long": Race("torch:small:float32", ["dense,strict"], {"long prompt": 2.5}),
    "bf16-long": Race("torch:small:bfloat16", ["dense,strict"], {"long prompt": 1.8}),
    "Q4_0-long": Race(
        "llama:small:Q4_0",
        ["plug-in"],
        {"long prompt": 2.5, "generation after it": 1.8},
        {"perplexity": 0.005},
        needs_beside_other={"long prompt": 1.3, "generation after it": 1.2},
    ),
}
BESIDE_OTHER = {"prompt": 1.4, "generation": 1.1}
for _name in ("Q4_0-small", "Q4_K_M-small", "Q8_0-small", "Q4_0-wide", "Q4_K_M-wide", "Q4_K_M-moe"):
    _kind, _size = _name.split("-")
    RACES[_name] = Race(
        f"llama:{_size}:{_kind}",
        ["plug-in"],
        {"prompt": 1.4, "generation": 1.15 if _size == "wide" else 1, "loading": 1 / 1.2},
        {"peak MB": 0.05} | ({"perplexity": 0.005} if _size == "small" else {}),
        needs_beside_other=BESIDE_OTHER,
    )
for _kind in ("IQ3_S", "IQ2_XS"):
    RACES[f"{_kind}-wide"] = Race(
        f"llama:wide:{_kind}",
        ["plug-in"],
        {"prompt": 1.1, "generation": 1.1},
        needs_beside_other={"prompt": 1, "generation": 1},
    )
RACES |= {
    "bf16-moe": Race("torch:moe:bfloat16", ["dense,strict"], {"prompt": 1.5, "generation": 2}),
    "gguf-compiled": Race(
        "llama:small:Q4_0",
        ["stock,,compiled", "stock"],
        {"generation": 0.5},
        own="torch:small:Q4_0",
    ),
    "f32-compiled": Race(
        "torch:small:float32:stock,,compiled",
        ["dense,strict,compiled", "q8_0,relaxed,compiled"],
        {"generation": 1},
        own="torch:small:float32",
    ),
    "minilm": Race(
        "onnx:minilm:int8",
        ["q8_0,relaxed,compiled", "q8_0,relaxed", "stock,,compiled"],
        {"batch": 1, "one input": 0.8},
        {"worst cosine": 0.998},
        own="encoder:minilm:float32",
    ),
    "bert-autocast": Race("encoder:bert:autocast", ["dense,strict"], {"one input": 1}),
    **{
        f"{x}-bf16": Race(f"encoder:{x}:bfloat16", ["dense,strict"], {"batch": 1.2})
        for x in ("bert", "vit")
    },
    **{
        x: Race(f"encoder:{x}:float32", ["dense,strict"], {"batch": 1, "one input": 1})
        for x in ("wavlm", "mamba", "padded")
    },
}


def run(race: Race, rounds: int, has_bf16: bool, other: Path | None) -> Iterator[Verdict]:
    names = [race.stock, *(f"{race.own or race.stock}:{way}" for way in [*race.ways, race.ways[0]])]
    rivals = (
        [f"{race.stock.replace('llama', 'bench', 1)}:{other}"]
        if other and race.needs_beside_other
        else []
    )
    names += rivals
    contestants = []
    try:
        for name in names:
            contestants.append(Contestant(name, "program_worker.py"))
            contestants[-1].ask(
                "one input" if name.startswith(("encoder", "onnx")) else "generation"
            )
        for phase, needed in ((has_bf16 and race.needs_beside_bf16) or race.needs).items():
            running = (
                contestants
                if phase in race.needs_beside_other
                else contestants[: len(names) - len(rivals)]
            )
            times: list[list[float]] = [[] for _ in running]
            for round in range(rounds * (3 if phase == "generation" else 1)):
                for i in range(len(running))[:: 1 if round % 2 else -1]:
                    times[i].append(running[i].ask(phase) or 0)
            best = [statistics.mean(sorted(each)[:3]) for each in times]
            stock, *ours, control = best[: len(names) - len(rivals)]
            noise = abs(math.log(control / ours[0]))
            speeds = ", ".join(
                f"{way} {stock / t:.2f}x" for way, t in zip(race.ways, ours, strict=True)
            )
            print(f"  {phase}: stock {stock * 1e3:.3g} ms; {speeds}", flush=True)
            yield Verdict(phase, stock / ours[0], needed, noise)
            if rivals and phase in race.needs_beside_other:
                print(f"    {other}: {best[-1] * 1e3:.3g} ms", flush=True)
                what = f"{phase}, against the other llama-bench"
                yield Verdict(what, best[-1] / ours[0], race.needs_beside_other[phase], noise)
        for what, allowed in race.quality.items():
            theirs, own = (contestant.ask(what) or 0 for contestant in contestants[:2])
            print(f"  {what}: stock {theirs:.4f}, ours {own:.4f}")
            if what == "worst cosine":
                yield Verdict(what, own, allowed, 0)
                continue
            yield Verdict(f"{what}, stock over ours", theirs / own, 1 / (1 + allowed), 0)
    finally:
        for contestant in contestants:
            contestant.process.kill()


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("races", nargs="*", default=RACES, help=", ".join(RACES))
    parser.add_argument("--rounds", type=int, default=5, help="of prompts; generation has 3x")
    parser.add_argument("--avx2", action="store_true")
    parser.add_argument(
        "--llama-bench", type=Path, help="another one to race, such as ik_llama.cpp's"
    )
    add_write_option(parser)
    arguments = parser.parse_args()
    if unknown := set(arguments.races) - set(RACES):
        parser.error(f"there is no race {unknown.pop()!r}")
    if arguments.avx2:
        os.environ.update(AVX2)
    has_bf16 = not arguments.avx2 and "avx512_bf16" in Path("/proc/cpuinfo").read_text()
    missed = False
    for name in arguments.races:
        print(name, flush=True)
        rows = []
        for verdict in run(RACES[name], arguments.rounds, has_bf16, arguments.llama_bench):
            rows.append(verdict.row())
            missed |= verdict.word == "MISSED"
            figures = f"{verdict.measured:.3f}, needs {verdict.needed:.3f}"
            print(f"    {figures} (noise {verdict.noise:.0%}): {verdict.word}")
        if arguments.write:
            write(arguments.write, f"program {name}{', AVX2' * arguments.avx2}", rows)
    return int(missed)


if __name__ == "__main__":
    sys.exit(main())
