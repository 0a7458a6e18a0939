"""A module's state in one safetensors file, with quantized weights in their blocks.

docs/pytorch.md describes the format.
"""

import functools
import json
import os
from typing import Any

import torch
from torch import Tensor, nn

from .. import _core
from .._quantized import QuantizedMatrix
from .._reordered import Reordered
from . import _deferred
from ._accelerate import Model, check_accuracy, finish, pack_sites, restore_modules, view_of
from ._packed_module import PACKABLE_TYPES
from ._report import Report
from ._sites import Site, obstacle, sites_of

VERSION = 1
_DENSE = tuple(PACKABLE_TYPES.values())


def stored_state(model: nn.Module) -> tuple[dict[str, Any], dict[str, str], dict[str, str]]:
    """Its tensors, each once; the format of each that is packed; and the others' names for them."""
    tensors, aliases = {}, {}
    firsts: dict[Any, str] = {}
    for key, value in _deferred.state_of(model).items():
        if not isinstance(value, Tensor):
            raise TypeError(f"save: {key} is a {type(value).__name__}, and only tensors are stored")
        module = value.module if isinstance(value, _deferred.DeferredWeight) else None
        first = firsts.setdefault(view_of(value) if module is None else id(module._packed), key)
        if first != key:
            aliases[key] = first
        else:
            tensors[key] = value if module is None or module._format is None else module._blocks()
    holders = {x.path: x.holder for x in sites_of(model) if x.holder is not None}
    formats = {
        path: PACKABLE_TYPES[x._dtype] if isinstance(x._packed, Reordered) else x._format_name
        for path, x in holders.items()
    }
    return tensors, formats, aliases


def blocks_shape(site: Site, format: str) -> tuple[int, ...]:
    *rows, k = site.rows_shape
    return (*rows, _core.row_bytes(format, k))


def save(model: nn.Module, path: str | os.PathLike[str]) -> None:
    """Writes a module's state as safetensors. Quantized weights take the room of their blocks.

    Args:
        model: any nn.Module, accelerated or not.
        path: the file to write.

    >>> model = cliffless.torch.accelerate(torch.nn.Sequential(torch.nn.Linear(64, 8)), "q4_0")
    >>> cliffless.torch.save(model, "model.safetensors")
    >>> cliffless.load("model.safetensors")["0.weight"].nbytes
    288
    """
    from safetensors.torch import save_file

    tensors, formats, aliases = stored_state(model)
    accuracies = {x.path: x.holder.accuracy for x in sites_of(model) if x.holder is not None}
    notes = {"version": VERSION, "formats": formats, "accuracies": accuracies, "aliases": aliases}
    storages = set()
    for key, value in tensors.items():
        # safetensors takes no two views of one storage.
        tensor = value.contiguous().cpu()
        is_shared = tensor.untyped_storage().data_ptr() in storages
        storages.add(tensor.untyped_storage().data_ptr())
        tensors[key] = tensor.clone() if is_shared else tensor
    save_file(tensors, path, {"format": "pt", "cliffless": json.dumps(notes)})


def _notes_of(path: Any, metadata: dict[str, str]) -> dict[str, Any]:
    """A file that something else wrote has none, and is a plain state."""
    notes: dict[str, Any] = {"version": VERSION, "formats": {}, "accuracies": {}, "aliases": {}}
    notes |= json.loads(metadata.get("cliffless", "{}"))
    if notes["version"] != VERSION:
        raise ValueError(f"load: {path} has format version {notes['version']}; upgrade cliffless")
    for accuracy in set(notes["accuracies"].values()):
        check_accuracy(accuracy)
    return notes


def _check_fit(path: Any, model: nn.Module, file: Any, notes: dict[str, Any]) -> None:
    """Before anything changes."""
    sites = {site.path: site for site in sites_of(model)}
    shapes = {key: tuple(value.shape) for key, value in _deferred.state_of(model).items()}
    stored = {key: key for key in file.keys()} | notes["aliases"]  # noqa: SIM118
    faults = [f"it lacks {key}" for key in shapes if key not in stored]
    faults += [f"the model has no {key}" for key in stored if key not in shapes]
    for key, format in notes["formats"].items():
        if key not in sites:
            faults.append(f"{key} is {format}, but the model has no such layer")
        elif sites[key].holder is None and (
            reason := obstacle(sites[key], ("cpu", "cuda", "meta"))
        ):
            faults.append(f"{key} cannot be packed: {reason}")
    for key in () if faults else file.keys():
        found, shape = file.get_slice(key), shapes[key]
        if found.get_dtype() == "U8" and key in notes["formats"]:
            shape = blocks_shape(sites[key], notes["formats"][key])
        if tuple(found.get_shape()) != shape:
            faults.append(f"{key} has shape {tuple(found.get_shape())}, and not {shape}")
    if faults:
        more = f", and {len(faults) - 3} more" if faults[3:] else ""
        raise ValueError(f"load: {path} does not fit the model: {'; '.join(faults[:3])}{more}")


def load(model: Model, path: str | os.PathLike[str]) -> Model:
    """Reads what save() wrote into a model, in place, and packs what was packed.

    It returns the model, on the CPU.

    Args:
        model: one with the same layers. It may be stock, accelerated, or on the meta device.
        path: the file to read.

    >>> model = cliffless.torch.accelerate(torch.nn.Sequential(torch.nn.Linear(64, 8)), "q4_0")
    >>> cliffless.torch.save(model, "model.safetensors")
    >>> empty = torch.nn.Sequential(torch.nn.Linear(64, 8, device="meta"))
    >>> cliffless.torch.load(empty, "model.safetensors")[0].packed.format
    'q4_0'
    """
    from safetensors import safe_open

    with safe_open(path, "pt") as file:
        notes = _notes_of(path, file.metadata() or {})
        _check_fit(path, model, file, notes)
        restore_modules(model, on_meta=True)
        sites = {site.path: site for site in sites_of(model)}
        current = model.state_dict(keep_vars=True)
        formats = {sites[key]: None if x in _DENSE else x for key, x in notes["formats"].items()}

        def blocks(site: Site) -> QuantizedMatrix:
            data = file.get_tensor(notes["aliases"].get(site.path, site.path))
            return QuantizedMatrix(data, notes["formats"][site.path], site.rows_shape)

        state: dict[str, Tensor] = {}
        sources = {}
        for key, first in ({key: key for key in file.keys()} | notes["aliases"]).items():  # noqa: SIM118
            if file.get_slice(first).get_dtype() == "U8" and first in notes["formats"]:
                # Until it is packed, a parameter with no memory stands for it.
                sources[key] = functools.partial(blocks, sites.get(key, sites[first]))
                value = torch.empty_like(current[key], device="meta")
            else:
                value = file.get_tensor(first).to(current[key].dtype, copy=True)
            if isinstance(current[key], nn.Parameter):
                value = nn.Parameter(value, current[key].requires_grad)
            state[key] = state.get(first, value)
        del current
        model.load_state_dict(state, assign=True)
        del state
        report = Report()
        pack_sites(model, formats, "strict", report, sources)
    for site in formats:
        if site.holder is not None:
            site.holder.accuracy = notes["accuracies"].get(site.path, "strict")
    if formats:
        finish(
            model,
            "relaxed" if set(notes["accuracies"].values()) == {"relaxed"} else "strict",
            report,
        )
    return model
