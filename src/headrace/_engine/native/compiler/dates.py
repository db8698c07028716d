"""Dates, spans of time and moments.

A date is the days since 1970, and a span is microseconds. A moment starts with the microseconds
since 1970 on its own clock, and that clock's offset. `zones` has the moments in a `ZoneInfo`.
"""

import re
import sys
import time
from collections.abc import Callable
from datetime import UTC, date, datetime, timedelta, timezone
from functools import partial
from typing import Any
from zoneinfo import ZoneInfo

from headrace._engine.native import types
from headrace._engine.native.backend.ir import Word
from headrace._engine.native.backend.memory import Words
from headrace._engine.native.compiler import arithmetic, zones
from headrace._engine.native.compiler.context import Compiler
from headrace._engine.native.compiler.registry import ATTRIBUTES, function, method
from headrace._engine.native.compiler.values import NONE, ZERO, Known, NotCompilable, Scalar, Value
from headrace._engine.native.library import calendar
from headrace._engine.native.library.calendar import DAY, NAIVE, SECOND
from headrace._engine.native.types import DATE, DATETIME, FLOAT, INT, TIMEDELTA

_FIRST_DAY, _LAST_DAY = ((day - date(1970, 1, 1)).days for day in (date.min, date.max))
_DIRECTIVES = {f"%{letter}": 256 + number for number, letter in enumerate("YmdHMSfzbyIp")}
_ON_MICROSECONDS = {("*", int), ("//", int), ("//", timedelta), ("%", timedelta)}
"""The operators on a span that just work on its microseconds, with their right operands."""
_MICROSECONDS_IN = {
    "days": DAY,
    "seconds": SECOND,
    "microseconds": 1,
    "milliseconds": 1000,
    "minutes": 60 * SECOND,
    "hours": 3600 * SECOND,
    "weeks": 7 * DAY,
}


def _is_utc(c: Compiler) -> bool:
    """Whether the local clock is, and so naive moments are."""
    return bool(
        c.assumptions.entry(time, vars(time), "tzname") == ("UTC", "UTC") and not time.timezone
    )


def _offset(c: Compiler, zone: Value) -> Word:
    thing = c.known(zone)
    if thing is not None and not types.is_fixed_offset(thing):
        raise NotCompilable("has a time zone that is not a fixed offset")
    return NAIVE if thing is None else int(thing.utcoffset(None).total_seconds())


def _on_clock(c: Compiler, local: Word, zone: Value, fold: Word = 0) -> Value:
    """The moment at which the zone's clock shows this time."""
    if c.class_of(zone) is ZoneInfo:
        return zones.from_local(c, c.known(zone), local, fold)
    c.expect(c.b.test("eq", fold, 0), "has a time that comes twice")
    return Scalar(DATETIME, (local, _offset(c, zone)))


def _at_utc(c: Compiler, utc: Word, zone: Value) -> Value:
    if c.class_of(zone) is ZoneInfo:
        return zones.from_utc(c, c.known(zone), utc)
    offset = _offset(c, zone)
    local = c.b.add(utc, 0 if offset == NAIVE else int(offset) * SECOND)
    return Scalar(DATETIME, (_in_range(c, local, DAY), offset))


def _moved_to(c: Compiler, moment: Value, local: Word, fold: Word = 0) -> Value:
    """Another time on the moment's own clock."""
    if zone := zones.zone_of(c, moment):
        return zones.from_local(c, zone, local, fold)
    return Scalar(DATETIME, (local, c.words(moment, datetime)[1]))


def _in_range(c: Compiler, word: Word, unit: int) -> Word:
    since_first = c.b.op("sub", word, _FIRST_DAY * unit)
    c.expect(c.b.test("ult", since_first, (_LAST_DAY + 1 - _FIRST_DAY) * unit), "has no valid year")
    return word


def _in_utc(c: Compiler, moment: Value) -> Word:
    local, offset, *_ = c.words(moment, datetime)
    return c.b.sub(local, c.b.mul(c.b.select(c.b.test("eq", offset, NAIVE), 0, offset), SECOND))


def comparable(c: Compiler, left: Value, right: Value) -> tuple[Word, Word]:
    """Two moments in one `ZoneInfo` are compared by its clock, and all others in UTC."""
    cls = c.class_of(left)
    if cls is not datetime or (zones.zone_of(c, left) or False) is zones.zone_of(c, right):
        return c.words(left, cls)[0], c.words(right, cls)[0]
    are_naive = [c.b.widen(c.b.test("eq", c.words(v, datetime)[1], NAIVE)) for v in (left, right)]
    c.expect(c.b.test("eq", *are_naive), "mixes naive and aware times")
    return _in_utc(c, left), _in_utc(c, right)


