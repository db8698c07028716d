"""Describes types to the library's routines, which make objects of words and words of objects.

A *descriptor* is a type written out as words in memory, in the format that `library.objects`
defines. The routines there interpret it, so one compiled `box` and one `unbox` serve every type,
and a new type needs no new machine code.

- Machine code and other descriptors hold a descriptor's address. So each is made once, and lasts as
  long as the process, together with the names and functions that it points at.
- A class that the routines do not know, such as `datetime` or `Counter`, is *converted*. Its
  descriptor has a simpler type with the same words, and two Python functions: a *maker* builds the
  object from a value of that type, and a *taker* does the reverse.
- A taker must raise for an object that its maker would not give back. The object then does not fit.
- `descriptor` raises for a type whose values cannot leave compiled code. Stages call it while they
  are planned, so that this shows before any record runs.
"""

import json
import marshal
import re
from collections import Counter, OrderedDict, defaultdict, deque
from collections.abc import Callable, Iterator, Sequence
from datetime import date, datetime, timedelta
from decimal import Decimal
from functools import cache, partial, reduce
from operator import getitem
from typing import Any
from zoneinfo import ZoneInfo

from headrace._engine.core.row import Row
from headrace._engine.native import types
from headrace._engine.native.backend.ir import WORD
from headrace._engine.native.backend.machine import compiled
from headrace._engine.native.backend.memory import Arena, Region, Words, words_at
from headrace._engine.native.library import objects
from headrace._engine.native.types import (
    INT,
    Atom,
    Kind,
    ListOf,
    Only,
    Struct,
    Type,
    Union,
    boxable,
)
from headrace._engine.state import word_values
from headrace._engine.state.word_values import BIAS, EPOCH, HALF_DIGITS, MICROSECOND, NAIVE

_HALF, _WORDS = 10**HALF_DIGITS, 2**64
_DIGITS = bytes.maketrans(bytes(range(10)), b"0123456789")
_SCALARS = {
    int: objects.AN_INT,
    float: objects.A_FLOAT,
    bool: objects.A_BOOL,
    str: objects.A_STR,
    bytes: objects.A_BYTES,
}
_kept: list[Any] = []
"""What descriptors point at. Like them, it lasts as long as the process."""


def _take_datetime(moment: datetime) -> tuple[int, int]:
    if types.type_of(moment) is not types.DATETIME:
        raise types.NoNativeType("a datetime in a ZoneInfo")
    return _since_and_offset(moment)


def _take_zoned(zone: ZoneInfo, moment: datetime) -> tuple[int, int, int]:
    if moment.tzinfo is not zone:
        raise types.NoNativeType("a datetime in another time zone")
    return *_since_and_offset(moment), moment.fold


def _since_and_offset(moment: datetime) -> tuple[int, int]:
    offset = moment.utcoffset()
    since = (moment.replace(tzinfo=None) - EPOCH) // MICROSECOND
    return since, NAIVE if offset is None else int(offset.total_seconds())


def _take_decimal(number: Decimal) -> tuple[int, int, int]:
    sign, digits, exponent = types.decimal_parts(number)
    high, low = divmod(int(bytes(digits).translate(_DIGITS)), _HALF)
    low, high = low - _WORDS * (low > types.MAX_INT), high - _WORDS * (high > types.MAX_INT)
    return low, high, 2 * (exponent + BIAS) + sign


Conversion = tuple[Type, Callable[[Any], Any], Callable[[Any], Any]]

