"""Triggers decide when a window fires, and when its contents are dropped."""

from __future__ import annotations

import copy
import operator
from abc import ABC, abstractmethod
from collections.abc import Callable
from enum import Enum
from typing import Any

from headrace._engine.core.arguments import require_instance, require_int
from headrace._engine.core.clock import MIN_TIMESTAMP
from headrace._engine.core.durations import Duration, Time, to_millis
from headrace._engine.core.errors import BadRecordError, UnsupportedError
from headrace._engine.core.functions import as_function
from headrace._engine.core.generics import Generic, T, W
from headrace._engine.core.metrics import MetricGroup
from headrace._engine.core.state import (
    ReducingStateDescriptor,
    StateDescriptor,
    ValueStateDescriptor,
)
from headrace._engine.core.typeinfo import Types
from headrace._engine.core.windows import Window


class TriggerResult(Enum):
    """Says what to do with a window: emit its result (fire), empty it (purge), both or neither."""

    CONTINUE = (False, False)
    FIRE_AND_PURGE = (True, True)
    FIRE = (True, False)
    PURGE = (False, True)

    def is_fire(self) -> bool:
        """Return whether the window's result is to be emitted."""
        return self._value_[0]

    def is_purge(self) -> bool:
        """Return whether the window is to be emptied."""
        return self._value_[1]


# Looking a member up on its enum is slow, and triggers run for every record.
_CONTINUE = TriggerResult.CONTINUE
_FIRE = TriggerResult.FIRE
_FIRE_AND_PURGE = TriggerResult.FIRE_AND_PURGE


class Trigger(ABC, Generic[T, W]):
    """Decides when a window fires. Pass one to `WindowedStream.trigger`.

    One trigger serves every key and window, so it must keep what it knows in the context's state.
    """

    class TriggerContext(ABC):
        """Gives a trigger the clocks, and the timers and state of the current key and window."""

        @abstractmethod
        def get_current_processing_time(self) -> int:
            """Return the time on the wall clock, in milliseconds since 1970."""

        @abstractmethod
        def get_metric_group(self) -> MetricGroup:
            """Return the group in which the trigger registers its metrics."""

        @abstractmethod
        def get_current_watermark(self) -> int:
            """Return the latest watermark, which says how far event time has come."""

        @abstractmethod
        def register_processing_time_timer(self, time: int) -> None:
            """Call `on_processing_time` when the wall clock passes `time`."""

        @abstractmethod
        def register_event_time_timer(self, time: int) -> None:
            """Call `on_event_time` when a watermark reaches `time`."""

        @abstractmethod
        def delete_processing_time_timer(self, time: int) -> None:
            """Cancel the window's processing-time timer for `time`, if it has one."""

        @abstractmethod
        def delete_event_time_timer(self, time: int) -> None:
            """Cancel the window's event-time timer for `time`, if it has one."""

        @abstractmethod
        def get_partitioned_state(self, state_descriptor: StateDescriptor) -> Any:
            """Return the state that the descriptor names, for this key and window."""

    class OnMergeContext(TriggerContext):
        """Gives a trigger the context of a window into which several have just been merged."""

        @abstractmethod
        def merge_partitioned_state(self, state_descriptor: StateDescriptor) -> None:
            """Move the state of the merged windows into this one."""

    @abstractmethod
    def on_element(
        self, element: T, timestamp: int, window: W, ctx: Trigger.TriggerContext
    ) -> TriggerResult:
        """Return what to do with the window, now that `element` has been added to it."""

    @abstractmethod
    def on_processing_time(
        self, time: int, window: W, ctx: Trigger.TriggerContext
    ) -> TriggerResult:
        """Return what to do with the window, now that a processing-time timer is due."""

    @abstractmethod
    def on_event_time(self, time: int, window: W, ctx: Trigger.TriggerContext) -> TriggerResult:
        """Return what to do with the window, now that an event-time timer is due."""

    def can_merge(self) -> bool:
        """Return whether the trigger works with sessions.

        By default it does if it has `on_merge`.
        """
        return type(self).on_merge is not Trigger.on_merge

    def on_merge(self, window: W, ctx: Trigger.OnMergeContext) -> None:
        """Set up the state and timers of `window`, which replaces several others."""
        raise UnsupportedError(f"{type(self).__name__} needs an on_merge() for merging windows")

    @abstractmethod
    def clear(self, window: W, ctx: Trigger.TriggerContext) -> None:
        """Drop the state and timers of a window that is over."""


