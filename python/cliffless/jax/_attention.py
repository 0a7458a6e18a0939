"""The FFI call of attention. Its derivative forms the scores, through the other operations."""

import functools
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from .. import _core
from . import _ffi
from ._ffi import Blocks, Options


class Settings(NamedTuple):
    """A window or a softcap of 0 is none. Keys or values with a format come as their bytes."""

    causal: bool
    scale: float
    window: int
    softcap: float
    k_format: str
    v_format: str


#: q, k, v, the mask and the sinks. All but the sinks have one rank, of three or more.
Operands = tuple[Array, Array, Array, Array | None, Array | None]


@functools.partial(jax.custom_vjp, nondiff_argnums=(1, 2, 3))
def _fused(operands: Operands, shape: tuple[int, ...], settings: Settings, options: Options) -> Any:
    attributes = {
        k: np.float64(v) if isinstance(v, float) else v for k, v in settings._asdict().items()
    }
    given = {"has_mask": operands[3] is not None, "has_sinks": operands[4] is not None}
    arrays = (x for x in operands if x is not None)
    return _ffi._call("attention", shape, options, *arrays, **attributes, **given)


def _unfused(
    operands: Operands, shape: tuple[int, ...], settings: Settings, options: Options
) -> Any:
    q, k, v, mask, sinks = operands
    wide = options.giving(np.float32)
    queries, keys = q.shape[-2], k.shape[-2]
    behind = jnp.arange(keys - queries, keys)[:, None] - jnp.arange(keys)
    seen = behind >= 0 if settings.causal or settings.window else jnp.ones_like(behind, bool)
    if settings.window:
        seen &= behind < settings.window
    added = 0
    if mask is not None and mask.dtype != bool:
        added = mask.astype(np.float32)
        mask = ~(added <= jnp.finfo(mask.dtype if mask.dtype.itemsize == 2 else np.float32).min)
    seen = seen if mask is None else seen & mask

    def for_each_head(cache: Array, format: str) -> Array:
        """Keys that no query sees may hold NaNs."""
        if format:
            size = cache.shape[-1] // _core.row_bytes(format, 32) * 32
            cache = _ffi.values_of(cache, Blocks(format, "", keys, size), wide)
        repeated = jnp.repeat(cache, q.shape[-3] // cache.shape[-3], -3)
        return jnp.where(seen.any(-2)[..., None], repeated, 0)

    k, v = for_each_head(k, settings.k_format), for_each_head(v, settings.v_format)
    scores = _ffi._product(q, k, settings.scale, ("", "T"), wide)
    if settings.softcap:
        scores = settings.softcap * jnp.tanh(scores / settings.softcap)
    scores = jnp.where(seen, scores + added, -jnp.inf)
    sink = -jnp.inf if sinks is None else sinks.astype(np.float32)[:, None, None]
    scores = jnp.concatenate([scores, jnp.broadcast_to(sink, (*scores.shape[:-1], 1))], -1)
    shares = _ffi.softmax(scores, False, -1, True, wide)[..., :-1]
    return _ffi._product(shares, v, 1, ("", ""), options.giving(options.dtype)).reshape(shape)


def _backward(
    shape: tuple[int, ...], settings: Settings, options: Options, operands: Operands, grad: Array
) -> Any:
    def of_floats(floats: list[Array | None]) -> Any:
        mixed: Any = [x if y is None else y for x, y in zip(operands, floats, strict=True)]
        return _unfused(mixed, shape, settings, options)

    floats = [
        x if x is not None and jnp.issubdtype(x.dtype, jnp.floating) else None for x in operands
    ]
    return (tuple(jax.vjp(of_floats, floats)[1](grad)[0]),)


_fused.defvjp(lambda operands, *rest: (_fused(operands, *rest), operands), _backward)


@functools.partial(jax.jit, static_argnums=(5, 6, 7))
def attention(
    q: Array,
    k: Array,
    v: Array,
    mask: Array | None,
    sinks: Array | None,
    shape: tuple[int, ...],
    settings: Settings,
    options: Options,
) -> Any:
    rank = max(len(shape), 3)

    def padded(dims: tuple[int, ...]) -> tuple[int, ...]:
        return ((1,) * rank + dims)[-rank:]

    q, k, v = (x.reshape(padded(x.shape)) for x in (q, k, v))
    mask = None if mask is None else mask.reshape(padded(mask.shape))
    return _fused(
        tuple(_ffi.alike(q, k, v, mask, sinks)), padded(shape), settings, options
    ).reshape(shape)
