"""The fast path of nn.TransformerEncoderLayer, with its feed-forward on packed weights. It is the
path that skips a batch's padding."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional


def on_tokens(function: Callable[[Tensor], Tensor], x: Tensor) -> Tensor:
    """A function of rows, applied to all those of a nested tensor at once."""
    if not x.is_nested:
        return function(x)
    if x.layout is torch.jagged:
        rows = function(x.values())
        return torch.nested.nested_tensor_from_jagged(rows, x.offsets(), x.lengths(), x._ragged_idx)
    parts = x.unbind()
    rows = function(torch.cat([part.reshape(-1, part.shape[-1]) for part in parts]))
    results = rows.split([part.shape[:-1].numel() for part in parts])
    return torch.nested.as_nested_tensor(
        [y.view(*part.shape[:-1], y.shape[-1]) for y, part in zip(results, parts, strict=True)]
    )


def encoder_layer(
    linear: Callable[..., Tensor],
    x: Tensor,
    width: int,
    heads: int,
    *rest: Any,
) -> Tensor:
    """After `linear`, the arguments are those of aten._transformer_encoder_layer_fwd."""
    projections, (use_gelu, norm_first, eps) = rest[:4], rest[4:7]
    norms, feed_forward = (rest[7:9], rest[9:11]), (rest[11:13], rest[13:15])
    mask, mask_type = (*rest[15:], None, None)[:2]

    def norm(which: int, x: Tensor) -> Tensor:
        return functional.layer_norm(x, (width,), *norms[which], eps)

    def attend(x: Tensor) -> Tensor:
        settings = mask, False, True, mask_type
        return torch._native_multi_head_attention(x, x, x, width, heads, *projections, *settings)[0]

    def widen(x: Tensor) -> Tensor:
        hidden = linear(x, *feed_forward[0])
        return linear(functional.gelu(hidden) if use_gelu else hidden.relu_(), *feed_forward[1])

    if not x.is_nested and x.numel() == 0:
        return x.clone()
    if norm_first:
        return on_tokens(lambda x: widen(norm(1, x)).add_(x), attend(norm(0, x)).add_(x))
    return on_tokens(lambda x: norm(1, widen(x).add_(x)), norm(0, attend(x).add_(x)))
