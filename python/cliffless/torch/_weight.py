"""The `weight` of a packed layer, for models that look at it or use it themselves."""

from typing import Any

import torch
from torch import Tensor
from torch.utils._pytree import tree_leaves, tree_map_only

_READ_ONLY = "the weights of an accelerated layer are packed; change them with load_state_dict()"
_WRITERS = (Tensor.__setitem__, Tensor.data.__set__)
#: What needs real memory, which the dispatcher does not see.
_READERS = (Tensor.tolist, Tensor.__repr__, Tensor.__format__, Tensor.__dlpack__)


def _written_by(func: Any, args: Any, kwargs: dict[str, Any]) -> Any:
    written = [
        args[place] if place < len(args) else kwargs.get(argument.name)
        for place, argument in enumerate(func._schema.arguments)
        if argument.alias_info is not None and argument.alias_info.is_write
    ]
    return tree_leaves(written)


class _ReadOnly(Tensor):
    """Refuses writes, also through its views, since they would only change an unpacked copy."""

    def __init__(self, _source: Any) -> None:
        pass

    def _dense(self) -> Tensor:
        raise NotImplementedError

    @classmethod
    def __torch_function__(cls, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if args and isinstance(args[0], _ReadOnly):
            if func in _WRITERS:
                raise RuntimeError(_READ_ONLY)
            if func in (Tensor.numpy, Tensor.__array__):
                array = func(args[0]._dense(), *args[1:], **kwargs)
                array.flags.writeable = False
                return array
            if func in _READERS:
                args = args[0]._dense(), *args[1:]
        if (
            func is torch.nn.functional.linear
            and len(args) > 1
            and isinstance(args[1], UnpackedWeight)
            and not args[1].layer._is_transposed
        ):
            return args[1].layer._product(args[0], args[2] if len(args) > 2 else kwargs.get("bias"))
        with torch._C.DisableTorchFunctionSubclass():
            return func(*args, **kwargs)

    @classmethod
    def __torch_dispatch__(cls, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if any(isinstance(each, _ReadOnly) for each in _written_by(func, args, kwargs)):
            raise RuntimeError(_READ_ONLY)
        base = args[0] if args else None
        if func is torch.ops.aten.detach.default and isinstance(base, UnpackedWeight):
            with torch.inference_mode(base.is_inference()):
                return UnpackedWeight(base.layer)
        args, kwargs = tree_map_only(_ReadOnly, lambda w: w._dense(), (args, kwargs))
        result = func(*args, **kwargs)
        if not func.is_view or not isinstance(base, _ReadOnly):
            return result
        # An operator such as `to` counts as a view even when it copies.
        storage = args[0].untyped_storage()
        with torch.inference_mode(base.is_inference()):
            return tree_map_only(
                Tensor, lambda t: _View(t) if t.untyped_storage() is storage else t, result
            )


class UnpackedWeight(_ReadOnly):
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

    def _dense(self) -> Tensor:
        dense: Tensor = self.layer._unpacked()
        return dense


class _View(_ReadOnly):
    """Of weights that have been unpacked. Its copies and pickles are plain tensors."""

    _source: Tensor

    @staticmethod
    def __new__(cls, source: Tensor) -> Any:
        view = Tensor._make_wrapper_subclass(
            cls,
            source.shape,
            source.stride(),
            source.storage_offset(),
            dtype=source.dtype,
            device=source.device,
        )
        view._source = source
        return view

    def _dense(self) -> Tensor:
        return self._source

    def __reduce_ex__(self, protocol: Any) -> Any:
        return self._source.__reduce_ex__(protocol)

    def __deepcopy__(self, memo: Any) -> Tensor:
        return self._source.clone()
