"""Scalars as formats convert them and programs spell them. What does not fit is a ValueError."""

import binascii
import re
from collections.abc import Callable
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from typing import Any

from headrace._engine.core.conversion import to_float32
from headrace._engine.core.durations import Instant
from headrace._engine.core.typeinfo import (
    BYTES,
    LOCAL_DATE,
    LOCAL_DATE_TIME,
    LOCAL_TIME,
    TypeInformation,
    Types,
)

INTEGER_BOUNDS = {
    info: 2 ** (bits - 1)
    for info, bits in (
        (Types.BYTE(), 8),
        (Types.SHORT(), 16),
        (Types.INT(), 32),
        (Types.LONG(), 64),
    )
}
OUT_OF_RANGE = "it is out of range. Declare a wider type"
EPOCH = datetime(1970, 1, 1)

_TRUTHS = {"true": True, "false": False, "1": True, "0": False}
_SECOND = timedelta(seconds=1)


def to_utc(moment: datetime) -> datetime:
    """The same moment in UTC, without a zone."""
    try:
        return moment.astimezone(UTC).replace(tzinfo=None) if moment.tzinfo else moment
    except OverflowError:
        raise ValueError("it is outside the years 1 to 9999") from None


def instant_of(moment: datetime) -> Instant:
    return Instant((to_utc(moment) - EPOCH) // _SECOND, moment.microsecond * 1000)


def datetime_of(instant: Instant) -> datetime:
    return EPOCH + timedelta(seconds=instant.seconds, microseconds=instant.nanos // 1000)


def date_of(moment: datetime) -> date:
    if moment.time() != time():
        raise ValueError("it has a time of day. Declare a TIMESTAMP column")
    return moment.date()


def fraction(nanos: int) -> str:
    """The decimals of a second, with their point and without trailing zeros."""
    return f".{nanos:09}".rstrip("0") if nanos else ""


def with_decimals(moment: time | datetime | Instant, digits: int) -> str:
    """For files. To see timestamps, pandas needs them all alike, and DuckDB a space in them."""
    if isinstance(moment, Instant):
        whole, nanos, zone = datetime_of(moment).isoformat(" ", "seconds"), moment.nanos, "Z"
    elif isinstance(moment, datetime):
        whole, nanos, zone = to_utc(moment).isoformat(" ", "seconds"), moment.microsecond * 1000, ""
    else:
        text = moment.isoformat("seconds")
        whole, nanos, zone = text[:8], moment.microsecond * 1000, text[8:]
    return whole + f".{nanos:09}"[: digits and digits + 1] + zone


def base64_text(data: bytes) -> str:
    return binascii.b2a_base64(data, newline=False).decode()


def in_range(info: TypeInformation, number: int) -> int:
    if (bound := INTEGER_BOUNDS.get(info)) and not -bound <= number < bound:
        raise ValueError(OUT_OF_RANGE)
    return number


def single(number: float) -> float:
    try:
        return to_float32(number)
    except OverflowError:
        raise ValueError(OUT_OF_RANGE) from None


def _spelled(parse: Callable[[str], Any], expected: str) -> Callable[[str], Any]:
    def parse_or_explain(text: str) -> Any:
        try:
            if "_" not in text:  # Python alone reads 1_000 as a number
                return parse(text.strip())
        except (ValueError, KeyError, ArithmeticError):
            pass
        raise ValueError(f"it is not {expected}")

    return parse_or_explain


_whole = _spelled(int, "a whole number")
_double = _spelled(float, "a number")
_any_decimal = _spelled(Decimal, "a number")
_date = _spelled(date.fromisoformat, "a date such as 2024-01-31")
_zoned_time = _spelled(time.fromisoformat, "a time such as 13:05:00")
_moment = _spelled(datetime.fromisoformat, "a timestamp such as 2024-01-31T13:05:00Z")


def _integer(info: TypeInformation) -> Callable[[str], int]:
    bound = INTEGER_BOUNDS[info]

    def parse(text: str) -> int:
        number: int = _whole(text)
        if not -bound <= number < bound:
            raise ValueError(OUT_OF_RANGE)
        return number

    return parse


def _decimal(text: str) -> Any:
    if not (number := _any_decimal(text)).is_finite():
        raise ValueError("it is not a finite number")
    return number


def _char(text: str) -> str:
    if len(text) != 1:
        raise ValueError("it is not one character")
    return text


def _time(text: str) -> Any:
    if (clock := _zoned_time(text)).utcoffset():
        raise ValueError("it has a time zone other than UTC")
    return clock.replace(tzinfo=None)


def _in_millis(moment: Any) -> Any:
    excess = moment.microsecond % 1000
    return moment.replace(microsecond=moment.microsecond - excess) if excess else moment


def _instant(text: str) -> Instant:
    if (moment := _moment(text)).tzinfo is None:
        raise ValueError("it has no time zone, such as Z or +02:00")
    instant = instant_of(moment)
    if nanos := re.search(r"[.,]\d{6}(\d{1,3})", text):
        instant.nanos += int(nanos[1].ljust(3, "0"))
    return instant


TEXT_PARSERS: dict[TypeInformation, Callable[[str], Any]] = {
    Types.STRING(): str,
    Types.CHAR(): _char,
    Types.BOOLEAN(): _spelled(lambda text: _TRUTHS[text.lower()], "true or false"),
    **{info: _integer(info) for info in INTEGER_BOUNDS},
    Types.BIG_INT(): _whole,
    Types.DOUBLE(): _double,
    Types.FLOAT(): lambda text: single(_double(text)),
    Types.BIG_DEC(): _decimal,
    Types.SQL_DATE(): _date,
    Types.SQL_TIME(): lambda text: _in_millis(_time(text)),
    Types.SQL_TIMESTAMP(): lambda text: _in_millis(to_utc(_moment(text))),
    LOCAL_DATE: _date,
    LOCAL_TIME: _time,
    LOCAL_DATE_TIME: lambda text: to_utc(_moment(text)),
    Types.INSTANT(): _instant,
    BYTES: _spelled(lambda text: binascii.a2b_base64(text, strict_mode=True), "Base64"),
}
