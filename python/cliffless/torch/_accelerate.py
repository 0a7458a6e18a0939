"""Packs a model's matrices in place, and takes that back."""

import logging
import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeVar

import numpy as np
import torch
from torch import Tensor, nn

from .. import _results
from .._operations import Accuracy
from .._packed import PackedMatrix
from .._quantized import QuantizedMatrix
from . import _deferred, _formats
from ._bound import Bound
from ._embedding import PackedEmbedding
from ._experts import PackedExperts, Stack, has_halves
from ._gated import fuse_gate
from ._layer import PackedLinear
from ._packed_module import PackedModule
from ._report import Report
from ._routing import route_attention
from ._sites import Site, choose, sites_of
from ._ties import WatchedParameter, pack_rows, packed, packed_copy, watch

Model = TypeVar("Model", bound=nn.Module)
#: By a parameter's name: what reads its rows (..., N, K), in place of the parameter's own values.
Sources = Mapping[str, Callable[[], QuantizedMatrix | Tensor]]


def _memory_of(tensor: Tensor) -> Any:
    """Tensors may be tied by this alone, as after `a.data = b.data`."""
    is_plain = type(tensor) in (Tensor, nn.Parameter, WatchedParameter)
    if not is_plain or tensor.layout is not torch.strided or tensor.data_ptr() == 0:
        return id(tensor)
    return tensor.device, tensor.data_ptr()


def view_of(tensor: Tensor) -> Any:
    return _memory_of(tensor), tensor.shape, tensor.stride(), tensor.dtype


def _tie(site: Site, name: str, kept: Tensor, format: str | None) -> None:
    """Makes a layer follow the tensor that stays. Raises ValueError if it cannot."""
    if site.kind != "linear":
        raise ValueError(f"its weights share memory with {name}, which stays")
    if not isinstance(kept, nn.Parameter) or view_of(kept) != view_of(site.parameter):
        raise ValueError(f"its weights share memory with {name}, but are not that parameter")
    watch(kept)
    packed_copy(kept, site.is_transposed, format)
    site.module.weight = kept


def _matrix(site: Site, format: str | None, sources: Sources, stack: Stack | None) -> PackedMatrix:
    weight = site.parameter
    rows = (
        sources[site.path]()
        if site.path in sources
        else weight.mT
        if site.is_transposed
        else weight
    )
    shape = stack.in_halves(rows.shape) if stack else rows.shape
    if isinstance(rows, QuantizedMatrix):
        blocks = QuantizedMatrix(rows.data, rows.format, shape) if stack else rows
        return packed(blocks, torch.device("cpu"))
    return pack_rows(rows.reshape(shape), format)


def pack_sites(
    model: nn.Module,
    formats: dict[Site, str | None],
    accuracy: str,
    report: Report,
    sources: Sources,
) -> None:
    """Of sites that share a parameter, only the first needs a source."""
    paths = {site.path for site in formats}
    # The tensors that stay, whatever becomes of those sites.
    kept = {
        _memory_of(tensor): (path, tensor)
        for name, module in model.named_modules()
        for key, tensor in (module._parameters | module._buffers).items()
        if tensor is not None and (path := f"{name}.{key}".lstrip(".")) not in paths
    }
    # Each original is freed as soon as it is packed, so their places are taken first.
    views = {site: view_of(site.parameter) for site in formats}
    matrices: dict[tuple[Any, bool], PackedMatrix] = {}
    first_users: dict[Any, PackedModule] = {}
    for site, format in formats.items():
        tie, key, stack = kept.get(views[site][0]), (views[site], site.is_transposed), None
        if site.kind == "experts":
            stack = Stack(
                site.parameter, site.is_transposed, has_halves(site.module, site.key), accuracy
            )
        try:
            if tie:
                _tie(site, *tie, format)
            elif key not in matrices:
                matrices[key] = _matrix(site, format, sources, stack)
        except ValueError as error:
            if site.path in sources:
                raise
            report.left_alone[site.name] = str(error)
            report.notes.pop(site.name, None)
            continue
        if stack is not None:
            stack.packed = matrices[key]
            PackedExperts._adopt(site.module, site.key, stack)
        else:
            kind = PackedLinear if site.kind == "linear" else PackedEmbedding
            kind._adopt(site.module, matrices.get(key), format, accuracy, site.is_transposed)
        if tie:
            earlier = f"{report.notes[site.name]}; " if site.name in report.notes else ""
            report.notes[site.name] = f"{earlier}its weights are tied to {tie[0]}, which stays"
        elif stack is None:
            site.module.packed = matrices[key]
            if first_users.setdefault(views[site], site.module) is not site.module:
                site.module._share_with(first_users[views[site]])
        report.packed[site.name] = (stack or site.module)._format_name


