"""Finds a model's matrices, and chooses those to pack."""

import contextlib
import sys
from collections.abc import Iterator, Sequence
from typing import Any, Literal, NamedTuple

import torch
from torch import nn

from .. import _core
from . import _formats
from ._experts import PackedExperts, stack_names
from ._packed_module import PACKABLE_TYPES, PackedModule
from ._report import Report
from ._ties import WatchedParameter


class Site(NamedTuple):
    """A parameter that has a packed form."""

    kind: Literal["linear", "embedding", "experts"]
    module_name: str
    module: Any
    key: str
    #: Whether it has K before N.
    is_transposed: bool

    @property
    def path(self) -> str:
        return f"{self.module_name}.{self.key}".lstrip(".")

    @property
    def name(self) -> str:
        """In reports and patterns."""
        return self.path if self.kind == "experts" else self.module_name

    @property
    def parameter(self) -> Any:
        return self.module._parameters.get(self.key)

    @property
    def holder(self) -> PackedModule | None:
        """What has it packed."""
        if isinstance(self.module, PackedExperts):
            return self.module._packed_stacks().get(self.key)
        return self.module if isinstance(self.module, PackedModule) else None

    @property
    def rows_shape(self) -> tuple[int, ...]:
        *experts, n, k = getattr(self.module, self.key).shape
        return (*experts, k, n) if self.is_transposed else (*experts, n, k)


def _conv1d() -> Any:
    return getattr(sys.modules.get("transformers.pytorch_utils"), "Conv1D", nn.Linear)


def sites_of(model: nn.Module) -> Iterator[Site]:
    for name, module in model.named_modules():
        if isinstance(module, nn.Linear | _conv1d()):
            yield Site("linear", name, module, "weight", not isinstance(module, nn.Linear))
        elif isinstance(module, nn.Embedding):
            yield Site("embedding", name, module, "weight", False)
        for key in stack_names(module):
            yield Site("experts", name, module, key, module.is_transposed)


def obstacle(site: Site, devices: Sequence[str]) -> str | None:
    module, weight = site.module, site.parameter
    if site.holder is not None:
        return f"it is packed already, as {site.holder._format_name}"
    if site.kind == "linear" and type(module) not in (nn.Linear, _conv1d()):
        return f"it is a {type(module).__name__}, which may use its weights in its own way"
    if (
        "forward" in vars(module)
        or type(weight) not in (nn.Parameter, WatchedParameter)
        or (site.kind == "linear" and "bias" not in module._parameters)
        or getattr(module, "max_norm", None) is not None
    ):
        return "something else manages its weights or its forward"
    if getattr(module, "has_post_expert_norm", False) or getattr(
        module, "_is_expert_parallel", False
    ):
        return "its experts are normalised one by one, or spread over processes"
    if weight.dtype not in PACKABLE_TYPES or weight.layout is not torch.strided:
        return f"its weights are {weight.dtype} and {weight.layout}"
    if weight.device.type not in devices or (weight.is_cuda and site.kind != "linear"):
        return f"its weights are on {weight.device}"
    return None


def _named_part(model: Any, getter: str) -> Any:
    """Transformers' models name their input and output embeddings."""
    with contextlib.suppress(AttributeError, NotImplementedError):
        return getattr(model, getter)()
    return None


def _adapters(model: nn.Module, sites: list[Site]) -> set[nn.Module]:
    """The modules of PEFT's adapters; and the few layers that learn where the others are frozen."""
    found = {
        part
        for module in model.modules()
        for name in getattr(type(module), "adapter_layer_names", ())
        if isinstance(getattr(module, name, None), nn.Module)
        for part in getattr(module, name).modules()
    }
    plain = (nn.Parameter, WatchedParameter)
    layers = [x for x in sites if x.kind != "embedding" and type(x.parameter) in plain]
    learning = [x for x in layers if x.parameter.requires_grad]
    few, total = (sum(x.parameter.numel() for x in some) for some in (learning, layers))
    return found | {x.module for x in learning if 4 * few < total}


def choose(
    model: nn.Module,
    patterns: dict[str, str | None],
    skip: Sequence[str],
    embeddings: bool,
    report: Report,
    devices: Sequence[str] = ("cpu", "cuda"),
) -> dict[Site, str | None]:
    """The sites to pack and their formats. The report gets the reasons for the others."""
    sites = list(sites_of(model))
    adapters = _adapters(model, sites)
    table, head = (_named_part(model, f"get_{x}_embeddings") for x in ("input", "output"))
    layers = 1 + max((_formats.depth_of(site.name) for site in sites), default=0)
    chosen = {}
    for site in sites:
        is_embedding = site.kind == "embedding"
        is_table = table is None or site.parameter is getattr(table, "_parameters", {}).get(
            "weight"
        )
        if (is_embedding and not (embeddings and is_table)) or any(
            _formats.matches(site.name, x) for x in skip
        ):
            continue
        if reason := obstacle(site, devices):
            report.left_alone[site.name] = reason
            continue
        if site.module in adapters:
            report.left_alone[site.name] = "it is an adapter, or is being trained"
            continue
        # A table that the output layer shares gets that layer's format.
        is_output = head is not None and site.parameter is getattr(head, "_parameters", {}).get(
            "weight"
        )
        name = (
            next(x.name for x in sites if x.module is head)
            if is_output and is_embedding
            else site.name
        )
        asked = _formats.asked_for(patterns, name, is_output, layers)
        k = site.rows_shape[-1]
        format = _formats.fitting(asked, k)
        weight = site.parameter
        if is_embedding and format is None:
            continue
        if (
            asked is None
            and weight.dtype is torch.bfloat16
            and weight.is_cpu
            and _core.defers_bf16()
        ):
            report.left_alone[site.name] = "PyTorch has this CPU's matrix instructions for bfloat16"
            continue
        chosen[site] = format
        if format != asked:
            instead = format or PACKABLE_TYPES[weight.dtype]
            report.notes[site.name] = f"{asked} does not divide rows of {k}, so {instead}"
    return chosen
