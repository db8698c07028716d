"""Evictors remove records from a window when it fires."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any

from headrace._engine.core.arguments import require_instance, require_int
from headrace._engine.core.durations import Duration, Time, to_millis
from headrace._engine.core.functions import as_function
from headrace._engine.core.generics import Generic, T, W
from headrace._engine.core.metrics import MetricGroup
from headrace._engine.core.naming import public
from headrace._engine.core.windows import Window
from headrace._engine.windows.triggers import DeltaFunction


@public("headrace.datastream.window")
class TimestampedValue(Generic[T]):
    """A record in a window, with its timestamp if it has one."""

    __slots__ = ("timestamp", "value")

    def __init__(self, value: T, timestamp: int | None = None) -> None:
        self.value = value
        self.timestamp = timestamp

    def get_value(self) -> T:
        return self.value

    def get_timestamp(self) -> int | None:
        return self.timestamp

    def has_timestamp(self) -> bool:
        return self.timestamp is not None

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, TimestampedValue):
            return NotImplemented
        return (self.timestamp, self.value) == (other.timestamp, other.value)

    def __reduce__(self) -> tuple[Any, ...]:
        return TimestampedValue, (self.value, self.timestamp)

    def __repr__(self) -> str:
        return f"TimestampedValue({self.value!r}, {self.timestamp})"


class EvictorContext(ABC):
    """What an evictor may consult."""

    @abstractmethod
    def get_current_processing_time(self) -> int:
        """The wall clock, in milliseconds."""

    @abstractmethod
    def get_metric_group(self) -> MetricGroup:
        """Where the evictor registers its metrics."""

    @abstractmethod
    def get_current_watermark(self) -> int:
        """How far event time has come."""


class Evictor(ABC, Generic[T, W]):
    """Edits a firing window's list of `size` records, oldest arrival first, in place."""

    @abstractmethod
    def evict_before(
        self, elements: list[TimestampedValue[T]], size: int, window: W, ctx: EvictorContext
    ) -> None:
        """Remove the records that the window function should not see."""

    @abstractmethod
    def evict_after(
        self, elements: list[TimestampedValue[T]], size: int, window: W, ctx: EvictorContext
    ) -> None:
        """Remove the records that later firings should not see."""


class _OnePassEvictor(Evictor[T, Window]):
    """Evicts either before the window function or after it."""

    def __init__(self, do_evict_after: bool) -> None:
        self._after = require_instance(type(self).__name__, do_evict_after, bool)

    @abstractmethod
    def _evict(self, elements: list[TimestampedValue[T]]) -> None: ...

    def evict_before(
        self, elements: list[TimestampedValue[T]], size: int, window: Window, ctx: EvictorContext
    ) -> None:
        if elements and not self._after:
            self._evict(elements)

    def evict_after(
        self, elements: list[TimestampedValue[T]], size: int, window: Window, ctx: EvictorContext
    ) -> None:
        if elements and self._after:
            self._evict(elements)


class CountEvictor(_OnePassEvictor[T]):
    """Keeps the last `max_count` records."""

    def __init__(self, max_count: int, do_evict_after: bool = False) -> None:
        super().__init__(do_evict_after)
        self._max_count = require_int("CountEvictor", max_count, 0)

    @staticmethod
    def of(max_count: int, do_evict_after: bool = False) -> CountEvictor[Any]:
        return CountEvictor(max_count, do_evict_after)

    def _evict(self, elements: list[TimestampedValue[T]]) -> None:
        del elements[: max(len(elements) - self._max_count, 0)]


class TimeEvictor(_OnePassEvictor[T]):
    """Keeps the records less than `window_size` older than the newest, and any without a time."""

    def __init__(self, window_size: int, do_evict_after: bool = False) -> None:
        super().__init__(do_evict_after)
        self._size_ms = require_int("TimeEvictor", window_size, 0)

    @staticmethod
    def of(window_size: Time | Duration, do_evict_after: bool = False) -> TimeEvictor[Any]:
        return TimeEvictor(to_millis("TimeEvictor.of", window_size), do_evict_after)

    def _evict(self, elements: list[TimestampedValue[T]]) -> None:
        newest = max((e.timestamp for e in elements if e.timestamp is not None), default=0)
        cutoff = newest - self._size_ms
        elements[:] = [e for e in elements if e.timestamp is None or e.timestamp > cutoff]


class DeltaEvictor(_OnePassEvictor[T]):
    """Keeps the records less than `threshold` from the last to arrive."""

    def __init__(
        self,
        threshold: float,
        delta_function: DeltaFunction[T] | Callable[[T, T], float],
        do_evict_after: bool = False,
    ) -> None:
        super().__init__(do_evict_after)
        self._threshold = require_instance("DeltaEvictor", threshold, float, int)
        self._delta: DeltaFunction[T] = as_function("DeltaEvictor", delta_function, DeltaFunction)

    @staticmethod
    def of(
        threshold: float,
        delta_function: DeltaFunction[T] | Callable[[T, T], float],
        do_evict_after: bool = False,
    ) -> DeltaEvictor[T]:
        return DeltaEvictor(threshold, delta_function, do_evict_after)

    def _evict(self, elements: list[TimestampedValue[T]]) -> None:
        last, distance = elements[-1].value, self._delta.get_delta
        elements[:] = [e for e in elements if distance(e.value, last) < self._threshold]
