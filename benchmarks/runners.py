"""How each contestant runs a product. Each offers every way that it has, and its fastest counts."""

import ctypes
import dataclasses
import functools
import itertools
import os
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

from cases import COMPLEX, Array, Case
from native import PEERS_FOLDER, Product, Way, native
from opencl_runners import clblast, on_device

THREADS = len(os.sched_getaffinity(0))
# Only up to this much work may one thread beat several.
SERIAL_FLOPS = 1e8
GEMMS = {"f32": "sgemm", "f64": "dgemm", "c64": "cgemm", "c128": "zgemm"}
# The peer that runs on the Python whose packages are PyPI's wheels.
PYPI_NUMPY = "np_pypi"
# NumPy multiplies f16 in a scalar loop, which can win only where a call's overhead decides.
NUMPY_F16_FLOPS = 1e6


def native_matmul(name: str, job: str, case: Case, *more: Any, c_type: str = "") -> Iterator[Way]:
    a, weights, c = case.a(), case.stored_b(), case.c("f32" if case.quantized else c_type)
    sizes = (case.type.encode(), case.m, case.n, case.k, case.batch, case.transposed)
    products = [Product(*sizes, a.ctypes.data, b.ctypes.data, c.ctypes.data) for b in weights]
    arguments = [(ctypes.byref(product), *more) for product in products]
    for way in native(name, f"{job}_job", arguments, (a, weights)):
        yield Way(way.time, lambda: c)


def interpreted(calls: list[Callable[[], Any]], to_array: Callable[[Any], Any]) -> Way:
    turns = itertools.cycle(calls)

    def run(count: int) -> float:
        start = time.perf_counter()
        for call in itertools.islice(turns, count):
            call()
        return time.perf_counter() - start

    return Way(run, lambda: to_array(next(turns)()))


def with_threads(way: Way, set_threads: Callable[[int], Any], threads: int) -> Way:
    def run(calls: int) -> float:
        set_threads(threads)
        return way.time(calls)

    return Way(run, way.result)


def thread_counts(case: Case) -> set[int]:
    if case.serial:
        return {1}
    return {THREADS, 1} if case.flops / case.batch <= SERIAL_FLOPS else {THREADS}


def blas(file: str, setter: str, half_names: dict[str, str], case: Case) -> Iterator[Way]:
    path = PEERS_FOLDER / "native" / "lib" / file
    name = (GEMMS | half_names).get(case.type)
    if name is None or not path.exists():
        return
    # Or BLIS's C functions would call the Fortran ones of the MKL that NumPy has loaded.
    set_threads = getattr(ctypes.CDLL(str(path), os.RTLD_DEEPBIND), setter)
    set_threads.argtypes = (ctypes.c_int64,)
    c_type = "f32" if case.type in half_names else ""
    batch_call, parallel_loop, _dot, packed = range(2, 6)  # `Way` in jobs/blas.cpp
    names = [name, f"{name}3m"] if case.relaxed else [name]
    for routine, entry in itertools.product(names, range(packed)):
        if entry == batch_call and "openblas" in file:
            continue  # It crashes in 0.3.34.
        if entry == parallel_loop and case.serial:
            continue
        more = (bytes(path), f"cblas_{routine}".encode(), entry)
        for way in native_matmul("blas", "matmul", case, *more, c_type=c_type):
            for threads in {1} if entry == parallel_loop else thread_counts(case):
                yield with_threads(way, set_threads, threads)
    if case.packed and case.type in GEMMS:
        threads = max(thread_counts(case))
        set_threads(threads)  # The packed layout depends on them.
        more = (bytes(path), f"cblas_{name}".encode(), packed)
        for way in native_matmul("blas", "matmul", case, *more):
            yield with_threads(way, set_threads, threads)


def drop_in(case: Case) -> Iterator[Way]:
    path = Path(__file__).parents[1] / "build" / "release" / "libcliffless_blas.so"
    routine = f"cblas_{GEMMS[case.type]}".encode()
    yield from native_matmul("blas", "matmul", case, bytes(path), routine, 0)


def onednn(case: Case) -> Iterator[Way]:
    for threads in thread_counts(case):
        yield from native_matmul("onednn", "linear" if case.packed else "matmul", case, threads)


def ggml(case: Case) -> Iterator[Way]:
    for repacks in (False,) if case.unpacked else (True, False):
        yield from native_matmul("ggml", "linear", case, max(thread_counts(case)), repacks)


def ours(case: Case, relaxed: bool = True) -> Iterator[Way]:
    if case.opencl:
        yield from on_device("matmul_job", case)
    else:
        job = "unpacked_linear" if case.unpacked else case.op
        relaxed = relaxed if case.quantized else case.relaxed
        yield from native_matmul("cliffless", job, case, relaxed, int(case.serial))


def pack(case: Case) -> Iterator[Way]:
    weights = case.stored_b()
    sizes = (case.type.encode(), case.m, case.n, case.k, 1, 0)
    products = [Product(*sizes, None, b.ctypes.data, None) for b in weights]
    yield from native("cliffless", "pack_job", [(ctypes.byref(p),) for p in products], weights)


def as_f32(case: Case) -> Iterator[Way]:
    yield from ours(
        dataclasses.replace(case, type="f32", transposed=case.transposed or case.quantized)
    )


