"""Which entries of a typed table go into each incremental checkpoint, and which files it needs.

A table's state is a chain of shared files, each of which replaces and removes entries of those
before it. If a file only had what changed, the chain would grow for ever, or else some checkpoints
would have to write everything. So each file also *refreshes* a share of the entries that have not
changed. Once a *round* of files has written every entry, all the files before it leave the chain.
"""

from headrace._engine.checkpoint.writing import Increment, SharedFile
from headrace._engine.native.backend.ir import WORD
from headrace._engine.native.backend.machine import compiled
from headrace._engine.native.backend.memory import Region
from headrace._engine.native.library import bitmaps
from headrace._engine.native.saving.snapshots import FrozenTypedTable
from headrace._engine.native.stages.table import TypedTable
from headrace._engine.native.stages.table_log import full_bitmap

FILES_PER_ROUND = 40
"""A file refreshes at least one entry in so many, and at least as many as have changed."""
MAX_FILES = 100
"""A chain has two rounds at most, unless moves of the table keep making a round start again."""


class Chain:
    def __init__(self, table: TypedTable) -> None:
        self._table = table
        self._last: Increment | None = None
        self._round: tuple[Region, Region, int] | None = None
        """The entries it began with, those left to refresh, and its first place in the chain."""

    def next_increment(self, frozen: FrozenTypedTable) -> Increment:
        """Narrow a snapshot that has just begun. The increment is yet to get its blocks.

        If the last file was given up or is still being written, the chain starts anew.
        """
        table, files = self._table, self._last.files if self._last else None
        if files is None or len(files) >= MAX_FILES:
            self._last, self._round = Increment([]), None
        else:
            self._last = Increment(self._needed(files, frozen))
        table.record_changes()
        return self._last

    def _needed(self, files: list[SharedFile], frozen: FrozenTypedTable) -> list[SharedFile]:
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
