"""A stream whose records are partitioned by key."""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, overload

from headrace._engine.core.arguments import require_instance, require_int
from headrace._engine.core.functions import (
    ReduceFunction,
    as_function,
)
from headrace._engine.core.generics import Generic, K_co, R, T_co, W
from headrace._engine.core.process_functions import KeyedProcessFunction, ProcessFunction
from headrace._engine.core.typeinfo import RowTypeInfo, TupleTypeInfo, TypeInformation
from headrace._engine.core.windows import CountWindow
from headrace._engine.operators.process import ProcessOperator
from headrace._engine.operators.reduce import FieldReduction, RecordChoice, ReduceOperator
from headrace._engine.windows.assigners import (
    CountSlidingWindowAssigner,
    CountTumblingWindowAssigner,
    WindowAssigner,
)
from headrace.datastream._streams.joins import IntervalJoin
from headrace.datastream._streams.steps import KeyedSteps
from headrace.datastream._streams.stream import DataStream
from headrace.datastream._streams.windowed import WindowedStream

if TYPE_CHECKING:
    pass


class KeyedStream(DataStream[T_co], KeyedSteps[T_co], Generic[T_co, K_co]):
    """Stands for a stream that `key_by` has partitioned.

    Its next operator has separate state and timers for each key. For a type checker,
    `KeyedStream[T, K]` has records of type `T` and keys of type `K`.
    """

    _is_keyed = True

    @overload
    def process(
        self,
        func: KeyedProcessFunction[K_co, T_co, R] | ProcessFunction[T_co, R],
        output_type: None = None,
    ) -> DataStream[R]: ...
    @overload
    def process(
        self,
        func: KeyedProcessFunction[K_co, T_co, Any] | ProcessFunction[T_co, Any],
        output_type: TypeInformation | None,
    ) -> DataStream[Any]: ...
    def process(
        self,
        func: KeyedProcessFunction | ProcessFunction,
        output_type: TypeInformation | None = None,
    ) -> DataStream:
        """Apply a `KeyedProcessFunction`, which has state and timers for each key.

        See `KeyedProcessFunction` for an example.
        """
        is_unkeyed = isinstance(func, ProcessFunction)
        as_function("process", func, ProcessFunction if is_unkeyed else KeyedProcessFunction)
        return self._then(
            "process", "KeyedProcess", ProcessOperator(func, "process_element"), output_type
        )

    def reduce(self, func: ReduceFunction[T_co] | Callable[[T_co, T_co], Any]) -> DataStream[T_co]:
        """Combine each record with its key's result so far, and emit the new result.

        A key's first record is emitted as it is. In BATCH mode, only each key's last result is
        emitted.

        Examples:
            >>> words = env.from_collection(["ant", "bee", "ape"]).key_by(lambda word: word[0])
            >>> list(words.reduce(lambda a, b: f"{a}+{b}").execute_and_collect())
            ['ant', 'bee', 'ant+ape']
        """
        function = as_function("reduce", func, ReduceFunction)
        reduced = self._then("reduce", "Reduce", ReduceOperator(function), self._type)
        reduced._operator("reduce").value_type = self._type
        return reduced

    def sum(self, position_to_sum: int | str = 0) -> DataStream[T_co]:
        """Emit each key's running total of one field, which is given by its position or its name.

        The other fields keep the values of the key's first record.
        """
        return self.reduce(FieldReduction(self._field("sum", position_to_sum), operator.add))

    def min(self, position_to_min: int | str = 0) -> DataStream[T_co]:
        """Emit the lowest value that one field has had so far for the key.

        The other fields keep the values of the key's first record. `min_by` keeps the whole record.
        """
        return self.reduce(FieldReduction(self._field("min", position_to_min), min))

    def max(self, position_to_max: int | str = 0) -> DataStream[T_co]:
        """Emit the highest value that one field has had so far for the key.

        The other fields keep the values of the key's first record. `max_by` keeps the whole record.
        """
        return self.reduce(FieldReduction(self._field("max", position_to_max), max))

    def min_by(self, position_to_min_by: int | str = 0) -> DataStream[T_co]:
        """Emit the key's record with the lowest value of a field so far. The first wins a tie."""
        return self.reduce(RecordChoice(self._field("min_by", position_to_min_by), operator.lt))

    def max_by(self, position_to_max_by: int | str = 0) -> DataStream[T_co]:
        """Emit the key's record with the highest value of a field so far. The first wins a tie."""
        return self.reduce(RecordChoice(self._field("max_by", position_to_max_by), operator.gt))

    def window(self, window_assigner: WindowAssigner[Any, W]) -> WindowedStream[T_co, K_co, W]:
        """Put each key's records into windows. Follow it with `reduce`, `aggregate` or `process`.

        An event-time window needs timestamps, and fires when the watermark passes its end.

        Examples:
            >>> clicks = env.from_collection([("ann", 1, 200), ("ann", 1, 700), ("ann", 1, 1500)])
            >>> times = WatermarkStrategy.for_monotonous_timestamps().with_timestamp_assigner(
            ...     lambda click, _: click[2]
            ... )
            >>> per_second = (
            ...     clicks.assign_timestamps_and_watermarks(times)
            ...     .key_by(lambda click: click[0])
            ...     .window(TumblingEventTimeWindows.of(Time.seconds(1)))
            ...     .reduce(lambda a, b: (a[0], a[1] + b[1], b[2]))
            ... )
            >>> list(per_second.execute_and_collect())
            [('ann', 2, 700), ('ann', 1, 1500)]
        """
        return WindowedStream(self, window_assigner)

    def count_window(self, size: int, slide: int = 0) -> WindowedStream[T_co, K_co, CountWindow]:
        """Put each key's records into windows of `size` records. Only a full window fires.

        With `slide`, a new window starts every `slide` records.

        Examples:
            >>> pairs = env.from_collection([1, 2, 3, 4, 5]).key_by(lambda n: 0).count_window(2)
            >>> list(pairs.reduce(lambda a, b: a + b).execute_and_collect())
            [3, 7]
        """
        require_int("count_window", size, 1)
        if require_int("count_window", slide, 0):
            return self.window(CountSlidingWindowAssigner(size, slide))
        return self.window(CountTumblingWindowAssigner(size))

    def interval_join(self, other: KeyedStream[R, Any]) -> IntervalJoin[T_co, R]:
        """Pair the records of two streams that have the same key and are close in event time.

        Follow it with `between` and `process`. PyFlink does not have this.
        """
        require_instance("interval_join", other, KeyedStream)
        return IntervalJoin(self, self._partner("interval_join", other))

    def _field(self, call: str, field: int | str) -> int | str:
        require_instance(call, field, int, str)
        if isinstance(self._type, (RowTypeInfo, TupleTypeInfo)):
            count = len(self._type.get_field_types())
            names = self._type.get_field_names() if isinstance(self._type, RowTypeInfo) else []
            if field in names:
                return names.index(str(field))
            if field not in range(-count, count):
                raise ValueError(f"{call}() finds no field {field!r} in {self._type}")
        return field
