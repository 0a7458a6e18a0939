"""Ways to call the host: ggml's functions, and one of llama.cpp's programs."""

import ctypes
import os
import subprocess
from pathlib import Path

import llama_cpp

ROOT = Path(__file__).parents[2]
HOST = Path(llama_cpp.__file__).parents[1]


def call(name, *arguments):
    function = getattr(ctypes.CDLL(llama_cpp.llama_cpp._lib._name), f"ggml_{name}")
    function.restype = ctypes.c_void_p
    return ctypes.c_void_p(
        function(*(ctypes.c_size_t(a) if isinstance(a, int) else a for a in arguments))
    )


def new_context():
    class Options(ctypes.Structure):
        _fields_ = (
            ("size", ctypes.c_size_t),
            ("memory", ctypes.c_void_p),
            ("no_alloc", ctypes.c_bool),
        )

    return call("init", Options(1 << 20, None, True))


def weights_buffer(context):
    kind = call("backend_dev_buffer_type", call("backend_dev_by_name", b"CLIFFLESS"))
    return call("backend_alloc_ctx_tensors_from_buft", context, kind)


def read(tensor, offset, count):
    call("backend_tensor_get", tensor, got := ctypes.create_string_buffer(count), offset, count)
    return got.raw


def run_example(model, **env):
    program = [HOST / "build/bin/llama-simple", "-m", model, "-n", "3", "hello"]
    command = [ROOT / "examples/llama.sh", HOST / "vendor/llama.cpp", *program]
    done = subprocess.run(
        command, env=os.environ | env, capture_output=True, text=True, errors="replace"
    )
    assert done.returncode == 0, done.stderr
    return done.stderr
