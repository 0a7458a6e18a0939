"""The operations on tensors. A call that PyTorch has no need to see goes straight to the extension,
which saves most of its overhead. Any other becomes an operator."""

import math
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.autograd import forward_ad
from torch.nn import Parameter

from .. import _core
from .._packed import PackedMatrix, data_of, native
from .._quantized import QuantizedMatrix
from .._reordered import Reordered
from ._operators import ops, stack_values, tensor_of

# The extension knows these too, but torch.compile cannot trace a call to it.
_SHORT_NAMES = {
    "f32": torch.float32,
    "f64": torch.float64,
    "f16": torch.float16,
    "bf16": torch.bfloat16,
    "c64": torch.complex64,
    "c128": torch.complex128,
    "f8_e4m3fn": torch.float8_e4m3fn,
    "f8_e5m2": torch.float8_e5m2,
}


def is_plain(*operands: Any) -> bool:
    if (
        torch.compiler.is_compiling()
        or torch._C._len_torch_dispatch_stack()
        or torch._C._are_functorch_transforms_active()
        or torch._C._is_tracing()
    ):
        return False
    if forward_ad._current_level >= 0:
        tensors = (operand for operand in operands if isinstance(operand, Tensor))
        if any(forward_ad.unpack_dual(tensor).tangent is not None for tensor in tensors):
            raise NotImplementedError("cliffless has gradients in reverse mode only")
    for operand in operands:
        if operand is None:
            continue
        if type(operand) is Tensor or type(operand) is Parameter:
            if (
                (operand.requires_grad and torch.is_grad_enabled())
                or operand.is_meta
                or operand.is_neg()
            ):
                return False
        elif isinstance(operand, Tensor):
            return False
    return True


def _written(out: Any, result: Any) -> Any:
    """Autograd must learn that a tensor has changed."""
    if isinstance(out, Tensor):
        torch.autograd.graph.increment_version(out)
    return result


def _result_type(op: str, out: Any, dtype: Any, device: object) -> torch.dtype | None:
    if device is not None:
        raise ValueError(f"{op}: device= cannot be traced or differentiated; move the tensors")
    if isinstance(dtype, str) and dtype in _SHORT_NAMES:
        dtype = _SHORT_NAMES[dtype]
    elif dtype is not None and not isinstance(dtype, torch.dtype):
        dtype = getattr(
            torch,
            dtype if isinstance(dtype, str) and hasattr(torch, dtype) else np.dtype(dtype).name,
        )
    if out is None:
        return dtype
    if not isinstance(out, Tensor):
        raise TypeError(f"{op}: out must be a tensor to be traced or differentiated")
    if dtype not in (None, out.dtype):
        raise ValueError(f"{op}: out has type {out.dtype}, not {dtype}; pass only one of them")
    return out.dtype


def _into(op: str, out: Tensor | None, result: Tensor) -> Tensor:
    if out is None:
        return result
    if out.shape != result.shape or out.device != result.device:
        raise ValueError(
            f"{op}: the result is {tuple(result.shape)} on {result.device}, "
            f"but out is {tuple(out.shape)} on {out.device}"
        )
    return out.copy_(result)


def _blocks(w: PackedMatrix | QuantizedMatrix) -> tuple[Tensor, str, int, int, str]:
    if w._data is None:
        raise ValueError("weights on an OpenCL device cannot be traced or differentiated")
    data = tensor_of(w._data).flatten(0, -2)
    return data, w._format, math.prod(w._shape[:-1]), w._shape[-1], w._layout


def matmul(
    a: Any,
    b: Any,
    out: Any,
    out_dtype: Any,
    alpha: complex,
    beta: complex,
    accuracy: str,
    conj_a: bool,
    conj_b: bool,
    threads: int | None,
    plan: str | None,
    device: object,
) -> Any:
    if is_plain(a, b, out):
        return _written(
            out,
            _core.matmul(
                a, b, out, out_dtype, alpha, beta, accuracy, conj_a, conj_b, threads, plan, device
            ),
        )
    dtype = _result_type("matmul", out, out_dtype, device)
    c = None if beta == 0 or out is None else out.clone()
    result = ops.matmul(
        tensor_of(a), tensor_of(b), c, dtype, alpha, beta, conj_a, conj_b, accuracy, threads, plan
    )
    return _into("matmul", out, result)


def linear(
    x: Any,
    w: Any,
    bias: Any,
    out: Any,
    accuracy: str,
    out_dtype: Any,
    threads: int | None,
    plan: str | None,
    device: object,
) -> Any:
    if isinstance(w, Reordered):
        x, w = w.activations(x), w.stored
    if is_plain(x, w._data if isinstance(w, QuantizedMatrix) else w, bias, out):
        weights = w._native if isinstance(w, PackedMatrix) else w
        return _written(
            out, _core.linear(x, weights, bias, out, accuracy, out_dtype, threads, plan, device)
        )
    added = None if bias is None else tensor_of(bias)
    rest = added, _result_type("linear", out, out_dtype, device), accuracy, threads, plan
    if not isinstance(w, (PackedMatrix, QuantizedMatrix)):
        return _into("linear", out, ops.linear(tensor_of(x), tensor_of(w), *rest))
    if len(w._shape) != 2:
        raise ValueError(f"linear: w has shape {w._shape}, not (N, K); pick an expert")
    return _into("linear", out, ops.linear_blocks(tensor_of(x), *_blocks(w), *rest))


