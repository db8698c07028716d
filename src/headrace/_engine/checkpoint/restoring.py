"""What one subtask takes from a checkpoint, at whatever parallelism it was written."""

from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import cache
from typing import TYPE_CHECKING, Any, Protocol

from headrace._engine.checkpoint.format_3.moved_keys import restore_moved_keys
from headrace._engine.checkpoint.metadata import OperatorState, SubtaskState
from headrace._engine.checkpoint.reading import Checkpoint
from headrace._engine.core.arguments import describe
from headrace._engine.core.clock import MIN_TIMESTAMP
from headrace._engine.core.errors import RestoreError
from headrace._engine.state.evolution import Evolution
from headrace._engine.state.key_groups import groups_by_slot, groups_of, owner_of, slot_of, slots_of
from headrace._engine.state.operator_store import Contents, share_out
from headrace._engine.state.saved_pieces import Blocks, read_pieces
from headrace._engine.state.serializer import Serializer
from headrace._engine.state.tables import Piece, Tables
from headrace._engine.state.typed_blocks import TypedBlock, whole_blocks

if TYPE_CHECKING:
    from headrace._engine.state.disk.tables import DiskTables


class TypedLoader(Protocol):
    """Puts typed blocks into typed tables. If it `has_failed`, it has changed nothing."""

    has_failed: bool

    def add(self, block: TypedBlock) -> None: ...

    def finish(self, watermark: int) -> None: ...


def operator_contents(
    checkpoint: Checkpoint, state: OperatorState, serializer: Serializer
) -> list[Contents]:
    """Each old subtask's operator state."""
    blocks = [(checkpoint.operator_block(each), each.classes) for each in state.subtasks]
    try:
        return [
            Evolution(serializer, classes).loads(block) if block else {}
            for block, classes in blocks
        ]
    except Exception as error:
        names = sorted({name for each in state.subtasks for name in each.operator_states})
        raise RestoreError(
            f"the operator state of {state.name!r} {names} cannot be restored: {error}"
        ) from error


