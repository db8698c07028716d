"""The abstract objects of the effect analysis. One node stands for any number of real objects."""

import ast
import gc
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from enum import Enum, auto
from functools import partial
from itertools import compress
from types import (
    BuiltinFunctionType,
    CellType,
    FunctionType,
    MappingProxyType,
    MethodDescriptorType,
    MethodType,
    MethodWrapperType,
    ModuleType,
    WrapperDescriptorType,
)
from typing import Any

from headrace._engine.core.row import Row
from headrace._engine.effects.classes import is_engine, is_library
from headrace._engine.effects.known import is_value_class

DEEPEST = 4
"""This depth also stands for all that are greater."""

BUILTIN_METHODS = (
    BuiltinFunctionType,
    MethodDescriptorType,
    MethodWrapperType,
    WrapperDescriptorType,
)
CODE = (FunctionType, MethodType, ModuleType, partial, type, *BUILTIN_METHODS)
"""The kinds of object that the analysis follows one by one, and never takes for data."""


class Holder(Enum):
    """Where an object that the engine hands to a function is kept."""

    RECORD = auto()
    """An argument, which is a record or an accumulator."""
    VALUE_STATE = auto()
    COLLECTION_STATE = auto()


@dataclass(eq=False)
class Node:
    """`held` is what the code may store in the object. A plain `Node` is made during the call."""

    held: set["Node"] = field(default_factory=set, kw_only=True)


Nodes = set[Node]

VALUE = Node()
"""A number, a text or another object that cannot change. Nothing is ever stored in it."""
FOREIGN = Node()
"""What unknown code returned, and may still hold."""


@dataclass(eq=False)
class Instance(Node):
    """An instance of one of the job's own classes that is made during the call."""

    cls: type


@dataclass(eq=False)
class Given(Node):
    """An object from the engine, or with a `depth` above 0 one that lies so deep inside it."""

    holder: Holder
    depth: int


@dataclass(eq=False)
class StateHandle(Node):
    holder: Holder
    functions: list[Any]
    """The user's functions that fold values into it."""


@dataclass(eq=False)
class Shared(Node):
    """Objects that exist already, and outlive the call. `path` is how the code names them."""

    things: list[Any]
    path: str
    is_own: bool
    """Whether they were reached through the `self` of the function that the engine calls."""
    parts: dict[Any, Nodes] = field(default_factory=dict)
    """The items and the attributes that have been looked up so far."""


@dataclass(eq=False)
class Scope(Node):
    """A function, which is read once for all its calls. `parent` is the one that defines it."""

    function: FunctionType
    definition: ast.FunctionDef | ast.Lambda
    parent: "Scope | None"
    variables: dict[str, Nodes] = field(default_factory=dict)
    results: Nodes = field(default_factory=set)


@dataclass(eq=False)
class Bound(Node):
    """`callee` with a first argument, or if it `is_loose` with arguments in unknown places."""

    callee: Node
    is_loose: bool = False


@dataclass(eq=False)
class Method(Node):
    """A method of a built-in class or of the engine, known by its name alone."""

    receiver: Node
    name: str


@dataclass(eq=False)
class Getter(Node):
    """An `attrgetter` of these dotted names."""

    names: tuple[str, ...]


def is_opaque(cls: type) -> bool:
    """Whether the inside of its instances is no business of the job's."""
    return is_value_class(cls) or (is_engine(cls) and cls is not Row)


def items_of(things: list[Any]) -> list[Any]:
    """What these objects hold, but for plain values. A large table takes no loop in Python."""
    classes = set(map(type, things))
    if not all(cls in (dict, list, tuple, set, frozenset) for cls in classes):
        return _without_values([item for thing in things for item in _items_of_one(thing)])
    return _without_values(gc.get_referents(*things))


def _items_of_one(thing: Any) -> Iterator[Any]:
    if type(thing) is Row:
        yield from thing._values
        return
    if type(thing) is MappingProxyType:
        yield from items_of(gc.get_referents(thing))
    namespace = namespace_of(thing)
    for item in gc.get_referents(thing):
        if item is namespace:
            yield from namespace.values()
        elif item is not type(thing):
            yield item


def namespace_of(thing: Any) -> dict[str, Any]:
    """An instance's own attributes, which is an empty dict if it cannot have any."""
    try:
        namespace: dict[str, Any] = object.__getattribute__(thing, "__dict__")
    except AttributeError:
        return {}
    return namespace


def _without_values(things: list[Any]) -> list[Any]:
    kinds = list(map(type, things))
    wanted = {cls for cls in set(kinds) if not is_value_class(cls)}
    return list(compress(things, map(wanted.__contains__, kinds))) if wanted else []


def within(things: Iterable[Any]) -> dict[int, Any]:
    """These objects and all the data inside them, by their ids."""
    found: dict[int, Any] = {}
    level = list(things)
    while level := [each for each in level if id(each) not in found]:
        found.update(zip(map(id, level), level, strict=True))
        closed = {cls for cls in set(map(type, level)) if _is_closed(cls)}
        level = items_of([each for each in level if type(each) not in closed])
    return found


def _is_closed(cls: type) -> bool:
    """A logger or a socket leads to much of the process, and to none of the job's data."""
    is_container = cls.__module__ in ("builtins", "collections", "types") and cls is not CellType
    return issubclass(cls, CODE) or is_opaque(cls) or (is_library(cls) and not is_container)


def classes_within(things: Iterable[Any]) -> set[type]:
    return set(map(type, within(things).values()))
