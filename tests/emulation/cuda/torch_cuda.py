"""Puts PyTorch on the emulated driver, whose memory is the host's. Every tensor then says that it
is on cuda:0, and torch.cuda's streams and graphs are the driver's.

PyTorch's own operations run on the CPU, once the current stream is idle. A graph leaves them out.
"""

import contextlib
import ctypes
import time
from typing import Any

import torch

driver = ctypes.CDLL("libcuda.so.1")
#: What reads no element, and so need not wait.
METADATA = {"__get__", "data_ptr", "stride", "is_neg", "is_conj", "new_empty"}


def call(name: str, *arguments: Any) -> None:
    if status := getattr(driver, name)(*arguments):
        raise RuntimeError(f"{name} gives CUDA error {status}")


class Stream:
    def __init__(self, is_default: bool = False) -> None:
        self.handle = ctypes.c_void_p()
        if not is_default:
            call("cuStreamCreate", ctypes.byref(self.handle), 1)
        self.cuda_stream = self.handle.value or 0
        self.is_capturing = False

    def query(self) -> bool:
        return bool(driver.cuStreamQuery(self.handle) == 0)

    def synchronize(self) -> None:
        call("cuStreamSynchronize", self.handle)


streams = [Stream(is_default=True)]


@contextlib.contextmanager
def stream(current: Stream) -> Any:
    streams.append(current)
    yield
    streams.pop()


class Graph:
    def __init__(self) -> None:
        self.handle = ctypes.c_void_p()

    def replay(self) -> None:
        call("cuGraphLaunch", self.handle, streams[-1].handle)


@contextlib.contextmanager
def graph(recorded: Graph) -> Any:
    streams[-1].synchronize()
    with stream(side := Stream()):
        call("cuStreamBeginCapture_v2", side.handle, 0)
        side.is_capturing = True
        yield
        call("cuStreamEndCapture", side.handle, ctypes.byref(recorded.handle))


class Event:
    def __init__(self, enable_timing: bool) -> None:
        self.time = 0.0

    def record(self) -> None:
        streams[-1].synchronize()
        self.time = time.perf_counter()

    def synchronize(self) -> None:
        """It was reached when it was recorded."""

    def elapsed_time(self, end: "Event") -> float:
        return 1e3 * (end.time - self.time)


class Operations(torch.overrides.TorchFunctionMode):
    def __init__(self) -> None:
        super().__init__()
        #: No memory is freed, since work that waits on a stream, or a graph, may still use it.
        self.results: list[Any] = []

    def __torch_function__(self, function: Any, _: Any, args: Any = (), kwargs: Any = None) -> Any:
        if function.__name__ not in METADATA and not streams[-1].is_capturing:
            streams[-1].synchronize()
        kwargs = {
            k: "cpu" if k == "device" and v == "cuda" else v for k, v in (kwargs or {}).items()
        }
        self.results.append(function(*args, **kwargs))
        return self.results[-1]


def install() -> None:
    context = ctypes.c_void_p()
    call("cuDevicePrimaryCtxRetain", ctypes.byref(context), 0)
    call("cuCtxPushCurrent_v2", context)
    torch.Tensor.is_cpu, torch.Tensor.is_cuda = False, True
    torch.Tensor.get_device = lambda _: 0
    torch.Tensor.cuda = lambda tensor: tensor.clone()
    vars(torch.cuda).update(
        Stream=Stream,
        stream=stream,
        current_stream=lambda device=None: streams[-1],
        CUDAGraph=Graph,
        graph=graph,
        Event=Event,
        get_device_name=lambda: "Emulated H100",
        # The emulated driver's work waits anyway, until it is waited for.
        _sleep=lambda cycles: None,
    )
    Operations().__enter__()
