"""Assigners decide which windows a record belongs to."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterable
from typing import Any, Self

from headrace._engine.core.arguments import describe, require_int
from headrace._engine.core.durations import Duration, Time, to_millis
from headrace._engine.core.errors import BadRecordError, UnsupportedError
from headrace._engine.core.functions import RuntimeContext, as_function
from headrace._engine.core.generics import Generic, T, V, W
from headrace._engine.core.state import ValueStateDescriptor
from headrace._engine.core.type_serializer import TypeSerializer
from headrace._engine.core.typeinfo import Types
from headrace._engine.core.windows import (
    CountWindow,
    CountWindowSerializer,
    GlobalWindow,
    GlobalWindowSerializer,
    TimeWindow,
    TimeWindowSerializer,
)
from headrace._engine.windows.triggers import (
    CountTrigger,
    EventTimeTrigger,
    NeverTrigger,
    ProcessingTimeTrigger,
    Trigger,
    require_timestamp,
)


class WindowAssigner(ABC, Generic[T, W]):
    """Puts each record in any number of windows."""

    class WindowAssignerContext(ABC):
        """What an assigner may consult."""

        @abstractmethod
        def get_current_processing_time(self) -> int:
            """The wall clock, in milliseconds."""

        @abstractmethod
        def get_runtime_context(self) -> RuntimeContext:
            """The operator's context, whose state follows the record's key."""

    @abstractmethod
    def assign_windows(
        self, element: T, timestamp: int, context: WindowAssigner.WindowAssignerContext
    ) -> Collection[W]:
        """Return the windows of `element`."""

    @abstractmethod
    def get_default_trigger(self, env: Any) -> Trigger[T, Any]:
        """The trigger to use unless the job names another."""

    @abstractmethod
    def is_event_time(self) -> bool:
        """Whether watermarks, rather than the wall clock, end the windows."""

    def get_window_serializer(self) -> TypeSerializer[W]:
        """Optional: the engine pickles windows, and never asks."""
        raise UnsupportedError(f"{type(self).__name__} has no window serializer")


class MergingWindowAssigner(WindowAssigner[T, W]):
    """An assigner whose windows can grow into one another, as sessions do."""

    class MergeCallback(ABC, Generic[V]):
        """Hears which windows merge."""

        @abstractmethod
        def merge(self, to_be_merged: Iterable[V], merge_result: V) -> None:
            """Replace the windows `to_be_merged` with `merge_result`."""

    @abstractmethod
    def merge_windows(
        self, windows: Iterable[W], callback: MergingWindowAssigner.MergeCallback[W]
    ) -> None:
        """Tell `callback` which of one key's `windows` belong together."""


_Context = WindowAssigner.WindowAssignerContext


class _TimeWindows(WindowAssigner[T, TimeWindow]):
    """Follows the clock that `_event_time` chooses."""

    _event_time: bool

    def is_event_time(self) -> bool:
        return self._event_time

    def get_default_trigger(self, env: Any) -> Trigger[T, Any]:
        return EventTimeTrigger() if self._event_time else ProcessingTimeTrigger()

    def get_window_serializer(self) -> TypeSerializer[TimeWindow]:
        return TimeWindowSerializer()

    def _time(self, timestamp: int, context: _Context) -> int:
        if self._event_time:
            return require_timestamp(self, timestamp)
        return context.get_current_processing_time()


class AlignedWindows(_TimeWindows[T]):
    """Windows of `size` that start at `offset` plus each multiple of `slide`, in milliseconds."""

    def __init__(self, size: int, slide: int, offset: int) -> None:
        call = type(self).__name__
        self.size = require_int(call, size, 1)
        self.slide = require_int(call, slide, 1)
        self.offset = require_int(call, offset, -(2**63))
        if abs(offset) >= slide:
            raise ValueError(
                f"{call}() needs an offset shorter than the {slide} ms between windows, "
                f"not {offset} ms"
            )

    def starts(self, timestamp: int) -> range:
        """The starts of the windows that hold `timestamp`, latest first."""
        latest = require_timestamp(self, timestamp) - (timestamp - self.offset) % self.slide
        return range(latest, timestamp - self.size, -self.slide)

    def assign_windows(self, element: T, timestamp: int, context: _Context) -> list[TimeWindow]:
        starts = self.starts(self._time(timestamp, context))
        return [TimeWindow(start, start + self.size) for start in starts]


