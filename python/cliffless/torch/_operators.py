"""The operators of torch.ops.cliffless: what they run, and what they give without data."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from .. import _core, _results
from .._quantized import QuantizedMatrix
from . import _inductor

_OPTIONS = 'str accuracy="strict", int? threads=None, str? plan=None'
#: Weights as bytes: a QuantizedMatrix's, or with a layout a PackedMatrix's.
_BLOCKS = "Tensor data, str format, SymInt n, SymInt k, str layout"

library = torch.library.Library("cliffless", "DEF")


class _Operators:
    """Those of torch.ops.cliffless. torch.func takes a gradient only from an autograd.Function."""

    def __getattr__(self, name: str) -> Any:
        return getattr(torch.ops.cliffless, name)

    def make_transformable(self, name: str, backward: Any, setup: Any) -> None:
        operator = getattr(torch.ops.cliffless, name).default
        methods = {
            "forward": lambda *args: operator(*args),
            "setup_context": setup,
            "backward": backward,
        }
        members = {key: staticmethod(method) for key, method in methods.items()}
        function: Any = type(
            name, (torch.autograd.Function,), members | {"generate_vmap_rule": True}
        )

        def call(*args: Any, **kwargs: Any) -> Any:
            if torch.compiler.is_compiling() or not torch._C._are_functorch_transforms_active():
                return operator(*args, **kwargs)
            rest = operator._schema.arguments[len(args) :]
            return function.apply(*args, *(kwargs.get(x.name, x.default_value) for x in rest))

        setattr(self, name, call)


ops = _Operators()


def _operator(name: str, arguments: str, run: Any, fake: Any) -> None:
    library.define(f"{name}({arguments}) -> Tensor", tags=[torch.Tag.pt2_compliant_tag])
    for key in ("CPU", "CUDA"):
        library.impl(name, run, key)
    torch.library.register_fake(f"cliffless::{name}", fake, lib=library)


def tensor_of(array: Any) -> Tensor:
    """With no copy, even of a read-only array or one of ml_dtypes."""
    if isinstance(array, Tensor):
        return array
    if not isinstance(array, np.ndarray):
        return torch.from_dlpack(array) if hasattr(array, "__dlpack__") else torch.as_tensor(array)
    if torch.compiler.is_compiling():
        return torch.from_numpy(array)
    if any(stride < 0 for stride in array.strides):
        array = array.copy()
    bits = array if array.dtype.kind != "V" else array.view(f"u{array.itemsize}")
    return torch.from_numpy(np.asarray(_Unlocked(bits))).view(getattr(torch, array.dtype.name))


class _Unlocked:
    """PyTorch has no read-only tensors, and warns of such arrays. Operators only read theirs."""

    def __init__(self, array: Any) -> None:
        self.array = array
        self.__array_interface__ = array.__array_interface__ | {"data": (array.ctypes.data, False)}


def _numpy_type(tensor: Tensor) -> np.dtype[Any]:
    return np.dtype(str(tensor.dtype).removeprefix("torch."))


def _result(
    op: str, shape: Sequence[Any], dtype: np.dtype[Any], *operands: Tensor | None
) -> Tensor:
    tensors = [operand for operand in operands if operand is not None]
    if len(devices := {str(tensor.device) for tensor in tensors}) > 1:
        raise ValueError(f"{op}: the tensors are on {' and '.join(sorted(devices))}; move one")
    return tensors[0].new_empty(shape, dtype=getattr(torch, dtype.name))


def _matmul(
    a: Tensor,
    b: Tensor,
    c: Tensor | None = None,
    out_dtype: torch.dtype | None = None,
    alpha: complex = 1,
    beta: complex = 0,
    conj_a: bool = False,
    conj_b: bool = False,
    accuracy: str = "strict",
    threads: int | None = None,
    plan: str | None = None,
) -> Any:
    out = None if c is None else c.resolve_conj().clone(memory_format=torch.contiguous_format)
    return _core.matmul(
        a, b, out, out_dtype, alpha, beta, accuracy, conj_a, conj_b, threads, plan, None
    )


def _fake_matmul(
    a: Tensor,
    b: Tensor,
    c: Tensor | None = None,
    out_dtype: torch.dtype | None = None,
    alpha: complex = 1,
    beta: complex = 0,
    conj_a: bool = False,
    conj_b: bool = False,
    accuracy: str = "strict",
    *_: Any,
) -> Tensor:
    torch._check_value(
        a.dim() > 0 and b.dim() > 0 and a.shape[-1] == b.shape[max(b.dim() - 2, 0)],
        lambda: f"matmul: shapes {tuple(a.shape)} and {tuple(b.shape)} do not fit",
    )
    batch = torch.broadcast_shapes(a.shape[:-2], b.shape[:-2])
    shape = (*batch, *a.shape[-2:-1], *b.shape[1:][-1:])
    given = out_dtype if c is None else c.dtype
    factor = 1j if isinstance(alpha, complex) and alpha.imag else 1
    dtype = _results.of_matmul(_numpy_type(a), _numpy_type(b), given, factor, accuracy)
    return _result("matmul", shape, dtype, a, b, c)


_operator(
    "matmul",
    "Tensor a, Tensor b, Tensor? c=None, ScalarType? out_dtype=None, Scalar alpha=1, "
    f"Scalar beta=0, bool conj_a=False, bool conj_b=False, {_OPTIONS}",
    _matmul,
    _fake_matmul,
)
# The kernels conjugate as they read, so the dispatcher need not copy.
library.impl("matmul", torch.library.fallthrough_kernel, "Conjugate")


def _linear(
    x: Tensor,
    w: Any,
    bias: Tensor | None = None,
    out_dtype: torch.dtype | None = None,
    accuracy: str = "strict",
    threads: int | None = None,
    plan: str | None = None,
) -> Any:
    return _core.linear(x, w, bias, None, accuracy, out_dtype, threads, plan, None)


def _fake_product(
    x: Tensor,
    w: Tensor,
    shape: Sequence[Any],
    dtype: np.dtype[Any] | None,
    bias: Tensor | None = None,
    out_dtype: torch.dtype | None = None,
    accuracy: str = "strict",
    *_: Any,
) -> Tensor:
    torch._check_value(
        x.dim() > 0 and len(shape) == 2 and x.shape[-1] == shape[1],
        lambda: f"linear: x {tuple(x.shape)} and w {tuple(shape)} do not fit",
    )
    added = None if bias is None else _numpy_type(bias)
    result = _results.of_linear(_numpy_type(x), dtype, added, out_dtype, accuracy)
    return _result("linear", (*x.shape[:-1], shape[0]), result, x, w, bias)


def _weights(data: Tensor, format: str, shape: Sequence[int], layout: str) -> Any:
    if layout:
        return _core.borrow(data, format, shape, layout)
    return QuantizedMatrix(data, format, shape)


def _linear_blocks(
    x: Tensor, data: Tensor, format: str, n: int, k: int, layout: str, *rest: Any
) -> Any:
    if x.device != data.device:
        raise ValueError(f"linear: the tensors are on {x.device} and {data.device}; move one")
    return _linear(x, _weights(data, format, (n, k), layout), *rest)


def _fake_linear_blocks(
    x: Tensor, data: Tensor, _format: str, n: int, k: int, _layout: str, *rest: Any
) -> Tensor:
    _inductor.install()
    return _fake_product(x, data, (n, k), None, *rest)


_LINEAR = f"Tensor? bias=None, ScalarType? out_dtype=None, {_OPTIONS}"
_operator(
    "linear",
    f"Tensor x, Tensor w, {_LINEAR}",
    _linear,
    lambda x, w, *rest: _fake_product(x, w, w.shape, _numpy_type(w), *rest),
)
_operator(
    "linear_blocks",
    f"Tensor x, {_BLOCKS}, {_LINEAR}",
    _linear_blocks,
    _fake_linear_blocks,
)


def maps_rows(name: str) -> None:
    """For vmap of a layer: if only x is mapped, its rows make one product."""
    operator = getattr(torch.ops.cliffless, name).default

    def rule(info: Any, axes: Sequence[Any], x: Tensor, *rest: Any) -> tuple[Tensor, int]:
        if not any(isinstance(axis, int) for axis in axes[1:]):
            return operator(x.movedim(axes[0], 0), *rest), 0
        pairs = list(zip((x, *rest), axes, strict=True))
        each = [
            operator(*(a.select(axis, i) if isinstance(axis, int) else a for a, axis in pairs))
            for i in range(info.batch_size)
        ]
        return torch.stack(each), 0

    torch.library.register_vmap(f"cliffless::{name}", rule, lib=library)


maps_rows("linear")
maps_rows("linear_blocks")


def _convert(
    x: Tensor,
    dtype: torch.dtype,
    saturate: bool = False,
    threads: int | None = None,
    plan: str | None = None,
) -> Any:
    return _core.convert(x, dtype, None, saturate, False, threads, plan, None)


_operator(
    "convert",
    "Tensor x, ScalarType dtype, bool saturate=False, int? threads=None, str? plan=None",
    _convert,
    lambda x, dtype, *_: _result("convert", x.shape, _results.of_convert(_numpy_type(x), dtype), x),
)


def _softmax_operator(name: str, log: bool) -> None:
    def run(
        x: Tensor,
        axis: int = -1,
        out_dtype: torch.dtype | None = None,
        zero_masked_rows: bool = False,
        accuracy: str = "strict",
        threads: int | None = None,
        plan: str | None = None,
    ) -> Any:
        return _core.softmax(
            log, x, axis, None, out_dtype, accuracy, zero_masked_rows, threads, plan, None
        )

    def fake(x: Tensor, axis: int = -1, out_dtype: torch.dtype | None = None, *_: Any) -> Tensor:
        dtype = _results.of_softmax(log, _numpy_type(x), x.dim(), axis, out_dtype, "strict")
        return _result(name, x.shape, dtype, x)

    arguments = "Tensor x, int axis=-1, ScalarType? out_dtype=None, bool zero_masked_rows=False"
    _operator(name, f"{arguments}, {_OPTIONS}", run, fake)


_softmax_operator("softmax", False)
_softmax_operator("log_softmax", True)


def head_size(cache: Tensor, format: str) -> int:
    """Of keys or values, which come as their bytes if they have a format."""
    stored: int = cache.shape[-1]
    return stored // _core.row_bytes(format, 32) * 32 if format else stored


def _attention(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    mask: Tensor | None = None,
    sinks: Tensor | None = None,
    causal: bool = False,
    scale: float | None = None,
    window: int | None = None,
    softcap: float | None = None,
    k_format: str = "",
    v_format: str = "",
    out_dtype: torch.dtype | None = None,
    accuracy: str = "strict",
    threads: int | None = None,
    plan: str | None = None,
) -> Any:
    keys, values = (
        QuantizedMatrix(x, format, (*x.shape[:-1], head_size(x, format))) if format else x
        for x, format in ((k, k_format), (v, v_format))
    )
    settings = mask, causal, scale, window, softcap, sinks
    return _core.attention(
        q, keys, values, *settings, None, out_dtype, accuracy, threads, plan, None
    )


def _fake_attention(q: Tensor, k: Tensor, v: Tensor, *rest: Any) -> Tensor:
    # The dispatcher leaves out the last arguments if they have their defaults.
    v_format = rest[7] if len(rest) > 7 else ""
    out_dtype = rest[8] if len(rest) > 8 else None
    batch = torch.broadcast_shapes(q.shape[:-3], k.shape[:-3], v.shape[:-3])
    heads = (q.shape[-3:-2] or (1,)) if max(q.dim(), k.dim(), v.dim()) > 2 else ()
    shape = (*batch, *heads, q.shape[-2], head_size(v, v_format))
    dtype = _results.of_attention(_numpy_type(q), out_dtype, "strict")
    return _result("attention", shape, dtype, q, k, v)


_operator(
    "attention",
    "Tensor q, Tensor k, Tensor v, Tensor? mask=None, Tensor? sinks=None, bool causal=False, "
    'float? scale=None, int? window=None, float? softcap=None, str k_format="", str v_format="", '
    f"ScalarType? out_dtype=None, {_OPTIONS}",
    _attention,
    _fake_attention,
)


# These two run on the CPU, whatever the tensors' device.
def _quantize(w: Tensor, format: str, threads: int | None = None) -> Any:
    return _core.quantize(w.cpu(), format, threads).data.to(w.device)


def _fake_quantize(w: Tensor, format: str, *_: Any) -> Tensor:
    return w.new_empty(
        (*w.shape[:-1], _core.row_bytes(format, int(w.shape[-1]))), dtype=torch.uint8
    )


def _dequantize(
    data: Tensor,
    format: str,
    n: int,
    k: int,
    layout: str,
    dtype: torch.dtype,
    threads: int | None = None,
) -> Tensor:
    w = _weights(data if layout else data.cpu(), format, (n, k), layout)
    if layout:
        w = _core.unpack(w, threads)
    if isinstance(w, QuantizedMatrix):
        w = _core.dequantize(w, torch.empty(n, k, dtype=dtype, device="cpu"), None, threads)
    return tensor_of(w).to(data.device, dtype)


_operator("quantize", "Tensor w, str format, int? threads=None", _quantize, _fake_quantize)
_operator(
    "dequantize",
    f"{_BLOCKS}, ScalarType dtype, int? threads=None",
    _dequantize,
    lambda data, _format, n, k, _layout, dtype, *_: data.new_empty((n, k), dtype=dtype),
)


def stack_values(
    data: Tensor,
    format: str,
    shape: Sequence[int],
    layout: str,
    dtype: torch.dtype,
    threads: int | None = None,
) -> Tensor:
    """Of a stack of experts, quantized or packed."""
    experts, n, k = shape
    if experts == 0:
        return data.new_empty(shape, dtype=dtype)
    matrices = data.view(experts, 1, data.shape[1] // experts) if layout else data
    dequantize = torch.ops.cliffless.dequantize
    return torch.stack([dequantize(w, format, n, k, layout, dtype, threads) for w in matrices])
