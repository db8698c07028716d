"""State with a time to live. Each value, list item and map entry is kept as `(value, stamp)`."""

import math
from collections.abc import Callable, Iterable
from operator import itemgetter
from typing import Any

from headrace._engine.core.clock import Clock
from headrace._engine.core.ttl import StateTtlConfig
from headrace._engine.state.handles import (
    Handle,
    HeapAggregatingState,
    HeapListState,
    HeapMapState,
    HeapReducingState,
    HeapValueState,
    MapView,
)
from headrace._engine.state.lazy import LazyItems
from headrace._engine.state.tables import MISSING, Tables

Stamped = tuple[Any, int]

_SWEEP_SLICE = 2000


def map_items(kind: str, stored: Any, change: Callable[[Any], Any]) -> Any:
    """Apply `change` to each stamped unit of a stored value. Those it makes MISSING go."""
    if kind in ("list", "map") and type(stored) not in (list, dict):
        return stored.changed(change)
    if kind == "list":
        return [new for old in stored if (new := change(old)) is not MISSING] or MISSING
    if kind == "map":
        return {
            k: new for k, old in stored.items() if (new := change(old)) is not MISSING
        } or MISSING
    return change(stored)


class Expiry:
    """The rules of one state, and the sweep that frees entries which nobody reads again."""

    def __init__(self, name: str, tables: Tables, config: StateTtlConfig, clock: Clock) -> None:
        self._name, self._tables = name, tables
        self._kind = tables.declarations[name].kind
        self._table = tables.table(name)
        self._clock = clock
        self.ttl_ms = config.get_ttl().to_milliseconds()
        self.refreshes = config.get_update_type() is StateTtlConfig.UpdateType.OnReadAndWrite
        self.shows_expired = (
            config.get_state_visibility() is not StateTtlConfig.StateVisibility.NeverReturnExpired
        )
        cleanup = config.get_cleanup_strategies()
        sweeps = cleanup.is_cleanup_in_background() or cleanup.get_incremental_cleanup_strategy()
        self._unswept: list[Any] = []
        self._sweep_interval = min(max(self.ttl_ms / 2000, 0.1), 60)
        self.next_sweep = clock.monotonic() + self._sweep_interval if sweeps else float("inf")
        if cleanup.in_full_snapshot():
            self._table.trim = self._alive

    def stamp(self, value: Any) -> Stamped:
        return value, self._clock.now_ms()

    def read(self, stamped: Stamped) -> tuple[Any, Any]:
        """What a reader sees, and what stays stored. Either may be MISSING."""
        value, stamp = stamped
        now = self._clock.now_ms()
        if stamp + self.ttl_ms <= now:
            return value if self.shows_expired else MISSING, MISSING
        return value, (value, now) if self.refreshes else stamped

    def visible(self) -> Callable[[Stamped], bool]:
        """Tells, however much later, what a reader may see now."""
        cutoff = -math.inf if self.shows_expired else self._cutoff()
        return lambda stamped: stamped[1] > cutoff

    def has_expired(self, stamped: Stamped) -> bool:
        return stamped[1] <= self._cutoff()

    def _cutoff(self) -> int:
        return self._clock.now_ms() - self.ttl_ms

    def sweep(self) -> None:
        """Look at the next slice of entries, wherever they are."""
        if (typed := self._tables.typed) and typed.holds(self._name):
            self._unswept, has_ended = [], typed.sweep(self._name, self._cutoff())
        else:
            has_ended = self._sweep_dict()
        if has_ended:
            self.next_sweep = self._clock.monotonic() + self._sweep_interval

    def _sweep_dict(self) -> bool:
        """Whether this slice has ended a pass."""
        entries = self._table.entries
        if not self._unswept:
            self._unswept = list(entries)
        for key in self._unswept[-_SWEEP_SLICE:]:
            if (stored := self._table.get(key)) is not MISSING:
                _put(entries, key, self._alive(stored))
        del self._unswept[-_SWEEP_SLICE:]
        if not entries:
            entries.clear()  # a dict gives its memory back only then
        return not self._unswept

    def _alive(self, stored: Any) -> Any:
        cutoff = self._cutoff()
        return map_items(self._kind, stored, lambda unit: unit if unit[1] > cutoff else MISSING)


