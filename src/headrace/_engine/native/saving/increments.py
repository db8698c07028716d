"""The chain of a typed table, as `state.increments` describes it. Its sets are bitmaps."""

from typing import Any

from headrace._engine.native.backend.ir import WORD
from headrace._engine.native.backend.machine import compiled
from headrace._engine.native.backend.memory import Region
from headrace._engine.native.library import bitmaps
from headrace._engine.native.saving.snapshots import FrozenTypedTable
from headrace._engine.native.stages.table import TypedTable
from headrace._engine.native.stages.table_log import full_bitmap
from headrace._engine.state.increments import FILES_PER_ROUND, Increment, files_to_build_on


class Chain:
    def __init__(self, table: TypedTable) -> None:
        self._table = table
        self._last: Increment | None = None
        self._round: tuple[Region, Region, int] | None = None
        """The entries it began with, those left to refresh, and its first place in the chain."""

    def next_increment(self, frozen: FrozenTypedTable) -> Increment:
        """Narrow a snapshot that has just begun. The increment is yet to get its blocks."""
        table, files = self._table, files_to_build_on(self._last)
        if files is None:
            self._last, self._round = Increment([]), None
        else:
            self._last = Increment(self._needed(files, frozen))
        table.record_changes()
        return self._last

    def _needed(self, files: list[Any], frozen: FrozenTypedTable) -> list[Any]:
        table, count = self._table, self._table.count_changed()
        assert table.entries.marks
        frozen.limit_to(*table.entries.marks)
        if not count:
            return files
        if not self._round or self._round[0] is not table.entries.region:
            self._round = table.entries.region, full_bitmap(table.used), len(files)
        _, stale, start = self._round
        wanted = max(count, table.used // FILES_PER_ROUND)
        changed = table.entries.marks[0]
        if compiled(bitmaps.move_some)(stale.address, changed.address, stale.size // WORD, wanted):
            return files
        self._round = None
        return files[start:]
