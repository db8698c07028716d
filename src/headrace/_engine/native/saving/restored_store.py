"""Typed tables that a restore has filled, while no stage runs them yet.

A chain is compiled only once it has seen some records. Until then the interpreter works on these
tables as it does in a side exit: it loads each entry that it uses into its dicts. Those are written
back only when the tables must be up to date, which is before time moves on and before a snapshot.
With no kernel to fire them, timers and windows that are due are handed to the operator.

The first stage then takes the tables' memory as it is. If its types are wider, or if no stage comes
soon enough, the entries become objects after all.
"""

import math
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from headrace._engine.core.clock import MAX_TIMESTAMP, Clock
from headrace._engine.core.stored_names import PROCESSING_TIMERS
from headrace._engine.native import types
from headrace._engine.native.stages.table import TypedTable
from headrace._engine.native.store import fields
from headrace._engine.native.store.caches import caches_for
from headrace._engine.native.store.heap import HeapStore
from headrace._engine.native.types import Type
from headrace._engine.state.layouts import states_from

_FREE_ENTRIES = 20_000
_COST_OF_WRITING_BACK = 20
"""Writing one entry back takes about as long as making objects of so many."""


class RestoredStore(HeapStore):
    _written_back = 0

    def take_over(self, watermark: int) -> None:
        self.layouts = {each: own for each, own in self.layouts.items() if each.has_entries()}
        if not any(layout.states for layout in self.layouts.values()):
            return
        super().take_over(watermark)
        if self.misfits is None:
            self.tables.restored = self
        else:  # another former subtask has left values that these types cannot hold
            self.tables.typed, self._caches = self, caches_for(self, watermark)
            self.give_back()

    def known_types(self) -> dict[str, Type]:
        """What the stage that wrote the tables had learnt, under the names that stages use."""
        known: dict[str, Type] = {}
        for table, layout in self.layouts.items():
            known[fields.KEY] = table.record_key
            if layout.namespace == "timer" and not layout.is_index:
                known[layout.sources[0]] = types.NONE
            for field, (_, type_) in zip(layout.fields, fields.placed_fields(table), strict=True):
                if field.is_stored:
                    unit = type_ if field.form == "value" else fields.item_type(field, type_)
                    if field.form == "map":
                        known[fields.key_name(field.state)] = unit.items[1]
                    unit = unit.items[-1] if field.form in ("map", "timeline") else unit
                    known[fields.value_name(field.state)] = (
                        unit.items[0] if field.expiring else unit
                    )
        return known

    # The interpreter's turn

    def write_back(self) -> None:
        """It gives the state back instead, once that would have been the cheaper way."""
        if self.tables.typed is not self:
            return
        names = {name for layout in self.layouts.values() for name in layout.states}
        used = (self.tables.table(n, pane) for n in names for pane in self.tables.panes(n))
        self._written_back += sum(len(each.entries) for each in used if each.cache)
        entries = sum(table.used for table in self.layouts)
        if self._written_back > _FREE_ENTRIES + entries // _COST_OF_WRITING_BACK:
            self.give_back()
        else:
            super().write_back()
            for table in self.layouts:
                table.outgrown.clear()

    def give_back(self) -> None:
        self.tables.restored = None
        super().give_back()

    def _timed(self, in_processing_time: bool) -> list[TypedTable]:
        return [
            table
            for table, layout in self.layouts.items()
            if layout.falls_due and layout.states
            if (layout.timers == PROCESSING_TIMERS) == in_processing_time
        ]

    def due_at(self, clock: Clock) -> float:
        times = [time for table in self._timed(True) if (time := table.earliest()) is not None]
        if not times:
            return math.inf
        return clock.monotonic() + (min(times) + 1 - clock.now_ms()) / 1000

    def firing(
        self, fire: Callable[[], Iterable[Any]], time: int, in_processing_time: bool
    ) -> Iterator[Any]:
        self.write_back()
        for table in self._timed(in_processing_time) if self.tables.typed is self else ():
            self._hand_over(table, max(min(time, MAX_TIMESTAMP), types.MIN_INT))
        yield from fire()
        self.write_back()

    def _hand_over(self, table: TypedTable, time: int) -> None:
        layout = self.layouts[table]
        if layout.namespace != "timer":
            self.hand_over(table, time)
        elif table.first_due(time):
            timers = self.tables.table(layout.sources[0])
            for entries in table.take_due(time):
                timers.entries.update(*states_from(layout, entries).values())
            timers.reindex()

    # The first stage's turn

    def heirs_in(self, store: HeapStore) -> dict[TypedTable, TypedTable] | None:
        """For each table, the one of the store that can take its memory. None if one has none."""
        self.write_back()
        offered = {(layout, each.pair): each for each, layout in store.layouts.items()}
        wanted = {each: (layout, each.pair) for each, layout in self.layouts.items()}
        if self.tables.typed is self and all(each in offered for each in wanted.values()):
            return {table: offered[each] for table, each in wanted.items()}
        self.give_back()
        return None

    def pass_on(self, heirs: dict[TypedTable, TypedTable]) -> None:
        for cache in self._caches:
            cache.close()
        for table, heir in heirs.items():
            heir.adopt(table)
        self.tables.typed = self.tables.restored = None
