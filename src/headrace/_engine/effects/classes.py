"""Looking into classes and their instances as CPython does, without running any of their code."""

import ast
import sys
from collections import namedtuple
from collections.abc import Iterable, Iterator
from types import FunctionType, GetSetDescriptorType, MemberDescriptorType, ModuleType
from typing import Any

UNSET: Any = object()

FIELD_GETTER: Any = type(vars(namedtuple("Pair", "first"))["first"])
FIELD_DESCRIPTORS = FIELD_GETTER, GetSetDescriptorType, MemberDescriptorType
"""These only read and write what an instance holds."""

OPERATOR_NAMES: dict[type, str] = {
    ast.Add: "add",
    ast.Sub: "sub",
    ast.Mult: "mul",
    ast.Div: "truediv",
    ast.FloorDiv: "floordiv",
    ast.Mod: "mod",
    ast.Pow: "pow",
    ast.LShift: "lshift",
    ast.RShift: "rshift",
    ast.BitAnd: "and",
    ast.BitOr: "or",
    ast.BitXor: "xor",
    ast.MatMult: "matmul",
}
"""The stem of each binary operator's special methods, as in `__add__` and `__radd__`."""

_COMPILED_PARTS = "headrace._engine.steps.", "headrace._sql."
_WRITERS = "/dataclasses.py", "/collections/__init__.py", "/reprlib.py"


def look_up(bases: Iterable[type], name: str) -> tuple[Any, type]:
    """The first member of that name along a method resolution order, and the class that has it."""
    for base in bases:
        if name in vars(base):
            return vars(base)[name], base
    return UNSET, object


def member_of(cls: type, name: str) -> Any:
    """Unlike `getattr`, this neither binds the member nor falls back on the metaclass."""
    return look_up(cls.__mro__, name)[0]


def is_descriptor(member: Any) -> bool:
    return member_of(type(member), "__get__") is not UNSET


def is_data_descriptor(member: Any) -> bool:
    """Whether the member comes before an instance's own attribute of the same name."""
    return any(member_of(type(member), name) is not UNSET for name in ("__set__", "__delete__"))


def is_special(name: str) -> bool:
    return name.startswith("__") and name.endswith("__")


def package_of(thing: Any) -> str:
    """The top-level package that defines a module, a class, a function or an instance's class."""
    cls = type(thing)
    if cls is FunctionType:  # `functools.wraps` overwrites `__module__`
        name = thing.__globals__.get("__name__") or thing.__module__
    elif issubclass(cls, ModuleType):
        name = vars(thing).get("__name__")
    else:
        name = (thing if issubclass(cls, type) else cls).__module__
    # The ready-made steps and SQL's functions are read and compiled like the job's own code.
    return (
        _COMPILED_PARTS[0] if str(name).startswith(_COMPILED_PARTS) else str(name).partition(".")[0]
    )


def is_library(thing: Any) -> bool:
    """Whether it is part of Python's standard library."""
    return package_of(thing) in sys.stdlib_module_names


def is_engine(thing: Any) -> bool:
    return package_of(thing) == "headrace"


def is_generated(member: Any) -> bool:
    """Whether `dataclasses` or `namedtuple` wrote the method."""
    function = member.__func__ if type(member) in (staticmethod, classmethod) else member
    if type(function) is not FunctionType:
        return False
    code = function.__code__
    if code.co_filename == "<string>":  # which is also the name of any text that is given to exec
        return code.co_qualname.startswith("__create_fn__.") or "_tuple_new" in code.co_names
    is_wrapper = "__wrapped__" in vars(function)
    return code.co_filename.endswith(_WRITERS) and (
        not is_wrapper or is_generated(vars(function)["__wrapped__"])
    )


def own_members(cls: type) -> Iterator[tuple[str, Any]]:
    """The members that the job's own classes among its bases give it, the nearest first."""
    for base in cls.__mro__:
        if not (is_library(base) or is_engine(base)):
            yield from vars(base).items()


def compares_by_identity(cls: type) -> bool:
    return member_of(cls, "__eq__") is object.__eq__
