"""How each contestant runs a conversion or a softmax."""

import ctypes
import dataclasses
import functools
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from cases import DTYPES, Array
from native import Way, native
from passes import Pass
from runners import PYPI_NUMPY, THREADS, interpreted, with_threads

Numbers = ctypes.c_int64 * 8


class Tensors(ctypes.Structure):
    _fields_ = (
        ("x_type", ctypes.c_char_p),
        ("y_type", ctypes.c_char_p),
        *((name, ctypes.c_int64) for name in ("rank", "axis", "x_bytes", "y_bytes")),
        *((name, Numbers) for name in ("shape", "x_strides", "y_strides")),
        *((name, ctypes.c_void_p) for name in "xy"),
    )


def thread_counts(case: Pass) -> set[int]:
    if "serial" in case.options:
        return {1}
    return {THREADS, 1} if case.elements < 1 << 20 else {THREADS}


def native_pass(name: str, case: Pass, *more: Any, in_place: bool = False) -> Iterator[Way]:
    pairs = case.operands()
    jobs = [
        Tensors(
            case.type.encode(),
            case.out_type.encode(),
            x.ndim,
            -1 if case.axis is None else case.axis,
            x.nbytes,
            y.nbytes,
            Numbers(*x.shape),
            *(Numbers(*(stride // a.itemsize for stride in a.strides)) for a in (x, y)),
            x.ctypes.data,
            (x if in_place else y).ctypes.data,
        )
        for x, y in pairs
    ]
    for way in native(name, "pass_job", [(ctypes.byref(job), *more) for job in jobs], pairs):
        yield Way(way.time, None if in_place or name == "limit" else lambda: pairs[0][1])


def ours(case: Pass, in_place: bool = False) -> Iterator[Way]:
    yield from native_pass("cliffless", case, max(thread_counts(case)), in_place=in_place)


def as_f32(case: Pass) -> Iterator[Way]:
    yield from ours(dataclasses.replace(case, type="f32", out_type="f32"))


def larger(case: Pass) -> Iterator[Way]:
    yield from ours(dataclasses.replace(case, shape=(*case.shape[:-1], case.shape[-1] + 1)))


def onednn(case: Pass) -> Iterator[Way]:
    for threads in thread_counts(case):
        yield from native_pass("onednn", case, threads)


def copy_limit(case: Pass) -> Iterator[Way]:
    aligned = dataclasses.replace(case, offset=0)  # As streaming stores need.
    for streams in (False, True):
        yield from native_pass("limit", aligned, max(thread_counts(case)), streams)


def pytorch(case: Pass) -> Iterator[Way]:
    import torch

    def tensor(a: Array) -> Any:
        return torch.from_numpy(a.view(f"i{a.itemsize}")).view(getattr(torch, a.dtype.name))

    def run(x: Any, y: Any) -> Any:
        return y.copy_(x) if case.axis is None else torch._softmax(x, case.axis, False, out=y)

    pairs = case.operands()
    calls: list[Callable[[], Any]] = [functools.partial(run, *map(tensor, pair)) for pair in pairs]
    way = interpreted(calls, lambda _: pairs[0][1])
    for threads in thread_counts(case):
        yield with_threads(way, torch.set_num_threads, threads)


def jax(case: Pass) -> Iterator[Way]:
    """It cannot be held to one thread, and writes into the buffer of its last result."""
    if "serial" in case.options:
        return
    import jax

    jax.config.update("jax_enable_x64", True)
    transposed = "t" in case.options

    def compute(x: Any, _spare: Any) -> Any:
        if case.axis is not None:
            return jax.nn.softmax(x, case.axis)
        return (x.T if transposed else x).astype(DTYPES[case.out_type])

    compiled = jax.jit(compute, donate_argnums=1, keep_unused=True)

    def call(pair: list[Any]) -> Any:
        pair[1] = compiled(*pair).block_until_ready()
        return pair[1]

    pairs = [
        [jax.numpy.array(x.T if transposed else x), jax.numpy.array(y)] for x, y in case.operands()
    ]
    yield interpreted([functools.partial(call, pair) for pair in pairs], np.array)


def numpy(case: Pass) -> Iterator[Way]:
    def run(x: Array, y: Array) -> Array:
        if case.axis is None:
            np.copyto(y, x, "unsafe")
            return y
        np.exp(np.subtract(x, x.max(case.axis, keepdims=True), out=y), out=y)
        return np.divide(y, y.sum(case.axis, np.float32, keepdims=True).astype(y.dtype), out=y)  # type: ignore[no-any-return]

    yield interpreted([functools.partial(run, *pair) for pair in case.operands()], lambda y: y)


PASS_PEERS: dict[str, Callable[[Pass], Iterator[Way]]] = {
    "onednn": onednn,
    "torch": pytorch,
    "jax": jax,
    "np": numpy,
    PYPI_NUMPY: numpy,
}
PASS_RUNNERS: dict[str, Callable[[Pass], Iterator[Way]]] = PASS_PEERS | {
    "cliffless": ours,
    "control": ours,
    "in_place": functools.partial(ours, in_place=True),
    "as_f32": as_f32,
    "larger": larger,
    "copy": copy_limit,
}
