"""Windows in general: any assigner, trigger and evictor, merging or not.

Everything about a window is kept under `(key, window)`. A timer at its end plus the allowed
lateness removes it all.
"""

from collections.abc import Iterable, Iterator
from typing import Any

from headrace._engine.core.clock import MAX_TIMESTAMP
from headrace._engine.core.functions import Function, RuntimeContext
from headrace._engine.core.metrics import MetricGroup
from headrace._engine.core.process_functions import OutputTag, TimeDomain
from headrace._engine.core.state import StateDescriptor
from headrace._engine.core.stored_names import (
    OPEN_WINDOWS,
    WINDOW_CONTENTS,
)
from headrace._engine.operators.base import LATE_RECORDS, Output
from headrace._engine.operators.loop import Emitter, Loop, Record
from headrace._engine.operators.process import stamped
from headrace._engine.operators.timed import TimedOperator
from headrace._engine.operators.window_contents import (
    AllRecords,
    Contents,
    WindowCaller,
)
from headrace._engine.state.copying import isolate
from headrace._engine.state.handles import Cursor
from headrace._engine.state.tables import MISSING, Declaration
from headrace._engine.windows.assigners import (
    CountSlidingWindowAssigner,
    CountTumblingWindowAssigner,
    MergingWindowAssigner,
    WindowAssigner,
)
from headrace._engine.windows.evictors import Evictor, EvictorContext, TimestampedValue
from headrace._engine.windows.merging import Merge, merger_for
from headrace._engine.windows.triggers import Trigger, TriggerResult

TRIGGER_SCOPE = "trigger/"
_CONTINUE = TriggerResult.CONTINUE
_COUNT_ASSIGNERS = CountTumblingWindowAssigner, CountSlidingWindowAssigner


class _Context(Trigger.OnMergeContext, WindowAssigner.WindowAssignerContext, EvictorContext):
    """What the assigner, the trigger and the evictor see. Its cursor is at `(key, window)`."""

    def __init__(self, operator: TimedOperator) -> None:
        self._operator = operator
        self.cursor = Cursor()
        self._store = operator.new_keyed_store(self.cursor, TRIGGER_SCOPE)
        self.merged: list[Any] = []

    def get_current_processing_time(self) -> int:
        return self._operator.clock.now_ms()

    def get_current_watermark(self) -> int:
        return self._operator.watermark

    def get_runtime_context(self) -> RuntimeContext:
        return self._operator.runtime_context

    def get_metric_group(self) -> MetricGroup:
        return self._operator.runtime_context.get_metrics_group()

    def register_processing_time_timer(self, time: int) -> None:
        key, window = self.cursor.key
        self._operator.processing_timers.register(key, time, window)

    def register_event_time_timer(self, time: int) -> None:
        key, window = self.cursor.key
        self._operator.event_timers.register(key, time, window)

    def delete_processing_time_timer(self, time: int) -> None:
        key, window = self.cursor.key
        self._operator.processing_timers.delete(key, time, window)

    def delete_event_time_timer(self, time: int) -> None:
        key, window = self.cursor.key
        self._operator.event_timers.delete(key, time, window)

    def get_partitioned_state(self, state_descriptor: StateDescriptor) -> Any:
        return self._store.state(state_descriptor)

    def merge_partitioned_state(self, state_descriptor: StateDescriptor) -> None:
        state = self._store.state(state_descriptor)
        for window in self.merged:
            state.merge_from((self.cursor.key[0], window))


