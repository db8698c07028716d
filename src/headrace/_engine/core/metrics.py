"""The metrics that a user's function can keep."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import TypeVar

from headrace._engine.core.arguments import describe, require_instance, require_int


class Metric(ABC):
    """This is the base of the metrics that a function updates."""


class Counter(Metric):
    """Holds a number that a function can raise and lower."""

    @abstractmethod
    def inc(self, n: int = 1) -> None:
        """Raise the count by `n`."""

    @abstractmethod
    def dec(self, n: int = 1) -> None:
        """Lower the count by `n`."""

    @abstractmethod
    def get_count(self) -> int:
        """Return the current count of this subtask."""


class Meter(Metric):
    """Counts events, so that their rate can be seen."""

    @abstractmethod
    def mark_event(self, value: int = 1) -> None:
        """Record that `value` more events have happened."""

    @abstractmethod
    def get_count(self) -> int:
        """Return how many events this subtask has recorded."""


class Distribution(Metric):
    """Reports the count, the sum, the least, the greatest and the mean of some numbers."""

    @abstractmethod
    def update(self, value: float) -> None:
        """Include one more number in the distribution."""


class MetricGroup(ABC):
    """Holds metrics under a common prefix. Asking twice for a name gives the same metric.

    A function gets its group from `RuntimeContext.get_metrics_group`.
    """

    @abstractmethod
    def add_group(self, name: str, extra: str | None = None) -> MetricGroup:
        """Return the group `name` inside this one, or with `extra`, the group `name.extra`."""

    @abstractmethod
    def counter(self, name: str) -> Counter:
        """Return the counter of this name, which is created if it is new."""

    @abstractmethod
    def gauge(self, name: str, obj: Callable[[], object]) -> None:
        """Report whatever `obj` returns when the metrics are read."""

    @abstractmethod
    def meter(self, name: str, time_span_in_seconds: int = 60) -> Meter:
        """Return the meter of this name, which is created if it is new."""

    @abstractmethod
    def distribution(self, name: str) -> Distribution:
        """Return the distribution of this name, which is created if it is new."""


class _Reading(ABC):
    @abstractmethod
    def read(self) -> object: ...


class _Count(_Reading):
    def __init__(self) -> None:
        self._count = 0

    def get_count(self) -> int:
        return self._count

    def read(self) -> int:
        return self._count


class _Counter(_Count, Counter):
    def inc(self, n: int = 1) -> None:
        self._count += n

    def dec(self, n: int = 1) -> None:
        self._count -= n


class _Meter(_Count, Meter):
    def mark_event(self, value: int = 1) -> None:
        self._count += value


class _Gauge(_Reading):
    def __init__(self, source: Callable[[], object]) -> None:
        self._source = source

    def read(self) -> object:
        return self._source()


class _Distribution(_Reading, Distribution):
    def __init__(self) -> None:
        self._count = 0
        self._sum: float = 0
        self._min: float | None = None
        self._max: float | None = None

    def update(self, value: float) -> None:
        self._sum += value
        self._count += 1
        if self._min is None or value < self._min:
            self._min = value
        if self._max is None or value > self._max:
            self._max = value

    def read(self) -> dict[str, float | None]:
        return {
            "count": self._count,
            "sum": self._sum,
            "min": self._min,
            "max": self._max,
            "mean": self._sum / self._count if self._count else None,
        }


R = TypeVar("R", bound=_Reading)


class Metrics(MetricGroup):
    """A metric group in memory."""

    def __init__(self) -> None:
        self._prefix = ""
        # By dotted name, and shared with every group inside this one.
        self._registry: dict[str, _Reading] = {}

    def add_group(self, name: str, extra: str | None = None) -> Metrics:
        group = Metrics()
        group._prefix = f"{self._prefix}{require_instance('add_group', name, str)}."
        group._registry = self._registry
        return group if extra is None else group.add_group(extra)

    def counter(self, name: str) -> Counter:
        return self._register("counter", name, _Counter())

    def gauge(self, name: str, obj: Callable[[], object]) -> None:
        if not callable(obj):
            raise TypeError(f"gauge() needs a callable, not {describe(obj)}")
        self._register("gauge", name, _Gauge(obj))

    def meter(self, name: str, time_span_in_seconds: int = 60) -> Meter:
        require_int("meter", time_span_in_seconds, 1)
        return self._register("meter", name, _Meter())

    def distribution(self, name: str) -> Distribution:
        return self._register("distribution", name, _Distribution())

    def readers(self) -> list[tuple[str, Callable[[], object]]]:
        """Every metric of the function, by its dotted name."""
        return [(name, metric.read) for name, metric in list(self._registry.items())]

    def _register(self, call: str, name: str, new: R) -> R:
        path = self._prefix + require_instance(call, name, str)
        metric = self._registry.setdefault(path, new)
        if not isinstance(metric, type(new)):
            raise ValueError(
                f"{call}() cannot use the name {path!r}: another kind of metric has it"
            )
        return metric
