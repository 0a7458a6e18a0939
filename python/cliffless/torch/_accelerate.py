"""Finds a model's linear layers, and packs those that can be."""

import logging
import sys
from collections import Counter
from dataclasses import dataclass, field
from typing import Any, TypeVar

import numpy as np
import torch
from torch import nn

from .. import _core, _results
from .._operations import Accuracy, quantize
from .._packed import PackedMatrix
from ._layer import PACKABLE_TYPES, PackedLinear, pack_rows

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
        or type(weight) is not nn.Parameter
        or "bias" not in layer._parameters
    ):
        return "something else manages its weights or its forward"
    if weight.dtype not in PACKABLE_TYPES or weight.layout is not torch.strided:
        return f"its weights are {weight.dtype} and {weight.layout}"
    if weight.device.type not in ("cpu", "cuda"):
        return f"its weights are on {weight.device}"
    if (
        weights is None
        and weight.dtype is torch.bfloat16
        and weight.is_cpu
        and _core.defers_to_amx()
    ):
        return "PyTorch has this CPU's AMX for bfloat16"
    return None


def _format_for(weights: str | None, k: int) -> str | None:
    if weights is None or k % 32 != 0:
        return None
    return _FALLBACKS[weights] if weights in _FALLBACKS and k % 256 != 0 else weights


def accelerate(model: Model, weights: str | None = None, accuracy: Accuracy = "strict") -> Model:
    """Swaps a model's linear layers for packed ones, in place, and returns the model.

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
            report.left_alone[name] = f"it is packed already, as {module.packed.format}"
        elif isinstance(module, classes):
            if reason := _obstacle(module, classes, weights):
                report.left_alone[name] = reason
            else:
                layers[name] = module
    # The parameters that stay, whatever becomes of those layers.
    kept = {
        id(parameter): f"{name}.{key}".lstrip(".")
        for name, module in model.named_modules()
        for key, parameter in module.named_parameters(recurse=False, remove_duplicate=False)
        if name not in layers or key != "weight"
    }
    # Each original is freed as soon as it is packed, so their ids are taken first.
    ids = {name: id(layer.weight) for name, layer in layers.items()}
    shared: dict[tuple[int, bool], PackedMatrix] = {}
    for name, layer in layers.items():
        is_transposed = type(layer) is not nn.Linear
        rows = layer.weight.T if is_transposed else layer.weight
        format = _format_for(weights, rows.shape[1])
        key = ids[name], is_transposed
        try:
            matrix = shared[key] = shared.get(key) or pack_rows(rows, format)
        except ValueError as error:
            report.left_alone[name] = str(error)
            continue
        PackedLinear._adopt(layer, matrix, accuracy, is_transposed, ids[name] in kept)
        report.packed[name] = matrix.format
        notes = []
        if format != weights:
            notes.append(f"{weights} does not divide rows of {rows.shape[1]}, so {matrix.format}")
        if ids[name] in kept:
            notes.append(f"its weights are tied to {kept[ids[name]]}, which stays")
        if notes:
            report.notes[name] = "; ".join(notes)

    model.cliffless_report = report
    is_notable = report.left_alone or not report.packed
    logging.getLogger("cliffless").log(
        logging.WARNING if is_notable else logging.INFO, "%s", report
    )
    return model
