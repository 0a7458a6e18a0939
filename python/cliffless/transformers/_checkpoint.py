"""A Transformers model from a checkpoint in GPTQ, AWQ, fp8, compressed-tensors or MXFP4."""

import os
from pathlib import Path
from typing import Any

import torch
import transformers
from torch import Tensor

from .._model import load
from .._operations import Accuracy
from .._quantized import QuantizedMatrix
from ..torch._accelerate import check_accuracy
from ..torch._operators import tensor_of
from ..torch._sites import sites_of
from ._assembly import Tensors, empty_model, fill, joined

_METHODS = ("gptq", "awq", "compressed-tensors", "fp8", "mxfp4")


def _check_scheme(folder: Path, scheme: dict[str, Any]) -> None:
    """Some schemes also change the activations, which would give wrong answers here."""
    if (method := scheme.get("quant_method", "gptq")) not in _METHODS:
        raise ValueError(
            f"from_checkpoint: {folder} is in {method!r}; it takes {', '.join(_METHODS)}"
        )
    file = load(folder)
    changes = [x for x in file if x.endswith(".scales") and x.removesuffix(".scales") not in file]
    changes += ["transform_config"] if scheme.get("transform_config") else []
    if changes:
        raise ValueError(f"from_checkpoint: {folder} has {changes[0]}, which is not applied")


class _Reader:
    def __init__(self, folder: Path, model: Any, dtype: torch.dtype) -> None:
        self._folder, self._dtype = folder, dtype
        self._sites = {site.path: site for site in sites_of(model)}
        self._file = Tensors(folder, 64 << 20)

    def _stored(self, name: str) -> Any:
        layer = name.removesuffix(".weight")
        if layer not in self._file and name not in self._file:
            raise ValueError(f"from_checkpoint: {self._folder} has no tensor for {name}")
        stored = self._file[layer if layer in self._file else name]
        if isinstance(stored, QuantizedMatrix):
            return stored
        if stored.dtype.itemsize == 1 or stored.dtype.kind in "iu":
            raise ValueError(
                f"from_checkpoint: {name} has type {stored.dtype}, in a scheme that is not read"
            )
        site = self._sites.get(name)
        is_transposed = site and site.is_transposed and (layer == name or layer not in self._file)
        return stored.swapaxes(-1, -2) if is_transposed else stored

    def read(self, name: str, shape: tuple[int, ...]) -> QuantizedMatrix | Tensor:
        site = self._sites.get(name)
        if site is not None and site.kind == "experts" and name not in self._file:
            kinds = site.key.split("_")[:-1]
            names = (f"{i}.{kind}_proj.weight" for i in range(shape[0]) for kind in kinds)
            rows = joined([self._stored(f"{site.module_name}.{each}") for each in names])
            is_blocks = isinstance(rows, QuantizedMatrix)
            rows = (
                QuantizedMatrix(rows.data, rows.format, shape) if is_blocks else rows.reshape(shape)
            )
        else:
            rows = self._stored(name)
        if tuple(rows.shape) != shape:
            raise ValueError(f"from_checkpoint: {name} has shape {rows.shape}, not {shape}")
        return rows if isinstance(rows, QuantizedMatrix) else tensor_of(rows).to(self._dtype)


def from_checkpoint(
    folder: str | os.PathLike[str],
    accuracy: Accuracy = "strict",
    *,
    dtype: torch.dtype = torch.float32,
) -> Any:
    """A causal language model whose quantized layers keep their values and about their size.

    Args:
        folder: a local checkpoint in GPTQ, AWQ, compressed-tensors, fp8 or MXFP4.
        accuracy: "strict" uses the activations as they are. "relaxed" may round them to 8 bits, as
            llama.cpp does, and is faster.
        dtype: the type of the activations, and of the weights that are not quantized.

    >>> model = cliffless.transformers.from_checkpoint("checkpoint")
    >>> model(torch.tensor([[1, 2, 3]])).logits.shape[:2]
    torch.Size([1, 3])
    """
    check_accuracy(accuracy)
    folder = Path(folder).absolute()
    config = transformers.AutoConfig.from_pretrained(folder)
    _check_scheme(folder, vars(config).pop("quantization_config", None) or {})
    model = empty_model(config, dtype)
    if (folder / "generation_config.json").is_file():
        model.generation_config = transformers.GenerationConfig.from_pretrained(folder)
    return fill(model, _Reader(folder, model, dtype).read, accuracy, dtype)
