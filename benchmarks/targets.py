"""The suites of products, and the speed that each must reach."""

import itertools
import math
from collections.abc import Iterator

from cases import COMPLEX, MALLOC_OFFSET, SCALES_AT, SMALL_FORMATS, Case
from runners import BLAS_PEERS, DENSE_PEERS, PYPI_NUMPY
from verdicts import Result, Suite, Verdict, mean, speedup, worst

Results = list[Result[Case]]


def judge_peers(results: Results) -> Iterator[Verdict]:
    yield worst("against the fastest peer", results, speedup, 1.0)


def judge_small(results: Results) -> Iterator[Verdict]:
    yield mean("against the fastest peer", results, speedup, 1.1)


def judge_limits(results: Results) -> Iterator[Verdict]:
    one = [r for r in results if r.case.m == 1]
    few = [r for r in results if 2 <= r.case.m <= 32]
    yield worst("share of the read limit at M = 1", one, lambda r: r.ratio("read"), 0.85)
    yield worst("share of the limit at M = 2 to 32", few, lambda r: r.share_of_limit, 0.7)


def judge_rows(results: Results) -> Iterator[Verdict]:
    yield mean("against the fastest peer", results, speedup, 1.15)
    yield worst(
        "against the fastest peer", [r for r in results if not r.reads_at_limit], speedup, 0.95
    )
    yield from judge_limits(results)


def judge_half(results: Results) -> Iterator[Verdict]:
    yield mean("against the fastest peer", results, speedup, 1.5)
    yield worst("against our f32", results, lambda r: r.ratio("as_f32"), 1 / 1.03)
    few = [r for r in results if r.case.m <= 4]
    yield worst("against our f32 at M <= 4", few, lambda r: r.ratio("as_f32"), 1 / 0.6)
    yield from judge_limits(results)


def judge_bf16(results: Results) -> Iterator[Verdict]:
    yield mean("against the fastest peer", results, speedup, 1.1)
    yield worst("against the fastest peer", results, speedup, 1)
    yield worst("against our f32", results, lambda r: r.ratio("as_f32"), 1)


def judge_packed_bf16(results: Results) -> Iterator[Verdict]:
    many = [r for r in results if r.case.m >= 64]
    yield worst("share of the limit", many, lambda r: r.share_of_limit, 0.85)
    if raced := [r for r in many if r.best_peer]:
        yield worst("against oneDNN", raced, speedup, 1.1)
    yield worst("against our f32", results, lambda r: r.ratio("as_f32"), 1)


def judge_matrix(results: Results) -> Iterator[Verdict]:
    dense = [r for r in results if not r.case.quantized]
    yield worst("against oneDNN", dense, speedup, 1)
    yield mean("against ggml", [r for r in results if r.case.quantized], speedup, 1.5)


def judge_quantized(results: Results) -> Iterator[Verdict]:
    yield mean("against ggml", results, speedup, 1.5)
    yield worst("against ggml", [r for r in results if not r.reads_at_limit], speedup, 0.97)
    one = [r for r in results if r.case.m == 1]
    yield worst("share of the read limit at M = 1", one, lambda r: r.ratio("read"), 0.85)


def judge_formats(results: Results) -> Iterator[Verdict]:
    yield worst("against ggml", results, speedup, 1)


def judge_small_formats(results: Results) -> Iterator[Verdict]:
    yield worst("against ggml", results, speedup, 1.1)
    for format in SMALL_FORMATS:
        yield mean(
            f"{format} against ggml", [r for r in results if r.case.type == format], speedup, 2
        )


def judge_quantized_row(results: Results) -> Iterator[Verdict]:
    yield worst("share of the read limit", results, lambda r: r.ratio("read"), 0.9)
    yield worst("against ggml", results, speedup, 1.1)


def judge_unpacked(results: Results) -> Iterator[Verdict]:
    yield worst("against ggml without its repacking", results, speedup, 1)


def judge_dot(results: Results) -> Iterator[Verdict]:
    yield worst("against NumPy", results, speedup, 1)


def judge_strict(results: Results) -> Iterator[Verdict]:
    one, many = ([r for r in results if r.case.m == m] for m in (1, 512))
    yield worst("relaxed time over strict at M = 1", one, lambda r: 1 / r.ratio("strict"), 1 / 1.7)
    yield worst(
        "f32 time over strict at M = 512",
        many,
        lambda r: r.ratio("as_f32") / r.ratio("strict"),
        1 / 1.05,
    )


