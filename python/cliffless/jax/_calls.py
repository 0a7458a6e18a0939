"""Checks an operation's arguments, and finds its result's shape and type. cliffless._operations
sends no call here that has `out` or `device`."""

import math
from itertools import zip_longest
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from .. import _core, _results
from .._packed import PackedMatrix, _CudaBytes, data_of, native
from .._quantized import QuantizedMatrix
from . import _attention, _experts, _ffi
from ._ffi import Blocks, Options

_ACTIVATIONS: dict[str | None, Any] = {
    None: lambda z: z,
    "relu": jax.nn.relu,
    "gelu": lambda z: jax.nn.gelu(z, approximate=False),
    "gelu_tanh": jax.nn.gelu,
    "silu": jax.nn.silu,
}


def _array(value: Any) -> jax.Array:
    if isinstance(value, jax.Array):
        return value
    if hasattr(value, "__dlpack__") and not isinstance(value, np.ndarray):
        return jax.dlpack.from_dlpack(value)
    return jnp.asarray(jax.device_put(value) if isinstance(value, np.ndarray) else value)


def _data_of(w: PackedMatrix | QuantizedMatrix) -> Any:
    if w._data is None:
        raise ValueError("JAX cannot take weights that are packed on an OpenCL device")
    return _array(w._data) if type(w._data) is _CudaBytes else w._data


def _flattened(w: Any) -> tuple[tuple[Any], tuple[Any, ...]]:
    return (_data_of(w),), (type(w), w._format, w._shape if w._layout else w._shape[-2:], w._layout)


def _rebuilt(notes: tuple[Any, ...], leaves: tuple[Any]) -> Any:
    kind, format, shape, layout = notes
    w = object.__new__(kind)
    (w._data,) = leaves
    # vmap and scan add and remove axes in front.
    rows = getattr(w._data, "shape", ())[:-1] if kind is QuantizedMatrix else ()
    w._format, w._shape, w._layout = format, (*(rows or shape[:-1]), shape[-1]), layout
    return w


for _kind in (QuantizedMatrix, PackedMatrix):
    jax.tree_util.register_pytree_node(_kind, _flattened, _rebuilt)


def on_device(value: Any) -> Any:
    return (
        jax.tree.map(_array, value)
        if isinstance(value, QuantizedMatrix | PackedMatrix)
        else _array(value)
    )


def _options(dtype: Any, accuracy: str, threads: int | None, plan: str | None) -> Options:
    return Options(jax.dtypes.canonicalize_dtype(dtype), accuracy, threads or 0, plan or "")


def matmul(
    a: Any,
    b: Any,
    _out: None,
    out_dtype: Any,
    alpha: complex,
    beta: complex,
    accuracy: str,
    conj_a: bool,
    conj_b: bool,
    threads: int | None,
    plan: str | None,
    _device: None,
) -> Any:
    a, b, alpha = _array(a), _array(b), complex(alpha)
    if beta != 0:
        raise ValueError("matmul: beta scales what out holds, and JAX arrays cannot change")
    shape = _core.matmul_shape(a.shape, b.shape)
    dtype = _results.of_matmul(a.dtype, b.dtype, out_dtype, alpha, accuracy)
    forms = "C" * bool(conj_a), "C" * bool(conj_b)
    return _ffi.matmul(a, b, tuple(shape), alpha, forms, _options(dtype, accuracy, threads, plan))


def _is_concrete_on_cpu(value: Any) -> bool:
    if not isinstance(value, jax.Array):
        return True
    return not isinstance(value, jax.core.Tracer) and [d.platform for d in value.devices()] == [
        "cpu"
    ]


def linear(
    x: Any,
    w: Any,
    bias: Any,
    _out: None,
    accuracy: str,
    out_dtype: Any,
    threads: int | None,
    plan: str | None,
    _device: None,
) -> Any:
    has_blocks = isinstance(w, PackedMatrix | QuantizedMatrix)
    data = _data_of(w) if has_blocks else w
    x, bias = _array(x), None if bias is None else _array(bias)
    # JAX would copy such weights at each call.
    if isinstance(data, np.ndarray) and _is_concrete_on_cpu(x) and _is_concrete_on_cpu(bias):
        weights = w._native if isinstance(w, PackedMatrix) else w
        return _array(
            _core.linear(x, weights, bias, None, accuracy, out_dtype, threads, plan, None)
        )
    data = _array(data)
    shape = w.shape if has_blocks else data.shape
    _core.linear_shape(x.shape, shape)
    _results.check_beside("linear", shape, shape, None if bias is None else bias.shape)
    added = None if bias is None else bias.dtype
    dtype = _results.of_linear(
        x.dtype, None if has_blocks else data.dtype, added, out_dtype, accuracy
    )
    blocks = Blocks(w._format, w._layout, *shape) if has_blocks else Blocks("", "", *shape)
    return _ffi.linear(x, data, bias, blocks, _options(dtype, accuracy, threads, plan))


