"""How users say what time a record has, and how far event time has come."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from headrace._engine.core.arguments import (
    describe,
    require_instance,
    require_parameters,
    require_plain_methods,
)
from headrace._engine.core.durations import Duration, to_millis
from headrace._engine.core.elements import Watermark
from headrace._engine.core.generics import IN, Generic
from headrace._engine.core.naming import public

_PUBLIC = "headrace.common.watermark_strategy"


@public(_PUBLIC)
class TimestampAssigner(ABC, Generic[IN]):
    """Finds a record's event time. A plain function of the same two arguments also works."""

    @abstractmethod
    def extract_timestamp(self, value: IN, record_timestamp: int) -> int:
        """Return the record's event time, in milliseconds since 1970.

        `record_timestamp` is the time that the record already had, such as a Kafka message's.
        """


@public(_PUBLIC)
class WatermarkOutput(ABC):
    """Lets a `WatermarkGenerator` emit watermarks, and say that its input is idle."""

    @abstractmethod
    def emit_watermark(self, watermark: Watermark | int) -> None:
        """Move event time on. A watermark that is not higher than the last has no effect."""

    @abstractmethod
    def mark_idle(self) -> None:
        """Stop holding event time back, until the next record or watermark."""

    @abstractmethod
    def mark_active(self) -> None:
        """End idleness, so that this input holds event time back again."""


@public(_PUBLIC)
class WatermarkGenerator(ABC, Generic[IN]):
    """Makes the watermarks of one split, or of one subtask."""

    @abstractmethod
    def on_event(self, event: IN, event_timestamp: int, output: WatermarkOutput) -> None:
        """Take note of a record. A watermark that is emitted here follows that record at once."""

    def on_periodic_emit(self, output: WatermarkOutput) -> None:
        """Emit a watermark if one is due. It is called every `pipeline.auto-watermark-interval`."""


class Alignment(NamedTuple):
    group: str
    drift_ms: int
    interval_ms: int


@public(_PUBLIC)
@dataclass(frozen=True)
class WatermarkStrategy(Generic[IN]):
    """Says how to find each record's event time, and how long to wait for late records.

    A watermark declares that no earlier record is expected, and so makes windows and timers fire.
    Start from one of the static methods. Each `with_` method returns a new strategy.

    Examples:
        >>> strategy = WatermarkStrategy.for_bounded_out_of_orderness(Duration.of_seconds(5))
        >>> strategy = strategy.with_timestamp_assigner(lambda event, _: event["time"])
        >>> class Times(ProcessFunction):
        ...     def process_element(self, event, ctx):
        ...         yield ctx.timestamp()
        >>> events = env.from_collection([{"time": 1500}])
        >>> times = events.assign_timestamps_and_watermarks(strategy).process(Times())
        >>> list(times.execute_and_collect())
        [1500]
    """

    _bound_ms: int | None = None
    _new_generator: Callable[[], WatermarkGenerator] | None = None
    _extract_timestamp: Callable[[Any, int], int] | None = None
    _idle_timeout_ms: int | None = None
    _alignment: Alignment | None = None

    @staticmethod
    def no_watermarks() -> "WatermarkStrategy":
        """Return a strategy that makes no watermarks, for a job that does not use event time."""
        return WatermarkStrategy()

    @staticmethod
    def for_monotonous_timestamps() -> "WatermarkStrategy":
        """Return a strategy for records whose timestamps never go down within a split."""
        return WatermarkStrategy(_bound_ms=0)

    @staticmethod
    def for_bounded_out_of_orderness(max_out_of_orderness: Duration) -> "WatermarkStrategy":
        """Return a strategy for records that may be out of order by up to this much time.

        The watermark is the highest timestamp so far, minus the bound, minus one millisecond.
        """
        bound_ms = to_millis("for_bounded_out_of_orderness", max_out_of_orderness)
        if bound_ms < 0:
            raise ValueError(f"for_bounded_out_of_orderness() needs 0 or more, not {bound_ms} ms")
        return WatermarkStrategy(_bound_ms=bound_ms)

    @staticmethod
    def for_generator(generator_supplier: Callable[[], WatermarkGenerator]) -> "WatermarkStrategy":
        """Return a strategy that uses your own `WatermarkGenerator`.

        The supplier, which may be the generator's class, is called once for each split.
        """
        if not callable(generator_supplier):
            raise TypeError(
                "for_generator() needs a class or a function that makes a WatermarkGenerator, "
                f"not {describe(generator_supplier)}"
            )
        if isinstance(generator_supplier, type):
            require_plain_methods("for_generator", generator_supplier)
        return WatermarkStrategy(_new_generator=generator_supplier)

    def with_timestamp_assigner(
        self, timestamp_assigner: TimestampAssigner[IN] | Callable[[IN, int], int]
    ) -> "WatermarkStrategy[IN]":
        """Take event time from a function of `(record, record_timestamp)`, in milliseconds.

        Without this, records keep the timestamps that their source gave them.
        """
        extract = getattr(timestamp_assigner, "extract_timestamp", timestamp_assigner)
        if isinstance(timestamp_assigner, type) or not callable(extract):
            raise TypeError(
                "with_timestamp_assigner() needs a TimestampAssigner instance or a function of "
                f"(value, record_timestamp), not {describe(timestamp_assigner)}"
            )
        require_parameters("with_timestamp_assigner", extract, "value", "record_timestamp")
        return replace(self, _extract_timestamp=extract)

    def with_idleness(self, idle_timeout: Duration) -> "WatermarkStrategy[IN]":
        """Leave a split out of the watermark once it has been silent for this long."""
        timeout_ms = to_millis("with_idleness", idle_timeout)
        if timeout_ms <= 0:
            raise ValueError(f"with_idleness() needs a positive timeout, not {timeout_ms} ms")
        return replace(self, _idle_timeout_ms=timeout_ms)

    def with_watermark_alignment(
        self,
        watermark_group: str,
        max_allowed_watermark_drift: Duration,
        update_interval: Duration | None = None,
    ) -> "WatermarkStrategy[IN]":
        """Stop reading a split while its watermark is more than the drift ahead of its group's."""
        call = "with_watermark_alignment"
        group = require_instance(call, watermark_group, str)
        drift_ms = to_millis(call, max_allowed_watermark_drift)
        interval_ms = 1000 if update_interval is None else to_millis(call, update_interval)
        if drift_ms < 0:
            raise ValueError(f"{call}() needs a drift of 0 or more, not {drift_ms} ms")
        if interval_ms <= 0:
            raise ValueError(f"{call}() needs a positive update interval, not {interval_ms} ms")
        return replace(self, _alignment=Alignment(group, drift_ms, interval_ms))

    @property
    def _makes_watermarks(self) -> bool:
        return self._bound_ms is not None or self._new_generator is not None
