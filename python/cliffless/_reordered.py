"""Quantized weights whose columns are stored in another order, as GPTQ's desc_act leaves them."""

from typing import Any, NoReturn

import numpy as np

from ._quantized import QuantizedMatrix

_PICKLE_VERSION = 1


class Reordered:
    """Column j of `stored` is column order[j] of these weights.

    Code that does not know of the order cannot get at the blocks' format, and so fails.
    """

    def __init__(self, stored: Any, order: Any) -> None:
        self.stored, self.order = stored, np.array(order, np.int64)
        self._shape, self._layout = stored._shape, stored._layout
        if not np.array_equal(np.sort(self.order), np.arange(self._shape[-1])):
            raise ValueError(f"the order does not have each of {self._shape[-1]} columns once")

    def _refuse(self) -> NoReturn:
        raise TypeError(
            "these weights' columns are reordered, so only linear, pack and dequantize take them; "
            "elsewhere use w.stored with x[..., w.order]"
        )

    _format: Any = property(_refuse)
    _native: Any = property(_refuse)
    data: Any = property(_refuse)
    format: Any = property(lambda self: self.stored.format)
    nbytes: Any = property(lambda self: self.stored.nbytes + self.order.nbytes)
    _data: Any = property(
        lambda self: self.stored._data, lambda self, data: setattr(self.stored, "_data", data)
    )

    def activations(self, x: Any) -> Any:
        """x, in the order of the stored columns."""
        if tuple(np.shape(x)[-1:]) != self._shape[-1:]:
            raise ValueError(
                f"linear: x {tuple(np.shape(x))} and w {self._shape} do not fit: they need shapes "
                "(..., K) and (N, K)"
            )
        return x.take(self.order, -1) if isinstance(x, np.ndarray) else x[..., self.order]

    def restored(self, values: Any) -> Any:
        """The stored matrix's values, with each column in its own place."""
        places = np.argsort(self.order)
        return values.take(places, -1) if isinstance(values, np.ndarray) else values[..., places]

    def __getitem__(self, index: Any) -> Any:
        return type(self)(self.stored[index], self.order)

    def __repr__(self) -> str:
        return f"{repr(self.stored)[:-1]}, reordered>"

    def __getstate__(self) -> tuple[Any, ...]:
        return _PICKLE_VERSION, self.stored, self.order

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        if state[0] != _PICKLE_VERSION:
            raise ValueError("this matrix was pickled in a newer format; upgrade cliffless")
        Reordered.__init__(self, *state[1:])


class ReorderedMatrix(Reordered, QuantizedMatrix):
    """What a model gives for a layer whose g_idx shuffles its columns among the groups."""
