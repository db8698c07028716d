"""Copies a script's classes for its workers.

A class statement is not run again. Each copy starts as an empty class with the same bases, slots
and metaclass, and then gets the attributes that the original has. So the script's own metaclasses,
decorators and `__init_subclass__` hooks run once, and what they did is copied.

Loading an instance can call its class's methods, as when it is put in a set. The table therefore
makes all classes first, then gives them the methods that loading needs, and their data last.
"""

import copyreg
import io
import re
import sys
from abc import ABCMeta
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, suppress
from enum import Enum
from itertools import chain
from types import FunctionType, GetSetDescriptorType, MemberDescriptorType, ModuleType, new_class
from typing import Any

from headrace._engine.state.copying import ATOMS
from headrace._engine.state.definitions import (
    CACHED_FUNCTION,
    PROTOCOL,
    Call,
    DefinitionPickler,
    attributes_of,
    with_attributes,
)
from headrace._engine.state.importing import extension_name, is_importable, is_made_in_python

_LOADING_NEEDS = {"__new__", "__hash__", "__eq__", "__setstate__", "__setattr__"}
_TYPING_NEEDS = {"__parameters__", "__class_getitem__"}
_MADE_WITH_THE_CLASS = {"__dict__", "__module__", "__slots__", "_abc_impl"}
_MADE_WITH_THE_CLASS |= {"__msgspec_cache__"}  # which msgspec makes again when it needs it
_CODE = type, FunctionType, ModuleType, CACHED_FUNCTION


def is_scripts(kind: type) -> bool:
    """Whether a worker can get this class only as a copy."""
    return is_made_in_python(kind) and not is_importable(kind) and not extension_name(kind)


class _Discarded:
    def write(self, data: bytes) -> None:
        pass


class _Finished:
    """Follows a class's attributes, so the finder meets it when it has been through them."""

    def __init__(self, kind: type) -> None:
        self.kind = kind


class ClassFinder(DefinitionPickler):
    """Goes through a value as pickling would, to find the script's classes that it reaches."""

    def __init__(self, known: Iterable[type]) -> None:
        super().__init__(_Discarded())
        self._known = set(known)
        self._depth = 0
        self.found: list[type] = []
        """In the order in which they were met."""
        self.finished: list[type] = []
        """Each after those that it needs, unless they need each other."""
        self.data: dict[int, Any] = {}
        """The attributes, global variables and other objects that those classes reach, by `id`."""
        self.asks_for_subclasses = False

    def reducer_override(self, value: Any) -> Any:
        kind: Any = type(value)
        if self._depth and kind.__hash__ is object.__hash__:
            self._note([value])  # such as a singleton, deep inside its class's attributes
        return super().reducer_override(value)

    def reduce(self, value: Any) -> Any:
        if isinstance(value, _Finished):
            self._depth -= 1
            self.finished.append(value.kind)
            return tuple, ()
        if isinstance(value, type) and value in self._known:
            return tuple, ()
        if isinstance(value, type) and is_scripts(value):
            self._depth += 1
            self.found.append(value)
            attributes = [each for _, each in sorted(_attributes(value).items())]
            self._note(attributes)
            bases = vars(value).get("__orig_bases__"), value.__bases__
            return tuple, (), [_meta(value), bases, attributes, _virtual(value), _Finished(value)]
        if isinstance(value, Enum) and is_scripts(type(value)):
            return _reduce_member(value)
        reduced = super().reduce(value)
        if variables := globals_in(value, reduced):
            self._note(variables.values())
        if isinstance(value, FunctionType) and "__subclasses__" in value.__code__.co_names:
            self.asks_for_subclasses = True
        return reduced

    def _note(self, values: Iterable[Any]) -> None:
        if self._depth:
            self.data |= {id(each): each for each in values if _is_data(each)}


def globals_in(value: Any, reduced: Any) -> dict[str, Any]:
    """The global variables that go with `value`, if it is a function that cloudpickle copies."""
    is_copied = isinstance(value, FunctionType) and reduced is not NotImplemented
    variables: dict[str, Any] = reduced[2][1].get("__globals__", {}) if is_copied else {}
    return variables


def _is_data(value: Any) -> bool:
    return type(value) not in ATOMS and not isinstance(value, _CODE)