_Context = Trigger.TriggerContext


class _PassiveTrigger(Trigger[T, Window]):
    """Does nothing, so that each trigger below states only what it reacts to."""

    def on_element(
        self, element: T, timestamp: int, window: Window, ctx: _Context
    ) -> TriggerResult:
        return _CONTINUE

    def on_processing_time(self, time: int, window: Window, ctx: _Context) -> TriggerResult:
        return _CONTINUE

    def on_event_time(self, time: int, window: Window, ctx: _Context) -> TriggerResult:
        return _CONTINUE

    def can_merge(self) -> bool:
        return True

    def on_merge(self, window: Window, ctx: Trigger.OnMergeContext) -> None:
        pass

    def clear(self, window: Window, ctx: _Context) -> None:
        pass


class NeverTrigger(_PassiveTrigger[T]):
    """Never fires. It is the default trigger of global windows."""


class EventTimeTrigger(_PassiveTrigger[T]):
    """Fires when the watermark reaches the window's end, and for each late record after that."""

    @staticmethod
    def create() -> EventTimeTrigger[Any]:
        """Return the trigger, which is the default for event-time windows."""
        return EventTimeTrigger()

    def on_element(
        self, element: T, timestamp: int, window: Window, ctx: _Context
    ) -> TriggerResult:
        last = window.max_timestamp()
        if last <= ctx.get_current_watermark():
            return _FIRE
        ctx.register_event_time_timer(last)
        return _CONTINUE

    def on_event_time(self, time: int, window: Window, ctx: _Context) -> TriggerResult:
        return _FIRE if time == window.max_timestamp() else _CONTINUE

    def on_merge(self, window: Window, ctx: Trigger.OnMergeContext) -> None:
        # A window that is already due fires in `on_element`; a timer would fire it again.
        if window.max_timestamp() > ctx.get_current_watermark():
            ctx.register_event_time_timer(window.max_timestamp())

    def clear(self, window: Window, ctx: _Context) -> None:
        ctx.delete_event_time_timer(window.max_timestamp())


class ProcessingTimeTrigger(_PassiveTrigger[T]):
    """Fires when the wall clock passes the window's end."""

    @staticmethod
    def create() -> ProcessingTimeTrigger[Any]:
        """Return the trigger, which is the default for processing-time windows."""
        return ProcessingTimeTrigger()

    def on_element(
        self, element: T, timestamp: int, window: Window, ctx: _Context
    ) -> TriggerResult:
        ctx.register_processing_time_timer(window.max_timestamp())
        return _CONTINUE

    def on_processing_time(self, time: int, window: Window, ctx: _Context) -> TriggerResult:
        return _FIRE

    def on_merge(self, window: Window, ctx: Trigger.OnMergeContext) -> None:
        if window.max_timestamp() > ctx.get_current_processing_time():
            ctx.register_processing_time_timer(window.max_timestamp())

    def clear(self, window: Window, ctx: _Context) -> None:
        ctx.delete_processing_time_timer(window.max_timestamp())


