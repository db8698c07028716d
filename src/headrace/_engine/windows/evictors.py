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
    """Holds a record of a window together with its timestamp, as an `Evictor` sees it."""

    __slots__ = ("timestamp", "value")

    def __init__(self, value: T, timestamp: int | None = None) -> None:
        self.value = value
        self.timestamp = timestamp

    def get_value(self) -> T:
        """Return the record itself."""
        return self.value

    def get_timestamp(self) -> int | None:
        """Return the record's event time in milliseconds, or None if it has none."""
        return self.timestamp

    def has_timestamp(self) -> bool:
        """Return whether the record has an event time."""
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
    """Gives an evictor the clocks and its metrics."""

    @abstractmethod
    def get_current_processing_time(self) -> int:
        """Return the time on the wall clock, in milliseconds since 1970."""

    @abstractmethod
    def get_metric_group(self) -> MetricGroup:
        """Return the group in which the evictor registers its metrics."""

    @abstractmethod
    def get_current_watermark(self) -> int:
        """Return the latest watermark, which says how far event time has come."""


class Evictor(ABC, Generic[T, W]):
    """Removes records from a window when it fires, by editing the list of them in place.

    The list has `size` records, in the order in which they arrived.
    """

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
    """Keeps only the last `max_count` records of a window."""

    def __init__(self, max_count: int, do_evict_after: bool = False) -> None:
        super().__init__(do_evict_after)
        self._max_count = require_int("CountEvictor", max_count, 0)

    @staticmethod
    def of(max_count: int, do_evict_after: bool = False) -> CountEvictor[Any]:
        """Return the evictor. With `do_evict_after`, it runs after the window's function."""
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
        """Return the evictor. With `do_evict_after`, it runs after the window's function."""
        return TimeEvictor(to_millis("TimeEvictor.of", window_size), do_evict_after)

    def _evict(self, elements: list[TimestampedValue[T]]) -> None:
        newest = max((e.timestamp for e in elements if e.timestamp is not None), default=0)
        cutoff = newest - self._size_ms
        elements[:] = [e for e in elements if e.timestamp is None or e.timestamp > cutoff]


class DeltaEvictor(_OnePassEvictor[T]):
    """Keeps the records whose distance from the last one to arrive is less than `threshold`."""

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
        """Return the evictor. With `do_evict_after`, it runs after the window's function."""
        return DeltaEvictor(threshold, delta_function, do_evict_after)

    def _evict(self, elements: list[TimestampedValue[T]]) -> None:
        last, distance = elements[-1].value, self._delta.get_delta
        elements[:] = [e for e in elements if distance(e.value, last) < self._threshold]
