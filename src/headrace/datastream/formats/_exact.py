"""The rule that every reader and writer follows, whatever its format.

A value arrives exactly, or as the nearest value of a floating type, or it is a bad record. Each
function here converts a value by that rule, and raises ValueError with the cause if it cannot.

A `datetime` or a `time` without a zone stands for UTC. The machine's zone plays no part.
"""

import math
from collections.abc import Callable
from datetime import UTC, date, datetime, time, timedelta
from decimal import Context, Decimal
from typing import Any

from headrace._engine.core.conversion import nearest_float32
from headrace._engine.core.durations import Instant
from headrace._engine.core.typeinfo import TypeInformation, Types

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
OUT_OF_YEARS = "it is outside the years 1 to 9999"
FINER_THAN_MICROS = (
    "it has digits past the microsecond, which Python's datetime and time cannot hold. Declare a "
    "type that has nanoseconds, such as TIMESTAMP_LTZ(9) or INSTANT"
)
EPOCH = datetime(1970, 1, 1)
SECOND, MILLI, MICRO, NANO = 10**9, 10**6, 10**3, 1
"""Units of time, in nanoseconds."""

_UNIT_NAMES = {MILLI: "milliseconds", MICRO: "microseconds"}
_EPOCH_IN_UTC = EPOCH.replace(tzinfo=UTC)
_MICROSECOND = timedelta(microseconds=1)
# Python itself will not spell a longer int, and making one of 1e999999999 would take minutes.
_MOST_DIGITS = 4300


# Numbers


def whole(number: int | float | Decimal, info: TypeInformation) -> int:
    """The number as a value of `info`, which is an integer type."""
    if not isinstance(number, int):
        if not (exact := Decimal(number)).is_finite() or exact != exact.to_integral_value():
            raise ValueError("it is not a whole number. Declare a DOUBLE or DECIMAL type")
        if exact and exact.adjusted() >= _MOST_DIGITS:
            raise ValueError(OUT_OF_RANGE)
        number = int(exact)
    if (bound := INTEGER_BOUNDS.get(info)) and not -bound <= number < bound:
        raise ValueError(OUT_OF_RANGE)
    return number


def nearest_double(number: Any) -> float:
    """Takes a number or its text. A finite number never becomes infinite."""
    try:
        nearest = float(number)
        if math.isinf(nearest) and nearest != (Decimal(number) if type(number) is str else number):
            raise OverflowError
    except ArithmeticError:
        raise ValueError(OUT_OF_RANGE) from None
    return nearest


def nearest_single(number: Any) -> float:
    """The same as `nearest_double`, for a 32-bit float."""
    try:
        return nearest_float32(number, nearest_double(number))
    except OverflowError:
        raise ValueError(OUT_OF_RANGE) from None


def decimal_fitter(precision: int, scale: int) -> Callable[[Decimal], Decimal]:
    """A function that gives a decimal exactly `scale` places, and never rounds it."""
    quantize = Context(prec=precision, traps=[]).quantize
    step = Decimal(f"1e-{scale}")

    def fit(number: Decimal) -> Decimal:
        if not (fitted := quantize(number, step)).is_finite():
            raise ValueError(OUT_OF_RANGE if number.is_finite() else "it is not a finite number")
        if fitted != number:
            raise ValueError(
                f"it has more than {scale} decimal places. Declare a larger scale, and round it "
                "in your own code if that is what you want"
            )
        return fitted

    return fit


def same_keys(converted: dict[Any, Any], count: int) -> dict[Any, Any]:
    """A map that had `count` entries before its keys were converted."""
    if len(converted) != count:
        raise ValueError("two of its keys are equal as that type, so one entry would be lost")
    return converted


# Times


def to_utc(moment: datetime) -> datetime:
    """The same moment in UTC, without a zone."""
    if moment.tzinfo is None:
        return moment
    try:
        return moment.replace(tzinfo=None) - (moment.utcoffset() or timedelta())
    except OverflowError:
        raise ValueError(OUT_OF_YEARS) from None


def nanos_of(moment: datetime | Instant) -> int:
    """The nanoseconds since 1970."""
    if isinstance(moment, Instant):
        return moment.seconds * SECOND + moment.nanos
    finer = getattr(moment, "nanosecond", 0)  # pandas' Timestamp has them
    return (
        moment - (EPOCH if moment.tzinfo is None else _EPOCH_IN_UTC)
    ) // _MICROSECOND * MICRO + finer


def count_of(nanos: int, unit: int) -> int:
    """A time as a whole number of the unit in which a file stores it."""
    count, rest = divmod(nanos, unit)
    if rest:
        raise ValueError(
            f"it is finer than the {_UNIT_NAMES[unit]} that this type stores. Declare a finer "
            "type, or cut the extra digits off in map()"
        )
    return count


def instant_at(nanos: int) -> Instant:
    return Instant(*divmod(nanos, SECOND))


def datetime_at(nanos: int) -> datetime:
    micros, rest = divmod(nanos, MICRO)
    if rest:
        raise ValueError(FINER_THAN_MICROS)
    try:
        return EPOCH + _MICROSECOND * micros
    except OverflowError:
        raise ValueError(OUT_OF_YEARS) from None


def time_at(nanos: int) -> time:
    if not 0 <= nanos < 86_400 * SECOND:
        raise ValueError("it is not a time of day")
    return datetime_at(nanos).time()


def time_of(clock: time) -> time:
    """Without a date there is no telling what a time in another zone is in UTC."""
    if clock.tzinfo is None:
        return clock
    if clock.utcoffset() != timedelta():
        raise ValueError("it has a time zone other than UTC")
    return clock.replace(tzinfo=None)


def date_of(moment: datetime) -> date:
    if moment.time() != time():
        raise ValueError("it has a time of day. Declare a TIMESTAMP column")
    if moment.utcoffset():
        raise ValueError("it has a time zone. Declare a TIMESTAMP_LTZ column")
    return moment.date()
