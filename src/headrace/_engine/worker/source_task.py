"""A task whose chain starts with a source. Barriers come to it by mail."""

import math
from collections import deque
from typing import Any

from headrace._engine.core.clock import MAX_TIMESTAMP, MIN_TIMESTAMP
from headrace._engine.core.elements import (
    Barrier,
    CaughtUp,
    EndOfData,
    Idleness,
    Listing,
    Pulse,
    Purpose,
    SplitFinished,
    SplitsAdded,
    Watermark,
)
from headrace._engine.core.places import origins_of
from headrace._engine.operators.assigner import WatermarkAssigner
from headrace._engine.operators.source import SourceOperator, Split
from headrace._engine.protocol.messages import (
    Abort,
    Complete,
    Drain,
    Follow,
    LastPhase,
    NewSplits,
    RanOut,
    Reached,
    TaskCaughtUp,
)
from headrace._engine.time.alignment import LowestFloors
from headrace._engine.time.splits import PULSE_SECONDS
from headrace._engine.worker.pacing import Pacer
from headrace._engine.worker.task import Task, TaskParts, Work

_NEXT_PHASE = "(of the next source)"
"""Stands for splits that are yet to be listed, and keeps the subtask from being idle."""


class SourceTask(Task):
    def __init__(self, parts: TaskParts, splits: dict[str, bytes], sends_pulses: bool) -> None:
        super().__init__(parts)
        reader = self.operators[0]
        assert isinstance(reader, SourceOperator)
        self._reader = reader
        self._input_is_over = self._has_caught_up = False
        self._next_pulse = self._now() + PULSE_SECONDS if sends_pulses else math.inf
        self._split_ids: dict[str, int] = {}
        self._unpolled: set[str] = set()
        self._waiting_mail: deque[Any] = deque()
        self._has_phase_to_come = bool(reader.source.get_phases())
        self._awaits_phase = False
        self._reached = MIN_TIMESTAMP
        self._pacer: Pacer | None = None
        self.mail.append(NewSplits(0, splits))

    def open(self) -> None:
        for assigner in self._assigners:
            if assigner.alignment and not self._pacer:
                self._pacer = Pacer(self._reader, assigner, assigner.alignment)
                assigner.paces_reader = True
        super().open()
        self.tiering.progress = self._reader.progress
        if assigner_of_splits := next((a for a in self._assigners if a.knows_progress), None):
            self._reader.progress_of = assigner_of_splits.progress_of

    def wakes_at(self) -> float:
        if self._input_is_over or self._has_caught_up or self._stopped_by or self._room() <= 0:
            return super().wakes_at()
        next_pulse = math.inf if self._unpolled else self._next_pulse
        next_report = self._pacer.next_report if self._pacer else math.inf
        return min(super().wakes_at(), self._reader.next_poll_at(), next_pulse, next_report)

    def event_time(self) -> int | None:
        """How far it has read, if it makes watermarks and has more to read."""
        if self._input_is_over or self._has_caught_up or not self._assigners:
            return None
        times, per_split = self._assigners[0].times, self._assigners[0].per_split
        time = times.splits.get(self._split if per_split else None)
        return time.highest if time and time.highest > MIN_TIMESTAMP else None

    def is_held_up(self) -> bool:
        return self._room() <= 0

    def _turn(self) -> Work:
        """A source's own thread may have its lock. Checkpoints then wait, and records go on."""
        while self.mail or (self._waiting_mail and self._reader.try_lock()):
            if not self.mail:
                yield from self._open_mail(self._waiting_mail.popleft())
                # Nothing will take its records, so the thread must not get stuck with the lock.
                if not (self._stopped_by or self._input_is_over):
                    self._reader.unlock()
            elif self._needs_lock(message := self.mail.popleft()):
                self._waiting_mail.append(message)
                continue
            else:
                yield from self._open_mail(message)
            self._worked = True
        yield from super()._turn()

    def _needs_lock(self, message: Any) -> bool:
        return self._reader.has_thread and isinstance(message, (Barrier, Complete, Abort, Drain))

    def _open_mail(self, message: Any) -> Work:
        our_id = self._reader.context.operator_id
        match message:
            case Barrier():
                if message.purpose is Purpose.PERIODIC:
                    yield from self._send_watermarks()
                self._take_snapshot(message)
            case NewSplits():
                yield from self._add_splits(message)
            case Drain():
                yield from self._end_input()
            case LastPhase(source_id) if source_id == our_id and not self._input_is_over:
                self._has_phase_to_come = False
                yield from self._stop_awaiting_phase()
                yield from self._check_for_no_splits()
            case Follow(source_id, watermark) if source_id == our_id and self._awaits_phase:
                times = self._assigners[0].times.splits
                if time := times.get(_NEXT_PHASE) or times.get(None):
                    time.emit_watermark(watermark)
            case LowestFloors() if self._pacer:
                self._pacer.hear(message)
            case _:
                yield from super()._open_mail(message)

    def _send_watermarks(self) -> Work:
        """Windows that are complete fire ahead of the barrier, and so need not be saved."""
        if self._stopped_by or self._reader.has_thread or self._room() <= 0:
            return
        for link in self.parts.links:
            if isinstance(link.operator, WatermarkAssigner):
                link.operator.hurry()
                if self._chain.due_at(link) <= self._now():
                    yield from self._chain.on_due(link)

    def _add_splits(self, message: NewSplits) -> Work:
        if self._input_is_over:
            return
        pickled = message.splits.get(self._reader.context.operator_id)
        states, ids = self.parts.job.serializer.loads(pickled) if pickled else ((), {})
        added = self._reader.add_splits(states)
        self._split_ids |= ids
        self._unpolled.update(added)
        yield from self._chain.handle(SplitsAdded(added + self._await_phase()))
        if message.listing:
            yield from self._chain.handle(Listing(message.listing))
        if added:
            yield from self._stop_awaiting_phase()
        yield from self._check_for_no_splits()

    def _await_phase(self) -> tuple[str, ...]:
        """The stand-in split, if it is needed from now on."""
        if self._reader.splits or self._awaits_phase or not self._has_phase_to_come:
            return ()
        self._awaits_phase = True
        return (_NEXT_PHASE,)

    def _stop_awaiting_phase(self) -> Work:
        if self._awaits_phase:
            self._awaits_phase = False
            yield from self._chain.handle(SplitFinished(_NEXT_PHASE))

    def _check_for_no_splits(self) -> Work:
        if self._reader.splits or self._awaits_phase:
            return
        if self._reader.source.ends_with_its_splits() and not self._reader.catches_up:
            yield from self._end_input()
        else:
            yield from self._chain.handle(Idleness(True))

    def _check_for_catching_up(self) -> Work:
        reader = self._reader
        if len(reader.caught_up) < len(reader.splits) or self._has_phase_to_come:
            return
        self._has_caught_up = self._worked = True
        if self._pacer:
            self._pacer.leave()
        yield from self._chain.handle(CaughtUp())
        self.parts.job.report(TaskCaughtUp(self.parts.task_id))

    def _end_input(self) -> Work:
        if not self._input_is_over:
            self._input_is_over = True
            if self._pacer:
                self._pacer.leave()
            yield from self._chain.handle(Watermark(MAX_TIMESTAMP))
            yield from self._chain.handle(EndOfData())

    def _read_input(self) -> Work:
        if self._input_is_over or self._has_caught_up:
            return
        if not self._unpolled and self._now() >= self._next_pulse:
            yield from self._pulse()
        # One split gets a mini-batch even if timers have filled the step, so input cannot starve.
        while self._room() > 0 and (split := self._reader.take_turn()):
            self._unpolled.discard(split.name)
            if self._pacer and self._pacer.is_ahead(split):
                self._pacer.hold(split)
                continue
            yield from self._read_split(split)
            if self._must_pause():
                break
        if self._has_phase_to_come and self._assigners:
            self._report_watermark(self._assigners[0].times.watermark)
        if self._pacer and not self._input_is_over:
            # A thread that has the lock gives it up only once its records are taken.
            self._pacer.is_lenient = bool(self._waiting_mail)
            self._pacer.update()
        if self._reader.catches_up and not self._input_is_over:
            yield from self._check_for_catching_up()

    def _report_watermark(self, watermark: int) -> None:
        if watermark > self._reached:
            self._reached, context = watermark, self._reader.context
            self.parts.job.report(Reached(context.operator_id, context.subtask, watermark))

    def _pulse(self) -> Work:
        self._next_pulse = self._now() + PULSE_SECONDS
        splits = self._reader.splits
        held = {split.name for split in self._pacer.held} if self._pacer else set()
        self._unpolled.update(splits.keys() - held - self._reader.caught_up)
        self._reader.stop_resting(None)
        waiting = frozenset([*held, *filter(self._reader.source.has_backlog, splits)])
        if self._awaits_phase:
            waiting |= {_NEXT_PHASE}
        yield from self._chain.handle(Pulse(waiting))
        self._worked = True

    def _read_split(self, split: Split) -> Work:
        self._enter_split(split.name)
        split_id = self._split_ids[split.name]
        while has_more := self._reader.fill(split):
            if split.outputs:
                outputs, split.outputs = split.outputs, []
                yield from self._chain.emit(self.parts.links[0], outputs)
            if split.has_records:
                if split.batch.origins is None:
                    split.batch.origins = origins_of(split_id, split.batch.values)
                split.emitted = yield from self._run_mini_batches(split.batch, 0, split.emitted)
            self._worked = True
            if self._pacer:
                self._pacer.on_read()
                if self._pacer.is_ahead(split):
                    break
            if self._must_pause() or self._reader.is_overtaking(split):
                break
        self._reader.end_turn(split, has_more)
        if not split.finished:
            return
        self._worked = True
        del self._split_ids[split.name]
        if stand_in := self._await_phase():
            context = self._reader.context
            self.parts.job.report(RanOut(context.operator_id, context.subtask))
            yield from self._chain.handle(SplitsAdded(stand_in))
        yield from self._chain.handle(SplitFinished(split.name))
        yield from self._check_for_no_splits()