def binary(c: Compiler, symbol: str, real: Callable[..., Any], left: Value, right: Value) -> Value:
    first, second = c.class_of(left), c.class_of(right)
    if first is second and (symbol == "-" or (symbol, first) == ("+", timedelta)):
        span = arithmetic.checked(c, symbol, *comparable(c, left, right))
        return Scalar(TIMEDELTA, (c.b.mul(span, DAY) if first is date else span,))
    if symbol in "+*" and first in (timedelta, int) and second is not int and first is not second:
        left, right, first, second = right, left, second, first
    if first in (date, datetime) and second is timedelta and symbol in ("+", "-"):
        span = c.words(right, timedelta)[0]
        if first is date:
            span = arithmetic.floor_divmod(c, span, DAY)[0]
        moved = arithmetic.checked(c, symbol, c.words(left, first)[0], span)
        if first is date:
            return Scalar(DATE, (_in_range(c, moved, 1),))
        return _moved_to(c, left, _in_range(c, moved, DAY))
    if first is timedelta and (symbol, second) in _ON_MICROSECONDS:
        numbers = (Scalar(INT, c.words(each, timedelta, int)) for each in (left, right))
        result = c.call(Known(real), *numbers)
        is_span = second is int or symbol == "%"
        return Scalar(TIMEDELTA, c.words(result, int)) if is_span else result
    if (first, symbol, second) == (timedelta, "/", timedelta):
        spans = [c.words(each, timedelta)[0] for each in (left, right)]
        are_exact = (c.b.test("ule", c.b.op("add", each, 2**53), 2**54) for each in spans)
        return c.choose(
            c.b.both(*are_exact),
            lambda: arithmetic.divided(c, *(Scalar(INT, (each,)) for each in spans)),
            lambda: c.ask_python(real, [left, right], FLOAT),
        )
    type_ = FLOAT if (symbol, second) == ("/", timedelta) else TIMEDELTA
    return c.ask_python(real, [left, right], type_)


@function(datetime)
def _datetime(
    c: Compiler,
    year: Value,
    month: Value,
    day: Value,
    hour: Value = ZERO,
    minute: Value = ZERO,
    second: Value = ZERO,
    microsecond: Value = ZERO,
    tzinfo: Value = NONE,
) -> Value:
    parts = [*map(c.whole, (year, month, day, hour, minute, second, microsecond)), NAIVE]
    out = c.b.stack(2)
    c.expect(c.b.call(calendar.moment_of, c.on_stack(parts), out), "has no valid date and time")
    return _on_clock(c, c.b.load(out), tzinfo)


@function(date)
def _date(c: Compiler, year: Value, month: Value, day: Value) -> Value:
    return _date_of(c, _datetime(c, year, month, day))


@function(timezone)
def _timezone(c: Compiler, offset: Value, /) -> Value:
    raise NotCompilable("makes a time zone that is not constant")


@function(timedelta)
def _timedelta(c: Compiler, /, *given: Value, **named: Value) -> Value:
    parts = dict(zip(_MICROSECONDS_IN, given, strict=False))
    if (
        len(given) > len(parts)
        or parts.keys() & named.keys()
        or named.keys() - _MICROSECONDS_IN.keys()
    ):
        c.fail(TypeError)
    parts |= named
    floats = [name for name, value in parts.items() if c.class_of(value) is float]
    if len(floats) > 1:
        values = list(parts.values())
        return c.ask_python(
            lambda *v: timedelta(**dict(zip(parts, v, strict=True))), values, TIMEDELTA
        )
    total: Word = 0
    for name in (each for each in parts if each not in floats):
        part = arithmetic.checked(c, "*", c.whole(parts[name]), _MICROSECONDS_IN[name])
        total = arithmetic.checked(c, "+", total, part)
    for name in floats:
        given = c.an_int(total), parts[name], Known(_MICROSECONDS_IN[name])
        total = c.whole(c.call(Known(_with_float), *given))
    return Scalar(TIMEDELTA, (total,))


def _with_float(total: int, count: float, unit: int) -> int:
    """A recipe that adds so many units to the microseconds, and rounds as `timedelta` does."""
    part = (count - int(count)) * unit
    total += int(count) * unit + int(part)
    rest = part - int(part)
    if abs(rest) > 0.5 or (abs(rest) == 0.5 and total % 2):
        return total + (1 if rest > 0 else -1)
    return total


