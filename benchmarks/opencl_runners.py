"""How cliffless and CLBlast run a product on an OpenCL device."""

import ctypes
import json
from collections.abc import Callable, Iterator

from cases import Case
from native import PEERS_FOLDER, Product, Way, jobs_library, native


def on_device(function: str, case: Case) -> Iterator[Way]:
    a, c = case.a(), case.c()
    sizes = (case.type.encode(), case.m, case.n, case.k, case.batch, case.transposed)
    products = [
        Product(*sizes, a.ctypes.data, b.ctypes.data, c.ctypes.data) for b in case.stored_b()
    ]

    def result() -> object:
        jobs_library("opencl").read_output(ctypes.c_void_p(c.ctypes.data), ctypes.c_int64(c.nbytes))
        return c

    for way in native("opencl", function, [(ctypes.byref(p),) for p in products], products):
        yield Way(way.time, result)


def tuned(family: str) -> list[str]:
    """The best parameters of each stage of each run of a tuner, whatever its precision."""
    files = sorted((PEERS_FOLDER / "clblast").glob(f"clblast_{family}_*[0-9].json"))
    found = [json.loads(file.read_text()) for file in files]
    return [
        x["best_parameters"] for x in found if x["kernel_family"].rstrip("_0123456789") == family
    ]


def settings_for(case: Case) -> list[str]:
    if case.m == 1:
        kernels = {"xgemv": "Xgemv", "xgemv_fast": "XgemvFast", "xgemv_fast_rot": "XgemvFastRot"}
        return ["".join(f"{name} {x}\n" for family, name in kernels.items() for x in tuned(family))]
    routine = "GemmRoutine XGEMM_MIN_INDIRECT_SIZE="
    return [f"{routine}0\nXgemm {x}" for x in tuned("xgemm")] + [
        f"{routine}100000\nXgemmDirect {x}" for x in tuned("xgemm_direct")
    ]


def clblast(case: Case) -> Iterator[Way]:
    if case.type not in ("f32", "c64"):
        return
    if not tuned("xgemm"):
        raise SystemExit("CLBlast has not been tuned; run benchmarks/tune-clblast")
    for settings in settings_for(case):

        def use(settings: str = settings) -> None:
            jobs_library("opencl").set_parameters(case.type.encode(), settings.encode())

        use()
        for way in on_device("clblast_job", case):

            def run(calls: int, way: Way = way, use: Callable[[], None] = use) -> float:
                use()
                return way.time(calls)

            yield Way(run, way.result)
