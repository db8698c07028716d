"""Reading and setting attributes, by Python's rules for instances, classes and modules.

A data descriptor of the class comes first, then the instance's own attribute, and then any other
member of the class.
"""

import inspect
from enum import Enum, EnumType
from functools import partial
from types import (
    FunctionType,
    GetSetDescriptorType,
    MemberDescriptorType,
    MethodDescriptorType,
    MethodType,
    ModuleType,
    SimpleNamespace,
)
from typing import Any

from headrace._engine.core.durations import Duration, Time
from headrace._engine.core.functions import Function
from headrace._engine.core.process_functions import OutputTag
from headrace._engine.core.row import Row
from headrace._engine.core.windows import Window
from headrace._engine.effects.classes import (
    FIELD_GETTER,
    UNSET,
    is_data_descriptor,
    is_descriptor,
    is_engine,
    is_generated,
    is_library,
    member_of,
)
from headrace._engine.effects.nodes import namespace_of
from headrace._engine.native import types
from headrace._engine.native.compiler import calls, iteration, registry, special
from headrace._engine.native.compiler.context import Compiler
from headrace._engine.native.compiler.values import (
    NONE,
    Choice,
    Inherited,
    Invocable,
    Items,
    Known,
    Local,
    NotCompilable,
    Ref,
    Value,
    is_immutable,
)
from headrace._engine.native.types import Kind

_CONSTANT_CLASSES = Function, Duration, Time, Window, OutputTag, Enum, type, ModuleType
_PLAIN_LOOK_UPS = object, SimpleNamespace, tuple, list, dict, str, int, float, bytes
# These can return the very text that they are called on, even if it is a member of an enum.
_MAY_GIVE_SELF = "format", "format_map", "partition", "rpartition"
_ENUM_FIELDS = {id(vars(Enum)[name]): f"_{name}_" for name in ("name", "value")}


def refuse_engine_object(thing: object, name: str) -> None:
    """Refuse an object of the engine, since those change from record to record.

    Compiled code may use one only through the methods in `Compiler.engine`.
    """
    cls = type(thing)
    if is_engine(cls) and not issubclass(cls, _CONSTANT_CLASSES):
        public = next((b for b in cls.__mro__ if "._engine" not in b.__module__), cls)
        owner = "a state" if public.__name__.endswith("State") else "the engine"
        raise NotCompilable(
            f"uses {name}() of {owner} ({public.__name__}) in a way that is not compiled"
        )


def load(c: Compiler, owner: Value, name: str) -> Value:
    calls.load_handlers()
    if not isinstance(c.narrowed(owner), Choice):
        return _load(c, c.narrowed(owner), name)
    edges = c.run_all(c.cases(owner), lambda each: _load(c, each, name))
    if len(edges) < 2 or not all(_is_method(edge.value) for edge in edges):
        return c.join(edges)

    # Methods cannot be joined, so the call looks again at what the owner is.
    def write(given: list[Value], named: dict[str, Value]) -> Value:
        return c.split(owner, lambda each: calls.call(c, _load(c, each, name), given, named))

    c.join([edge._replace(value=NONE) for edge in edges])
    return Invocable(write)


def _is_method(value: Value) -> bool:
    return isinstance(value, Invocable) or type(getattr(value, "thing", None)) is MethodType


def _load(c: Compiler, owner: Value, name: str) -> Value:
    if isinstance(owner, Inherited):
        return _inherited(c, owner, name)
    if write := c.engine_method(owner, name):
        return Invocable(lambda given, named: _call_engine(c, write, given, named))
    cls = c.class_of(owner)
    if (cls, name) in registry.METHODS and hasattr(cls, name):
        return _builtin_method(c, owner, cls, name)
    if cls is not Row and isinstance(owner, Known):
        return _of_constant(c, owner, name)
    if read := registry.ATTRIBUTES.get((cls, name)):
        return read(c, owner) or NONE
    contents = c.view(owner)
    if (
        isinstance(contents, Local)
        and isinstance(own := contents.contents, Items)
        and cls is SimpleNamespace
        and name in (names := own.kind.names or ())
    ):
        return own.items[names.index(name)]
    if isinstance(contents, Items) and cls is Row:
        if hasattr(Row, name) or name.startswith("_"):
            raise NotCompilable(f"uses Row.{name}")
        if name not in (names := contents.kind.names or ()):
            c.fail(AttributeError)
        return contents.items[names.index(name)]
    if isinstance(contents, Items) and (types.is_named_tuple(cls) or not is_library(cls)):
        fields = zip(contents.kind.names or (), contents.items, strict=True)
        return _of_instance(c, owner, name, dict(fields))
    if not hasattr(cls, name) and cls in (*types.ATOMS, list, dict, tuple):
        c.fail(AttributeError)
    raise NotCompilable(f"uses {c.name_of(owner)}.{name}")


