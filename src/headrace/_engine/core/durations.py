"""Lengths of time and points in time, as the API takes them."""

import math
from datetime import timedelta
from numbers import Integral, Real
from typing import Any

from headrace._engine.core.arguments import describe
from headrace._engine.core.naming import public

_SECOND_MS = 1_000
_MINUTE_MS = 60 * _SECOND_MS
_HOUR_MS = 60 * _MINUTE_MS
_DAY_MS = 24 * _HOUR_MS
_MILLI_NS = 1_000_000


def _scale(call: str, amount: object, unit: int) -> int:
    """`amount` units as a whole number. Fractions are allowed, as in `Time.seconds(0.5)`."""
    if isinstance(amount, bool) or not isinstance(amount, Real):
        raise TypeError(f"{call}() needs a number, not {describe(amount)}")
    if isinstance(amount, Integral):
        return int(amount) * unit
    if not math.isfinite(amount):
        raise ValueError(f"{call}() needs a finite number, not {amount}")
    return round(float(amount) * unit)


@public("headrace.common.time")
class Time:
    """Holds a length of time in whole milliseconds, such as the size of a window.

    Examples:
        >>> Time.minutes(2).to_milliseconds()
        120000
    """

    __slots__ = ("_milliseconds",)

    def __init__(self, milliseconds: float) -> None:
        self._milliseconds = _scale("Time", milliseconds, 1)

    @staticmethod
    def milliseconds(milliseconds: float) -> "Time":
        """Return a length of this many milliseconds."""
        return Time(_scale("Time.milliseconds", milliseconds, 1))

    @staticmethod
    def seconds(seconds: float) -> "Time":
        """Return a length of this many seconds."""
        return Time(_scale("Time.seconds", seconds, _SECOND_MS))

    @staticmethod
    def minutes(minutes: float) -> "Time":
        """Return a length of this many minutes."""
        return Time(_scale("Time.minutes", minutes, _MINUTE_MS))

    @staticmethod
    def hours(hours: float) -> "Time":
        """Return a length of this many hours."""
        return Time(_scale("Time.hours", hours, _HOUR_MS))

    @staticmethod
    def days(days: float) -> "Time":
        """Return a length of this many days, each of exactly 24 hours."""
        return Time(_scale("Time.days", days, _DAY_MS))

    def to_milliseconds(self) -> int:
        """Return the length as a number of milliseconds."""
        return self._milliseconds

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Time) and self._milliseconds == other._milliseconds

    def __hash__(self) -> int:
        return hash(self._milliseconds)

    def __str__(self) -> str:
        return f"{self._milliseconds} ms"

    def __repr__(self) -> str:
        return f"Time.milliseconds({self._milliseconds})"

    def __reduce__(self) -> tuple[Any, ...]:
        return Time, (self._milliseconds,)


@public("headrace.common.time")
class Duration:
    """Holds a length of time in whole nanoseconds. Build one with the `of_` methods.

    Examples:
        >>> Duration.of_seconds(5).to_milliseconds()
        5000
    """

    __slots__ = ("_nanos",)

    def __init__(self, nanos: int) -> None:
        self._nanos = _scale("Duration", nanos, 1)

    @staticmethod
    def of_nanos(nanos: int) -> "Duration":
        """Return a duration of this many nanoseconds."""
        return Duration(_scale("Duration.of_nanos", nanos, 1))

    @staticmethod
    def of_millis(millis: float) -> "Duration":
        """Return a duration of this many milliseconds."""
        return Duration(_scale("Duration.of_millis", millis, _MILLI_NS))

    @staticmethod
    def of_seconds(seconds: float) -> "Duration":
        """Return a duration of this many seconds."""
        return Duration(_scale("Duration.of_seconds", seconds, _SECOND_MS * _MILLI_NS))

    @staticmethod
    def of_minutes(minutes: float) -> "Duration":
        """Return a duration of this many minutes."""
        return Duration(_scale("Duration.of_minutes", minutes, _MINUTE_MS * _MILLI_NS))

    @staticmethod
    def of_hours(hours: float) -> "Duration":
        """Return a duration of this many hours."""
        return Duration(_scale("Duration.of_hours", hours, _HOUR_MS * _MILLI_NS))

    @staticmethod
    def of_days(days: float) -> "Duration":
        """Return a duration of this many days, each of exactly 24 hours."""
        return Duration(_scale("Duration.of_days", days, _DAY_MS * _MILLI_NS))

    def to_milliseconds(self) -> int:
        """Return the duration in whole milliseconds, rounded towards zero."""
        whole = abs(self._nanos) // _MILLI_NS
        return -whole if self._nanos < 0 else whole

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Duration) and self._nanos == other._nanos

    def __hash__(self) -> int:
        return hash(self._nanos)

    def __repr__(self) -> str:
        if self._nanos % _MILLI_NS:
            return f"Duration.of_nanos({self._nanos})"
        return f"Duration.of_millis({self.to_milliseconds()})"

    def __reduce__(self) -> tuple[Any, ...]:
        return Duration, (self._nanos,)


@public("headrace.common.time")
class Instant:
    """Holds a point in time, as `seconds` since 1970 in UTC and `nanos` after that second."""

    __slots__ = ("nanos", "seconds")

    def __init__(self, seconds: int, nanos: int) -> None:
        self.seconds = seconds
        self.nanos = nanos

    @staticmethod
    def of_epoch_milli(epoch_milli: int) -> "Instant":
        """Return the point in time that lies this many milliseconds after the start of 1970."""
        if type(epoch_milli) is not int:
            epoch_milli = _scale("Instant.of_epoch_milli", epoch_milli, 1)
        seconds, millis = divmod(epoch_milli, _SECOND_MS)
        return Instant(seconds, millis * _MILLI_NS)

    def to_epoch_milli(self) -> int:
        """Return the milliseconds since the start of 1970, rounded down."""
        return self.seconds * _SECOND_MS + self.nanos // _MILLI_NS

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Instant):
            return False
        return self.seconds == other.seconds and self.nanos == other.nanos

    def __hash__(self) -> int:
        return hash((self.seconds, self.nanos))

    def __repr__(self) -> str:
        return f"Instant<{self.seconds}, {self.nanos}>"

    def __reduce__(self) -> tuple[Any, ...]:
        return Instant, (self.seconds, self.nanos)


def to_millis(call: str, value: Time | Duration | timedelta) -> int:
    """The milliseconds in an argument of `call`. A bare number is refused: it has no unit."""
    if isinstance(value, Time | Duration):
        return value.to_milliseconds()
    if isinstance(value, timedelta):
        return Duration(value // timedelta(microseconds=1) * 1_000).to_milliseconds()
    raise TypeError(
        f"{call}() needs a Time, Duration or timedelta, such as Duration.of_seconds(5), "
        f"not {describe(value)}"
    )
