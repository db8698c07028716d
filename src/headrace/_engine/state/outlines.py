"""Outlines: types that are just fine enough to show that saved state no longer fits a job.

Values that can be equal in Python have one outline, so `1` and `1.0` are both a `number`, and a
named tuple is a `tuple`. An outline is a word, or a list of a word and the outlines of the parts.
Checkpoints store outlines as JSON, so the words never change.
"""

from datetime import datetime
from numbers import Number
from typing import Any, TypeAlias

from headrace._engine.core import typeinfo
from headrace._engine.core.row import Row
from headrace._engine.core.typeinfo import BasicType, TypeInformation

Outline: TypeAlias = str | list[Any]

ANY = "any"
"""Fits every outline. It is also that of None, which may stand in for any value."""

_MAX_DEPTH = 4
_MAX_FIELDS = 64
_WORDS: dict[type, str] = {str: "text", bytes: "bytes", Number: "number"}
_BASIC = {BasicType.STRING: "text", BasicType.CHAR: "text", BasicType.INSTANT: ANY}


def outline_of(value: Any, with_items: bool = False, depth: int = _MAX_DEPTH) -> Outline:
    """With `with_items`, the first item of a list or a dict stands for all its items."""

    def of(part: Any) -> Outline:
        return outline_of(part, with_items, depth - 1)

    if value is None or not depth:
        return ANY
    if isinstance(value, (tuple, Row)):
        head = _row(value._fields) if isinstance(value, Row) else "tuple"
        return [head, *map(of, value)] if len(value) <= _MAX_FIELDS else ANY
    if isinstance(value, list):
        return ["list", of(value[0]) if value and with_items else ANY]
    if isinstance(value, dict):
        first = next(iter(value.items())) if value and with_items else (None, None)
        return ["dict", *map(of, first)]
    if isinstance(value, datetime):
        return "datetime" if value.tzinfo is None else "datetime with a zone"
    words = (word for kind, word in _WORDS.items() if isinstance(value, kind))
    return next(words, type(value).__name__)


def declared_outline(info: TypeInformation | None) -> Outline:
    if isinstance(info, typeinfo.BasicTypeInfo):
        return _BASIC.get(info._basic_type, "number")
    if isinstance(info, typeinfo.TupleTypeInfo):
        return ["tuple", *map(declared_outline, info.get_field_types())]
    if isinstance(info, typeinfo.RowTypeInfo):
        return [_row(info._field_names), *map(declared_outline, info.get_field_types())]
    if isinstance(info, typeinfo.ListTypeInfo):
        return ["list", declared_outline(info._element_type)]
    if isinstance(info, typeinfo.MapTypeInfo):
        return ["dict", *map(declared_outline, (info._key_type_info, info._value_type_info))]
    return ANY


def _row(names: Any) -> str:
    return f"Row<{', '.join(names)}>" if names else "Row"


def fits(one: Outline, other: Outline) -> bool:
    if ANY in (one, other) or isinstance(one, str) or isinstance(other, str):
        return ANY in (one, other) or one == other
    return one[0] == other[0] and len(one) == len(other) and all(map(fits, one[1:], other[1:]))


def common_outline(outlines: list[Outline]) -> Outline:
    """What all of them fit. Where they differ, or there are none, that is `ANY`."""
    known = [each for each in outlines if each != ANY]
    if not known or isinstance(first := known[0], str):
        return known[0] if known and all(each == known[0] for each in known) else ANY
    if any(isinstance(e, str) or (e[0], len(e)) != (first[0], len(first)) for e in known):
        return ANY
    return [first[0], *(common_outline([e[n] for e in known]) for n in range(1, len(first)))]


def in_words(outline: Outline) -> str:
    if isinstance(outline, str):
        return outline
    head, *parts = outline
    is_bare = head in ("list", "dict") and all(part == ANY for part in parts)
    return str(head) if is_bare else f"{head}({', '.join(map(in_words, parts))})"
