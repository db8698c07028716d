"""Spells scalars as the text that Postgres reads for a column's type.

The server rounds numbers and times, cuts strings and drops zones without a word. So each function
here raises ValueError, with the cause, for a value that would not arrive as it is.
"""

import json
import re
from collections.abc import Callable
from contextlib import suppress
from datetime import date, datetime, time, timedelta
from decimal import Context, Decimal, InvalidOperation
from numbers import Integral, Real
from typing import Any

from psycopg.adapt import PyFormat, Transformer
from psycopg.types.json import Json, Jsonb

from headrace._engine.core.durations import Instant
from headrace._engine.core.row import Row
from headrace.datastream.connectors._database.rows import field_names
from headrace.datastream.connectors._postgres.column_types import ColumnType
from headrace.datastream.formats import _exact

Spell = Callable[[Any], str]

INTEGER_BOUNDS = {"int2": 2**15, "int4": 2**31, "int8": 2**63}
_MOST_BYTES = {"name": 63, "char": 1}
_HEADER_SIZE = 4
"""Postgres adds it to the modifier of a string or a numeric."""
_PAST_MICROSECONDS = re.compile(r"[.,]\d{6}0*[1-9]")
# Python reads a date's offset as a time of day, and a fraction of a minute as one of a second.
_MISREAD = re.compile(r"^\d{4}-\d\d-\d\d[+-]|(?:^|[T ])\d\d(?::\d\d)?[.,]")
_ENDLESS = "infinity", "-infinity"
# The bits of an interval's modifier for seconds, minutes, hours and days, with their microseconds.
_INTERVAL_UNITS = {12: 1, 11: 60 * 10**6, 10: 3600 * 10**6, 3: 86_400 * 10**6}
_MADE_KEY = re.compile(r'"(?:-?\d[^"]*|true|false|null)": ')


def scalar_speller(kind: ColumnType) -> Spell:
    return _SPELLERS.get(kind.kind, _other)(kind)


def may_alter_text(kind: ColumnType) -> bool:
    """Whether the server might round or cut a value that comes as text."""
    is_exact = kind.modifier == -1 and not kind.kind.startswith(_INEXACT)
    return not is_exact or any(may_alter_text(part) for _, part in kind.parts)


_INEXACT = "time", "date", "interval", "name", "char"


def most_characters(kind: ColumnType) -> int | None:
    return kind.modifier - _HEADER_SIZE if kind.modifier >= 0 else None


def checked_text(text: str) -> str:
    if "\0" in text:
        raise ValueError("Postgres cannot store the character NUL")
    if not text.isascii():
        text.encode()  # raises for half a surrogate pair
    return str.__str__(text)


def _other(kind: ColumnType) -> Spell:
    """For types that keep what they take, such as `uuid`, `inet` and enums."""
    dumper_for = Transformer().get_dumper

    def spell(value: Any) -> str:
        if isinstance(value, str):
            return checked_text(value)
        if isinstance(value, Instant):
            return f"{_exact.datetime_at(_exact.nanos_of(value))}+00:00"
        if isinstance(value, bytes | bytearray | memoryview | list):
            raise ValueError("it needs a column of another type, such as bytea or an array")
        return bytes(dumper_for(value, PyFormat.TEXT).dump(value) or b"").decode()

    return spell


def _text(kind: ColumnType) -> Spell:
    as_text, characters = _other(kind), most_characters(kind)
    most_bytes = _MOST_BYTES.get(kind.kind)

    def spell(value: Any) -> str:
        text = as_text(value)
        if (characters and len(text) > characters) or (
            most_bytes and len(text.encode()) > most_bytes
        ):
            raise ValueError("it is too long")
        return text

    return spell


def _bytes(kind: ColumnType) -> Spell:
    def spell(value: Any) -> str:
        if isinstance(value, str) and "\\" in value:
            raise ValueError("its backslashes would be read as escapes. Pass bytes")
        return "\\x" + memoryview(value.encode() if isinstance(value, str) else value).hex()

    return spell


# Numbers


def _number(value: Any) -> int | float | Decimal:
    if isinstance(value, str):
        try:
            return Decimal(value)
        except InvalidOperation:
            raise ValueError("it is not a number") from None
    if isinstance(value, Decimal):
        return value
    if isinstance(value, Integral) and not isinstance(value, bool):
        return int(value)
    if isinstance(value, float) or (isinstance(value, Real) and hasattr(value, "dtype")):
        return float(value)
    raise ValueError("it is not a number")


def _integer(kind: ColumnType) -> Spell:
    bound = INTEGER_BOUNDS[kind.kind]

    def spell(value: Any) -> str:
        if not (number := Decimal(_number(value))).is_finite() or not -bound <= number < bound:
            raise ValueError("it is out of range")
        if number != (whole := int(number)):
            raise ValueError("it is not a whole number")
        return str(whole)

    return spell


def _floating(kind: ColumnType) -> Spell:
    nearest = _exact.nearest_single if kind.kind == "float4" else _exact.nearest_double
    return lambda value: repr(nearest(value if type(value) is float else _number(value)))


def _decimal(value: Any) -> Decimal:
    """A float stands for the digits that Python prints for it, so that 0.1 stays 0.1."""
    if type(value) is Decimal:
        return value
    number = _number(value)
    return Decimal(repr(number) if type(number) is float else number)


def precision_and_scale(kind: ColumnType) -> tuple[int, int]:
    if kind.kind == "money":
        return 18, kind.modifier
    precision, code = divmod(kind.modifier - _HEADER_SIZE, 1 << 16)
    return precision, ((code & 0x7FF) ^ 1024) - 1024  # eleven bits with a sign


