"""A Transformers model from a GGUF file, whose weights stay in their blocks."""

import os
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from .._model import load
from .._operations import Accuracy, dequantize
from .._quantized import QuantizedMatrix
from ..torch._accelerate import check_accuracy
from ..torch._operators import tensor_of
from ..torch._sites import sites_of
from ._assembly import Tensors, empty_model, fill, joined
from ._gguf_config import ARCHITECTURES, config_of


def _names_in_file(model: Any, architecture: str) -> dict[str, list[str]]:
    """By each parameter's name: the tensors whose rows it has, one below the other."""
    import gguf

    # Transformers' loader has this mapping too.
    kind = next(kind for kind, name in gguf.MODEL_ARCH_NAMES.items() if name == architecture)
    known = gguf.get_tensor_name_map(kind, model.config.num_hidden_layers)
    found = {name: known.get_name(name, (".weight", ".bias")) for name in model.state_dict()}
    names = {name: [stored] for name, stored in found.items() if stored is not None}
    for site in sites_of(model):
        if site.kind == "experts":
            layer = site.path.split(".")[2]
            parts = site.key.split("_")[:-1]
            names[site.path] = [f"blk.{layer}.ffn_{part}_exps.weight" for part in parts]
    return names


def _unpermuted(rows: Any, heads: int) -> Any:
    """llama.cpp has the two halves of each of a Llama's heads interleaved."""
    return rows.reshape(heads, -1, 2, *rows.shape[1:]).swapaxes(1, 2).reshape(rows.shape)


class _Reader:
    def __init__(self, path: Path, architecture: str, model: Any) -> None:
        self._path, self._architecture, self._config = path, architecture, model.config
        self._names = _names_in_file(model, architecture)
        self._file = Tensors(path, path.stat().st_size / 32)

    def read(self, name: str, shape: tuple[int, ...]) -> QuantizedMatrix | Tensor:
        file = self._file
        if name not in self._names or not all(each in file for each in self._names[name]):
            raise ValueError(f"from_gguf: {self._path} has no tensor for {name}")
        for scale in (each.replace(".weight", ".scale") for each in self._names[name]):
            if scale.endswith(".scale") and scale in file:
                raise ValueError(f"from_gguf: {self._path} has {scale}, which is not applied")
        whole = joined([file[each] for each in self._names[name]])
        if isinstance(whole, QuantizedMatrix) and len(shape) == 1:
            whole = dequantize(whole)
        format = getattr(whole, "format", None)
        rows = whole.data if format else whole
        stored = self._names[name][0]
        if self._architecture == "llama" and ".attn_q." in stored:
            rows = _unpermuted(rows, self._config.num_attention_heads)
        if self._architecture == "llama" and ".attn_k." in stored:
            rows = _unpermuted(rows, self._config.num_key_value_heads)
        if self._architecture.startswith("gemma") and stored.endswith("norm.weight"):
            rows = rows - 1
        found = (*rows.shape[:-1], whole.shape[-1])
        if [size for size in found if size != 1] != [size for size in shape if size != 1]:
            raise ValueError(f"from_gguf: {stored} has shape {found}, but {name} has {shape}")
        return QuantizedMatrix(rows, format, shape) if format else tensor_of(rows).reshape(shape)


def from_gguf(
    path: str | os.PathLike[str],
    accuracy: Accuracy = "strict",
    *,
    dtype: torch.dtype = torch.float32,
) -> Any:
    """A causal language model whose matrices, and its embedding, stay in the file's formats.

    The tokenizer is Transformers' own: AutoTokenizer.from_pretrained(folder, gguf_file=name).

    Args:
        path: a GGUF file of a Llama, Mistral, Qwen, Gemma or Phi model.
        accuracy: "strict" uses the activations as they are. "relaxed" may round them to 8 bits, as
            llama.cpp does, and is faster.
        dtype: the type of the activations.

    >>> model = cliffless.transformers.from_gguf("model.gguf", "relaxed")
    >>> model(torch.tensor([[1, 2, 3]])).logits.shape[:2]
    torch.Size([1, 3])
    """
    check_accuracy(accuracy)
    path = Path(path)
    file = load(path)
    architecture = file.metadata.get("general.architecture")
    if architecture not in ARCHITECTURES:
        what = f"the architecture {architecture!r}" if architecture else "no GGUF architecture"
        raise ValueError(f"from_gguf: {path} has {what}; it takes {', '.join(ARCHITECTURES)}")
    model = empty_model(config_of(file), dtype)
    reader = _Reader(path, architecture, model)
    del file
    return fill(model, reader.read, accuracy, dtype)
