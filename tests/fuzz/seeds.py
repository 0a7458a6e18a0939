"""Writes a first input or a few for each reader, in a folder of its name under the given one."""

import json
import sys
from pathlib import Path

import gguf
import numpy as np
from safetensors.numpy import save

WORDS = [
    "matmul:f32:100x90x300:nt:batch=2x3:lda=400 avx2.tiled,swap=0,tm=12,tn=64,kc=256,threads=2",
    "matmul:c64:64:a=bf16:conj=ab:sb=-1x70:relaxed 3m,levels=1,team=1",
    "linear:q4_k:3x40x512:x=f16:unpacked:relaxed qint,split=1,taper=2",
    "convert:f32:f8_e4m3fn:4x5x6:order=0x2x1:saturate transpose,stream=1",
    "convert:f64:f16:100:inplace",
    "log_softmax:bf16:3x100:axis=0:y=f32:t:sy=1x3 across,tm=8",
]
KEY = dict.fromkeys(["device", "architecture", "vendor", "target", "class", "bucket"], "x")


def place(reader, name):
    folder = Path(sys.argv[1]) / reader
    folder.mkdir(parents=True, exist_ok=True)
    return folder / str(name)


for number, word in enumerate(WORDS):
    place("words", number).write_text(word)
    problem, _, plan = word.partition(" ")
    record = KEY | {"threads": 2, "problem": problem, "plan": plan, "speedup": 1.5}
    place("records", number).write_text(json.dumps({"version": 1, "records": [record]}))

tensors = {"a": np.ones((2, 3), np.float16), "b": np.ones((), np.int8), "c": np.ones((0, 2))}
place("safetensors", 0).write_bytes(save(tensors, {"note": "text"}))

writer = gguf.GGUFWriter(place("gguf", 0), "llama")
writer.add_custom_alignment(8)
writer.add_array("nested", [[1, 2], [3]])
writer.add_array("words", ["a", "bc"])
writer.add_float32("number", 1.5)
writer.add_uint16("split.count", 1)
writer.add_tensor("a", tensors["a"])
writer.add_tensor("q", np.ones((2, 18), np.uint8), raw_dtype=gguf.GGMLQuantizationType.Q4_0)
writer.write_header_to_file()
writer.write_kv_data_to_file()
writer.write_tensors_to_file()
