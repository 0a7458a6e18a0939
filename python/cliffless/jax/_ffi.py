"""The FFI calls and their derivatives. python/src/xla.cpp handles them."""

import functools
import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from .. import _core
from .._packed import DENSE_TYPES

jax.ffi.register_ffi_target("cliffless", _core.xla_handler(False), platform="cpu")
jax.ffi.register_ffi_target("cliffless", _core.xla_handler(True), platform="CUDA")


class Options(NamedTuple):
    dtype: Any
    accuracy: str
    threads: int
    plan: str

    def giving(self, dtype: Any) -> "Options":
        """For another call, which the plan may not suit."""
        return self._replace(dtype=np.dtype(dtype), plan="")


class Blocks(NamedTuple):
    """Weights that come as bytes have a format, and a layout if they are packed."""

    format: str
    layout: str
    n: int
    k: int


def _varying(x: Any) -> frozenset[Any]:
    """The axes of a shard_map along which it differs."""
    kind = jax.typeof(x)
    return frozenset(
        kind.manual_axis_type.varying
        if hasattr(kind, "manual_axis_type")
        else getattr(kind, "vma", ())
    )


def _varying_like(x: Any, others: Sequence[Any]) -> Any:
    axes = frozenset().union(*(_varying(each) for each in others if each is not None))
    missing = () if x is None else tuple(axes - _varying(x))
    return jax.lax.pcast(x, missing, to="varying") if missing else x


def alike(*operands: Any) -> list[Any]:
    """With the same varying axes. It comes before a custom derivative, so that JAX sums the
    gradient of an operand that the shards share."""
    return [_varying_like(x, operands) for x in operands]


def _call(
    op: str,
    shape: tuple[int, ...],
    options: Options,
    *operands: Array,
    **more: Any,
) -> Any:
    result = jax.ShapeDtypeStruct(shape, options.dtype)
    attributes = {"accuracy": options.accuracy, "threads": options.threads, "plan": options.plan}
    attributes = {
        k: np.int64(v) if isinstance(v, int) else v for k, v in (attributes | more).items()
    }
    mapping = "sequential" if op == "grouped_linear" else "expand_dims"
    call = jax.ffi.ffi_call("cliffless", result, vmap_method=mapping)
    return _varying_like(call(*alike(*operands), op=op, **attributes), operands)


def _wide(*dtypes: Any) -> Any:
    return functools.reduce(
        jnp.promote_types, (np.float32 if np.dtype(d).itemsize < 4 else d for d in dtypes)
    )


def _transposed(form: str) -> str:
    return form[1:] if form.startswith("T") else f"T{form}"


@functools.partial(jax.custom_vjp, nondiff_argnums=(2, 3, 4))
def _product(a: Array, b: Array, alpha: complex, forms: tuple[str, str], options: Options) -> Any:
    """Of operands with one rank, which keeps vmap's axes in line. A form has a T for a transpose,
    and then a C for a conjugate."""
    rows, columns = a.shape[-1 if "T" in forms[0] else -2], b.shape[-2 if "T" in forms[1] else -1]
    shape = (*jnp.broadcast_shapes(a.shape[:-2], b.shape[:-2]), rows, columns)
    factor = {"alpha_real": np.float64(alpha.real), "alpha_imag": np.float64(alpha.imag)}
    return _call("matmul", shape, options, a, b, a=forms[0], b=forms[1], **factor)


def _product_backward(
    alpha: complex,
    forms: tuple[str, str],
    options: Options,
    operands: tuple[Array, Array],
    grad: Array,
) -> tuple[Array, Array]:
    def towards(
        operand: Array, form: str, left: Array, right: Array, their: tuple[str, str]
    ) -> Array:
        if "T" in form:
            left, right, their = right, left, (_transposed(their[1]), _transposed(their[0]))
        spread = tuple(i for i, size in enumerate(grad.shape[:-2]) if size != operand.shape[i])
        is_exact = not spread and not jnp.iscomplexobj(grad)
        dtype = operand.dtype if is_exact else _wide(operand.dtype, grad.dtype)
        total: Array = _product(left, right, alpha, their, options.giving(dtype)).sum(
            spread, keepdims=True
        )
        total = total.conj() if "C" in form else total
        return (total if jnp.iscomplexobj(operand) else total.real).astype(operand.dtype)

    a, b = operands
    return (
        towards(a, forms[0], grad, b, ("", _transposed(forms[1]))),
        towards(b, forms[1], a, grad, (_transposed(forms[0]), "")),
    )


_product.defvjp(lambda a, b, *rest: (_product(a, b, *rest), (a, b)), _product_backward)


def _rows(x: Array) -> Array:
    return x.reshape(math.prod(x.shape[:-1]), x.shape[-1])


