"""Reading one saved operator's state into the classes of the job as it is now."""

from collections.abc import Generator
from contextlib import closing
from functools import cache
from itertools import islice
from typing import Any

from headrace._engine.checkpoint.metadata import OperatorState
from headrace._engine.checkpoint.reading import Checkpoint
from headrace._engine.inspection.entries import Entry, subtask_entries
from headrace._engine.inspection.pieces import SubtaskReader
from headrace._engine.state.evolution import Evolution
from headrace._engine.state.serializer import Serializer

_SAMPLED_ENTRIES = 200


def evolving_reader(
    checkpoint: Checkpoint, state: OperatorState, index: int, serializer: Serializer
) -> tuple[SubtaskReader, Evolution]:
    """Where a plain reader would stand in for a class that has changed, this one fits it."""
    reader = SubtaskReader(checkpoint, state, index, serializer)
    evolution = Evolution(serializer, reader.subtask.classes)
    reader.loader = evolution  # type: ignore[assignment]
    return reader, evolution


class SavedState:
    def __init__(
        self, checkpoint: Checkpoint, state: OperatorState, serializer: Serializer
    ) -> None:
        self._state = state
        pairs = [
            evolving_reader(checkpoint, state, n, serializer) for n in range(len(state.subtasks))
        ]
        self._readers = [reader for reader, _ in pairs]
        self.evolutions = [evolution for _, evolution in pairs]
        self.sample = cache(self._sample)

    def entries(self, name: str) -> Generator[Entry, None, None]:
        """Raises RestoreError at one that cannot be loaded."""
        for index, reader in enumerate(self._readers):
            yield from subtask_entries("", index, reader, name)

    def _sample(self, name: str) -> list[Entry]:
        with closing(self.entries(name)) as entries:
            return list(islice(entries, _SAMPLED_ENTRIES))

    def values(self, name: str) -> list[Any]:
        return [entry.value for entry in self.sample(name)]
