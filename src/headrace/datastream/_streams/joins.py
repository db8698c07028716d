"""The joins of Flink's Java API."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, Self, overload

from headrace._engine.core.arguments import require_instance, require_plain_methods
from headrace._engine.core.durations import Duration, Time, to_millis
from headrace._engine.core.errors import InvalidJobError
from headrace._engine.core.functions import (
    CoGroupFunction,
    FlatJoinFunction,
    JoinFunction,
    KeySelector,
    as_function,
)
from headrace._engine.core.generics import Emitted, Generic, Loosely, R, T2_co, T_co
from headrace._engine.core.process_functions import OutputTag, ProcessJoinFunction
from headrace._engine.core.typeinfo import TypeInformation
from headrace._engine.operators.interval_join import IntervalJoinOperator
from headrace._engine.operators.window_contents import AllRecords
from headrace._engine.operators.window_join import BothSides, SideKey
from headrace._engine.windows.assigners import WindowAssigner
from headrace.datastream._streams.windowed import WindowOptions

if TYPE_CHECKING:
    from headrace.datastream._streams.stream import DataStream


class _WindowedPair(WindowOptions, Generic[T_co, T2_co]):
    """Assigners, triggers and evictors see each record as `(0 or 1, record)`, by its side."""

    def __init__(self, first: DataStream, second: DataStream) -> None:
        self._streams = first, second
        self._first_key: KeySelector | None = None
        self._second_key: KeySelector | None = None

    def where(
        self,
        key_selector: KeySelector[T_co, Any] | Callable[[T_co], Any],
        key_type: TypeInformation | None = None,
    ) -> Self:
        """Say how to find the key of the first stream's records."""
        self._first_key = as_function("where", key_selector, KeySelector)
        return self

    def equal_to(
        self,
        key_selector: KeySelector[T2_co, Any] | Callable[[T2_co], Any],
        key_type: TypeInformation | None = None,
    ) -> Self:
        """Say how to find the key of the second stream's records."""
        self._second_key = as_function("equal_to", key_selector, KeySelector)
        return self

    def window(self, window_assigner: WindowAssigner[Any, Any]) -> Self:
        """Choose the windows within which the records of the two streams meet."""
        self._assigner = require_instance("window", window_assigner, WindowAssigner)
        return self

    def _finish(
        self, name: str, function: BothSides, output_type: TypeInformation | None
    ) -> DataStream:
        if self._first_key is None or self._second_key is None or self._assigner is None:
            raise InvalidJobError("apply() needs where(), equal_to() and window() before it")
        first, second = self._streams
        sides = first.map(lambda record: (0, record)), second.map(lambda record: (1, record))
        for side, stream in zip(sides, self._streams, strict=True):
            side.name(f"{name} input")._operator("apply").parallelism_of = stream._origins[0].node
        keyed = sides[0].union(sides[1]).key_by(SideKey(self._first_key, self._second_key))
        return keyed._then("apply", name, self._operator(AllRecords(), function, None), output_type)


class JoinedStreams(_WindowedPair[T_co, T2_co]):
    """Builds a window join. Call `where`, `equal_to` and `window`, and then `apply`.

    Examples:
        >>> times = WatermarkStrategy.for_monotonous_timestamps().with_timestamp_assigner(
        ...     lambda event, _: event[1]
        ... )
        >>> views = env.from_collection([("ann", 100), ("bob", 200)])
        >>> clicks = env.from_collection([("ann", 400)])
        >>> delays = (
        ...     views.assign_timestamps_and_watermarks(times)
        ...     .join(clicks.assign_timestamps_and_watermarks(times))
        ...     .where(lambda view: view[0])
        ...     .equal_to(lambda click: click[0])
        ...     .window(TumblingEventTimeWindows.of(Time.seconds(1)))
        ...     .apply(lambda view, click: (view[0], click[1] - view[1]))
        ... )
        >>> list(delays.execute_and_collect())
        [('ann', 300)]
    """

    @overload
    def apply(
        self,
        function: JoinFunction[T_co, T2_co, R]
        | FlatJoinFunction[T_co, T2_co, R]
        | Callable[[T_co, T2_co], Loosely[R]],
        output_type: None = None,
    ) -> DataStream[R]: ...
    @overload
    def apply(
        self,
        function: JoinFunction[T_co, T2_co, Any]
        | FlatJoinFunction[T_co, T2_co, Any]
        | Callable[[T_co, T2_co], Any],
        output_type: TypeInformation | None,
    ) -> DataStream[Any]: ...
    def apply(
        self,
        function: JoinFunction | FlatJoinFunction | Callable[[Any, Any], Any],
        output_type: TypeInformation | None = None,
    ) -> DataStream:
        """Call the function for each pair. A record with no partner gives nothing."""
        if isinstance(function, FlatJoinFunction):
            require_plain_methods("apply", type(function))
        else:
            function = as_function("apply", function, JoinFunction)
        return self._finish("Window Join", BothSides(function), output_type)


