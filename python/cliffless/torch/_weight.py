"""The `weight` of a packed layer, for models that look at it or use it themselves."""

import math
from collections.abc import Sequence
from typing import Any, NoReturn

import torch
from torch import Tensor
from torch.nn import functional
from torch.utils._pytree import tree_leaves, tree_map_only

from ._encoder import encoder_layer

_READ_ONLY = (
    "the weights of an accelerated layer are packed, so they cannot be edited or have an adapter "
    "merged into them; use load_state_dict(), or cliffless.torch.restore(model) first"
)
aten = torch.ops.aten
_RESHAPES = (aten.expand.default, aten.view.default, aten.reshape.default)


def _written_by(func: Any, args: Any, kwargs: dict[str, Any]) -> Any:
    written = [
        args[place] if place < len(args) else kwargs.get(argument.name)
        for place, argument in enumerate(func._schema.arguments)
        if argument.alias_info is not None and argument.alias_info.is_write
    ]
    return tree_leaves(written)


class _ReadOnly(Tensor):
    """Refuses writes, also through its views, since they would only change an unpacked copy."""

    # With one, PyTorch's fused layers would turn it away.
    __torch_function__ = torch._C._disabled_torch_function_impl

    def __init__(self, _source: Any) -> None:
        pass

    def _dense(self) -> Tensor:
        raise NotImplementedError

    def __setitem__(self, *_: Any) -> NoReturn:
        raise RuntimeError(_READ_ONLY)

    def _assign(self, _value: Tensor) -> None:
        raise RuntimeError(_READ_ONLY)

    data = property(Tensor.detach, lambda self, value: self._assign(value))

    # These need real memory, which the dispatcher does not see.
    def numpy(self, *, force: bool = False) -> Any:
        array = self._dense().numpy(force=force)
        array.flags.writeable = False
        return array

    def tolist(self) -> Any:
        return self._dense().tolist()

    def __repr__(self) -> str:
        return repr(self._dense())

    def __format__(self, spec: str) -> str:
        return format(self._dense(), spec)

    def __dlpack__(self, **options: Any) -> Any:
        return self._dense().clone().__dlpack__(**options)

    # Its copies and pickles are plain tensors.
    def __reduce_ex__(self, protocol: Any) -> Any:
        return self._dense().clone().__reduce_ex__(protocol)

    def __deepcopy__(self, memo: Any) -> Tensor:
        return self._dense().clone()

    @classmethod
    def __torch_dispatch__(cls, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if func._schema.is_mutable and any(
            isinstance(each, _ReadOnly) for each in _written_by(func, args, kwargs)
        ):
            raise RuntimeError(_READ_ONLY)
        base = args[0] if args else None
        if func is aten.detach.default and isinstance(base, UnpackedWeight):
            return _view(UnpackedWeight, base.layer, base)
        if func.is_view and (view := _packed_view(func, *args)) is not None:
            return view
        if not kwargs and (product := _packed_product(func, args)) is not None:
            return product
        if func is aten._transformer_encoder_layer_fwd.default:
            return encoder_layer(_linear, *args, **kwargs)
        args, kwargs = tree_map_only(_ReadOnly, lambda w: w._dense(), (args, kwargs))
        result = func(*args, **kwargs)
        if not func.is_view or not isinstance(base, _ReadOnly):
            return result
        # An operator such as `to` counts as a view even when it copies.
        storage = args[0].untyped_storage()
        return tree_map_only(
            Tensor, lambda t: _view(_View, t, base) if t.untyped_storage() is storage else t, result
        )


class UnpackedWeight(_ReadOnly):
    """Its shape, type and device, and products with it, cost nothing. Other uses unpack it."""

    #: So that it is an instance of nn.Parameter.
    _is_param = True
    layer: Any

    @staticmethod
    def __new__(cls, layer: Any) -> Any:
        weight = Tensor._make_wrapper_subclass(
            cls, layer._shape, dtype=layer._dtype, device=layer._device
        )
        weight.layer = layer
        return weight

    def _dense(self) -> Tensor:
        dense: Tensor = self.layer._values()
        return dense

    def _assign(self, value: Tensor) -> None:
        if not self.layer._assign(value):
            super()._assign(value)


def _multiplies(weight: Any) -> bool:
    return isinstance(weight, UnpackedWeight) and weight.layer._has_rows_of_linear


def _linear(x: Tensor, weight: Any, bias: Tensor | None = None) -> Tensor:
    product = weight.layer._product if _multiplies(weight) else None
    return product(x, bias) if product else functional.linear(x, weight, bias)


class _Factor(_ReadOnly):
    """A view of a matrix that is still packed: transposed, or repeated for a batch. F.linear and
    `@` come to the dispatcher as such views, and then a product."""

    layer: Any
    is_transposed: bool

    @staticmethod
    def __new__(cls, form: tuple[Any, bool, Sequence[int]]) -> Any:
        layer, is_transposed, batch = form
        n, k = layer._shape
        shape, strides = ((k, n), (1, k)) if is_transposed else ((n, k), (k, 1))
        view = Tensor._make_wrapper_subclass(
            cls,
            (*batch, *shape),
            (*[0] * len(batch), *strides),
            dtype=layer._dtype,
            device=layer._device,
        )
        view.layer, view.is_transposed = layer, is_transposed
        return view

    def _dense(self) -> Tensor:
        dense: Tensor = self.layer._values()
        return (dense.T if self.is_transposed else dense).expand(self.shape)


def _is_transposed(weight: Any) -> bool | None:
    """None unless it is a linear layer's packed matrix."""
    return (
        weight.is_transposed if type(weight) is _Factor else False if _multiplies(weight) else None
    )


def _packed_view(func: Any, base: Any, *args: Any) -> Tensor | None:
    if (is_transposed := _is_transposed(base)) is None:
        return None
    batch = base.shape[:-2]
    if func in _RESHAPES:
        batch = args[0][:-2]
        keeps_count = func is aten.expand.default or math.prod(args[0]) == base.numel()
        if tuple(args[0][-2:]) != base.shape[-2:] or min(args[0]) < 0 or not keeps_count:
            return None
    elif not batch and _transposes(func, args):
        is_transposed = not is_transposed
    elif func is not aten.detach.default:
        return None
    return _view(_Factor, (base.layer, is_transposed, batch), base)


def _transposes(func: Any, args: Any) -> bool:
    if func is aten.transpose.int:
        return bool(args[0] % 2 != args[1] % 2)
    if func is aten.permute.default:
        return bool(args[0][0] % 2 == 1)
    return func in (aten.t.default, aten.numpy_T.default, aten.mT.default)


def _packed_product(func: Any, args: Any) -> Tensor | None:
    """The result, if it is that of a linear layer on its own weights."""
    x: Any
    weight: Any
    bias, is_wanted = None, True
    if func is aten.linear.default:
        x, weight, bias, is_wanted = *(*args, None)[:3], False
    elif func is aten.addmm.default:
        bias, x, weight = args
    elif func in (aten.mm.default, aten.bmm.default, aten.matmul.default):
        x, weight = args
        if _is_transposed(x) is False and type(weight) is Tensor and weight.dim() > 1:
            product = _packed_product(aten.linear.default, (weight.mT, x))
            return None if product is None else product.mT.contiguous()
    else:
        return None
    if (
        _is_transposed(weight) is not is_wanted
        or type(x) not in (Tensor, torch.nn.Parameter)
        or x.dtype is not weight.dtype
        or (weight.dim() > 2 and weight.shape[:-2] != x.shape[:-2])
        or (bias is not None and bias.shape != weight.layer._shape[:1])
    ):
        return None
    return weight.layer._product(x.detach(), None if bias is None else bias.detach())


class _View(_ReadOnly):
    """Of weights that have been unpacked."""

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


def _view(kind: type, source: Any, base: Tensor) -> Any:
    """A view is an inference tensor only if its base is, whatever the mode."""
    if base.is_inference() == torch.is_inference_mode_enabled():
        return kind(source)
    with torch.inference_mode(base.is_inference()):
        return kind(source)
