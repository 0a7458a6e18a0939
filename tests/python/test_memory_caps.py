"""Under any cap on memory, a call succeeds or raises MemoryError."""

import subprocess

import pytest

import cliffless

# Each trial is a child in which malloc has nothing left, and whose address space may then grow by
# `room`: not at all, by a few pages, by about a worker's stack, or by plenty.
TRIALS = """
import ctypes, resource, threading
libc = ctypes.CDLL(None)
malloc = libc.malloc
malloc.restype = ctypes.c_void_p
attributes = ctypes.create_string_buffer(128)
libc.pthread_attr_init(attributes)
libc.pthread_attr_setstacksize(attributes, 1 << 20)
libc.pthread_setattr_default_np(attributes)
a = np.ones((300, 300), np.float32)
out = np.zeros_like(a)

def trial(room):
    status = 2
    try:
        np.zeros_like(a).sum()  # NumPy has thread-local memory of its own.
        with open("/proc/self/statm") as statm:
            size = int(statm.read().split()[0]) * resource.getpagesize()
        sizes, cap = [1 << 20, 1 << 16, 4096, *range(1024, 0, -16)], (size + room, -1)
        resource.setrlimit(resource.RLIMIT_AS, (size, -1))
        for size in sizes:
            while malloc(size):
                pass
        resource.setrlimit(resource.RLIMIT_AS, cap)
        try:
            {call}
            status = 0 if out[0, 0] == out[-1, -1] == np.float32({value}) else 3
        except MemoryError:
            status = 1
    finally:
        os._exit(status)

for room in [*range(0, 160, 8), *range(1024, 1280, 8), *range(2048, 12288, 512), 1 << 20]:
    if os.fork() == 0:
        {start}
    print(os.waitstatus_to_exitcode(os.wait()[1]))
"""
STARTS = {
    "main thread": "trial(room << 10)",
    "new thread": "t = threading.Thread(target=trial, args=[room << 10]); t.start(); t.join()",
}


@pytest.mark.parametrize("start", STARTS.values(), ids=STARTS)
@pytest.mark.parametrize(
    ("call", "value"),
    [
        ("cliffless.matmul(a, a, out=out, threads=3)", "300"),
        ("cliffless.softmax(a, out=out, threads=3)", "1 / 300"),
    ],
    ids=["matmul", "softmax"],
)
def test_a_call_under_a_cap_succeeds_or_raises(python, call, value, start):
    done = python(TRIALS.format(call=call, value=value, start=start))
    assert set(done.stdout.split()) == {"0", "1"}, done.stderr


def test_the_libraries_have_no_thread_local(build):
    """glibc would allocate it at a thread's first use, and end the process if it could not."""
    libraries = [cliffless._core.__file__, build / "libcliffless.so"]
    headers = subprocess.check_output(["readelf", "-lW", *libraries], text=True)
    assert " LOAD " in headers
    assert " TLS " not in headers