def annotated_names(kind: type) -> dict[str, Any]:
    """The script's types and modules that the class's annotations name in strings."""
    if kind.__module__ != "__main__":
        return {}
    attributes = _attributes(kind)
    annotations = attributes.get("__annotations__", attributes.get("__annotations_cache__"))
    written = annotations.values() if isinstance(annotations, dict) else ()
    texts = [text for each in written if not isinstance(each, type) and "'" in (text := repr(each))]
    script = vars(sys.modules["__main__"])
    return {
        name: script[name]
        for name in re.findall(r"(?<![\w.])\w+", " ".join(texts))
        if isinstance(script.get(name), (type, ModuleType))
        or type(script.get(name)).__module__ in ("typing", "types", "typing_extensions")
    }


class CopyingPickler(DefinitionPickler):
    """Lists the functions and classes with a name of their own that it copies."""

    def __init__(self, file: io.BytesIO) -> None:
        super().__init__(file)
        self.copied: list[Any] = []

    def reduce(self, value: Any) -> Any:
        reduced = super().reduce(value)
        if isinstance(value, (FunctionType, CACHED_FUNCTION)) and reduced is not NotImplemented:
            self.copied.append(value)
        return reduced


class TablePickler(CopyingPickler):
    def __init__(self, file: io.BytesIO, classes: list[type]) -> None:
        """Each of `classes` comes after those that it needs."""
        super().__init__(file)
        self._classes = dict.fromkeys(classes)
        self.copied += classes

    def steps(self) -> list[Any]:
        """What to pickle ahead of anything that uses the classes."""
        early, late = [], []
        for kind in self._classes:
            ranked = [(_rank(name, each), name, each) for name, each in _attributes(kind).items()]
            for rank, name, each in sorted(ranked, key=lambda entry: entry[0]):
                step = Call(_set_class_attribute, kind, name, each)
                early += [(rank, step)] if rank < _LATE else []
                late += [step] if rank >= _LATE else []
            late += [Call(ABCMeta.register, kind, each) for each in _virtual(kind)]
            if reducer := copyreg.dispatch_table.get(kind):
                late.append(Call(copyreg.pickle, kind, reducer))
        early.sort(key=lambda entry: entry[0])
        ordered = [Call(_order_attributes, kind, [*vars(kind)]) for kind in self._classes]
        empty = sorted(self._classes, key=_place_among_siblings)
        return [empty, [step for _, step in early], late, ordered]

    def reduce(self, value: Any) -> Any:
        if isinstance(value, type) and value in self._classes:
            return _empty_class, (_meta(value), value.__name__, value.__bases__, _outline(value))
        if isinstance(value, Enum) and type(value) in self._classes:
            return _reduce_member(value)
        return super().reduce(value)


def _meta(kind: type) -> Any:
    """By way of a base if that has the same, since an extension's metaclass may have no name."""
    alike = (Call(type, base) for base in kind.__bases__ if type(base) is type(kind))
    return next(alike, type(kind))


def _place_among_siblings(kind: type) -> int:
    return type.__subclasses__(kind.__bases__[0]).index(kind)


def _is_storage(kind: type, member: Any) -> bool:
    """Whether it is a descriptor that Python or ctypes makes for a slot or a field of `kind`."""
    if isinstance(member, (MemberDescriptorType, GetSetDescriptorType)):
        return member.__objclass__ is kind
    return type(member).__name__ == "CField"


def _attributes(kind: type) -> dict[str, Any]:
    attributes = {
        name: each
        for name, each in vars(kind).items()
        if name not in _MADE_WITH_THE_CLASS and not _is_storage(kind, each)
    }
    # Since Python 3.14, a function that sees the whole class body computes the annotations.
    if attributes.pop("__annotate_func__", None):
        with suppress(NameError):
            attributes["__annotations_cache__"] = kind.__annotations__
    return attributes


def _virtual(kind: type) -> list[type]:
    """The classes that have been registered with an abstract base class."""
    if not isinstance(kind, ABCMeta):
        return []
    references = sys.modules["_abc"]._get_dump(kind)[0]
    return [each for reference in references if (each := reference()) is not None]


_LATE = 4


def _rank(name: str, member: Any) -> int:
    """Attributes of a lower rank are set first: below `_LATE`, those of all classes."""
    if name in _TYPING_NEEDS or not _may_hold_instances(member):
        return 0
    if name in _LOADING_NEEDS:
        return 1
    function = getattr(member, "fget" if isinstance(member, property) else "__func__", member)
    if not isinstance(function, FunctionType):
        return 3 if name.startswith("__") else _LATE + 1  # such as `__dataclass_fields__`
    return _LATE if any(map(_may_hold_instances, _uses(function))) else 2


