"""Opening takes a small multiple of a header's size, or raises MemoryError."""

import json
import struct

import pytest

COUNT = 150_000
#: Raises the cap on the address space in steps until the model opens, and prints what that took.
UNDER_CAPS = """
import resource
size = lambda: int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
base, (_, most) = size(), resource.getrlimit(resource.RLIMIT_AS)
for refusals in range(100):
    room = (refusals + 1) * {step}
    resource.setrlimit(resource.RLIMIT_AS, (base + room, most))
    try:
        model = cliffless.load({path!r})
        break
    except MemoryError:
        pass
resource.setrlimit(resource.RLIMIT_AS, (most, most))
print(refusals, room, len(model) + len(model.metadata))
"""


def safetensors(path, header, data=b""):
    text = json.dumps(header, separators=(",", ":")).encode()
    path.write_bytes(struct.pack("<Q", len(text)) + text + data)
    return path


def many_tensors(folder):
    header = {
        f"t{i}": {"dtype": "U8", "shape": [1], "data_offsets": [i, i + 1]} for i in range(COUNT)
    }
    return safetensors(folder / "m.safetensors", header, bytes(COUNT))


def many_notes(folder):
    notes = {f"note.{i}": "text" for i in range(COUNT)}
    return safetensors(folder / "m.safetensors", {"__metadata__": notes})


def long_index(folder):
    shard = many_tensors(folder).name
    path = folder / "model.safetensors.index.json"
    path.write_text(json.dumps({"weight_map": {f"t{i}": shard for i in range(COUNT)}}))
    return path


def many_gguf_tensors(folder):
    def entry(i):
        name = b"blk.%d.w" % i
        return struct.pack(f"<Q{len(name)}sIQQIQ", len(name), name, 2, 0, 1, 0, 0)

    path = folder / "m.gguf"
    entries = b"".join(map(entry, range(COUNT)))
    path.write_bytes(b"GGUF" + struct.pack("<IQQ", 3, COUNT, 0) + entries + bytes(32))
    return path


@pytest.mark.parametrize("make", [many_tensors, many_notes, long_index, many_gguf_tensors])
def test_a_large_header_under_every_cap(python, tmp_path, make):
    path = make(tmp_path)
    size = sum(file.stat().st_size for file in tmp_path.iterdir())
    done = python(UNDER_CAPS.format(path=str(path), step=size // 2))
    assert done.returncode == 0, done.stderr
    refusals, room, count = map(int, done.stdout.split())
    assert refusals > 1
    assert room <= 6 * size
    assert count == COUNT
