"""Reads one subtask's splits, and knows where each stands.

Endless splits take turns. Finite ones are read in order or, when the chain keeps their event time,
the one furthest behind first: that keeps the watermark moving, and so state small.

Only so many finite splits stay open. To open one again can be costly, since a compressed file is
unpacked from its start. So a split that was opened again keeps its turn for several times as long
as that took, even if it runs ahead of the others.

In a catch-up run, a split that would wait for more records has *caught up*: it keeps its place in
event time, but is not read again. One that a bounded source ends is *left open*: it is over for
this run, and the next run reads it again from its last position.
"""

import heapq
import itertools
import math
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field, replace
from typing import Any

from headrace._engine.core import options
from headrace._engine.core.arguments import describe
from headrace._engine.core.bad_records import BadRecord
from headrace._engine.core.elements import Barrier, Batch
from headrace._engine.core.errors import BadRecordError
from headrace._engine.core.following import Followed, with_news
from headrace._engine.core.log import count_of, log
from headrace._engine.core.parsing import Packed
from headrace._engine.core.places import numbered, numbers_of
from headrace._engine.core.process_functions import OutputTag
from headrace._engine.core.sources import Reading, Source, SourceReaderContext, Stamped, last_phase
from headrace._engine.core.stored_names import SPLITS
from headrace._engine.operators.base import Operator, Output
from headrace._engine.operators.loop import Emitter, Loop, Record, Sharing
from headrace._engine.operators.split_states import SplitState as SplitState
from headrace._engine.operators.split_states import SplitStates
from headrace._engine.state.copying import isolate
from headrace._engine.state.operator_store import SPLIT

BAD_RECORDS = "bad records"
DEAD_LETTERS = OutputTag("headrace.bad-records")

_MAX_OPEN_SPLITS = 64
_STINT_PER_REOPENING = 4
_LOGGED_BAD_RECORDS = 3


@dataclass(eq=False)
class Split:
    """`batch` holds what was last read, of which `emitted` records have gone on."""

    name: str
    position: Any
    batch: Batch
    order: int
    emitted: int = 0
    position_before_batch: Any = None
    outputs: list[Output] = field(default_factory=list)
    """What goes out ahead of the batch, and before any snapshot."""
    reader: Iterator[Reading] | None = None
    finished: bool = False
    was_closed: bool = False
    gave_records: bool = False
    stint_ends: float = -math.inf
    """Until then it keeps its turn."""
    news: Any = None
    """A newer position from the watcher, which counts once the reader has nothing more."""

    @property
    def has_records(self) -> bool:
        return self.emitted < len(self.batch.values)