@functools.partial(jax.jit, static_argnums=(2, 3, 4, 5))
def matmul(
    a: Array,
    b: Array,
    shape: tuple[int, ...],
    alpha: complex,
    forms: tuple[str, str],
    options: Options,
) -> Any:
    b = b[:, None] if b.ndim == 1 else b
    a = _rows(a) if a.ndim == 1 or b.ndim == 2 else a
    a, b = (x.reshape((1,) * (max(a.ndim, b.ndim) - x.ndim) + x.shape) for x in (a, b))
    a, b = alike(a, b)
    return _product(a, b, alpha, forms, options).reshape(shape)


@functools.partial(jax.jit, static_argnums=(1, 2))
def values_of(data: Array, blocks: Blocks, options: Options) -> Any:
    """Quantized or packed weights as an array."""
    format, layout, n, k = blocks
    if layout:
        columns = k if format in DENSE_TYPES else _core.row_bytes(format, k)
        unpacking = options.giving(DENSE_TYPES.get(format, np.uint8))
        data = _call("unpack", (n, columns), unpacking, data, format=format, layout=layout, k=k)
    if format in DENSE_TYPES:
        return data
    return _call("dequantize", (*data.shape[:-1], k), options, data, format=format)


@functools.partial(jax.jit, static_argnums=(1, 2))
def quantize(w: Array, format: str, options: Options) -> Any:
    shape = (*w.shape[:-1], _core.row_bytes(format, w.shape[-1]))
    return _call("quantize", shape, options, w, format=format)


@functools.partial(jax.custom_vjp, nondiff_argnums=(3, 4))
def _linear(x: Array, w: Array, bias: Array | None, blocks: Blocks, options: Options) -> Any:
    operands = (x, w) if bias is None else (x, w, bias)
    return _call(
        "linear",
        (x.shape[0], blocks.n),
        options,
        *operands,
        format=blocks.format,
        layout=blocks.layout,
    )


def _linear_backward(
    blocks: Blocks, options: Options, operands: tuple[Array, Array, Array | None], grad: Array
) -> tuple[Array | None, ...]:
    x, w, bias = operands
    values = values_of(w, blocks, options.giving(np.float32)) if blocks.format else w
    return (
        _product(grad, values, 1, ("", ""), options.giving(x.dtype)),
        None if blocks.format else _product(grad, x, 1, ("T", ""), options.giving(w.dtype)),
        None if bias is None else grad.sum(0, dtype=_wide(grad.dtype)).astype(bias.dtype),
    )


_linear.defvjp(lambda *args: (_linear(*args), args[:3]), _linear_backward)


@functools.partial(jax.jit, static_argnums=(3, 4))
def linear(x: Array, w: Array, bias: Array | None, blocks: Blocks, options: Options) -> Any:
    x, w, bias = alike(x, w, bias)
    return _linear(_rows(x), w, bias, blocks, options).reshape(*x.shape[:-1], blocks.n)


@functools.partial(jax.custom_jvp, nondiff_argnums=(1, 2))
def _convert(x: Array, saturate: bool, options: Options) -> Any:
    return _call("convert", x.shape, options, x, saturate=saturate)


@_convert.defjvp
def _convert_forward(saturate: bool, options: Options, xs: tuple[Array], ts: tuple[Array]) -> Any:
    return _convert(xs[0], saturate, options), ts[0].astype(options.dtype)


convert = jax.jit(_convert, static_argnums=(1, 2))


@functools.partial(jax.custom_jvp, nondiff_argnums=(1, 2, 3, 4))
def _softmax(x: Array, log: bool, axis: int, zero_masked_rows: bool, options: Options) -> Any:
    """`axis` counts from the end, where vmap adds none."""
    op = "log_softmax" if log else "softmax"
    return _call(op, x.shape, options, x, axis=axis, zero_masked_rows=zero_masked_rows)


@_softmax.defjvp
def _softmax_forward(
    log: bool,
    axis: int,
    zero_masked_rows: bool,
    options: Options,
    xs: tuple[Array],
    ts: tuple[Array],
) -> Any:
    y = _softmax(xs[0], log, axis, zero_masked_rows, options)
    wide = _wide(xs[0].dtype, y.dtype)
    shares, t = jnp.exp(y.astype(wide)) if log else y.astype(wide), ts[0].astype(wide)
    centred = t - (shares * t).sum(axis, keepdims=True)
    if log and zero_masked_rows:
        centred = jnp.where(jnp.isneginf(xs[0]).all(axis, keepdims=True), 0, centred)
    return y, (centred if log else shares * centred).astype(y.dtype)


softmax = jax.jit(_softmax, static_argnums=(1, 2, 3, 4))
