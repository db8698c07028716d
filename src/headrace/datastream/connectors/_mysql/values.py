"""Makes a value fit its column exactly. Even in strict mode, the server would round it."""

import json
import math
import operator
from collections.abc import Callable
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from typing import Any

from headrace._engine.core.durations import Instant
from headrace._engine.core.errors import BadRecordError
from headrace.datastream.connectors._database.rows import shown
from headrace.datastream.connectors._mysql.tables import MySqlColumn
from headrace.datastream.formats._exact import (
    date_of,
    datetime_at,
    decimal_fitter,
    nanos_of,
    nearest_double,
    time_of,
)

Fit = Callable[[Any], Any]

_BITS = {"tinyint": 8, "smallint": 16, "mediumint": 24, "int": 32, "bigint": 64}


def column_fitter(name: str, column: MySqlColumn) -> Fit:
    """A function that raises `BadRecordError` for what does not fit."""
    return _refusing(
        _fitter(column), column.takes_null, f"the column {name!r}, of the type {column.sql},"
    )


def free_fitter() -> Fit:
    """For a placeholder whose column is not known."""
    return _refusing(_plain, True, "MySQL")


def _refusing(fit: Fit, takes_null: bool, subject: str) -> Fit:
    def fit_or_refuse(value: Any) -> Any:
        try:
            if value is None and not takes_null:
                raise ValueError("it must have a value")
            return None if value is None else fit(value)
        except (ValueError, TypeError, ArithmeticError, RecursionError) as error:
            raise BadRecordError(f"{subject} cannot take {shown(value)}: {error}") from None

    return fit_or_refuse


def _fitter(column: MySqlColumn) -> Fit:
    kind, scale = column.kind, column.scale
    if kind in _BITS:
        least = 0 if "unsigned" in column.sql else -(2 ** (_BITS[kind] - 1))
        whole_numbers = range(least, least + 2 ** _BITS[kind])
        return lambda v: v if type(v) is int and v in whole_numbers else _whole(v, whole_numbers)
    if kind == "year":
        return lambda value: _whole(value, range(1901, 2156))
    if kind == "decimal":
        fit = decimal_fitter(column.precision or 0, scale or 0)
        return lambda value: fit(_number(value))
    if kind in ("float", "double"):
        return lambda value: _float(value, scale)
    if kind == "date":
        return _date
    if kind in ("datetime", "timestamp", "time"):
        unit = 10 ** (6 - (scale or 0))
        return lambda value: _in_units(_time(value) if kind == "time" else _moment(value), unit)
    if kind == "json":
        return lambda v: _plain(v if isinstance(v, str) else json.dumps(v, allow_nan=False))
    if kind in ("enum", "set"):  # the server would take a number for a member's place
        return lambda value: _plain(_one_of(value, str))
    if kind.endswith(("char", "text")):
        return lambda value: _within(_plain(_one_of(value, str)), column.length)
    if kind.endswith(("binary", "blob")):
        return lambda v: _within(_plain(_one_of(v, bytes, bytearray, memoryview)), column.length)
    return _plain


def _one_of(value: Any, *classes: type) -> Any:
    if not isinstance(value, classes):
        raise TypeError("it is of another type")
    return value


def _number(value: Any) -> Decimal:
    if hasattr(value, "__index__"):
        return Decimal(operator.index(value))
    try:
        number = Decimal(str(_one_of(value, float, Decimal, str)))
    except ArithmeticError:
        raise ValueError("it is not a number") from None
    if not number.is_finite():
        raise ValueError("MySQL has no such number")
    return number


def _whole(value: Any, allowed: range) -> int:
    if not allowed.start <= (number := _number(value)) < allowed.stop:
        raise ValueError("it is out of range")
    if number != int(number):
        raise ValueError("it is not a whole number")
    return int(number)


def _float(value: Any, scale: int | None) -> float:
    number: float = _plain(value if isinstance(value, float) else nearest_double(_number(value)))
    if scale is not None and round(number, scale) != number:
        raise ValueError("it has more digits than the column keeps")
    return number


def _date(value: Any) -> date:
    value = datetime.fromisoformat(value) if isinstance(value, str) else _one_of(value, date)
    return date_of(value) if isinstance(value, datetime) else date.fromordinal(value.toordinal())


def _moment(value: Any) -> datetime:
    value = datetime.fromisoformat(value) if isinstance(value, str) else value
    if type(value) is date:
        value = datetime.combine(value, time())
    return datetime_at(nanos_of(_one_of(value, datetime, Instant)))


def _time(value: Any) -> time | timedelta:
    value = time.fromisoformat(value) if isinstance(value, str) else _one_of(value, time, timedelta)
    return time_of(value) if isinstance(value, time) else value


def _in_units(value: datetime | time | timedelta, unit_micros: int) -> Any:
    if (value.microseconds if isinstance(value, timedelta) else value.microsecond) % unit_micros:
        raise ValueError("it has more digits of a second than the column keeps")
    return value


def _within(value: Any, length: int | None) -> Any:
    if length is not None and len(value) > length:
        raise ValueError(f"it is longer than {length:,}")
    return value


def _plain(value: Any) -> Any:
    """A value that PyMySQL spells as itself. It would spell an unknown object as its `str`."""
    if isinstance(value, str):
        value.encode()  # a lone surrogate must not fail later, when it is in a checkpoint
        return str.__str__(value)
    if isinstance(value, (bytes, bytearray, memoryview)):
        return bytes(value)
    if isinstance(value, (float, Decimal)):
        if not math.isfinite(value):
            raise ValueError("MySQL has no such number")
        return float(value) if isinstance(value, float) else value
    if isinstance(value, (datetime, Instant)):
        return _moment(value)
    if isinstance(value, (time, timedelta)):
        return _time(value)
    return _date(value) if isinstance(value, date) else operator.index(value)
