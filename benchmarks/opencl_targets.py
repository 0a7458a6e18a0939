"""The suites on an OpenCL device, and the speed that each must reach."""

from collections.abc import Iterator

from cases import Case
from verdicts import Result, Suite, Verdict, speedup, worst

Results = list[Result[Case]]
SIDES = (512, 1000, 1024, 1025)


def squares(*types: str) -> list[Case]:
    return [Case(type, n, n, n, opencl=True) for type in types for n in SIDES]


def judge_squares(results: Results) -> Iterator[Verdict]:
    yield worst("against CLBlast", results, speedup, 3)
    yield worst("against our CPU back end", results, lambda r: r.ratio("on_cpu"), 0.5)


def judge_types(results: Results) -> Iterator[Verdict]:
    def rate(result: Result[Case]) -> float:
        return result.ratio("as_f32") * (4 if result.case.type == "c64" else 1)

    yield worst("GFLOP/s against our f32", results, rate, 0.95)


def judge_thin(results: Results) -> Iterator[Verdict]:
    yield worst("against CLBlast", [r for r in results if not r.reads_at_limit], speedup, 2)


OPENCL_SUITES = {
    "opencl-squares": Suite(squares("f32", "c64"), ["clblast", "on_cpu"], judge_squares),
    "opencl-types": Suite(squares("c64", "bf16", "f16"), ["as_f32"], judge_types),
    "opencl-thin": Suite(
        [Case("f32", 32, 32, 32, batch=batch, opencl=True) for batch in (256, 4096)]
        + [
            Case("f32", 1, n, n, turned, opencl=True)
            for n in (1024, 4096)
            for turned in (False, True)
        ],
        ["clblast", "read"],
        judge_thin,
    ),
}
