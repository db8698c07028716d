"""Fits the usual records to a format's row type, in Python that the native tier compiles.

For a value that they accept, these functions agree with `RowFitter`, except that a row is a tuple.
They raise for all else, without saying why: that record then goes through `RowFitter`, which
converts it or reports it. Whatever depends only on a record's class is decided while compiling.
"""

from collections.abc import Callable
from contextlib import suppress
from datetime import datetime
from operator import call
from typing import Any

from headrace._engine.core.conversion import to_float32
from headrace._engine.core.row import Row
from headrace._engine.core.typeinfo import (
    MapTypeInfo,
    RowTypeInfo,
    SequenceTypeInfo,
    TupleTypeInfo,
    TypeInformation,
    Types,
)
from headrace.datastream.formats._exact import INTEGER_BOUNDS
from headrace.datastream.formats._fitting import WRITING_RULES, places_of
from headrace.datastream.formats._rows import parts_of

Fit = Callable[[Any], Any]

_NAIVE = datetime.min
_EXACT_INTS = 2**24
"""Every whole number up to this is a 32-bit float."""


def plain_row(row_type: RowTypeInfo) -> Fit:
    """From a record to the tuple of its fields."""
    names, fits = row_type.get_field_names(), tuple(map(_or_none, parts_of(row_type)))
    positional: list[list[str] | None] = [None, names]
    numbered = [f"f{place}" for place in range(len(names))]
    with suppress(ValueError):
        if places_of(tuple(numbered), tuple(names)) is None:
            positional.append(numbered)
    count, is_declared = len(names), names != numbered

    def fields(record: Any) -> Any:
        if type(record) is dict:
            has_strays = any(key not in names for key in record)
            return [record[name] if has_strays else record.get(name) for name in names]
        if type(record) is tuple or type(record) is list:
            return record
        if type(record) is Row and record._fields in positional:
            return record
        if not is_declared:
            raise ValueError
        if type(record) is Row:
            return [record[name] for name in names]
        if isinstance(record, tuple) and all(name in record._fields for name in names):  # type: ignore[attr-defined]
            return [getattr(record, name) for name in names]
        raise ValueError

    def fit(record: Any) -> tuple[Any, ...]:
        if len(values := fields(record)) != count:
            raise ValueError
        return tuple(map(call, fits, values))

    return fit


def plain_key(row_type: RowTypeInfo) -> Fit:
    """As `RowFitter.key_of`, for a record that `plain_row` is to get."""
    count = len(row_type.get_field_names())

    def key_of(record: Any) -> Any:
        if type(record) is tuple or (type(record) is Row and record._fields is None):
            return tuple(record)[:count]
        return record

    return key_of


def _or_none(info: TypeInformation) -> Fit:
    fit = _present(info)
    return lambda value: None if value is None else fit(value)


def _present(info: TypeInformation) -> Fit:
    if info in WRITING_RULES.scalars:
        return _scalar(info)
    if isinstance(info, RowTypeInfo):
        return plain_row(info)
    parts = tuple(map(_or_none, parts_of(info)))
    if isinstance(info, TupleTypeInfo):
        count = len(parts)
        return lambda value: _if(
            type(value) is tuple and len(value) == count, tuple(map(call, parts, value))
        )
    if isinstance(info, MapTypeInfo) and parts_of(info)[0] == Types.STRING():
        item = parts[1]
        return lambda value: {
            _if(type(key) is str, key): item(each)
            for key, each in _if(type(value) is dict, value).items()
        }
    if isinstance(info, SequenceTypeInfo):
        [element] = parts
        return lambda value: [element(each) for each in _if(type(value) is list, value)]
    return lambda value: _if(False, value)


def _scalar(info: TypeInformation) -> Fit:
    cls = WRITING_RULES.scalars[info].cls
    if bound := INTEGER_BOUNDS.get(info):
        low, high = -bound, bound - 1
        return lambda value: _if(type(value) is int and low <= value <= high, value)
    if info == Types.DOUBLE():
        return _real
    if info == Types.FLOAT():
        return lambda value: to_float32(_real(value))
    if info == Types.CHAR():
        return lambda value: _if(type(value) is str and len(value) == 1, value)
    if cls is datetime:  # the comparison raises for one that has a zone
        return lambda value: _if(type(value) is datetime and value >= _NAIVE, value)
    is_usual = not WRITING_RULES.scalars[info].condition
    return lambda value: _if(is_usual and type(value) is cls, value)


def _real(value: Any) -> float:
    if type(value) is float:
        return value
    return float(_if(type(value) is int and -_EXACT_INTS <= value <= _EXACT_INTS, value))


def _if(is_plain: bool, value: Any) -> Any:
    if not is_plain:
        raise ValueError
    return value
