"""Pickles the things that a script defines and that cloudpickle cannot copy by itself.

These pickles go from a script to its workers. They never reach a checkpoint, so they may name
private functions.
"""

import dataclasses
import functools
import marshal
import pkgutil
import typing
import weakref
from collections.abc import Callable
from types import CodeType, FunctionType
from typing import Any

import cloudpickle

from headrace._engine.state.importing import (
    exported_as,
    extension_name,
    is_importable,
    travels_by_value,
)

PROTOCOL = 5

CACHED_FUNCTION: Any = type(functools.cache(len))
_DISPATCHING_CODE = functools.singledispatch(len).__code__  # type: ignore[attr-defined]


class Call:
    """Loads as the result of a call, which is made when the unpickler comes to it."""

    def __init__(self, function: Callable[..., Any], *arguments: Any) -> None:
        self._reduced = function, arguments

    def __reduce__(self) -> Any:
        return self._reduced


class ValuePickler(cloudpickle.Pickler):  # type: ignore[misc]
    """The part that records and state need too. What it writes is part of the checkpoint format."""

    def reducer_override(self, value: Any) -> Any:
        if isinstance(value, CodeType):  # cloudpickle drops the file name, which reports need
            return marshal.loads, (marshal.dumps(value),)
        if not isinstance(value, (type, FunctionType)):
            return NotImplemented
        travels_by_value(value.__module__)
        reduced = super().reducer_override(value)
        is_copied = reduced is not NotImplemented and len(reduced) > 2
        if is_copied and isinstance(value, type) and (name := extension_name(value)):
            return pkgutil.resolve_name, (name,)
        return reduced


class DefinitionPickler(ValuePickler):
    """A subclass overrides `reduce`, which sees only the first of many ordinary records."""

    def __init__(self, file: Any) -> None:
        super().__init__(file, PROTOCOL)
        self._ordinary: set[type] = set()

    def reducer_override(self, value: Any) -> Any:
        kind: Any = type(value)
        if kind in self._ordinary:
            return NotImplemented
        reduced = self.reduce(value)
        varies = issubclass(kind, (type, FunctionType)) or _reducer_for(kind)
        if reduced is NotImplemented and not varies:
            self._ordinary.add(kind)
        return reduced

    def reduce(self, value: Any) -> Any:
        kind: Any = type(value)
        if kind is FunctionType:
            if value.__code__ is _DISPATCHING_CODE and not is_importable(value):
                return _reduce_dispatcher(value)
        elif reducer := _reducer_for(kind):
            return reducer(value)
        return super().reducer_override(value)


def set_attributes(target: Any, attributes: dict[str, Any]) -> None:
    """Goes around any `__setattr__` and `__setstate__`."""
    for name, value in attributes.items():
        if hasattr(target, "__dict__") and not _is_slot(type(target), name):
            vars(target)[name] = value
        else:
            object.__setattr__(target, name, value)


def _is_slot(kind: type, name: str) -> bool:
    return any(type(vars(base).get(name)) is type(slice.start) for base in kind.__mro__)


def attributes_of(value: Any) -> dict[str, Any]:
    """Those in its `__dict__` and those in its slots."""
    state: Any = object.__getstate__(value)
    parts = state if isinstance(state, tuple) else [state]
    return {name: each for part in parts for name, each in (part or {}).items()}


def with_attributes(make: Callable[..., Any], arguments: Any, attributes: dict[str, Any]) -> Any:
    return make, tuple(arguments), attributes, None, None, set_attributes


def _reduce_cached_function(function: Any) -> Any:
    """The copy starts with an empty cache."""
    if hasattr(function, "__qualname__") and is_importable(function):
        return NotImplemented
    attributes = {name: each for name, each in vars(function).items() if name != "cache_parameters"}
    return with_attributes(_cached, (function.__wrapped__, function.cache_parameters()), attributes)


def _cached(function: Callable[..., Any], parameters: dict[str, Any]) -> Any:
    return functools.lru_cache(**parameters)(function)


def _reduce_dispatcher(function: Any) -> Any:
    names = {name: getattr(function, name) for name in ("__module__", "__name__", "__qualname__")}
    state = names, dict(function.registry)
    return functools.singledispatch, (function.__wrapped__,), state, None, None, _fill_dispatcher


def _fill_dispatcher(function: Any, state: tuple[dict[str, str], dict[type, Any]]) -> None:
    names, registry = state
    for name, text in names.items():
        setattr(function, name, text)
    for kind, implementation in registry.items():
        function.register(kind, implementation)