def _uses(function: FunctionType) -> Iterator[Any]:
    yield from (function.__globals__.get(name) for name in function.__code__.co_names)
    yield from function.__defaults__ or ()
    for cell in function.__closure__ or ():
        with suppress(ValueError):  # it is empty
            yield cell.cell_contents


def _may_hold_instances(value: Any) -> bool:
    if type(value) in (tuple, list, set, frozenset, dict):
        items = chain(value, value.values()) if type(value) is dict else value
        return not ATOMS.issuperset(map(type, items))
    return type(value) not in ATOMS and not isinstance(value, (type, ModuleType))


def _outline(kind: type) -> dict[str, Any]:
    """What a class must be given when it is made."""
    members = vars(kind)
    outline: dict[str, Any] = {"__module__": kind.__module__, "__qualname__": kind.__qualname__}
    if "__slots__" in members:
        slots = members["__slots__"]
        is_reusable = isinstance(slots, (str, tuple, list, dict, set, frozenset))
        stored = tuple(name for name, each in members.items() if _is_storage(kind, each))
        outline["__slots__"] = slots if is_reusable else stored
    if isinstance(members.get("__dict__"), property):
        outline["__dict__"] = members["__dict__"]
    if "__orig_bases__" in members:  # `Generic` refuses a subclass without it
        outline["__orig_bases__"] = ()
    return outline


def _empty_class(meta: type, name: str, bases: tuple[type, ...], outline: dict[str, Any]) -> type:
    """A library's hooks do see the copy, since a library may keep a list of its subclasses."""
    if not issubclass(meta, type(Enum)):
        with suppress(Exception):  # a hook needs the class's body or its keywords
            kind = new_class(name, bases, {"metaclass": meta}, lambda body: body.update(outline))
            for added in _attributes(kind).keys() - {"__doc__"}:
                _compiled(type(kind), "__delattr__")(kind, added)
            return kind
    return _class_without_hooks(meta, name, bases, outline)


def _class_without_hooks(
    meta: type, name: str, bases: tuple[type, ...], outline: dict[str, Any]
) -> type:
    with ExitStack() as hidden:
        for base in {each for parent in bases for each in parent.__mro__}:
            is_standard = base.__module__.partition(".")[0] in sys.stdlib_module_names
            hook = vars(base).get("__init_subclass__")
            if isinstance(hook, classmethod) and not is_standard:
                type.__delattr__(base, "__init_subclass__")
                hidden.callback(type.__setattr__, base, "__init_subclass__", hook)
        kind: type = _compiled(meta, "__new__")(meta, name, bases, outline)
    if isinstance(kind, ABCMeta):
        sys.modules["_abc"]._abc_init(kind)
    return kind


def _compiled(kind: type, name: str) -> Callable[..., Any]:
    """A method as it would be if no class that is written in Python had overridden it."""
    methods = (getattr(base, name) for base in kind.__mro__ if name in vars(base))
    method: Callable[..., Any] = next(m for m in methods if not isinstance(m, FunctionType))
    return method


def _set_class_attribute(kind: type, name: str, value: Any) -> None:
    _compiled(type(kind), "__setattr__")(kind, name, value)


def _order_attributes(kind: type, names: list[str]) -> None:
    """Code that goes through `vars(cls)`, as for a record's columns, needs the body's order."""
    members = dict(vars(kind))
    for name in names:
        is_plain = name in members and not name.startswith("_")
        if is_plain and not _is_storage(kind, members[name]):
            with suppress(AttributeError):  # a property of the metaclass has the same name
                _compiled(type(kind), "__delattr__")(kind, name)
                _set_class_attribute(kind, name, members[name])


def _reduce_member(member: Any) -> Any:
    """An enum's member as it is, without a call of the enum's `__new__` or `__init__`."""
    kind, attributes = type(member), attributes_of(member)
    data_type, arguments = kind._member_type_, ()
    if data_type is not object:
        reduced: Any = object.__reduce_ex__(member, PROTOCOL)
        arguments = reduced[1] if reduced[0] is kind else reduced[1][1:]
    return with_attributes(_member, (kind, data_type, arguments, member._name_), attributes)


def _member(kind: type, data_type: Any, arguments: tuple[Any, ...], name: str) -> Any:
    is_tuple = issubclass(data_type, tuple) and hasattr(data_type, "_fields")
    member = _compiled(data_type, "__new__")(kind, *([arguments] if is_tuple else arguments))
    vars(member)["_name_"] = name  # its hash needs that
    return member
