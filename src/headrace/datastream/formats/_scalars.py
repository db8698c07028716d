"""Scalars as programs spell them in text. What does not fit is a ValueError."""

import binascii
import math
import re
from collections.abc import Callable, Sequence
from datetime import date, datetime, time
from decimal import Decimal
from typing import Any

from headrace._engine.core.durations import Instant
from headrace._engine.core.typeinfo import (
    BYTES,
    LOCAL_DATE,
    LOCAL_DATE_TIME,
    LOCAL_TIME,
    TypeInformation,
    Types,
)
from headrace.datastream.formats._exact import (
    FINER_THAN_MICROS,
    INTEGER_BOUNDS,
    SECOND,
    datetime_at,
    instant_at,
    nanos_of,
    nearest_double,
    nearest_single,
    time_of,
    to_utc,
    whole,
)

_TRUTHS = {"true": True, "false": False, "1": True, "0": False}
_FINER_DIGITS = re.compile(r"[.,]\d{6}(\d+)")
# `fromisoformat` takes the offset in 2024-01-31+02:00 for a time, and 13.5 for 13:00:00.5.
_CLOCK = r"\d\d(?::?\d\d(?::?\d\d(?:[.,]\d+)?)?)?(?![\d:.,])"
_IS_TIME = re.compile(f"T?{_CLOCK}").match
_IS_TIMESTAMP = re.compile(rf"\d{{4}}-?(?:\d\d-?\d\d|W\d\d-?\d)(?:$|[^-+\d]{_CLOCK})").match


def fraction(nanos: int) -> str:
    """The decimals of a second, with their point and without trailing zeros."""
    return f".{nanos:09}".rstrip("0") if nanos else ""


def whole_seconds(instant: Instant, separator: str = " ") -> str:
    return datetime_at(instant.seconds * SECOND).isoformat(separator)


def with_decimals(moment: time | datetime | Instant, digits: int) -> str:
    """For files: a moment in UTC with that many decimals, or with more if it has more.

    To see timestamps, pandas needs them all alike, and DuckDB a space in them.
    """
    if isinstance(moment, Instant):
        seconds, nanos, zone = whole_seconds(moment), moment.nanos, "Z"
    elif isinstance(moment, datetime):
        seconds, nanos, zone = moment.isoformat(" ", "seconds"), moment.microsecond * 1000, ""
    else:
        seconds, nanos, zone = moment.isoformat("seconds"), moment.microsecond * 1000, ""
    while nanos % 10 ** (9 - digits):
        digits += 3 - digits % 3
    return seconds + f".{nanos:09}"[: digits and digits + 1] + zone


def base64_text(data: bytes) -> str:
    return binascii.b2a_base64(data, newline=False).decode()


def plain_timestamp(text: str) -> datetime | None:
    """A quick way to read the usual spelling, with no digits past the microsecond."""
    if text[13:17:3] == "::" and text[10] in "T " and not text[26:27].isdigit():
        try:
            return datetime.fromisoformat(text)
        except ValueError:
            pass
    return None


def iso_timestamp(text: str) -> datetime:
    """Python cuts the text's digits past the microsecond. See `finer_nanos` for those."""
    if not _IS_TIMESTAMP(text):
        raise ValueError
    return datetime.fromisoformat(text)


def _iso_time(text: str) -> time:
    if not _IS_TIME(text):
        raise ValueError
    return time.fromisoformat(text)


def finer_nanos(text: str) -> int:
    """The nanoseconds past the last whole microsecond in the text of a time."""
    if not (found := _FINER_DIGITS.search(text)):
        return 0
    if found[1][3:].strip("0"):
        raise ValueError("it has digits past the nanosecond. Declare it a string")
    return int(found[1][:3].ljust(3, "0"))


def in_micros(text: str) -> str:
    """The text of a time, if a `datetime` or a `time` can hold all of its digits."""
    if finer_nanos(text):
        raise ValueError(FINER_THAN_MICROS)
    return text


def instant_in(text: str, parse: Callable[[str], datetime]) -> Instant:
    """`parse` reads the spellings that are not plain."""
    plain = plain_timestamp(text)
    if (moment := plain or parse(text)).tzinfo is None:
        raise ValueError("it has no time zone, such as Z or +02:00. Declare a TIMESTAMP column")
    return instant_at(nanos_of(moment) + (0 if plain else finer_nanos(text)))


def _spelled(parse: Callable[[str], Any], expected: str) -> Callable[[str], Any]:
    def parse_or_explain(text: str) -> Any:
        try:
            if "_" not in text:  # Python alone reads 1_000 as a number
                return parse(text.strip())
        except (ValueError, KeyError, ArithmeticError):
            pass
        raise ValueError(f"it is not {expected}")

    return parse_or_explain


_double = _spelled(float, "a number")
_any_decimal = _spelled(Decimal, "a number")
_date = _spelled(date.fromisoformat, "a date such as 2024-01-31")
_zoned_time = _spelled(_iso_time, "a time such as 13:05:00")
_moment = _spelled(iso_timestamp, "a timestamp such as 2024-01-31T13:05:00Z")


_any_whole = _spelled(Decimal, "a whole number")


def _integer(info: TypeInformation) -> Callable[[str], int]:
    bound = INTEGER_BOUNDS.get(info, math.inf)

    def parse(text: str) -> int:
        if text.removeprefix("-").isdecimal() and -bound <= (number := int(text)) < bound:
            return number
        return whole(_any_whole(text), info)

    return parse


def _nearest_double(text: str) -> float:
    return nearest_double(text) if math.isinf(number := _double(text)) else number


def _nearest_single(text: str) -> float:
    _double(text)
    return nearest_single(text)


def doubles(texts: Sequence[str] | Sequence[bytes]) -> list[float]:
    """A column at once. Raises ValueError if a text is no finite number, to have it read alone."""
    numbers = list(map(float, texts))
    if not math.isfinite(sum(numbers)):
        raise ValueError
    return numbers


def _decimal(text: str) -> Any:
    if not (number := _any_decimal(text)).is_finite():
        raise ValueError("it is not a finite number")
    return number


def _char(text: str) -> str:
    if len(text) != 1:
        raise ValueError("it is not one character")
    return text


def _time(text: str) -> time:
    return time_of(_zoned_time(in_micros(text)))


def _timestamp(text: str) -> datetime:
    return to_utc(plain_timestamp(text) or _moment(in_micros(text)))


TEXT_PARSERS: dict[TypeInformation, Callable[[str], Any]] = {
    Types.STRING(): str,
    Types.CHAR(): _char,
    Types.BOOLEAN(): _spelled(lambda text: _TRUTHS[text.lower()], "true or false"),
    **{info: _integer(info) for info in (*INTEGER_BOUNDS, Types.BIG_INT())},
    Types.DOUBLE(): _nearest_double,
    Types.FLOAT(): _nearest_single,
    Types.BIG_DEC(): _decimal,
    **dict.fromkeys((Types.SQL_DATE(), LOCAL_DATE), _date),
    **dict.fromkeys((Types.SQL_TIME(), LOCAL_TIME), _time),
    **dict.fromkeys((Types.SQL_TIMESTAMP(), LOCAL_DATE_TIME), _timestamp),
    Types.INSTANT(): lambda text: instant_in(text, _moment),
    BYTES: _spelled(lambda text: binascii.a2b_base64(text, strict_mode=True), "Base64"),
}
