"""The type of an operation's result, for frameworks that ask before there is any data. The
extension runs on empty arrays, so that its rules and its refusals stand in one place."""

from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np

from . import _core
from ._quantized import QuantizedMatrix

DType: TypeAlias = np.dtype[Any]


def _empty(dtype: DType, *shape: int) -> Any:
    return np.empty(shape, dtype)


def of_matmul(a: DType, b: DType, out: Any, alpha: complex, accuracy: str) -> Any:
    operands = _empty(a, 0, 0), _empty(b, 0, 0)
    return _core.matmul(*operands, None, out, alpha, 0, accuracy, False, False, 1, None, None).dtype


def of_linear(x: DType, w: DType | None, bias: DType | None, out: Any, accuracy: str) -> Any:
    """`w` is None for weights that are quantized or packed."""
    weights = QuantizedMatrix(b"", "q8_0", (0, 0)) if w is None else _empty(w, 0, 0)
    added = None if bias is None else _empty(bias, 0)
    return _core.linear(_empty(x, 0, 0), weights, added, None, accuracy, out, 1, None, None).dtype


def of_fused_linear(
    x: DType,
    w: DType | None,
    gate: DType | None,
    ids: DType | None,
    bias: DType | None,
    out: Any,
    accuracy: str,
    activation: str | None,
) -> Any:
    """Without a gate, `gate` is the same as `w`."""
    shape = (0, 0) if ids is None else (0, 0, 0)
    weights, gating = (
        QuantizedMatrix(b"", "q8_0", shape) if each is None else _empty(each, *shape)
        for each in (w, gate)
    )
    experts = None if ids is None else _empty(ids, 0, 0)
    added = None if bias is None else _empty(bias, *shape[1:])
    rest = None, accuracy, out, 1, None, None, activation, gating
    return _core.fused_linear(_empty(x, 0, 0), weights, experts, added, *rest).dtype


def check_beside(
    op: str, w: Sequence[Any], gate: Sequence[Any], bias: Sequence[Any] | None
) -> None:
    """The shapes that follow from w's."""
    if tuple(gate) != tuple(w):
        raise ValueError(f"{op}: the gate has shape {tuple(gate)}, and not that of w, {tuple(w)}")
    if bias is not None and tuple(bias) != tuple(w[:-1]):
        raise ValueError(
            f"{op}: w {tuple(w)} needs a bias of shape {tuple(w[:-1])}, not {tuple(bias)}"
        )


def of_convert(x: DType, out: Any) -> Any:
    return _core.convert(_empty(x, 0), out, None, False, False, 1, None, None).dtype


def of_softmax(log: bool, x: DType, rank: int, axis: int, out: Any, accuracy: str) -> Any:
    rows = _empty(x, *[0] * rank)
    return _core.softmax(log, rows, axis, None, out, accuracy, False, 1, None, None).dtype


def of_attention(q: DType, out: Any, accuracy: str, *settings: Any) -> Any:
    """The settings are scale, window and softcap."""
    rows = _empty(q, 0, 0)
    scale, window, softcap = settings or (None, None, None)
    return _core.attention(
        rows,
        rows,
        rows,
        None,
        False,
        scale,
        window,
        softcap,
        None,
        None,
        out,
        accuracy,
        1,
        None,
        None,
    ).dtype


def of_dequantize(out: Any) -> Any:
    return _core.dequantize(QuantizedMatrix(b"", "q8_0", (0, 0)), None, out, 1).dtype
