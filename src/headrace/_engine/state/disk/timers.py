"""Timers in RocksDB. Within a key group their rows sort by time."""

from collections.abc import Iterator
from heapq import merge
from typing import Any

from headrace._engine.state.disk.encoding import PREFIX_BYTES, sortable_time
from headrace._engine.state.disk.table import ByGroup, DiskTable
from headrace._engine.state.keys import canonical
from headrace._engine.state.tables import MISSING

Timer = tuple[Any, int, Any]

_NEW = True
"""In `dirty`, for a timer that is known to have no row."""


def place_of(timer: Timer) -> bytes:
    return sortable_time(timer[1]) + canonical(timer)


class TimerTable(DiskTable):
    """Only written, and read in order, so it caches nothing that is clean."""

    queue: Any = None
    """The `DiskTimerQueue` that has the earliest of them."""

    def add(self, timer: Timer, is_new: bool) -> None:
        self.dirty[timer] = _NEW if is_new and timer not in self.dirty else None

    def remove(self, timer: Timer) -> None:
        if self.dirty.get(timer) is _NEW:
            del self.dirty[timer]
        else:
            self.dirty[timer] = MISSING

    def in_order(self, start: bytes) -> Iterator[tuple[bytes, Timer]]:
        """The timers from the place `start` on, each with its place."""
        while self.evict():
            pass
        if self.groups:
            reader = self.database().reader()
            scans = [reader.rows(group + self.id, start, page=32) for group in self.groups]
            for key, data in merge(*scans, key=lambda row: row[0][PREFIX_BYTES:]):
                yield key[PREFIX_BYTES:], self.loads(data)[0]

    def _rests(self, keys: list[Any]) -> list[bytes]:
        return list(map(place_of, keys))

    def _write(self, keys: list[Any], values: list[Any], later: ByGroup | None = None) -> None:
        super()._write(keys, [value if value is MISSING else None for value in values])

    def put(self, key: Any, value: Any) -> None:
        self.add(key, is_new=False)

    def freeze(self) -> None:
        self.unwritten, self.dirty = self.dirty, {}

    def _size(self, key: Any, value: Any) -> int:
        return 200
