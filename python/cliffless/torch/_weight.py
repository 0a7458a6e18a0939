"""The `weight` of a packed layer, for models that look at it or use it themselves."""

from typing import Any

import torch
from torch import Tensor
from torch.utils._pytree import tree_map_only

_READ_ONLY = "the weights of an accelerated layer are packed; change them with load_state_dict()"


class UnpackedWeight(Tensor):
    """Its shape, type and device cost nothing, and nor does F.linear. Any other use unpacks it."""

    layer: Any

    @staticmethod
    def __new__(cls, layer: Any) -> Any:
        shape = layer.packed.shape[:: -1 if layer._is_transposed else 1]
        weight = Tensor._make_wrapper_subclass(
            cls, shape, dtype=layer._dtype, device=layer.packed.device
        )
        weight.layer = layer
        return weight

    def __init__(self, layer: Any) -> None:
        pass

    @classmethod
    def __torch_function__(cls, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if (
            func is torch.nn.functional.linear
            and len(args) > 1
            and isinstance(args[1], cls)
            and not args[1].layer._is_transposed
        ):
            return args[1].layer._product(args[0], args[2] if len(args) > 2 else kwargs.get("bias"))
        if func is Tensor.__setitem__ and isinstance(args[0], cls):
            raise RuntimeError(_READ_ONLY)
        if func in (Tensor.numpy, Tensor.tolist, Tensor.__repr__):
            args = args[0].layer._unpacked(), *args[1:]
        with torch._C.DisableTorchFunctionSubclass():
            return func(*args, **kwargs)

    @classmethod
    def __torch_dispatch__(cls, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if func is torch.ops.aten.detach.default:
            return cls(args[0].layer)
        if func._schema.is_mutable and (
            isinstance(args[0], cls) or isinstance((kwargs or {}).get("out"), cls)
        ):
            raise RuntimeError(_READ_ONLY)
        args, kwargs = tree_map_only(cls, lambda w: w.layer._unpacked(), (args, kwargs or {}))
        return func(*args, **kwargs)