class _TumblingWindows(AlignedWindows[T]):
    def __init__(self, size: int, offset: int) -> None:
        super().__init__(size, size, offset)

    @classmethod
    def of(cls, size: Time | Duration, offset: Time | Duration | None = None) -> Self:
        """Windows of `size`, aligned with the epoch plus `offset`."""
        call = f"{cls.__name__}.of"
        return cls(to_millis(call, size), 0 if offset is None else to_millis(call, offset))

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.size}, {self.offset})"


class _SlidingWindows(AlignedWindows[T]):
    @classmethod
    def of(
        cls, size: Time | Duration, slide: Time | Duration, offset: Time | Duration | None = None
    ) -> Self:
        """A window of `size` every `slide`, aligned with the epoch plus `offset`."""
        call = f"{cls.__name__}.of"
        offset_ms = 0 if offset is None else to_millis(call, offset)
        return cls(to_millis(call, size), to_millis(call, slide), offset_ms)

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.size}, {self.slide}, {self.offset})"


class TumblingEventTimeWindows(_TumblingWindows[T]):
    """Back-to-back windows of one size, by the records' timestamps."""

    _event_time = True


class TumblingProcessingTimeWindows(_TumblingWindows[T]):
    """Back-to-back windows of one size, by the wall clock."""

    _event_time = False


class SlidingEventTimeWindows(_SlidingWindows[T]):
    """Windows of one size that may overlap, by the records' timestamps."""

    _event_time = True


class SlidingProcessingTimeWindows(_SlidingWindows[T]):
    """Windows of one size that may overlap, by the wall clock."""

    _event_time = False


class SessionWindowTimeGapExtractor(ABC):
    """Chooses a session's gap record by record. A plain callable will also do."""

    _callable_as = "extract"

    @abstractmethod
    def extract(self, element: Any) -> int:
        """Return how many milliseconds the session stays open after `element`."""


_GapExtractor = SessionWindowTimeGapExtractor | Callable[[Any], int]


class _Sessions(_TimeWindows[T], MergingWindowAssigner[T, TimeWindow]):
    @abstractmethod
    def _gap_after(self, element: T) -> int: ...

    def assign_windows(self, element: T, timestamp: int, context: _Context) -> list[TimeWindow]:
        start = self._time(timestamp, context)
        return [TimeWindow(start, start + self._gap_after(element))]

    def merge_windows(
        self,
        windows: Iterable[TimeWindow],
        callback: MergingWindowAssigner.MergeCallback[TimeWindow],
    ) -> None:
        TimeWindow.merge_windows(windows, callback)


class _DynamicSessions(_Sessions[T]):
    def __init__(self, session_window_time_gap_extractor: _GapExtractor) -> None:
        self._extractor = as_function(
            "with_dynamic_gap", session_window_time_gap_extractor, SessionWindowTimeGapExtractor
        )

    @classmethod
    def with_dynamic_gap(cls, extractor: _GapExtractor) -> Self:
        """Sessions whose gap `extractor` chooses for each record."""
        return cls(extractor)

    def _gap_after(self, element: T) -> int:
        gap = self._extractor.extract(element)
        if not hasattr(gap, "__index__") or gap <= 0:
            raise BadRecordError(
                f"A session gap must be a whole number of milliseconds above 0, but the gap for "
                f"{describe(element)} is {describe(gap)}"
            )
        return int(gap)

    def __repr__(self) -> str:
        return f"{type(self).__name__}()"


class _FixedSessions(_Sessions[T]):
    def __init__(self, session_gap: int) -> None:
        self._gap_ms = require_int(type(self).__name__, session_gap, 1)

    @classmethod
    def with_gap(cls, size: Time | Duration) -> Self:
        """Sessions that end after `size` without a record."""
        return cls(to_millis(f"{cls.__name__}.with_gap", size))

    def _gap_after(self, element: T) -> int:
        return self._gap_ms

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self._gap_ms})"


