"""Has Inductor's code call packed layers directly. Through the dispatcher, a call takes longer than
a small model's product does."""

import functools
import logging
import sys
from typing import Any

import torch
from torch import Tensor

from .. import _core

_TYPES = {torch.float32: "f32", torch.float16: "f16", torch.bfloat16: "bf16"}
#: By all that is constant about a call, as the compiled code spells it.
_layers: dict[str, tuple[Any, int]] = {}


def _prepare(word: str, weights: tuple[Tensor | None, ...]) -> tuple[Any, int]:
    """Cached code may be loaded on another CPU, so the layouts and sizes are checked here."""
    *types, layout, gate_layout, n, k, activation, accuracy, _sizes = word.split(",")
    for data, format, own in zip(weights, types[1:3], (layout, gate_layout), strict=True):
        if data is not None:
            _core.borrow(data, format, (int(n), int(k)), own)
    layer = _core.CompiledLayer(types, int(n), int(k), activation or None, accuracy)
    return _layers.setdefault(word, (layer.run, int(n)))


def _run(x: Tensor, w: Tensor, *more: Tensor, word: str, gated: bool, out: Tensor) -> None:
    """After w come the gate, if there is one, and the bias, if there is one."""
    run, n = _layers.get(word) or _prepare(word, (w, more[0] if gated else None))
    gate = more[0].data_ptr() if gated else 0
    bias = more[-1].data_ptr() if len(more) > gated else 0
    run(out.numel() // n, x.data_ptr(), w.data_ptr(), gate, bias, out.data_ptr())


def _lower(choice: Any, call: Any) -> Any:
    """None unless it is a packed layer on the CPU, with no options, in code that is Python."""
    from torch._inductor import ir
    from torch._inductor.virtualized import V

    x, gated = call.x, call.gate is not None
    dtypes = x.get_dtype(), (call.bias or x).get_dtype(), call.out_dtype or x.get_dtype()
    if (
        V.graph.cpp_wrapper
        or x.get_device().type != "cpu"
        or not (call.ids is call.threads is call.plan is None)
        or not call.layout.startswith("cpu/")
        or call.layout[4].isdigit()
        or (gated and not call.gate_layout)
        or not all(isinstance(size, int) and size > 0 for size in call.shape)
        or not all(dtype in _TYPES for dtype in dtypes)
        or (call.bias is not None and list(call.bias.get_size()) != [call.shape[0]])
    ):
        return None
    own, bias, result = (_TYPES[dtype] for dtype in dtypes)
    formats = call.format, call.gate_format or call.format
    parts = own, *formats, bias, result, call.layout, call.gate_layout, *call.shape
    sizes = "+".join(str(each.get_numel()) for each in (call.w, call.gate) if each is not None)
    word = ",".join(map(str, (*parts, call.activation or "", call.accuracy, sizes)))
    given = (each for each in (x, call.w, call.gate, call.bias) if each is not None)
    inputs = [
        ir.ExternKernel.require_contiguous(ir.ExternKernel.realize_input(each)) for each in given
    ]
    layout = ir.FixedLayout(x.get_device(), dtypes[2], [*x.get_size()[:-1], call.shape[0]])
    return choice.bind(inputs, layout, word=word, gated=gated).output_node()


@functools.cache
def _install() -> None:
    from torch._inductor.lowering import fallback_handler, register_lowering
    from torch._inductor.select_algorithm import ExternKernelChoice

    from ._fused import FusedCall

    choice = ExternKernelChoice(_run, name="cliffless_linear_1")

    def of_blocks(
        x: Any, data: Any, format: str, n: int, k: int, layout: str, bias: Any = None, *rest: Any
    ) -> FusedCall:
        return FusedCall(x, data, None, None, bias, (n, k), (), format, layout, "", "", None, *rest)

    def lowering(operator: Any, describe: Any, *args: Any) -> Any:
        lowered = _lower(choice, describe(*args))
        return fallback_handler(operator, False)(*args) if lowered is None else lowered

    for name, describe in (("linear_blocks", of_blocks), ("fused_linear", FusedCall)):
        operator = getattr(torch.ops.cliffless, name).default
        register_lowering(operator, type_promotion_kind=None)(
            functools.partial(lowering, operator, describe)
        )


def install() -> None:
    """For an operator that is being traced, which comes before any code is compiled or loaded."""
    if "torch._dynamo" not in sys.modules or not torch.compiler.is_compiling():
        return
    try:
        _install()
    except (ImportError, AttributeError, TypeError) as error:
        # These parts of PyTorch are private. Without them the operators run as any others do.
        logging.getLogger("cliffless").info("Inductor will use the dispatcher: %s", error)