def _numeric(kind: ColumnType) -> Spell:
    if kind.kind != "money" and kind.modifier == -1:
        return lambda value: str(_decimal(value))
    precision, scale = precision_and_scale(kind)
    step = Decimal(f"1e{-scale}")
    quantize = Context(prec=precision, traps=[]).quantize

    def spell(value: Any) -> str:
        if (number := _decimal(value)).is_qnan():
            return "NaN"
        if not (fitted := quantize(number, step)).is_finite():
            raise ValueError("it is out of range")
        if fitted != number:
            raise ValueError(f"it would be rounded to {fitted:f}. Round it first, if you want that")
        return f"{fitted:f}"

    return spell


# Times


def _parsed(text: str, parse: Callable[[str], Any]) -> Any:
    """What other spellings mean depends on the server's settings."""
    if _PAST_MICROSECONDS.search(text):
        raise ValueError("it is finer than the microseconds that Postgres stores")
    with suppress(ValueError):
        if not _MISREAD.search(text := text.strip()):
            return parse(text)
    raise ValueError("it is not in the usual form of ISO 8601, as in 2024-01-31T13:05:00+02:00")


def _require_precision(microseconds: int, digits: int) -> None:
    if digits >= 0 and microseconds % 10 ** (6 - digits):
        raise ValueError(f"it has more than {digits} digits after the second. Cut them off first")


def _moment(value: Any) -> datetime:
    """In UTC, which is also what a value without a zone stands for."""
    if type(value) is datetime:
        return _exact.to_utc(value)
    if isinstance(value, datetime | Instant):
        micros, rest = divmod(_exact.nanos_of(value), _exact.MICRO)
        if rest:
            raise ValueError("it is finer than the microseconds that Postgres stores")
        return _exact.datetime_at(micros * _exact.MICRO)
    if isinstance(value, date):
        return datetime.combine(value, time())
    if isinstance(value, str):
        return _exact.to_utc(_parsed(value, datetime.fromisoformat))
    raise ValueError("it is not a date or a moment")


def _timestamp(kind: ColumnType) -> Spell:
    def spell(value: Any) -> str:
        if type(value) is str and value in _ENDLESS:
            return value
        moment = _moment(value)
        if kind.modifier >= 0:
            _require_precision(moment.microsecond, kind.modifier)
        # A column without a zone drops the offset, and so holds the time in UTC.
        return moment.isoformat() + "+00"

    return spell


def _date(kind: ColumnType) -> Spell:
    def spell(value: Any) -> str:
        if type(value) is date or (type(value) is str and value in _ENDLESS):
            return str(value)
        if (moment := _moment(value)).time() != time():
            raise ValueError("its time of day would be lost, so call .date() on it")
        return str(moment.date())

    return spell


def _time(kind: ColumnType) -> Spell:
    def spell(value: Any) -> str:
        clock = _parsed(value, time.fromisoformat) if isinstance(value, str) else value
        if not isinstance(clock, time):
            raise ValueError("it is not a time of day")
        _require_precision(clock.microsecond, kind.modifier)
        if kind.kind == "timetz" and clock.utcoffset() is not None:
            return clock.isoformat()
        return f"{_exact.time_of(clock)}+00"

    return spell


def _interval(kind: ColumnType) -> Spell:
    fields, digits = divmod(kind.modifier, 1 << 16)
    units = [unit for bit, unit in _INTERVAL_UNITS.items() if fields & (1 << bit)]

    def spell(value: Any) -> str:
        if isinstance(value, str) and kind.modifier == -1 and not _PAST_MICROSECONDS.search(value):
            return checked_text(value)
        if not isinstance(value, timedelta):
            raise ValueError("it might be rounded. Pass a timedelta")
        rest = value.seconds * 10**6 + value.microseconds
        if getattr(value, "nanoseconds", 0) or (rest % units[0] if units else value):
            raise ValueError("it is finer than the column's smallest unit")
        _require_precision(value.microseconds, min(digits, 6))
        # With a sign on each part, it means the same in every IntervalStyle.
        return f"{value.days:+} days {value.seconds:+} seconds {value.microseconds:+} microseconds"

    return spell


# JSON


def _json(kind: ColumnType) -> Spell:
    encode = json.JSONEncoder(allow_nan=False, default=_json_stand_in).encode

    def spell(value: Any) -> str:
        if isinstance(value, str):  # it is JSON already
            return checked_text(value)
        text = encode(value)
        if _MADE_KEY.search(text):  # the keys 1 and "1" are spelled alike
            json.loads(text, object_pairs_hook=lambda p: _exact.same_keys(dict(p), len(p)))
        return text

    return spell


def _json_stand_in(value: Any) -> Any:
    if isinstance(value, Row):
        return value.as_dict() if field_names(value) else list(value)
    if isinstance(value, Json | Jsonb):
        return value.obj
    raise ValueError(f"a {type(value).__name__} has no form in JSON")


_SPELLERS: dict[str, Callable[[ColumnType], Spell]] = {
    **dict.fromkeys(INTEGER_BOUNDS, _integer),
    **dict.fromkeys(("float4", "float8"), _floating),
    **dict.fromkeys(("numeric", "money"), _numeric),
    **dict.fromkeys(("varchar", "bpchar", "name", "char"), _text),
    **dict.fromkeys(("timestamp", "timestamptz"), _timestamp),
    **dict.fromkeys(("time", "timetz"), _time),
    **dict.fromkeys(("json", "jsonb"), _json),
    "bytea": _bytes,
    "date": _date,
    "interval": _interval,
}
