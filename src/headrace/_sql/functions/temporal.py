"""Functions of dates and times. Those that need a time zone use the session's."""

import time
from datetime import datetime, tzinfo
from typing import NoReturn

from headrace._sql.errors import SqlError, suggestion, unsupported
from headrace._sql.expressions import Call, Expr, Literal, constant
from headrace._sql.functions import texts, time_patterns
from headrace._sql.functions.arithmetic import add, add_months, multiply
from headrace._sql.functions.calls import Code, checked, literal_value, strict
from headrace._sql.functions.casts import cast, wall_clock
from headrace._sql.functions.mathematics import to_whole
from headrace._sql.functions.registry import INTEGER, NUMBER, TEXT, apply, expect, function, rule
from headrace._sql.functions.time_patterns import Piece, format_time, has_offset, pieces_of
from headrace._sql.runtime import DAY, HOUR, MINUTE, SECOND, as_datetime, micros_of
from headrace._sql.types import (
    BIGINT,
    DATE,
    DURATION,
    INT,
    MONTHS,
    RAW,
    STRING,
    TIME,
    TIMESTAMP,
    TIMESTAMP_LTZ,
    SqlType,
    decimal,
    timestamp,
)
from headrace._sql.zones import SESSION_ZONE, to_instant, to_local, zone_named

UNIT_MICROS = {
    "MICROSECOND": 1,
    "MILLISECOND": 1000,
    "SECOND": SECOND,
    "MINUTE": MINUTE,
    "HOUR": HOUR,
    "DAY": DAY,
    "WEEK": 7 * DAY,
}
UNIT_MONTHS = {"MONTH": 1, "QUARTER": 3, "YEAR": 12}
_DEFAULT_PATTERN = constant("yyyy-MM-dd HH:mm:ss", STRING)
WATERMARK = "CURRENT_WATERMARK"
"""An operator works this call out, since only that knows the watermark."""
_YEAR_1000 = micros_of(datetime(1000, 1, 1))
"""`strftime` does not pad earlier years."""
_NO_TIME = -(2**63)

# Each reads a wall-clock time in microseconds. 1 January 1970 was a Thursday.
_FIELDS: dict[str, str] = {
    "MILLENNIUM": "(as_datetime({0}).year + 999) // 1000",
    "CENTURY": "(as_datetime({0}).year + 99) // 100",
    "DECADE": "as_datetime({0}).year // 10",
    "YEAR": "as_datetime({0}).year",
    "ISOYEAR": "as_datetime({0}).isocalendar()[0]",
    "QUARTER": "(as_datetime({0}).month + 2) // 3",
    "MONTH": "as_datetime({0}).month",
    "WEEK": "as_datetime({0}).isocalendar()[1]",
    "DAY": "as_datetime({0}).day",
    "DOY": "as_datetime({0}).timetuple().tm_yday",
    "DOW": f"({{0}} // {DAY} + 4) % 7 + 1",
    "ISODOW": f"({{0}} // {DAY} + 3) % 7 + 1",
    "HOUR": f"{{0}} // {HOUR} % 24",
    "MINUTE": f"{{0}} // {MINUTE} % 60",
    "SECOND": f"{{0}} // {SECOND} % 60",
    "MILLISECOND": "{0} // 1000 % 1000",
    "MICROSECOND": f"{{0}} % {SECOND}",
    "NANOSECOND": f"{{0}} % {SECOND} * 1000",
    "EPOCH": f"{{0}} // {SECOND}",
}
_INTERVAL_FIELDS = {
    (MONTHS.name, "YEAR"): "divide({0}, 12)",
    (MONTHS.name, "MONTH"): "remainder({0}, 12)",
    (DURATION.name, "DAY"): f"divide({{0}}, {DAY})",
    (DURATION.name, "HOUR"): f"divide(remainder({{0}}, {DAY}), {HOUR})",
    (DURATION.name, "MINUTE"): f"divide(remainder({{0}}, {HOUR}), {MINUTE})",
    (DURATION.name, "SECOND"): f"divide(remainder({{0}}, {MINUTE}), {SECOND})",
}


def _unit(expr: Expr, known: list[str]) -> str:
    name = str(literal_value(expr, "A unit of time")).upper().removeprefix("SQL_TSI_")
    name = name if name in known else name.removesuffix("S")
    if name not in known:
        raise SqlError(f"{name} is not a unit that fits here.{suggestion(name, known)}")
    return name


