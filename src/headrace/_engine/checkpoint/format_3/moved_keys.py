"""Restoring the keys that format 3 kept in other places than today's rules give them.

Those are the datetimes in an hour that their zone repeats or skips. Format 3 placed one by its
instant, so it may be in another key group, and in RocksDB under other bytes. No index lists them.
So each subtask searches the state of all former subtasks, and if there is any such key, it reads
all that state entry by entry and takes what is now its own.
"""

from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any

from headrace._engine.checkpoint.metadata import SubtaskState
from headrace._engine.core.errors import RestoreError
from headrace._engine.core.log import log
from headrace._engine.state.blocks import Piece, pieces_of
from headrace._engine.state.evolution import Evolution
from headrace._engine.state.key_groups import groups_by_slot, groups_of
from headrace._engine.state.keys import ZONED_DATETIME, all_parts, is_at_clock_change, slots_of
from headrace._engine.state.tables import Tables

if TYPE_CHECKING:
    from headrace._engine.checkpoint.restoring import Restore
    from headrace._engine.state.disk.tables import DiskTables


def restore_moved_keys(
    restore: "Restore", tables: Tables, disk_tables: Callable[[], "DiskTables"]
) -> bool:
    """Restore all keyed state of a format 3 checkpoint if a key of it has moved, and say so."""
    state = restore.state
    formers = [
        _Former(restore, subtask, groups_of(n, len(state.subtasks), state.key_groups), disk_tables)
        for n, subtask in enumerate(state.subtasks)
        if subtask.keyed_states
    ]
    if not any(former.has_moved_keys() for former in formers):
        return False
    groups = groups_by_slot(state.key_groups)
    ours = groups_of(restore.subtask, restore.parallelism, state.key_groups)
    seen: set[tuple[str, Any, Any]] = set()
    for former in formers:
        for piece in former.pieces():
            is_scoped = tables.declarations[piece.name].scoped
            slots = slots_of([key[0] for key in piece.keys] if is_scoped else piece.keys)
            kept = [n for n, slot in enumerate(slots) if groups[slot] in ours]
            keys, values = [piece.keys[n] for n in kept], [piece.values[n] for n in kept]
            for key in () if piece.continues else filter(_has_moved, keys):
                is_timer = tables.declarations[piece.name].kind == "timers"
                if (piece.name, piece.pane, key) in seen and not is_timer:
                    _report_twins(restore, piece.name, key)
                seen.add((piece.name, piece.pane, key))
            if keys:
                tables.restore_piece(piece._replace(keys=keys, values=values))
    return True


def _report_twins(restore: "Restore", name: str, key: Any) -> None:
    problem = (
        f"the state {name!r} of {restore.state.name!r} has two entries for the key {key!r}, one "
        "for each pass of a repeated hour, and they are now one key"
    )
    if not restore.may_lose_state:
        raise RestoreError(
            f"{problem}. To keep one of them and drop the other, run with "
            "--allow-non-restored-state (execution.state-recovery.ignore-unclaimed-state: true)"
        )
    log.warning(f"{problem}. Only one is restored")


def _has_moved(key: Any) -> bool:
    return any(map(is_at_clock_change, all_parts(key)))


class _Former:
    """The keyed state of one subtask in the checkpoint."""

    def __init__(
        self,
        restore: "Restore",
        subtask: SubtaskState,
        groups: range,
        disk_tables: Callable[[], "DiskTables"],
    ) -> None:
        self._checkpoint, self._subtask, self._groups = restore.checkpoint, subtask, groups
        self._loads = Evolution(restore.serializer, subtask.classes).loads
        self._disk_tables = disk_tables

    def has_moved_keys(self) -> bool:
        """Searching bytes is far quicker than loading them, so that comes first."""
        if self._subtask.database:
            rows = self._in_database(lambda former: former.rows_with(ZONED_DATETIME))
            return any(_has_moved(self._loads(data)[0]) for data in rows)
        blocks = self._checkpoint.keyed_blocks(self._subtask, self._groups)
        pieces = (p for each in blocks if b"datetime" in each for p in pieces_of(each, self._loads))
        return any(_has_moved(key) for piece in pieces for key in piece.keys)

    def pieces(self) -> Iterator[Piece]:
        if self._subtask.database:
            yield from self._in_database(lambda former: former.pieces_in(self._groups, self._loads))
        for block in self._checkpoint.keyed_blocks(self._subtask, self._groups):
            yield from pieces_of(block, self._loads)

    def _in_database(self, read: Callable[["DiskTables"], Iterator[Any]]) -> Iterator[Any]:
        from headrace._engine.checkpoint.database_files import former_database

        with former_database(self._checkpoint, self._subtask, self._disk_tables) as former:
            yield from read(former)
