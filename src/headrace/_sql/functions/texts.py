"""Values as text and text as values, in the spellings of Flink's CAST."""

import re
from datetime import date, datetime
from decimal import Context, Decimal
from typing import NoReturn

from headrace._engine.core.arguments import shorten
from headrace._engine.core.rendering import java_format
from headrace._engine.core.typeinfo import Types
from headrace._sql.runtime import (
    DAY,
    HOUR,
    MINUTE,
    SECOND,
    as_date,
    as_datetime,
    days_of,
    divide_rounding,
    micros_of,
)

_EXACT = Context(prec=999)
_INTEGER = re.compile(r"([+-]?[0-9]+)(?:\.[0-9]*)?")
_NUMBER = re.compile(r"[+-]?(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][+-]?[0-9]{1,4})?")
_DATE = r"([0-9]{4})(?:-([0-9]{1,2})(?:-([0-9]{1,2}))?)?"
_TIME = r"([0-9]{1,2}):([0-9]{1,2})(?::([0-9]{1,2})(?:\.([0-9]{0,9}))?)?"
_DATE_TIME = re.compile(f"{_DATE}(?:[ T]{_TIME})?")
_TIME_ALONE = re.compile(_TIME)
_TRUTHS = {
    **dict.fromkeys(("true", "t", "yes", "y", "1"), True),
    **dict.fromkeys(("false", "f", "no", "n", "0"), False),
}
_JAVA_DOUBLE = java_format(Types.DOUBLE())
_JAVA_FLOAT = java_format(Types.FLOAT())


def _refuse(text: str, what: str) -> NoReturn:
    raise ValueError(f"{shorten(text)} is not {what}. TRY_CAST would give NULL for it")


def parse_integer(text: str) -> int:
    """A fraction is cut off."""
    if text.isascii() and text.isdigit():
        return int(text)
    found = _INTEGER.fullmatch(text.strip())
    return int(found[1]) if found else _refuse(text, "a whole number")


def parse_double(text: str) -> float:
    text = text.strip()
    if _NUMBER.fullmatch(text) or text.lstrip("+-") in ("NaN", "Infinity"):
        return float(text)
    return _refuse(text, "a number")


def parse_decimal(text: str, scale: int) -> int:
    if not _NUMBER.fullmatch(text.strip()):
        _refuse(text, "a number")
    return unscaled(Decimal(text), scale)


def unscaled(number: Decimal, scale: int) -> int:
    if abs(number.adjusted()) > 99:  # 1E+999999999 would take long to work out
        return 0 if number.adjusted() < 0 or not number else 10**99
    numerator, denominator = number.as_integer_ratio()
    return divide_rounding(numerator * 10**scale, denominator)


def as_decimal(number: int, scale: int) -> Decimal:
    return Decimal(number).scaleb(-scale, _EXACT)


def double_to_unscaled(number: float, scale: int) -> int:
    """A float counts as the shortest decimal that stands for it."""
    return unscaled(Decimal(repr(number)), scale)


def parse_boolean(text: str) -> bool:
    truth = _TRUTHS.get(text.lower())
    return _refuse(text, "TRUE or FALSE") if truth is None else truth


def parse_timestamp(text: str) -> int:
    found = _DATE_TIME.fullmatch(text.strip())
    if not found:
        _refuse(text, "a date or a timestamp such as '2025-01-31 13:05:00'")
    day = datetime(int(found[1]), int(found[2] or 1), int(found[3] or 1))
    return micros_of(day) + _clock(found[4], found[5], found[6], found[7])


def parse_date(text: str) -> int:
    if len(text) == 10 and text[4] == "-" == text[7]:
        return days_of(date.fromisoformat(text))
    return parse_timestamp(text) // DAY


def parse_time(text: str) -> int:
    found = _TIME_ALONE.fullmatch(text.strip())
    if not found:
        _refuse(text, "a time such as '13:05:00'")
    return _clock(found[1], found[2], found[3], found[4])


def _clock(hour: str | None, minute: str | None, second: str | None, fraction: str | None) -> int:
    hours, minutes, seconds = int(hour or 0), int(minute or 0), int(second or 0)
    if hours > 23 or minutes > 59 or seconds > 59:
        raise ValueError(f"{hour}:{minute}:{second or '00'} is not a time of day")
    micros = int(((fraction or "") + "000000")[:6])
    return hours * HOUR + minutes * MINUTE + seconds * SECOND + micros


def double_text(number: float) -> str:
    return _JAVA_DOUBLE(number)


def float_text(number: float) -> str:
    return _JAVA_FLOAT(number)


def decimal_text(number: int, scale: int) -> str:
    digits = str(abs(number)).zfill(scale + 1)
    text = f"{digits[:-scale]}.{digits[-scale:]}" if scale else digits
    return "-" + text if number < 0 else text


def date_text(days: int) -> str:
    day = as_date(days)
    return f"{day.year:04d}-{day.month:02d}-{day.day:02d}"


def time_text(micros: int, digits: int) -> str:
    """With this many digits after the second, or with -1 as many as are needed."""
    text = f"{micros // HOUR:02d}:{micros // MINUTE % 60:02d}:{micros // SECOND % 60:02d}"
    return _with_fraction(text, micros, digits)


def _with_fraction(text: str, micros: int, digits: int) -> str:
    fraction = f"{micros % SECOND:06d}000"
    fraction = fraction.rstrip("0") if digits < 0 else fraction[:digits]
    return f"{text}.{fraction}" if fraction else text


def timestamp_text(micros: int, digits: int, separator: str = " ") -> str:
    """The separator is a space or a T."""
    moment = as_datetime(micros)
    text = (
        moment.isoformat(" ", "seconds") if separator == " " else moment.isoformat("T", "seconds")
    )
    return _with_fraction(text, micros, digits)


def duration_text(micros: int) -> str:
    return f"{'-' if micros < 0 else '+'}{abs(micros) // DAY} {time_text(abs(micros) % DAY, 3)}"


def months_text(months: int) -> str:
    return f"{'-' if months < 0 else '+'}{abs(months) // 12}-{abs(months) % 12:02d}"
