"""Stand-ins for the frameworks, for the emulated driver, whose devices' memory is the host's."""

import contextlib
import ctypes
import sys
import types

import numpy as np

driver = ctypes.CDLL("libcuda.so.1")
pointer_in = ctypes.pythonapi.PyCapsule_GetPointer
pointer_in.restype, pointer_in.argtypes = ctypes.c_void_p, (ctypes.py_object, ctypes.c_char_p)


def use_device():
    context = ctypes.c_void_p()
    driver.cuDevicePrimaryCtxRetain(ctypes.byref(context), 0)
    driver.cuCtxPushCurrent_v2(context)


def new_stream():
    stream = ctypes.c_void_p()
    assert driver.cuStreamCreate(ctypes.byref(stream), 1) == 0
    return stream.value


def wait(stream):
    assert driver.cuStreamSynchronize(ctypes.c_void_p(stream)) == 0


class Array:
    """Of a framework that has only DLPack and the array API."""

    device = contextlib.nullcontext()

    def __init__(self, host, number=0):
        self.host, self.number, self.streams = host, number, []
        self.shape, self.dtype = host.shape, host.dtype

    def __dlpack_device__(self):
        return 2, self.number

    def __dlpack__(self, *, stream):
        self.streams.append(stream)
        code = {"bfloat16": 4, "float8_e4m3fn": 10}.get(self.dtype.name)
        capsule = (self.host.view(f"u{self.dtype.itemsize}") if code else self.host).__dlpack__()
        tensor = pointer_in(capsule, b"dltensor")
        (ctypes.c_int32 * 2).from_address(tensor + 8)[:] = self.__dlpack_device__()
        if code:
            ctypes.c_uint8.from_address(tensor + 20).value = code
        return capsule

    def __array_namespace__(self):
        return types.SimpleNamespace(
            empty=lambda shape, dtype, device: type(self)(np.zeros(shape, dtype), self.number)
        )


class CupyArray(Array):
    data = property(lambda self: types.SimpleNamespace(ptr=self.host.ctypes.data))


class JaxArray(Array):
    pass


use_device()
current = types.SimpleNamespace(ptr=new_stream())
sys.modules["cupy"] = types.SimpleNamespace(
    ndarray=CupyArray,
    empty=lambda shape, dtype: CupyArray(np.zeros(shape, dtype)),
    cuda=types.SimpleNamespace(get_current_stream=lambda: current),
)
sys.modules["jax"] = types.SimpleNamespace(Array=JaxArray)
