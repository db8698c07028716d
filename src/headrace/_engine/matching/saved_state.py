"""Reading one saved operator's state into the classes of the job as it is now."""

from collections.abc import Generator, Iterable, Iterator
from contextlib import closing
from functools import cache
from itertools import islice
from typing import Any

from headrace._engine.checkpoint.metadata import OperatorState
from headrace._engine.checkpoint.reading import Checkpoint
from headrace._engine.inspection.entries import Entry, keyed_entries, operator_entries
from headrace._engine.inspection.pieces import SubtaskReader, record_keys
from headrace._engine.state.evolution import Evolution
from headrace._engine.state.outlines import Outline, outline_of
from headrace._engine.state.serializer import Serializer

_SAMPLED_ENTRIES = 200
_SAMPLED_BYTES = 4 << 20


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

    def entries(self, name: str) -> Iterator[Entry]:
        """A long list or map comes in parts. Raises RestoreError at what cannot be loaded."""
        return (entry for entries, _ in self._parts(name) for entry in entries)

    def _parts(self, name: str) -> Generator[tuple[Iterable[Entry], int], None, None]:
        """Each with the number of its bytes."""
        for index, reader in enumerate(self._readers):
            if name in reader.subtask.operator_states:
                yield operator_entries("", index, reader, name), 0
            for _, piece, size in reader.pieces(name):
                part = piece._replace(continues=False)
                yield keyed_entries("", index, reader.subtask.keyed_states, [part]), size

    def _sample(self, name: str) -> list[Entry]:
        sample: list[Entry] = []
        room = _SAMPLED_BYTES
        with closing(self._parts(name)) as parts:
            for entries, size in parts:
                sample += islice(entries, _SAMPLED_ENTRIES - len(sample))
                if (room := room - size) <= 0 or len(sample) == _SAMPLED_ENTRIES:
                    break
        return sample

    def key_outlines(self, name: str) -> list[Outline]:
        """The types of a state's keys. A type may be rare, so this reads far more than `sample`."""
        examples: dict[Any, Any] = {}
        room = _SAMPLED_BYTES
        for reader in self._readers:
            with closing(each for each in reader.pieces(name)) as pieces:
                for _, piece, size in pieces:
                    for key in record_keys(piece, reader.subtask.keyed_states[name]):
                        examples[(*map(type, key),) if type(key) is tuple else type(key)] = key
                    if (room := room - size) <= 0:
                        return [*map(outline_of, examples.values())]
        return [*map(outline_of, examples.values())]

    def values(self, name: str) -> list[Any]:
        return [entry.value for entry in self.sample(name)]