def judge_batches(results: Results) -> Iterator[Verdict]:
    yield worst("t(b + 1) over t(b)", results, lambda r: r.ratio("next"), 1 / 1.1)
    one = [r for r in results if r.case.m == 1]
    yield worst("t(1) over t(2)", one, lambda r: 1 / r.ratio("next"), 1 / 1.3)


def judge_pack(results: Results) -> Iterator[Verdict]:
    yield worst(
        "GB/s on one core", results, lambda r: r.case.weight_bytes / r.seconds("pack") / 1e9, 1
    )


def judge_llama(results: Results) -> Iterator[Verdict]:
    for (format, m), group in itertools.groupby(results, lambda r: (r.case.type, r.case.m)):
        counted = [(LLAMA_7B[r.case.n, r.case.k], r) for r in group]
        ours, control, ggml = (
            1e3 * sum(count * r.seconds(runner) for count, r in counted) / m
            for runner in ("cliffless", "control", "ggml")
        )
        what = f"{format} at batch {m}, {ours:.1f} ms a token against ggml's {ggml:.1f}"
        yield Verdict(what, ggml / ours, 1, abs(math.log(control / ours)))


def judge_call(results: Results) -> Iterator[Verdict]:
    yield worst(
        "100 ns over our time from C++", results, lambda r: 100e-9 / r.seconds("cliffless"), 1
    )
    yield worst(
        "against np.matmul from Python", results, lambda r: r.ratio("numpy") / r.ratio("python"), 1
    )


def judge_complex(results: Results) -> Iterator[Verdict]:
    yield worst("against the fastest peer", results, speedup, 1)
    yield worst("GFLOP/s over our real product's", results, lambda r: r.ratio("as_real"), 0.97)


def judge_complex_batches(results: Results) -> Iterator[Verdict]:
    yield mean("against the fastest peer", results, speedup, 1.3)
    yield worst("against the fastest peer", results, speedup, 1.3)


def judge_relaxed(results: Results) -> Iterator[Verdict]:
    for complex, needed in ((True, 1.25), (False, 1.15)):
        kind = [r for r in results if (r.case.type in COMPLEX) == complex]
        yield worst("against the fastest peer", kind, speedup, needed)


def judge_drop_in(results: Results) -> Iterator[Verdict]:
    yield worst("C++ time over the drop-in's", results, lambda r: 1 / r.ratio("drop_in"), 1 / 1.02)


def rows(*types: str) -> list[Case]:
    return [
        Case(type, 1 << power, 4096, 4096, transposed)
        for type in types
        for transposed in (False, True)
        for power in range(12)
    ]


