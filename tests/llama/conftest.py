import ctypes
import os
import subprocess

import llama_cpp
import pytest

from hosts import HOST, ROOT
from program_models import write_random

# On a CPU with matrix instructions, the plug-in would otherwise leave some weights to the host.
os.environ.setdefault("CLIFFLESS_MAX_ISA", "amx")


@pytest.fixture(scope="session")
def models(tmp_path_factory):
    folder = tmp_path_factory.mktemp("models")
    for name, experts in (("plain", 0), ("experts", 4)):
        write_random(folder / f"{name}.gguf", 256, 288, 2, 300, experts)
    return folder


@pytest.fixture(scope="session")
def library():
    command = [ROOT / "scripts/build-ggml", HOST / "vendor/llama.cpp"]
    return subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout.strip()


@pytest.fixture
def load_plug_in(library):
    ggml = ctypes.CDLL(llama_cpp.llama_cpp._lib._name)
    ggml.ggml_backend_load.restype = ctypes.c_void_p
    loaded = []
    yield lambda: loaded.append(ctypes.c_void_p(ggml.ggml_backend_load(library)))
    for registry in loaded:
        ggml.ggml_backend_unload(registry)
