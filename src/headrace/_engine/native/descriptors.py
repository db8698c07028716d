"""Shapes as the library's routines read them, and the calls that make and take apart objects."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from datetime import date, datetime, timedelta, timezone
from functools import cache, partial
from typing import Any

from headrace._engine.core.row import Row, RowKind
from headrace._engine.native import shapes
from headrace._engine.native.backend.ir import WORD
from headrace._engine.native.backend.machine import compiled
from headrace._engine.native.backend.memory import Arena, Region, Words
from headrace._engine.native.library import objects
from headrace._engine.native.library.calendar import NAIVE
from headrace._engine.native.shapes import INT, Atom, Kind, ListOf, Only, Shape, Struct, Union

_EPOCH = datetime(1970, 1, 1)
_MICROSECOND = timedelta(microseconds=1)
_SCALARS = {
    int: objects.AN_INT,
    float: objects.A_FLOAT,
    bool: objects.A_BOOL,
    str: objects.A_STR,
    bytes: objects.A_BYTES,
}
_kept: list[Any] = []
"""What descriptors point at. Like them, it lasts as long as the process."""


def _make_datetime(words: tuple[int, int]) -> datetime:
    zone = None if words[1] == NAIVE else timezone(timedelta(seconds=words[1]))
    return (_EPOCH + words[0] * _MICROSECOND).replace(tzinfo=zone)


def _take_datetime(moment: datetime) -> tuple[int, int]:
    shapes.shape_of(moment)  # raises for one that the words cannot hold
    offset = moment.utcoffset()
    since = (moment.replace(tzinfo=None) - _EPOCH) // _MICROSECOND
    return since, NAIVE if offset is None else int(offset.total_seconds())


CONVERSIONS: dict[type, tuple[Shape, Callable[[Any], Any], Callable[[Any], Any]]] = {
    datetime: (shapes.tuple_of(INT, INT), _make_datetime, _take_datetime),
    date: (
        INT,
        lambda days: _EPOCH.date() + timedelta(days),
        lambda day: (day - _EPOCH.date()).days,
    ),
    timedelta: (INT, _MICROSECOND.__mul__, lambda span: span // _MICROSECOND),
}
"""For each class: the shape of its words, and the ways from those and to them."""


def _describe(
    code: int,
    shape: Shape,
    cls: type | None,
    parts: Sequence[int] = (),
    names: Sequence[str] | None = None,
    maker: int = 0,
    taker: int = 0,
) -> int:
    words = [code, shape.width * WORD, shape.has_pointers, id(cls), maker, taker, len(parts)]
    for part, name in zip(parts, names or [""] * len(parts), strict=True):
        text = Region.copy_of(name.encode(), len(name.encode()))
        words += part, _id(name), _kept_text(text), text.size
    _kept.append(Words(words))
    address: int = _kept[-1].address
    return address


def _id(thing: Any) -> int:
    _kept.append(thing)
    return id(thing)


def _kept_text(text: Region) -> int:
    _kept.append(text)
    return text.address


@cache
def descriptor(shape: Shape) -> int:
    """Its address."""
    if isinstance(shape, Only):
        return _describe_only(shape.value)
    if isinstance(shape, ListOf) and shape.cls is not list:
        return _describe_pairs(shape)
    if isinstance(shape, ListOf):
        return _describe(objects.A_LIST, shape, list, [descriptor(shape.item)])
    if isinstance(shape, Union):
        return _describe(objects.A_UNION, shape, None, [*map(descriptor, shape.alternatives)])
    if isinstance(shape, Struct):
        return _describe_struct(shape)
    assert isinstance(shape, Atom)
    if shape.cls in _SCALARS:
        return _describe(_SCALARS[shape.cls], shape, shape.cls)
    inner, make, take = CONVERSIONS[shape.cls]
    return _describe(
        objects.CONVERTED, shape, shape.cls, [descriptor(inner)], None, _id(make), _id(take)
    )


def _describe_pairs(shape: ListOf) -> int:
    if shape.cls is set:
        raise shapes.Unshapely("a set that outlives its function")
    makers: dict[type, Any] = {Counter: lambda pairs: Counter(dict(pairs))}
    makers[defaultdict] = partial(defaultdict, int)
    make, pairs = makers.get(shape.cls, dict), [descriptor(shapes.list_of(shape.item))]
    return _describe(
        objects.CONVERTED, shape, shape.cls, pairs, None, _id(make), _id(shapes.listed_pairs)
    )


def _describe_only(value: Any) -> int:
    return _describe(objects.ONLY, shapes.NONE, type(value), maker=_id(value))


def _describe_struct(shape: Struct) -> int:
    cls, names = shape.kind
    if cls is re.Match:
        raise shapes.Unshapely("a match that outlives its function")
    parts = [*map(descriptor, shape.items)]
    if issubclass(cls, tuple):
        maker = 0 if cls is tuple else _id(partial(tuple.__new__, cls))
        return _describe(objects.A_TUPLE, shape, cls, parts, maker=maker)
    if cls is list or cls is dict:
        code = objects.A_DICT if cls is dict else objects.A_FIXED_LIST
        return _describe(code, shape, cls, parts, names)
    if cls is Row:
        values = descriptor(shapes.struct(shapes.LIST, shape.items))
        fields = _describe_only(None if names is None else list(names))
        parts = [values, fields, _describe_only(RowKind.INSERT)]
        names = "_values", "_fields", "_row_kind"
    elif cls.__dictoffset__:
        parts, names = [descriptor(shapes.struct(Kind(dict, names), shape.items))], ("__dict__",)
    return _describe(objects.AN_OBJECT, shape, cls, parts, names)


def box_all(shape: Shape, address: int, stride: int, count: int) -> list[Any]:
    items: list[Any] = compiled(objects.box_all, True)(descriptor(shape), address, stride, count)
    return items


def unbox_all(
    shape: Shape, items: list[Any], start: int, stop: int, out: int, stride: int, arena: Arena
) -> tuple[int, int]:
    """The index reached, and the outcome there."""
    assert type(items) is list and 0 <= start <= stop <= len(items)
    unbox: Callable[..., int] = compiled(objects.unbox_all)
    return divmod(unbox(descriptor(shape), id(items), start, stop, out, stride, arena.address), 4)


def packed(shape: Shape, items: list[Any], first_word: int = 0) -> tuple[Region, Region] | None:
    """All the items one after another, and the memory that they refer to. None if one misfits."""
    stride, arena = (first_word + shape.width) * WORD, Arena(64 * len(items) * shape.has_pointers)
    rows = Region(stride * len(items))
    while True:
        out = rows.address + first_word * WORD
        outcome = unbox_all(shape, items, 0, len(items), out, stride, arena)[1]
        if outcome != objects.NO_ROOM:
            return (rows, arena.region) if outcome == objects.FITS else None
        arena.renew(4 * arena.region.size + 256)