def _builtin_method(c: Compiler, owner: Value, cls: type, name: str) -> Value:
    real = getattr(c.class_of(owner), name)
    write = partial(calls.call_builtin, c, registry.METHODS[cls, name], real=real)
    return Invocable(lambda given, named: write([owner, *given], named), owner, name)


def _call_engine(
    c: Compiler, write: registry.Write, given: list[Value], named: dict[str, Value]
) -> Value:
    try:
        inspect.signature(write).bind(*given, **named)
    except TypeError:
        c.give_up("calls a method with the wrong arguments")
    return write(*given, **named) or NONE


def _of_instance(c: Compiler, owner: Value, name: str, fields: dict[str, Value]) -> Value:
    """Load an attribute of an object that the call has made, or that comes from a row."""
    cls = c.class_of(owner)
    member = member_of(cls, name)
    is_stored = type(member) is MemberDescriptorType or not is_data_descriptor(member)
    if name in fields and is_stored and not issubclass(cls, tuple):
        return fields[name]  # which hides whatever plain value anyone may assign to the class
    member = special.find(c, cls.__mro__, name)[0]
    if member is UNSET or type(member) is MemberDescriptorType:
        c.fail(AttributeError)
    return _bound(c, member, owner, cls, name)


def _bound(c: Compiler, member: Any, instance: Value | None, cls: type, name: str) -> Value:
    """What a class's member is when it is read through an instance, or through the class."""
    kind = type(member)
    if not is_descriptor(member) or (instance is None and kind is FunctionType):
        return Known(member)
    if kind in (staticmethod, classmethod) and type(member.__func__) is FunctionType:
        return Known(member.__get__(None, cls))
    if getter := special.method(c, Known(member), "__get__"):
        return c.call(Known(getter), Known(member), instance or NONE, Known(cls))
    if instance is None:
        raise NotCompilable(f"uses {cls.__name__}.{name}")
    is_tuples = kind is MethodDescriptorType and member.__objclass__ is tuple
    if (is_tuples or is_generated(member)) and (tuple, name) in registry.METHODS:
        if iteration.is_sequence(cls) and getattr(member, "__name__", None) == name:
            return _builtin_method(c, instance, tuple, name)
    elif kind is FunctionType:
        if isinstance(instance, Known):
            return Known(MethodType(member, instance.thing))
        return Invocable(
            lambda given, named: calls.call(c, Known(member), [instance, *given], named)
        )
    elif kind is property:
        return c.call(Known(member.fget), instance)
    elif kind is FIELD_GETTER and isinstance(contents := c.view(instance), Items):
        if (index := member.__reduce__()[1][0]) < len(contents.items):
            return contents.items[int(index)]
    elif kind is MethodDescriptorType and member.__name__ == name and name not in _MAY_GIVE_SELF:
        plain = special.plain(c, instance, name)
        if plain is not instance:
            return load(c, plain, name)
    raise NotCompilable(f"uses {cls.__name__}.{name}")


def _of_constant(c: Compiler, owner: Known, name: str) -> Value:
    thing: Any = owner.thing
    cls = type(thing)
    refuse_engine_object(thing, name)
    if cls is ModuleType:
        if (found := c.assumptions.entry(vars(thing), vars(thing), name)) is not UNSET:
            return Known(found)
    elif thing is None and not hasattr(None, name):
        c.fail(AttributeError)
    elif is_immutable(thing):
        if hasattr(thing, name):
            return Known(getattr(thing, name))
    elif issubclass(cls, type):
        return _of_class(c, thing, name)
    elif special.provider(c, owner, "__getattribute__") in _PLAIN_LOOK_UPS:
        member = special.find(c, cls.__mro__, name)[0]
        if id(member) in _ENUM_FIELDS:
            name = _ENUM_FIELDS[id(member)]
        elif type(member) is MemberDescriptorType:
            if (found := c.assumptions.slot(thing, name)) is not UNSET:
                return Known(found)
        elif is_descriptor(member) and type(member) is not FunctionType:
            special.refuse(c, owner, "__getattr__")  # which an AttributeError would lead to
        is_own = cls.__dictoffset__ and (
            id(member) in _ENUM_FIELDS or not is_data_descriptor(member)
        )
        if is_own and (own := c.assumptions.entry(thing, namespace_of(thing), name)) is not UNSET:
            return Known(own)
        if member is not UNSET:
            return _bound(c, member, owner, cls, name)
    raise NotCompilable(f"uses {thing.__name__ if cls is ModuleType else cls.__name__}.{name}")


