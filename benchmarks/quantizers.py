"""The error of `quantize` over that of ggml's quantizers, on a real model's weights.

The importance of each column is the mean square of its activations over some text. Weighted
errors are what ggml is given an importance matrix to reduce.
"""

import ctypes
import sys
from pathlib import Path
from typing import Any

import numpy as np
import torch
import transformers

import cliffless
from program_models import SMALL_MODEL, TEXT

#: ggml's numbers for them.
FORMATS = {
    "q4_0": 2,
    "q4_1": 3,
    "q5_0": 6,
    "q5_1": 7,
    "q2_k": 10,
    "q3_k": 11,
    "q4_k": 12,
    "q5_k": 13,
    "q6_k": 14,
    "iq4_nl": 20,
    "iq4_xs": 23,
    "mxfp4": 39,
    "nvfp4": 40,
}


def layers() -> list[tuple[Any, Any]]:
    """Weights and their importance, cut to whole blocks."""
    model = transformers.AutoModelForCausalLM.from_pretrained(SMALL_MODEL, dtype=torch.float32)
    found = []

    def note(layer: Any, inputs: Any) -> None:
        k = layer.in_features // 256 * 256
        importance = inputs[0][0, :, :k].square().mean(0)
        found.append((layer.weight[:96, :k].numpy().copy(), importance.numpy()))

    for module in model.model.layers[::7].modules():
        if isinstance(module, torch.nn.Linear):
            module.register_forward_pre_hook(note)
    tokens = transformers.AutoTokenizer.from_pretrained(SMALL_MODEL)(
        TEXT[:4000], return_tensors="pt"
    )
    model.requires_grad_(False)(tokens.input_ids[:, :256])
    return found


def by_ggml(ggml: Any, w: Any, format: str, importance: Any) -> cliffless.QuantizedMatrix:
    blocks = np.empty_like(cliffless.quantize(np.zeros_like(w), format).data)
    addresses = [
        x if x is None else ctypes.c_void_p(x.ctypes.data) for x in (w, blocks, importance)
    ]
    sizes = map(ctypes.c_int64, (0, *w.shape))
    ggml.ggml_quantize_chunk(FORMATS[format], *addresses[:2], *sizes, addresses[2])
    return cliffless.QuantizedMatrix(blocks, format, w.shape)


def main() -> None:
    import llama_cpp

    ggml = ctypes.CDLL(str(Path(llama_cpp.llama_cpp._base_path) / "libggml-base.so"))
    samples, worst = layers(), 0.0
    print("RMS error over ggml's: mean and worst of", len(samples), "layers; plain, then weighted")
    for format in FORMATS:
        line = f"{format:8}"
        for is_weighted in (False, True):
            ratios = []
            for w, counts in samples:
                importance = counts if is_weighted else None
                both = (
                    cliffless.quantize(w, format, importance=importance),
                    by_ggml(ggml, w, format, importance),
                )
                squares = [(cliffless.dequantize(x) - w) ** 2 for x in both]
                ours, theirs = (np.mean(x * (counts if is_weighted else 1)) for x in squares)
                ratios.append(np.sqrt(ours / theirs))
            line += f"   {np.mean(ratios):.3f} {max(ratios):.3f}"
            worst = max(worst, *ratios)
        print(line, flush=True)
    sys.exit(int(worst > 1.0001))


if __name__ == "__main__":
    main()
