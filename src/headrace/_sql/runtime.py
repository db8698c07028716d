"""The names that generated code may use."""

import struct
from datetime import date, datetime, timedelta
from math import inf, nan
from typing import Any, NoReturn

from headrace._engine.core.errors import BadRecordError
from headrace._engine.core.row import make_row

__all__ = [
    "as_date",
    "as_datetime",
    "days_of",
    "divide",
    "divide_rounding",
    "frozen",
    "make_row",
    "micros_of",
    "overflow",
    "refuse_null",
    "remainder",
    "to_single",
]

SECOND = 1_000_000
MINUTE = 60 * SECOND
HOUR = 60 * MINUTE
DAY = 24 * HOUR
EPOCH = datetime(1970, 1, 1)
_FIRST_DAY = date(1970, 1, 1)
_SINGLE = struct.Struct("f")


def overflow(type_name: str) -> NoReturn:
    raise OverflowError(f"a result does not fit in {type_name}. CAST to a wider type first")


def refuse_null(what: str) -> NoReturn:
    raise BadRecordError(f"{what} is declared NOT NULL, but a row has NULL there")


def divide(a: int, b: int) -> int:
    """Rounds towards zero, where Python's `//` rounds down."""
    return a // b if (a < 0) == (b < 0) else -(-a // b)


def remainder(a: int, b: int) -> int:
    """Has the sign of `a`, where Python's `%` has that of `b`."""
    return a % abs(b) if a >= 0 else -(-a % abs(b))


def divide_rounding(a: int, b: int) -> int:
    """Rounds to the nearest whole number, and a half away from zero."""
    size = (2 * abs(a) + abs(b)) // (2 * abs(b))
    return size if (a < 0) == (b < 0) else -size


def divide_floats(a: float, b: float) -> float:
    if b != 0:
        return a / b
    return nan if a == 0 or a != a else inf if (a > 0) == (str(b) == "0.0") else -inf


def to_single(number: float) -> float:
    """The nearest 32-bit float."""
    return float(_SINGLE.unpack(_SINGLE.pack(number))[0])


def as_datetime(micros: int) -> datetime:
    return EPOCH + timedelta(microseconds=micros)


def micros_of(moment: datetime) -> int:
    since = moment - EPOCH
    return since.days * DAY + since.seconds * SECOND + since.microseconds


def as_date(days: int) -> date:
    return _FIRST_DAY + timedelta(days=days)


def days_of(day: date) -> int:
    return (day - _FIRST_DAY).days


def frozen(value: Any) -> Any:
    """A form of a value that can be a key. Unlike the values, two NaNs are equal in this form."""
    if isinstance(value, (list, tuple)):
        return tuple([frozen(each) for each in value])
    if isinstance(value, dict):
        return tuple(sorted([frozen(pair) for pair in value.items()], key=repr))
    return value if value == value else "NaN"
