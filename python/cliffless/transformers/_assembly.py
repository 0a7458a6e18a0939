"""Builds a Transformers model around weights that are quantized already."""

import functools
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import torch
import transformers
from torch import Tensor, nn

from .._model import load
from .._operations import Accuracy, dequantize
from .._quantized import QuantizedMatrix
from ..torch._accelerate import finish, pack_sites
from ..torch._operators import tensor_of
from ..torch._report import Report
from ..torch._sites import sites_of
from ._quantizer import QuantizationConfig, Quantizer

#: By a parameter's name and shape. For a layer's matrix, that is its shape as (..., N, K).
Read = Callable[[str, tuple[int, ...]], QuantizedMatrix | Tensor]


def _values(rows: QuantizedMatrix | Tensor, dtype: torch.dtype) -> Tensor:
    dense = tensor_of(dequantize(rows)) if isinstance(rows, QuantizedMatrix) else rows
    return dense.to(dtype, copy=True)


class Tensors:
    """A model's files, opened afresh now and then to let go of what has been read and packed."""

    def __init__(self, path: Path, bytes_at_once: float) -> None:
        self._path, self._bytes_at_once = path, bytes_at_once
        self._file, self._bytes_read = load(path), 0

    def __contains__(self, name: str) -> bool:
        return name in self._file

    def __getitem__(self, name: str) -> Any:
        if self._bytes_read > self._bytes_at_once:
            self._file, self._bytes_read = load(self._path), 0
        stored = self._file[name]
        self._bytes_read += stored.nbytes
        return stored


def joined(parts: list[Any]) -> Any:
    """Matrices, or stacks of them, one below the other. They stay in blocks if all are alike."""
    if len(parts) == 1:
        return parts[0]
    if all(type(x) is QuantizedMatrix and x.format == parts[0].format for x in parts):
        data = np.concatenate([part.data for part in parts], -2)
        return QuantizedMatrix(data, parts[0].format, (*data.shape[:-1], parts[0].shape[-1]))
    return np.concatenate(
        [dequantize(x) if isinstance(x, QuantizedMatrix) else x for x in parts], -2
    )


def empty_model(config: Any, dtype: torch.dtype) -> Any:
    """Its parameters have no memory, but its buffers have their values."""
    with torch.device("meta"):
        model = transformers.AutoModelForCausalLM.from_config(config, dtype=dtype)
    for module in model.modules():
        for name, buffer in module.named_buffers(recurse=False):
            module._buffers[name] = torch.empty_like(buffer, device="cpu")
        module._is_hf_initialized = False
    with torch.no_grad():
        model.initialize_weights()
    return model.eval()


def fill(model: Any, read: Read, accuracy: Accuracy, dtype: torch.dtype) -> Any:
    """Gives an empty model its weights, packed."""
    sites = {site.path: site for site in sites_of(model)}
    parameters = dict(model.named_parameters())

    # A dense table stays a parameter, as does whatever is not a layer's matrix.
    loaded: dict[int, nn.Parameter] = {}
    for name, parameter in parameters.items():
        site = sites.get(name)
        if site is None or site.kind == "embedding":
            rows = read(name, tuple(parameter.shape))
            if site is None or not isinstance(rows, QuantizedMatrix):
                loaded[id(parameter)] = nn.Parameter(_values(rows, dtype))
    for module in model.modules():
        module._parameters.update({k: loaded.get(id(v), v) for k, v in module._parameters.items()})
    packed = [x for x in sites.values() if x.kind != "embedding" or x.parameter.is_meta]
    sources = {x.path: functools.partial(read, x.path, x.rows_shape) for x in packed}
    report = Report()
    pack_sites(model, dict.fromkeys(packed), accuracy, report, sources)
    finish(model, accuracy, report)
    # So that save_pretrained writes the blocks.
    model.hf_quantizer = Quantizer(QuantizationConfig(None, accuracy))
    return model