def _read(c: Compiler, is_read: str, out: Word, real: Any, *arguments: Value) -> Value:
    return c.choose(
        is_read, lambda: c.load(DATETIME, out), lambda: c.ask_python(real, arguments, DATETIME)
    )


@function(datetime.fromisoformat)
def _fromisoformat(c: Compiler, text: Value, /) -> Value:
    out = c.b.stack(2)
    is_read = c.b.call(calendar.read_iso, *c.string(text), out)
    return _read(c, is_read, out, datetime.fromisoformat, text)


@function(date.fromisoformat)
def _date_fromisoformat(c: Compiler, text: Value, /) -> Value:
    c.expect(c.b.test("eq", c.string(text)[1], len("2000-01-01")), "has an unusual date")
    out = c.b.stack(2)
    c.expect(c.b.call(calendar.read_iso, *c.string(text), out), "has an unusual date")
    return _date_of(c, c.load(DATETIME, out))


@function(datetime.strptime)
def _strptime(c: Compiler, text: Value, pattern: Value, /) -> Value:
    pieces = re.findall("%?.", c.known(pattern, str), re.DOTALL)
    steps = [_DIRECTIVES.get(piece) or ord(piece[0]) for piece in pieces]
    parts = [piece for piece in pieces if piece[0] == "%"]
    is_plain = (
        c.known(pattern).isascii()
        and set(parts) <= _DIRECTIVES.keys()
        and len(set(parts)) == len(parts)
        and ("%Y" in parts) != ("%y" in parts)
        and [each for each in parts if each in "%H%I%p"] in ([], ["%H"], ["%I", "%p"])
        and [time.strftime("%p", (2000, 1, 1, n, 0, 0, 0, 1, 0)) for n in (0, 12)] == ["AM", "PM"]
        and not {"%m", "%b"} <= set(parts)
        and not re.search(r"%f[\d%]", c.known(pattern).replace("%f%z", ""))
        and [time.strftime("%b", (2000, n, 1, 0, 0, 0, 0, 1, 0)) for n in range(1, 13)]
        == calendar.MONTH_NAMES
    )
    if not is_plain:
        return c.ask_python(datetime.strptime, [text, pattern], DATETIME)
    c.kept.append(table := Words(steps))
    out = c.b.stack(2)
    is_read = c.b.call(calendar.read_formatted, *c.string(text), table.address, len(steps), out)
    return _read(c, is_read, out, datetime.strptime, text, pattern)


@function(datetime.fromtimestamp)
def _fromtimestamp(c: Compiler, timestamp: Value, tz: Value = NONE) -> Value:
    b = c.b
    if tz == NONE and not _is_utc(c):
        return c.ask_python(datetime.fromtimestamp, [timestamp], DATETIME)
    if c.class_of(timestamp) is float:
        real = c.real(timestamp)
        seconds = arithmetic.truncated(c, real)
        fraction = b.value(
            f"fmul double {b.value(f'fsub double {real}, {c.real(seconds)}')}, 1.0e6"
        )
        rest = c.whole(
            arithmetic.truncated(c, b.intrinsic("double", "rint.f64", ("double", fraction)))
        )
    else:
        seconds, rest = timestamp, 0
    utc = arithmetic.checked(c, "+", arithmetic.checked(c, "*", c.whole(seconds), SECOND), rest)
    for margin in (-DAY, DAY):  # Python looks a day around, for a change of the clocks
        _in_range(c, arithmetic.checked(c, "+", utc, margin), DAY)
    return _at_utc(c, utc, tz)


def _utcfromtimestamp(c: Compiler, timestamp: Value, /) -> Value:
    return _replace(c, _fromtimestamp(c, timestamp, Known(UTC)), tzinfo=NONE)


if sys.version_info < (3, 12):  # after which it warns, and is called through Python
    function(datetime.utcfromtimestamp)(_utcfromtimestamp)


@method("total_seconds", timedelta)
def _total_seconds(c: Compiler, span: Value, /) -> Value:
    return arithmetic.divided(c, Scalar(INT, c.words(span, timedelta)), Known(SECOND))


@method("timestamp", datetime)
def _timestamp(c: Compiler, moment: Value, /) -> Value:
    b, (local, offset, *_) = c.b, c.words(moment, datetime)

    def of_naive() -> Value:
        if not _is_utc(c):
            return c.ask_python(datetime.timestamp, [moment], FLOAT)
        for margin in (-2 * DAY, 2 * DAY):
            _in_range(c, b.add(local, margin), DAY)
        seconds, rest = (
            c.real(Scalar(INT, (w,))) for w in arithmetic.floor_divmod(c, local, SECOND)
        )
        return c.a_float(b.value(f"fadd double {seconds}, {b.value(f'fdiv double {rest}, 1.0e6')}"))

    def of_aware() -> Value:
        return _total_seconds(c, Scalar(TIMEDELTA, (_in_utc(c, moment),)))

    return c.choose(b.test("eq", offset, NAIVE), of_naive, of_aware)