SMALL_SIZES = (8, 13, 16, 23, 32, 47, 64, 100, 128, 191, 256, 383, 512)
BATCHES = ((8, 1024), (13, 512), (16, 512), (32, 128), (47, 64), (64, 64), (128, 16), (255, 8))
MAIN_FORMATS = ("q4_0", "q8_0", "q4_k", "q6_k")
WEIGHT_SHAPES = ((4096, 4096), (11008, 4096), (4096, 11008), (1536, 576))
# How many matrices of each shape a token goes through.
LLAMA_7B = {(4096, 4096): 128, (11008, 4096): 64, (4096, 11008): 32, (32000, 4096): 1}
PRODUCT_SUITES = {
    "squares": Suite(
        [Case(type, n, n, n) for type in ("f32", "f64") for n in (1024, 1537, 2048, 3000, 4096)],
        [*DENSE_PEERS, "fma"],
        judge_peers,
    ),
    "small": Suite(
        [Case("f32", n, n, n) for n in SMALL_SIZES]
        + [Case("f32", n, n, n, batch=batch) for n, batch in BATCHES],
        [*DENSE_PEERS],
        judge_small,
    ),
    "rows": Suite(rows("f32"), [*DENSE_PEERS, "fma", "read"], judge_rows),
    "one_row": Suite(
        [
            Case("f32", 1, 3584, 3584, transposed, offset=offset)
            for transposed in (False, True)
            for offset in (0, MALLOC_OFFSET)
        ],
        [*DENSE_PEERS, "read"],
        judge_peers,
    ),
    "dot": Suite(
        [
            Case(type, 1, 1, 10**6, serial=True, offset=MALLOC_OFFSET)
            for type in ("f32", "f64", *COMPLEX)
        ],
        [PYPI_NUMPY],
        judge_dot,
    ),
    "half": Suite(rows("bf16", "f16"), [*DENSE_PEERS, "as_f32", "fma", "read"], judge_half),
    "bf16": Suite(
        [Case("bf16", n, n, n) for n in (256, 383, 512, 1024, 1537, 2048, 4096)]
        + [case for case in rows("bf16") if case.m >= 16],
        [*DENSE_PEERS, "as_f32", "fma", "dot", "read"],
        judge_bf16,
    ),
    "packed_bf16": Suite(
        [Case("bf16", 1 << power, 4096, 4096, transposed=True, packed=True) for power in range(12)],
        ["onednn", "as_f32", "fma", "dot", "read"],
        judge_packed_bf16,
    ),
    # For AMX, and Arm's matrix instructions.
    "matrix": Suite(
        [Case("bf16", n, n, n, relaxed=True) for n in (256, 512, 1024, 2048)]
        + [Case("bf16", 128, 4096, 4096, transposed, relaxed=True) for transposed in (False, True)]
        + [Case("bf16", 512, 4096, 4096, transposed=True, relaxed=True, packed=True)]
        + [Case(format, m, 4096, 4096) for format in MAIN_FORMATS for m in (4, 8, 16, 32, 512)],
        ["onednn", "ggml"],
        judge_matrix,
    ),
    "complex": Suite(
        [Case(type, n, n, n) for type in COMPLEX for n in (256, 383, 512, 1024, 1537, 2048)],
        [*BLAS_PEERS, "as_real", "fma"],
        judge_complex,
    ),
    "complex_batches": Suite(
        [Case(type, n, n, n, batch=batch) for type in COMPLEX for n, batch in BATCHES if n <= 64],
        [*BLAS_PEERS, "fma"],
        judge_complex_batches,
    ),
    "relaxed": Suite(
        [
            Case(type, n, n, n, relaxed=True)
            for type, n in (("c64", 2048), ("c128", 2048), ("f32", 4096), ("f64", 4096))
        ],
        [*BLAS_PEERS, "fma"],
        judge_relaxed,
    ),
    "drop_in": Suite(
        [Case(type, n, n, n) for type in ("f32", "f64", *COMPLEX) for n in (64, 128, 512)],
        ["drop_in"],
        judge_drop_in,
    ),
    "quantized": Suite(
        [
            Case(format, m, n, k)
            for format in MAIN_FORMATS
            for n, k in WEIGHT_SHAPES
            for m in (1, 2, 4, 8, 32, 512)
            if k % 256 == 0 or not format.endswith("_k")
        ],
        ["ggml", "read"],
        judge_quantized,
    ),
    "quantized_row": Suite(
        [Case(format, 1, n, k) for format in MAIN_FORMATS for n, k in WEIGHT_SHAPES[:3]],
        ["ggml", "read"],
        judge_quantized_row,
    ),
    "unpacked": Suite(
        [Case(format, 1, 4096, 4096, unpacked=True) for format in SCALES_AT],
        ["ggml", "read"],
        judge_unpacked,
    ),
    "formats": Suite(
        [
            Case(format, m, 4096, 4096)
            for format in SCALES_AT
            if format not in MAIN_FORMATS
            for m in (1, 8, 512)
        ],
        ["ggml"],
        judge_formats,
    ),
    "small_formats": Suite(
        [Case(format, m, 4096, 4096) for format in SMALL_FORMATS for m in (1, 8, 512)],
        ["ggml"],
        judge_small_formats,
    ),
    "strict": Suite(
        [Case(format, m, 4096, 4096) for format in MAIN_FORMATS for m in (1, 512)],
        ["strict", "as_f32"],
        judge_strict,
    ),
    "batches": Suite(
        [Case(format, m, 4096, 4096) for format in MAIN_FORMATS for m in range(1, 18)],
        ["next"],
        judge_batches,
    ),
    "pack": Suite([Case(format, 1, 4096, 4096) for format in SCALES_AT], ["pack"], judge_pack),
    "llama": Suite(
        [
            Case(format, m, n, k)
            for format in ("q4_0", "q4_k")
            for m in (1, 512)
            for n, k in LLAMA_7B
        ],
        ["ggml"],
        judge_llama,
    ),
    "call": Suite([Case("f32", 4, 4, 4)], ["python", "numpy"], judge_call),
}
