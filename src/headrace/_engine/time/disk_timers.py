"""Timers in RocksDB. The table has them all, and the queue in memory has the earliest.

Every timer that the queue lacks is at or after `_horizon` in time, and at or after `_place` in the
table's order. More are read when the queue is empty and time has reached the horizon.
"""

import math
from collections.abc import Iterator
from typing import Any, cast

from headrace._engine.state.disk.encoding import sortable_time
from headrace._engine.state.disk.home import Home
from headrace._engine.state.disk.timers import TimerTable, place_of
from headrace._engine.state.tables import StateTable, Tables
from headrace._engine.time.timers import Timer, TimerQueue, whole_time


class DiskTimerQueue(TimerQueue):
    def __init__(self, tables: Tables, name: str, home: Home) -> None:
        super().__init__(tables, name)
        self._home = home
        self._limit = self._home.timers_in_memory or math.inf
        self._place = b""
        self._read_more()

    def _in_memory(self, table: StateTable) -> dict[Timer, None]:
        self._table = cast(TimerTable, table)
        return {}

    def _read_more(self) -> None:
        self._horizon = math.inf
        for place, timer in self._table.in_order(self._place):
            if len(self._live) >= self._limit / 2:
                self._horizon, self._place = timer[1], place
                break
            self._live[timer] = None
        self.rebuild()

    def _let_go(self) -> None:
        """Leave the later half of the queue to the table."""
        times = sorted(timer[1] for timer in self._live)
        horizon = times[len(times) // 2]
        for timer in [timer for timer in self._live if timer[1] >= horizon]:
            del self._live[timer]
        self._horizon, self._place = horizon, sortable_time(horizon)
        self.rebuild()

    def register(self, key: Any, timestamp: int, window: Any = None) -> None:
        if type(timestamp) is not int:
            timestamp = whole_time(timestamp)
        timer = key, timestamp, window
        if timestamp >= self._horizon:
            if timestamp == self._horizon and self._place > sortable_time(timestamp):
                self._place = min(self._place, place_of(timer))
            self._table.add(timer, is_new=False)
        elif timer not in self._live:
            self._table.add(timer, is_new=True)
            super().register(key, timestamp, window)
            if len(self._live) > self._limit:
                self._let_go()

    def delete(self, key: Any, timestamp: int, window: Any = None) -> None:
        timer = key, timestamp, window
        if timer in self._live or (timestamp >= self._horizon and timestamp == int(timestamp)):
            self._table.remove((key, int(timestamp), window))
            super().delete(key, timestamp, window)

    def earliest(self) -> int | None:
        earliest = super().earliest()
        if earliest is None and self._horizon < math.inf:
            return int(self._horizon)
        return earliest

    def due(self, time: int) -> Iterator[Timer]:
        while True:
            for timer in super().due(time):
                self._table.remove(timer)
                self._home.charge(200)
                yield timer
            if self._horizon > time:
                return
            self._read_more()
