"""The FFI call of `grouped_linear`, and its derivatives."""

import functools
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from . import _ffi
from ._ffi import Blocks, Options


def values_of(data: Array, experts: int, blocks: Blocks, options: Options) -> Any:
    """Of a stack that is quantized or packed."""
    matrices = data.reshape(experts, 1, data.size // max(experts, 1)) if blocks.layout else data
    return jax.vmap(lambda w: _ffi.values_of(w, blocks, options))(matrices)


@functools.partial(jax.custom_vjp, nondiff_argnums=(4, 5, 6))
def _grouped_linear(
    x: Array,
    w: Array,
    ids: Array,
    bias: Array | None,
    experts: int,
    blocks: Blocks,
    options: Options,
) -> Any:
    operands = (x, w, ids) if bias is None else (x, w, ids, bias)
    return _ffi._call(
        "grouped_linear",
        (*ids.shape, blocks.n),
        options,
        *operands,
        experts=experts,
        format=blocks.format,
        layout=blocks.layout,
    )


def _backward(
    experts: int,
    blocks: Blocks,
    options: Options,
    operands: tuple[Array, Array, Array, Array | None],
    grad: Array,
) -> tuple[Array | None, ...]:
    x, w, ids, bias = operands
    values = values_of(w, experts, blocks, options.giving(np.float32)) if blocks.format else w
    transposed = Blocks("", "", blocks.k, blocks.n)
    wide = options.giving(grad.dtype)
    for_x = _grouped_linear(grad, values.mT, ids, None, experts, transposed, wide)
    grads, rows = _ffi._rows(grad), _ffi._rows(x) if x.ndim == 3 else jnp.repeat(x, ids.shape[1], 0)
    for_w = for_bias = None
    if not blocks.format:
        for_w = jax.lax.map(
            lambda expert: _ffi._product(
                jnp.where(ids.reshape(-1, 1) == expert, grads, 0), rows, 1, ("T", ""), wide
            ).astype(w.dtype),
            jnp.arange(experts),
        )
    if bias is not None:
        for_bias = jax.ops.segment_sum(grads, ids.ravel(), experts).astype(bias.dtype)
    return (for_x if x.ndim == 3 else for_x.sum(1)).astype(x.dtype), for_w, None, for_bias


_grouped_linear.defvjp(lambda *args: (_grouped_linear(*args), args[:4]), _backward)


@functools.partial(jax.jit, static_argnums=(4, 5, 6))
def grouped_linear(x: Array, w: Array, ids: Array, bias: Array | None, *settings: Any) -> Any:
    return _grouped_linear(*_ffi.alike(x, w, ids, bias), *settings)
