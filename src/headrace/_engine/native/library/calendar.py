"""Dates and times. A moment is the microseconds since 1970 on its own clock, and that one's offset.

The readers take only spellings that every Python version reads alike. They write those two words to
`out`, and return whether they could.
"""

from headrace._engine.native.backend.memory import Words
from headrace._engine.native.backend.primitives import byte, inline, load, set_byte, stack, store
from headrace._engine.native.library.numbers import is_digit
from headrace._engine.native.library.text import head
from headrace._engine.state.word_values import NAIVE as NAIVE

SECOND = 1_000_000
DAY = 86_400 * SECOND
MONTH_NAMES = ["Jan", "Feb", "Mar", "Apr", "May", "Jun", "Jul", "Aug", "Sep", "Oct", "Nov", "Dec"]

_months = Words([int.from_bytes(name.encode(), "little") for name in MONTH_NAMES])
_MONTHS = _months.address
_MARCH_OF_YEAR_0 = 719_468
"""Days before 1970. Years that start in March have their leap day last."""
YEAR, MONTH, DAY_OF_MONTH, HOUR, MINUTE, SECONDS, MICROSECONDS, OFFSET = range(8)
MONTH_NAME, SHORT_YEAR, HOUR_OF_12, HALF_OF_DAY = range(8, 12)
"""Further steps of `read_formatted`. The half of the day must follow its hour."""


