"""Typed tables as a write-back cache of an operator's RocksDB.

The database's rows are the same for both tiers, so checkpoints, restores and inspection need not
know of this cache. Kernels work on typed entries alone, and objects are made only for the rows that
are read or written. These are the invariants:

- A key's state is in the typed table or in the interpreter's cache of objects, and never in both.
  While it is in the typed table its rows may be outdated, and the interpreter does not read them:
  it *recalls* the key first. When its turn ends, the table takes the key back.
- A table that has never lost an entry knows that a key which it lacks has no state. Otherwise such
  a key is a *miss*, and the misses of the next rows are fetched together.
- A barrier copies the changed entries, which its snapshot writes in slices. Until those are
  written nothing newer is, and no entry is evicted.
- A full table writes its changes and drops everything. That needs no bookkeeping for each hit, and
  no second table to move into.
- A long list or map is refused, and the interpreter makes the calls for its key.
"""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from itertools import chain, islice
from typing import Any

from headrace._engine.core.windows import TimeWindow
from headrace._engine.native.backend.ir import Word
from headrace._engine.native.stages.kernel import DONE, FIRST_SITE, STATUS, Kernel
from headrace._engine.native.stages.table import TypedTable
from headrace._engine.native.store import fields
from headrace._engine.native.store.base import MAX_RETRIES, TypedStore
from headrace._engine.native.store.disk.cache import Cache, Misfit
from headrace._engine.native.store.disk.entries import KeyCache, PaneCache
from headrace._engine.native.store.disk.table import CachedTable
from headrace._engine.native.store.disk.timers import TimerCache
from headrace._engine.native.store.disk.windows import SessionCache, WindowCache
from headrace._engine.state.disk.exchange import Exchange
from headrace._engine.state.disk.table import DiskTable
from headrace._engine.state.disk.tables import DiskTables
from headrace._engine.state.layouts import States, TableLayout, item_from
from headrace._engine.state.tables import Frozen, StateTable
from headrace._engine.time.disk_timers import queue_of

_CACHES: dict[str, Callable[["DiskStore", CachedTable], Cache]] = {
    "key": KeyCache,
    "timer": TimerCache,
    "pane": PaneCache,
    "window": WindowCache,
    "session": SessionCache,
}
_SAMPLED_ENTRIES = 256
_FIRST_SCOUTED_ROWS = 256