@dataclass
class Restore:
    """`rescaled` says that some operator of the job has another parallelism than before."""

    checkpoint: Checkpoint
    state: OperatorState
    subtask: int
    parallelism: int
    rescaled: bool
    serializer: Serializer
    may_lose_state: bool = field(default=False, kw_only=True)
    typed_loader: Callable[[Tables], TypedLoader] | None = field(default=None, kw_only=True)
    """Set if typed blocks may go straight into typed tables."""

    @property
    def is_drained(self) -> bool:
        """A drain ended time and closed the operators, but not the input. Both start anew."""
        return self.checkpoint.metadata.drained

    def is_closed(self) -> bool:
        if self.is_drained:
            return False
        if self.rescaled:  # unfinished splits may now reach any subtask
            return all(subtask.closed for subtask in self.state.subtasks)
        return self.state.subtasks[self.subtask].closed

    def watermarks(self, aligned_by_key: bool) -> list[int]:
        """Those that this subtask's state has heard. It resumes at the highest.

        A window that has fired must not reopen, and a replayed record must not become late.
        Nothing is replayed into aligned keyed subtasks, and only idleness makes theirs differ.
        """
        if self.is_drained:
            return [MIN_TIMESTAMP]
        if aligned_by_key:
            return [subtask.watermark for subtask, _ in self._former_owners()]
        return [min(subtask.watermark for subtask in self.state.subtasks)]

    def watermark_of(self, key: Any) -> int:
        """The one that the key's former owner had heard."""
        subtasks, key_groups = self.state.subtasks, self.state.key_groups
        group = groups_by_slot(key_groups)[slot_of(key)]
        return subtasks[owner_of(group, len(subtasks), key_groups)].watermark

    def counters(self) -> Counter[str]:
        inherited = self.state.subtasks[self.subtask :: self.parallelism]
        return sum((Counter(subtask.counters) for subtask in inherited), Counter())

    def operator_state(self, spent_on_close: bool) -> Contents:
        """`spent_on_close` leaves out the state of subtasks that have said their last words."""
        old = operator_contents(self.checkpoint, self.state, self.serializer)
        if spent_on_close and not self.is_closed():
            subtasks = zip(old, self.state.subtasks, strict=True)
            old = [{} if subtask.closed else contents for contents, subtask in subtasks]
        return share_out(old, self.subtask, self.parallelism)

    def load_keyed_state(self, tables: Tables, disk_tables: Callable[[], "DiskTables"]) -> None:
        for subtask in self.state.subtasks:
            tables.declarations.update(subtask.keyed_states)
        is_old = any(each.format == 3 for each in self.state.subtasks)
        if is_old and restore_moved_keys(self, tables, disk_tables):
            return
        owners = list(self._former_owners())
        if any(subtask.database for subtask, _ in owners):
            from headrace._engine.checkpoint.database_files import restore_databases

            restore_databases(self, tables, disk_tables, self._groups(), owners)
        subtasks = [subtask for subtask, _ in owners]
        if not self._load_into_typed_tables(tables, subtasks):
            for subtask in subtasks:
                for files in self.checkpoint.keyed_files(subtask, self._groups()):
                    self._load_objects(tables, subtask, files)

    def _load_objects(self, tables: Tables, subtask: SubtaskState, files: list[Blocks]) -> None:
        evolution = Evolution(self.serializer, subtask.classes)
        for _, piece, _ in read_pieces(files, evolution.loads):
            self.restore_piece(tables, piece, evolution)

    def _load_into_typed_tables(self, tables: Tables, subtasks: list[SubtaskState]) -> bool:
        """If this fails it may have loaded the pickles, and loading them again does no harm."""
        # Keys that are behind must catch up, and a changed class must be fitted, as objects.
        is_in_step = len({subtask.watermark for subtask in self.state.subtasks}) == 1
        if not (self.typed_loader and is_in_step) or self.is_drained or self.is_closed():
            return False
        if any(Evolution(self.serializer, each.classes).has_changes() for each in subtasks):
            return False
        loaders = cache(self.typed_loader)  # the compiler is loaded only if there is typed state

        def pickles_of(file: Blocks, is_increment: bool) -> Blocks:
            waiting = []  # since a file may remove a key, and also add it anew
            for group, block in whole_blocks(file):
                if isinstance(block, bytes):
                    yield group, block
                elif is_increment and not block.removes:
                    waiting.append(block)
                else:
                    loaders(tables).add(block)
            for block in waiting:
                loaders(tables).add(block)

        for subtask in subtasks:
            increments, [own] = self.checkpoint.keyed_files(subtask, self._groups())
            # Typed blocks are loaded oldest first, and pickles newest first.
            self._load_objects(tables, subtask, [list(pickles_of(f, True)) for f in increments])
            self._load_objects(tables, subtask, [pickles_of(own, False)])
        if loaders.cache_info().currsize:
            if loaders(tables).has_failed:
                return False
            loaders(tables).finish(subtasks[0].watermark)
        return True

    def restore_piece(self, tables: Tables, piece: Piece, evolution: Evolution) -> None:
        if evolution.has_fitted and self.parallelism > 1:
            is_scoped = tables.declarations[piece.name].scoped
            keys = [key[0] for key in piece.keys] if is_scoped else piece.keys
            groups, ours = groups_by_slot(self.state.key_groups), self._groups()
            for key, slot in zip(keys, slots_of(keys), strict=True):
                if groups[slot] not in ours:
                    raise RestoreError(
                        f"the state {piece.name!r} cannot be restored: the class of its key "
                        f"{describe(key)} has changed, which moves keys between subtasks. Start "
                        "once at parallelism 1, and rescale from a savepoint of that run"
                    )
        tables.restore_piece(piece)

    def _groups(self) -> range:
        return groups_of(self.subtask, self.parallelism, self.state.key_groups)

    def _former_owners(self) -> Iterator[tuple[SubtaskState, range]]:
        ours = self._groups()
        for index, subtask in enumerate(self.state.subtasks):
            theirs = groups_of(index, len(self.state.subtasks), self.state.key_groups)
            if theirs.start < ours.stop and ours.start < theirs.stop:
                yield subtask, theirs
