"""What the modules share whose weights are packed."""

import contextlib
import copy
import copyreg
import functools
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor, nn

from .._operations import Accuracy
from .._packed import PackedMatrix, unpack
from .._quantized import QuantizedMatrix
from .._reordered import Reordered
from . import _calls, _deferred
from ._operators import tensor_of
from ._sharing import share
from ._ties import pack_rows, packed, packed_copy, watch
from ._weight import UnpackedWeight

#: Of a pickled module.
PICKLE_VERSION = 1
PACKABLE_TYPES = {torch.float32: "f32", torch.float16: "f16", torch.bfloat16: "bf16"}


@functools.cache
def combined(name: str, *bases: type) -> type:
    """A class that is an instance of a model's own, too."""
    return type(name, bases, {"__module__": "cliffless.torch"})


def reduced(cls: type, state: Any) -> tuple[Any, ...]:
    """Such a class has no name to pickle. An object of `cls` gets it back with its state."""
    return copyreg._reconstructor, (cls, object, None), state  # type: ignore[attr-defined]


def state_of(pickled: tuple[int, dict[str, Any]], module: nn.Module) -> dict[str, Any]:
    if pickled[0] != PICKLE_VERSION:
        name = type(module).__name__
        raise ValueError(f"this {name} was pickled in a newer format; upgrade cliffless")
    return pickled[1]


