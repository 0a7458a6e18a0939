"""Writes one small file of each stored format, with the build of a release.

    PYTHONPATH=BUILD/python python tests/released/write.py BUILD/cliffless

The files go to a folder beside this one that is named for the version, and never change afterwards.
It needs PyTorch and Transformers.
"""

import contextlib
import os
import pickle
import subprocess
import sys
import tempfile
from pathlib import Path

import ml_dtypes
import numpy as np
import torch
import transformers

import cliffless
import cliffless.torch
import cliffless.transformers

sys.path.append(str(Path(__file__).parents[2] / "benchmarks"))

from passes import parse_case
from scoreboard_report import Board
from verdicts import Result

folder = Path(__file__).parent / cliffless.__version__
folder.mkdir()

w = (np.arange(3 * 32).reshape(3, 32) % 17 - 8).astype(np.float32)
blocks = cliffless.quantize(w, "q8_0")
matrices = {
    "values": cliffless.dequantize(blocks).tolist(),
    "quantized": blocks,
    "q8_0": cliffless.pack(blocks),
    "f32": cliffless.pack(w),
    "bf16": cliffless.pack(w[:, :31].astype(ml_dtypes.bfloat16)),
}
(folder / "matrices.pickle").write_bytes(pickle.dumps(matrices))

layers = {}
for name, dtype, weights in ("bf16", torch.bfloat16, None), ("q8_0", torch.float32, "q8_0"):
    model = torch.nn.Sequential(torch.nn.Linear(32, 3, dtype=dtype))
    model.load_state_dict({"0.weight": torch.from_numpy(w), "0.bias": torch.arange(3.0)})
    cliffless.torch.accelerate(model, weights)
    layers[name] = model, model.state_dict(), model(torch.eye(32, dtype=dtype)).detach()
tied = torch.nn.ModuleList([torch.nn.Linear(32, 3, bias=False), torch.nn.Embedding(3, 32)])
tied[0].weight = tied[1].weight = torch.nn.Parameter(torch.from_numpy(w))
layers["tied"] = cliffless.torch.accelerate(tied)
torch.save(layers, folder / "layers.pt")
cliffless.torch.save(layers["q8_0"][0], folder / "layers.safetensors")

sizes = {"hidden_size": 32, "intermediate_size": 32, "moe_intermediate_size": 32, "vocab_size": 4}
counts = {"num_hidden_layers": 2, "num_attention_heads": 1, "num_key_value_heads": 1}
config = transformers.Qwen3MoeConfig(
    num_experts=2, num_experts_per_tok=1, mlp_only_layers=[0], **sizes, **counts
)
# A model keeps the path that it was loaded by.
with tempfile.TemporaryDirectory() as stock, contextlib.chdir(stock):
    transformers.Qwen3MoeForCausalLM(config).save_pretrained(stock)
    quantized = transformers.Qwen3MoeForCausalLM.from_pretrained(
        ".", quantization_config=cliffless.transformers.QuantizationConfig("q4_0")
    )
quantized.save_pretrained(folder / "pretrained")
torch.save((quantized, quantized(torch.arange(4)[None]).logits.detach()), folder / "model.pt")

with tempfile.TemporaryDirectory() as cache:
    settings = {"CACHE_DIR": cache, "MAX_ISA": "scalar", "NUM_THREADS": "2"}
    env = os.environ | {f"CLIFFLESS_{name}": value for name, value in settings.items()}
    words = ["matmul:f32:100x90x300", "linear:bf16:9x70x300", "convert:f32:bf16:300x200:t"]
    subprocess.run([sys.argv[1], "tune", *words, "--budget", "3s"], env=env, check=True)
    (folder / "tuning.json").write_bytes(Path(cache, "tuning.json").read_bytes())
    bench = subprocess.check_output([sys.argv[1], "bench", words[0], "--json"], env=env)
    (folder / "bench.json").write_bytes(bench)

made_up = {"cliffless": [1e-3], "mkl": [3e-3], "control": [1e-3]}
results = [Result(parse_case(word), made_up) for word in (words[0], words[2])]
(folder / "race.json").write_text(Board("a CPU", 2, 1, "0000000", results=results).to_json())