class CoGroupedStreams(_WindowedPair[T_co, T2_co]):
    """Builds a co-group. Call `where`, `equal_to` and `window`, and then `apply`."""

    @overload
    def apply(
        self,
        function: CoGroupFunction[T_co, T2_co, R]
        | Callable[[Sequence[T_co], Sequence[T2_co]], Emitted[Loosely[R]]],
        output_type: None = None,
    ) -> DataStream[R]: ...
    @overload
    def apply(
        self,
        function: CoGroupFunction[T_co, T2_co, Any]
        | Callable[[Sequence[T_co], Sequence[T2_co]], Emitted[Any]],
        output_type: TypeInformation | None,
    ) -> DataStream[Any]: ...
    def apply(
        self,
        function: CoGroupFunction | Callable[[Any, Any], Any],
        output_type: TypeInformation | None = None,
    ) -> DataStream:
        """Call the function once for each key and window, with both sides' records."""
        co_group = as_function("apply", function, CoGroupFunction)
        return self._finish("Co-Group", BothSides(co_group), output_type)


class IntervalJoin(Generic[T_co, T2_co]):
    """Builds a join of records that are close in event time. Call `between`, then `process`."""

    def __init__(self, left: DataStream, right: DataStream) -> None:
        self._left = left
        self._right = right
        self._bounds_ms: tuple[int, int] | None = None
        self._excludes_lower = self._excludes_upper = False
        self._left_late_tag: OutputTag | None = None
        self._right_late_tag: OutputTag | None = None

    def between(self, lower_bound: Time | Duration, upper_bound: Time | Duration) -> Self:
        """Pair two records if the right timestamp minus the left one lies within these bounds.

        The bounds are included, and may be negative.
        """
        lower, upper = to_millis("between", lower_bound), to_millis("between", upper_bound)
        if lower > upper:
            raise ValueError(f"between() needs the lower bound first, not {lower} ms, {upper} ms")
        self._bounds_ms = lower, upper
        return self

    def in_event_time(self) -> Self:
        """Do nothing, because an interval join always works in event time."""
        return self

    def lower_bound_exclusive(self) -> Self:
        """Leave out the pairs whose timestamps differ by exactly the lower bound."""
        self._excludes_lower = True
        return self

    def upper_bound_exclusive(self) -> Self:
        """Leave out the pairs whose timestamps differ by exactly the upper bound."""
        self._excludes_upper = True
        return self

    def side_output_left_late_data(self, output_tag: OutputTag) -> Self:
        """Send the left stream's late records to this side output, instead of dropping them."""
        self._left_late_tag = require_instance("side_output_left_late_data", output_tag, OutputTag)
        return self

    def side_output_right_late_data(self, output_tag: OutputTag) -> Self:
        """Send the right stream's late records to this side output, instead of dropping them."""
        self._right_late_tag = require_instance(
            "side_output_right_late_data", output_tag, OutputTag
        )
        return self

    @overload
    def process(
        self, function: ProcessJoinFunction[T_co, T2_co, R], output_type: None = None
    ) -> DataStream[R]: ...
    @overload
    def process(
        self, function: ProcessJoinFunction[T_co, T2_co, Any], output_type: TypeInformation | None
    ) -> DataStream[Any]: ...
    def process(
        self,
        function: ProcessJoinFunction[Any, Any, Any],
        output_type: TypeInformation | None = None,
    ) -> DataStream:
        """Call a `ProcessJoinFunction` for each pair, and emit what it yields."""
        if self._bounds_ms is None:
            raise InvalidJobError("process() on an interval join needs between() before it")
        lower, upper = self._bounds_ms
        operator = IntervalJoinOperator(
            as_function("process", function, ProcessJoinFunction),
            (lower + self._excludes_lower, upper - self._excludes_upper),
            (self._left_late_tag, self._right_late_tag),
        )
        return self._left._then("process", "Interval Join", operator, output_type, self._right)
