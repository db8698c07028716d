"""The base of operators with timers."""

import math
from collections.abc import Iterable, Iterator
from typing import Any

from headrace._engine.core.clock import MAX_TIMESTAMP
from headrace._engine.core.process_functions import TimeDomain, TimerService
from headrace._engine.core.stored_names import (
    EVENT_TIMERS,
    PROCESSING_TIMERS,
)
from headrace._engine.core.time_units import warn_of_wrong_unit, without_fraction
from headrace._engine.operators.base import Operator, Output
from headrace._engine.operators.context import require_keyed
from headrace._engine.state.tables import HeapTables
from headrace._engine.time.timers import TimerQueue


class TimedOperator(Operator):
    knows_timers_unit = False
    """Whether the time of a function's first timer has been checked."""

    def initialize_state(self) -> None:
        self.event_timers = self._timer_queue(EVENT_TIMERS)
        self.processing_timers = self._timer_queue(PROCESSING_TIMERS)
        super().initialize_state()

    def _timer_queue(self, name: str) -> TimerQueue:
        if isinstance(self.tables, HeapTables):
            return TimerQueue(self.tables, name)
        from headrace._engine.time.disk_timers import DiskTimerQueue

        return DiskTimerQueue(
            self.tables, name, self.context.job.rocksdb_home(self.context.subtask)
        )

    def on_timer(self, timestamp: int, window: Any, domain: TimeDomain) -> Iterable[Output]:
        """The cursor is at the timer's key."""
        raise NotImplementedError

    def uses_event_time(self) -> bool:
        typed = self.tables.typed
        return self.event_timers.earliest() is not None or bool(typed and typed.holds(EVENT_TIMERS))

    def on_watermark(self) -> Iterator[Output]:
        if self.context.job.batch_mode:
            # A batch's clock stands still until its end, and timers set from then on are dropped.
            timers = list(self.processing_timers.due(MAX_TIMESTAMP))
            yield from self.fire(timers, TimeDomain.PROCESSING_TIME)
        yield from self.fire(self.event_timers.due(self.watermark), TimeDomain.EVENT_TIME)

    def due_at(self) -> float:
        earliest = self.processing_timers.earliest()
        if earliest is None or self.closed or self.context.job.batch_mode:
            return super().due_at()
        # A timer waits until its millisecond is over, since a window's last one may still fill.
        wait = (earliest + 1 - self.clock.now_ms()) / 1000
        return min(self.clock.monotonic() + wait if wait > 0 else -math.inf, super().due_at())

    def on_due(self) -> Iterator[Output]:
        yield from super().on_due()
        if not self.closed and not self.context.job.batch_mode:
            timers = self.processing_timers.due(self.clock.now_ms() - 1)
            yield from self.fire(timers, TimeDomain.PROCESSING_TIME)

    def fire(self, timers: Iterable[tuple[Any, int, Any]], domain: TimeDomain) -> Iterator[Output]:
        cursor = self.cursor
        for cursor.key, cursor.timestamp, window in timers:
            yield from self.on_timer(cursor.timestamp, window, domain)


class Timers(TimerService):
    """A function's view of the operator's timers."""

    def __init__(self, operator: TimedOperator) -> None:
        self._operator = operator

    def _key(self) -> Any:
        return require_keyed(self._operator.keyed_store).cursor.key

    def current_processing_time(self) -> int:
        return self._operator.clock.now_ms()

    def current_watermark(self) -> int:
        return self._operator.watermark

    def register_processing_time_timer(self, timestamp: int) -> None:
        self._operator.processing_timers.register(self._key(), self._time(timestamp))

    def register_event_time_timer(self, timestamp: int) -> None:
        self._operator.event_timers.register(self._key(), self._time(timestamp))

    def delete_processing_time_timer(self, timestamp: int) -> None:
        self._operator.processing_timers.delete(self._key(), self._time(timestamp))

    def delete_event_time_timer(self, timestamp: int) -> None:
        self._operator.event_timers.delete(self._key(), self._time(timestamp))

    def _time(self, timestamp: Any) -> Any:
        operator = self._operator
        if type(timestamp) is int and operator.knows_timers_unit:
            return timestamp
        timestamp = without_fraction(timestamp, "a timer's time")
        if type(timestamp) is int and not operator.knows_timers_unit:
            operator.knows_timers_unit, context = True, operator.context
            what = f"the time of the first timer in {context.name!r}"
            warn_of_wrong_unit(timestamp, what, context.job.attempt.run_id)
        return timestamp