class _ContinuousTrigger(_PassiveTrigger[T]):
    """Fires at each multiple of an interval, and at the window's end, on a subclass's clock."""

    def __init__(self, interval: int) -> None:
        self.interval = require_int(type(self).__name__, interval, 1)
        self._next_firing = ReducingStateDescriptor("fire-time", min, Types.LONG())

    @abstractmethod
    def _set_timer(self, time: int, ctx: _Context) -> None: ...

    @abstractmethod
    def _drop_timer(self, time: int, ctx: _Context) -> None: ...

    def _start(self, now: int, window: Window, ctx: _Context) -> None:
        if ctx.get_partitioned_state(self._next_firing).get() is None:
            self._schedule_after(now - now % self.interval, window, ctx)

    def _schedule_after(self, time: int, window: Window, ctx: _Context) -> None:
        due = min(time + self.interval, window.max_timestamp())
        ctx.get_partitioned_state(self._next_firing).add(due)
        self._set_timer(due, ctx)

    def _on_timer(self, time: int, window: Window, ctx: _Context) -> TriggerResult:
        if time == window.max_timestamp():
            return _FIRE
        next_firing = ctx.get_partitioned_state(self._next_firing)
        if next_firing.get() != time:
            return _CONTINUE
        next_firing.clear()
        self._schedule_after(time, window, ctx)
        return _FIRE

    def on_merge(self, window: Window, ctx: Trigger.OnMergeContext) -> None:
        ctx.merge_partitioned_state(self._next_firing)
        due = ctx.get_partitioned_state(self._next_firing).get()
        if due is not None:
            self._set_timer(due, ctx)

    def clear(self, window: Window, ctx: _Context) -> None:
        next_firing = ctx.get_partitioned_state(self._next_firing)
        due = next_firing.get()
        if due is not None:
            self._drop_timer(due, ctx)
            next_firing.clear()


class ContinuousEventTimeTrigger(_ContinuousTrigger[T]):
    """Fires early, each time the watermark passes a multiple of the interval, and at the end."""

    @staticmethod
    def of(interval: Time | Duration) -> ContinuousEventTimeTrigger[Any]:
        """Return a trigger that gives early results once every `interval` of event time."""
        return ContinuousEventTimeTrigger(to_millis("ContinuousEventTimeTrigger.of", interval))

    def on_element(
        self, element: T, timestamp: int, window: Window, ctx: _Context
    ) -> TriggerResult:
        if window.max_timestamp() <= ctx.get_current_watermark():
            return _FIRE
        ctx.register_event_time_timer(window.max_timestamp())
        self._start(require_timestamp(self, timestamp), window, ctx)
        return _CONTINUE

    def on_event_time(self, time: int, window: Window, ctx: _Context) -> TriggerResult:
        return self._on_timer(time, window, ctx)

    def clear(self, window: Window, ctx: _Context) -> None:
        super().clear(window, ctx)
        ctx.delete_event_time_timer(window.max_timestamp())

    def _set_timer(self, time: int, ctx: _Context) -> None:
        ctx.register_event_time_timer(time)

    def _drop_timer(self, time: int, ctx: _Context) -> None:
        ctx.delete_event_time_timer(time)


class ContinuousProcessingTimeTrigger(_ContinuousTrigger[T]):
    """Fires early, each time the wall clock passes a multiple of the interval, and at the end."""

    @staticmethod
    def of(interval: Time | Duration) -> ContinuousProcessingTimeTrigger[Any]:
        """Return a trigger that gives early results once every `interval` on the wall clock."""
        interval_ms = to_millis("ContinuousProcessingTimeTrigger.of", interval)
        return ContinuousProcessingTimeTrigger(interval_ms)

    def on_element(
        self, element: T, timestamp: int, window: Window, ctx: _Context
    ) -> TriggerResult:
        self._start(ctx.get_current_processing_time(), window, ctx)
        return _CONTINUE

    def on_processing_time(self, time: int, window: Window, ctx: _Context) -> TriggerResult:
        return self._on_timer(time, window, ctx)

    def _set_timer(self, time: int, ctx: _Context) -> None:
        ctx.register_processing_time_timer(time)

    def _drop_timer(self, time: int, ctx: _Context) -> None:
        ctx.delete_processing_time_timer(time)


