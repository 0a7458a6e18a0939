"""GGUF models, for the race of whole programs and for the plug-in's tests."""

import ctypes
import subprocess
import sys
from pathlib import Path
from pydoc_data.topics import topics

import gguf
import numpy as np

from native import PEERS_FOLDER

#: Prose that every Python has.
TEXT = " ".join(" ".join(topics[name] for name in ("execmodel", "objects", "types")).split())
SMALL_MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
#: Four layers of a 7B Llama. A small vocabulary keeps the head to its share of a whole model.
WIDE_MODEL = {"width": 4096, "hidden": 11008, "layers": 4, "vocabulary": 4096}
#: Two layers with the width and the experts' size of Qwen3-30B-A3B.
MOE_MODEL = {
    "width": 2048,
    "hidden": 768,
    "layers": 2,
    "vocabulary": 4096,
    "experts": 64,
    "used": 8,
}


def write_random(
    path: Path,
    width: int,
    hidden: int,
    layers: int,
    vocabulary: int,
    experts: int = 0,
    used: int = 2,
    blocks: str | None = None,
) -> None:
    """A Llama whose first tokens are bytes: in f16, or with random `blocks` of one f16 scale."""
    writer = gguf.GGUFWriter(path, "llama")
    writer.add_context_length(2048)
    writer.add_embedding_length(width)
    writer.add_feed_forward_length(hidden)
    writer.add_block_count(layers)
    writer.add_head_count(width // 128)
    writer.add_layer_norm_rms_eps(1e-5)
    tokens = ["<unk>", "<s>", "</s>", *(f"<0x{byte:02X}>" for byte in range(256))]
    kinds = [gguf.TokenType.CONTROL] * 3 + [gguf.TokenType.BYTE] * 256
    writer.add_tokenizer_model("llama")
    writer.add_token_list(tokens + [f" w{i}" for i in range(len(tokens), vocabulary)])
    writer.add_token_types(kinds + [gguf.TokenType.NORMAL] * (vocabulary - len(tokens)))
    if experts:
        writer.add_expert_count(experts)
        writer.add_expert_used_count(used)
    random = np.random.default_rng(0)

    def add(name: str, *shape: int) -> None:
        if blocks and shape[1:] and name != "token_embd":
            kind = gguf.GGMLQuantizationType[blocks]
            block, size = gguf.GGML_QUANT_SIZES[kind]
            data = random.integers(0, 256, (*shape[:-1], shape[-1] // block, size), np.uint8)
            data[..., :2] = np.array([2**-13], np.float16).view(np.uint8)
            writer.add_tensor(f"{name}.weight", data.reshape(*shape[:-1], -1), raw_dtype=kind)
            return
        values = (random.random(shape, np.float32) - 0.5) * 3 / shape[-1] ** 0.5
        writer.add_tensor(f"{name}.weight", values.astype(np.float16) if shape[1:] else values + 1)

    add("token_embd", vocabulary, width)
    add("output_norm", width)
    add("output", vocabulary, width)
    stack, suffix = ((experts,), "_exps") if experts else ((), "")
    for layer in range(layers):
        for name in ("attn_norm", "ffn_norm"):
            add(f"blk.{layer}.{name}", width)
        for name in ("q", "k", "v", "output"):
            add(f"blk.{layer}.attn_{name}", width, width)
        for name, shape in (
            ("gate", (hidden, width)),
            ("up", (hidden, width)),
            ("down", (width, hidden)),
        ):
            add(f"blk.{layer}.ffn_{name}{suffix}", *stack, *shape)
        if experts:
            add(f"blk.{layer}.ffn_gate_inp", experts, width)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def quantize(source: Path, kind: str) -> Path:
    """With llama.cpp's own quantizer, to such as Q4_K_M."""
    path = source.with_suffix(f".{kind}.gguf")
    if not path.exists():
        import llama_cpp

        options = llama_cpp.llama_model_quantize_default_params()
        options.ftype = getattr(llama_cpp, f"LLAMA_FTYPE_MOSTLY_{kind}")
        partial = path.with_suffix(".partial")
        if llama_cpp.llama_model_quantize(bytes(source), bytes(partial), ctypes.byref(options)):
            raise RuntimeError(f"llama.cpp cannot quantize {source}")
        partial.rename(path)
    return path


def model_file(name: str, kind: str) -> Path:
    source = PEERS_FOLDER / f"{name}.gguf"
    # llama.cpp takes many minutes to search the code books.
    if name == "wide" and kind.startswith("IQ"):
        path = source.with_suffix(f".{kind}.gguf")
        if not path.exists():
            write_random(path.with_suffix(".partial"), **WIDE_MODEL, blocks=kind)
            path.with_suffix(".partial").rename(path)
        return path
    if not source.exists():
        partial = source.with_suffix(".partial")
        if name == "small":
            from huggingface_hub import snapshot_download

            folder = snapshot_download(
                SMALL_MODEL, allow_patterns=["*.json", "*.txt", "model.safetensors"]
            )
            script = PEERS_FOLDER / "llama-source/vendor/llama.cpp/convert_hf_to_gguf.py"
            command = [
                sys.executable,
                str(script),
                folder,
                "--outtype",
                "f16",
                "--outfile",
                str(partial),
            ]
            subprocess.run(command, check=True, stdout=sys.stderr)
        else:
            write_random(partial, **(WIDE_MODEL if name == "wide" else MOE_MODEL), blocks=None)
        partial.rename(source)
    return quantize(source, kind)
