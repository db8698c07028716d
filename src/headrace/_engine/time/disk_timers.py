"""Timers in RocksDB. The table has them all, and the queue in memory has the earliest.

Every timer that the queue lacks is at or after `horizon` in time, and at or after `_place` in the
table's order. More are read when the queue is empty and time has reached the horizon.

While compiled code runs the operator, a typed table takes the queue's place for the timers before
the horizon. It takes all of a function's, as its `stand_in`. Of those of windows it leaves some to
the queue, and `before_firing` lets it hand over the rest of what is due.
"""

import math
from collections.abc import Callable, Collection, Iterable, Iterator
from itertools import islice
from typing import Any, Protocol, cast

from headrace._engine.state.disk.encoding import sortable_time
from headrace._engine.state.disk.home import Home
from headrace._engine.state.disk.timers import TimerTable, place_of
from headrace._engine.state.tables import StateTable, Tables
from headrace._engine.time.timers import Timer, TimerQueue, whole_time


class StandIn(Protocol):
    def change(self, key: Any, time: int, registers: bool) -> bool:
        """Register or delete a timer. False if it has had to give all timers back instead."""


def queue_of(table: StateTable) -> "DiskTimerQueue":
    return cast(DiskTimerQueue, cast(TimerTable, table).queue)


class DiskTimerQueue(TimerQueue):
    def __init__(self, tables: Tables, name: str, home: Home) -> None:
        super().__init__(tables, name)
        self.stand_in: StandIn | None = None
        self.before_firing: Callable[[int], None] | None = None
        self.horizon: float = -math.inf
        self._home = home
        self._limit = self._home.timers_in_memory or math.inf
        self._place = b""
        self._table.queue = self
        self.read_into_memory(self._limit / 2)

    def _in_memory(self, table: StateTable) -> dict[Timer, None]:
        self._table = cast(TimerTable, table)
        return {}

    def read(self, most: float, until: float = math.inf) -> list[Timer]:
        """The next timers from the horizon on, which moves past them."""
        timers: list[Timer] = []
        if self.horizon < math.inf:
            self.horizon = math.inf
            for place, timer in self._table.in_order(self._place):
                if len(timers) >= most or timer[1] > until:
                    self.horizon, self._place = timer[1], place
                    break
                timers.append(timer)
        return timers

    def read_into_memory(self, most: float, until: float = math.inf) -> list[Timer]:
        self._live.update(dict.fromkeys(timers := self.read(most, until)))
        self.rebuild()
        return timers

    def retreat(self, horizon: int) -> None:
        """Leave the timers from this time on to the table."""
        if horizon <= self.horizon:
            for timer in [timer for timer in self._live if timer[1] >= horizon]:
                del self._live[timer]
            self.horizon, self._place = horizon, sortable_time(horizon)
            self.rebuild()

    def register(self, key: Any, timestamp: int, window: Any = None) -> None:
        if type(timestamp) is not int:
            timestamp = whole_time(timestamp)
        if self.stand_in and self.stand_in.change(key, timestamp, True):
            return
        timer = key, timestamp, window
        if timestamp >= self.horizon:
            if timestamp == self.horizon and self._place > sortable_time(timestamp):
                self._place = min(self._place, place_of(timer))
            self._table.add(timer, is_new=False)
        elif timer not in self._live:
            self._table.add(timer, is_new=True)
            super().register(key, timestamp, window)
            if len(self._live) > self._limit:
                times = sorted(timer[1] for timer in self._live)
                self.retreat(times[len(times) // 2])

    def delete(self, key: Any, timestamp: int, window: Any = None) -> None:
        timer, is_whole = (key, timestamp, window), _is_whole(timestamp)
        if self.stand_in and is_whole and self.stand_in.change(key, int(timestamp), False):
            return
        if timer in self._live or (is_whole and timestamp >= self.horizon):
            self._table.remove((key, int(timestamp), window))
            super().delete(key, timestamp, window)

    def earliest(self) -> int | None:
        earliest = super().earliest()
        if earliest is None and self.horizon < math.inf and not self.stand_in:
            return int(self.horizon)
        return earliest

    def due(self, time: int) -> Iterator[Timer]:
        if self.stand_in or (earliest := self.earliest()) is None:
            return
        if self.before_firing and min(earliest, self.horizon) <= time:
            self.before_firing(time)
        while True:
            for timer in super().due(time):
                self._table.remove(timer)
                self._home.charge(200)
                yield timer
            if self.horizon > time:
                return
            # A later timer's window may be in the typed table.
            self.read_into_memory(self._limit / 2, time if self.before_firing else math.inf)

    # For the typed table

    def in_memory(self) -> Collection[Timer]:
        return self._live

    def sample(self, most: int) -> list[Timer]:
        if self._live or self.horizon == math.inf:
            return list(islice(self._live, most))
        return [timer for _, timer in islice(self._table.in_order(self._place), most)]

    def leave_all_to_table(self) -> None:
        if self._live:
            self.retreat(min(timer[1] for timer in self._live))
        self._table.write_dirty()

    def hold(self, timers: Iterable[Timer]) -> None:
        """Take charge of timers that have their rows already."""
        for timer in timers:
            self.register(*timer)
            self._table.dirty.pop(timer, None)

    def forget(self, timers: Iterable[Timer]) -> None:
        """Give up the charge of timers, and leave their rows."""
        for timer in timers:
            super().delete(*timer)


def _is_whole(timestamp: Any) -> bool:
    return bool(-math.inf < timestamp < math.inf and timestamp == int(timestamp))
