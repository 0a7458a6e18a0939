"""Sends a model's calls of F.scaled_dot_product_attention to `attention`.

A torch function mode would slow every other operation of the model. So the function itself is
replaced, but only while such a model runs, and it passes other threads' calls on.
"""

import sys
import threading
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from .. import _core
from ._calls import is_plain

_stock = functional.scaled_dot_product_attention
_TYPES = (torch.float32, torch.float16, torch.bfloat16)
_lock = threading.Lock()
#: For each thread that is inside a model: the accuracy, and whether heads are grouped whatever a
#: call says. The innermost model is the last.
_inside: dict[int, list[tuple[str, bool]]] = {}


def _covers(q: Any, k: Any, v: Any, mask: Any, is_causal: bool, enable_gqa: bool) -> bool:
    return (
        type(q) is type(k) is type(v) is Tensor
        and is_plain(q, k, v, mask)
        and q.is_cpu
        and q.dtype in _TYPES
        and q.dtype is k.dtype is v.dtype
        and not q.is_nested
        and q.dim() == k.dim() == v.dim() > 2
        and (enable_gqa or q.shape[-3] == k.shape[-3])
        and not (is_causal and (mask is not None or q.shape[-2] > k.shape[-2]))
        and not (q.dtype is torch.bfloat16 and q.shape[-2] >= 16 and _core.defers_bf16())
    )


def _autocast(x: Any) -> Any:
    is_cast = isinstance(x, Tensor) and x.is_cpu and x.dtype in _TYPES
    return x.to(torch.get_autocast_dtype("cpu")) if is_cast else x


def _routed(
    query: Any,
    key: Any,
    value: Any,
    attn_mask: Any = None,
    dropout_p: float = 0.0,
    is_causal: bool = False,
    *,
    scale: float | None = None,
    enable_gqa: bool = False,
) -> Any:
    models = None if torch.compiler.is_compiling() else _inside.get(threading.get_ident())
    accuracy, grouped = models[-1] if models else ("", False)
    enable_gqa = enable_gqa or grouped
    if accuracy and torch.is_autocast_enabled("cpu"):
        query, key, value, attn_mask = map(_autocast, (query, key, value, attn_mask))
    if accuracy and not dropout_p and _covers(query, key, value, attn_mask, is_causal, enable_gqa):
        k, v = key, value
        # PyTorch's causal queries stand at the start of the keys.
        if is_causal and query.shape[-2] < key.shape[-2]:
            k, v = key[..., : query.shape[-2], :], value[..., : query.shape[-2], :]
        # Callers count on its result having the layout of the queries.
        out = torch.empty_like(query) if query.shape[-1] == value.shape[-1] else None
        settings = attn_mask, bool(is_causal), scale, None, None, None
        try:
            return _core.attention(query, k, v, *settings, out, None, accuracy, None, None, None)
        except (TypeError, ValueError):
            pass  # PyTorch has an answer to this, or an error of its own.
    return _stock(
        query, key, value, attn_mask, dropout_p, is_causal, scale=scale, enable_gqa=enable_gqa
    )


def _enter(accuracy: str, grouped: bool = False) -> None:
    with _lock:
        # Something else that has taken its place keeps it.
        if functional.scaled_dot_product_attention is _stock:
            functional.scaled_dot_product_attention = _routed
        _inside.setdefault(threading.get_ident(), []).append((accuracy, grouped))


def _leave() -> None:
    with _lock:
        thread = threading.get_ident()
        if rest := _inside.pop(thread, [])[:-1]:
            _inside[thread] = rest
        if not _inside and functional.scaled_dot_product_attention is _routed:
            functional.scaled_dot_product_attention = _stock


# A model's pickle has the names of its hooks.
def enter_model(model: nn.Module, _arguments: Any) -> None:
    if not torch.compiler.is_compiling():
        _enter(vars(model)["_cliffless_attention"])


def leave_model(_model: nn.Module, _arguments: Any, _result: Any) -> None:
    if not torch.compiler.is_compiling():
        _leave()


class _Ungrouped:
    """A layer of Transformers, as one whose keys and values need no copy for each head."""

    num_key_value_groups = 1

    def __init__(self, layer: nn.Module) -> None:
        self._layer = layer

    def __getattr__(self, name: str) -> Any:
        return getattr(self._layer, name)


def _wrap_registry(registry: Any) -> None:
    """The entry keeps its name, since models and their masks look at that."""
    stock = registry["sdpa"]

    def cliffless_attention(layer: Any, query: Tensor, *arguments: Any, **more: Any) -> Any:
        if (
            torch.compiler.is_compiling()
            or "_cliffless_attention" not in vars(layer)
            or not query.is_cpu
            or query.requires_grad
            or functional.scaled_dot_product_attention not in (_stock, _routed)
        ):
            return stock(layer, query, *arguments, **more)
        _enter(layer._cliffless_attention, grouped=True)
        try:
            return stock(_Ungrouped(layer), query, *arguments, **more)
        finally:
            _leave()

    if getattr(stock, "__name__", "") != cliffless_attention.__name__:
        registry["sdpa"] = cliffless_attention


def route_attention(model: nn.Module, accuracy: str) -> None:
    transformers = sys.modules.get("transformers.modeling_utils")
    registry = getattr(transformers, "ALL_ATTENTION_FUNCTIONS", None)
    layers = [x for x in model.modules() if "Attention" in type(x).__name__ and _uses(x, registry)]
    if layers:
        _wrap_registry(registry)
    elif next(model.children(), None) is not None:
        layers = [model]
        if "_cliffless_attention" not in vars(model):
            model.register_forward_pre_hook(enter_model, prepend=True)
            model.register_forward_hook(leave_model, always_call=True)
    for layer in layers:
        vars(layer)["_cliffless_attention"] = accuracy


def _uses(layer: nn.Module, registry: Any) -> bool:
    names = vars(sys.modules.get(type(layer).__module__, sys))
    return registry is not None and names.get("ALL_ATTENTION_FUNCTIONS") is registry