def as_real(case: Case) -> Iterator[Way]:
    """The real product with as many operations."""
    type = {"c64": "f32", "c128": "f64"}[case.type]
    yield from ours(dataclasses.replace(case, type=type, n=2 * case.n, k=2 * case.k))


def pytorch(case: Case) -> Iterator[Way]:
    import torch

    def tensor(x: Array) -> Any:
        if case.type == "bf16":
            return torch.from_numpy(x.view("int16")).view(torch.bfloat16)
        return torch.from_numpy(x)

    a, c = tensor(case.a()), tensor(case.c())
    product = torch.mm if case.batch == 1 else torch.bmm
    weights = [case.b(tensor(b)) for b in case.stored_b()]
    calls: list[Callable[[], Any]] = [functools.partial(product, a, b, out=c) for b in weights]
    way = interpreted(calls, lambda c: (c if c.is_complex() else c.double()).numpy())
    for threads in thread_counts(case):
        yield with_threads(way, torch.set_num_threads, threads)


def jax(case: Case) -> Iterator[Way]:
    """It cannot be held to one thread, and its arrays always start on a cache line."""
    if case.serial:
        return
    import jax

    jax.config.update("jax_enable_x64", True)
    product = jax.jit(lambda a, b: a @ case.b(b))
    a = jax.numpy.asarray(case.a())

    def call(b: Any) -> Any:
        return product(a, b).block_until_ready()

    weights = [jax.device_put(b) for b in dataclasses.replace(case, offset=0).stored_b()]
    yield interpreted([functools.partial(call, b) for b in weights], jax.device_get)


@functools.cache
def numpy_blas() -> Any:
    import threadpoolctl

    (library,) = threadpoolctl.ThreadpoolController().select(user_api="blas").lib_controllers
    return library


def numpy(case: Case) -> Iterator[Way]:
    if case.type == "f16" and case.flops > NUMPY_F16_FLOPS:
        return
    a, c = case.a(), case.c()
    weights = [case.b(b) for b in case.stored_b()]
    has_dot = case.batch == 1 and case.type in GEMMS
    products: list[Callable[..., Any]] = [np.matmul, np.dot] if has_dot else [np.matmul]
    for product in products:
        way = interpreted([functools.partial(product, a, b, c) for b in weights], lambda c: c)
        for threads in thread_counts(case):
            yield with_threads(way, numpy_blas().set_num_threads, threads)


def from_python(module: str, case: Case) -> Iterator[Way]:
    matmul, a = __import__(module).matmul, case.a()
    yield interpreted(
        [functools.partial(matmul, a, case.b(b)) for b in case.stored_b()], lambda c: c
    )


def fma_limit(case: Case) -> Iterator[Way]:
    flops = case.flops * (2 if case.type in ("f64", "c128") else 1)
    yield from native("limit", "fma_job", [(ctypes.c_int64(flops),)], None)


def dot_limit(case: Case) -> Iterator[Way]:
    yield from native("limit", "bf16_dot_job", [(ctypes.c_int64(case.flops),)], None)


def read_limit(case: Case) -> Iterator[Way]:
    # Beyond a few rows a peer may keep one copy in cache, but the limit is still memory's.
    weights = dataclasses.replace(case, m=1, offset=0).stored_b()
    arguments = [(ctypes.c_void_p(b.ctypes.data), ctypes.c_int64(b.nbytes)) for b in weights]
    yield from native("limit", "read_job", arguments, weights)


Runner = Callable[[Case], Iterator[Way]]

DENSE_PEERS: dict[str, Runner] = {
    "openblas": functools.partial(
        blas, "libopenblas.so", "openblas_set_num_threads", {"bf16": "sbgemm", "f16": "shgemm"}
    ),
    "blis": functools.partial(blas, "libblis.so.4", "bli_thread_set_num_threads", {}),
    "mkl": functools.partial(
        blas,
        "libmkl_rt.so",
        "MKL_Set_Num_Threads",
        {"bf16": "gemm_bf16bf16f32", "f16": "gemm_f16f16f32"},
    ),
    "onednn": onednn,
    "torch": pytorch,
    "jax": jax,
    PYPI_NUMPY: numpy,
}
BLAS_PEERS = ["openblas", "blis", "mkl", "torch", PYPI_NUMPY]
PEERS = DENSE_PEERS | {"ggml": ggml, "clblast": clblast}
RUNNERS: dict[str, Runner] = PEERS | {
    "cliffless": ours,
    # The same again, in another process: how far the two differ is the noise.
    "control": ours,
    "as_f32": as_f32,
    "as_real": as_real,
    "on_cpu": lambda case: ours(dataclasses.replace(case, opencl=False)),
    "drop_in": drop_in,
    "strict": functools.partial(ours, relaxed=False),
    "next": lambda case: ours(dataclasses.replace(case, m=case.m + 1)),
    "pack": pack,
    "fma": fma_limit,
    "dot": dot_limit,
    "read": read_limit,
    "python": functools.partial(from_python, "cliffless"),
    "numpy": functools.partial(from_python, "numpy"),
}


def peers_for(case: Case) -> list[str]:
    """Those that can run the case on the CPU."""
    if case.quantized:
        return ["ggml"]
    return BLAS_PEERS if case.type in COMPLEX else list(DENSE_PEERS)
