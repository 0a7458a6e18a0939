"""How each contestant runs attention."""

import ctypes
import functools
from collections.abc import Callable, Iterator
from typing import Any

from attention_cases import Attention
from cases import Array
from native import Way, native
from runners import SERIAL_FLOPS, THREADS, interpreted, with_threads

SIZES = ("batch", "heads", "groups", "queries", "keys", "depth", "causal", "relaxed")


class Operands(ctypes.Structure):
    _fields_ = (
        ("type", ctypes.c_char_p),
        *((name, ctypes.c_int64) for name in SIZES),
        *((name, ctypes.c_void_p) for name in "qkvy"),
    )


def ours(case: Attention) -> Iterator[Way]:
    q, caches, y = case.q(), case.caches(), case.y()
    sizes = [getattr(case, name) for name in SIZES]
    jobs = [
        Operands(case.type.encode(), *sizes, *(x.ctypes.data for x in (q, k, v, y)))
        for k, v in caches
    ]
    for way in native(
        "cliffless", "attention_job", [(ctypes.byref(job),) for job in jobs], (q, caches)
    ):
        yield Way(way.time, lambda: y)


def pytorch(case: Attention) -> Iterator[Way]:
    import torch

    def tensor(x: Array) -> Any:
        return torch.from_numpy(x.view(f"i{x.itemsize}")).view(getattr(torch, x.dtype.name))

    q = tensor(case.q())
    attend = torch.nn.functional.scaled_dot_product_attention
    # One query can also pass the heads of a group as queries, which reads the cache once.
    for queries in [q, q.view(case.batch, case.groups, -1, case.depth)][: 1 + (case.queries == 1)]:
        more = {"is_causal": case.causal, "enable_gqa": queries.shape[1] != case.groups}
        calls: list[Callable[[], Any]] = [
            functools.partial(attend, queries, *tensor(cache), **more) for cache in case.caches()
        ]
        way = interpreted(calls, lambda y: y.double().numpy())
        for threads in {THREADS, 1} if case.flops <= SERIAL_FLOPS else {THREADS}:
            yield with_threads(way, torch.set_num_threads, threads)


def fma_limit(case: Attention) -> Iterator[Way]:
    yield from native("limit", "fma_job", [(ctypes.c_int64(case.flops),)], None)


def dot_limit(case: Attention) -> Iterator[Way]:
    if case.relaxed and case.type == "bf16":
        yield from native("limit", "bf16_dot_job", [(ctypes.c_int64(case.flops),)], None)


def read_limit(case: Attention) -> Iterator[Way]:
    caches = case.caches(0)
    arguments = [(ctypes.c_void_p(x.ctypes.data), ctypes.c_int64(x.nbytes)) for x in caches]
    yield from native("limit", "read_job", arguments, caches)


ATTENTION_RUNNERS: dict[str, Callable[[Attention], Iterator[Way]]] = {
    "cliffless": ours,
    "control": ours,
    "torch": pytorch,
    "fma": fma_limit,
    "dot": dot_limit,
    "read": read_limit,
}