def _reduce_cached_property(member: Any) -> Any:
    attributes = {name: each for name, each in vars(member).items() if name != "lock"}
    arguments = type(member), functools.cached_property, member.func
    return with_attributes(_initialized, arguments, attributes)


def _reduce_property(member: Any) -> Any:
    arguments = type(member), property, member.fget, member.fset, member.fdel, member.__doc__
    return with_attributes(_initialized, arguments, getattr(member, "__dict__", {}))


def _reduce_method_wrapper(member: Any) -> Any:
    base = classmethod if isinstance(member, classmethod) else staticmethod
    return with_attributes(_initialized, (type(member), base, member.__func__), vars(member))


def _reduce_partial_method(member: Any) -> Any:
    return with_attributes(object.__new__, [type(member)], vars(member))


def _initialized(kind: type, base: Any, *arguments: Any) -> Any:
    """An instance of `kind`, as the constructor of its base class makes it."""
    instance = base.__new__(kind)
    base.__init__(instance, *arguments)
    return instance


def _reduce_weak_mapping(mapping: Any) -> Any:
    return type(mapping), (), None, None, iter(list(mapping.items()))


def _reduce_sentinel(sentinel: object) -> Any:
    """A library compares its sentinels by identity, so a copy would not do."""
    name = exported_as(sentinel)
    return (pkgutil.resolve_name, (name,)) if name else NotImplemented


def _reduce_new_type(kind: Any) -> Any:
    if is_importable(kind):
        return NotImplemented
    return with_attributes(typing.NewType, (kind.__name__, kind.__supertype__), vars(kind))


def _reduce_type_parameter(parameter: Any) -> Any:
    return NotImplemented if is_importable(parameter) else (type(parameter), (parameter.__name__,))


def _reduce_type_alias(alias: Any) -> Any:
    """The `type` statement's. What it stands for is evaluated late, since it may name itself."""
    if is_importable(alias):
        return NotImplemented
    return _type_alias, (alias.__name__, alias.__type_params__), [alias.__value__], *_SET_ALIAS


def _type_alias(name: str, parameters: tuple[Any, ...]) -> Any:
    if not name.isidentifier():
        raise ValueError(f"{name!r} is not the name of a type")
    declared = ", ".join(f"{_stars(each)}{each.__name__}" for each in parameters)
    namespace: dict[str, Any] = {"__name__": "__main__"}
    exec(f"type {name}{f'[{declared}]' if declared else ''} = __value__", namespace)
    _ALIAS_NAMESPACES[id(namespace[name])] = namespace
    return namespace[name]


def _stars(parameter: Any) -> str:
    return {typing.TypeVarTuple: "*", typing.ParamSpec: "**"}.get(type(parameter), "")


def _set_alias(alias: Any, state: list[Any]) -> None:
    _ALIAS_NAMESPACES.pop(id(alias))["__value__"] = state[0]


_ALIAS_NAMESPACES: dict[int, dict[str, Any]] = {}
_SET_ALIAS = None, None, _set_alias

_OF_SUBCLASSES: dict[Any, Callable[[Any], Any]] = {
    functools.cached_property: _reduce_cached_property,
    functools.partialmethod: _reduce_partial_method,
    property: _reduce_property,
    classmethod: _reduce_method_wrapper,
    staticmethod: _reduce_method_wrapper,
}
_OF_CLASSES: dict[Any, Callable[[Any], Any]] = {
    CACHED_FUNCTION: _reduce_cached_function,
    weakref.WeakKeyDictionary: _reduce_weak_mapping,
    weakref.WeakValueDictionary: _reduce_weak_mapping,
    object: _reduce_sentinel,
    type(dataclasses.MISSING): _reduce_sentinel,
    type(dataclasses.KW_ONLY): _reduce_sentinel,
    typing.NewType: _reduce_new_type,
    typing.ParamSpec: _reduce_type_parameter,
    typing.TypeVarTuple: _reduce_type_parameter,
    getattr(typing, "TypeAliasType", None): _reduce_type_alias,
}


@functools.lru_cache(maxsize=256)
def _reducer_for(kind: Any) -> Callable[[Any], Any] | None:
    of_bases = (reducer for base, reducer in _OF_SUBCLASSES.items() if issubclass(kind, base))
    return _OF_CLASSES.get(kind) or next(of_bases, None)
