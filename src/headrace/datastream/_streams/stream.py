"""A stream of records, and the operators that every stream offers."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from typing import TYPE_CHECKING, Any, NoReturn, Self, TypeGuard, overload

from headrace._engine.core.arguments import require_instance, require_int
from headrace._engine.core.bad_records import BadRecord
from headrace._engine.core.errors import InvalidJobError, UnsupportedError
from headrace._engine.core.functions import (
    FilterFunction,
    FlatMapFunction,
    KeySelector,
    MapFunction,
    Partitioner,
    as_function,
)
from headrace._engine.core.generics import Emitted, K, Loosely, R, T_co, W
from headrace._engine.core.process_functions import KeyedProcessFunction, OutputTag, ProcessFunction
from headrace._engine.core.state import MapStateDescriptor
from headrace._engine.core.stream_operators import OneInputStreamOperator
from headrace._engine.core.typeinfo import TupleTypeInfo, TypeInformation, Types
from headrace._engine.core.watermarks import WatermarkStrategy
from headrace._engine.operators.assigner import WatermarkAssigner
from headrace._engine.operators.custom import CustomOperator
from headrace._engine.operators.mapping import (
    FilterOperator,
    FlatMapOperator,
    MapOperator,
    ProjectOperator,
)
from headrace._engine.operators.process import ProcessOperator
from headrace._engine.operators.source import DEAD_LETTERS, SourceOperator
from headrace._engine.plan.graph import Node, Origin, Partitioning
from headrace._engine.windows.assigners import (
    WindowAssigner,
)
from headrace.datastream._streams.base import UNTYPED
from headrace.datastream._streams.connected import (
    BroadcastConnectedStream,
    BroadcastStream,
    ConnectedStreams,
)
from headrace.datastream._streams.joins import CoGroupedStreams, JoinedStreams
from headrace.datastream._streams.outputs import StreamOutputs
from headrace.datastream._streams.steps import BatchSteps
from headrace.datastream._streams.windowed import AllWindowedStream

if TYPE_CHECKING:
    from headrace.datastream._streams.keyed import KeyedStream
    from headrace.datastream.stream_execution_environment import StreamExecutionEnvironment

_UNCHANGED = as_function("map", lambda record: record, MapFunction)


class DataStream(StreamOutputs[T_co], BatchSteps[T_co]):
    """Stands for a sequence of records, which may be endless.

    Each method adds an operator to the job, and returns the stream of that operator's results.
    Nothing runs until the job is executed.

    Any picklable value can be a record. If you give an operator an `output_type`, its results are
    converted to that type, and a result that does not fit fails the job.

    `DataStream[Order]` tells a type checker what the records are, and has no effect on the job.

    Examples:
        >>> words = env.from_collection(["to be", "or not to be"]).flat_map(str.split)
        >>> counts = words.map(lambda word: (word, 1)).key_by(lambda pair: pair[0]).sum(1)
        >>> dict(counts.execute_and_collect())
        {'to': 2, 'be': 2, 'or': 1, 'not': 1}
    """

    def __init__(
        self,
        environment: StreamExecutionEnvironment,
        origins: tuple[Origin, ...],
        record_type: TypeInformation,
        node: Node | None = None,
    ) -> None:
        self._environment = environment
        self._origins = origins
        self._type = record_type
        self._node = node

    # Operators

    @overload
    def map(
        self, func: MapFunction[T_co, R] | Callable[[T_co], Loosely[R]], output_type: None = None
    ) -> DataStream[R]: ...
    @overload
    def map(
        self,
        func: MapFunction[T_co, Any] | Callable[[T_co], Any],
        output_type: TypeInformation | None,
    ) -> DataStream[Any]: ...
    def map(
        self, func: MapFunction | Callable[[Any], Any], output_type: TypeInformation | None = None
    ) -> DataStream:
        """Replace each record with what `func` returns for it.

        `func` is a plain function, or a `MapFunction` if it needs to be set up or to keep state.

        Examples:
            >>> numbers = env.from_collection([1, 2, 3])
            >>> list(numbers.map(lambda n: n * 10).execute_and_collect())
            [10, 20, 30]
        """
        function = as_function("map", func, MapFunction)
        return self._then("map", "Map", MapOperator(function, "map"), output_type)

    @overload
    def flat_map(
        self,
        func: FlatMapFunction[T_co, R] | Callable[[T_co], Emitted[Loosely[R]]],
        output_type: None = None,
    ) -> DataStream[R]: ...
    @overload
    def flat_map(
        self,
        func: FlatMapFunction[T_co, Any] | Callable[[T_co], Emitted[Any]],
        output_type: TypeInformation | None,
    ) -> DataStream[Any]: ...
    def flat_map(
        self,
        func: FlatMapFunction | Callable[[Any], Any],
        output_type: TypeInformation | None = None,
    ) -> DataStream:
        """Replace each record with all that `func` yields or returns for it, which may be nothing.

        Examples:
            >>> lines = env.from_collection(["a b", "", "c"])
            >>> list(lines.flat_map(lambda line: line.split()).execute_and_collect())
            ['a', 'b', 'c']
        """
        function = as_function("flat_map", func, FlatMapFunction)
        return self._then("flat_map", "FlatMap", FlatMapOperator(function, "flat_map"), output_type)

    # mypy reports a mistake in a lambda against the first form, so that must not be the TypeGuard.
    @overload
    def filter(self, func: Callable[[T_co], NoReturn]) -> DataStream[T_co]: ...
    @overload
    def filter(self, func: Callable[[T_co], TypeGuard[R]]) -> DataStream[R]: ...
    @overload
    def filter(self, func: FilterFunction[T_co] | Callable[[T_co], object]) -> DataStream[T_co]: ...
    def filter(self, func: FilterFunction | Callable[[Any], Any]) -> DataStream:
        """Keep only the records for which `func` returns a true value.

        Examples:
            >>> list(env.from_collection(range(5)).filter(lambda n: n % 2).execute_and_collect())
            [1, 3]
        """
        function = as_function("filter", func, FilterFunction)
        return self._then_alike("Filter", FilterOperator(function, "filter"), self._is_keyed)

    @overload
    def process(
        self, func: ProcessFunction[T_co, R], output_type: None = None
    ) -> DataStream[R]: ...
    @overload
    def process(
        self, func: ProcessFunction[T_co, Any], output_type: TypeInformation | None
    ) -> DataStream[Any]: ...
    def process(
        self, func: ProcessFunction, output_type: TypeInformation | None = None
    ) -> DataStream:
        """Apply a `ProcessFunction`, which can read timestamps and write to side outputs.

        For state and timers, call `key_by` first.
        """
        if isinstance(func, KeyedProcessFunction):
            raise TypeError("process() with a KeyedProcessFunction needs key_by() first")
        function = as_function("process", func, ProcessFunction)
        return self._then(
            "process", "Process", ProcessOperator(function, "process_element"), output_type
        )

    def transform(
        self,
        operator_name: str,
        output_type: TypeInformation | None,
        operator: OneInputStreamOperator,
    ) -> DataStream:
        """Add a `OneInputStreamOperator` of your own to the job. PyFlink does not have this."""
        require_instance("transform", operator_name, str)
        custom = CustomOperator(require_instance("transform", operator, OneInputStreamOperator))
        return self._then("transform", operator_name, custom, output_type)

    def project(self, *field_indexes: int) -> DataStream:
        """Keep these fields of each tuple, in this order. The stream must have a `Types.TUPLE`."""
        if not isinstance(self._type, TupleTypeInfo):
            raise TypeError(f"project() needs a stream of Types.TUPLE, not of {self._type}")
        if not field_indexes:
            raise ValueError("project() needs at least one field")
        types = self._type.get_field_types()
        kept = [types[require_int("project", each, 0, len(types) - 1)] for each in field_indexes]
        node = Node(ProjectOperator(field_indexes), "Projection", [self._origins])
        return self._environment._add(node, Types.TUPLE(kept))

    def assign_timestamps_and_watermarks(
        self, watermark_strategy: WatermarkStrategy[T_co]
    ) -> DataStream[T_co]:
        """Give each record its event time, and make the watermarks that close event-time windows.

        Prefer to pass the strategy to `from_source`, which keeps a watermark for each split. See
        `WatermarkStrategy` for an example.
        """
        require_instance("assign_timestamps_and_watermarks", watermark_strategy, WatermarkStrategy)
        assigner = WatermarkAssigner(watermark_strategy)
        stream = self._then_alike("Timestamps/Watermarks", assigner, keyed=False)
        stream._origins[0].node.parallelism_of = self._origins[0].node
        return stream

    def get_side_output(self, output_tag: OutputTag[R]) -> DataStream[R]:
        """Return the records that this operator sends to the side output `output_tag`.

        A function sends one with `yield output_tag, value`. A window sends late records there if
        you call its `side_output_late_data`.

        Examples:
            >>> odd = OutputTag("odd")
            >>> class Split(ProcessFunction):
            ...     def process_element(self, n, ctx):
            ...         yield (odd, n) if n % 2 else n
            >>> evens = env.from_collection([1, 2, 3]).process(Split())
            >>> list(evens.get_side_output(odd).execute_and_collect())
            [1, 3]
        """
        require_instance("get_side_output", output_tag, OutputTag)
        origin = Origin(self._operator("get_side_output"), output_tag)
        return _MappedOnDemand(self._environment, (origin,), output_tag.type_info)

    def skip_bad_records(self) -> Self:
        """Count and skip the input that this source cannot decode, instead of failing the job.

        Call it directly after `from_source`. PyFlink does not have this.
        """
        self._source("skip_bad_records").skips_bad_records = True
        return self

    def get_bad_records(self) -> DataStream[BadRecord]:
        """Return a `BadRecord` for each piece of input that this source cannot decode.

        Call it directly after `from_source`. PyFlink does not have this.
        """
        self._source("get_bad_records").has_dead_letters = True
        return self.get_side_output(DEAD_LETTERS)

    def _source(self, call: str) -> SourceOperator:
        if not (self._node and isinstance(self._node.operator, SourceOperator)):
            raise InvalidJobError(
                f"{call}() belongs right after from_source(), since it is about decoding: an "
                "error in a function is never skipped"
            )
        return self._node.operator

    def window_all(self, window_assigner: WindowAssigner[Any, W]) -> AllWindowedStream[T_co, W]:
        """Put all records into windows, without keys. The windows run in a single subtask."""
        return AllWindowedStream(self, window_assigner)

    def cache(self) -> NoReturn:
        """Raise `UnsupportedError`. To reuse a result, write it to files and read those."""
        raise UnsupportedError("cache() is not supported: write the stream to files and read those")

    # Partitioning

    def key_by(
        self,
        key_selector: KeySelector[T_co, K] | Callable[[T_co], K],
        key_type: TypeInformation | None = None,
    ) -> KeyedStream[T_co, K]:
        """Partition the stream, so that all records with equal keys go to the same subtask.

        The next operator then has separate state, timers and windows for each key. The selector
        must always give the same key for the same record.

        Examples:
            >>> sales = env.from_collection([("tea", 2), ("jam", 5), ("tea", 1)])
            >>> list(sales.key_by(lambda sale: sale[0]).sum(1).execute_and_collect())
            [('tea', 2), ('jam', 5), ('tea', 3)]
        """
        from headrace.datastream._streams.keyed import KeyedStream  # a subclass of this one

        selector = as_function("key_by", key_selector, KeySelector)
        if key_type is not None:
            require_instance("key_by", key_type, TypeInformation)
        origins = self._dealt(Partitioning.HASH, selector)._origins
        typed = tuple(replace(origin, key_type=key_type) for origin in origins)
        return KeyedStream(self._environment, typed, self._type)

    def shuffle(self) -> DataStream[T_co]:
        """Send each record to a subtask of the next operator that is chosen at random."""
        return self._repartitioned("shuffle", Partitioning.SHUFFLE)

    def rebalance(self) -> DataStream[T_co]:
        """Send records to the next operator's subtasks in turn, which evens out their load."""
        return self._repartitioned("rebalance", Partitioning.REBALANCE)

    def rescale(self) -> DataStream[T_co]:
        """Send each subtask's records in turn to its own share of the next operator's subtasks."""
        return self._repartitioned("rescale", Partitioning.RESCALE)

    def forward(self) -> DataStream[T_co]:
        """Send each record to the next operator's subtask that has the same number as this one."""
        return self._repartitioned("forward", Partitioning.FORWARD)

    def global_(self) -> DataStream[T_co]:
        """Send every record to the next operator's first subtask. PyFlink does not have this."""
        return self._repartitioned("global_", Partitioning.GLOBAL)

    def partition_custom(
        self,
        partitioner: Partitioner | Callable[[Any, int], int],
        key_selector: KeySelector[T_co, Any] | Callable[[T_co], Any],
    ) -> DataStream[T_co]:
        """Send each record to the subtask that `partitioner(key, number_of_subtasks)` returns.

        The result is not a keyed stream, so it has no keyed state.
        """
        call = "partition_custom"
        self._require_unkeyed(call)
        selector = as_function(call, key_selector, KeySelector)
        dealt = self._dealt(
            Partitioning.CUSTOM, selector, as_function(call, partitioner, Partitioner)
        )
        return _MappedOnDemand(self._environment, dealt._origins, self._type)

    @overload
    def broadcast(self) -> DataStream[T_co]: ...
    @overload
    def broadcast(
        self,
        broadcast_state_descriptor: MapStateDescriptor,
        *other_broadcast_state_descriptors: MapStateDescriptor,
    ) -> BroadcastStream[T_co]: ...
    def broadcast(
        self,
        broadcast_state_descriptor: MapStateDescriptor | None = None,
        *other_broadcast_state_descriptors: MapStateDescriptor,
    ) -> DataStream | BroadcastStream:
        """Send every record to every subtask of the next operator.

        With state descriptors, it returns a `BroadcastStream` to pass to another stream's
        `connect`. That is the way to share rules or settings with all subtasks.
        """
        stream = self._repartitioned("broadcast", Partitioning.BROADCAST)
        if broadcast_state_descriptor is None:
            return stream
        descriptors = [broadcast_state_descriptor, *other_broadcast_state_descriptors]
        return BroadcastStream(stream, descriptors)

    # Several streams

    @overload
    def union(self, stream: DataStream[R], /) -> DataStream[T_co | R]: ...
    @overload
    def union(self, *streams: DataStream[T_co]) -> DataStream[T_co]: ...
    @overload
    def union(self, *streams: DataStream[Any]) -> DataStream[Any]: ...
    def union(self, *streams: DataStream) -> DataStream:
        """Merge these streams with this one. If they have declared types, those must be equal.

        Records of different streams come in no fixed order.

        Examples:
            >>> both = env.from_collection([1, 3]).union(env.from_collection([2]))
            >>> sorted(both.execute_and_collect())
            [1, 2, 3]
        """
        members = [self, *(self._partner("union", stream) for stream in streams)]
        declared = [stream._type for stream in members if stream._type != UNTYPED]
        if other := next((each for each in declared if each != declared[0]), None):
            raise TypeError(f"union() needs streams of one type, not {declared[0]} and {other}")
        origins = tuple(origin for stream in members for origin in stream._origins)
        record_type = self._type if len(declared) == len(members) else UNTYPED
        return DataStream(self._environment, origins, record_type)

    @overload
    def connect(self, ds: DataStream[R]) -> ConnectedStreams[T_co, R]: ...
    @overload
    def connect(self, ds: BroadcastStream[R]) -> BroadcastConnectedStream[T_co, R]: ...
    def connect(
        self, ds: DataStream | BroadcastStream
    ) -> ConnectedStreams | BroadcastConnectedStream:
        """Pair this stream with another, so that one function handles the records of both.

        Unlike with `union`, the streams may have different types, and the function has a method for
        each.
        """
        if isinstance(ds, BroadcastStream):
            self._partner("connect", ds.input_stream)
            return BroadcastConnectedStream(self, ds, ds.broadcast_state_descriptors)
        return ConnectedStreams(self, self._partner("connect", ds))

    def join(self, other: DataStream[R]) -> JoinedStreams[T_co, R]:
        """Pair the records of two streams that have the same key and fall in the same window.

        See `JoinedStreams` for an example. PyFlink does not have this.
        """
        return JoinedStreams(self, self._partner("join", other))

    def co_group(self, other: DataStream[R]) -> CoGroupedStreams[T_co, R]:
        """Hand a function all records that two streams have for one key and window.

        Unlike `join`, it also sees records that have no partner. PyFlink does not have this.
        """
        return CoGroupedStreams(self, self._partner("co_group", other))

    def _dealt(
        self,
        partitioning: Partitioning,
        selector: KeySelector | None = None,
        partitioner: Partitioner | None = None,
    ) -> DataStream:
        origins = tuple(
            replace(each, partitioning=partitioning, key_selector=selector, partitioner=partitioner)
            for each in self._origins
        )
        return DataStream(self._environment, origins, self._type)

    def _repartitioned(self, call: str, partitioning: Partitioning) -> DataStream:
        self._require_unkeyed(call)
        return self._dealt(partitioning)

    def _require_unkeyed(self, call: str) -> None:
        if self._is_keyed:
            raise InvalidJobError(f"{call}() would undo the key_by() just before it: keep one")

    def _partner(self, call: str, other: DataStream) -> DataStream:
        if require_instance(call, other, DataStream)._environment is not self._environment:
            raise InvalidJobError(f"{call}() needs streams of one environment")
        return other


class _MappedOnDemand(DataStream):
    """PyFlink ends this stream with a map, which scripts name and tune. It is added if they do."""

    def _operator(self, call: str) -> Node:
        if self._node is None:
            mapped = self._then_alike("Map", MapOperator(_UNCHANGED, "map"), keyed=False)
            self._origins, self._node = mapped._origins, mapped._node
        return super()._operator(call)