class DiskStore(TypedStore):
    tables: DiskTables

    def __init__(self, tables: DiskTables) -> None:
        super().__init__(tables)
        self._caches: dict[TypedTable, Cache] = {}
        self._attached: list[Cache] = []

    @property
    def is_attached(self) -> bool:
        return self.tables.typed is self

    # While a stage is written

    def _make_table(self, layout: TableLayout, status: int) -> TypedTable:
        return CachedTable(status, layout.is_timed, has_misses=layout.namespace != "session")

    def write_scouting(
        self, k: Kernel, table: TypedTable, each_key: Callable[[Callable[[list[Word]], None]], None]
    ) -> str:
        """Write a branch that lists the missing keys if the table is scouting. Return its flag."""
        assert isinstance(table, CachedTable)
        b, is_scouting = k.b, table.write_is_scouting(k.b)
        scout, end = b.new_block(), b.new_block()
        b.branch(is_scouting, scout, end)
        b.block = scout
        each_key(lambda key: table.write_scout(b, key, k.stop(table.status)))
        b.jump(end)
        b.block = end
        return is_scouting

    def _tables_of(self, state: str, watermark: int) -> Iterator[tuple[Any, DiskTable]]:
        for pane in self.tables.panes(state):
            table = self.tables.table(state, pane)
            assert isinstance(table, DiskTable)
            if pane is None or pane.end - 1 > watermark:
                yield pane, table

    def _sample_timers(self, layout: TableLayout) -> list[Any]:
        table = self.tables.find(layout.timers, None) if layout.timers else None
        return queue_of(table).sample(_SAMPLED_ENTRIES) if table else []

    def samples(self, watermark: int) -> fields.Samples:
        for layout in self.layouts.values():
            yield fields.KEY, [timer[0] for timer in self._sample_timers(layout)]
            is_scoped = layout.namespace in ("window", "session")
            for field in filter(lambda each: each.is_stored, layout.fields):
                tables = islice(self._tables_of(field.state, watermark), _SAMPLED_ENTRIES)
                for _, table in tables:
                    some = Exchange(table).sample(_SAMPLED_ENTRIES)
                    yield fields.KEY, [key[0] if is_scoped else key for key in some]
                    cells = [item_from(field, each) for each in some.values()]
                    yield from fields.field_samples(field, cells)

    def windows(self, table: TypedTable, watermark: int) -> Iterator[TimeWindow]:
        """Those with timers are only sampled. The caches refuse one that the kernels cannot use."""
        layout = self.layouts[table]
        yield from (window for _, _, window in self._sample_timers(layout))
        if layout.namespace == "pane":
            panes = self._tables_of(layout.fields[0].state, watermark)
            yield from (pane for pane, each in panes if each.entries)

    # Moving the state

    def take_over(self, watermark: int) -> None:
        for table, layout in self.layouts.items():
            assert isinstance(table, CachedTable)
            if layout.is_index and layout.namespace == "key":
                [self._caches[table]] = self._caches.values()
                self._caches[table].index = table
            else:
                self._caches[table] = _CACHES[layout.namespace](self, table)
                table.record_changes()
            table.limit_bytes, table.before_move = self._limit, self._caches[table].before_move
        self.tables.typed = self.tables.cache = self
        with self._fitting():
            for cache in dict.fromkeys(self._caches.values()):
                for table in cache.typed_tables:
                    table.clear(0)  # it now knows its limit
                self._attached.append(cache)
                cache.attach(watermark)

    def _limit(self) -> int:
        """The most bytes for each table. A move and a snapshot each need more for a while."""
        return self.tables.store.home.typed_bytes() * 2 // 3 // len(self.layouts)

    @contextmanager
    def _fitting(self) -> Iterator[None]:
        try:
            yield
        except Misfit as misfit:
            self.give_back_for(misfit.args[0])

    def give_back_for(self, misfits: Iterable[tuple[str, Iterable[Any]]]) -> None:
        self.misfits = list(misfits)
        self.give_back()

    def give_back(self) -> None:
        while self._attached:
            cache = self._attached[-1]
            for table in cache.typed_tables:
                table.has_been_full = False
            cache.evict()
            self._attached.pop().detach()
        if self.is_attached:
            self.tables.typed = self.tables.cache = None

    def write_back(self) -> None:
        with self._fitting():
            for cache in self._attached:
                cache.take_back()

    def tidy(self) -> None:
        super().tidy()
        for cache in self._attached:
            cache.tidy()
        self._free_old_arenas()

    def sweep(self, name: str, cutoff: int) -> bool:
        self._free_old_arenas()
        return super().sweep(name, cutoff)

    def _free_old_arenas(self) -> None:
        """Free outgrown arenas. The streams must be drained, since rows may refer to those."""
        for table in self.layouts:
            table.outgrown.clear()

    # For kernels that have stopped

    def make_room(self, table: TypedTable, retries: int, kernel: Kernel, rows: range) -> bool:
        assert isinstance(table, CachedTable)
        cache, missing = self._caches[table], table.take_stop()
        self._free_old_arenas()
        if retries >= MAX_RETRIES or not self.is_attached:
            with self._fitting():
                cache.fetch_misses()
            return False
        if not missing:
            return cache.make_room(table, retries)
        if cache.is_refused(missing):
            return False
        if kernel.columns:
            self._scout_rows(table, kernel, rows, kernel.columns.stride)
        else:
            self._scout_timers(table, rows.stop)
        with self._fitting():
            cache.fetch_misses()
        return self.is_attached

    def _scout_rows(self, table: CachedTable, kernel: Kernel, rows: range, stride: int) -> None:
        """Scout the next rows in growing stretches, for as long as each stretch has a miss."""
        stage, at, size = kernel.stage, rows.start, _FIRST_SCOUTED_ROWS * stride
        status = stage.frame.values[STATUS]
        with table.scouting():
            while at < rows.stop:
                listed, at = table.listed, kernel.run(at, min(at + size, rows.stop))
                stage.arena.reset()
                if stage.frame.values[STATUS] >= FIRST_SITE:  # the row's key is not compiled
                    at += stride
                elif stage.frame.values[STATUS] != DONE:
                    break
                if table.listed == listed:
                    break
                size *= 4
        stage.frame.values[STATUS] = status

    def _scout_timers(self, table: CachedTable, time: int) -> None:
        for timers in self.layouts:
            if timers.is_timed and isinstance(timers, CachedTable):
                due = timers.peek_due(time, table.most_misses)
                table.scout(due.address, due.address + due.size, timers.stride)

    def fire_limit(self, table: TypedTable, time: int) -> int:
        self._free_old_arenas()
        with self._fitting():
            return self._caches[table].fire_limit(time) if self.is_attached else time
        return time  # the tables are empty now

    def hand_over(self, table: TypedTable, time: int) -> None:
        if self.is_attached:
            self._caches[table].hand_over(time)

    # For the operator's tables

    def on_new_pane(self, name: str, pane: Any, table: StateTable) -> None:
        for cache in self._attached:
            if isinstance(cache, PaneCache) and name in cache.layout.states:
                assert isinstance(table, DiskTable)
                cache.watch_pane(pane, table)

    def filled_states(self) -> Iterator[str]:
        for cache in self._attached:
            if cache.table.has_entries():
                yield from cache.layout.sources

    def freeze(self, interpreted: Frozen) -> Frozen:
        """The database's snapshot has the typed entries too, through `freeze_changes`."""
        return interpreted

    def freeze_changes(self) -> tuple[set[DiskTable], Iterator[None]]:
        frozen = [cache.freeze() for cache in self._attached]
        return {table for own, _ in frozen for table in own}, chain(*(work for _, work in frozen))

    def weight(self) -> int:
        return sum(table.size_in_bytes for table in self.layouts) * 3 // 2

    def look_up(self, key: Any, most: int) -> tuple[States, list[str]]:
        """Brings the rows up to date, so that the caller finds all in the interpreter's tables."""
        self.tables.store.settle()
        for cache in self._attached:
            cache.flush()
        return {}, []
