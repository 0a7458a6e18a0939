"""The public operations. Each hands its arguments to the extension, or to the module that makes
them an operation of their framework. They are in Python so that torch.compile can follow them."""

import sys
from typing import Any, Literal, TypeAlias

from numpy import array_equal, ndarray

from . import _core
from ._packed import PackedMatrix, data_of, native, unpack
from ._quantized import QuantizedMatrix
from ._reordered import Reordered

Accuracy: TypeAlias = Literal["strict", "relaxed"]
Activation: TypeAlias = Literal["relu", "gelu", "gelu_tanh", "silu"]


def _framework(out: Any, device: object, *inputs: Any) -> Any:
    """The module for these operands, or None for the extension."""
    for operand in (out, *inputs):
        if operand is not None and type(operand) is not ndarray:
            break
    else:
        return None
    if (torch := sys.modules.get("torch")) is not None:
        for operand in (*inputs, out):
            if isinstance(operand, torch.Tensor):
                from .torch import _calls

                return _calls
    if out is None and device is None and (jax := sys.modules.get("jax")) is not None:
        for operand in inputs:
            if isinstance(operand, jax.Array):
                from .jax import _calls as _jax_calls

                return _jax_calls
    return None


def matmul(
    a: Any,
    b: Any,
    out: Any = None,
    out_dtype: Any = None,
    alpha: complex = 1.0,
    beta: complex = 0.0,
    accuracy: Accuracy = "strict",
    *,
    conj_a: bool = False,
    conj_b: bool = False,
    threads: int | None = None,
    plan: str | None = None,
    device: object = None,
) -> Any:
    """alpha * a @ b + beta * out, with the shapes and broadcasting of np.matmul.

    Operands are float32, float64, float16, bfloat16, complex64 or complex128 in any mix, at any
    strides. conj_a and conj_b take an operand's conjugate, with no copy. Sums are float32 or
    wider, and are rounded once to the type of the result.
    """
    usual = type(a) is type(b) is ndarray and (out is None or type(out) is ndarray)
    host = _core if usual else _framework(out, device, a, b) or _core
    return host.matmul(
        a, b, out, out_dtype, alpha, beta, accuracy, conj_a, conj_b, threads, plan, device
    )


def linear(
    x: Any,
    w: Any,
    bias: Any = None,
    out: Any = None,
    accuracy: Accuracy = "strict",
    *,
    activation: Activation | None = None,
    gate: Any = None,
    out_dtype: Any = None,
    threads: int | None = None,
    plan: str | None = None,
    device: object = None,
) -> Any:
    """x @ w.T + bias, for x of shape (..., K) and w of shape (N, K), dense or quantized, packed or
    not.

    The activation, "relu", "gelu", "gelu_tanh" or "silu", is applied in the same pass. With a gate,
    a second matrix of w's shape, the result is activation(x @ gate.T) * (x @ w.T + bias).

    The result has the type of x, or float64 if the weights have.
    """
    if isinstance(w, Reordered):
        if gate is not None and not array_equal(w.order, getattr(gate, "order", ())):
            raise ValueError(
                "linear: the columns of w and gate are in different orders; make two calls"
            )
        x, w, gate = w.activations(x), w.stored, getattr(gate, "stored", None)
    if activation is not None or gate is not None:
        options = accuracy, out_dtype, threads, plan, device
        return _fused_linear(x, w, None, bias, out, *options, activation, gate)
    is_packed = isinstance(w, PackedMatrix)
    if host := _framework(
        out, device, x, w._data if is_packed or isinstance(w, QuantizedMatrix) else w, bias
    ):
        return host.linear(x, w, bias, out, accuracy, out_dtype, threads, plan, device)
    return _core.linear(
        x, w._native if is_packed else w, bias, out, accuracy, out_dtype, threads, plan, device
    )


def grouped_linear(
    x: Any,
    w: Any,
    ids: Any,
    bias: Any = None,
    *,
    activation: Activation | None = None,
    gate: Any = None,
    out: Any = None,
    out_dtype: Any = None,
    accuracy: Accuracy = "strict",
    threads: int | None = None,
    plan: str | None = None,
    device: object = None,
) -> Any:
    """linear() for each slot of each token, on the expert that ids names.

    w and gate are (E, N, K), dense, quantized or packed, and bias is (E, N). ids is (T, slots) of
    integers, x is (T, K) or (T, slots, K), and the result is (T, slots, N). An id of -1 gives
    zeros. When strict, a token's bits do not depend on the other tokens.
    """
    if ids is None:
        raise TypeError("grouped_linear: ids is None; pass integers of shape (T, slots)")
    options = accuracy, out_dtype, threads, plan, device
    return _fused_linear(x, w, ids, bias, out, *options, activation, gate)


def _fused_linear(x: Any, w: Any, ids: Any, bias: Any, out: Any, *rest: Any) -> Any:
    *options, device, activation, gate = rest
    if host := _framework(out, device, x, data_of(w), data_of(gate), ids, bias):
        return host.fused_linear(x, w, ids, bias, out, *rest)
    return _core.fused_linear(
        x, native(w), ids, bias, out, *options, device, activation, native(gate)
    )


