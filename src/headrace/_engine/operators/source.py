"""Reads one subtask's splits, and knows where each stands.

Endless splits take turns. Finite ones are read in order or, when the chain keeps their event time,
the one furthest behind first: that keeps the watermark moving, and so state small.
"""

import heapq
import itertools
import math
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any

from headrace._engine.core.arguments import describe
from headrace._engine.core.elements import Barrier, Batch
from headrace._engine.core.errors import BadRecordError
from headrace._engine.core.parsing import Packed
from headrace._engine.core.sources import Source
from headrace._engine.operators.base import Operator
from headrace._engine.operators.loop import Emitter, Loop, Record, Sharing
from headrace._engine.state.operator_store import SPLIT

SPLITS_STATE = "headrace.splits"

SplitState = tuple[str, Any, list[Any], bool]
"""The split, its position, the records read up to there but not yet emitted, and if it ended."""

_MAX_OPEN_SPLITS = 64
_EMPTY_POLL_SECONDS = 0.005


@dataclass(eq=False)
class Split:
    """`batch` holds what was last read, of which `emitted` records have gone on."""

    name: str
    position: Any
    batch: Batch
    order: int
    emitted: int = 0
    reader: Iterator[tuple[list[Any], Any]] | None = None
    finished: bool = False


class SourceOperator(Operator):
    kind = "source"
    is_stateless_forward = True

    def __init__(self, source: Source) -> None:
        super().__init__()
        self.source = source
        self.makes_timestamps = source.provides_timestamps

    def get_location(self) -> str | None:
        return self.source.get_location()

    def has_operator_state(self) -> bool:
        return True

    def initialize_state(self) -> None:
        self.splits: dict[str, Split] = {}
        self.progress_of: Callable[[str], int] = lambda split: 0
        self._finished: list[str] = []
        self._ready: list[tuple[int, int, Split]] = []
        self._resting: deque[tuple[float, Split]] = deque()
        self._open: dict[Split, None] = {}
        self._order = itertools.count()
        self._finite = self.source.has_finite_splits()
        self._source_is_open = False

    def open(self) -> None:
        self._source_is_open = True
        self.source.open(self.runtime_context)

    def add_splits(self, states: Iterable[SplitState]) -> tuple[str, ...]:
        """Take on what the supervisor assigned, and name the splits that are still to be read."""
        added = []
        for name, position, records, finished in states:
            if finished:
                self._finished.append(name)
            else:
                self.splits[name] = Split(name, position, self._batch(records), next(self._order))
                self._enqueue(self.splits[name])
                added.append(name)
        return tuple(added)

    def write(self, loop: Loop, record: Record, input_index: int, emit: Emitter) -> None:
        fresh = self.source._emits_fresh_records
        emit.record(record._replace(sharing=Sharing.OWNED if fresh else Sharing.REUSABLE))

    def next_poll_at(self) -> float:
        if self._ready:
            return -math.inf
        return self._resting[0][0] if self._resting else math.inf

    def take_turn(self) -> Split | None:
        """The split to read now. Give it back through `end_turn`."""
        now = self.clock.monotonic()
        while self._resting and self._resting[0][0] <= now:
            self._enqueue(self._resting.popleft()[1])
        if self._resting and self.source.splits_in_time_order:
            return None
        return heapq.heappop(self._ready)[2] if self._ready else None

    def fill(self, split: Split) -> bool:
        """Whether the split has records to emit, after reading more if it had none."""
        if split.emitted < len(split.batch.values):
            return True
        if split.reader is None:
            self._open_reader(split)
        result = next(split.reader, None)  # type: ignore[arg-type]
        if result is None:
            split.finished = True
            return False
        is_pair = type(result) is tuple and len(result) == 2
        if not (is_pair and isinstance(result[0], (list, Packed))):
            raise BadRecordError(
                f"{type(self.source).__name__}.read() must yield (list of records, position), "
                f"not {describe(result)}"
            )
        split.batch, split.position, split.emitted = self._batch(result[0]), result[1], 0
        return bool(result[0])

    def is_overtaking(self, split: Split) -> bool:
        """Whether the split has run ahead of one that waits, in event time."""
        return (
            self._finite and bool(self._ready) and self.progress_of(split.name) > self._ready[0][0]
        )

    def end_turn(self, split: Split, has_more: bool) -> None:
        if split.finished:
            del self.splits[split.name]
            self._open.pop(split)
            self._finished.append(split.name)
        elif has_more:
            self._enqueue(split)
        else:
            self._resting.append((self.clock.monotonic() + _EMPTY_POLL_SECONDS, split))

    def _enqueue(self, split: Split) -> None:
        rank = (
            (self.progress_of(split.name), split.order) if self._finite else (0, next(self._order))
        )
        heapq.heappush(self._ready, (*rank, split))

    def _batch(self, records: list[Any]) -> Batch:
        if not self.source.provides_timestamps:
            return Batch(records)
        return Batch([value for value, _ in records], [timestamp for _, timestamp in records])

    def _open_reader(self, split: Split) -> None:
        if self._finite and len(self._open) >= _MAX_OPEN_SPLITS:
            self._close_reader(next(iter(self._open)))
        split.reader = iter(self.source.read(split.name, split.position))
        self._open[split] = None

    def _close_reader(self, split: Split) -> None:
        del self._open[split]
        reader, split.reader = split.reader, None
        if close := getattr(reader, "close", None):
            close()

    def snapshot_state(self, barrier: Barrier) -> None:
        states: list[SplitState] = [(name, None, [], True) for name in self._finished]
        for split in self.splits.values():
            rest = split.batch.rest(split.emitted)
            records = (
                [*zip(rest.values, rest.timestamps, strict=True)]
                if rest.timestamps
                else rest.values
            )
            states.append((split.name, split.position, records, False))
        self.operator_store.raw(SPLITS_STATE, SPLIT)[:] = states

    def dispose(self) -> None:
        super().dispose()
        if getattr(self, "_source_is_open", False):
            try:
                for split in list(self._open):
                    self._close_reader(split)
            finally:
                self.source.close()
