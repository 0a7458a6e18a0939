"""JAX: the operations as FFI calls, for jit, vmap and grad. Importing this registers them, and
makes pytrees of QuantizedMatrix and PackedMatrix.

These are cliffless's own operations, except that they give JAX arrays for NumPy operands too.
"""

import functools
from collections.abc import Callable
from typing import Any, TypeVar, cast

from .. import _operations
from . import _calls

_Function = TypeVar("_Function", bound=Callable[..., Any])


def _in_jax(operation: _Function) -> _Function:
    name = operation.__code__.co_varnames[0]

    @functools.wraps(operation)
    def call(*args: Any, **kwargs: Any) -> Any:
        first = args[0] if args else kwargs.pop(name)
        return operation(_calls.on_device(first), *args[1:], **kwargs)

    return cast(_Function, call)


matmul = _in_jax(_operations.matmul)
linear = _in_jax(_operations.linear)
grouped_linear = _in_jax(_operations.grouped_linear)
convert = _in_jax(_operations.convert)
softmax = _in_jax(_operations.softmax)
log_softmax = _in_jax(_operations.log_softmax)
attention = _in_jax(_operations.attention)
quantize = _in_jax(_operations.quantize)
dequantize = _in_jax(_operations.dequantize)

__all__ = [
    "attention",
    "convert",
    "dequantize",
    "grouped_linear",
    "linear",
    "log_softmax",
    "matmul",
    "quantize",
    "softmax",
]
