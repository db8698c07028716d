"""Gives records their timestamps, and the stream its watermarks."""

import math
from collections.abc import Iterable, Iterator
from typing import Any

from headrace._engine.checkpoint.restoring import Restore
from headrace._engine.core import options
from headrace._engine.core.arguments import describe
from headrace._engine.core.clock import MAX_TIMESTAMP, MIN_TIMESTAMP
from headrace._engine.core.elements import (
    Barrier,
    CaughtUp,
    Idleness,
    Listing,
    OperatorEvent,
    Pulse,
    SplitFinished,
    SplitsAdded,
    Watermark,
)
from headrace._engine.core.errors import BadRecordError
from headrace._engine.core.log import log
from headrace._engine.core.stored_names import FUTURE_TIMES, SILENCES, WATERMARKS
from headrace._engine.core.time_units import warn_of_wrong_unit, without_fraction
from headrace._engine.core.watermarks import Alignment, WatermarkStrategy
from headrace._engine.operators.base import EVENT, Operator, Output
from headrace._engine.operators.future_records import FutureRecords
from headrace._engine.operators.loop import Emitter, Loop, Record
from headrace._engine.state.operator_store import UNION
from headrace._engine.time.splits import PULSE_SECONDS, SplitWatermarks
from headrace._engine.time.stalls import WatermarkHold

_REPORT_SECONDS = 0.5
_MANY_RECORDS, _SOONEST = 32_768, 0.1
"""After so many records, a watermark is due once this share of the default interval has passed."""