@method("date", datetime)
def _date_of(c: Compiler, moment: Value, /) -> Value:
    if c.class_of(moment) is date:
        return moment
    return Scalar(DATE, (arithmetic.floor_divmod(c, c.words(moment, datetime)[0], DAY)[0],))


@method("weekday", date, datetime)
def _weekday(c: Compiler, moment: Value, /) -> Value:
    days_since_monday = c.b.add(c.words(_date_of(c, moment), date)[0], date(1970, 1, 1).weekday())
    return c.an_int(arithmetic.floor_divmod(c, days_since_monday, 7)[1])


@method("isoweekday", date, datetime)
def _isoweekday(c: Compiler, moment: Value, /) -> Value:
    return c.an_int(c.b.add(c.whole(_weekday(c, moment)), 1))


@method("toordinal", date, datetime)
def _toordinal(c: Compiler, moment: Value, /) -> Value:
    return c.an_int(c.b.add(c.words(_date_of(c, moment), date)[0], 1 - _FIRST_DAY))


@method("utcoffset", datetime)
def _utcoffset(c: Compiler, moment: Value, /) -> Value:
    offset = c.words(moment, datetime)[1]
    span = Scalar(TIMEDELTA, (c.b.mul(offset, SECOND),))
    return c.choose(c.b.test("eq", offset, NAIVE), lambda: NONE, lambda: span)


@method("astimezone", datetime)
def _astimezone(c: Compiler, moment: Value, tz: Value) -> Value:
    if tz == NONE:
        c.give_up("uses the local zone")
    if tz == Known(zones.zone_of(c, moment)):
        return moment
    if not _is_utc(c):
        is_naive = c.b.test("eq", c.words(moment, datetime)[1], NAIVE)
        c.expect(c.b.negate(is_naive), "uses the local zone")
    utc = _in_utc(c, moment)
    for margin in (-2 * DAY, 2 * DAY):  # for a naive moment, Python looks that far around
        _in_range(c, c.b.add(utc, margin), DAY)
    return _at_utc(c, utc, tz)


@method("replace", datetime)
def _replace(c: Compiler, moment: Value, /, **changes: Value) -> Value:
    zone = changes.pop("tzinfo", None)
    local, _, *fold = c.words(moment, datetime)
    if changes:
        if changes.keys() - _PARTS:
            raise NotCompilable("replaces the fold of a datetime")
        parts = {name: changes.get(name) or _part(name, c, moment) for name in _PARTS}
        local = c.words(_datetime(c, **parts), datetime)[0]
    return _on_clock(c, local, zone, *fold) if zone else _moved_to(c, moment, local, *fold)


@method("replace", date)
def _replace_in_date(c: Compiler, day: Value, /, **changes: Value) -> Value:
    if changes.keys() - _PARTS[:3]:
        c.fail(TypeError)
    return _date(c, *(changes.get(name) or _part(name, c, day) for name in _PARTS[:3]))


_PARTS = "year", "month", "day", "hour", "minute", "second", "microsecond"
_CLOCK = {"hour": (DAY, 3600 * SECOND), "minute": (3600 * SECOND, 60 * SECOND)}
_CLOCK |= {"second": (60 * SECOND, SECOND), "microsecond": (SECOND, 1)}
_CLOCK |= {"seconds": (DAY, SECOND), "microseconds": (SECOND, 1)}


def _part(name: str, c: Compiler, value: Value) -> Value:
    word = c.words(value, c.class_of(value))[0]
    if name in _CLOCK:
        period, unit = _CLOCK[name]
        return c.an_int(c.b.op("udiv", arithmetic.floor_divmod(c, word, period)[1], unit))
    if name == "days":
        return c.an_int(arithmetic.floor_divmod(c, word, DAY)[0])
    out = c.b.stack(3)
    c.b.call(calendar.date_parts, c.words(_date_of(c, value), date)[0], out)
    return c.an_int(c.b.load(out, _PARTS.index(name)))


for _cls, _names in (
    (datetime, _PARTS),
    (date, _PARTS[:3]),
    (timedelta, ("days", "seconds", "microseconds")),
):
    ATTRIBUTES.update({(_cls, name): partial(_part, name) for name in _names})