def convert(
    x: Any,
    dtype: Any,
    out: Any = None,
    saturate: bool = False,
    inplace: bool = False,
    *,
    threads: int | None = None,
    plan: str | None = None,
    device: object = None,
) -> Any:
    """x in another floating-point type, rounded once to nearest even.

    A new result is C-contiguous, so this also reorders a transposed view. With saturate, values
    beyond the type's range become its largest. In place, the result is a view of the front of x,
    whose own values are lost.
    """
    host = _framework(x if inplace else out, device, x) or _core
    return host.convert(x, dtype, out, saturate, inplace, threads, plan, device)


def softmax(
    x: Any,
    axis: int = -1,
    out: Any = None,
    out_dtype: Any = None,
    accuracy: Accuracy = "strict",
    zero_masked_rows: bool = False,
    *,
    threads: int | None = None,
    plan: str | None = None,
    device: object = None,
) -> Any:
    """exp(x) / sum(exp(x)) along an axis, summed in float32 or wider. out may be x.

    A row that is all -inf gives NaNs, or zeros with zero_masked_rows.
    """
    host = _framework(out, device, x) or _core
    return host.softmax(
        False, x, axis, out, out_dtype, accuracy, zero_masked_rows, threads, plan, device
    )


def log_softmax(
    x: Any,
    axis: int = -1,
    out: Any = None,
    out_dtype: Any = None,
    accuracy: Accuracy = "strict",
    zero_masked_rows: bool = False,
    *,
    threads: int | None = None,
    plan: str | None = None,
    device: object = None,
) -> Any:
    """The logarithm of softmax, with the same arguments."""
    host = _framework(out, device, x) or _core
    return host.softmax(
        True, x, axis, out, out_dtype, accuracy, zero_masked_rows, threads, plan, device
    )


def attention(
    q: Any,
    k: Any,
    v: Any,
    mask: Any = None,
    *,
    causal: bool = False,
    scale: float | None = None,
    window: int | None = None,
    softcap: float | None = None,
    sinks: Any = None,
    out: Any = None,
    out_dtype: Any = None,
    accuracy: Accuracy = "strict",
    threads: int | None = None,
    plan: str | None = None,
    device: object = None,
) -> Any:
    """softmax(scale * q @ k.mT + mask) @ v, without forming the scores.

    q is (..., H, L, D), k is (..., G, S, D) and v is (..., G, S, Dv); head h uses group
    h // (H // G). They are float32, float16 or bfloat16, and k and v may be a QuantizedMatrix in
    q8_0 or q4_0. The mask broadcasts to (..., H, L, S): True is seen, or a float is added.

    Query i stands at position S - L + i, as with a cache. With causal it sees the keys up to its
    own position, and with window only the last so many of those. softcap turns a score s into
    softcap * tanh(s / softcap). sinks has, for each head, the score of one more key whose value is
    zero. A query that sees no key gives zeros.
    """
    keys = k._data if isinstance(k, QuantizedMatrix) else k
    values = v._data if isinstance(v, QuantizedMatrix) else v
    host = _framework(out, device, q, keys, values, mask, sinks) or _core
    settings = mask, causal, scale, window, softcap, sinks
    return host.attention(q, k, v, *settings, out, out_dtype, accuracy, threads, plan, device)


def quantize(
    w: Any, format: str, *, importance: Any = None, threads: int | None = None
) -> QuantizedMatrix:
    """Encodes weights as q4_0 to q8_0, q2_k to q6_k, iq4_nl, iq4_xs, mxfp4, nvfp4 or fp8.

    `importance` says how much each column's squared error counts: usually the mean square of its
    activations. Its shape is (K,), or (E, K) for experts. A call with it cannot be traced.
    """
    if importance is not None:
        arrays = [x.detach() if hasattr(x, "detach") else x for x in (w, importance)]
        return _core.quantize(arrays[0], format.lower(), threads, arrays[1])
    blocks: QuantizedMatrix = (_framework(None, None, w) or _core).quantize(
        w, format.lower(), threads
    )
    return blocks


def dequantize(
    w: QuantizedMatrix | PackedMatrix,
    out: Any = None,
    out_dtype: Any = None,
    *,
    threads: int | None = None,
) -> Any:
    """The weights' values, as float32 unless `out` or `out_dtype` says otherwise."""
    if not isinstance(w, QuantizedMatrix) and not (isinstance(w, PackedMatrix) and w.dtype is None):
        raise TypeError(f"dequantize: w must be a QuantizedMatrix, not {type(w).__name__}")
    if isinstance(w, Reordered):
        stored = dequantize(w.stored, out, out_dtype, threads=threads)
        if out is None:
            return w.restored(stored)
        out[...] = w.restored(stored)
        return out
    if host := _framework(out, None, w._data):
        return host.dequantize(w, out, out_dtype, threads)
    blocks = unpack(w, threads=threads) if isinstance(w, PackedMatrix) else w
    return _core.dequantize(blocks, out, out_dtype, threads)
