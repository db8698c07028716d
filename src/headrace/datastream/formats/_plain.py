"""Fits the usual records to a format's row type, in Python that the native tier compiles.

For a value that they accept, these functions agree with `RowFitter`, except that a row is a tuple.
They raise for all else, without saying why: that record then goes through `RowFitter`, which
converts it or reports it. Whatever depends only on a record's class is decided while compiling.
"""

from collections.abc import Callable
from contextlib import suppress
from datetime import datetime
from decimal import Decimal
from operator import call
from typing import Any

from headrace._engine.core.conversion import to_float32
from headrace._engine.core.row import Row
from headrace._engine.core.time_units import is_naive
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

_EXACT_INTS = 2**24
"""Every whole number up to this is a 32-bit float."""


def plain_row(row_type: RowTypeInfo) -> Fit:
    """From a record to the tuple of its fields."""
    names, fits = row_type.get_field_names(), tuple(map(_or_none, parts_of(row_type)))
    count, positional, is_declared = len(names), positional_names(names), names != _numbered(names)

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


def positional_names(names: list[str]) -> list[list[str] | None]:
    """The usual field names of a Row whose fields stand for these by their position."""
    with suppress(ValueError):
        if places_of(tuple(_numbered(names)), tuple(names)) is None:
            return [None, names, _numbered(names)]
    return [None, names]


def _numbered(names: list[str]) -> list[str]:
    return [f"f{place}" for place in range(len(names))]


def plain_decimal(precision: int, scale: int) -> Callable[[Decimal], str]:
    """The text of a decimal that has no more digits than these, with exactly `scale` places."""
    step, bound = Decimal(f"1e{-scale}"), Decimal(f"1e{precision - scale}")

    def spell(number: Decimal) -> str:
        fitted = number.quantize(step)
        return f"{plain_if(fitted == number and -bound < fitted < bound, fitted):f}"

    return spell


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
        return lambda value: plain_if(
            type(value) is tuple and len(value) == count, tuple(map(call, parts, value))
        )
    if isinstance(info, MapTypeInfo) and parts_of(info)[0] == Types.STRING():
        item = parts[1]
        return lambda value: {
            plain_if(type(key) is str, key): item(each)
            for key, each in plain_if(type(value) is dict, value).items()
        }
    if isinstance(info, SequenceTypeInfo):
        [element] = parts
        return lambda value: [element(each) for each in plain_if(type(value) is list, value)]
    return lambda value: plain_if(False, value)


def _scalar(info: TypeInformation) -> Fit:
    cls = WRITING_RULES.scalars[info].cls
    if bound := INTEGER_BOUNDS.get(info):
        low, high = -bound, bound - 1
        return lambda value: plain_if(type(value) is int and low <= value <= high, value)
    if info == Types.DOUBLE():
        return plain_real
    if info == Types.FLOAT():
        return lambda value: to_float32(plain_real(value))
    if info == Types.CHAR():
        return lambda value: plain_if(type(value) is str and len(value) == 1, value)
    if cls is datetime:
        return lambda value: plain_if(type(value) is datetime and is_naive(value), value)
    is_usual = not WRITING_RULES.scalars[info].condition
    return lambda value: plain_if(is_usual and type(value) is cls, value)


def plain_real(value: Any) -> float:
    if type(value) is float:
        return value
    return float(plain_if(type(value) is int and -_EXACT_INTS <= value <= _EXACT_INTS, value))


def plain_if(is_plain: bool, value: Any) -> Any:
    """The value, unless it is to be left to the interpreter."""
    if not is_plain:
        raise ValueError
    return value
