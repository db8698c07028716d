"""Typed tables as the home of keyed state on the heap.

While they are, the interpreter's dicts for those states are only a cache in front of them, which is
empty whenever a kernel runs or a snapshot begins. `caches` fills it and writes it back.
"""

from collections.abc import Iterable, Iterator
from functools import cached_property
from typing import TYPE_CHECKING, Any, cast

from headrace._engine.core.windows import TimeWindow
from headrace._engine.native.saving.frozen_store import FrozenStore
from headrace._engine.native.saving.increments import Chain
from headrace._engine.native.stages.table import TypedTable
from headrace._engine.native.store import fields
from headrace._engine.native.store.base import TypedStore
from headrace._engine.native.store.caches import EntryCache, TableCache, caches_for
from headrace._engine.native.store.views import as_plain
from headrace._engine.state.layouts import (
    Entries,
    States,
    TableLayout,
    entries_from,
    states_from,
)
from headrace._engine.state.tables import Frozen, StateTable

if TYPE_CHECKING:
    from headrace._engine.native.saving.restored_store import RestoredStore

_SAMPLED_ENTRIES = 256


class HeapStore(TypedStore):
    _caches: list[TableCache]

    @cached_property
    def _chains(self) -> dict[TypedTable, Chain]:
        return {}

    def _held(self, layout: TableLayout, watermark: int) -> dict[tuple[str, Any], StateTable]:
        """The interpreter's tables that a typed table is made from."""
        return {
            (name, pane): self.tables.table(name, pane)
            for name in layout.sources
            for pane in self.tables.panes(name)
            if pane is None or pane.end - 1 > watermark
        }

    def _entries(self, layout: TableLayout, watermark: int, most: int | None = None) -> Entries:
        held = self._held(layout, watermark)
        return entries_from(layout, {place: each.entries for place, each in held.items()}, most)

    def samples(self, watermark: int) -> fields.Samples:
        for layout in self.layouts.values():
            yield from fields.samples_of(layout, self._entries(layout, watermark, _SAMPLED_ENTRIES))

    def windows(self, table: TypedTable, watermark: int) -> Iterator[TimeWindow]:
        layout = self.layouts[table]
        for (name, pane), each in self._held(layout, watermark).items():
            if name == layout.timers:
                yield from (window for _, _, window in each.entries)
            elif pane is not None and each.entries:
                yield pane

    # Moving the state

    def take_over(self, watermark: int) -> None:
        restored = cast("RestoredStore | None", self.tables.restored)
        heirs = restored.heirs_in(self) if restored else None
        for table, layout in self.layouts.items():
            entries = self._entries(layout, watermark)
            if not table.store(*entries):
                self.misfits = list(fields.samples_of(layout, entries))
                if restored:
                    restored.give_back()
                return
            table.outgrown.clear()
        if restored and heirs:
            restored.pass_on(heirs)
        for layout in self.layouts.values():
            for each in self._held(layout, watermark).values():
                each.clear()
        self.tables.typed = self
        self._caches = caches_for(self, watermark)

    def write_back(self) -> None:
        if self.tables.typed is not self:
            return
        used = [cache for cache in self._caches if cache.is_used()]
        # Nothing is written until all is known to fit, so no table is ever ahead of another.
        commits = [cache.prepare() for cache in used]
        for commit in commits if all(commits) else ():
            assert commit
            commit()
        if not all(commits):
            self.give_back_for([sample for cache in used for sample in cache.samples()])

    def give_back_for(self, misfits: Iterable[tuple[str, Iterable[Any]]]) -> None:
        self.misfits = list(misfits)
        self.give_back()

    def give_back(self) -> None:
        if self.tables.typed is not self:
            return
        self.tables.typed = None
        used = {place: keys for cache in self._caches for place, keys in cache.close().items()}
        for layout in self.layouts.values():
            for name in layout.states:
                for pane in self.tables.panes(name):
                    entries = self.tables.table(name, pane).entries
                    entries.update({key: as_plain(each) for key, each in entries.items()})
        for table, layout in self.layouts.items():
            for place, older in states_from(layout, _joined(table.copy().slices())).items():
                self._put_under(place, older, used.get(place, ()), layout)

    def _put_under(
        self,
        place: tuple[str, Any],
        older: dict[Any, Any],
        used: Iterable[Any],
        layout: TableLayout,
    ) -> None:
        """The interpreter's entries are the newer ones. One that it used and lacks was removed."""
        table = self.tables.table(*place)
        newer = table.entries
        for key in used:
            # A timer that was deleted and set again has lost its place in the order.
            if key not in newer or place[0] == layout.timers:
                older.pop(key, None)
        if layout.namespace == "session" and place[0] == layout.fields[0].state:
            for key in (newer.keys() & older.keys()).difference(used):  # handed over, not fired
                newer[key] += older[key]
        older.update(newer)
        newer.clear()
        newer.update(older)
        table.reindex()

    def hand_over(self, table: TypedTable, time: int) -> None:
        states = states_from(self.layouts[table], _joined(table.take_due(time)))
        for cache in self._caches:
            cache.stand_aside(time, bool(states))
        for place, entries in states.items():
            target = self.tables.table(*place)
            target.entries.update(entries)
            if target.cache and place[1] is not None:
                target.stop_caching()
            target.reindex()

    # For the operator's tables

    def on_new_pane(self, name: str, pane: Any, table: StateTable) -> None:
        for cache in self._caches:
            if isinstance(cache, EntryCache):
                cache.watch_pane(name, pane, table)

    def freeze(self, interpreted: Frozen) -> Frozen:
        return FrozenStore(self.layouts, self.tables, interpreted, self._chains)

    def filled_states(self) -> Iterator[str]:
        for table, layout in self.layouts.items():
            if layout.states and table.has_entries():
                yield from layout.states

    def look_up(self, key: Any, most: int) -> tuple[States, list[str]]:
        found: dict[tuple[str, Any], dict[Any, Any]] = {}
        unsearched: list[str] = []
        for table, layout in self.layouts.items():
            own: list[Entries] = []
            if not layout.is_timed:
                own += [table.read(entry)] if (entry := table.find(key)) else []
            searched = 0
            for keys, values in table.copy().slices() if layout.is_timed else ():
                if searched >= most:
                    unsearched += layout.states
                    break
                searched += len(keys)
                places = [index for index, each in enumerate(keys) if each[0] == key]
                own.append(([keys[n] for n in places], [values[n] for n in places]))
            found |= states_from(layout, _joined(own))
        return found, unsearched


def _joined(slices: Iterable[Entries]) -> Entries:
    keys, values = [], []
    for more_keys, more_values in slices:
        keys += more_keys
        values += more_values
    return keys, values
