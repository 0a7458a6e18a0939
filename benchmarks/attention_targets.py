"""The suites of attention, and the speed that each must reach."""

from collections.abc import Iterator

from attention_cases import Attention
from verdicts import Result, Suite, Verdict, speedup, worst

Results = list[Result[Attention]]

ATTENTION_RIVALS = ["torch", "fma", "dot", "read"]


def share(result: Result[Attention]) -> float:
    return result.share_of_limit


def judge_prompts(results: Results) -> Iterator[Verdict]:
    yield worst("share of the FMA limit", results, lambda r: r.ratio("fma"), 0.75)
    if with_dot := [r for r in results if "dot" in r.rounds]:
        yield worst("share of the limit of bf16 dot products", with_dot, share, 0.6)
    for type, needed in (("f32", 2), ("bf16", 3)):
        yield worst("against PyTorch", [r for r in results if r.case.type == type], speedup, needed)


def judge_short(results: Results) -> Iterator[Verdict]:
    yield worst("against PyTorch", results, speedup, 2.5)


def judge_one_query(results: Results) -> Iterator[Verdict]:
    yield worst("share of the limit", results, share, 0.75)


ATTENTION_SUITES = {
    "prompts": Suite(
        [
            Attention(
                type, heads, length, length, depth, heads, causal=causal, relaxed=type == "bf16"
            )
            for type in ("f32", "bf16")
            for heads, length in ((16, 512), (8, 2048), (2, 8192))
            for depth in (64, 128)
            for causal in (False, True)
        ],
        ATTENTION_RIVALS,
        judge_prompts,
    ),
    "short_prompts": Suite(
        [
            Attention(type, 16, length, length, 64, 16, batch)
            for type in ("f32", "bf16")
            for length, batch in ((100, 64), (17, 8), (33, 8), (65, 8), (128, 8), (200, 8))
        ],
        ATTENTION_RIVALS,
        judge_short,
    ),
    "one_query": Suite(
        [
            Attention(type, 4 * groups, 1, keys, depth, groups)
            for type in ("f32", "f16", "bf16")
            for groups, keys, depth in (
                (8, 2048, 128),
                (2, 8192, 64),
                (1, 32768, 128),
                (8, 32768, 64),
            )
        ],
        ATTENTION_RIVALS,
        judge_one_query,
    ),
}
