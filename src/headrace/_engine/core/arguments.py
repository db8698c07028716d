"""Checks that make a wrong argument fail where the job is built, naming the call."""

import inspect
import os
import reprlib
from functools import partial
from types import FunctionType, MethodType
from typing import Any, TypeVar

T = TypeVar("T")

USE_ASYNC_STREAM = (
    "Write `def`, or move the call to an AsyncFunction and give that to "
    "AsyncDataStream.ordered_wait()"
)
_GIVE_ONE_VALUE = {
    *("map", "map1", "map2", "filter", "reduce", "get_key"),
    *("create_accumulator", "add", "get_result", "merge"),
}
_NOT_ITERABLE = {"None", "bool", "int", "float", "str", "bytes", "TriggerResult"}


def require_instance(call: str, value: T, *kinds: type[Any]) -> T:
    """Return `value` if it is one of `kinds`."""
    if isinstance(value, kinds):
        require_plain_methods(call, type(value))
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


def require_plain_methods(call: str, kind: type) -> None:
    """Refuse a user's class if calling one of its interface's methods would not run the body."""
    interfaces = [base for base in kind.__mro__ if base.__module__.startswith("headrace.")]
    if not interfaces or interfaces[0] is kind:
        return
    for interface in interfaces:
        for name, declared in vars(interface).items():
            is_plain = isinstance(declared, FunctionType) and not _is_async(declared)
            if is_plain and not name.startswith("_"):
                _require_plain(call, getattr(kind, name), may_yield(interface, name))


def may_yield(interface: type, name: str) -> bool:
    """Whether this method of one of headrace's interfaces gives several results."""
    returns = getattr(interface, name).__annotations__.get("return", "Any")
    if getattr(returns, "__name__", str(returns)) in _NOT_ITERABLE:
        return False
    return name not in _GIVE_ONE_VALUE and (interface.__name__, name) != ("JoinFunction", "join")


def _is_async(function: object) -> bool:
    return inspect.iscoroutinefunction(function) or inspect.isasyncgenfunction(function)


def _require_plain(call: str, function: Any, can_yield: bool) -> None:
    while isinstance(function, partial):
        function = function.func
    if callable(function) and not inspect.isroutine(function):
        function = type(function).__call__
    if _is_async(function):
        raise TypeError(
            f"{call}() never awaits {name_of_function(function)}, which is an `async def`. "
            f"{USE_ASYNC_STREAM}"
        )
    if not can_yield and inspect.isgeneratorfunction(function):
        advice = {"map": "`return`, or use flat_map()", "add_source": "`ctx.collect(record)`"}
        raise TypeError(
            f"{call}() never iterates over what {name_of_function(function)} yields. In place of "
            f"`yield`, write {advice.get(call, '`return`')}"
        )


def name_of_function(function: object) -> str:
    return str(getattr(function, "__qualname__", "the function")).rpartition("<locals>.")[2]


def require_parameters(call: str, function: object, *names: str, can_yield: bool = False) -> None:
    """Refuse a function that a call with these arguments would not run."""
    _require_plain(call, function, can_yield)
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
