"""Windows that follow the calendar of a time zone, whose days need not have 24 hours."""

from __future__ import annotations

from datetime import tzinfo
from typing import Any, Literal
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from headrace._engine.core.arguments import require_instance, require_int
from headrace._engine.core.calendar import Calendar
from headrace._engine.core.naming import public
from headrace._engine.core.windows import TimeWindow
from headrace._engine.windows.assigners import WindowAssigner
from headrace._engine.windows.triggers import EventTimeTrigger, Trigger, require_timestamp


@public("headrace.datastream.window")
class CalendarEventTimeWindows(WindowAssigner[Any, TimeWindow]):
    """Puts records into windows of one day, week or month in a time zone, by their timestamps.

    Each window runs from one local midnight to another, also across a change to or from daylight
    saving time. The zone is a name such as `"Europe/Berlin"`, or a `tzinfo`. PyFlink does not have
    this.
    """

    def __init__(self, unit: Literal["day", "week", "month"], zone: str | tzinfo, first_day: int):
        self.unit, self.zone, self.first_day = unit, _zone_of(f"{unit}s", zone), first_day
        self._recent: list[TimeWindow] = []

    @staticmethod
    def days(zone: str | tzinfo) -> CalendarEventTimeWindows:
        """Return an assigner with one window for each day in the zone."""
        return CalendarEventTimeWindows("day", zone, 0)

    @staticmethod
    def weeks(zone: str | tzinfo, first_day: int = 0) -> CalendarEventTimeWindows:
        """Return an assigner with one window a week. `first_day` is 0 for Monday, 6 for Sunday."""
        return CalendarEventTimeWindows("week", zone, require_int("weeks", first_day, 0, 6))

    @staticmethod
    def months(zone: str | tzinfo) -> CalendarEventTimeWindows:
        """Return an assigner with one window for each calendar month in the zone."""
        return CalendarEventTimeWindows("month", zone, 0)

    def assign_windows(self, element: Any, timestamp: int, context: Any) -> list[TimeWindow]:
        timestamp = require_timestamp(self, timestamp)
        for window in self._recent:
            if window.start <= timestamp < window.end:
                return [window]
        # Two are remembered, since records on both sides of a boundary mingle.
        self._recent = [self.window_at(timestamp), *self._recent[:1]]
        return self._recent[:1]

    def window_at(self, timestamp: int) -> TimeWindow:
        """Return the window that holds this timestamp."""
        return Calendar(self.unit, self.zone, self.first_day).window_at(timestamp)

    def get_default_trigger(self, env: Any) -> Trigger[Any, Any]:
        return EventTimeTrigger()

    def is_event_time(self) -> bool:
        return True

    def __repr__(self) -> str:
        first_day = f", first_day={self.first_day}" if self.first_day else ""
        return f"CalendarEventTimeWindows.{self.unit}s({str(self.zone)!r}{first_day})"


def _zone_of(call: str, zone: str | tzinfo) -> tzinfo:
    if isinstance(require_instance(call, zone, str, tzinfo), tzinfo):
        return zone  # type: ignore[return-value]
    try:
        return ZoneInfo(str(zone))
    except (ZoneInfoNotFoundError, ValueError, OSError):
        raise ValueError(
            f"{call}() needs a time zone such as 'Europe/Berlin' or 'UTC', not {zone!r}"
        ) from None