def fused_linear(
    x: Any,
    w: Any,
    ids: Any,
    bias: Any,
    out: Any,
    accuracy: str,
    out_dtype: Any,
    threads: int | None,
    plan: str | None,
    device: object,
    activation: str | None,
    gate: Any,
) -> Any:
    if is_plain(x, data_of(w), data_of(gate), ids, bias, out):
        rest = accuracy, out_dtype, threads, plan, device, activation, native(gate)
        return _written(out, _core.fused_linear(x, native(w), ids, bias, out, *rest))
    op = "linear" if ids is None else "grouped_linear"
    tensors = [
        None if a is None else tensor_of(a) for a in (x, data_of(w), data_of(gate), ids, bias)
    ]
    shapes = [[] if a is None else list(a.shape) for a in (w, gate)]
    kinds = [getattr(a, name, "") for a in (w, gate) for name in ("_format", "_layout")]
    dtype = _result_type(op, out, out_dtype, device)
    result = ops.fused_linear(*tensors, *shapes, *kinds, activation, dtype, accuracy, threads, plan)
    return _into(op, out, result)


def convert(
    x: Any,
    dtype: Any,
    out: Any,
    saturate: bool,
    inplace: bool,
    threads: int | None,
    plan: str | None,
    device: object,
) -> Any:
    if is_plain(x, out):
        return _written(
            x if inplace else out,
            _core.convert(x, dtype, out, saturate, inplace, threads, plan, device),
        )
    if inplace:
        raise ValueError("convert: inplace=True cannot be traced or differentiated")
    wanted = _result_type("convert", out, dtype, device)
    if wanted is None:
        raise TypeError("convert: dtype is None; name a type, or pass out=")
    return _into("convert", out, ops.convert(tensor_of(x), wanted, saturate, threads, plan))


def softmax(
    log: bool,
    x: Any,
    axis: int,
    out: Any,
    out_dtype: Any,
    accuracy: str,
    zero_masked_rows: bool,
    threads: int | None,
    plan: str | None,
    device: object,
) -> Any:
    if is_plain(x, out):
        return _written(
            out,
            _core.softmax(
                log, x, axis, out, out_dtype, accuracy, zero_masked_rows, threads, plan, device
            ),
        )
    name, operator = ("log_softmax", ops.log_softmax) if log else ("softmax", ops.softmax)
    dtype = _result_type(name, out, out_dtype, device)
    source = x.clone() if out is x else tensor_of(x)
    return _into(
        name, out, operator(source, axis, dtype, zero_masked_rows, accuracy, threads, plan)
    )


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
    out: Any,
    out_dtype: Any,
    accuracy: str,
    threads: int | None,
    plan: str | None,
    device: object,
) -> Any:
    keys, k_format = (k._data, k._format) if isinstance(k, QuantizedMatrix) else (k, "")
    values, v_format = (v._data, v._format) if isinstance(v, QuantizedMatrix) else (v, "")
    settings = causal, scale, window, softcap
    if is_plain(q, keys, values, mask, sinks, out):
        options = accuracy, threads, plan, device
        return _written(
            out, _core.attention(q, k, v, mask, *settings, sinks, out, out_dtype, *options)
        )
    tensors = (None if x is None else tensor_of(x) for x in (q, keys, values, mask, sinks))
    dtype = _result_type("attention", out, out_dtype, device)
    result = ops.attention(*tensors, *settings, k_format, v_format, dtype, accuracy, threads, plan)
    return _into("attention", out, result)


def quantize(w: Tensor, format: str, threads: int | None) -> QuantizedMatrix:
    if w.dim() < 2:
        raise ValueError(f"quantize: w has shape {tuple(w.shape)}, not (..., N, K)")
    return QuantizedMatrix._of(ops.quantize(w.detach(), format, threads), format, tuple(w.shape))


def dequantize(
    w: PackedMatrix | QuantizedMatrix, out: Any, out_dtype: Any, threads: int | None
) -> Any:
    if isinstance(w, Reordered):
        return _into("dequantize", out, w.restored(dequantize(w.stored, None, out_dtype, threads)))
    if out is not None and isinstance(w, QuantizedMatrix) and is_plain(w._data, out):
        return _written(out, _core.dequantize(w, out, out_dtype, threads))
    dtype = _result_type("dequantize", out, out_dtype, None) or torch.float32
    if isinstance(w, PackedMatrix) and len(w._shape) == 3:
        values = stack_values(tensor_of(w._data), w._format, w._shape, w._layout, dtype, threads)
        return _into("dequantize", out, values)
    return _into("dequantize", out, ops.dequantize(*_blocks(w), dtype, threads).view(w._shape))
