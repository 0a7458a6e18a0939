"""Packed copies of parameters that stay in a model, made again whenever those change.

PyTorch counts the writes to a tensor in its version, but not those to an inference tensor, those
through `.data`, or a fused optimizer's. `watch` closes these gaps.
"""

import contextlib
import functools
import weakref
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.optim.optimizer import register_optimizer_step_post_hook

from .._operations import quantize
from .._packed import DENSE_TYPES, PackedMatrix, pack
from . import _calls, _gradients, _operators

#: How many of its values are compared too, for writes that PyTorch does not count, such as NumPy's.
_SAMPLES = 64


def packed(w: Any, device: torch.device) -> PackedMatrix:
    matrix = pack(w, str(device))
    matrix._data = _operators.tensor_of(matrix._data)
    return matrix


def pack_rows(rows: Tensor, format: str | None) -> PackedMatrix:
    """The format may be a dense one too."""
    if format in DENSE_TYPES:
        return packed(rows.detach().to(getattr(torch, DENSE_TYPES[format])), rows.device)
    return packed(rows.detach() if format is None else quantize(rows, format), rows.device)


class WatchedParameter(nn.Parameter):
    """A parameter whose `.data` shares its version."""

    @property
    def data(self) -> Tensor:
        return self.detach()

    @data.setter
    def data(self, value: Tensor) -> None:
        Tensor.data.__set__(self, value)


class _Copy(NamedTuple):
    version: int
    sample: Tensor
    matrix: PackedMatrix


#: By storage, so that they are freed with it, and then by the place in it and the format.
_copies: weakref.WeakKeyDictionary[Any, dict[Any, _Copy]] = weakref.WeakKeyDictionary()


def _version_of(weight: Tensor) -> int | None:
    with contextlib.suppress(RuntimeError):
        return None if weight.is_inference() else weight._version
    return None


@functools.cache
def _watch_optimizers() -> None:
    def count_step(optimizer: torch.optim.Optimizer, *_: Any) -> None:
        for group in optimizer.param_groups:
            for weight in group["params"] if group.get("fused") else ():
                if type(weight) is WatchedParameter and weight.grad is not None:
                    torch.autograd.graph.increment_version(weight)

    register_optimizer_step_post_hook(count_step)


def watch(weight: Tensor) -> None:
    """Makes every write to a parameter count. Its identity and its memory stay."""
    if type(weight) not in (nn.Parameter, WatchedParameter):
        return
    if _version_of(weight) is None:
        storage = weight.untyped_storage()
        _copies.pop(storage, None)
        # The swap is refused while something else holds the tensor, which then has no copy.
        with torch.inference_mode(False), contextlib.suppress(RuntimeError):
            same = torch.empty(0, dtype=weight.dtype, device=weight.device)
            same.set_(storage, weight.storage_offset(), weight.shape, weight.stride())
            counted = nn.Parameter(same, weight.requires_grad)
            vars(counted).update(vars(weight))
            torch.utils.swap_tensors(weight, counted)
    weight.__class__ = WatchedParameter
    _watch_optimizers()


def _sample_of(rows: Tensor) -> Tensor:
    """A diagonal. On a GPU it is empty, since comparing would wait for the stream."""
    count = min(_SAMPLES, *rows.shape) if rows.is_cpu else 0
    step = sum(n // max(count, 1) * s for n, s in zip(rows.shape, rows.stride(), strict=True))
    return rows.as_strided((count,), (step,))


def packed_copy(weight: Tensor, is_transposed: bool, format: str | None) -> PackedMatrix | None:
    """None if a change to the weights could not be seen."""
    version = _version_of(weight)
    if version is None:
        return None
    rows = weight.detach().T if is_transposed else weight.detach()
    copies = _copies.setdefault(rows.untyped_storage(), {})
    key = rows.storage_offset(), rows.shape, rows.stride(), rows.dtype, format
    sample = _sample_of(rows)
    copy = copies.get(key)
    if copy is None or copy.version != version or not torch.equal(copy.sample, sample):
        # A later call outside inference mode may have to save it for a gradient.
        with torch.inference_mode(False):
            copy = copies[key] = _Copy(version, sample.clone(), pack_rows(rows, format))
    return copy.matrix


def _operand(weight: Tensor, is_transposed: bool, format: str | None) -> Any:
    """Dense weights are packed too, so that a row has the same bits in any batch."""
    can_pack = format is not None or weight.dtype is not torch.float64
    copy = packed_copy(weight, is_transposed, format) if can_pack else None
    return copy or (weight.detach().T if is_transposed else weight.detach())


def tied_linear(
    x: Tensor,
    weight: Tensor,
    is_transposed: bool,
    format: str | None,
    bias: Tensor | None,
    accuracy: str,
) -> Any:
    if not _calls.is_plain(weight.detach()):
        return _operators.ops.linear_tied(x, weight.detach(), is_transposed, format, bias, accuracy)
    watch(weight)
    w = _operand(weight, is_transposed, format)
    return _calls.linear(x, w, bias, None, accuracy, None, None, None, None)


# A traced graph holds the parameter, and these find its copy each time that the graph runs.
def _linear(
    x: Tensor,
    weight: Tensor,
    is_transposed: bool,
    format: str | None,
    bias: Tensor | None,
    accuracy: str,
) -> Any:
    w = _operand(weight, is_transposed, format)
    return _operators._linear(x, w if isinstance(w, Tensor) else w._native, bias, None, accuracy)


def _fake_linear(
    x: Tensor,
    weight: Tensor,
    is_transposed: bool,
    _format: str | None,
    bias: Tensor | None,
    accuracy: str,
) -> Tensor:
    shape = weight.shape[:: -1 if is_transposed else 1]
    return _operators._fake_product(x, weight, shape, None, bias, None, accuracy)


def _dequantize(weight: Tensor, is_transposed: bool, format: str | None) -> Any:
    w = _operand(weight, is_transposed, format)
    if isinstance(w, Tensor):
        return w.to(torch.float32, copy=True, memory_format=torch.contiguous_format)
    return _calls.dequantize(w, None, torch.float32, None)


def _gradients_of_linear(
    needed: list[bool],
    grad: Tensor,
    x: Tensor,
    weight: Tensor,
    is_transposed: bool,
    format: str | None,
    bias: Tensor,
    _accuracy: str,
) -> tuple[Tensor | None, ...]:
    for_x = None
    if needed[0]:
        rows = _operators.ops.dequantize_tied(weight, is_transposed, format)
        for_x = _operators.ops.matmul(grad, rows, None, x.dtype)
    return for_x, None, None, None, _gradients._for_bias(grad, bias) if needed[4] else None


_TIED = "Tensor weight, bool is_transposed, str? format"
_operators._operator(
    "linear_tied", f"Tensor x, {_TIED}, Tensor? bias, str accuracy", _linear, _fake_linear
)
_operators._operator(
    "dequantize_tied",
    _TIED,
    _dequantize,
    lambda weight, is_transposed, _format: weight.new_empty(
        weight.shape[:: -1 if is_transposed else 1], dtype=torch.float32
    ),
)
_operators.maps_rows("linear_tied")
_gradients._register("linear_tied", _gradients_of_linear)
