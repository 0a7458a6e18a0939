"""State dicts whose packed weights are unpacked one at a time, as they are written to a file."""

import contextvars
import math
import mmap
from typing import Any

import torch
from torch import Tensor, nn
from torch.utils._pytree import tree_leaves

_asked = contextvars.ContextVar("deferred", default=False)
is_asked = _asked.get

_PROPERTIES = ("shape", "dtype", "device", "ndim", "layout", "is_meta", "is_sparse", "nbytes")
#: What can be answered without the values.
_ABOUT = {
    *(getattr(Tensor, name).__get__ for name in _PROPERTIES),
    *(Tensor.size, Tensor.dim, Tensor.numel, Tensor.nelement, Tensor.element_size),
    *(Tensor.untyped_storage, Tensor.storage, Tensor.is_floating_point),
}


class DeferredWeight(Tensor):
    """Its memory is untouched, and so takes no room, until something uses its values. A writer's
    contiguous() gets them in memory of their own, which goes when it is done with them."""

    module: Any
    is_filled = False

    @classmethod
    def __torch_function__(cls, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        with torch._C.DisableTorchFunctionSubclass():
            if func is Tensor.contiguous and not args[0].is_filled:
                return args[0].module._unpacked()
            for weight in () if func in _ABOUT else tree_leaves((args, kwargs)):
                if isinstance(weight, DeferredWeight) and not weight.is_filled:
                    weight.copy_(weight.module._unpacked()).is_filled = True
            return func(*args, **(kwargs or {}))


def weight_of(module: Any) -> Tensor:
    # From the heap, it would be used again once it is freed, and then count.
    count = math.prod(module._shape)
    memory = mmap.mmap(-1, (count + 1) * module._dtype.itemsize, mmap.MAP_PRIVATE)
    empty = torch.frombuffer(memory, dtype=module._dtype)[:count].view(module._shape)
    weight = empty.as_subclass(DeferredWeight)
    weight.module = module
    return weight


def state_of(model: nn.Module) -> dict[str, Any]:
    token = _asked.set(True)
    try:
        state: dict[str, Any] = model.state_dict()
        return state
    finally:
        _asked.reset(token)


def save_pretrained(model: Any, directory: Any = None, /, *args: Any, **options: Any) -> Any:
    """Transformers' own, which would otherwise unpack the whole model first."""
    if len(args) < 2 and options.get("state_dict") is None:
        options["state_dict"] = state_of(model)
    first = () if directory is None else (directory,)
    return type(model).save_pretrained(model, *first, *args, **options)
