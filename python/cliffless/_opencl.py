"""What the extension asks of PyOpenCL, which it never imports unless the caller has."""

from typing import Any

import numpy as np


def describe(array: Any) -> tuple[int, int, np.dtype[Any], tuple[int, ...], tuple[int, ...]]:
    """Its cl_mem, and its offset, type, shape and strides."""
    import pyopencl

    memory = array.base_data
    if memory is not None and not isinstance(memory, pyopencl.MemoryObjectHolder):
        raise TypeError("a PyOpenCL array must be in a buffer, not in shared virtual memory")
    handle = 0 if memory is None else memory.int_ptr
    return handle, array.offset, array.dtype, array.shape, array.strides


def empty(queue: Any, dtype: np.dtype[Any], shape: list[int]) -> Any:
    import pyopencl.array

    return pyopencl.array.empty(queue, tuple(shape), dtype)


def retyped(array: Any, dtype: np.dtype[Any], strides: list[int]) -> Any:
    """Another view of its memory, which shares its events."""
    return type(array)(
        array.queue or array.context,
        array.shape,
        dtype,
        data=array.base_data,
        offset=array.offset,
        strides=tuple(strides),
        events=array.events,
    )


def add_event(array: Any, event: int) -> None:
    """The array takes over the cl_event."""
    import pyopencl

    array.add_event(pyopencl.Event.from_int_ptr(event, retain=False))
