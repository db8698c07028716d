"""The code and the values that a job's functions can reach, found without running any of them.

The walk goes breadth first through attributes, methods, closures and the globals that code names.
It is bounded, so its cost does not grow with the data that a function holds.
"""

import dis
import re
import sys
from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import suppress
from datetime import date, time, timedelta
from decimal import Decimal
from enum import Enum
from functools import cache, lru_cache, partial
from itertools import islice
from operator import attrgetter, itemgetter, methodcaller
from pathlib import PurePath
from types import BuiltinFunctionType, CodeType, FunctionType, MethodType, ModuleType
from typing import Any, NamedTuple
from zlib import crc32

from headrace._engine.effects.analysis import user_code_in
from headrace._engine.effects.classes import (
    is_engine,
    is_generated,
    is_special,
    own_members,
    package_of,
)
from headrace._engine.effects.nodes import namespace_of

_MAX_OBJECTS = 600
_MAX_OBJECTS_WITH_LIBRARIES = 5000
_MAX_ITEMS = 32
_MAX_CHARACTERS = 1000
_SHOWN_BY_REPR = type(None), float, Decimal, date, time, timedelta, PurePath, range, re.Pattern
_MAX_VALUES = 16
_GLOBAL_LOADS = "LOAD_GLOBAL", "LOAD_NAME"
_GETTERS = itemgetter, attrgetter, methodcaller
_SET_BY_THE_ENGINE = (
    "_runtime_context",
    "reader_context",
    "_job_guarantee",
    "_is_job_bounded",
    "_abc_impl",
)

Labelled = tuple[str, Any]
"""A thing, and the name of the attribute, global or variable that holds it."""


class Walk:
    """Installed libraries are entered only `with_libraries`, unless a root is from one."""

    def __init__(self, roots: list[Any], with_libraries: bool = False) -> None:
        self.found: list[Labelled] = []
        self._with_libraries = with_libraries
        self._own_packages = {package_of(each) for each in user_code_in(roots)}
        limit = _MAX_OBJECTS_WITH_LIBRARIES if with_libraries else _MAX_OBJECTS
        waiting: deque[Labelled] = deque(("", root) for root in roots)
        seen: set[int] = set()
        while waiting and len(self.found) < limit:
            self.found.append(labelled := waiting.popleft())
            if id(labelled[1]) not in seen:
                seen.add(id(labelled[1]))
                waiting += self._parts(*labelled)
        self.is_whole = not waiting

    def functions(self) -> Iterator[FunctionType]:
        things = (thing for _, thing in self.found if type(thing) is FunctionType)
        return filter(self._is_entered, things)

    def _is_entered(self, thing: Any) -> bool:
        package = package_of(thing)
        if package in ("headrace", "pyflink") or package in sys.stdlib_module_names:
            return False
        return self._with_libraries or package in self._own_packages or not _is_installed(package)

    def _parts(self, label: str, thing: Any) -> Iterable[Labelled]:
        cls = type(thing)
        if cls is FunctionType:
            return self._used_by(thing) if self._is_entered(thing) else ()
        if cls in (MethodType, staticmethod, classmethod):
            return [(label, thing.__func__), (label, getattr(thing, "__self__", None))]
        if cls is property:
            return [(label, thing.fget)]
        if cls is partial:
            return [(label, thing.func), (label, thing.args), *thing.keywords.items()]
        if issubclass(cls, type):
            return _members(thing) if self._is_entered(thing) else ()
        if issubclass(cls, (list, tuple)):
            return [(label, item) for item in islice(thing, _MAX_ITEMS)]
        if cls is dict:
            return [(label, item) for item in list(islice(thing.items(), _MAX_ITEMS))]
        if issubclass(cls, (Enum, ModuleType)) or not (is_engine(thing) or self._is_entered(thing)):
            return ()
        attributes = list(namespace_of(thing).items())
        return [("", cls), *(each for each in attributes if each[0] not in _SET_BY_THE_ENGINE)]

    def _used_by(self, function: FunctionType) -> Iterator[Labelled]:
        code = function.__code__
        for name, cell in zip(code.co_freevars, function.__closure__ or (), strict=True):
            with suppress(ValueError):  # the cell is empty
                yield name, cell.cell_contents
        yield from (("", each) for each in function.__defaults__ or ())
        yield from (function.__kwdefaults__ or {}).items()
        names = names_in(code)
        for name in filter(function.__globals__.__contains__, _globals_in(code)):
            thing = function.__globals__[name]
            if not is_special(name):
                yield name, thing
            if type(thing) is ModuleType and self._is_entered(thing):
                yield from ((each, vars(thing)[each]) for each in names if each in vars(thing))


