"""Checks a public name's docstring, and runs its example."""

import doctest
import inspect
import re

import numpy as np

import cliffless


def names_of(module):
    return [name for name in module.__all__ if not name.startswith("_")]


def parameters_of(thing):
    """Of the extension's functions, which have no signature, the first line lists them."""
    if type(thing).__name__ == "nb_func":
        return re.findall(r"(\w+): ", thing.__doc__.splitlines()[0])
    # Only the library makes these.
    if thing.__name__.startswith(("Device", "Packed")):
        return []
    parameters = inspect.signature(thing).parameters.values()
    return [each.name for each in parameters if each.kind != each.VAR_KEYWORD]


def check(thing, **given):
    prose = thing.__doc__.split(">>>")[0]
    if type(thing).__name__ == "nb_func":
        prose = prose.partition("\n")[2]
    assert [name for name in parameters_of(thing) if not re.search(rf"\b{name}\b", prose)] == []
    given |= {"np": np, "cliffless": cliffless}
    example = doctest.DocTestParser().get_doctest(thing.__doc__, given, thing.__name__, None, 0)
    failed, attempted = doctest.DocTestRunner().run(example)
    assert (failed, attempted > 0) == (0, True)