class DynamicEventTimeSessionWindows(_DynamicSessions[T]):
    """Sessions by the records' timestamps, with a gap that each record chooses."""

    _event_time = True


class DynamicProcessingTimeSessionWindows(_DynamicSessions[T]):
    """Sessions by the wall clock, with a gap that each record chooses."""

    _event_time = False


class EventTimeSessionWindows(_FixedSessions[T]):
    """Runs of records whose timestamps are at most a gap apart."""

    _event_time = True

    @staticmethod
    def with_dynamic_gap(extractor: _GapExtractor) -> DynamicEventTimeSessionWindows[Any]:
        """Sessions whose gap `extractor` chooses for each record."""
        return DynamicEventTimeSessionWindows(extractor)


class ProcessingTimeSessionWindows(_FixedSessions[T]):
    """Runs of records that arrive at most a gap apart."""

    _event_time = False

    @staticmethod
    def with_dynamic_gap(extractor: _GapExtractor) -> DynamicProcessingTimeSessionWindows[Any]:
        """Sessions whose gap `extractor` chooses for each record."""
        return DynamicProcessingTimeSessionWindows(extractor)


class _CountWindows(WindowAssigner[T, CountWindow]):
    """Window `n` holds `size` of a key's records, from number `n * slide` on."""

    def __init__(self, size: int, slide: int, state_name: str) -> None:
        self._size = require_int(type(self).__name__, size, 1)
        self._slide = require_int(type(self).__name__, slide, 1)
        self._seen = ValueStateDescriptor(state_name, Types.LONG())

    def assign_windows(self, element: T, timestamp: int, context: _Context) -> list[CountWindow]:
        seen = context.get_runtime_context().get_state(self._seen)
        position = seen.value() or 0
        seen.update(position + 1)
        last_full = max((position - self._size) // self._slide, -1)
        return [CountWindow(number) for number in range(position // self._slide, last_full, -1)]

    def get_default_trigger(self, env: Any) -> Trigger[T, Any]:
        return CountTrigger(self._size)

    def get_window_serializer(self) -> TypeSerializer[CountWindow]:
        return CountWindowSerializer()

    def is_event_time(self) -> bool:
        return False


class CountTumblingWindowAssigner(_CountWindows[T]):
    """Back-to-back windows of `window_size` records."""

    def __init__(self, window_size: int) -> None:
        super().__init__(window_size, window_size, "tumble-count-assigner")

    @staticmethod
    def of(window_size: int) -> CountTumblingWindowAssigner[Any]:
        return CountTumblingWindowAssigner(window_size)

    def __repr__(self) -> str:
        return f"CountTumblingWindowAssigner({self._size})"


class CountSlidingWindowAssigner(_CountWindows[T]):
    """A window of `window_size` records every `window_slide` records. Only full ones fire."""

    def __init__(self, window_size: int, window_slide: int) -> None:
        super().__init__(window_size, window_slide, "slide-count-assigner")

    @staticmethod
    def of(window_size: int, window_slide: int) -> CountSlidingWindowAssigner[Any]:
        return CountSlidingWindowAssigner(window_size, window_slide)

    def __repr__(self) -> str:
        return f"CountSlidingWindowAssigner({self._size}, {self._slide})"


class GlobalWindows(WindowAssigner[T, GlobalWindow]):
    """One endless window for each key, which fires only if it is given a trigger."""

    @staticmethod
    def create() -> GlobalWindows[Any]:
        return GlobalWindows()

    def assign_windows(self, element: T, timestamp: int, context: _Context) -> list[GlobalWindow]:
        return [GlobalWindow.get()]

    def get_default_trigger(self, env: Any) -> Trigger[T, Any]:
        return NeverTrigger()

    def get_window_serializer(self) -> TypeSerializer[GlobalWindow]:
        return GlobalWindowSerializer()

    def is_event_time(self) -> bool:
        return False

    def __repr__(self) -> str:
        return "GlobalWindows()"


def is_bundled(assigner: WindowAssigner[Any, Any]) -> bool:
    """Whether it is one of the classes above, and not a subclass that may behave otherwise."""
    return type(assigner).__module__ == __name__
