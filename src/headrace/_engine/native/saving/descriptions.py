"""Native types as the descriptions that checkpoints store, and the way back.

`state.typed_rows` reads what these describe. A type that has no description is saved as pickles.
"""

import dataclasses
from collections import Counter, defaultdict, deque
from enum import Enum
from typing import Any
from zoneinfo import ZoneInfo

from headrace._engine.core.row import Row, RowKind
from headrace._engine.native import types
from headrace._engine.native.types import Kind, ListOf, Only, Struct, Type, Union
from headrace._engine.state.importing import is_made_in_python
from headrace._engine.state.serializer import PROTOCOL, Serializer
from headrace._engine.state.typed_rows import FACTORIES, Description

_ATOMS: dict[str, Type] = {
    "int": types.INT,
    "float": types.FLOAT,
    "bool": types.BOOL,
    "str": types.STR,
    "bytes": types.BYTES,
    "none": types.NONE,
    "absent": types.MISSING,
    "date": types.DATE,
    "timedelta": types.TIMEDELTA,
    "datetime": types.DATETIME,
    "decimal": types.DECIMAL,
}
_ATOM_NAMES = {type_: name for name, type_ in _ATOMS.items()}
_COLLECTIONS = {
    "list": list,
    "dict": dict,
    "counter": Counter,
    "defaultdict": defaultdict,
    "set": set,
}
_STRUCTS = {"tuple": tuple, "fixed list": list, "fixed dict": dict, "row": Row, "deque": deque}


class NoDescription(Exception):
    pass


def describe(type_: Type, serializer: Serializer) -> Description:
    """This also has the serializer note each class, as pickling an instance would."""
    if type_ in _ATOM_NAMES:
        return _ATOM_NAMES[type_]
    if isinstance(type_, Union):
        return {"type": "union", "of": [describe(each, serializer) for each in type_.alternatives]}
    if isinstance(type_, ListOf):
        return _collection(type_) | {"item": describe(type_.item, serializer)}
    if isinstance(type_, Struct):
        items = [describe(each, serializer) for each in type_.items]
        return _struct(type_.kind, serializer) | {"items": items}
    if isinstance(type_, types.Zoned):
        return {"type": "zoned datetime", "zone": type_.zone.key}
    if isinstance(type_, Only) and type_.cls is ZoneInfo:
        return {"type": "zone", "zone": type_.value.key}
    if isinstance(type_, Only) and issubclass(type_.cls, Enum):
        value = type_.value._value_
        is_plain = value is None or type(value) in (int, bool, str)
        if is_plain and type_.value.__reduce_ex__(PROTOCOL) == (type_.cls, (value,)):
            return {"type": "member", "class": _name_of(type_.cls, serializer), "value": value}
    raise NoDescription


def _collection(type_: ListOf) -> dict[str, Any]:
    for name, cls in _COLLECTIONS.items():
        if type_.cls is cls and type_.factory is None:
            return {"type": name}
        if type_.cls is cls and type_.factory in FACTORIES.values():
            return {"type": name, "factory": getattr(type_.factory, "__name__", "")}
    raise NoDescription


def _struct(kind: Kind, serializer: Serializer) -> dict[str, Any]:
    cls: Any = kind.cls
    if kind.row_kind is not RowKind.INSERT:
        raise NoDescription
    for name, builtin in _STRUCTS.items():
        if cls is builtin:
            return {"type": name} | ({"names": _listed(kind)} if cls in (dict, Row) else {})
    described = {"class": _name_of(cls, serializer), "names": _listed(kind)}
    if issubclass(cls, tuple):
        return {"type": "named tuple", **described}
    form = "dict" if cls.__dictoffset__ else "slots"
    if any("__getstate__" in vars(base) for base in cls.__mro__ if is_made_in_python(base)):
        # Only that of a frozen dataclass with slots has a native type. It lists the fields.
        if _listed(kind) != [field.name for field in dataclasses.fields(cls)]:
            raise NoDescription
        form = "list"
    return {"type": "object", **described, "state": form}


def _listed(kind: Kind) -> list[str] | None:
    return None if kind.names is None else list(kind.names)


def _name_of(cls: type, serializer: Serializer) -> str:
    """A class that is made while the job runs has no name by which a restore could find it."""
    try:
        serializer.dumps(cls)
    except Exception:  # pickling the instances will say what is wrong
        raise NoDescription from None
    if serializer.pickled_classes().get(name := serializer.name_of(cls)) is not cls:
        raise NoDescription
    return name


def type_from(description: Description, serializer: Serializer) -> Type | None:
    """The type that has this description, if there is one with the job's present classes."""
    try:
        type_ = _type_from(description, serializer)
        return type_ if describe(type_, serializer) == description else None
    except Exception:  # reading it as objects will say what is wrong, if anything is
        return None


def _type_from(description: Description, serializer: Serializer) -> Type:
    if isinstance(description, str):
        return _ATOMS[description]
    kind = description["type"]
    if kind == "union":
        return types.join_all(_type_from(each, serializer) for each in description["of"])
    if "item" in description:
        item, factory = _type_from(description["item"], serializer), description.get("factory")
        return types.pairs_of(item, _COLLECTIONS[kind], factory and FACTORIES[factory])
    if "zone" in description:
        zone = ZoneInfo(description["zone"])
        return types.only(zone) if kind == "zone" else types.zoned(zone)
    cls = _STRUCTS.get(kind) or serializer.class_named(description["class"])
    if kind == "member":
        return types.only(cls(description["value"]))
    if kind not in _STRUCTS and not (types.is_named_tuple(cls) or types.is_plain_class(cls)):
        raise NoDescription
    names = description.get("names")
    items = (_type_from(each, serializer) for each in description["items"])
    return types.struct(Kind(cls, None if names is None else tuple(names)), items)
