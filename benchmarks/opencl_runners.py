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


def is_sound(parameters: dict[str, int]) -> bool:
    """With GEMMK=1 and a tile that is not square, CLBlast 1.5.3 gives wrong answers or crashes."""
    return parameters.get("GEMMK") != 1 or parameters["MWG"] == parameters["NWG"]


def tuned(family: str) -> list[str]:
    """The best parameters of each stage of each run of a tuner, whatever its precision."""
    files = sorted((PEERS_FOLDER / "clblast").glob(f"clblast_{family}_*[0-9].json"))
    found = []
    for stage in (json.loads(file.read_text()) for file in files):
        results = [x for x in stage["results"] if is_sound(x["parameters"])]
        if results and stage["kernel_family"].rstrip("_0123456789") == family:
            best = min(results, key=lambda x: x["time"])["parameters"]
            found.append(" ".join(f"{name}={value}" for name, value in best.items()))
    return found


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
