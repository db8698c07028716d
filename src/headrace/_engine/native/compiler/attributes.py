"""Reading and setting attributes, by Python's rules for instances, classes and modules."""

import inspect
from enum import Enum
from functools import partial
from types import FunctionType, MemberDescriptorType, MethodType, ModuleType
from typing import Any

from headrace._engine.core.durations import Duration, Time
from headrace._engine.core.functions import Function
from headrace._engine.core.process_functions import OutputTag
from headrace._engine.core.row import Row
from headrace._engine.native import shapes
from headrace._engine.native.compiler import calls, registry
from headrace._engine.native.compiler.assumptions import UNSET
from headrace._engine.native.compiler.context import Compiler
from headrace._engine.native.compiler.source import is_generated
from headrace._engine.native.compiler.survey import is_library
from headrace._engine.native.compiler.values import (
    NONE,
    Choice,
    Inherited,
    Invocable,
    Items,
    Known,
    Outside,
    Ref,
    Value,
    is_immutable,
)
from headrace._engine.native.shapes import Kind
from headrace._engine.windows.window import Window

_CONSTANT_CLASSES = Function, Duration, Time, Window, OutputTag, Enum, type, ModuleType


def refuse_engine_object(thing: object, name: str) -> None:
    """Those of the engine change from record to record, so only `Compiler.engine` may speak."""
    cls = type(thing)
    if cls.__module__.startswith("headrace.") and not isinstance(thing, _CONSTANT_CLASSES):
        public = next((b for b in cls.__mro__ if "._engine" not in b.__module__), cls)
        owner = "a state" if public.__name__.endswith("State") else "the engine"
        raise Outside(f"uses {name}() of {owner} ({public.__name__}) in a way that is not compiled")


def load(c: Compiler, owner: Value, name: str) -> Value:
    calls.load_handlers()
    if not isinstance(c.narrowed(owner), Choice):
        return _load(c, c.narrowed(owner), name)
    edges = c.run_all(c.cases(owner), lambda each: _load(c, each, name))
    if len(edges) < 2 or not all(isinstance(edge.value, Invocable) for edge in edges):
        return c.join(edges)

    # Methods cannot be joined, so the call looks again at what the owner is.
    def write(given: list[Value], named: dict[str, Value]) -> Value:
        return c.split(owner, lambda each: calls.call(c, _load(c, each, name), given, named))

    c.join([edge._replace(value=NONE) for edge in edges])
    return Invocable(write)


def _load(c: Compiler, owner: Value, name: str) -> Value:
    if isinstance(owner, Inherited):
        return _inherited(c, owner, name)
    cls = c.class_of(owner)
    if write := c.engine_method(owner, name):
        return Invocable(lambda given, named: _call_engine(c, write, given, named))
    # A named tuple has a tuple's methods, unless it has its own.
    is_inherited = issubclass(cls, tuple) and is_generated(getattr(cls, name, None))
    is_field = name in getattr(cls, "_fields", ()) if issubclass(cls, tuple) else False
    builtin = registry.METHODS.get((tuple if is_inherited else cls, name))
    if builtin and hasattr(cls, name) and not is_field:
        write_call = partial(calls.call_builtin, c, builtin, real=getattr(cls, name))
        return Invocable(lambda given, named: write_call([owner, *given], named))
    if cls is not Row and isinstance(owner, Known):
        return _of_constant(c, owner.thing, name)
    if read := registry.ATTRIBUTES.get((cls, name)):
        return read(c, owner) or NONE
    contents = c.view(owner)
    if isinstance(contents, Items) and (is_field or not is_library(cls)):
        names = contents.kind.names or ()
        if cls is Row:
            if hasattr(Row, name) or name.startswith("_"):
                raise Outside(f"uses Row.{name}")
            if name not in names:
                c.fail(AttributeError)
            return contents.items[names.index(name)]
        if name in names and not isinstance(_static_member(cls, name), property):
            return contents.items[names.index(name)]
        member = _member(c, cls, name)
        if member is UNSET or isinstance(member, MemberDescriptorType):
            c.fail(AttributeError)
        return _bound(c, member, owner, cls, name)
    if not hasattr(cls, name) and cls in (*shapes.ATOMS, list, dict, tuple):
        c.fail(AttributeError)
    raise Outside(f"uses {c.name_of(owner)}.{name}")


def _call_engine(
    c: Compiler, write: registry.Write, given: list[Value], named: dict[str, Value]
) -> Value:
    try:
        inspect.signature(write).bind(*given, **named)
    except TypeError:
        c.give_up("calls a method with the wrong arguments")
    return write(*given, **named) or NONE


def _static_member(cls: type, name: str) -> Any:
    """For a field, which hides whatever value anyone may assign to the class."""
    return next((vars(base)[name] for base in cls.__mro__ if name in vars(base)), UNSET)


def _member(c: Compiler, cls: type, name: str) -> Any:
    return _first_member(c, cls.__mro__, name)


