"""The suites for conversion and softmax, and the speed that each must reach."""

import itertools
from collections.abc import Iterator

from cases import DTYPES
from pass_runners import PASS_PEERS
from passes import Pass
from verdicts import Result, Suite, Verdict, mean, speedup, worst

Results = list[Result[Pass]]

ROWS = (2, 3, 8, 17, 33, 100, 1000, 4096, 151936)
ATTENTION = (64, 16, 100, 100)


def share_of_copy(result: Result[Pass]) -> float:
    return result.ratio("copy")


def against_peers(results: Results) -> Iterator[Verdict]:
    if behind := [r for r in results if share_of_copy(r) < 0.9]:
        yield worst("against the fastest peer, under 90% of the copy limit", behind, speedup, 1.1)


def evenness(result: Result[Pass]) -> float:
    ratio = result.ratio("larger") * result.case.shape[1] / (result.case.shape[1] + 1)
    return min(ratio, 1 / ratio)


def judge_sizes(results: Results) -> Iterator[Verdict]:
    yield worst("time an element beside the next size's", results, evenness, 1 / 1.05)
    yield from against_peers(results)


def judge_pairs(results: Results) -> Iterator[Verdict]:
    small = [r for r in results if "f8" in str(r.case)]
    yield worst(
        "share of the copy limit", [r for r in results if r not in small], share_of_copy, 0.85
    )
    yield worst("share of the copy limit, fp8", small, share_of_copy, 0.6)


def judge_conversions(results: Results) -> Iterator[Verdict]:
    yield worst("against the fastest peer", results, speedup, 1)


def judge_in_place(results: Results) -> Iterator[Verdict]:
    yield worst(
        "time out of place over in place", results, lambda r: 1 / r.ratio("in_place"), 1 / 1.2
    )


def judge_transposes(results: Results) -> Iterator[Verdict]:
    yield worst("against PyTorch", results, lambda r: r.ratio("torch"), 2)


def judge_attention(results: Results) -> Iterator[Verdict]:
    yield worst("against the fastest peer", results, speedup, 2.5)
    yield worst("against our f32", results, lambda r: r.ratio("as_f32"), 1)


def judge_softmax(results: Results) -> Iterator[Verdict]:
    yield mean("against the fastest peer", results, speedup, 2)
    yield from against_peers(results)


PASS_SUITES = {
    "sizes": Suite(
        [
            Pass("f32", "bf16", (140, n), options=options)
            for options in (("serial",), (), ("serial", "cold"), ("cold",))
            for n in (1061, 2129, 3850, 3851, 3852, 5441, 6737)
        ],
        [*PASS_PEERS, "larger", "copy"],
        judge_sizes,
    ),
    "conversions": Suite(
        [
            Pass(source, target, (size,))
            for source, target in itertools.permutations(("f32", "bf16", "f16"), 2)
            for size in (65_521, 539_140, 1 << 25)  # In L2, L3 and memory.
        ],
        [*PASS_PEERS, "copy"],
        judge_conversions,
    ),
    "pairs": Suite([Pass(a, b, (1 << 25,)) for a in DTYPES for b in DTYPES], ["copy"], judge_pairs),
    "inplace": Suite(
        [
            Pass(a, b, (n,))
            for a, b in (("f32", "bf16"), ("f64", "f32"), ("f32", "f8_e4m3fn"))
            for n in (539140, 1 << 25)
        ],
        ["in_place"],
        judge_in_place,
    ),
    "transposes": Suite(
        [Pass("f32", "bf16", shape, options=("t",)) for shape in ((4096, 4096), (4095, 4097))],
        [*PASS_PEERS, "copy"],
        judge_transposes,
    ),
    "attention": Suite(
        [Pass(type, type, ATTENTION, 3) for type in ("bf16", "f16")],
        [*PASS_PEERS, "as_f32", "copy"],
        judge_attention,
    ),
    "softmax": Suite(
        [
            Pass(type, type, shape, axis)
            for type in ("f32", "bf16")
            for shape, axis in [
                *(((10**7 // n, n), 1) for n in ROWS),
                *((ATTENTION, axis) for axis in range(4)),
            ]
        ],
        [*PASS_PEERS, "copy"],
        judge_softmax,
    ),
}