CONVERSIONS: dict[type, Conversion] = {
    datetime: (types.tuple_of(INT, INT), word_values.make_datetime, _take_datetime),
    Decimal: (types.tuple_of(INT, INT, INT), word_values.make_decimal, _take_decimal),
    date: (
        INT,
        word_values.make_date,
        lambda day: (day - EPOCH.date()).days,
    ),
    timedelta: (INT, word_values.make_timedelta, lambda span: span // MICROSECOND),
}
"""For each class: the type of its words, and the ways from those and to them."""


def conversion_of(type_: Atom) -> Conversion:
    if not isinstance(type_, types.Zoned):
        return CONVERSIONS[type_.cls]
    ways = partial(word_values.make_zoned, type_.zone), partial(_take_zoned, type_.zone)
    return types.tuple_of(INT, INT, INT), *ways


def _describe(
    code: int,
    type_: Type,
    cls: type | None,
    parts: Sequence[int] = (),
    names: Sequence[str] | None = None,
    maker: int = 0,
    taker: int = 0,
) -> int:
    pointers = [*_pointers(code, parts)] if type_.has_pointers else []
    _kept.append(listed := Words([len(pointers), *(word for each in pointers for word in each)]))
    words = [code, type_.width * WORD, listed.address * type_.has_pointers, id(cls), maker, taker]
    words.append(len(parts))
    for part, name in zip(parts, names or [""] * len(parts), strict=True):
        text = Region.copy_of(name.encode(), len(name.encode()))
        words += part, _id(name), _kept_text(text), text.size
    _kept.append(Words(words))
    address: int = _kept[-1].address
    return address


def _pointers(code: int, parts: Sequence[int]) -> Iterator[tuple[int, int]]:
    """What `objects.POINTERS` lists, for a type that has strings or lists."""
    if code in (objects.A_STR, objects.A_BYTES, objects.A_LIST):
        yield 0, parts[0] if parts else 0
        return
    offset = WORD * (code == objects.A_UNION)
    for part in map(words_at, parts):
        if part[objects.POINTERS]:
            listed = words_at(part[objects.POINTERS])
            yield from ((offset + listed[2 * n + 1], listed[2 * n + 2]) for n in range(listed[0]))
        offset += part[objects.BYTES]


def _id(thing: Any) -> int:
    _kept.append(thing)
    return id(thing)


def _kept_text(text: Region) -> int:
    _kept.append(text)
    return text.address


@cache
def descriptor(type_: Type) -> int:
    """Return the address of the type's descriptor."""
    if isinstance(type_, Only):
        return _describe_only(type_.value)
    if isinstance(type_, ListOf) and type_.cls is not list:
        return _describe_pairs(type_)
    if isinstance(type_, ListOf):
        return _describe(objects.A_LIST, type_, list, [descriptor(type_.item)])
    if isinstance(type_, Union):
        return _describe(objects.A_UNION, type_, None, [*map(descriptor, type_.alternatives)])
    if isinstance(type_, Struct):
        return _describe_struct(type_)
    assert isinstance(type_, Atom)
    if isinstance(type_, types.Document):
        return _describe_document(type_)
    if type_ is types.OPAQUE:
        raise types.NoNativeType("an object from Python that has no native type")
    if type_.cls in _SCALARS:
        return _describe(_SCALARS[type_.cls], type_, type_.cls)
    inner, make, take = conversion_of(type_)
    return _describe(
        objects.CONVERTED, type_, type_.cls, [descriptor(inner)], None, _id(make), _id(take)
    )


def _describe_document(type_: types.Document) -> int:
    if not type_.is_boxable:
        raise types.WholeDocumentNeeded
    make, take = partial(_make_document, type_), partial(_take_document, type_)
    inner = descriptor(types.tuple_of(types.STR, type_.kept))
    return _describe(objects.CONVERTED, type_, dict, [inner], None, _id(make), _id(take))


def _make_document(type_: types.Document, parts: tuple[str, Any]) -> Any:
    return reduce(getitem, type_.path, json.loads(parts[0]))


def _take_document(type_: types.Document, document: dict[str, Any]) -> tuple[str, Any]:
    """Take apart a dict that the interpreter has emitted. Raises if JSON would change it."""
    text = json.dumps(outermost := reduce(lambda v, key: {key: v}, type_.path[::-1], document))
    if marshal.dumps(json.loads(text), 2) != marshal.dumps(outermost, 2):
        raise types.NoNativeType("a dict that JSON would change")
    return text, _kept_fields(type_.kept, document)


def _kept_fields(kept: Type, value: Any) -> Any:
    for each in types.alternatives(kept):
        if isinstance(each, Struct) and each.cls is dict is type(value):
            fields = zip(each.kind.names or (), each.items, strict=True)
            return {name: _kept_fields(item, value[name]) for name, item in fields if name in value}
    return value


def _take_pairs(factory: types.Factory, mapping: Any) -> list[tuple[Any, Any]]:
    if getattr(mapping, "default_factory", None) is not factory:
        raise types.NoNativeType("a defaultdict with another factory")
    return types.listed_pairs(mapping)


def _describe_pairs(type_: ListOf) -> int:
    if isinstance(type_.factory, int):
        raise types.NoNativeType(
            "a defaultdict with a factory of its own that outlives its function"
        )
    makers: dict[type, Any] = {
        Counter: lambda pairs: Counter(dict(pairs)),
        OrderedDict: OrderedDict,
        defaultdict: partial(defaultdict, type_.factory),
        set: lambda pairs: {member for member, _ in pairs},
    }
    ways = _id(makers.get(type_.cls, dict)), _id(partial(_take_pairs, type_.factory))
    pairs = [descriptor(types.list_of(type_.item))]
    return _describe(objects.CONVERTED, type_, type_.cls, pairs, None, *ways)


def _describe_only(value: Any) -> int:
    return _describe(objects.ONLY, types.NONE, type(value), maker=_id(value))


def _describe_struct(type_: Struct) -> int:
    cls, names, row_kind = type_.kind
    if cls is re.Match:
        raise types.NoNativeType("a match that outlives its function")
    if cls is deque:
        ways = _id(lambda pair: deque(*pair)), _id(lambda queue: (list(queue), queue.maxlen))
        pair = [descriptor(types.tuple_of(*type_.items))]
        return _describe(objects.CONVERTED, type_, cls, pair, None, *ways)
    parts = [*map(descriptor, type_.items)]
    if issubclass(cls, tuple):
        maker = 0 if cls is tuple else _id(partial(tuple.__new__, cls))
        return _describe(objects.A_TUPLE, type_, cls, parts, maker=maker)
    if cls is list or cls is dict:
        code = objects.A_DICT if cls is dict else objects.A_FIXED_LIST
        return _describe(code, type_, cls, parts, names)
    if cls is Row:
        values = descriptor(types.struct(types.LIST, type_.items))
        fields = _describe_only(None if names is None else list(names))
        parts = [values, fields, _describe_only(row_kind)]
        names = "_values", "_fields", "_row_kind"
    elif cls.__dictoffset__:
        parts, names = [descriptor(types.struct(Kind(dict, names), type_.items))], ("__dict__",)
    return _describe(objects.AN_OBJECT, type_, cls, parts, names)


def box_all(type_: Type, address: int, stride: int, count: int) -> list[Any]:
    items: list[Any] = compiled(objects.box_all, True)(
        descriptor(boxable(type_)), address, stride, count
    )
    return items


def unbox_all(
    type_: Type, items: list[Any], start: int, stop: int, out: int, stride: int, arena: Arena
) -> tuple[int, int]:
    """Write a range of the items as words. Return the index reached, and the outcome there."""
    assert type(items) is list and 0 <= start <= stop <= len(items)
    unbox: Callable[..., int] = compiled(objects.unbox_all)
    kind = descriptor(boxable(type_))
    return divmod(unbox(kind, id(items), start, stop, out, stride, arena.address), 4)


def packed(type_: Type, items: list[Any], first_word: int = 0) -> tuple[Region, Region] | None:
    """Return the items as rows, and the memory that those refer to, or None if one does not fit."""
    stride, arena = (first_word + type_.width) * WORD, Arena(64 * len(items) * type_.has_pointers)
    rows = Region(stride * len(items))
    while True:
        out = rows.address + first_word * WORD
        outcome = unbox_all(type_, items, 0, len(items), out, stride, arena)[1]
        if outcome != objects.NO_ROOM:
            return (rows, arena.region) if outcome == objects.FITS else None
        arena.renew(4 * arena.region.size + 256)