def _first_member(c: Compiler, bases: tuple[type, ...], name: str) -> Any:
    for base in bases:
        namespace = vars(base)
        member = (
            namespace.get(name, UNSET)
            if is_library(base)
            else c.assumptions.entry(base, namespace, name)
        )
        if member is not UNSET:
            return member
    return UNSET


def _bound(c: Compiler, member: Any, instance: Value | None, cls: type, name: str) -> Value:
    """What a class's member is when it is read through an instance, or through the class."""
    if isinstance(member, (staticmethod, classmethod)):
        return Known(member.__get__(None, cls))
    if not hasattr(type(member), "__get__") or (
        instance is None and isinstance(member, FunctionType)
    ):
        return Known(member)
    if isinstance(member, FunctionType) and instance:
        if isinstance(instance, Known):
            return Known(MethodType(member, instance.thing))
        return Invocable(
            lambda given, named: calls.call(c, Known(member), [instance, *given], named)
        )
    if type(member) is property and instance:
        return c.call(Known(member.fget), instance)
    raise Outside(f"uses {cls.__name__}.{name}")


def _of_constant(c: Compiler, thing: Any, name: str) -> Value:
    cls = type(thing)
    refuse_engine_object(thing, name)
    if isinstance(thing, ModuleType):
        if (found := c.assumptions.entry(thing, vars(thing), name)) is not UNSET:
            return Known(found)
    elif isinstance(thing, type):
        is_fixed = is_library(thing) or issubclass(thing, Enum) or name == "__name__"
        if is_fixed and hasattr(thing, name):
            return Known(getattr(thing, name))
        if (member := _member(c, thing, name)) is not UNSET:
            return _bound(c, member, None, thing, name)
    elif thing is None and not hasattr(None, name):
        c.fail(AttributeError)
    elif is_immutable(thing) or (isinstance(thing, Enum) and name in ("name", "value")):
        if hasattr(thing, name):
            return Known(getattr(thing, name))
    elif shapes.is_named_tuple(cls) and name in cls._fields:
        return Known(getattr(thing, name))
    elif cls.__getattribute__ is object.__getattribute__ or cls.__name__ == "SimpleNamespace":  # type: ignore[comparison-overlap]
        member = _member(c, cls, name)
        if isinstance(member, MemberDescriptorType):
            member = c.assumptions.slot(thing, name)
            if member is not UNSET:
                return Known(member)
        has_own = cls.__dictoffset__ and not hasattr(type(member), "__set__")
        if has_own and (own := c.assumptions.entry(thing, vars(thing), name)) is not UNSET:
            return Known(own)
        if member is not UNSET:
            return _bound(c, member, Known(thing), cls, name)
    raise Outside(f"uses {getattr(thing, '__name__', cls.__name__)}.{name}")


@registry.function(super)
def _super(c: Compiler, /) -> Value:
    frame = c.frame
    assert frame
    code, cells = frame.function.__code__, frame.function.__closure__ or ()
    if frame.parent or "__class__" not in code.co_freevars or not code.co_argcount:
        raise Outside("calls super() outside a method's own body")
    own = c.assumptions.cell(cells[code.co_freevars.index("__class__")], "__class__")
    instance = c.narrowed(c.env.places[frame, code.co_varnames[0]])
    if own not in (bases := c.class_of(instance).__mro__):
        raise Outside("calls super() on a class")
    return Inherited(instance, bases[bases.index(own) + 1 :])


def _inherited(c: Compiler, proxy: Inherited, name: str) -> Value:
    member = _first_member(c, proxy.bases, name)
    if member is object.__init__:
        return Invocable(lambda given, named: c.fail(TypeError) if given or named else NONE)
    if member is UNSET or is_generated(member):
        raise Outside(f"uses super().{name}")
    return _bound(c, member, proxy.instance, c.class_of(proxy.instance), name)


def store(c: Compiler, owner: Value, name: str, value: Value) -> None:
    def write(each: Value) -> None:
        cls = c.class_of(each)
        if not isinstance(each, Ref):
            raise Outside(f"assigns the attribute {name} of an object that outlives the call")
        if not shapes.is_plain_class(cls) or cls.__setattr__ is not object.__setattr__:  # type: ignore[comparison-overlap]
            raise Outside(f"assigns an attribute of a {cls.__name__}")
        put(c, each, name, value)

    c.split(owner, write)


def put(c: Compiler, instance: Value, name: str, value: Value) -> None:
    contents = c.view(instance)
    assert isinstance(contents, Items)
    cls = contents.kind.cls
    member, slots = _static_member(cls, name), shapes.slots_of(cls)
    is_stored = name in slots or (cls.__dictoffset__ and not hasattr(type(member), "__set__"))
    if not is_stored:
        raise Outside(f"assigns {cls.__name__}.{name}, which is no plain attribute")
    fields = dict(zip(contents.kind.names or (), contents.items, strict=True)) | {name: value}
    names = tuple(sorted(fields, key=slots.index) if slots else fields)
    c.mutate(instance, Items(Kind(cls, names), tuple(fields[each] for each in names)))
