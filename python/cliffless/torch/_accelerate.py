"""Finds a model's linear layers, and packs those that can be."""

import logging
import sys
from collections import Counter
from dataclasses import dataclass, field
from typing import Any, TypeVar

import numpy as np
import torch
from torch import Tensor, nn

from .. import _core, _results
from .._operations import Accuracy, quantize
from .._packed import PackedMatrix
from ._layer import PACKABLE_TYPES, PackedLinear
from ._routing import route_attention
from ._ties import WatchedParameter, pack_rows, packed_copy, watch

Model = TypeVar("Model", bound=nn.Module)

#: For rows that blocks of 256 do not divide: a format with blocks of 32 that is no less exact.
_FALLBACKS = {"q4_k": "q5_0", "q5_k": "q5_1", "q6_k": "q8_0"}


@dataclass
class Report:
    """What `accelerate` did, by the layers' names."""

    __module__ = "cliffless.torch"

    #: The format that each was packed in.
    packed: dict[str, str] = field(default_factory=dict)
    #: Why some have another format than was asked for, or keep their original weights too.
    notes: dict[str, str] = field(default_factory=dict)
    #: Why each of the others stays as it was.
    left_alone: dict[str, str] = field(default_factory=dict)

    def __str__(self) -> str:
        counts = [f"{count} {format}" for format, count in Counter(self.packed.values()).items()]
        lines = [f"linear layers packed: {', '.join(counts) or 'none'}"]
        for kind, reasons in (("left alone", self.left_alone), ("packed", self.notes)):
            for reason in dict.fromkeys(reasons.values()):
                first, *more = (name for name in reasons if reasons[name] == reason)
                others = f" and {len(more)} more" if more else ""
                lines.append(f"{kind}: {first or 'the model'}{others}: {reason}")
        return "\n".join(lines)


def _obstacle(layer: Any, classes: tuple[type, ...], weights: str | None) -> str | None:
    if type(layer) not in classes:
        return f"it is a {type(layer).__name__}, which may use its weights in its own way"
    weight = layer._parameters.get("weight")
    if (
        "forward" in vars(layer)
        or type(weight) not in (nn.Parameter, WatchedParameter)
        or "bias" not in layer._parameters
    ):
        return "something else manages its weights or its forward"
    if weight.dtype not in PACKABLE_TYPES or weight.layout is not torch.strided:
        return f"its weights are {weight.dtype} and {weight.layout}"
    if weight.device.type not in ("cpu", "cuda"):
        return f"its weights are on {weight.device}"
    if weights is None and weight.dtype is torch.bfloat16 and weight.is_cpu and _core.defers_bf16():
        return "PyTorch has this CPU's matrix instructions for bfloat16"
    return None


def _format_for(weights: str | None, k: int) -> str | None:
    if weights is None or k % 32 != 0:
        return None
    return _FALLBACKS[weights] if weights in _FALLBACKS and k % 256 != 0 else weights


def _memory_of(tensor: Tensor) -> Any:
    """Tensors may be tied by this alone, as after `a.data = b.data`."""
    is_plain = type(tensor) in (Tensor, nn.Parameter, WatchedParameter)
    if not is_plain or tensor.layout is not torch.strided or tensor.data_ptr() == 0:
        return id(tensor)
    return tensor.device, tensor.data_ptr()


def _view_of(tensor: Tensor) -> Any:
    return _memory_of(tensor), tensor.shape, tensor.stride(), tensor.dtype


def _tie(layer: Any, name: str, kept: Tensor, is_transposed: bool, format: str | None) -> None:
    """Makes a layer follow the tensor that stays. Raises ValueError if it cannot."""
    if not isinstance(kept, nn.Parameter) or _view_of(kept) != _view_of(layer.weight):
        raise ValueError(f"its weights share memory with {name}, but are not that parameter")
    watch(kept)
    packed_copy(kept, is_transposed, format)
    layer.weight = kept


def accelerate(model: Model, weights: str | None = None, accuracy: Accuracy = "strict") -> Model:
    """Packs a model's linear layers and takes over its attention, in place. Returns the model.

    `weights` is a format to quantize them to, or None to keep their values. What was done, and
    what was left alone, is in `model.cliffless_report`; it is logged too.
    """
    if not isinstance(model, nn.Module):
        raise TypeError(f"accelerate: model must be a torch.nn.Module, not {type(model).__name__}")
    # Bad arguments are refused before any layer changes.
    _results.of_linear(np.dtype(np.float32), None, None, None, accuracy)
    if weights is not None:
        weights = quantize(np.empty((0, 256), np.float32), weights).format

    conv1d = getattr(sys.modules.get("transformers.pytorch_utils"), "Conv1D", nn.Linear)
    classes = (nn.Linear, conv1d)
    report = Report()
    layers: dict[str, Any] = {}
    for name, module in model.named_modules():
        if isinstance(module, PackedLinear):
            report.left_alone[name] = f"it is packed already, as {module._format_name}"
        elif isinstance(module, classes):
            if reason := _obstacle(module, classes, weights):
                report.left_alone[name] = reason
            else:
                layers[name] = module
    # The tensors that stay, whatever becomes of those layers.
    kept = {
        _memory_of(tensor): (f"{name}.{key}".lstrip("."), tensor)
        for name, module in model.named_modules()
        for key, tensor in (module._parameters | module._buffers).items()
        if tensor is not None and (name not in layers or key != "weight")
    }
    # Each original is freed as soon as it is packed, so their places are taken first.
    views = {name: _view_of(layer.weight) for name, layer in layers.items()}
    shared: dict[tuple[Any, bool], PackedMatrix] = {}
    sharers: dict[Any, list[PackedLinear]] = {}
    for name, layer in layers.items():
        is_transposed = type(layer) is not nn.Linear
        k = layer.weight.shape[0 if is_transposed else 1]
        format = _format_for(weights, k)
        tie = kept.get(views[name][0])
        key = views[name], is_transposed
        try:
            if tie:
                _tie(layer, *tie, is_transposed, format)
            elif key not in shared:
                shared[key] = pack_rows(layer.weight.T if is_transposed else layer.weight, format)
        except ValueError as error:
            report.left_alone[name] = str(error)
            continue
        PackedLinear._adopt(layer, shared.get(key), format, accuracy, is_transposed)
        if not tie:
            group = sharers.setdefault(views[name], [])
            group.append(layer)
            if len(group) > 1:
                group[0]._sharers = layer._sharers = group
        report.packed[name] = layer._format_name
        notes = []
        if format != weights:
            notes.append(f"{weights} does not divide rows of {k}, so {layer._format_name}")
        if tie:
            notes.append(f"its weights are tied to {tie[0]}, which stays")
        if notes:
            report.notes[name] = "; ".join(notes)

    route_attention(model, accuracy)
    model.cliffless_report = report
    is_notable = report.left_alone or not report.packed
    logging.getLogger("cliffless").log(
        logging.WARNING if is_notable else logging.INFO, "%s", report
    )
    return model