def _measure(model: nn.Module, report: Report) -> None:
    holders = [site.holder for site in sites_of(model) if site.holder is not None]
    sizes = {id(x._packed): math.prod(x._shape) for x in holders if x._parameters["weight"] is None}
    # A tied layer has a packed copy of its parameter.
    tied = {id(x._parameters["weight"]) for x in holders if isinstance(x, PackedLinear)}
    others = {}
    for name, parameter in model.named_parameters():
        if id(parameter) in tied:
            sizes[id(parameter)] = parameter.numel()
        elif not isinstance(parameter, nn.UninitializedParameter):
            others[name] = parameter
    total = max(sum(sizes.values()) + sum(x.numel() for x in others.values()), 1)
    report.share = sum(sizes.values()) / total
    large = min(total / 100, 1 << 20)
    report.large_parameters = {
        name: x.numel() / total for name, x in others.items() if x.dim() > 1 and x.numel() >= large
    }


def finish(model: nn.Module, accuracy: str, report: Report) -> None:
    """What follows the packing."""
    for name, module in model.named_modules():
        if fuse_gate(module):
            report.fused.append(name)
        if hasattr(type(module), "tie_weights") and hasattr(type(module), "save_pretrained"):
            vars(module).setdefault("save_pretrained", Bound(_deferred.save_pretrained, module))
    route_attention(model, accuracy)
    _measure(model, report)
    model.cliffless_report = report
    report.log()


def check_accuracy(accuracy: str) -> None:
    _results.of_linear(np.dtype(np.float32), None, None, None, accuracy)


def _check_model(op: str, model: Any) -> None:
    if not isinstance(model, nn.Module):
        raise TypeError(f"{op}: model must be a torch.nn.Module, not {type(model).__name__}")


def accelerate(
    model: Model,
    weights: _formats.Weights = None,
    accuracy: Accuracy = "strict",
    skip: str | Sequence[str] = (),
    *,
    embeddings: bool = False,
) -> Model:
    """Packs a model's linear layers and experts and takes over its attention, in place.

    It returns the model. What was done, and what was left alone, is in model.cliffless_report; it
    is logged too.

    Args:
        model: any nn.Module.
        weights: None to keep their values, a format to quantize them to, one of llama.cpp's mixes
            such as "Q4_K_M", or a dict of these by patterns of the layers' names.
        accuracy: "strict" uses the activations as they are. "relaxed" may round them to 8 bits for
            quantized weights, or to bfloat16 for bfloat16 weights, as llama.cpp does.
        skip: patterns of the names of layers that stay as they are.
        embeddings: the table of tokens is quantized too.

    >>> model = torch.nn.Sequential(torch.nn.Linear(64, 8))
    >>> cliffless.torch.accelerate(model, "q8_0")(torch.ones(2, 64)).shape
    torch.Size([2, 8])
    """
    _check_model("accelerate", model)
    # Bad arguments are refused before any layer changes.
    check_accuracy(accuracy)
    patterns = _formats.checked(weights)
    skip = [skip] if isinstance(skip, str) else list(skip)
    names = [site.name for site in sites_of(model)]
    for pattern in (*skip, *patterns):
        if pattern != "*" and not any(_formats.matches(name, pattern) for name in names):
            logging.getLogger("cliffless").warning("accelerate: no layer matches %r", pattern)
    report = Report()
    pack_sites(model, choose(model, patterns, skip, embeddings, report), accuracy, report, {})
    finish(model, accuracy, report)
    return model


def restore_modules(model: nn.Module, on_meta: bool) -> None:
    for module in model.modules():
        if isinstance(module, PackedModule | PackedExperts):
            module._restore(on_meta)
        for name in ("forward", "save_pretrained"):
            if isinstance(vars(module).get(name), Bound):
                del vars(module)[name]
    vars(model).pop("cliffless_report", None)


def restore(model: Model) -> Model:
    """Gives packed layers their classes and parameters back, in place, and returns the model.

    They can then be edited or trained. Quantized weights keep their rounded values.

    Args:
        model: one that accelerate() has changed.

    >>> model = cliffless.torch.accelerate(torch.nn.Sequential(torch.nn.Linear(64, 8)))
    >>> cliffless.torch.restore(model)[0].weight.requires_grad
    True
    """
    _check_model("restore", model)
    restore_modules(model, on_meta=False)
    return model
