"""PyTorch: `accelerate`, and the operators in torch.ops.cliffless, which importing this registers.

The operations here are cliffless's own, which take and return tensors.
"""

from .._operations import (
    attention,
    convert,
    dequantize,
    grouped_linear,
    linear,
    log_softmax,
    matmul,
    quantize,
    softmax,
)
from . import _fused, _gradients  # noqa: F401
from ._accelerate import accelerate, restore
from ._files import load, save
from ._layer import PackedLinear
from ._report import Report

__all__ = [
    "PackedLinear",
    "Report",
    "accelerate",
    "attention",
    "convert",
    "dequantize",
    "grouped_linear",
    "linear",
    "load",
    "log_softmax",
    "matmul",
    "quantize",
    "restore",
    "save",
    "softmax",
]
