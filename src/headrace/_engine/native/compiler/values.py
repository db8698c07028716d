"""What the compiler knows of a Python value at one point of a function."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from datetime import date, datetime, time, timedelta, timezone
from typing import Any

from headrace._engine.effects.classes import is_library
from headrace._engine.native.backend.ir import Word
from headrace._engine.native.library.objects import ABSENT
from headrace._engine.native.types import Kind, Type

_IMMUTABLE = {int, float, bool, str, bytes, type(None), range, re.Pattern, re.RegexFlag}
_IMMUTABLE |= {date, datetime, time, timedelta, timezone}


def is_immutable(thing: Any) -> bool:
    """Whether it cannot change, and only Python's own code decides how it behaves."""
    if type(thing) in (tuple, frozenset):
        return all(map(is_immutable, thing))
    if type(thing) in (datetime, time):
        return is_library(type(thing.tzinfo))
    return type(thing) in _IMMUTABLE


class NotCompilable(Exception):
    """This path is left to the interpreter. The argument completes "the line …"."""


class Mismatch(NotCompilable):
    """The line is in the subset, but not for a value of this type."""


class Dead(Exception):
    """This path has ended, or has been handed to whoever collects such paths."""


class Value:
    __slots__ = ()


class Known(Value):
    """The same object for every record."""

    __slots__ = ("thing",)

    def __init__(self, thing: object) -> None:
        self.thing = thing

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Known):
            return False
        ours, theirs = self.thing, other.thing
        is_exact = type(ours) is type(theirs) and type(ours) in (int, str, bytes)
        return ours is theirs or (is_exact and ours == theirs)

    def __hash__(self) -> int:
        return hash(type(self.thing))


NONE, NOTHING, NO, YES = map(Known, (None, ABSENT, False, True))
ZERO, ONE, MINUS_ONE, NO_TEXT, NO_ITEMS = map(Known, (0, 1, -1, "", ()))


@dataclass(frozen=True)
class Scalar(Value):
    """An atom, or the contents of a list whose length varies."""

    type_: Type
    words: tuple[Word, ...]


@dataclass(frozen=True)
class Items(Value):
    """A tuple, or the contents of a mutable struct."""

    kind: Kind
    items: tuple[Value, ...]


@dataclass(frozen=True)
class Ref(Value):
    """A mutable object. It exists only in the compiler, which keeps its contents for each path."""

    number: int


@dataclass(frozen=True)
class Choice(Value):
    """One of several, as the tag says."""

    tag: Word
    options: tuple[Value, ...]


@dataclass(frozen=True)
class Unusable(Value):
    """Harmless until it is read."""

    reason: str


Consumer = Callable[[Value], object]


@dataclass(frozen=True)
class Lazy(Value):
    """An iterable that has no memory: `run` writes the consumer's code wherever an item arises."""

    cls: type
    run: Callable[[Consumer], object]
    mapping: Value | None = None
    """The dict of which it is a view, if it is one."""


@dataclass(frozen=True)
class Invocable(Value):
    """A function that is no constant, such as a lambda or a bound method. `call` writes a call."""

    call: Callable[[list[Value], dict[str, Value]], Value]
    receiver: Value | None = None
    name: str | None = None
    """These two are for a built-in method, which Python can call if `call` fails."""


@dataclass(frozen=True)
class Inherited(Value):
    """What `super()` returns."""

    instance: Value
    bases: tuple[type, ...]


@dataclass(frozen=True)
class Local(Value):
    """An immutable object that has no type, such as an exception or a tuple whose length varies.

    `contents` stands for it in the few operations that know its class. It cannot be stored or
    emitted, and cannot differ between two paths that join.
    """

    cls: type
    contents: Value
