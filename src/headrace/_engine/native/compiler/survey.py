"""What a function could do on any input, read from its instructions without running it.

The compiler sees only the paths that the sampled types can take. But the interpreter may take any
other, so the order of calls matters unless no path at all has a side effect.
"""

import builtins
import dis
import inspect
import sys
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from enum import Enum
from functools import partial
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any, NamedTuple

from headrace._engine.native.compiler.source import is_generated, nested_code

# fmt: off
_PURE_MODULES = {
    "builtins", "base64", "binascii", "bisect", "cmath", "collections", "copy", "dataclasses",
    "datetime", "decimal", "enum", "fractions", "functools", "hashlib", "heapq", "itertools",
    "json", "math", "operator", "re", "statistics", "string", "struct", "typing", "unicodedata",
    "urllib", "zlib", "zoneinfo", "abc",
}
_IMPURE_NAMES = {
    "print", "open", "input", "exec", "eval", "globals", "vars", "exit", "quit", "breakpoint",
    "__import__", "delattr", "dump", "load", "now", "utcnow", "today", "request",
}
_MUTATORS = {
    "append", "appendleft", "extend", "insert", "add", "update", "setdefault", "pop", "popleft",
    "popitem", "remove", "discard", "clear", "sort", "reverse", "inc", "dec", "mark_event",
    "heappush", "heappop", "insort",
}
# fmt: on
_CONTAINERS = list, dict, set, bytearray
_MAX_ITEMS = 256
_NOTHING: Any = object()


class Effect(NamedTuple):
    file: str
    line: int
    reason: str


@dataclass
class Reach:
    """The names that some code assigns, the ids of what it can get at, and its first effect."""

    assigned: set[str] = field(default_factory=set)
    objects: set[int] = field(default_factory=set)
    effect: Effect | None = None

    def __or__(self, other: "Reach") -> "Reach":
        return Reach(self.assigned | other.assigned, self.objects | other.objects)


def is_library(thing: Any) -> bool:
    return _package(thing) in sys.stdlib_module_names


def _package(thing: Any) -> str:
    if isinstance(thing, ModuleType):
        return thing.__name__.partition(".")[0].lstrip("_") or "_"
    owner = thing if isinstance(thing, type) or inspect.isroutine(thing) else type(thing)
    module = getattr(owner, "__module__", None) or type(getattr(thing, "__self__", 0)).__module__
    return "__main__" if module == "__main__" else module.partition(".")[0].lstrip("_")


def survey(functions: Iterable[Any], may_set_self: bool = False) -> Reach:
    """`may_set_self` is for `open`, whose very job is to set attributes."""
    surveyor = _Surveyor(may_set_self)
    for function in functions:
        surveyor.visit(function, type(function).__name__)
    return surveyor.reach


