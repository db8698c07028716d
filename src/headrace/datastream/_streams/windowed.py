"""Streams cut into windows."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, Self, TypeAlias, overload

from headrace._engine.core.arguments import require_instance, require_int
from headrace._engine.core.durations import Duration, Time, to_millis
from headrace._engine.core.functions import (
    AggregateFunction,
    Function,
    KeySelector,
    NullByteKeySelector,
    ReduceFunction,
    as_function,
)
from headrace._engine.core.generics import Generic, K, K_co, R, T, T_co, V, W, W_co
from headrace._engine.core.process_functions import OutputTag
from headrace._engine.core.typeinfo import TypeInformation
from headrace._engine.core.window_functions import (
    AllWindowFunction,
    ProcessAllWindowFunction,
    ProcessWindowFunction,
    WindowFunction,
)
from headrace._engine.operators.aligned_window import AlignedWindowOperator
from headrace._engine.operators.base import Operator
from headrace._engine.operators.window import WindowOperator
from headrace._engine.operators.window_contents import Aggregated, AllRecords, Contents, Reduced
from headrace._engine.windows.assigners import (
    MergingWindowAssigner,
    SlidingEventTimeWindows,
    TumblingEventTimeWindows,
    WindowAssigner,
    is_bundled,
)
from headrace._engine.windows.evictors import Evictor
from headrace._engine.windows.triggers import Trigger
from headrace.datastream._streams.steps import top_n

if TYPE_CHECKING:
    from headrace.datastream._streams.stream import DataStream
    from headrace.datastream.stream_execution_environment import StreamExecutionEnvironment

    _Applied: TypeAlias = WindowFunction[T, R, K, W] | AllWindowFunction[T, R, W]
    _Processed: TypeAlias = ProcessWindowFunction[T, R, K, W] | ProcessAllWindowFunction[T, R, W]
    _Finisher: TypeAlias = _Applied[T, R, K, W] | _Processed[T, R, K, W]


class WindowOptions:
    """These methods say when windows fire, and what they hold at that time."""

    _assigner: WindowAssigner[Any, Any] | None = None
    _trigger: Trigger[Any, Any] | None = None
    _evictor: Evictor[Any, Any] | None = None
    _lateness_ms = 0

    def trigger(self, trigger: Trigger[Any, Any]) -> Self:
        """Let this trigger decide when a window fires, in place of the assigner's default one."""
        require_instance("trigger", trigger, Trigger)
        if isinstance(self._assigner, MergingWindowAssigner) and not trigger.can_merge():
            raise ValueError(
                f"trigger() on windows that merge needs a trigger that can merge, and "
                f"{type(trigger).__name__}.can_merge() is false"
            )
        self._trigger = trigger
        return self

    def evictor(self, evictor: Evictor[Any, Any]) -> Self:
        """Let this evictor remove records from a window each time that it fires.

        The window then has to store all its records. PyFlink does not have this.
        """
        self._evictor = require_instance("evictor", evictor, Evictor)
        return self

    def allowed_lateness(self, time_ms: int | Time | Duration) -> Self:
        """Keep each window for this long after its end, in event time.

        Each late record that comes in that time makes the window fire again. A bare number is in
        milliseconds.
        """
        call = "allowed_lateness"
        millis = time_ms if isinstance(time_ms, int) else to_millis(call, time_ms)
        self._lateness_ms = require_int(call, millis, 0)
        return self

    def _operator(
        self, contents: Contents, function: Function | None, late_tag: OutputTag | None
    ) -> Operator:
        assigner: Any = self._assigner
        fires_once = is_bundled(assigner) and not (self._trigger or self._lateness_ms)
        contents.is_read_again = function is not None and not fires_once
        # A subclass may assign otherwise, so only these two classes take the short way.
        is_aligned = type(assigner) in (TumblingEventTimeWindows, SlidingEventTimeWindows)
        if is_aligned and self._trigger is None and self._evictor is None:
            return AlignedWindowOperator(assigner, contents, function, self._lateness_ms, late_tag)
        return WindowOperator(
            assigner, self._trigger, self._evictor, contents, function, self._lateness_ms, late_tag
        )