class CountTrigger(_PassiveTrigger[T]):
    """Fires each time the window has taken `window_size` more records."""

    def __init__(self, window_size: int) -> None:
        self._size = require_int("CountTrigger", window_size, 1)
        self._count = ReducingStateDescriptor("count", operator.add, Types.LONG())

    @staticmethod
    def of(window_size: int) -> CountTrigger[Any]:
        """Return a trigger that fires after every `window_size` records, and keeps the records."""
        return CountTrigger(window_size)

    def on_element(
        self, element: T, timestamp: int, window: Window, ctx: _Context
    ) -> TriggerResult:
        count = ctx.get_partitioned_state(self._count)
        count.add(1)
        if count.get() < self._size:
            return _CONTINUE
        count.clear()
        return _FIRE

    def on_merge(self, window: Window, ctx: Trigger.OnMergeContext) -> None:
        ctx.merge_partitioned_state(self._count)

    def clear(self, window: Window, ctx: _Context) -> None:
        ctx.get_partitioned_state(self._count).clear()


class DeltaFunction(ABC, Generic[T]):
    """Measures how far apart two records are. A plain function also works."""

    _callable_as = "get_delta"

    @abstractmethod
    def get_delta(self, old_data_point: T, new_data_point: T) -> float:
        """Return the distance between the two records, as a number."""


class DeltaTrigger(_PassiveTrigger[T]):
    """Fires at a record that is more than `threshold` away from the last one that fired it.

    Until it has fired, the distance is measured from the window's first record.
    """

    def __init__(
        self, threshold: float, delta_function: DeltaFunction[T] | Callable[[T, T], float]
    ) -> None:
        self._threshold = require_instance("DeltaTrigger", threshold, float, int)
        self._delta: DeltaFunction[T] = as_function("DeltaTrigger", delta_function, DeltaFunction)
        self._reference = ValueStateDescriptor("last-element", Types.PICKLED_BYTE_ARRAY())

    @staticmethod
    def of(
        threshold: float, delta_function: DeltaFunction[T] | Callable[[T, T], float]
    ) -> DeltaTrigger[T]:
        """Return a trigger that measures distances with `delta_function(old, new)`."""
        return DeltaTrigger(threshold, delta_function)

    def on_element(
        self, element: T, timestamp: int, window: Window, ctx: _Context
    ) -> TriggerResult:
        state = ctx.get_partitioned_state(self._reference)
        reference = state.value()
        fires = reference is not None and (
            self._delta.get_delta(reference, element) > self._threshold
        )
        if fires or reference is None:
            # The window holds the record too, and a reduce may change it in place.
            state.update(copy.deepcopy(element))
        return _FIRE if fires else _CONTINUE

    def can_merge(self) -> bool:
        return False

    def clear(self, window: Window, ctx: _Context) -> None:
        ctx.get_partitioned_state(self._reference).clear()


class PurgingTrigger(Trigger[T, Window]):
    """Fires when another trigger does, and then empties the window."""

    def __init__(self, nested_trigger: Trigger[T, Any]) -> None:
        self.nested_trigger = require_instance("PurgingTrigger", nested_trigger, Trigger)

    @staticmethod
    def of(nested_trigger: Trigger[T, Any]) -> PurgingTrigger[T]:
        """Return a trigger that empties the window each time that `nested_trigger` fires it."""
        return PurgingTrigger(nested_trigger)

    def on_element(
        self, element: T, timestamp: int, window: Window, ctx: _Context
    ) -> TriggerResult:
        return _purging(self.nested_trigger.on_element(element, timestamp, window, ctx))

    def on_processing_time(self, time: int, window: Window, ctx: _Context) -> TriggerResult:
        return _purging(self.nested_trigger.on_processing_time(time, window, ctx))

    def on_event_time(self, time: int, window: Window, ctx: _Context) -> TriggerResult:
        return _purging(self.nested_trigger.on_event_time(time, window, ctx))

    def can_merge(self) -> bool:
        return self.nested_trigger.can_merge()

    def on_merge(self, window: Window, ctx: Trigger.OnMergeContext) -> None:
        self.nested_trigger.on_merge(window, ctx)

    def clear(self, window: Window, ctx: _Context) -> None:
        self.nested_trigger.clear(window, ctx)