class _Surveyor:
    def __init__(self, may_set_self: bool) -> None:
        self.reach = Reach()
        self._may_set_self = may_set_self
        self._seen: dict[tuple[int, int], Any] = {}
        self._where = "", 0
        self._reads_container = False
        self._changes_container: Effect | None = None

    def _note(self, reason: str) -> None:
        self.reach.effect = self.reach.effect or Effect(*self._where, reason)

    def visit(self, thing: Any, name: str, owner: Any = _NOTHING) -> None:
        if isinstance(thing, (MethodType, staticmethod, classmethod)):
            self.visit(thing.__func__, name, getattr(thing, "__self__", owner))
            return
        if (id(thing), id(owner)) in self._seen or isinstance(thing, Enum):
            return
        self._seen[id(thing), id(owner)] = thing
        self.reach.objects.add(id(thing))
        package = _package(thing)
        if isinstance(thing, (*_CONTAINERS, tuple)):
            self._reads_container |= isinstance(thing, _CONTAINERS)
            items = thing.values() if isinstance(thing, dict) else thing
            for item, _ in zip(items, range(_MAX_ITEMS), strict=False):
                self.visit(item, name)
        elif isinstance(thing, (partial, property)):
            inner = [thing.fget] if isinstance(thing, property) else [thing.func, *thing.args]
            for each in inner:
                self.visit(each, name, owner)
        elif package in sys.stdlib_module_names:
            if package not in _PURE_MODULES or getattr(thing, "__name__", "") in _IMPURE_NAMES:
                self._note(f"uses {name}")
        elif isinstance(thing, FunctionType):
            if package != "headrace":
                self._read(thing, owner)
        elif package == "headrace":
            if "metrics" in type(thing).__module__:
                self._note(f"uses {name}")
        elif isinstance(thing, ModuleType) or inspect.isbuiltin(thing):
            self._note(f"uses {name}")
        else:
            cls = thing if isinstance(thing, type) else type(thing)
            for base in cls.__mro__:
                if _package(base) not in (*sys.stdlib_module_names, "headrace"):
                    for member, value in vars(base).items():
                        if _may_run(member, value, is_instance=thing is not cls):
                            self.visit(value, member, _NOTHING if thing is cls else thing)

    def _read(self, function: FunctionType, owner: Any) -> None:
        code, outer = function.__code__, self._where
        outside = dict(_closure(function))
        self.reach.objects.update(
            map(id, (function.__globals__, owner, *(function.__closure__ or ())))
        )
        if owner is not _NOTHING and code.co_argcount:
            outside[code.co_varnames[0]] = owner
        for default in function.__defaults__ or ():
            self.visit(default, "a default")
        for each in nested_code(code):
            self._read_code(each, function, outside, owner)
        if self._reads_container and self._changes_container and not self._may_set_self:
            self.reach.effect = self.reach.effect or self._changes_container
        self._where = outer

    def _read_code(
        self, code: CodeType, function: FunctionType, outside: dict[str, Any], owner: Any
    ) -> None:
        """`held` is the object that the last instructions loaded, if it outlives the call."""
        held, path = _NOTHING, ""
        for instruction in dis.get_instructions(code):
            kind, name = instruction.opname, instruction.argval
            line = instruction.positions and instruction.positions.lineno
            self._where = code.co_filename, line or code.co_firstlineno
            if kind in ("LOAD_ATTR", "LOAD_METHOD") and held is not _NOTHING:
                self.reach.objects.add(id(held))
                if name in _IMPURE_NAMES and is_library(held):
                    self._note(f"uses {path}.{name}")
                if isinstance(held, (ModuleType, type)) or not is_library(held):
                    holder, path = held, f"{path}.{name}"
                    held = inspect.getattr_static(holder, name, _NOTHING)
                    if isinstance(held, (FunctionType, property, classmethod)):
                        self.visit(
                            held, path, _NOTHING if isinstance(holder, ModuleType) else holder
                        )
                        held = _NOTHING
                    continue
                if name in _MUTATORS:
                    self._note(f"changes {path}")
            is_in_place = kind in ("STORE_SUBSCR", "DELETE_SUBSCR", "STORE_SLICE")
            if is_in_place and not self._changes_container:
                self._changes_container = Effect(*self._where, "may change a constant")
            if kind in ("STORE_ATTR", "DELETE_ATTR", "STORE_GLOBAL", "STORE_DEREF"):
                self.reach.assigned.add(name)
                is_own = self._may_set_self and held is owner
                if kind == "STORE_GLOBAL" or (kind == "STORE_DEREF" and name in outside):
                    self._note(f"assigns {name}")
                elif "ATTR" in kind and not is_own and self._outlives(held, name, owner):
                    self._note(f"assigns the attribute {name}")
            elif kind == "IMPORT_NAME" and name.partition(".")[0] not in {
                *_PURE_MODULES,
                "headrace",
            }:
                self._note(f"imports {name}")
            if kind == "STORE_FAST" and isinstance(held, _CONTAINERS):
                outside[name] = held
            if held is not _NOTHING and held is not owner:
                self.visit(held, path)
            held, path = _NOTHING, name[-1] if isinstance(name, tuple) and name else name
            if kind == "LOAD_GLOBAL":
                held = function.__globals__.get(name, vars(builtins).get(name, _NOTHING))
            elif kind == "LOAD_DEREF" or "LOAD_FAST" in kind:
                held = outside.get(path, _NOTHING)

    def _outlives(self, held: Any, name: str, owner: Any) -> bool:
        """`x.count += 1` loads `x` long before it stores, so then only the name tells."""
        if held is not _NOTHING:
            return True
        holders = [owner, *(each for each in self._seen.values() if isinstance(each, ModuleType))]
        holders += [
            each for each in self._seen.values() if not isinstance(each, (type, FunctionType))
        ]
        return not self._may_set_self and any(
            name in getattr(each, "__dict__", ()) or (each is owner and hasattr(type(owner), name))
            for each in holders
        )


def _may_run(name: str, member: Any, is_instance: bool) -> bool:
    """Whether a class's member could be called for a record, and do something of the user's."""
    if name == "__repr__" and is_generated(member):  # a dataclass's asks which thread it is in
        return False
    if name.startswith("__annotate") or (is_instance and name in ("__init__", "__post_init__")):
        return False
    return isinstance(member, (FunctionType, property, classmethod, staticmethod))


def _closure(function: FunctionType) -> Iterator[tuple[str, Any]]:
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
        try:
            yield name, cell.cell_contents
        except ValueError:  # not filled yet
            yield name, None
