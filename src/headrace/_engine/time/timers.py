"""The timers of one time domain.

A timer is an entry `(key, timestamp, window)` in a table, so it is checkpointed and rescaled like
any state. The table is the truth, and the rest is an index to it, in which deleted timers stay
until they outnumber the live ones.

A heap of a million timers would miss the processor's cache at every level. So timers wait unsorted
in pages of about a second, and a page is sorted into buckets, one for each timestamp, only when
time reaches it. Timers of one timestamp fire in order of registration.
"""

import math
from collections.abc import Iterator
from heapq import heappop, heappush
from typing import Any

from headrace._engine.core.arguments import describe
from headrace._engine.core.time_units import refuse_float_seconds
from headrace._engine.state.tables import Declaration, StateTable, Tables

Timer = tuple[Any, int, Any]

_PAGE_MS = 1024


class _Lists:
    """Lists of timers by time, and a heap of those times."""

    def __init__(self) -> None:
        self.by_time: dict[int, list[Timer]] = {}
        self.times: list[int] = []

    def add(self, time: int, timer: Timer) -> None:
        if timers := self.by_time.get(time):
            timers.append(timer)
        else:
            self.by_time[time] = [timer]
            heappush(self.times, time)

    def pop_earliest(self) -> tuple[int, list[Timer]]:
        time = heappop(self.times)
        return time, self.by_time.pop(time)

    def put_back(self, time: int, timers: list[Timer]) -> None:
        if timers:
            if time not in self.by_time:
                heappush(self.times, time)
            self.by_time[time] = timers + self.by_time.get(time, [])


class TimerQueue:
    def __init__(self, tables: Tables, name: str) -> None:
        tables.declare(name, Declaration("timers", scoped=True))
        self._state = tables.table(name)
        self._live: dict[Timer, None] = self._in_memory(self._state)
        self._state.reindex = self.rebuild
        self.rebuild()

    def _in_memory(self, table: StateTable) -> dict[Timer, None]:
        return table.entries

    def rebuild(self) -> None:
        self._pages, self._buckets = _Lists(), _Lists()
        self._pages_start = -math.inf
        self._deleted = 0
        self._stale: dict[Timer, int] = {}
        """How many places a timer has in the index from before it was deleted."""
        for timer in self._live:
            self._pages.add(timer[1] - timer[1] % _PAGE_MS, timer)

    def register(self, key: Any, timestamp: int, window: Any = None) -> None:
        if type(timestamp) is not int:
            timestamp = whole_time(timestamp)
        timer = key, timestamp, window
        if timer not in self._live:
            self._live[timer] = None
            if timestamp < self._pages_start:
                self._buckets.add(timestamp, timer)
            else:
                self._pages.add(timestamp - timestamp % _PAGE_MS, timer)

    def delete(self, key: Any, timestamp: int, window: Any = None) -> None:
        timer = key, timestamp, window
        if self._state.cache:
            self._state.cache.hold(timer)
        if self._live.pop(timer, True) is None:
            self._deleted += 1
            self._stale[timer] = self._stale.get(timer, 0) + 1
            if self._deleted > 1024 + len(self._live):
                self.rebuild()

    def earliest(self) -> int | None:
        """No live timer is earlier than this."""
        times = self._buckets.times or self._pages.times
        return times[0] if times else None

    def due(self, time: int) -> Iterator[Timer]:
        """Remove and yield the timers up to `time`, with those registered in the meantime."""
        live = self._live
        while (times := self._buckets.times or self._pages.times) and times[0] <= time:
            buckets = self._buckets
            if not buckets.times:
                self._open_page()
                continue
            timestamp, timers = buckets.pop_earliest()
            rest = iter(timers)
            for timer in rest:
                if self._stale and (stale := self._stale.pop(timer, 0)):
                    if stale > 1:
                        self._stale[timer] = stale - 1
                elif live.pop(timer, True) is None:
                    yield timer
                    if buckets is not self._buckets:  # rebuilt, with the rest in it
                        break
                    if buckets.times and buckets.times[0] < timestamp:  # an earlier one was set
                        buckets.put_back(timestamp, list(rest))

    def _open_page(self) -> None:
        start, timers = self._pages.pop_earliest()
        self._pages_start = start + _PAGE_MS
        for timer in timers:
            self._buckets.add(timer[1], timer)


def whole_time(timestamp: Any) -> int:
    refuse_float_seconds(timestamp, "a timer's time")
    try:
        if timestamp == int(timestamp):
            return int(timestamp)
    except (TypeError, ValueError, OverflowError):
        pass
    raise TypeError(f"a timer needs a whole number of milliseconds, not {describe(timestamp)}")
