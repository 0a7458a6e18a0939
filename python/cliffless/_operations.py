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

    Sums are float32 or wider, and are rounded once to the type of the result.

    Args:
        a, b: float32, float64, float16, bfloat16, complex64 or complex128 in any mix, at any
            strides.
        out: an array to write the result to, which must not overlap an input.
        out_dtype: the result's type. The default is the narrowest that holds both operands'.
        alpha, beta: the factors. With beta=0, the old values of out are not read.
        accuracy: "strict" gives the same bits on any number of threads, within the classical error
            bound. "relaxed" may also use Strassen's algorithm or 3M for large products, and Arm's
            bf16 instructions.
        conj_a, conj_b: take an operand's conjugate, with no copy.
        threads: the most threads to use. The default is default_threads().
        plan: forces a kernel and any of its parameters, as `cliffless explain` prints them.
        device: "cuda[:N]", "opencl[:N]" or a PyOpenCL queue. The default is where the operands are.

    >>> a = np.array([[1, 2], [3, 4]], np.float16)
    >>> cliffless.matmul(a, a.T, out_dtype=np.float32).tolist()
    [[5.0, 11.0], [11.0, 25.0]]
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
    """x @ w.T + bias: a neural network's layer, on dense or quantized weights.

    Args:
        x: the activations, of shape (..., K).
        w: the weights, of shape (N, K): an array, a QuantizedMatrix, or fastest a PackedMatrix.
        bias: N numbers, or None.
        out: an array to write the result to, which must not overlap an input.
        accuracy: "strict" multiplies the weights' exact values by x as given. On packed weights a
            row then has the same bits in any batch. "relaxed" may round x to 8 bits for quantized
            weights, or to bfloat16 for bfloat16 weights, as llama.cpp does, and is faster.
        activation: "relu", "gelu", "gelu_tanh" or "silu", which is applied in the same pass.
        gate: a second matrix of w's shape. The result is then
            activation(x @ gate.T) * (x @ w.T + bias).
        out_dtype: the result's type. The default is that of x, or float64 if w has that.
        threads: the most threads to use. The default is default_threads().
        plan: forces a kernel and any of its parameters, as `cliffless explain` prints them.
        device: "cuda[:N]", "opencl[:N]" or a PyOpenCL queue. The default is where the operands are.

    >>> w = cliffless.pack(np.array([[1, 1], [1, -1]], np.float32))
    >>> cliffless.linear(np.array([1, 2], np.float32), w, activation="relu").tolist()
    [3.0, 0.0]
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
    """A mixture of experts: linear() for each slot of each token, on the expert that ids names.

    The result has the shape (T, slots, N).

    Args:
        x: (T, K) with a row for each token, or (T, slots, K) with one for each slot.
        w: the experts' weights, of shape (E, N, K): dense, quantized or packed.
        ids: (T, slots) of integers. An id of -1 gives zeros.
        bias: of shape (E, N), or None.
        activation, gate: as for linear(). The gate has the shape of w.
        out: an array to write the result to, which must not overlap an input.
        out_dtype: the result's type. The default is that of x.
        accuracy: as for linear(). When "strict", a token's bits do not depend on the other tokens.
        threads: the most threads to use. The default is default_threads().
        plan: forces a kernel and any of its parameters, as `cliffless explain` prints them.
        device: "cuda[:N]", "opencl[:N]" or a PyOpenCL queue. The default is where the operands are.

    >>> experts = np.array([[[1, 1]], [[10, 10]]], np.float32)
    >>> cliffless.grouped_linear(np.array([[1, 2]], np.float32), experts, [[1, 0]]).tolist()
    [[[30.0], [3.0]]]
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

    A new result is C-contiguous, so this also reorders a transposed view.

    Args:
        x: float64, float32, float16, bfloat16, float8_e4m3fn or float8_e5m2, at any strides.
        dtype: any of those types, or its name, such as "bf16".
        out: an array to write the result to, which must not overlap an input.
        saturate: values beyond the type's range become its largest, and not infinite or NaN.
        inplace: the result is a view of the front of x, whose own values are lost.
        threads: the most threads to use. The default is default_threads().
        plan: forces a kernel and any of its parameters, as `cliffless explain` prints them.
        device: "cuda[:N]", "opencl[:N]" or a PyOpenCL queue. The default is where the operands are.

    >>> cliffless.convert(np.array([1.5, 1e6]), np.float16, saturate=True).tolist()
    [1.5, 65504.0]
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
    """exp(x) / sum(exp(x)) along an axis, summed in float32 or wider.

    Args:
        x: float64, float32, float16 or bfloat16, at any strides.
        axis: the axis that is summed over.
        out: an array to write the result to, which may be x.
        out_dtype: the result's type. The default is that of x.
        accuracy: a float32 result is within 15 * 2**-24 of the true value if "strict", and within
            2**-15 if "relaxed", relatively. Other types are the same with both.
        zero_masked_rows: a row that is all -inf gives zeros, and not NaNs.
        threads: the most threads to use. The default is default_threads().
        plan: forces a kernel and any of its parameters, as `cliffless explain` prints them.
        device: "cuda[:N]", "opencl[:N]" or a PyOpenCL queue. The default is where the operands are.

    >>> cliffless.softmax(np.array([3, 3, -np.inf], np.float32)).tolist()
    [0.5, 0.5, 0.0]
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
    """The logarithm of softmax(). A result near zero keeps its precision.

    Args:
        x: float64, float32, float16 or bfloat16, at any strides.
        axis: the axis that is summed over.
        out: an array to write the result to, which may be x.
        out_dtype: the result's type. The default is that of x.
        accuracy: a float32 result is within 15 * 2**-24 of the true value if "strict", and within
            2**-15 if "relaxed", relatively. Other types are the same with both.
        zero_masked_rows: a row that is all -inf gives zeros, and not NaNs.
        threads: the most threads to use. The default is default_threads().
        plan: forces a kernel and any of its parameters, as `cliffless explain` prints them.
        device: "cuda[:N]", "opencl[:N]" or a PyOpenCL queue. The default is where the operands are.

    >>> cliffless.log_softmax(np.zeros(2)).round(4).tolist()
    [-0.6931, -0.6931]
    """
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

    Query i stands at position S - L + i, as with a cache. A query that sees no key gives zeros.

    Args:
        q: the queries, of shape (..., H, L, D), in float32, float16 or bfloat16.
        k, v: the keys (..., G, S, D) and the values (..., G, S, Dv), in those types or as a
            QuantizedMatrix in q8_0 or q4_0. Head h uses group h // (H // G).
        mask: broadcasts to (..., H, L, S). True is seen, or a float is added to the score.
        causal: a query sees only the keys up to its own position.
        scale: the default is 1 / sqrt(D).
        window: a query sees only so many keys, up to its own position.
        softcap: a score s becomes softcap * tanh(s / softcap).
        sinks: for each head, the score of one more key whose value is zero.
        out: an array to write the result to, which must not overlap an input.
        out_dtype: the result's type. The default is that of q.
        accuracy: "strict" gives the same bits on any number of threads. "relaxed" takes a cheaper
            exponential, and on AMX rounds the operands to bfloat16.
        threads: the most threads to use. The default is default_threads().
        plan: forces a kernel and any of its parameters, as `cliffless explain` prints them.
        device: "cuda[:N]", "opencl[:N]" or a PyOpenCL queue. The default is where the operands are.

    >>> q = k = np.zeros((2, 8), np.float32)
    >>> v = np.array([[2], [4]], np.float32)
    >>> cliffless.attention(q, k, v, causal=True).tolist()
    [[2.0], [3.0]]
    """
    keys = k._data if isinstance(k, QuantizedMatrix) else k
    values = v._data if isinstance(v, QuantizedMatrix) else v
    host = _framework(out, device, q, keys, values, mask, sinks) or _core
    settings = mask, causal, scale, window, softcap, sinks
    return host.attention(q, k, v, *settings, out, out_dtype, accuracy, threads, plan, device)


