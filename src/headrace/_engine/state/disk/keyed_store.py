"""Where handles on RocksDB differ from those on the heap: a quick way to the cache, and expiry."""

from collections.abc import Callable, Iterator
from sys import getsizeof
from typing import Any

from headrace._engine.core.state import ValueState
from headrace._engine.state.disk.collection import WHOLE_BYTES
from headrace._engine.state.disk.table import DiskTable
from headrace._engine.state.expiry import Expiry
from headrace._engine.state.handles import Cursor, Handle, HeapValueState
from headrace._engine.state.keyed_store import KeyedStore
from headrace._engine.state.tables import MISSING

_LEAST_SWEEP_SLICE = 500
_SWEEP_REST_SECONDS = 0.02


class _DiskValueState(Handle, ValueState[Any]):
    _table: DiskTable

    def __init__(self, table: DiskTable, cursor: Cursor) -> None:
        super().__init__(table, cursor)
        self._dirty = table.dirty
        table.cursors.append(cursor)

    def value(self) -> Any:
        value = self._dirty.get(self._cursor.key, MISSING)
        if value is MISSING:
            value = self._table.get(self._cursor.key)
            return None if value is MISSING else value
        return value

    def update(self, value: Any) -> None:
        if self._table.recall:
            self._table.claim(self._cursor.key)
        if type(value) is not int:
            if value is None:
                return self.clear()
            if getsizeof(value) > WHOLE_BYTES:
                self._table.admit(self._cursor.key, value)
        self._dirty[self._cursor.key] = value


class _DiskExpiry(Expiry):
    """A sweep reads all rows, so it takes its time, but keeps ahead of what is written."""

    _table: DiskTable
    _sweeping: Iterator[None] | None = None
    _written = 0

    def sweep(self) -> None:
        typed, has_ended = self._tables.typed, True
        if typed and typed.holds(self._name):
            has_ended = typed.sweep(self._name, self._cutoff())
        if self._table.is_cached_whole:
            self._sweeping = None
            if has_ended:
                self.next_sweep = self._clock.monotonic() + self._sweep_interval
        else:
            self._sweep_rows(has_ended)

    def _sweep_rows(self, may_rest: bool) -> None:
        self._sweeping = self._sweeping or self._sweep()
        steps = min(_LEAST_SWEEP_SLICE + 2 * (self._table.written - self._written), 20_000)
        rest = _SWEEP_REST_SECONDS
        for _ in range(steps):
            if next(self._sweeping, MISSING) is MISSING:
                self._sweeping, rest = None, self._sweep_interval if may_rest else rest
                break
        self._written = self._table.written
        self.next_sweep = self._clock.monotonic() + rest

    def _sweep(self) -> Iterator[None]:
        """What the scan gives may be outdated, so the table has the last word."""
        for key, seen in self._table.scan():
            if self._kind == "map":
                yield from self._sweep_map(key, seen)
            elif self._is_due(seen):
                stored = self._table.get(key)
                if stored is not MISSING and self._is_due(stored):
                    self._replace(key, self._alive(stored))
            yield

    def _is_due(self, stored: Any) -> bool:
        """A list's oldest item is its first."""
        oldest = stored.first() if self._kind == "list" else stored
        return oldest is MISSING or self.has_expired(oldest)

    def _replace(self, key: Any, alive: Any) -> None:
        if alive is MISSING:
            self._table.delete(key)
        else:
            self._table.put(key, alive)

    def _sweep_map(self, key: Any, seen: Any) -> Iterator[None]:
        for entry_key, stamped in seen.lazily():
            if self.has_expired(stamped) and (stored := self._table.get(key)) is not MISSING:
                if (stamped := stored.get(entry_key)) and self.has_expired(stamped):
                    stored.pop(entry_key, None)
                if not stored:
                    self._table.delete(key)
            yield


class DiskKeyedStore(KeyedStore):
    _expiry_class = _DiskExpiry

    def _plain_handle(self, handle_class: Callable[..., Handle], arguments: list[Any]) -> Handle:
        return (_DiskValueState if handle_class is HeapValueState else handle_class)(*arguments)