class SourceOperator(Operator):
    kind = "source"
    is_stateless_forward = True
    has_thread = False

    def __init__(self, source: Source) -> None:
        super().__init__()
        self.source = source
        self.makes_timestamps = source.provides_timestamps
        self.skips_bad_records = False
        self.has_dead_letters = False

    def get_location(self) -> str | None:
        return self.source.get_location()

    def has_operator_state(self) -> bool:
        return True

    def initialize_state(self) -> None:
        self.splits: dict[str, Split] = {}
        self.progress_of: Callable[[str], int] = lambda split: 0
        self._finished: dict[str, Any] = {}
        """With the positions of those that a watcher may bring back."""
        is_catch_up_run = self.context.job.settings[options.CATCH_UP]
        self.catches_up = is_catch_up_run and last_phase(self.source).can_grow() and not self.closed
        self.caught_up: set[str] = set()
        self._left_open: dict[str, Any] = {}
        self._last_positions: dict[str, Any] = {}
        """Of finished splits, until the source has heard that they are in a checkpoint."""
        self._states = SplitStates(self._state_of, self.context.job.serializer)
        self._checkpointed: dict[int, dict[str, Any]] = {}
        self._woken: deque[str | None] = deque()
        self._logged = 0
        self._ready: list[tuple[float, int, Split]] = []
        self._resting: deque[tuple[float, Split]] = deque()
        self._open: dict[Split, None] = {}
        self._order = itertools.count()
        self._hears_of_checkpoints = (
            type(self.source).notify_checkpoint_complete is not Source.notify_checkpoint_complete
        )
        self._source_is_open = False

    def open(self) -> None:
        if self._goes_on_after_bad_records():
            self.counters[BAD_RECORDS] += 0
        self._source_is_open = True
        is_checkpointing = self.context.job.settings[options.CHECKPOINT_INTERVAL] > 0
        self.source.reader_context = SourceReaderContext(
            self.wake, is_checkpointing, self.catches_up
        )
        self.source.open(self.runtime_context)

    def wake(self, split: str | None) -> None:
        """For any thread."""
        if split not in self._woken.copy():
            self._woken.append(split)
        self.context.job.wake()

    def try_lock(self) -> bool:
        """Keep the source's own thread still, if that can be done now. Else it wakes the worker."""
        return True

    def unlock(self) -> None:
        pass

    def add_splits(self, states: Iterable[SplitState]) -> tuple[str, ...]:
        """Take on what the supervisor assigned, and name the splits that are still to be read."""
        added, has_news = [], False
        for name, position, records, finished, *numbers in states:
            self._states.note_change(name)
            if finished:
                self._finish(name, position)
            elif name in self.splits:
                self.splits[name].news, has_news = position, True
            else:
                if last_position := self._finished.pop(name, None):
                    position = with_news(last_position, position)
                batch = self.as_batch(records)
                if numbers:
                    batch.values = numbered(batch.values, numbers[0])  # type: ignore[assignment]
                self.splits[name] = Split(name, position, batch, next(self._order))
                self.splits[name].gave_records = bool(records)
                added.append(name)
        if added:
            self.source.add_splits({name: self.splits[name].position for name in added})
        self._finite = self.source.has_finite_splits()
        self._poll_seconds = self.source.get_poll_interval() / 1000
        for name in added:
            self.enqueue(self.splits[name])
        if has_news:
            self.stop_resting(None)
        return tuple(added)

    def _finish(self, name: str, position: Any) -> None:
        if followed := Followed.of(position):
            if followed.is_last:
                self._states.forget(name)
            else:
                self._finished[name] = position
            return
        self._finished[name] = None
        if self._hears_of_checkpoints and position is not None:
            self._last_positions[name] = position

    def write(self, loop: Loop, record: Record, input_index: int, emit: Emitter) -> None:
        fresh = self.source.emits_fresh_records
        emit.record(record._replace(sharing=Sharing.OWNED if fresh else Sharing.REUSABLE))

    def next_poll_at(self) -> float:
        if self._ready or self._woken:
            return -math.inf
        return self._resting[0][0] if self._resting else math.inf

    def take_turn(self) -> Split | None:
        """The split to read now. Give it back through `end_turn`."""
        while self._woken:
            self.stop_resting(self._woken.popleft())
        now = self.clock.monotonic()
        while self._resting and self._resting[0][0] <= now:
            self.enqueue(self._resting.popleft()[1])
        if self._resting and self.source.splits_in_time_order:
            return None
        return heapq.heappop(self._ready)[2] if self._ready else None

    def stop_resting(self, name: str | None) -> None:
        """Of one split, or of all."""
        resting, self._resting = self._resting, deque()
        for until, split in resting:
            if name in (None, split.name):
                self.enqueue(split)
            else:
                self._resting.append((until, split))

    def fill(self, split: Split) -> bool:
        """Whether the split has records or bad records, after reading more if it had none."""
        self._states.note_change(split.name)
        if split.has_records:
            return True
        result = self._open_reader(split) if split.reader is None else next(split.reader, None)
        if split.news is not None and (result is None or (len(result) == 2 and not result[0])):
            split.position = with_news(result[1] if result else split.position, split.news)
            split.news = None
            self._close_reader(split)
            result = self._open_reader(split)
        if result is None:
            split.finished = True
            return False
        has_shape = type(result) is tuple and len(result) in (2, 3)
        if not (has_shape and isinstance(result[0], (list, Packed, Stamped))):
            raise BadRecordError(
                f"{type(self.source).__name__}.read() must yield (list of records, position), "
                f"not {describe(result)}"
            )
        split.position_before_batch, split.position = split.position, result[1]
        split.batch, split.emitted = self.as_batch(result[0]), 0
        split.gave_records |= split.has_records
        if len(result) == 3 and result[2]:
            split.outputs = self._dead_letters(split, result[2])
            return True
        return split.has_records

    def _goes_on_after_bad_records(self) -> bool:
        return self.skips_bad_records or self.source.skips_bad_records or self.has_dead_letters

    def _dead_letters(self, split: Split, given: Any) -> list[Output]:
        """Raise, or count the bad records."""
        if not (isinstance(given, (list, tuple)) and all(isinstance(r, BadRecord) for r in given)):
            raise BadRecordError(
                f"{type(self.source).__name__}.read() must yield a list of BadRecords as its "
                f"third item, not {describe(given)}"
            )
        needed = given if self.has_dead_letters else given[:_LOGGED_BAD_RECORDS]
        bad_records = [replace(each, split=split.name) for each in needed]
        if not self._goes_on_after_bad_records():
            error = BadRecordError(
                f"{bad_records[0]}\nTo go on without such records, call skip_bad_records() or "
                "get_bad_records() on the source's stream."
            )
            vars(error)["place"] = bad_records[0].place  # for a report that hides the message
            raise error
        before = self.counters[BAD_RECORDS]
        total = self.counters[BAD_RECORDS] = before + len(given)
        if self.has_dead_letters:
            return [((DEAD_LETTERS, each), None) for each in bad_records]
        for each in bad_records[: _LOGGED_BAD_RECORDS - self._logged]:
            self._logged += 1
            rest = ". Further ones are only counted" * (self._logged == _LOGGED_BAD_RECORDS)
            shown = each.place if self.context.job.settings[options.HIDE_RECORDS] else each
            log.warning("%r skips a bad record: %s%s", self.context.name, shown, rest)
        if total >= 100 and len(str(total)) > len(str(before)):
            so_far = count_of(total, "bad record")
            log.warning("a subtask of %r has skipped %s so far", self.context.name, so_far)
        return []

    def progress(self) -> tuple[float, int] | None:
        """Of a bounded source: how many splits are read, in parts too, and how many it has."""
        if not self.source.is_bounded():
            return None
        parts = (self.source.get_share_read(split.name, split.position) for split in self._open)
        return len(self._finished) + sum(parts), len(self._finished) + len(self.splits)

    def is_overtaking(self, split: Split) -> bool:
        """Whether the split has run ahead of one that waits, in event time."""
        return self._finite and bool(self._ready) and self._rank(split) > self._ready[0][0]

    def _rank(self, split: Split) -> float:
        if split.was_closed and self.clock.monotonic() < split.stint_ends:
            return -math.inf
        return self.progress_of(split.name)

    def end_turn(self, split: Split, has_more: bool) -> None:
        if split.finished:
            del self.splits[split.name]
            self._open.pop(split, None)
            if self._is_left_open(split):
                self._left_open[split.name] = split.position
            else:
                self._finish(split.name, split.position)
        elif has_more:
            self.enqueue(split)
        elif self._has_caught_up(split):
            self.caught_up.add(split.name)
            self._close_reader(split)
        else:
            self._resting.append((self.clock.monotonic() + self._poll_seconds, split))

    def _can_grow(self, split: Split) -> bool:
        """Of a source in phases, only the last one catches up. The others are read to their end."""
        if not self.catches_up:
            return False
        phases = len(self.source.get_phases())
        return not phases or split.name.startswith(f"{phases - 1}/")

    def _is_left_open(self, split: Split) -> bool:
        """A watcher brings its own splits back, and without a position all would be read again."""
        has_position = split.position is not None or not split.gave_records
        has_watcher = Followed.of(split.position)
        return (
            self._can_grow(split) and self.source.is_bounded() and has_position and not has_watcher
        )

    def _has_caught_up(self, split: Split) -> bool:
        """Called when the split has had nothing to read."""
        if not self._can_grow(split) or {split.name, None}.intersection(self._woken.copy()):
            return False
        if self.source.ends_with_its_splits() and not Followed.of(split.position):
            return False
        return not self.source.has_backlog(split.name)

    def enqueue(self, split: Split) -> None:
        rank: tuple[float, int] = (
            (self._rank(split), split.order) if self._finite else (0, next(self._order))
        )
        heapq.heappush(self._ready, (*rank, split))

    def as_batch(self, records: Any) -> Batch:
        if isinstance(records, Stamped):
            return Batch(*records)  # type: ignore[arg-type]
        if not self.source.provides_timestamps:
            return Batch(records)
        if isinstance(records, Packed):
            return Batch(records, records.timestamps)  # type: ignore[arg-type, attr-defined, unused-ignore]
        return Batch([value for value, _ in records], [timestamp for _, timestamp in records])

    def _open_reader(self, split: Split) -> Reading | None:
        """Returns the first reading."""
        if self._finite and len(self._open) >= _MAX_OPEN_SPLITS:
            self._put_aside(max(self._open, key=lambda each: self.progress_of(each.name)))
        began = self.clock.monotonic()
        split.reader = iter(self.source.read(split.name, split.position))
        self._open[split] = None
        first = next(split.reader, None)
        now = self.clock.monotonic()
        split.stint_ends = now + _STINT_PER_REOPENING * (now - began)
        return first

    def _put_aside(self, split: Split) -> None:
        self._close_reader(split)
        split.was_closed = True
        if not split.has_records:
            split.batch, split.emitted = Batch([]), 0

    def _close_reader(self, split: Split) -> None:
        del self._open[split]
        reader, split.reader = split.reader, None
        if close := getattr(reader, "close", None):
            close()

    def snapshot_state(self, barrier: Barrier) -> None:
        self.operator_store.raw(SPLITS, SPLIT)[:] = self._states.saved()
        if self._hears_of_checkpoints:
            self._checkpointed[barrier.checkpoint_id] = isolate(self._emitted_positions())

    def _state_of(self, name: str) -> SplitState:
        if name in self._finished:
            return name, self._finished[name] or self._last_positions.get(name), [], True
        if name in self._left_open:
            return name, self._left_open[name], [], False
        split = self.splits[name]
        position = with_news(split.position, split.news) if split.news else split.position
        state = name, position, self._unemitted(split), False
        numbers = (numbers_of(split.batch.values) or ())[split.emitted :]
        return (*state, numbers) if numbers else state

    def _unemitted(self, split: Split) -> list[Any]:
        if not split.has_records:
            return []
        rest = split.batch.part(split.emitted)
        if not self.source.provides_timestamps:
            return rest.values
        return [*zip(rest.values, rest.timestamps or [None] * len(rest), strict=True)]

    def _emitted_positions(self) -> dict[str, Any]:
        positions = {name: at for name, at in self._left_open.items() if at is not None}
        positions |= self._last_positions
        for split in self.splits.values():
            position = split.position_before_batch if split.has_records else split.position
            if position is not None:
                positions[split.name] = position
        return positions

    def notify_complete(self, checkpoint_id: int) -> None:
        positions = self._checkpointed.get(checkpoint_id)
        self._checkpointed = {
            n: each for n, each in self._checkpointed.items() if n > checkpoint_id
        }
        if positions is not None:
            self.source.notify_checkpoint_complete(checkpoint_id, positions)
            for name in positions.keys() & self._last_positions.keys():
                if positions[name] == self._last_positions[name]:
                    del self._last_positions[name]
                    self._states.note_change(name)

    def notify_aborted(self, checkpoint_id: int) -> None:
        self._checkpointed.pop(checkpoint_id, None)

    def dispose(self) -> None:
        super().dispose()
        if getattr(self, "_source_is_open", False):
            try:
                for split in list(self._open):
                    self._close_reader(split)
            finally:
                self.source.close()
