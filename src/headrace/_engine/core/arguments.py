"""Checks that make a wrong argument fail where the job is built, naming the call."""

import inspect
import os
import reprlib
from types import FunctionType, MethodType
from typing import Any, TypeVar

T = TypeVar("T")


def require_instance(call: str, value: T, *kinds: type[Any]) -> T:
    """Return `value` if it is one of `kinds`."""
    if isinstance(value, kinds):
        return value
    wanted = " or ".join(kind.__name__ for kind in kinds)
    if isinstance(value, type) and issubclass(value, kinds):
        raise TypeError(f"{call}() needs an instance, not the class: write {value.__name__}()")
    raise TypeError(f"{call}() needs {with_article(wanted)}, not {describe(value)}")


def require_int(call: str, value: int, minimum: int, maximum: int | None = None) -> int:
    """Return `value` if it is a whole number in range."""
    if isinstance(value, bool) or not isinstance(value, int):
        raise TypeError(f"{call}() needs a whole number, not {describe(value)}")
    if value < minimum:
        raise ValueError(f"{call}() needs at least {minimum}, not {value}")
    if maximum is not None and value > maximum:
        raise ValueError(f"{call}() needs at most {maximum}, not {value}")
    return value


def require_path(call: str, path: str | os.PathLike[str]) -> str:
    """Return a path or a URI as text."""
    return os.fspath(require_instance(call, path, str, os.PathLike))


def require_folder(call: str, path: str | os.PathLike[str]) -> str:
    """An empty path, as from a variable that is not set, would mean the working folder."""
    if not (folder := require_path(call, path)).strip():
        raise ValueError(f"{call}() needs a folder, not an empty path")
    return folder


def require_parameters(call: str, function: object, *names: str) -> None:
    """Refuse a plain Python function that could not be called with these arguments."""
    if not isinstance(function, (FunctionType, MethodType)):
        return
    signature = inspect.signature(function, follow_wrapped=False)
    try:
        signature.bind(*names)
    except TypeError:
        raise TypeError(
            f"{call}() needs a function of ({', '.join(names)}), not of {signature}"
        ) from None


_SHORT = reprlib.Repr()
_SHORT.maxstring = _SHORT.maxother = 120
_SHORT.maxtuple = _SHORT.maxlist = _SHORT.maxdict = 12


def shorten(value: object) -> str:
    """A repr that fits in a message."""
    return _SHORT.repr(value)[:300]


def with_article(name: str) -> str:
    """`a list`, `an OutputTag`."""
    return f"{'an' if name[0] in 'AEIOaeio' else 'a'} {name}"


def describe(value: object) -> str:
    """A value with its type, for a message."""
    return "None" if value is None else f"{type(value).__name__} {shorten(value)}"
