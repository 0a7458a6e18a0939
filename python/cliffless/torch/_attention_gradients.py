"""The gradients of attention. They form the scores, which attention itself never does."""

import math
from typing import Any

import torch
from torch import Tensor

from ._operators import head_size, ops


def _product(a: Tensor, b: Tensor) -> Tensor:
    result: Tensor = ops.matmul(a, b, None, torch.float32)
    return result


def _dense(cache: Tensor, format: str) -> Tensor:
    if not format:
        return cache
    rows, size = cache.flatten(0, -2), head_size(cache, format)
    values: Tensor = ops.dequantize(rows, format, rows.shape[0], size, "", torch.float32)
    return values.view(*cache.shape[:-1], size)


def _seen(queries: int, keys: int, mask: Tensor | None, causal: bool, window: int | None) -> Tensor:
    behind = torch.arange(keys - queries, keys)[:, None] - torch.arange(keys)
    seen = behind >= 0 if causal or window else torch.ones_like(behind, dtype=torch.bool)
    if window:
        seen = seen & (behind < window)
    if mask is None:
        return seen
    if mask.dtype is torch.bool:
        return seen & mask
    return seen & ~(mask <= max(torch.finfo(mask.dtype).min, torch.finfo(torch.float32).min))


def attention_gradients(
    needed: list[bool],
    grad: Tensor,
    q: Tensor,
    k: Tensor,
    v: Tensor,
    mask: Tensor | None,
    sinks: Tensor | None,
    causal: bool,
    scale: float | None,
    window: int | None,
    softcap: float | None,
    k_format: str,
    v_format: str,
    *_: Any,
) -> tuple[Tensor | None, ...]:
    grad = grad if grad.dim() > 2 else grad[None]
    heads, groups = grad.shape[-3], k.shape[-3] if k.dim() > 2 else 1
    scale = 1 / math.sqrt(max(q.shape[-1], 1)) if scale is None else scale
    seen = _seen(q.shape[-2], k.shape[-2], mask, causal, window)

    def for_each_head(cache: Tensor, format: str) -> Tensor:
        """Keys that no query sees may hold NaNs."""
        dense = _dense(cache if cache.dim() > 2 else cache[None], format)
        return dense.repeat_interleave(heads // groups, -3).where(seen.any(-2)[..., None], 0)

    keys, values = for_each_head(k, k_format), for_each_head(v, v_format)
    scores = _product(q, keys.mT) * scale
    bent = torch.tanh(scores / softcap) if softcap else scores
    scores = bent * (softcap or 1)
    if mask is not None and mask.dtype is not torch.bool:
        scores = scores + mask.float()
    scores = scores.where(seen, -math.inf).expand(*grad.shape[:-1], -1)
    sink = torch.full((heads,), -math.inf) if sinks is None else sinks.float()
    with_sink = torch.cat([scores, sink[:, None, None].expand(*scores.shape[:-1], 1)], -1)
    all_shares = ops.softmax(with_sink, -1, None, True)
    shares = all_shares[..., :-1]

    for_shares = _product(grad, values.mT)
    mean = (shares * for_shares).sum(-1, keepdim=True)
    for_scores = shares * (for_shares - mean)
    for_products = for_scores * (scale * (1 - bent * bent) if softcap else scale)

    def for_cache(left: Tensor, right: Tensor) -> Tensor:
        return _product(left.mT, right).unflatten(-3, (groups, -1)).sum(-3)

    gradients = (
        _product(for_products, keys) if needed[0] else None,
        for_cache(for_products, q) if needed[1] else None,
        for_cache(shares, grad) if needed[2] else None,
        for_scores if needed[3] else None,
        -(all_shares[..., -1:] * mean).sum((-2, -1)) if needed[4] else None,
    )
    return tuple(
        None if gradient is None or x is None else gradient.sum_to_size(x.shape).to(x.dtype)
        for gradient, x in zip(gradients, (q, k, v, mask, sinks), strict=True)
    )
