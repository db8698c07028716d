"""A task whose chain reads from channels."""

from typing import Any

from headrace._engine.checkpoint.aligner import Decision
from headrace._engine.core.clock import MAX_TIMESTAMP
from headrace._engine.core.elements import (
    Barrier,
    Batch,
    CancelMarker,
    CaughtUp,
    EndOfData,
    Event,
    OperatorEvent,
    SplitFinished,
    SplitsAdded,
    Watermark,
)
from headrace._engine.protocol.messages import Abort, Decline, TaskCaughtUp
from headrace._engine.time.merger import WatermarkMerger
from headrace._engine.worker.gate import Gate, InputChannel
from headrace._engine.worker.held_input import HeldInput
from headrace._engine.worker.task import Task, TaskParts, Work


class GateTask(Task):
    def __init__(self, parts: TaskParts, gate: Gate, held: HeldInput | None) -> None:
        super().__init__(parts)
        self._gate = gate
        self._held = held
        self._merger = WatermarkMerger(len(gate.channels))
        self._open_channels = len(gate.channels)
        self._channels_with_records = set(range(len(gate.channels)))
        """Those that have neither ended nor caught up."""
        self._must_report_catching_up = False
        self._unfinished: tuple[InputChannel, Batch, int] | None = None
        self._first_barriers: dict[int, float] = {}

    def input_times(self) -> list[tuple[str, int, bool]]:
        pairs = zip(self._gate.channels, self._merger.inputs(), strict=True)
        return [(channel.sender, *time) for channel, time in pairs]

    def step(self) -> bool:
        worked = super().step()
        if self._must_report_catching_up and not self._work:
            head = self.operators[0]
            # A barrier does not wait for async calls, so their results would lag by a whole run.
            if not head.has_calls:
                self._must_report_catching_up = False
                self.parts.job.report(TaskCaughtUp(self.parts.task_id))
        return worked

    def _open_mail(self, message: Any) -> Work:
        if isinstance(message, Abort):
            self._act(self._gate.aligner.on_abort(message.checkpoint_id))
        return super()._open_mail(message)

    def _read_input(self) -> Work:
        while self._room() > 0 and not self._stopped_by:
            is_full = self.operators[0].is_full()
            if self._unfinished:
                if is_full:
                    return
                yield from self._read_batch(*self._unfinished)
            elif taken := self._gate.take(events_only=is_full):
                channel, element = taken
                if isinstance(element, Batch):
                    yield from self._read_batch(channel, element, 0)
                else:
                    yield from self._read_event(channel, element)
                self._worked = True
            else:
                return
            if self._must_pause():
                return

    def _read_batch(self, channel: InputChannel, batch: Batch, start: int) -> Work:
        if self._held:
            self._held.add(channel.input_index, batch)
            stop = len(batch)
        else:
            if len(self._gate.channels) == 1:
                self._enter_split(batch.split)
            else:
                self.tiering.keep_specimen(channel.index, channel.input_index, batch)
            stop = yield from self._run_mini_batches(batch, channel.input_index, start)
        channel.processed += stop - start
        self._unfinished = (channel, batch, stop) if stop < len(batch) else None

    def _read_event(self, channel: InputChannel, event: Event) -> Work:
        events: list[OperatorEvent] = []
        match event:
            case Barrier():
                self._first_barriers.setdefault(event.checkpoint_id, self._now())
                self._act(self._gate.aligner.on_barrier(channel.index, event))
            case CancelMarker(checkpoint_id):
                self._act(self._gate.aligner.on_cancel(checkpoint_id))
            case EndOfData():
                self._open_channels -= 1
                events = self._on_last_record(channel) if self._open_channels else [event]
            case CaughtUp():
                events = self._on_last_record(channel)
            case SplitsAdded() | SplitFinished():
                events = [event] if len(self._gate.channels) == 1 else []
            case _:
                events = self._merger.merge(channel.index, event)
        for each in events:
            if self._held and each == Watermark(MAX_TIMESTAMP):
                yield from self._replay(self._held)
            yield from self._chain.handle(each)

    def _on_last_record(self, channel: InputChannel) -> list[OperatorEvent]:
        is_last = self._channels_with_records == {channel.index}
        self._channels_with_records.discard(channel.index)
        self._must_report_catching_up |= is_last
        return [CaughtUp()] if is_last else []

    def _replay(self, held: HeldInput) -> Work:
        for input_index, batch in held.in_order():
            start = 0
            while start < len(batch):
                start = yield from self._run_mini_batches(batch, input_index, start)
                yield

    def _act(self, decisions: list[Decision]) -> None:
        for decision in decisions:
            decided, now = decision.checkpoint_id, self._now()
            self.meter.alignment_seconds = now - self._first_barriers.get(decided, now)
            self._first_barriers = {n: t for n, t in self._first_barriers.items() if n > decided}
            if isinstance(decision, Barrier):
                self._take_snapshot(decision)
            else:
                for outlet in self._outlets:
                    outlet.send_event(decision)
                self.parts.job.report(Decline(decision.checkpoint_id, None))

    def _end_step(self) -> None:
        super()._end_step()
        self._gate.give_credit(has_backlog=bool(self._unfinished or self._work))