def fused_linear(
    x: Any,
    w: Any,
    ids: Any,
    bias: Any,
    _out: None,
    accuracy: str,
    out_dtype: Any,
    threads: int | None,
    plan: str | None,
    _device: None,
    activation: str | None,
    gate: Any,
) -> Any:
    x = _array(x)
    ids, bias = (None if a is None else _array(a) for a in (ids, bias))
    # JAX would copy such weights at each call.
    if isinstance(data_of(w), np.ndarray) and all(
        map(_is_concrete_on_cpu, (x, ids, bias, data_of(gate)))
    ):
        rest = accuracy, out_dtype, threads, plan, None, activation, native(gate)
        return _array(_core.fused_linear(x, native(w), ids, bias, None, *rest))
    factors = [on_device(each) for each in ([w] if gate is None else [w, gate])]
    op, shape = "linear" if ids is None else "grouped_linear", factors[0].shape
    _results.check_beside(op, shape, factors[-1].shape, None if bias is None else bias.shape)
    types = [
        a.dtype if isinstance(a, jax.Array) else None for a in (factors[0], factors[-1], ids, bias)
    ]
    dtype = _results.of_fused_linear(
        x.dtype, types[0], types[1], types[2], types[3], out_dtype, accuracy, activation
    )
    wide = _ffi._wide(dtype, x.dtype, *(each for each in types[:2] if each is not None))

    def product(w: Any, bias: Any) -> Any:
        if ids is None:
            return linear(x, w, bias, None, accuracy, wide, threads, plan, None)
        _core.grouped_linear_shape(x.shape, shape, ids.shape)
        blocks = Blocks(getattr(w, "_format", ""), getattr(w, "_layout", ""), *shape[1:])
        options = _options(wide, accuracy, threads, plan)
        return _experts.grouped_linear(x, data_of(w), ids, bias, shape[0], blocks, options)

    # XLA makes one pass of the rest.
    y = _ACTIVATIONS[activation](product(factors[-1], bias if gate is None else None))
    return (y if gate is None else y * product(factors[0], bias)).astype(dtype)


def convert(
    x: jax.Array,
    dtype: Any,
    _out: None,
    saturate: bool,
    _inplace: bool,
    threads: int | None,
    plan: str | None,
    _device: None,
) -> Any:
    options = _options(_results.of_convert(x.dtype, dtype), "strict", threads, plan)
    return _ffi.convert(x, bool(saturate), options)


def softmax(
    log: bool,
    x: jax.Array,
    axis: int,
    _out: None,
    out_dtype: Any,
    accuracy: str,
    zero_masked_rows: bool,
    threads: int | None,
    plan: str | None,
    _device: None,
) -> Any:
    dtype = _results.of_softmax(log, x.dtype, x.ndim, axis, out_dtype, accuracy)
    options = _options(dtype, accuracy, threads, plan)
    if x.ndim == 0:
        return _ffi.softmax(x[None], log, -1, bool(zero_masked_rows), options)[0]
    from_end = axis if axis < 0 else axis - x.ndim
    return _ffi.softmax(x, log, from_end, bool(zero_masked_rows), options)


def attention(
    q: Any,
    k: Any,
    v: Any,
    mask: Any,
    causal: bool,
    scale: float | None,
    window: int | None,
    softcap: float | None,
    sinks: Any,
    _out: None,
    out_dtype: Any,
    accuracy: str,
    threads: int | None,
    plan: str | None,
    _device: None,
) -> Any:
    q, k, v = _array(q), on_device(k), on_device(v)
    mask, sinks = (None if x is None else _array(x) for x in (mask, sinks))
    shape = tuple(_core.attention_shape(q.shape, k.shape, v.shape))
    scores = (*shape[:-1], k.shape[-2])
    if mask is not None and any(
        size not in (1, whole)
        for size, whole in zip_longest(mask.shape[::-1], scores[::-1], fillvalue=1)
    ):
        raise ValueError(f"attention: the mask {mask.shape} does not broadcast to {scores}")
    heads = q.shape[-3:-2] or (1,)
    if sinks is not None and sinks.shape != heads:
        raise ValueError(f"attention: q {q.shape} needs sinks of shape {heads}, not {sinks.shape}")
    dtype = _results.of_attention(q.dtype, out_dtype, accuracy, scale, window, softcap)
    settings = _attention.Settings(
        bool(causal),
        1 / math.sqrt(max(q.shape[-1], 1)) if scale is None else float(scale),
        window or 0,
        float(softcap or 0),
        *(x._format if isinstance(x, QuantizedMatrix) else "" for x in (k, v)),
    )
    k, v = (x._data if isinstance(x, QuantizedMatrix) else x for x in (k, v))
    options = _options(dtype, accuracy, threads, plan)
    return _attention.attention(q, k, v, mask, sinks, shape, settings, options)


def quantize(w: jax.Array, format: str, threads: int | None) -> QuantizedMatrix:
    _core.quantize(np.empty((*[0] * (w.ndim - 1), *w.shape[-1:]), w.dtype), format, threads)
    data = _ffi.quantize(
        jax.lax.stop_gradient(w), format, _options(np.uint8, "strict", threads, None)
    )
    return QuantizedMatrix(data, format, w.shape)


def dequantize(
    w: PackedMatrix | QuantizedMatrix, _out: None, out_dtype: Any, threads: int | None
) -> Any:
    options = _options(_results.of_dequantize(out_dtype), "strict", threads, None)
    blocks = Blocks(w._format, w._layout, *w.shape[-2:])
    if len(w.shape) == 3:
        return _experts.values_of(_data_of(w), w.shape[0], blocks, options)
    return _ffi.values_of(_data_of(w), blocks, options)
