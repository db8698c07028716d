"""The session's time zone, and conversions between instants and its wall-clock time."""

import os
import re
from contextvars import ContextVar
from datetime import UTC, datetime, timedelta, timezone, tzinfo
from functools import cache
from zoneinfo import ZoneInfo

from headrace._sql.errors import SqlError
from headrace._sql.runtime import HOUR, as_datetime, micros_of

SESSION_ZONE: ContextVar[tzinfo] = ContextVar("headrace_session_zone", default=UTC)
"""Set while a statement is planned."""

_MICROSECOND = timedelta(microseconds=1)
_LONGEST_SHIFT = 2 * HOUR


def machine_zone_name() -> str:
    """What Flink takes if `table.local-time-zone` is not set."""
    name = os.environ.get("TZ", "").lstrip(":") or "/etc/localtime"
    if name.startswith("/"):
        name = os.path.realpath(name).partition("/zoneinfo/")[2]
    return name or "UTC"


@cache
def zone_named(name: str) -> tzinfo:
    if name.removeprefix("Etc/") in ("UTC", "GMT", "Z"):
        return UTC
    try:
        if found := re.fullmatch(r"(?:UTC|GMT)?([+-])(\d\d?)(?::?(\d\d))?", name):
            offset = timedelta(hours=int(found[2]), minutes=int(found[3] or 0))
            return timezone(-offset if found[1] == "-" else offset)
        return ZoneInfo(name)
    except (KeyError, ValueError, OSError):
        raise SqlError(
            f"There is no time zone {name!r}. Give a name such as 'Europe/Oslo' or 'GMT+08:00'."
        ) from None


def fixed_offset(zone: tzinfo) -> int | None:
    """In microseconds, if the zone's clocks never change."""
    offset = zone.utcoffset(None)
    return None if offset is None else offset // _MICROSECOND


def in_zone(instant: int, zone: tzinfo) -> datetime:
    return as_datetime(instant).replace(tzinfo=UTC).astimezone(zone)


def to_local(instant: int, zone: tzinfo) -> int:
    return micros_of(in_zone(instant, zone).replace(tzinfo=None))


def to_instant(local: int, zone: tzinfo, fold: int = 0) -> int:
    """A time that the clocks show twice is taken as the first, unless `fold` is 1."""
    offset = as_datetime(local).replace(tzinfo=zone, fold=fold).utcoffset()
    return local - (offset or timedelta()) // _MICROSECOND


def last_instant_before(local: int, zone: tzinfo) -> int:
    """The last instant, in milliseconds, at which the clocks show a time before `local`."""
    last = local - 1000
    return max(to_instant(last, zone), to_instant(last, zone, fold=1)) // 1000


def local_watermark(watermark_ms: int, zone: tzinfo) -> int:
    """A wall-clock time, in milliseconds, that no instant after the watermark is at or before."""
    low, high = watermark_ms * 1000, watermark_ms * 1000 + _LONGEST_SHIFT
    now, later_offset = to_local(low, zone), to_local(high, zone) - high
    if later_offset >= now - low:
        return now // 1000
    while high - low > 1:  # the clocks are about to go back: find the moment
        middle = (low + high) // 2
        is_after = to_local(middle, zone) - middle == later_offset
        low, high = (low, middle) if is_after else (middle, high)
    return min(now, high + later_offset - 1) // 1000


def instant_watermark(local_ms: int, zone: tzinfo) -> int:
    """The reverse of `local_watermark`. It errs on the early side."""
    local = local_ms * 1000
    return min(to_instant(local, zone), to_instant(local, zone, fold=1)) // 1000