def interval_of(count: int, unit: str) -> Literal:
    name = _unit(constant(unit), [*UNIT_MICROS, *UNIT_MONTHS])
    if name in UNIT_MONTHS:
        return constant(count * UNIT_MONTHS[name], MONTHS)
    return constant(count * UNIT_MICROS[name], DURATION)


def _local(expr: Expr) -> Expr:
    """Any time as a wall-clock time in microseconds."""
    if expr.type.is_text or expr.type.name in ("DATE", "NULL"):
        return cast(expr, timestamp(6))
    return wall_clock(expect(expr, expr.type.is_time_point, "a date or a time"))


@rule("EXTRACT")
def extract(unit: Expr, time: Expr) -> Expr:
    """A field of a time. It is written `EXTRACT(DOW FROM time)`."""
    if time.type.is_interval:
        units = [name for kind, name in _INTERVAL_FIELDS if kind == time.type.name]
        code = _INTERVAL_FIELDS[time.type.name, _unit(unit, units)]
        return strict("EXTRACT", code, BIGINT.not_null, time, unit)
    name = _unit(unit, [*_FIELDS])
    value = time if name == "EPOCH" and time.type.is_timestamp else _local(time)
    return strict("EXTRACT", _FIELDS[name], BIGINT.not_null, value, constant(name, STRING))


def _register_field(name: str, unit: str, description: str) -> None:
    def build(time: Expr) -> Expr:
        return extract(constant(unit, STRING), time)

    build.__doc__ = description
    rule(name)(build)


for _name in "YEAR", "QUARTER", "MONTH", "HOUR", "MINUTE", "SECOND":
    _register_field(_name, _name, f"The {_name.lower()}.")
_register_field("WEEK", "WEEK", "The week of the year, by ISO 8601.")
_register_field("DAYOFYEAR", "DOY", "The day of the year, from 1.")
_register_field("DAYOFMONTH", "DAY", "The day of the month, from 1.")
_register_field("DAYOFWEEK", "DOW", "The day of the week, from 1 for Sunday.")


@rule("FLOOR")
def floor(value: Expr, unit: Expr | None = None) -> Expr:
    """Rounds a number down. `FLOOR(time TO HOUR)` rounds a time down."""
    return _to_unit("FLOOR", value, unit) if unit else to_whole("FLOOR", value)


@rule("CEIL CEILING")
def ceiling(value: Expr, unit: Expr | None = None) -> Expr:
    """Rounds a number up. `CEIL(time TO HOUR)` rounds a time up."""
    return _to_unit("CEIL", value, unit) if unit else to_whole("CEIL", value)


def _to_unit(name: str, value: Expr, unit_name: Expr) -> Expr:
    unit, local = _unit(unit_name, [*UNIT_MICROS, *UNIT_MONTHS]), _local(value)
    type_ = local.type.not_null
    if unit in UNIT_MONTHS:
        code: Code = _floor_months if name == "FLOOR" else _ceiling_months
        result = strict(name, code, type_, local, constant(UNIT_MONTHS[unit], INT))
    else:
        size, sunday = UNIT_MICROS[unit], 3 * DAY * (unit == "WEEK")
        down, up = f"{{0}} - ({{0}} - {sunday}) % {size}", f"{{0}} + ({sunday} - {{0}}) % {size}"
        result = strict(name, down if name == "FLOOR" else up, type_, local, unit_name)
    return result if value.type.is_text else cast(result, value.type)


