"""The builtins and methods that compile. Each handler takes the compiler, then the arguments."""

import inspect
from collections.abc import Callable
from functools import cache
from typing import Any, NamedTuple, TypeVar

from headrace._engine.effects.classes import is_library
from headrace._engine.native.compiler.values import Value

Write = Callable[..., Value | None]
W = TypeVar("W", bound=Write)


class Builtin(NamedTuple):
    """Unless it `takes_choices`, it is called once for each type that an argument may have."""

    write: Write
    takes_choices: bool


FUNCTIONS: dict[Any, Builtin] = {}
METHODS: dict[tuple[type, str], Builtin] = {}
ATTRIBUTES: dict[tuple[type, str], Write] = {}


def function(*callables: Any, takes_choices: bool = False) -> Callable[[W], W]:
    def register(write: W) -> W:
        FUNCTIONS.update(dict.fromkeys(callables, Builtin(write, takes_choices)))
        return write

    return register


def method(name: str, *classes: type, takes_choices: bool = False) -> Callable[[W], W]:
    def register(write: W) -> W:
        METHODS.update({(cls, name): Builtin(write, takes_choices) for cls in classes})
        return write

    return register


def builtin_for(thing: object) -> Builtin | None:
    if not is_library(type(thing)):  # whose own code would decide what it equals
        return None
    try:
        return FUNCTIONS.get(thing)
    except TypeError:  # unhashable
        return None


signature_of = cache(inspect.signature)
