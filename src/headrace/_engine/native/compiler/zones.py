"""Moments in a `ZoneInfo`.

The zone is part of the type. The words are the time on its clock, its offset and `fold`.

Only `zoneinfo` knows a zone's rules. Compiled code asks it once for each day, and keeps the answer
in a small table. A day is *steady* if the offset stays the same from two days before it to two days
after it. On such a day one offset turns local time into UTC and back, and no time comes twice. On
any other day each moment is worked out through Python.
"""

from collections.abc import Callable
from datetime import UTC, datetime, timedelta
from functools import cache, partial
from zoneinfo import ZoneInfo

from headrace._engine.native import types
from headrace._engine.native.backend.ir import WORD, Word
from headrace._engine.native.backend.memory import Words
from headrace._engine.native.compiler import arithmetic
from headrace._engine.native.compiler.context import Compiler
from headrace._engine.native.compiler.registry import function
from headrace._engine.native.compiler.values import Known, NotCompilable, Scalar, Value
from headrace._engine.native.library.calendar import DAY, NAIVE, SECOND
from headrace._engine.native.types import INT

_EPOCH = datetime(1970, 1, 1)
_REMEMBERED_DAYS = 1 << 12
_UNSTEADY = NAIVE


@function(ZoneInfo)
def _zone(c: Compiler, key: Value) -> Value:
    try:
        return Known(ZoneInfo(c.known(key, str)))
    except (KeyError, ValueError, OSError):
        c.give_up("names no time zone")


def zone_of(c: Compiler, moment: Value) -> ZoneInfo | None:
    type_ = c.type_of(moment)
    return type_.zone if isinstance(type_, types.Zoned) else None


def _utc_in(zone: ZoneInfo, microseconds: int) -> datetime:
    return (_EPOCH + timedelta(microseconds=microseconds)).replace(tzinfo=UTC).astimezone(zone)


def _local_in(zone: ZoneInfo, microseconds: int, fold: int) -> datetime:
    return (_EPOCH + timedelta(microseconds=microseconds)).replace(tzinfo=zone, fold=fold)


def _steady_offset(zone: ZoneInfo, day: int) -> int:
    offsets = {_utc_in(zone, (day + n) * DAY).utcoffset() or timedelta() for n in range(-2, 4)}
    return int(offsets.pop().total_seconds()) if len(offsets) == 1 else _UNSTEADY


@cache
def _days_of(zone: ZoneInfo) -> Words:
    """Pairs of a day and its offset. A day's place is the lowest bits of its number."""
    return Words([NAIVE, 0] * _REMEMBERED_DAYS)


def _by_day(
    c: Compiler,
    zone: ZoneInfo,
    time: Word,
    if_steady: Callable[[Word], tuple[Word, ...]],
    otherwise: Callable[[types.Type], Value],
) -> Value:
    if not types.is_shared_zone(zone):
        raise NotCompilable("has a ZoneInfo that does not come from its cache")
    b, type_, day = c.b, types.zoned(zone), arithmetic.floor_divmod(c, time, DAY)[0]
    place = b.add(b.mul(b.op("and", day, _REMEMBERED_DAYS - 1), 2 * WORD), _days_of(zone).address)

    def learn() -> None:
        offset = c.ask_python(partial(_steady_offset, zone), [c.an_int(day)], INT)
        b.store_all(place, [day, c.whole(offset)])

    c.choose(b.test("eq", b.load(place), day), lambda: None, learn)
    offset = b.load(place, 1)
    is_steady = b.test("ne", offset, _UNSTEADY)
    return c.choose(is_steady, lambda: Scalar(type_, if_steady(offset)), lambda: otherwise(type_))


def from_utc(c: Compiler, zone: ZoneInfo, utc: Word) -> Value:
    return _by_day(
        c,
        zone,
        utc,
        lambda offset: (c.b.add(utc, c.b.mul(offset, SECOND)), offset, 0),
        partial(c.ask_python, partial(_utc_in, zone), [c.an_int(utc)]),
    )


def from_local(c: Compiler, zone: ZoneInfo, local: Word, fold: Word = 0) -> Value:
    in_python = partial(c.ask_python, partial(_local_in, zone), [c.an_int(local), c.an_int(fold)])
    return _by_day(c, zone, local, lambda offset: (local, offset, fold), in_python)