def _of_class(c: Compiler, cls: type, name: str) -> Value:
    """The metaclass stands to a class as the class does to an instance."""
    if is_library(cls) and hasattr(cls, name):
        return Known(getattr(cls, name))
    if special.provider(c, Known(cls), "__getattribute__") is type:
        inherited, base = special.find(c, type(cls).__mro__, name)
        if type(inherited) is GetSetDescriptorType and name in ("__name__", "__qualname__"):
            return Known(getattr(cls, name))
        if isinstance(cls, EnumType) and inherited is UNSET and name in cls._member_map_:
            return Known(cls._member_map_[name])
        member = special.find(c, cls.__mro__, name)[0]
        if member is not UNSET and not is_data_descriptor(inherited):
            return _bound(c, member, None, cls, name)
        if inherited is not UNSET and not is_library(base):
            special.refuse(c, Known(cls), "__getattr__")
            return _bound(c, inherited, Known(cls), type(cls), name)
    raise NotCompilable(f"uses {cls.__name__}.{name}")


@registry.function(super)
def _super(c: Compiler, /) -> Value:
    frame = c.frame
    assert frame
    code, cells = frame.function.__code__, frame.function.__closure__ or ()
    if frame.parent or "__class__" not in code.co_freevars or not code.co_argcount:
        raise NotCompilable("calls super() outside a method's own body")
    own = c.assumptions.cell(cells[code.co_freevars.index("__class__")], "__class__")
    instance = c.narrowed(c.env.places[frame, code.co_varnames[0]])
    if own not in (bases := c.class_of(instance).__mro__):
        raise NotCompilable("calls super() on a class")
    return Inherited(instance, bases[bases.index(own) + 1 :])


def _inherited(c: Compiler, proxy: Inherited, name: str) -> Value:
    member = special.find(c, proxy.bases, name)[0]
    if member is object.__init__:
        return Invocable(lambda given, named: c.fail(TypeError) if given or named else NONE)
    if member is UNSET or is_generated(member) or type(member) is MethodDescriptorType:
        raise NotCompilable(f"uses super().{name}")
    return _bound(c, member, proxy.instance, c.class_of(proxy.instance), name)


def store(c: Compiler, owner: Value, name: str, value: Value) -> None:
    def write(each: Value) -> None:
        cls = c.class_of(each)
        if not isinstance(each, Ref):
            raise NotCompilable(f"assigns the attribute {name} of an object that outlives the call")
        if not types.is_plain_class(cls) or special.provider(c, each, "__setattr__") is not object:
            raise NotCompilable(f"assigns an attribute of a {cls.__name__}")
        put(c, each, name, value)

    c.split(owner, write)


def put(c: Compiler, instance: Value, name: str, value: Value) -> None:
    """Set an attribute as `object.__setattr__` does."""
    contents = c.view(instance)
    assert isinstance(contents, Items)
    cls = contents.kind.cls
    member, slots = member_of(cls, name), types.slots_of(cls)
    if name not in slots and is_data_descriptor(member):
        member = special.find(c, cls.__mro__, name)[0]
        if type(member) is property and member.fset:
            c.call(Known(member.fset), instance, value)
            return
        if special.call(c, Known(member), "__set__", instance, value):
            return
    if name not in slots and (is_data_descriptor(member) or not cls.__dictoffset__):
        raise NotCompilable(f"assigns {cls.__name__}.{name}, which is no plain attribute")
    fields = dict(zip(contents.kind.names or (), contents.items, strict=True)) | {name: value}
    names = tuple(sorted(fields, key=slots.index) if slots else fields)
    c.mutate(instance, Items(Kind(cls, names), tuple(fields[each] for each in names)))