def _purging(result: TriggerResult) -> TriggerResult:
    return _FIRE_AND_PURGE if result is _FIRE else result


class ProcessingTimeoutTrigger(Trigger[T, W]):
    """Fires when another trigger does, or when a record has waited for `timeout` milliseconds."""

    def __init__(
        self,
        nested_trigger: Trigger[T, W],
        timeout: int,
        reset_timer_on_new_record: bool = False,
        should_clear_on_timeout: bool = True,
    ) -> None:
        call = "ProcessingTimeoutTrigger"
        self._nested = require_instance(call, nested_trigger, Trigger)
        self._timeout_ms = require_int(call, timeout, 1)
        self._reset_on_record = require_instance(call, reset_timer_on_new_record, bool)
        self._clear_on_timeout = require_instance(call, should_clear_on_timeout, bool)
        self._deadline = ValueStateDescriptor("timeout", Types.LONG())

    @staticmethod
    def of(
        nested_trigger: Trigger[T, W],
        timeout: Time | Duration,
        reset_timer_on_new_record: bool = False,
        should_clear_on_timeout: bool = True,
    ) -> ProcessingTimeoutTrigger[T, W]:
        """Return a trigger that fires with `nested_trigger`, or once a record has waited `timeout`.

        With `reset_timer_on_new_record`, each record restarts the wait. With
        `should_clear_on_timeout`, a timeout also resets the nested trigger.
        """
        timeout_ms = to_millis("ProcessingTimeoutTrigger.of", timeout)
        return ProcessingTimeoutTrigger(
            nested_trigger, timeout_ms, reset_timer_on_new_record, should_clear_on_timeout
        )

    def on_element(self, element: T, timestamp: int, window: W, ctx: _Context) -> TriggerResult:
        result = self._nested.on_element(element, timestamp, window, ctx)
        if result.is_fire():
            self.clear(window, ctx)
            return result
        if self._reset_on_record:
            self._stop_waiting(ctx)
        deadline = ctx.get_partitioned_state(self._deadline)
        if deadline.value() is None:
            due = ctx.get_current_processing_time() + self._timeout_ms
            deadline.update(due)
            ctx.register_processing_time_timer(due)
        return result

    def on_processing_time(self, time: int, window: W, ctx: _Context) -> TriggerResult:
        return self._time_out(self._nested.on_processing_time(time, window, ctx), window, ctx)

    def on_event_time(self, time: int, window: W, ctx: _Context) -> TriggerResult:
        # As in Java, any timer counts: a window that ends first still emits what was waiting.
        return self._time_out(self._nested.on_event_time(time, window, ctx), window, ctx)

    def clear(self, window: W, ctx: _Context) -> None:
        self._stop_waiting(ctx)
        self._nested.clear(window, ctx)

    def _time_out(self, nested_result: TriggerResult, window: W, ctx: _Context) -> TriggerResult:
        if self._clear_on_timeout:
            self.clear(window, ctx)
        return _FIRE_AND_PURGE if nested_result.is_purge() else _FIRE

    def _stop_waiting(self, ctx: _Context) -> None:
        deadline = ctx.get_partitioned_state(self._deadline)
        due = deadline.value()
        if due is not None:
            ctx.delete_processing_time_timer(due)
            deadline.clear()


def require_timestamp(user: object, timestamp: int | None) -> int:
    """Return the timestamp that `user`, a trigger or assigner on event time, cannot do without."""
    if timestamp is None or timestamp == MIN_TIMESTAMP:
        raise BadRecordError(
            f"{type(user).__name__} works on event time, but a record has no timestamp. Call "
            "assign_timestamps_and_watermarks() with a timestamp assigner before the window, "
            "or use processing time."
        )
    return timestamp