class _Windowed(WindowOptions, Generic[T_co, K_co, W_co]):
    _apply_kind: type[Function]
    _process_kind: type[Function]

    def __init__(self, call: str, stream: DataStream, assigner: WindowAssigner[Any, Any]) -> None:
        self._stream = stream
        self._assigner = require_instance(call, assigner, WindowAssigner)
        self._late_tag: OutputTag | None = None

    def get_execution_environment(self) -> StreamExecutionEnvironment:
        """Return the environment of the job that these windows belong to."""
        return self._stream.get_execution_environment()

    def get_input_type(self) -> TypeInformation:
        """Return the declared type of the records that go into the windows."""
        return self._stream.get_type()

    def side_output_late_data(self, output_tag: OutputTag) -> Self:
        """Send records that are too late for all their windows there, instead of dropping them."""
        self._late_tag = require_instance("side_output_late_data", output_tag, OutputTag)
        return self

    @overload
    def reduce(
        self,
        reduce_function: ReduceFunction[T_co] | Callable[[T_co, T_co], Any],
        window_function: None = None,
        output_type: None = None,
    ) -> DataStream[T_co]: ...
    @overload
    def reduce(
        self,
        reduce_function: ReduceFunction[T_co] | Callable[[T_co, T_co], Any],
        window_function: _Finisher[T_co, R, K_co, W_co],
        output_type: None = None,
    ) -> DataStream[R]: ...
    @overload
    def reduce(
        self,
        reduce_function: ReduceFunction[T_co] | Callable[[T_co, T_co], Any],
        window_function: _Finisher[T_co, Any, K_co, W_co] | None = None,
        output_type: TypeInformation | None = None,
    ) -> DataStream[Any]: ...
    def reduce(
        self,
        reduce_function: ReduceFunction | Callable[[Any, Any], Any],
        window_function: Function | None = None,
        output_type: TypeInformation | None = None,
    ) -> DataStream:
        """Combine each window's records into one record of the same type, as they arrive.

        The window stores only the result so far. A `window_function` gets that one result with the
        window, and decides what is emitted.
        """
        contents = Reduced(as_function("reduce", reduce_function, ReduceFunction))
        if window_function is None and output_type is None:
            output_type = self.get_input_type()
        return self._finish("reduce", contents, window_function, output_type)

    @overload
    def aggregate(
        self,
        aggregate_function: AggregateFunction[T_co, Any, R],
        window_function: None = None,
        accumulator_type: TypeInformation | None = None,
        output_type: None = None,
    ) -> DataStream[R]: ...
    @overload
    def aggregate(
        self,
        aggregate_function: AggregateFunction[T_co, Any, V],
        window_function: _Finisher[V, R, K_co, W_co],
        accumulator_type: TypeInformation | None = None,
        output_type: None = None,
    ) -> DataStream[R]: ...
    @overload
    def aggregate(
        self,
        aggregate_function: AggregateFunction[T_co, Any, V],
        window_function: _Finisher[V, Any, K_co, W_co] | None = None,
        accumulator_type: TypeInformation | None = None,
        output_type: TypeInformation | None = None,
    ) -> DataStream[Any]: ...
    def aggregate(
        self,
        aggregate_function: AggregateFunction,
        window_function: Function | None = None,
        accumulator_type: TypeInformation | None = None,
        output_type: TypeInformation | None = None,
    ) -> DataStream:
        """Fold each window's records into an accumulator as they arrive, and emit its result.

        A `window_function` gets that one result with the window, and decides what is emitted. See
        `AggregateFunction` for an example.
        """
        contents = Aggregated(as_function("aggregate", aggregate_function, AggregateFunction))
        stream = self._finish("aggregate", contents, window_function, output_type)
        stream._operator("aggregate").value_type = accumulator_type
        return stream

    @overload
    def top_n(
        self,
        n: int,
        by: KeySelector[T_co, Any] | Callable[[T_co], Any],
        window_function: None = None,
        *,
        ascending: bool = False,
    ) -> DataStream[list[T_co]]: ...
    @overload
    def top_n(
        self,
        n: int,
        by: KeySelector[T_co, Any] | Callable[[T_co], Any],
        window_function: _Finisher[list[T_co], R, K_co, W_co],
        *,
        ascending: bool = False,
    ) -> DataStream[R]: ...
    def top_n(
        self,
        n: int,
        by: KeySelector | Callable[[Any], Any],
        window_function: Function | None = None,
        *,
        ascending: bool = False,
    ) -> DataStream:
        """Emit a list of each window's `n` best records, the best first.

        The best record has the highest `by(record)`, or with `ascending` the lowest. A window keeps
        only `n` records. A `window_function` gets the list as its one result. PyFlink does not have
        this.
        """
        return self._finish("top_n", Aggregated(top_n(n, by, ascending)), window_function, None)

    @overload
    def apply(
        self, window_function: _Applied[T_co, R, K_co, W_co], output_type: None = None
    ) -> DataStream[R]: ...
    @overload
    def apply(
        self, window_function: _Applied[T_co, Any, K_co, W_co], output_type: TypeInformation | None
    ) -> DataStream[Any]: ...
    def apply(
        self, window_function: Function, output_type: TypeInformation | None = None
    ) -> DataStream:
        """Call a `WindowFunction` with all of a window's records, which the window has to store.

        After `window_all`, it takes an `AllWindowFunction`.
        """
        function = as_function("apply", window_function, self._apply_kind)
        return self._finish("apply", AllRecords(), function, output_type)

    @overload
    def process(
        self, process_window_function: _Processed[T_co, R, K_co, W_co], output_type: None = None
    ) -> DataStream[R]: ...
    @overload
    def process(
        self,
        process_window_function: _Processed[T_co, Any, K_co, W_co],
        output_type: TypeInformation | None,
    ) -> DataStream[Any]: ...
    def process(
        self, process_window_function: Function, output_type: TypeInformation | None = None
    ) -> DataStream:
        """Call a `ProcessWindowFunction` with all of a window's records, which it has to store.

        Unlike with `apply`, the function can use state and read the clocks. After `window_all`, it
        takes a `ProcessAllWindowFunction`.
        """
        function = as_function("process", process_window_function, self._process_kind)
        return self._finish("process", AllRecords(), function, output_type)

    def _finish(
        self,
        call: str,
        contents: Contents,
        function: Function | None,
        output_type: TypeInformation | None,
    ) -> DataStream:
        if function is not None:
            require_instance(call, function, self._apply_kind, self._process_kind)
        operator = self._operator(contents, function, self._late_tag)
        return self._stream._then(call, type(self._assigner).__name__, operator, output_type)


class WindowedStream(_Windowed[T_co, K_co, W_co]):
    """Stands for a keyed stream whose records are put into windows, separately for each key.

    `reduce`, `aggregate`, `apply` or `process` turns it back into a stream. For a type checker,
    `WindowedStream[T, K, W]` has records of type `T`, keys of type `K` and windows of type `W`.
    """

    _apply_kind = WindowFunction
    _process_kind = ProcessWindowFunction

    def __init__(self, keyed_stream: DataStream, window_assigner: WindowAssigner[Any, Any]) -> None:
        super().__init__("window", keyed_stream, window_assigner)


class AllWindowedStream(_Windowed[T_co, Any, W_co]):
    """Stands for a stream without keys whose records are put into windows.

    All records share one key, and so they are all handled by one subtask.
    """

    _apply_kind = AllWindowFunction
    _process_kind = ProcessAllWindowFunction

    def __init__(self, data_stream: DataStream, window_assigner: WindowAssigner[Any, Any]) -> None:
        super().__init__("window_all", data_stream.key_by(NullByteKeySelector()), window_assigner)
