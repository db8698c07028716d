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
    """Decides which windows each record belongs to. Pass one to `KeyedStream.window`.

    Its type arguments are those of the record and the window.
    """

    class WindowAssignerContext(ABC):
        """Gives an assigner the wall clock and the operator's state."""

        @abstractmethod
        def get_current_processing_time(self) -> int:
            """Return the time on the wall clock, in milliseconds since 1970."""

        @abstractmethod
        def get_runtime_context(self) -> RuntimeContext:
            """Return the operator's context, whose state is that of the record's key."""

    @abstractmethod
    def assign_windows(
        self, element: T, timestamp: int, context: WindowAssigner.WindowAssignerContext
    ) -> Collection[W]:
        """Return the windows that `element` belongs to. There may be any number of them."""

    @abstractmethod
    def get_default_trigger(self, env: Any) -> Trigger[T, Any]:
        """Return the trigger that fires these windows unless the job chooses another."""

    @abstractmethod
    def is_event_time(self) -> bool:
        """Return whether watermarks end the windows, rather than the wall clock."""

    def get_window_serializer(self) -> TypeSerializer[W]:
        """Return a serializer for the windows. It is optional, because headrace pickles them."""
        raise UnsupportedError(f"{type(self).__name__} has no window serializer")


class MergingWindowAssigner(WindowAssigner[T, W]):
    """This is the base of assigners whose windows can grow into one another, as sessions do."""

    class MergeCallback(ABC, Generic[V]):
        """Receives from an assigner the windows that are to be merged."""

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
        """Return the starts of the windows that hold `timestamp`, with the latest first."""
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
        """Return windows of `size` that start at its multiples since 1970 in UTC, plus `offset`."""
        call = f"{cls.__name__}.of"
        return cls(to_millis(call, size), 0 if offset is None else to_millis(call, offset))

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.size}, {self.offset})"


class _SlidingWindows(AlignedWindows[T]):
    @classmethod
    def of(
        cls, size: Time | Duration, slide: Time | Duration, offset: Time | Duration | None = None
    ) -> Self:
        """Return windows of `size`, one starting at each multiple of `slide` plus `offset`."""
        call = f"{cls.__name__}.of"
        offset_ms = 0 if offset is None else to_millis(call, offset)
        return cls(to_millis(call, size), to_millis(call, slide), offset_ms)

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.size}, {self.slide}, {self.offset})"


class TumblingEventTimeWindows(_TumblingWindows[T]):
    """Puts records into windows of one size that do not overlap, by their timestamps.

    See `KeyedStream.window` for an example.
    """

    _event_time = True


class TumblingProcessingTimeWindows(_TumblingWindows[T]):
    """Puts records into windows of one size that do not overlap, by when they arrive."""

    _event_time = False


class SlidingEventTimeWindows(_SlidingWindows[T]):
    """Puts records into windows of one size that may overlap, by their timestamps."""

    _event_time = True


class SlidingProcessingTimeWindows(_SlidingWindows[T]):
    """Puts records into windows of one size that may overlap, by when they arrive."""

    _event_time = False


class SessionWindowTimeGapExtractor(ABC):
    """Chooses a session's gap for each record. A plain function also works."""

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
        """Return sessions whose gap, in milliseconds, `extractor` chooses for each record."""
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
        """Return sessions that end when a key has had no record for the time `size`."""
        return cls(to_millis(f"{cls.__name__}.with_gap", size))

    def _gap_after(self, element: T) -> int:
        return self._gap_ms

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self._gap_ms})"


class DynamicEventTimeSessionWindows(_DynamicSessions[T]):
    """Groups records into sessions by their timestamps, with a gap that each record chooses."""

    _event_time = True


class DynamicProcessingTimeSessionWindows(_DynamicSessions[T]):
    """Groups records into sessions by when they arrive, with a gap that each record chooses."""

    _event_time = False


class EventTimeSessionWindows(_FixedSessions[T]):
    """Groups a key's records into one session while their timestamps are at most a gap apart."""

    _event_time = True

    @staticmethod
    def with_dynamic_gap(extractor: _GapExtractor) -> DynamicEventTimeSessionWindows[Any]:
        """Return sessions whose gap, in milliseconds, `extractor` chooses for each record."""
        return DynamicEventTimeSessionWindows(extractor)


class ProcessingTimeSessionWindows(_FixedSessions[T]):
    """Groups a key's records into one session as long as they arrive at most a gap apart."""

    _event_time = False

    @staticmethod
    def with_dynamic_gap(extractor: _GapExtractor) -> DynamicProcessingTimeSessionWindows[Any]:
        """Return sessions whose gap, in milliseconds, `extractor` chooses for each record."""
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
    """Puts a key's records into windows of `window_size` records that do not overlap."""

    def __init__(self, window_size: int) -> None:
        super().__init__(window_size, window_size, "tumble-count-assigner")

    @staticmethod
    def of(window_size: int) -> CountTumblingWindowAssigner[Any]:
        """Return windows that each fire when they have `window_size` records."""
        return CountTumblingWindowAssigner(window_size)

    def __repr__(self) -> str:
        return f"CountTumblingWindowAssigner({self._size})"


class CountSlidingWindowAssigner(_CountWindows[T]):
    """Starts a window of `window_size` records every `window_slide` records.

    Only full windows fire.
    """

    def __init__(self, window_size: int, window_slide: int) -> None:
        super().__init__(window_size, window_slide, "slide-count-assigner")

    @staticmethod
    def of(window_size: int, window_slide: int) -> CountSlidingWindowAssigner[Any]:
        """Return windows of `window_size` records, one starting every `window_slide` records."""
        return CountSlidingWindowAssigner(window_size, window_slide)

    def __repr__(self) -> str:
        return f"CountSlidingWindowAssigner({self._size}, {self._slide})"


class GlobalWindows(WindowAssigner[T, GlobalWindow]):
    """Gives each key one endless window, which fires only if you give it a trigger."""

    @staticmethod
    def create() -> GlobalWindows[Any]:
        """Return the assigner, which takes no settings."""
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
