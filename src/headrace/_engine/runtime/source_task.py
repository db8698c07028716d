"""A task whose chain starts with a source. Barriers come to it by mail."""

import math
from typing import Any

from headrace._engine.core.clock import MAX_TIMESTAMP
from headrace._engine.core.elements import (
    Barrier,
    EndOfData,
    Idleness,
    Listing,
    Pulse,
    SplitFinished,
    SplitsAdded,
    Watermark,
)
from headrace._engine.operators.assigner import WatermarkAssigner
from headrace._engine.operators.source import SourceOperator, Split
from headrace._engine.runtime.messages import Drain, NewSplits
from headrace._engine.runtime.task import Task, TaskParts, Work
from headrace._engine.time.splits import PULSE_SECONDS


class SourceTask(Task):
    def __init__(self, parts: TaskParts, splits: dict[str, bytes], sends_pulses: bool) -> None:
        super().__init__(parts)
        reader = self.operators[0]
        assert isinstance(reader, SourceOperator)
        self._reader = reader
        self._is_bounded = reader.source.is_bounded()
        self._input_is_over = False
        self._next_pulse = self._now() + PULSE_SECONDS if sends_pulses else math.inf
        self._unpolled: set[str] = set()
        self.mail.append(NewSplits(0, splits))

    def open(self) -> None:
        super().open()
        for operator in self.operators:
            if isinstance(operator, WatermarkAssigner) and operator.knows_progress:
                self._reader.progress_of = operator.progress_of
                break

    def wakes_at(self) -> float:
        if self._input_is_over or self._stopped_by or self._room() <= 0:
            return super().wakes_at()
        next_pulse = math.inf if self._unpolled else self._next_pulse
        return min(super().wakes_at(), self._reader.next_poll_at(), next_pulse)

    def _open_mail(self, message: Any) -> Work:
        if isinstance(message, Barrier):
            self._take_snapshot(message)
        elif isinstance(message, NewSplits):
            yield from self._add_splits(message)
        elif isinstance(message, Drain):
            yield from self._end_input()
        else:
            yield from super()._open_mail(message)

    def _add_splits(self, message: NewSplits) -> Work:
        if self._input_is_over:
            return
        pickled = message.splits.get(self._reader.context.operator_id)
        added = self._reader.add_splits(self.parts.job.serializer.loads(pickled) if pickled else ())
        self._unpolled.update(added)
        yield from self._chain.handle(SplitsAdded(added))
        if message.listing:
            yield from self._chain.handle(Listing(message.listing))
        yield from self._check_for_no_splits()

    def _check_for_no_splits(self) -> Work:
        if not self._reader.splits:
            yield from self._end_input() if self._is_bounded else self._chain.handle(Idleness(True))

    def _end_input(self) -> Work:
        if not self._input_is_over:
            self._input_is_over = True
            yield from self._chain.handle(Watermark(MAX_TIMESTAMP))
            yield from self._chain.handle(EndOfData())

    def _read_input(self) -> Work:
        if self._input_is_over:
            return
        if not self._unpolled and self._now() >= self._next_pulse:
            self._next_pulse = self._now() + PULSE_SECONDS
            self._unpolled.update(self._reader.splits)
            self._reader.stop_resting(None)
            waiting = filter(self._reader.source.has_backlog, self._reader.splits)
            yield from self._chain.handle(Pulse(frozenset(waiting)))
            self._worked = True
        # One split gets at least a lap, so that timers which fill the step cannot starve input.
        while self._room() > 0 and (split := self._reader.take_turn()):
            yield from self._read_split(split)
            if self._must_pause():
                break

    def _read_split(self, split: Split) -> Work:
        self._enter_split(split.name)
        self._unpolled.discard(split.name)
        while has_more := self._reader.fill(split):
            if split.bad_records:
                dead_letters = self._reader.take_bad_records(split)
                yield from self._chain.emit(self.parts.links[0], dead_letters)
                self._worked = True
            if split.has_records:
                split.emitted = yield from self._run_laps(split.batch, 0, split.emitted)
            if self._must_pause() or self._reader.is_overtaking(split):
                break
        self._reader.end_turn(split, has_more)
        if split.finished:
            yield from self._chain.handle(SplitFinished(split.name))
            yield from self._check_for_no_splits()
            self._worked = True
