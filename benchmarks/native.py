"""The jobs in jobs/, which are prepared once and timed from C++."""

import ctypes
import dataclasses
import functools
import os
import weakref
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

PEERS_FOLDER = Path(os.environ.get("PEERS", Path(__file__).parents[1] / "build" / "peers"))


@dataclasses.dataclass
class Way:
    # Makes this many calls, and returns the seconds.
    time: Callable[[int], float]
    # The result of the last call, if it is a product.
    result: Callable[[], Any] | None = None


class Product(ctypes.Structure):
    _fields_ = (
        ("type", ctypes.c_char_p),
        *((name, ctypes.c_int64) for name in ("m", "n", "k", "batch", "b_transposed")),
        *((name, ctypes.c_void_p) for name in "abc"),
    )


@functools.cache
def jobs_library(name: str) -> ctypes.CDLL:
    library = ctypes.CDLL(str(PEERS_FOLDER / f"{name}_jobs.so"))
    library.time_jobs.restype = ctypes.c_double
    library.time_jobs.argtypes = (ctypes.c_void_p, *[ctypes.c_int64] * 3)
    library.free_job.argtypes = (ctypes.c_void_p,)
    return library


def native(name: str, function: str, arguments: list[tuple[Any, ...]], keep: Any) -> Iterator[Way]:
    """The way that takes turns through one job for each set of arguments, if there are jobs."""
    library = jobs_library(name)
    make = getattr(library, function)
    make.restype = ctypes.c_void_p
    made = [make(*each) for each in arguments]
    if not all(made):
        return
    jobs = (ctypes.c_void_p * len(made))(*made)
    done = 0

    def run(calls: int, _operands: Any = keep) -> float:
        nonlocal done
        done += calls
        return float(library.time_jobs(jobs, len(made), done - calls, calls))

    for job in made:
        weakref.finalize(run, library.free_job, job)
    yield Way(run)