def days_since_1970(year: int, month: int, day: int) -> int:
    """NAIVE if there is no such date."""
    if not (1 <= year <= 9999 and 1 <= month <= 12 and day >= 1):
        return NAIVE
    if day > 28:
        is_leap = year % 4 == 0 and (year % 100 != 0 or year % 400 == 0)
        if day > (28 + int(is_leap) if month == 2 else 30 + (month + month // 8) % 2):
            return NAIVE
    year -= int(month < 3)
    before_month = (153 * ((month + 9) % 12) + 2) // 5
    leap_days = year // 4 - year // 100 + year // 400
    return 365 * year + leap_days + before_month + day - 1 - _MARCH_OF_YEAR_0


def date_parts(days: int, out: int) -> None:
    days += _MARCH_OF_YEAR_0
    era, in_era = days // 146_097, days % 146_097
    year = (in_era - in_era // 1460 + in_era // 36_524 - in_era // 146_096) // 365
    in_year = in_era - (365 * year + year // 4 - year // 100)
    month = (5 * in_year + 2) // 153
    store(out, YEAR, 400 * era + year + int(month >= 10))
    store(out, MONTH, (month + 2) % 12 + 1)
    store(out, DAY_OF_MONTH, in_year - (153 * month + 2) // 5 + 1)


def moment_of(parts: int, out: int) -> bool:
    days = days_since_1970(load(parts, YEAR), load(parts, MONTH), load(parts, DAY_OF_MONTH))
    hour, minute, second = load(parts, HOUR), load(parts, MINUTE), load(parts, SECONDS)
    fraction = load(parts, MICROSECONDS)
    store(out, 0, days * DAY + ((hour * 60 + minute) * 60 + second) * SECOND + fraction)
    store(out, 1, load(parts, OFFSET))
    is_time = 0 <= hour < 24 and 0 <= minute < 60 and 0 <= second < 60 and 0 <= fraction < SECOND
    return days != NAIVE and is_time


@inline
def write_padded(number: int, digits: int, out: int) -> int:
    for n in range(digits):
        set_byte(out + digits - 1 - n, ord("0") + number % 10)
        number //= 10
    return digits


def write_offset(seconds: int, colon: int, out: int) -> int:
    """As +0100, or with a `colon` other than 0 as +01:00. Seconds are written if there are any."""
    set_byte(out, ord("-") if seconds < 0 else ord("+"))
    seconds, size = max(seconds, -seconds), 3
    write_padded(seconds // 3600, 2, out + 1)
    for n in range(2 if seconds % 60 else 1):
        set_byte(out + size, colon)
        size += int(colon != 0)
        size += write_padded((seconds if n else seconds // 60) % 60, 2, out + size)
    return size


def _number(at: int, end: int, digits: int) -> int:
    """-1 if it is not there."""
    if end - at < digits:
        return -1
    number = 0
    for n in range(digits):
        if not is_digit(byte(at + n)):
            return -1
        number = number * 10 + byte(at + n) - ord("0")
    return number


def _read_fraction(at: int, end: int, parts: int) -> int:
    """These two return where they stopped, or 0."""
    number, scale = 0, SECOND
    while at < end and is_digit(byte(at)) and scale > 1:
        number, scale, at = number * 10 + byte(at) - ord("0"), scale // 10, at + 1
    store(parts, MICROSECONDS, number * scale)
    return at if scale < SECOND else 0


def _read_offset(at: int, end: int, parts: int) -> int:
    """It must end the text."""
    store(parts, OFFSET, 0)
    if end - at == 1 and byte(at) == ord("Z"):
        return end
    if end - at != 5 and (end - at != 6 or byte(at + 3) != ord(":")):
        return 0
    hours, minutes = _number(at + 1, end, 2), _number(end - 2, end, 2)
    seconds = hours * 3600 + minutes * 60
    store(parts, OFFSET, seconds if byte(at) == ord("+") else -seconds)
    is_signed = byte(at) == ord("+") or byte(at) == ord("-")
    return end if is_signed and 0 <= hours < 24 and 0 <= minutes < 60 else 0


@inline
def _start_parts(parts: int) -> None:
    for n in range(OFFSET):
        store(parts, n, int(n <= DAY_OF_MONTH))
    store(parts, YEAR, 1900)
    store(parts, OFFSET, NAIVE)


def read_iso(start: int, size: int, out: int) -> bool:
    parts, at, end = stack(8), start + 4, start + size
    _start_parts(parts)
    store(parts, YEAR, _number(start, end, 4))
    for n in range(5):
        if at == end and (n == 2 or n == 4):
            return moment_of(parts, out)
        between = byte(at) if at < end else 0
        if n == 2 and between == ord(" "):
            between = ord("T")
        if between != (ord("-") if n < 2 else ord("T") if n == 2 else ord(":")):
            return False
        store(parts, MONTH + n, _number(at + 1, end, 2))
        at += 3
    if at < end and byte(at) == ord("."):
        at = _read_fraction(at + 1, end, parts)
        while at and at < end and is_digit(byte(at)):
            at += 1
    if at and at < end:
        at = _read_offset(at, end, parts)
    return at == end and moment_of(parts, out)


def read_formatted(at: int, size: int, steps: int, count: int, out: int) -> bool:
    """Each step is a byte that must come next, or 256 plus a part or one of the steps above."""
    parts, end = stack(8), at + size
    _start_parts(parts)
    for n in range(count):
        step = load(steps, n) - 256
        if at == 0 or at >= end:
            return False
        if step < 0:
            at = at + 1 if byte(at) == step + 256 else 0
        elif step < MICROSECONDS:
            digits = 4 if step == YEAR else 2
            store(parts, step, _number(at, end, digits))
            at += digits
        elif step == MICROSECONDS:
            at = _read_fraction(at, end, parts)
        elif step == OFFSET:
            at = _read_offset(at, end, parts)
        elif SHORT_YEAR <= step <= HOUR_OF_12:
            number, at = _number(at, end, 2), at + 2
            if number < 0 or (step == HOUR_OF_12 and not 1 <= number <= 12):
                return False
            if step == SHORT_YEAR:
                store(parts, YEAR, number + (2000 if number <= 68 else 1900))
            else:
                store(parts, HOUR, number % 12)
        elif step == HALF_OF_DAY:
            if (byte(at) != ord("A") and byte(at) != ord("P")) or byte(at + 1) != ord("M"):
                return False
            store(parts, HOUR, load(parts, HOUR) + 12 * int(byte(at) == ord("P")))
            at += 2
        else:
            store(parts, MONTH, 0)
            for month in range(12):
                if head(at, 3) == load(_MONTHS, month):
                    store(parts, MONTH, month + 1)
            at += 3
    return at == end and moment_of(parts, out)