class WatermarkAssigner(Operator):
    """Keeps time for each split if the plan finds that it can, else for the whole subtask."""

    kind = "watermarks"
    is_stateless_forward = True
    makes_timestamps = True

    def __init__(self, strategy: WatermarkStrategy) -> None:
        super().__init__()
        self.strategy = strategy
        self.per_split = False
        self.paces_reader = False
        self.knows_unit = False

    def restore(self, restore: Restore) -> None:
        super().restore(restore)
        if restore.is_drained:
            self.operator_store.contents.clear()

    def open(self) -> None:
        job = self.context.job
        self._times = SplitWatermarks(self.strategy)
        self._restored: dict[str | None, int] = {}
        for split, watermark in self.operator_store.raw(WATERMARKS, UNION):
            self._restored[split] = min(watermark, self._restored.get(split, watermark))
        self._knows_splits = not self.per_split
        self._split: str | None = None
        self._future = FutureRecords(self.context, self.counters, self._times, self._future_limit())
        if self.is_restored:
            self._future.restore(self.operator_store.raw(FUTURE_TIMES, UNION))
        if not self.per_split:
            self._times.add(None, min(self._restored.values(), default=MIN_TIMESTAMP))
            self.current = self._times.splits[None]
            self._future.on_added([None])
        self.is_silent = job.batch_mode or not self.strategy._makes_watermarks
        interval_ms = 0 if self.is_silent else job.settings[options.WATERMARK_INTERVAL]
        self._interval = interval_ms / 1000 or math.inf
        self._last_pulse = self._last_report = self.clock.monotonic()
        self._next_watermark = self._last_pulse + self._interval
        self._last_hurry = self._last_due = self._last_pulse
        self._records = 0
        self._is_paced_by_job = job.settings.is_set(options.WATERMARK_INTERVAL)
        # In a catch-up run, a split may be silent only because it is no longer read.
        is_catch_up_run = job.settings[options.CATCH_UP]
        self._keeps_silences = is_catch_up_run and bool(self.strategy._idle_timeout_ms)
        self._silent_since = dict(self.operator_store.raw(SILENCES, UNION))
        self._opened_at = self.clock.now_ms()
        self._drifts = job.settings[options.WATERMARK_ADVANCE]
        self._drifts &= not (self.is_silent or is_catch_up_run)
        if self._drifts and not self.strategy._idle_timeout_ms:
            self._drifts = False
            if self.context.subtask == 0 and not isinstance(self, IngestionTimeAssigner):
                log.warning(
                    "%s has no effect on %r, whose watermark strategy lacks with_idleness()",
                    options.WATERMARK_ADVANCE.key,
                    self.context.name,
                )
        if self.alignment and not self.paces_reader and self.context.subtask == 0:
            log.warning(
                "%r cannot hold its input back, so with_watermark_alignment() has no effect "
                "there: give the strategy to from_source()",
                self.context.name,
            )

    def _future_limit(self) -> float:
        """A record that is ahead by less than the strategy's bound does no harm."""
        limit_ms = self.context.job.settings[options.WATERMARK_FUTURE_LIMIT]
        return limit_ms + (self.strategy._bound_ms or 0) if limit_ms else math.inf

    @property
    def alignment(self) -> Alignment | None:
        has_watermarks = self.strategy._makes_watermarks and not self.context.job.batch_mode
        return self.strategy._alignment if has_watermarks else None

    @property
    def times(self) -> SplitWatermarks:
        return self._times

    @property
    def output_watermark(self) -> int:
        return max(self.watermark, self._times.watermark)

    def enter_split(self, split: str | None) -> None:
        if self.per_split:
            self._split, self.current = split, self._times.enter(split)

    @property
    def knows_progress(self) -> bool:
        return self.per_split and self.strategy._makes_watermarks

    def progress_of(self, split: str) -> int:
        """The highest timestamp seen in the split."""
        time = self._times.splits.get(split)
        return time.highest if time else MIN_TIMESTAMP

    def write(self, loop: Loop, record: Record, input_index: int, emit: Emitter) -> None:
        time = loop.hoist(f"{loop.bind(self, 'assigner')}.current", "time")
        record = self.write_timestamp(loop, record)
        timestamp = record.timestamp
        if self.is_silent:
            emit.record(record)
            return
        if self.strategy._idle_timeout_ms:
            loop.line(f"{time}.quiet_ms = 0")
        with loop.block(f"if {timestamp} > {time}.bar"):
            loop.line(f"if {timestamp} < {time}.horizon:", f"    {time}.bar = {timestamp}")
            with loop.block("else"):
                emit.outputs(f"{loop.bind(self._examine)}({record.value}, {timestamp})")
        if self.strategy._new_generator is None:
            emit.record(record)
            return
        event = loop.owned(record).value
        with loop.block(f"if not {time}.suspects"):
            loop.line(f"{time}.generator.on_event({event}, {timestamp}, {time})")
        emit.record(record)
        with loop.block(f"if {time}.changed"):
            loop.line(f"{time}.changed = False")
            emit.outputs(f"{loop.bind(self._changes)}()")

    def _examine(self, value: Any, timestamp: int) -> Iterable[Output]:
        """Take a record that the loop cannot: one that wakes its split, or may be in the future."""
        time = self.current
        was_idle, time.idle = time.idle, False
        self._future.examine(self._split, time, value, timestamp)
        return self._changes() if was_idle else ()

    def horizon(self) -> float:
        """Return the time below which the current split's timestamps need not be examined."""
        return self._future.renew_horizon(self.current)

    def write_timestamp(self, loop: Loop, record: Record) -> Record:
        if extract := self.strategy._extract_timestamp:
            previous = loop.bind(MIN_TIMESTAMP, "no_timestamp")
            if (stamp := record.timestamp) != "None":
                previous = loop.assign(f"{previous} if {stamp} is None else {stamp}", "previous")
            record = loop.given_to(extract, record, previous)
            timestamp = loop.call(extract, record.value, previous)
        elif self.is_silent:
            return record
        else:
            timestamp = loop.assign(record.timestamp)
        # No class is usual until the first timestamp has had its unit checked.
        usual = loop.hoist(f"int if {loop.bind(self, 'assigner')}.knows_unit else None", "usual")
        loop.line(
            f"if type({timestamp}) is not {usual}:",
            f"    {timestamp} = {loop.bind(self._as_timestamp)}({timestamp})",
            f"    {usual} = int",
        )
        return record._replace(timestamp=timestamp)

    def _as_timestamp(self, timestamp: Any) -> int:
        if timestamp is None and self.strategy._extract_timestamp is None:
            return MIN_TIMESTAMP  # as in Flink, only an operator that needs a timestamp objects
        timestamp = without_fraction(timestamp, "a record's timestamp")
        if not hasattr(timestamp, "__index__"):
            raise BadRecordError(
                f"extract_timestamp must return milliseconds since 1970, not {describe(timestamp)}"
            )
        self.check_unit(whole := int(timestamp))
        return whole

    def check_unit(self, timestamp: int) -> None:
        """Only the first is looked at, since times that start near 0 may grow to any size."""
        if not self.knows_unit:
            self.knows_unit = True
            what = f"the first timestamp in {self.context.name!r}"
            warn_of_wrong_unit(timestamp, what, self.context.job.attempt.run_id)

    def on_event(self, event: OperatorEvent) -> Iterator[Output]:
        match event:
            case Watermark(timestamp) if timestamp < MAX_TIMESTAMP:
                return  # this operator's watermarks replace those from upstream
            case Watermark():
                self._future.on_end()
                self._times.splits = {}
                self._report()
            case SplitsAdded(splits) if self.per_split:
                for split in splits:
                    self._times.add(split, self._restored.pop(split, MIN_TIMESTAMP))
                self._future.on_added(splits)
                self._restored.clear()  # the first event names all that this subtask inherits
                self._knows_splits = True
            case SplitFinished(split) if self.per_split:
                self._future.on_finished(split)
                self._times.finish(split)
            case Pulse(waiting):
                now = self.clock.monotonic()
                elapsed_ms = min(now - self._last_pulse, 2 * PULSE_SECONDS) * 1000
                self._times.count_silence(elapsed_ms, waiting)
                if self._drifts:
                    self._times.drift(int(elapsed_ms))
                self._last_pulse = now
            case Idleness(idle) if not self.is_silent:
                if not self.per_split and self._times.splits:
                    self._times.refresh()
                    self.current.idle = idle
                if not self.closed:
                    yield from self._changes()
                return
            case CaughtUp() if self._interval < math.inf:
                yield from self._last_watermark()
            case Listing() if not self.per_split:
                self.current.idle = self._times.idle = False
            case Listing():
                self._times.idle = False
        yield from super().on_event(event)

    def _last_watermark(self) -> Iterator[Output]:
        """A catch-up run ends before any idle timeout, so silence is counted across runs."""
        times, now = self._times, self.clock.now_ms()
        for split, since in self._silences().items() if self._keeps_silences else ():
            if now - since >= (self.strategy._idle_timeout_ms or 0):
                times.splits[split].idle = True
        times.refresh_all()
        yield from self._changes()
        slowest = times.slowest()
        if self.per_split and slowest and slowest[1].watermark == MIN_TIMESTAMP < times.highest():
            log.warning(
                "split %s has had no record, so %r holds event time still%s",
                slowest[0],
                self.context.name,
                " until its idle timeout" if self._keeps_silences else ". See with_idleness()",
            )

    def _silences(self) -> dict[str | None, int]:
        """When each split was last known to have had a record."""
        now = self.clock.now_ms()
        return {
            split: now
            if time.highest > MIN_TIMESTAMP
            else self._silent_since.get(self._name_of(split), self._opened_at)
            for split, time in self._times.splits.items()
        }

    def _name_of(self, split: str | None) -> str | int:
        return self.context.subtask if split is None else split

    def due_at(self) -> float:
        return self._next_watermark if self._knows_splits and not self.closed else math.inf

    def hurry(self) -> None:
        """Make the next watermark due now, unless that would set the pace of watermarks."""
        now = self.clock.monotonic()
        if now - self._last_hurry > 2 * self._interval:
            self._next_watermark = now
        self._last_hurry = now

    def count(self, records: int) -> None:
        """A fast job gets its watermarks sooner, or windows and timers would pile up meanwhile."""
        self._records += records
        if self._records >= _MANY_RECORDS and not self._is_paced_by_job:
            soonest = self._last_due + _SOONEST * self._interval
            self._next_watermark = min(self._next_watermark, soonest)

    def on_due(self) -> Iterator[Output]:
        self._times.refresh()
        self._last_due = now = self.clock.monotonic()
        self._next_watermark, self._records = now + self._interval, 0
        if now >= self._last_report + _REPORT_SECONDS:
            self._last_report = now
            self._report()
        return self._changes()

    def _changes(self) -> Iterator[Output]:
        for event in self._times.events():
            yield EVENT, event

    def _report(self) -> None:
        context, holder, watermark = self.context, None, MAX_TIMESTAMP
        if slowest := self._times.slowest():
            holder = f"split {slowest[0]}" if self.per_split else f"subtask {context.subtask}"
            watermark = slowest[1].watermark
        hold = WatermarkHold(
            context.operator_id,
            context.name,
            context.subtask,
            holder,
            watermark,
            self._times.highest(),
        )
        context.job.report(hold)

    def snapshot_state(self, barrier: Barrier) -> None:
        self.operator_store.raw(WATERMARKS, UNION)[:] = self._times.saved()
        self.operator_store.raw(FUTURE_TIMES, UNION)[:] = self._future.saved()
        silences = self._silences() if self._keeps_silences else {}
        self.operator_store.raw(SILENCES, UNION)[:] = [
            (self._name_of(split), since) for split, since in silences.items()
        ]


class IngestionTimeAssigner(WatermarkAssigner):
    """Stamps records with the clock, never going back. Time moves on without records too."""

    def __init__(self) -> None:
        super().__init__(WatermarkStrategy.for_monotonous_timestamps())

    def write_timestamp(self, loop: Loop, record: Record) -> Record:
        return record._replace(timestamp=loop.assign(f"{loop.bind(self.now)}()", "timestamp"))

    def _future_limit(self) -> float:
        return math.inf

    def now(self) -> int:
        return max(self.clock.now_ms(), self.current.highest, self.current.watermark + 1)

    def on_event(self, event: OperatorEvent) -> Iterator[Output]:
        return iter(()) if isinstance(event, Idleness) else super().on_event(event)

    def on_due(self) -> Iterator[Output]:
        self.current.believe(self.now())
        return super().on_due()
