"""A method that one module has in place of its class's."""

import weakref
from collections.abc import Callable
from typing import Any

from torch import nn


class Bound:
    """It makes no cycle, which would keep a model's memory until the next collection. Copies and
    pickles of the module get one of their own, so pickles have its name and its function's."""

    def __init__(self, function: Callable[..., Any], module: nn.Module, *settings: Any) -> None:
        self._function, self._module, self._settings = function, weakref.ref(module), settings

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return self._function(self._module(), *self._settings, *args, **kwargs)

    def __reduce__(self) -> tuple[Any, ...]:
        return Bound, (self._function, self._module(), *self._settings)
