"""The timers of one time domain.

A timer is an entry `(key, timestamp, window)` in a table, so it is checkpointed and rescaled like
any state. The table is the truth. Beside it, a heap of the distinct timestamps leads to a bucket
for each, in order of registration; deleted timers stay in their buckets until they outnumber the
live ones.
"""

from collections.abc import Iterator
from heapq import heapify, heappop, heappush
from typing import Any

from headrace._engine.core.arguments import describe
from headrace._engine.state.tables import Declaration, HeapTables

Timer = tuple[Any, int, Any]


class TimerQueue:
    def __init__(self, tables: HeapTables, name: str) -> None:
        tables.declare(name, Declaration("timers", scoped=True))
        self._live: dict[Timer, None] = tables.table(name).entries
        self._rebuild()

    def _rebuild(self) -> None:
        self._buckets: dict[int, list[Timer]] = {}
        for timer in self._live:
            self._buckets.setdefault(timer[1], []).append(timer)
        self._heap = list(self._buckets)
        heapify(self._heap)
        self._deleted = 0

    def register(self, key: Any, timestamp: int, window: Any = None) -> None:
        if type(timestamp) is not int:
            timestamp = _whole(timestamp)
        timer = key, timestamp, window
        if timer not in self._live:
            self._live[timer] = None
            if bucket := self._buckets.get(timestamp):
                bucket.append(timer)
            else:
                self._buckets[timestamp] = [timer]
                heappush(self._heap, timestamp)

    def delete(self, key: Any, timestamp: int, window: Any = None) -> None:
        if self._live.pop((key, timestamp, window), True) is None:
            self._deleted += 1
            if self._deleted > 1024 + len(self._live):
                self._rebuild()

    def earliest(self) -> int | None:
        """No live timer is earlier than this."""
        return self._heap[0] if self._heap else None

    def due(self, time: int) -> Iterator[Timer]:
        """Remove and yield the timers up to `time`, with those registered in the meantime."""
        live = self._live
        while self._heap and self._heap[0] <= time:
            timestamp = heappop(self._heap)
            timers = iter(self._buckets.pop(timestamp))
            for timer in timers:
                if live.pop(timer, True) is None:
                    yield timer
                    if self._heap and self._heap[0] < timestamp:  # an earlier one was just set
                        self._put_back(timestamp, list(timers))

    def _put_back(self, timestamp: int, timers: list[Timer]) -> None:
        if timers:
            if timestamp not in self._buckets:
                heappush(self._heap, timestamp)
            self._buckets[timestamp] = timers + self._buckets.get(timestamp, [])


def _whole(timestamp: Any) -> int:
    try:
        if timestamp == int(timestamp):
            return int(timestamp)
    except (TypeError, ValueError, OverflowError):
        pass
    raise TypeError(f"a timer needs a whole number of milliseconds, not {describe(timestamp)}")