def _put(entries: dict[Any, Any], key: Any, value: Any) -> None:
    if value is MISSING:
        entries.pop(key, None)
    else:
        entries[key] = value


class Expiring(Handle):
    expiry: Expiry


class _ExpiringWhole(Expiring):
    """One stamp for the key's whole value."""

    def _load(self) -> Any:
        stamped = super()._load()
        if stamped is MISSING:
            return MISSING
        seen, kept = self.expiry.read(stamped)
        _put(self._entries, self._cursor.key, kept)
        return seen

    def _store(self, value: Any) -> None:
        super()._store(self.expiry.stamp(value))

    def merge_from(self, entry_key: Any) -> None:
        stamped = self._table.pop(entry_key)
        if stamped is not MISSING and (theirs := self.expiry.read(stamped)[0]) is not MISSING:
            ours = self._load()
            self._store(theirs if ours is MISSING else self._merge(ours, theirs))


class ExpiringValueState(_ExpiringWhole, HeapValueState):
    def value(self) -> Any:
        value = self._load()
        return None if value is MISSING else value

    def update(self, value: Any) -> None:
        if value is None:
            self.clear()
        else:
            self._store(value)


class ExpiringReducingState(_ExpiringWhole, HeapReducingState):
    pass


class ExpiringAggregatingState(_ExpiringWhole, HeapAggregatingState):
    pass


class ExpiringListState(Expiring, HeapListState):
    def get(self) -> Any:
        items: Any = super().get()
        if type(items) is LazyItems:
            return self._get_lazily(items)
        readings = [self.expiry.read(stamped) for stamped in items]
        kept = [stamped for _, stamped in readings if stamped is not MISSING]
        _put(self._entries, self._cursor.key, kept or MISSING)
        return [seen for seen, _ in readings if seen is not MISSING]

    def _get_lazily(self, items: LazyItems) -> LazyItems:
        seen = items.filtered(self.expiry.visible()).mapped(itemgetter(0))
        if self.expiry.refreshes or self.expiry.has_expired(items[0]):
            kept = (self.expiry.read(stamped)[1] for stamped in items)
            super().update(stamped for stamped in kept if stamped is not MISSING)
        return seen

    def add(self, value: Any) -> None:
        super().add(self.expiry.stamp(value))

    def update(self, values: Iterable[Any] | None) -> None:
        super().update(map(self.expiry.stamp, values or ()))


class ExpiringMapState(Expiring, HeapMapState):
    def _read(self, key: Any) -> Any:
        entries = self._map_for(key)
        if key not in entries:
            return MISSING
        seen, kept = self.expiry.read(entries[key])
        _put(entries, key, kept)
        if not entries:
            self.clear()
        return seen

    def get(self, key: Any) -> Any:
        value = self._read(key)
        return None if value is MISSING else value

    def contains(self, key: Any) -> bool:
        return self._read(key) is not MISSING

    def is_empty(self) -> bool:
        return all(self.expiry.read(stamped)[0] is MISSING for stamped in self._map().values())

    def put(self, key: Any, value: Any) -> None:
        super().put(key, self.expiry.stamp(value))

    def items(self) -> Iterable[tuple[Any, Any]]:
        items: Any = self._map().items()
        if type(items) is LazyItems:
            return self._items_lazily(items)
        readings = ((key, self._read(key)) for key, _ in list(items))
        return MapView(reading for reading in readings if reading[1] is not MISSING)

    def _items_lazily(self, items: LazyItems) -> LazyItems:
        is_visible = self.expiry.visible()
        if self.expiry.refreshes or self.expiry.shows_expired:  # else reading changes nothing seen
            for key, _ in items:
                self._read(key)
        seen = items.filtered(lambda item: is_visible(item[1]))
        return seen.mapped(lambda item: (item[0], item[1][0]))
