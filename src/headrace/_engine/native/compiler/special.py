"""The one look-up of a class's members, through which every operation on a user's object goes.

CPython finds an operator's method along the class's method resolution order, and so does the
compiler. The search ends in one of three ways. A Python function of the user's is compiled like any
other. A method of a built-in class leaves the operation to the handler for that class. Anything
else ends the path, and the interpreter makes the call. No handler may take a value for one of its
base class without asking here.
"""

import functools
from abc import ABCMeta, get_cache_token
from collections import deque
from collections.abc import Callable, Iterable, Sequence
from enum import Enum, EnumType
from types import FunctionType, MethodDescriptorType, WrapperDescriptorType
from typing import Any

from headrace._engine.effects.classes import (
    UNSET,
    is_engine,
    is_generated,
    is_library,
    look_up,
)
from headrace._engine.native.compiler import calls, deques
from headrace._engine.native.compiler.context import Compiler
from headrace._engine.native.compiler.paths import Edge
from headrace._engine.native.compiler.values import Known, NotCompilable, Ref, Value

Provider = FunctionType | type | None

NOT_IMPLEMENTED = Known(NotImplemented)
_TEXT_METHODS = "__format__", "__repr__", "__str__"
_AS_A_LIST = "__len__", "__getitem__", "__contains__"
EXACT: dict[Provider, Callable[[Any], Any]] = {
    str: str.__str__,
    int: int.__int__,
    float: float.__float__,
    bytes: bytes.__bytes__,
}
# What `total_ordering` adds to a class is plain Python that calls the user's own comparison.
DERIVED_ORDERS = frozenset(each for name, each in vars(functools).items() if "_from_" in name)


def find(c: Compiler, bases: Iterable[type], name: str) -> tuple[Any, type]:
    """A member and the class that has it. The code is compiled anew if a class changes."""
    for base in bases:
        namespace = vars(base)
        is_fixed = is_library(base) or is_engine(base)
        member = (
            namespace.get(name, UNSET) if is_fixed else c.assumptions.entry(base, namespace, name)
        )
        if member is not UNSET:
            return member, base
    return UNSET, object


def provider(c: Compiler, value: Value, name: str) -> Provider:
    """The function to compile for a special method, or the class whose built-in method it is.

    That is the value's own class for a method that `dataclasses` wrote, and None if there is none.
    """
    cls = c.class_of(value)
    member, owner = find(c, cls.__mro__, name)
    if member is UNSET:
        return None
    if is_library(owner) or is_engine(owner) or is_generated(member):
        return None if member is None else owner
    if type(member) is FunctionType and (not is_library(member) or member in DERIVED_ORDERS):
        return member
    # `enum` copies these into each class that it makes.
    if issubclass(cls, Enum) and member is look_up(Enum.__mro__, name)[0]:
        return Enum
    is_builtin = type(member) in (WrapperDescriptorType, MethodDescriptorType)
    if (
        is_builtin
        and member.__name__ == name in _TEXT_METHODS
        and member.__objclass__ in cls.__mro__
    ):
        base: type = member.__objclass__
        return base
    raise NotCompilable(f"uses {cls.__name__}.{name}, which is no plain method")


def method(c: Compiler, value: Value, name: str) -> FunctionType | None:
    """The user's own special method, if the class has one."""
    found = provider(c, value, name)
    return found if isinstance(found, FunctionType) else None


def call(c: Compiler, value: Value, name: str, *arguments: Value) -> Value | None:
    """The result of the user's own special method, or None if the class has no such method."""
    function = method(c, value, name)
    return c.call(Known(function), value, *arguments) if function else None


def call_for(cls: type, c: Compiler, value: Value, name: str, *arguments: Value) -> Value | None:
    """As `call`, for a method that must return an instance of exactly this class."""

    def checked(each: Value) -> Value:
        if c.class_of(each) is not cls:
            raise NotCompilable(f"has a {name} that returns a {c.name_of(each)}")
        return each

    result = call(c, value, name, *arguments)
    return result and c.split(result, checked)


def plain(c: Compiler, value: Value, name: str) -> Value:
    """The number or the text that a member of an enum is, if it has that class's method.

    Likewise, a deque leaves its length and its items to the list that it holds.
    """
    if name in _AS_A_LIST and isinstance(value, Ref) and c.class_of(value) is deque:
        return deques.parts(c, value)[0]
    if not (isinstance(value, Known) and issubclass(type(value.thing), Enum)):
        return value
    base = provider(c, value, name)
    return exactly(value, base) if base in EXACT else value


def exactly(value: Value, base: Provider) -> Value:
    """A constant of a subclass of one of the `EXACT` classes, as that class's methods see it."""
    return Known(EXACT[base](value.thing)) if isinstance(value, Known) else value


def call_paths(c: Compiler, function: FunctionType, *arguments: Value) -> list[Edge]:
    """Each way in which an operator's method returns, since NotImplemented has no type."""
    return calls.call_paths(c, Known(function), list(arguments), {})


def first_implemented(
    c: Compiler, attempts: Sequence[Callable[[], list[Edge]]], otherwise: Callable[[], Value]
) -> Value:
    """The result of the first of an operator's methods that does not return NotImplemented."""
    if not attempts:
        return otherwise()
    edges = attempts[0]()
    declined = [edge for edge in edges if edge.value == NOT_IMPLEMENTED]
    answered = [edge for edge in edges if edge.value != NOT_IMPLEMENTED]
    later = c.together(declined, lambda: first_implemented(c, attempts[1:], otherwise))
    return c.join(answered + later)


def is_instance(c: Compiler, value: Value, wanted: Any) -> bool:
    """What `isinstance` says, where no code of the user's has a part in it."""
    cls = c.nominal_class(value)
    is_usual = type(wanted) in (type, EnumType) or (
        type(wanted) is ABCMeta and _has_no_hook(wanted)
    )
    if not is_usual or not is_library(look_up(cls.__mro__, "__class__")[1]):
        raise NotCompilable("asks isinstance in a way that is not compiled")
    if type(wanted) is ABCMeta:
        c.assumptions.unchanged(get_cache_token)  # which rises when a class is registered
    return issubclass(cls, wanted)


def _has_no_hook(cls: type) -> bool:
    """An abstract class also asks its subclasses."""
    is_own = not is_library(look_up(cls.__mro__, "__subclasshook__")[1])
    return not is_own and (is_library(cls) or all(map(_has_no_hook, cls.__subclasses__())))


def refuse(c: Compiler, value: Value, *names: str) -> None:
    """Refuse an operation if it would call the user's method of one of these names."""
    for name in names:
        if method(c, value, name):
            raise NotCompilable(f"calls {c.name_of(value)}.{name} in a way that is not compiled")