class WindowOperator(TimedOperator):
    kind = "window"
    makes_timestamps = True
    has_side_outputs = True

    def __init__(
        self,
        assigner: WindowAssigner[Any, Any],
        trigger: Trigger[Any, Any] | None,
        evictor: Evictor[Any, Any] | None,
        contents: Contents,
        function: Function | None,
        lateness_ms: int,
        late_tag: OutputTag | None,
    ) -> None:
        super().__init__(*contents.functions, *filter(None, [function]))
        self.assigner = assigner
        self.trigger = trigger or assigner.get_default_trigger(None)
        # No timer ends a count window, but under its own trigger it is over once it has fired.
        self._fires_once = trigger is None and isinstance(assigner, _COUNT_ASSIGNERS)
        self.evictor = evictor
        self.contents = contents
        # An evictor needs every record, so reducing then waits until the window fires.
        self._kept = AllRecords() if evictor else contents
        self.function = function
        self._in_event_time = assigner.is_event_time()
        self.lateness_ms = lateness_ms if self._in_event_time else 0
        self.late_tag = late_tag

    def uses_event_time(self) -> bool:
        return self._in_event_time or super().uses_event_time()

    def initialize_state(self) -> None:
        super().initialize_state()
        kind = "timestamped list" if self.evictor else self._kept.kind
        self.tables.declare(WINDOW_CONTENTS, Declaration(kind, scoped=True))
        self.tables.declare(OPEN_WINDOWS, Declaration("list"))
        self._table = table = self.tables.table(WINDOW_CONTENTS)
        self._stored_for_adding = table.get_for_item if kind == "list" else table.get
        self._open_windows = self.tables.table(OPEN_WINDOWS)
        merges = isinstance(self.assigner, MergingWindowAssigner)
        self.caller = WindowCaller(self, self.function, merges)
        self._context = _Context(self)
        self._cleanup_timers = self.event_timers if self._in_event_time else self.processing_timers
        self._merger = merger_for(self.assigner) if merges else None  # type: ignore[arg-type]

    def write(self, loop: Loop, record: Record, input_index: int, emit: Emitter) -> None:
        self.write_call(loop, record, self._add, emit)

    def _cleanup_time(self, window: Any) -> int:
        time: int = min(window.max_timestamp() + self.lateness_ms, MAX_TIMESTAMP)
        return time

    def _is_over(self, window: Any) -> bool:
        return self._in_event_time and self._cleanup_time(window) <= self.watermark

    def _add(self, value: Any, timestamp: int) -> Iterable[Output] | None:
        key, context = self.cursor.key, self._context
        windows = list(self.assigner.assign_windows(value, timestamp, context))
        decided: list[tuple[Any, TriggerResult]] = []
        accepted = False
        for window in windows:
            if self._merger:
                window = self._merge_in(key, window)
            if self._is_over(window):
                continue
            accepted = True
            entry = context.cursor.key = key, window
            item = isolate(value) if len(windows) > 1 else value
            if self.evictor:
                item = TimestampedValue(item, timestamp)
            self._table.entries[entry] = self._kept.add(self._stored_for_adding(entry), item)
            result = self.trigger.on_element(value, timestamp, window, context)
            if (cleanup_time := self._cleanup_time(window)) < MAX_TIMESTAMP:
                self._cleanup_timers.register(key, cleanup_time, window)
            if result is not _CONTINUE:
                decided.append((window, result))
        if decided:
            self.cursor.timestamp = timestamp
            return (each for window, result in decided for each in self._act(key, window, result))
        if not accepted and self._in_event_time and timestamp + self.lateness_ms <= self.watermark:
            if self.late_tag:
                return [((self.late_tag, value), timestamp)]
            self.counters[LATE_RECORDS] += 1
        return None

    def _merge_in(self, key: Any, new: Any) -> Any:
        assert self._merger
        windows = self._open_windows.get(key)
        if windows is MISSING:
            windows = []
        home, merges = self._merger.plan(windows, new)
        if not self._is_over(home):
            for merge in merges:
                self._merge(key, windows, merge)
            self._merger.add(windows, home)
            self._open_windows.entries[key] = self._merger.prepared(windows)
        return home

    def _merge(self, key: Any, windows: list[Any], merge: Merge) -> None:
        assert self._merger
        sources, result = merge
        context = self._context
        parts = [self._table.pop((key, window)) for window in sources]
        merged = MISSING
        for part in parts:
            if part is not MISSING:
                merged = part if merged is MISSING else self._kept.merge(merged, part)
        if merged is not MISSING:
            self._table.hold((key, result))
            self._table.entries[key, result] = merged

        context.merged = [window for window in sources if window != result]
        context.cursor.key = key, result
        self.trigger.on_merge(result, context)
        for window in context.merged:
            self._clear_trigger(key, window)
            self._cleanup_timers.delete(key, self._cleanup_time(window), window)
            self._merger.remove(windows, window)
        self._merger.add(windows, result)
        if (cleanup_time := self._cleanup_time(result)) < MAX_TIMESTAMP:
            self._cleanup_timers.register(key, cleanup_time, result)

    def _act(self, key: Any, window: Any, result: TriggerResult) -> Iterator[Output]:
        if result.is_fire() and (stored := self._table.get((key, window))) is not MISSING:
            if self.evictor:
                yield from self._fire_evicting(key, window, stored, self.evictor)
            else:
                yield from self._results(key, window, stored)
        if result.is_purge():
            self._table.delete((key, window))
        if self._fires_once:
            self._remove(key, window)

    def _results(self, key: Any, window: Any, stored: Any) -> Iterator[Output]:
        results = self.caller.results(key, window, self.contents.elements(stored))
        end = window.max_timestamp()
        # A count or global window has no end. As in PyFlink, what fired it gives the time.
        return stamped(results, end if end < MAX_TIMESTAMP else self.cursor.timestamp)

    def _fire_evicting(
        self, key: Any, window: Any, records: list[Any], evictor: Evictor[Any, Any]
    ) -> Iterator[Output]:
        if type(records) is not list:  # an evictor needs a plain list to change
            records = list(records)
        evictor.evict_before(records, len(records), window, self._context)
        stored = MISSING
        for record in records:  # they stay for the next firing, so the functions get copies
            stored = self.contents.add(stored, isolate(record.value))
        if stored is not MISSING:
            yield from self._results(key, window, stored)
        elif isinstance(self.contents, AllRecords):
            yield from self._results(key, window, [])
        evictor.evict_after(records, len(records), window, self._context)
        if records:
            self._table.entries[key, window] = records
        else:
            del self._table.entries[key, window]

    def on_timer(self, timestamp: int, window: Any, domain: TimeDomain) -> Iterator[Output]:
        key = self.cursor.key
        if self._merger and not self._merger.has(self._open_windows.peek(key, []), window):
            return  # the trigger left it behind when the window merged
        self._context.cursor.key = key, window
        in_event_time = domain is TimeDomain.EVENT_TIME
        on_time = self.trigger.on_event_time if in_event_time else self.trigger.on_processing_time
        yield from self._act(key, window, on_time(timestamp, window, self._context))
        if in_event_time == self._in_event_time and timestamp == self._cleanup_time(window):
            self._remove(key, window)

    def _remove(self, key: Any, window: Any) -> None:
        self._table.delete((key, window))
        self._clear_trigger(key, window)
        self.caller.clear(key, window)
        if self._merger:
            windows = self._open_windows.get(key)
            self._merger.remove(windows, window)
            if not windows:
                del self._open_windows.entries[key]
            elif (prepared := self._merger.prepared(windows)) is not windows:
                self._open_windows.entries[key] = prepared  # a restore gives a plain list

    def _clear_trigger(self, key: Any, window: Any) -> None:
        self._context.cursor.key = key, window
        self.trigger.clear(window, self._context)
        self.tables.forget((key, window), TRIGGER_SCOPE)
