"""Days, weeks and months in a time zone, as windows."""

from datetime import UTC, date, datetime, time, timedelta, tzinfo
from typing import NamedTuple

from headrace._engine.core.errors import BadRecordError
from headrace._engine.core.windows import TimeWindow

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_MILLISECOND = timedelta(milliseconds=1)


class Calendar(NamedTuple):
    """`unit` is "day", "week" or "month". A week's `first_day` is 0 for Monday."""

    unit: str
    zone: tzinfo
    first_day: int

    def window_at(self, timestamp: int) -> TimeWindow:
        """The window that holds a timestamp."""
        try:
            first = self._first_date((_EPOCH + timestamp * _MILLISECOND).astimezone(self.zone))
            # Where the clock is set across midnight, the local date does not settle it.
            while timestamp < self._start_of(first):
                first = self._first_date(first - timedelta(days=1))
            while timestamp >= (end := self._start_of(following := self._following(first))):
                first = following
        except OverflowError:
            raise BadRecordError(
                f"the timestamp {timestamp} is outside the calendar's years 1 to 9999: "
                "timestamps are in milliseconds since 1970"
            ) from None
        return TimeWindow(self._start_of(first), end)

    def _first_date(self, day: date) -> date:
        day = date(day.year, day.month, 1 if self.unit == "month" else day.day)
        return day - timedelta((day.weekday() - self.first_day) % 7 if self.unit == "week" else 0)

    def _following(self, first: date) -> date:
        return self._first_date(first + timedelta({"day": 1, "week": 7, "month": 31}[self.unit]))

    def _start_of(self, day: date) -> int:
        return (datetime.combine(day, time(), self.zone) - _EPOCH) // _MILLISECOND