def _floor_months(micros: int, months: int) -> int:
    moment = as_datetime(micros - micros % DAY)
    return micros_of(moment.replace(month=(moment.month - 1) // months * months + 1, day=1))


def _ceiling_months(micros: int, months: int) -> int:
    start = _floor_months(micros, months)
    return start if start == micros else add_months(start, months)


@rule("TIMESTAMPADD")
def timestamp_add(unit: Expr, count: Expr, time: Expr) -> Expr:
    """The time, moved by a number of units such as `DAY`."""
    step = interval_of(1, literal_value(unit, "A unit of time"))
    if time.type.name == "DATE" and step.type.name == DURATION.name and step.value < DAY:
        time = cast(time, timestamp(6))
    return add(time, multiply(step, INTEGER(count)))


@rule("TEMPORAL_OVERLAPS")
def overlaps(start: Expr, end: Expr, other_start: Expr, other_end: Expr) -> Expr:
    """Whether two periods meet. An end may be an interval. `(a, b) OVERLAPS (c, d)` works too."""
    periods = [
        (first, add(first, last) if last.type.is_interval else last)
        for first, last in ((start, end), (other_start, other_end))
    ]
    pairs = periods, periods[::-1]
    return apply("AND", *(apply("<=", apply("LEAST", *a), apply("GREATEST", *b)) for a, b in pairs))


@rule("TIMESTAMPDIFF")
def timestamp_diff(unit: Expr, start: Expr, end: Expr) -> Expr:
    """The number of whole units, such as `DAY`, from one time to another."""
    name = _unit(unit, [*UNIT_MICROS, *UNIT_MONTHS])
    if name in UNIT_MONTHS:
        months = strict("MONTHS", _months_between, INT.not_null, _local(start), _local(end))
        return strict("TIMESTAMPDIFF", f"divide({{0}}, {UNIT_MONTHS[name]})", INT.not_null, months)
    if not start.type.name == end.type.name == "TIMESTAMP_LTZ":
        start, end = _local(start), _local(end)
    code = checked(f"divide({{1}} - {{0}}, {UNIT_MICROS[name]})", INT)
    return strict("TIMESTAMPDIFF", code, INT.not_null, start, end, unit)


def _months_between(start: int, end: int) -> int:
    if end < start:
        return -_months_between(end, start)
    first, last = as_datetime(start), as_datetime(end)
    months = (last.year - first.year) * 12 + last.month - first.month
    return months - (add_months(start, months) > end)


def _pattern(expr: Expr) -> Expr:
    """A constant pattern is read, and so checked, during planning."""
    expr = TEXT(expr)
    if not isinstance(expr, Literal) or expr.value is None:
        return strict("PATTERN", pieces_of, RAW.not_null, expr)
    try:
        return constant(pieces_of(expr.value))
    except ValueError as error:
        raise SqlError(f"{str(error)[0].upper()}{str(error)[1:]}.") from None


@rule("DATE_FORMAT")
def date_format(time: Expr, pattern: Expr) -> Expr:
    """The time as text, in a Java pattern such as `yyyy-MM-dd HH:mm`."""
    local = to_timestamp(time) if time.type.is_text else _local(time)
    pieces = _pattern(pattern)
    if (
        isinstance(pieces, Literal)
        and pieces.value
        and (plain := time_patterns.for_strftime(pieces.value))
    ):
        # That compiles to much less than a walk through the pieces does.
        code = (
            f"as_datetime({{0}}).strftime({{1}}) if {{0}} >= {_YEAR_1000} else {{2}}({{0}}, {{3}})"
        )
        return strict(
            "DATE_FORMAT", code, STRING, local, constant(plain), constant(format_time), pieces
        )
    return strict("DATE_FORMAT", format_time, STRING, local, pieces)


@rule("TO_TIMESTAMP")
def to_timestamp(text: Expr, pattern: Expr | None = None) -> Expr:
    """Reads a timestamp, by default as `yyyy-MM-dd HH:mm:ss`. Text that does not fit gives NULL."""
    if pattern is None:
        return cast(strict("TO_TIMESTAMP", _try_timestamp, timestamp(6), TEXT(text)), TIMESTAMP)
    args = TEXT(text), _pattern(pattern)
    digits = str(pattern.value).count("S") if isinstance(pattern, Literal) else 3
    parsed = strict("TO_TIMESTAMP", time_patterns.parse_time, timestamp(6), *args)
    return cast(parsed, timestamp(min(max(digits, 3), 9)))


def _try_timestamp(text: str) -> int | None:
    try:
        return texts.parse_timestamp(text)
    except ValueError:
        return None


@rule("TO_DATE")
def to_date(text: Expr, pattern: Expr | None = None) -> Expr:
    """Reads a date, by default as `yyyy-MM-dd`. Text that does not fit gives NULL."""
    return cast(to_timestamp(text, pattern), DATE)


@rule("TO_TIMESTAMP_LTZ")
def to_timestamp_ltz(value: Expr, precision: Expr | None = None, zone: Expr | None = None) -> Expr:
    """The instant that is this many milliseconds after 1970, or with precision 0, seconds.

    It also reads text, with a pattern in place of the precision, in a zone that is UTC by default.
    """
    if value.type.is_text:
        pattern = _pattern(precision or _DEFAULT_PATTERN)
        in_zone = strict("ZONE", zone_named, RAW.not_null, TEXT(zone or constant("UTC", STRING)))
        return strict("TO_TIMESTAMP_LTZ", _read_instant, TIMESTAMP_LTZ, value, pattern, in_zone)
    digits = literal_value(INTEGER(precision), "The precision") if precision else 3
    if not 0 <= digits <= 9:
        raise SqlError(f"The precision must be from 0 to 9, not {digits}.")
    if NUMBER(value).type.is_approximate:
        value = cast(value, decimal(38, 6))
    shift = 6 - digits - value.type.scale
    micros = f"{{0}} * {10**shift}" if shift >= 0 else f"{{0}} // {10**-shift}"
    code = f"{{t}} if -62135596800000000 <= ({{t}} := {micros}) < 253402300800000000 else None"
    exact = SqlType("TIMESTAMP_LTZ", precision=max(3, digits + value.type.scale))
    result = strict("TO_TIMESTAMP_LTZ", code, exact, value)
    return cast(result, SqlType("TIMESTAMP_LTZ", precision=max(digits, 3)))


def _read_instant(text: str, pieces: tuple[Piece, ...], zone: tzinfo) -> int | None:
    parsed = time_patterns.parse_time(text, pieces, applies_offset=True)
    if parsed is None:
        return None
    return (parsed if has_offset(pieces) else to_instant(parsed, zone)) // 1000 * 1000


@rule("FROM_UNIXTIME")
def from_unixtime(seconds: Expr, pattern: Expr | None = None) -> Expr:
    """The time that is this many seconds after 1970, as text."""
    instant = to_timestamp_ltz(cast(NUMBER(seconds), BIGINT), constant(0, INT))
    return date_format(instant, pattern or _DEFAULT_PATTERN)


@rule("UNIX_TIMESTAMP")
def unix_timestamp(text: Expr | None = None, pattern: Expr | None = None) -> Expr:
    """The seconds since 1970 of a time given as text, or else of the present."""
    if text is None:
        return strict("UNIX_TIMESTAMP", f"{{0}} // {SECOND}", BIGINT.not_null, now())
    args = TEXT(text), _pattern(pattern or _DEFAULT_PATTERN), constant(SESSION_ZONE.get())
    return strict("UNIX_TIMESTAMP", _read_seconds, BIGINT.not_null, *args)


def _read_seconds(text: str, pieces: tuple[Piece, ...], zone: tzinfo) -> int:
    instant = _read_instant(text, pieces, zone)
    return _NO_TIME if instant is None else instant // SECOND


@function("CONVERT_TZ", TEXT, returns=STRING)
def convert_zone(text: str, from_zone: str, to_zone: str) -> str | None:
    """A time given as text in one zone, as text in another."""
    try:
        instant = to_instant(texts.parse_timestamp(text), zone_named(from_zone))
        return texts.timestamp_text(to_local(instant, zone_named(to_zone)), 0)
    except ValueError:
        return None


def _clock() -> int:
    return time.time_ns() // 1_000_000 * 1000


@rule("CURRENT_TIMESTAMP NOW CURRENT_ROW_TIMESTAMP")
def now() -> Expr:
    """The instant at which the row is processed."""
    return Call("NOW", (), TIMESTAMP_LTZ.not_null, _clock, deterministic=False)


@rule("PROCTIME")
def processing_time() -> Expr:
    """The instant at which the row is read. A column with this value is a time attribute."""
    return Call("PROCTIME", (), TIMESTAMP_LTZ.not_null, _clock, deterministic=False)


@rule(WATERMARK)
def current_watermark(time: Expr) -> Expr:
    """The watermark of a time attribute when the row arrives, or NULL if there is none yet."""
    type_ = expect(time, time.type.is_timestamp, "a time attribute").type.or_null
    return Call(WATERMARK, (time,), type_, _no_watermark, strict=False, deterministic=False)


def _no_watermark(time: int | None) -> NoReturn:
    raise unsupported(f"{WATERMARK} in the condition of a join or of a subquery")


@rule("LOCALTIMESTAMP")
def local_timestamp() -> Expr:
    """The present date and time in the session's zone."""
    return wall_clock(now())


@rule("CURRENT_DATE")
def current_date() -> Expr:
    """The present date in the session's zone."""
    return cast(now(), DATE)


@rule("CURRENT_TIME LOCALTIME")
def current_time() -> Expr:
    """The present time of day in the session's zone."""
    return cast(now(), TIME)