def quantize(
    w: Any, format: str, *, importance: Any = None, threads: int | None = None
) -> QuantizedMatrix:
    """Encodes weights in a block format, and returns a QuantizedMatrix.

    Args:
        w: finite weights of shape (..., N, K), where K is a whole number of the format's blocks.
        format: q4_0, q4_1, q5_0, q5_1, q8_0, q2_k to q6_k, iq4_nl, iq4_xs, mxfp4, nvfp4 or fp8.
        importance: how much each column's squared error counts, which is usually the mean square
            of its activations. Its shape is (K,), or (E, K) for experts. A call with it cannot be
            traced.
        threads: the most threads to use. The default is default_threads().

    >>> w = cliffless.quantize(np.ones((8, 64), np.float32), "q4_0")
    >>> w.shape, w.nbytes
    ((8, 64), 288)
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
    """The exact values of quantized weights.

    Args:
        w: a QuantizedMatrix, or a PackedMatrix of one.
        out: an array to write the result to, which must not overlap an input.
        out_dtype: the result's type. The default is float32.
        threads: the most threads to use. The default is default_threads().

    >>> w = cliffless.quantize(np.full((1, 32), 2, np.float32), "q4_0")
    >>> cliffless.dequantize(w)[0, :3].tolist()
    [2.0, 2.0, 2.0]
    """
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
