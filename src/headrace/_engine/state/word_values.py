"""Dates, times and decimals, from the whole numbers in which typed state holds them.

Checkpoints store these numbers, so their meaning must not change.
"""

from datetime import date, datetime, timedelta, timezone
from decimal import Decimal
from zoneinfo import ZoneInfo

EPOCH = datetime(1970, 1, 1)
MICROSECOND = timedelta(microseconds=1)
NAIVE = -(2**63)
"""In place of the offset from UTC, for a datetime that has none."""
HALF_DIGITS, BIAS = 19, 1 << 16
"""A decimal's lower word has so many digits, and this is added to its exponent."""


def make_date(days: int) -> date:
    return EPOCH.date() + timedelta(days)


def make_timedelta(microseconds: int) -> timedelta:
    return microseconds * MICROSECOND


def make_datetime(words: tuple[int, int]) -> datetime:
    zone = None if words[1] == NAIVE else timezone(timedelta(seconds=words[1]))
    return (EPOCH + words[0] * MICROSECOND).replace(tzinfo=zone)


def make_zoned(zone: ZoneInfo, words: tuple[int, int, int]) -> datetime:
    return (EPOCH + words[0] * MICROSECOND).replace(tzinfo=zone, fold=words[2])


def make_decimal(words: tuple[int, int, int]) -> Decimal:
    low, high, tail = words
    coefficient = high % 2**64 * 10**HALF_DIGITS + low % 2**64
    return Decimal(f"{'-' * (tail & 1)}{coefficient}E{(tail >> 1) - BIAS}")