class PackedModule(nn.Module):
    """Its weights are in `packed`, and get no gradient.

    `weight` is a parameter, if it is tied to one that had to stay. Otherwise it is a read-only
    tensor that is unpacked when its values are used.
    """

    accuracy: Accuracy
    #: Not used while the module has a parameter as its weight.
    _packed: Any
    #: None for dense weights, and for reordered ones: both are saved and loaded as their values.
    _format: str | None
    #: The class that it had, and whether that keeps its weights as (K, N).
    _original: type[nn.Module]
    _is_transposed: bool
    _dtype: torch.dtype
    #: All the modules that had one parameter with this one, itself included; or none.
    _sharers: Sequence["PackedModule"] = ()
    _has_rows_of_linear = False
    #: For a model that keeps using `weight` itself: the packed weights and their values, and how
    #: many times those have been used, and the module has run since.
    _kept: tuple[PackedMatrix, Tensor] | None = None
    _uses = 0
    _idle = 0
    #: The packed weights, and a copy in autocast's type.
    _cast: tuple[PackedMatrix, PackedMatrix] | None = None

    @classmethod
    def _class_for(cls, original: type) -> type:
        return cls

    @classmethod
    def _adopt(
        cls,
        module: Any,
        matrix: PackedMatrix | None,
        format: str | None,
        accuracy: str,
        is_transposed: bool,
    ) -> None:
        """The object stays, and with it its hooks, its bias and every reference to it.

        With no matrix, so does its parameter.
        """
        weight = module.weight
        vars(module).update(
            _packed=matrix,
            _format=format,
            accuracy=accuracy,
            _original=type(module),
            _is_transposed=is_transposed,
            _dtype=weight.dtype,
        )
        module.weight = weight if matrix is None else None
        module.__class__ = cls._class_for(type(module))
        module._resized()

    def _restore(self, on_meta: bool = False) -> None:
        """Brings back the class that it had, with a parameter."""
        if self._parameters["weight"] is None:
            values = torch.empty(self._shape, dtype=self._dtype, device="meta") if on_meta else None
            weight = nn.Parameter(self._unpacked() if values is None else values)
            for module in self._packed_sharers():
                module.weight = weight
        self._sharers, self._kept, self._cast = (), None, None
        self.__class__ = self._original

    def _resized(self) -> None:
        """For the attributes that tell its sizes."""

    def _assign(self, _value: Tensor) -> bool:
        """Whether it has taken `weight.data = value`."""
        return False

    @property
    def packed(self) -> PackedMatrix:
        weight = self._parameters["weight"]
        matrix: PackedMatrix = self._packed
        if weight is None:
            return matrix
        watch(weight)
        return packed_copy(weight, self._is_transposed, self._format) or self._pack(weight)

    @packed.setter
    def packed(self, matrix: PackedMatrix) -> None:
        has_blocks = matrix.dtype is None and not isinstance(matrix, Reordered)
        self._packed, self._format = matrix, matrix.format if has_blocks else None

    @property
    def _format_name(self) -> str:
        weight = self._parameters["weight"]
        if weight is None:
            return str(self._packed.format)
        return self._format or PACKABLE_TYPES.get(weight.dtype, str(weight.dtype))

    @property
    def _shape(self) -> tuple[int, ...]:
        """Of `weight`."""
        weight = self._parameters["weight"]
        if weight is not None:
            return tuple(weight.shape)
        shape: tuple[int, ...] = self._packed.shape
        return shape[:: -1 if self._is_transposed else 1]

    @property
    def _device(self) -> torch.device:
        weight = self._parameters["weight"]
        return (tensor_of(self._packed._data) if weight is None else weight).device

    def __getattr__(self, name: str) -> Any:
        if name != "weight" or self._parameters.get("weight", True) is not None:
            return super().__getattr__(name)
        if torch.compiler.is_compiling():
            return self._unpacked()
        return UnpackedWeight(self)

    def _as_fx_leaf(self, x: Any) -> Any:
        """The node that torch.fx makes for a module of torch.nn."""
        path = x.tracer.path_of_module(self)
        if not path:
            raise TypeError("torch.fx cannot trace a packed layer alone; put it in a module")
        return x.tracer.create_proxy("call_module", path, (x,), {})

    def _rows_of(self, weight: Tensor) -> Tensor:
        """As they are packed."""
        return weight.mT if self._is_transposed else weight

    def _weight_of(self, rows: Tensor) -> Tensor:
        return rows.mT.contiguous() if self._is_transposed else rows

    def _pack(self, weight: Tensor) -> PackedMatrix:
        return pack_rows(self._rows_of(weight), self._format)

    def _unpacked(self) -> Tensor:
        return self._weight_of(_calls.dequantize(self._packed, None, self._dtype, None))

    def _values(self) -> Tensor:
        """For reading. They are kept from their third use on."""
        if (weight := self._parameters["weight"]) is not None:
            return weight.detach()
        self._uses, self._idle = self._uses + 1, 0
        kept = self._kept
        if kept is not None and kept[0] is self._packed and kept[1].dtype is self._dtype:
            return kept[1]
        with torch.inference_mode(False):
            values = self._unpacked()
        self._kept = (self._packed, values) if self._uses > 2 else None
        return values

    def _age_kept(self) -> None:
        self._idle += 1
        if self._idle > 2:
            self._kept = None

    def _watch_tie(self) -> None:
        """After anything that may bring a new parameter, which a compiled graph cannot watch."""
        weight = self._parameters["weight"]
        if weight is not None:
            watch(weight)

    def _packed_sharers(self) -> list["PackedModule"]:
        return [each for each in self._sharers or [self] if each._parameters["weight"] is None]

    def _share_with(self, other: "PackedModule") -> None:
        group = [each for each in other._sharers or [other] if each is not self] + [self]
        left = [each for each in self._sharers if each not in group]
        for members in (group, left):
            for each in members:
                each._sharers = members

    def register_parameter(self, name: str, param: Any) -> None:
        if name == "weight" and isinstance(param, UnpackedWeight):
            return self._take_weight_of(param.layer)
        if isinstance(param, UnpackedWeight) and param.layer is self:
            # Pruning moves the weights to another name, and goes on reading this tensor.
            param.layer = copy.copy(self)
            param.layer._parameters = dict(self._parameters)
            self._restore()
            param = self._parameters["weight"]
        nn.Module.register_parameter(self, name, param)
        if name == "weight" and param is not None:
            self._packed = self._kept = None
            self._resized()
            self._watch_tie()

    def _take_weight_of(self, other: "PackedModule") -> None:
        if other._parameters["weight"] is not None:
            return self.register_parameter("weight", other._parameters["weight"])
        self._parameters["weight"], self._dtype, self._format = None, other._dtype, other._format
        is_alike = other._is_transposed == self._is_transposed
        self._packed = other._packed if is_alike else self._pack(other._unpacked())
        self._share_with(other)
        self._resized()

    def _can_stay_packed(self, like: Tensor) -> bool:
        return like.dtype in PACKABLE_TYPES and like.is_cpu

    def _apply(self, fn: Callable[[Tensor], Tensor], recurse: bool = True) -> Any:
        """For to(), half() and the like. Where nothing is packed, the old module comes back."""
        weight = self._parameters["weight"]
        if weight is None:
            before = torch.empty(1, dtype=self._dtype, device=self._device)
        else:
            before = weight.new_empty(1)
        after = fn(before)
        if not self._can_stay_packed(after):
            self._restore()
            return self._apply(fn, recurse)
        if weight is None and self._format is None and after.dtype != self._dtype:
            self._packed = self._pack(fn(self._unpacked()))
        elif weight is None and after.device != self._device:
            self._packed = packed(self._packed, after.device)
        elif weight is None and after.is_cpu and after.is_shared():
            share(self._packed)
        self._dtype, self._kept = after.dtype, None
        super()._apply(fn, recurse)
        self._watch_tie()
        return self

    def _blocks(self) -> Tensor:
        """The bytes of quantized weights, as a file has them."""
        return tensor_of(unpack(self.packed).data)

    # A state_dict is the original module's. Quantizing its weights again would not always give the
    # same blocks, so those go into its metadata.
    def _save_weight(self, destination: Any, key: str, metadata: dict[str, Any] | None) -> None:
        if self._parameters["weight"] is not None:
            return
        if _deferred.is_asked():
            destination[key] = _deferred.weight_of(self)
            return
        destination[key] = self._unpacked()
        if self._format is not None and metadata is not None:
            metadata.update(format=self._format, blocks=self._blocks())

    def _save_to_state_dict(self, destination: Any, prefix: str, keep_vars: bool) -> None:
        metadata = getattr(destination, "_metadata", {}).get(prefix[:-1])
        self._save_weight(destination, f"{prefix}weight", metadata)
        super()._save_to_state_dict(destination, prefix, keep_vars)

    def _load_weight(
        self,
        state_dict: dict[str, Any],
        key: str,
        metadata: dict[str, Any],
        missing: list[str],
        errors: list[str],
    ) -> None:
        """As a parameter would, this changes the modules that share it, unless it is assigned."""
        if self._parameters["weight"] is not None:
            return
        weight = state_dict.pop(key, None)
        if weight is None:
            return missing.append(key)
        if weight.shape != self._shape:
            return errors.append(f"size mismatch for {key}: {weight.shape}, not {self._shape}")
        self._packed = self._pack_state(weight, metadata)
        for module in [] if metadata.get("assign_to_params_buffers") else self._packed_sharers():
            is_alike = module._is_transposed == self._is_transposed
            module._packed = self._packed if is_alike else module._pack_state(weight, {})

    def _load_from_state_dict(
        self,
        state_dict: dict[str, Any],
        prefix: str,
        metadata: dict[str, Any],
        strict: bool,
        missing: list[str],
        unexpected: list[str],
        errors: list[str],
    ) -> None:
        self._load_weight(state_dict, f"{prefix}weight", metadata, missing, errors)
        super()._load_from_state_dict(
            state_dict, prefix, metadata, strict, missing, unexpected, errors
        )
        self._watch_tie()

    def _pack_state(self, weight: Tensor, metadata: dict[str, Any]) -> PackedMatrix:
        if self._format is not None and metadata.get("format") == self._format:
            # The weights may have been edited since, or cut to another shape.
            with contextlib.suppress(ValueError):
                blocks = QuantizedMatrix(metadata["blocks"].cpu(), self._format, self.packed.shape)
                values = _calls.dequantize(blocks, None, weight.dtype, None)
                if torch.equal(values, self._rows_of(weight).cpu()):
                    return packed(blocks, self._device)
        return self._pack(weight.to(self._device, self._dtype))

    def __getstate__(self) -> tuple[int, dict[str, Any]]:
        private = "_packed", "_format", "_kept", "_uses", "_idle", "_cast"
        state = {k: v for k, v in super().__getstate__().items() if k not in private}
        # Version 1 has `packed` even beside a parameter, and a `_stamp` of None has it made again.
        return PICKLE_VERSION, state | {"packed": self.packed, "_stamp": None}

    def __setstate__(self, pickled: tuple[int, dict[str, Any]]) -> None:
        state = state_of(pickled, self)
        super().__setstate__({k: v for k, v in state.items() if k not in ("packed", "_stamp")})
        self.__class__ = self._class_for(self._original)
        self.packed = state["packed"]
        self._packed._data = tensor_of(self._packed._data)
        if self._parameters["weight"] is not None:
            self._packed = None
        self._watch_tie()
