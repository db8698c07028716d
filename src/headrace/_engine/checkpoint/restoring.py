"""What one subtask takes from a checkpoint, at whatever parallelism it was written."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from headrace._engine.checkpoint.metadata import OperatorState, SubtaskState
from headrace._engine.checkpoint.reading import Checkpoint
from headrace._engine.core.clock import MIN_TIMESTAMP
from headrace._engine.core.errors import RestoreError
from headrace._engine.state.key_groups import groups_by_slot, groups_of, owner_of, slot_of
from headrace._engine.state.operator_store import Contents, share_out
from headrace._engine.state.serializer import Serializer
from headrace._engine.state.tables import HeapTables


def operator_contents(
    checkpoint: Checkpoint, state: OperatorState, serializer: Serializer
) -> list[Contents]:
    """Each old subtask's operator state."""
    blocks = [checkpoint.operator_block(subtask) for subtask in state.subtasks]
    try:
        return [serializer.loads(block) if block else {} for block in blocks]
    except Exception as error:
        raise RestoreError(
            f"the operator state of {state.name!r} cannot be restored: {error}"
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
            return [subtask.watermark for subtask in self._former_owners()]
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

    def load_keyed_state(self, tables: HeapTables) -> None:
        for subtask in self.state.subtasks:
            tables.declarations.update(subtask.keyed_states)
        for subtask in self._former_owners():
            for block in self.checkpoint.keyed_blocks(subtask, self._groups()):
                tables.restore_block(block)

    def _groups(self) -> range:
        return groups_of(self.subtask, self.parallelism, self.state.key_groups)

    def _former_owners(self) -> Iterator[SubtaskState]:
        ours = self._groups()
        for index, subtask in enumerate(self.state.subtasks):
            theirs = groups_of(index, len(self.state.subtasks), self.state.key_groups)
            if theirs.start < ours.stop and ours.start < theirs.stop:
                yield subtask
