"""The cache of a function's timers, and of the times at which a join's records expire.

The table has every timer before the queue's horizon, and may have later ones. When time reaches
the horizon, the next page of timers is read. Setting or deleting one never reads anything.
"""

from collections.abc import Iterable, Iterator
from typing import Any

from headrace._engine.native.store import fields
from headrace._engine.native.store.disk.cache import Cache, Fetched, Misfit
from headrace._engine.native.store.disk.table import Changes
from headrace._engine.state.disk.table import DiskTable
from headrace._engine.time.disk_timers import DiskTimerQueue, queue_of

MAX_PAGE = 8192


class TimerCache(Cache):
    def attach(self, watermark: int) -> None:
        assert self.layout.timers
        self._rows = self._exchange(self.layout.timers)
        self._queue: DiskTimerQueue = queue_of(self._rows.table)
        # A join's expiry is for both its sides, and the interpreter has a timer for each.
        self._windows = (0, 1) if self.layout.is_index else (None,)
        self._queue.stand_in = self
        self.table.write_blindly()
        self.table.horizon = lambda: self._queue.horizon
        self._queue.leave_all_to_table()
        self._load_page()

    def detach(self) -> None:
        self._queue.stand_in = None

    def _lack(self, units: list[Any] | None) -> None:
        if (earliest := self.table.earliest()) is not None:
            self._queue.retreat(earliest)
        self._follow_horizon()

    def _follow_horizon(self) -> None:
        self.table.may_lack(self._queue.horizon)

    def _load_page(self) -> None:
        most = min(self.table.most_entries // 4, MAX_PAGE)
        self.keep_within_limit(most)
        self._disk.settle()
        self.flush(only_removed=True)
        keys = list(dict.fromkeys(timer[:2] for timer in self._queue.read(most)))
        if not self.table.fill((keys, [()] * len(keys))):
            self._queue.retreat(keys[0][1])
            raise Misfit(fields.key_samples(self.layout, keys))
        self._follow_horizon()

    def fire_limit(self, time: int) -> int:
        while self._queue.horizon <= time and not self.table.first_due(int(self._queue.horizon)):
            self._load_page()
        return int(min(time, self._queue.horizon))

    def change(self, key: Any, time: int, registers: bool) -> bool:
        """Set or delete a timer for an interpreted call.

        Returns False if the timer does not fit, so that the queue must take it.
        """
        table, timer = self.table, (key, time)
        if not table.fits([timer], [()]):
            self.store.give_back_for(fields.key_samples(self.layout, [timer]))
            return False
        may_have_row = time >= self._queue.horizon
        if registers or may_have_row:
            table.store([timer], [()])
        if entry := table.find(timer):
            if may_have_row:
                table.mark_unsaved(entry)
            if not registers:
                table.remove(entry)
        return True

    def _timers(self, keys: list[Any]) -> list[Any]:
        return [(key, time, window) for key, time in keys for window in self._windows]

    def _write(self, changes: Changes) -> Iterator[None]:
        for keys, _ in changes.removed():
            self._rows.delete(self._timers(keys))
            yield
        for keys, _ in changes.stored():
            self._rows.write(dict.fromkeys(self._timers(keys)), self._is_plain)
            yield

    def _targets(self, changes: Changes) -> Iterable[DiskTable]:
        return [self._rows.table]

    def _read(self, units: list[Any]) -> Fetched:
        raise AssertionError("a timer is never missed")

    def _give(self, entry: int) -> None:
        raise AssertionError("a timer is never recalled")