def _members(cls: type) -> Iterator[Labelled]:
    for name, member in own_members(cls):
        is_data = type(member) not in (FunctionType, staticmethod, classmethod)
        if not (
            name in _SET_BY_THE_ENGINE or is_generated(member) or (is_data and name[0:2] == "__")
        ):
            yield name, member


@cache
def _is_installed(package: str) -> bool:
    module = sys.modules.get(package)
    return "-packages" in str(namespace_of(module).get("__file__") or "")


def codes_in(code: CodeType) -> Iterator[CodeType]:
    """The code itself, and that of the functions and comprehensions inside it."""
    yield code
    for constant in code.co_consts:
        if type(constant) is CodeType:
            yield from codes_in(constant)


@lru_cache(maxsize=4096)
def names_in(code: CodeType) -> list[str]:
    return sorted({name for each in codes_in(code) for name in each.co_names})


@lru_cache(maxsize=4096)
def _globals_in(code: CodeType) -> list[str]:
    """Reading instructions is slow, and most small functions name no global."""
    instructions = (each for c in codes_in(code) if c.co_names for each in dis.get_instructions(c))
    return sorted({each.argval for each in instructions if each.opname in _GLOBAL_LOADS})


class Digests(NamedTuple):
    """They are the same in every process that runs the same script with the same Python."""

    code: str
    whole: str
    """Of the code and of the plain values that it uses, which can differ from run to run."""
    values: list[str]
    """Of each of the nearest such values, so that one which differs does not hide the others."""


def digests_of(roots: list[Any]) -> Digests:
    walk = Walk(roots)
    code = [_code_digest(each.__code__) for each in walk.functions()]
    values = [(label, text) for label, thing in walk.found if (text := _spelled(thing))]
    methods = [label for label, thing in walk.found if type(thing) is FunctionType]
    whole = digest([*code, *methods, *(text for _, text in values)])
    return Digests(digest(code), whole, [digest(each) for each in values[:_MAX_VALUES]])


def digest(words: Iterable[str]) -> str:
    return f"{crc32(chr(0).join(words).encode(errors='backslashreplace')):08x}"


@lru_cache(maxsize=4096)
def _code_digest(code: CodeType) -> str:
    """Line numbers and the function's own name do not count."""
    constants = (_code_digest(c) if type(c) is CodeType else _spelled(c) for c in code.co_consts)
    return digest([code.co_code.hex(), *code.co_names, *constants])


def _spelled(thing: Any) -> str:
    """What a plain value is, without an address or an order that another process would not have."""
    cls = type(thing)
    if issubclass(cls, Enum):
        return str(thing._name_)
    if type(cls) is not type and not issubclass(cls, (type, *_SHOWN_BY_REPR)):
        cls = object  # or a metaclass's own `==` would decide the tests below
    if cls in (str, bytes):
        return f"{len(thing)}{thing[:_MAX_CHARACTERS]!r}"
    if cls in (int, bool):
        return hex(thing)
    if issubclass(cls, _SHOWN_BY_REPR) or cls in _GETTERS:
        return repr(thing)
    if cls in (set, frozenset, tuple):
        items = list(map(_spelled, thing)) if len(thing) <= _MAX_CHARACTERS else []
        return f"{len(thing)}{items if cls is tuple else sorted(items)}"
    if cls in (list, dict):
        return f"{len(thing)}"
    if cls is BuiltinFunctionType or (issubclass(cls, type) and is_engine(thing)):
        return str(thing.__name__)
    return ""
