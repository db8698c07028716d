"""Plain and keyed streams."""

from __future__ import annotations

import operator
from collections.abc import Callable
from dataclasses import replace
from itertools import islice
from typing import TYPE_CHECKING, Any, NoReturn, Self, overload

from headrace._engine.core.arguments import describe, require_instance, require_int
from headrace._engine.core.errors import InvalidJobError, UnsupportedError
from headrace._engine.core.functions import (
    FilterFunction,
    FlatMapFunction,
    KeySelector,
    MapFunction,
    Partitioner,
    ReduceFunction,
    as_function,
)
from headrace._engine.core.io_functions import SinkFunction
from headrace._engine.core.process_functions import KeyedProcessFunction, OutputTag, ProcessFunction
from headrace._engine.core.sinks import Sink
from headrace._engine.core.state import MapStateDescriptor
from headrace._engine.core.stream_operators import OneInputStreamOperator
from headrace._engine.core.typeinfo import RowTypeInfo, TupleTypeInfo, TypeInformation, Types
from headrace._engine.core.watermarks import WatermarkStrategy
from headrace._engine.operators.assigner import WatermarkAssigner
from headrace._engine.operators.base import Operator
from headrace._engine.operators.client_sinks import CollectSink, PrintSink
from headrace._engine.operators.custom import CustomOperator
from headrace._engine.operators.mapping import (
    FilterOperator,
    FlatMapOperator,
    MapOperator,
    ProjectOperator,
)
from headrace._engine.operators.process import ProcessOperator
from headrace._engine.operators.reduce import FieldReduction, RecordChoice, ReduceOperator
from headrace._engine.operators.sink import SinkOperator
from headrace._engine.operators.sink_function import SinkFunctionOperator
from headrace._engine.operators.source import DEAD_LETTERS, SourceOperator
from headrace._engine.plan.graph import Node, Origin, Partitioning
from headrace._engine.state.key_groups import MAX_KEY_GROUPS
from headrace._engine.windows.assigners import (
    CountSlidingWindowAssigner,
    CountTumblingWindowAssigner,
    WindowAssigner,
)
from headrace.common.execution_config import ExecutionConfig
from headrace.datastream._streams.connected import (
    BroadcastConnectedStream,
    BroadcastStream,
    ConnectedStreams,
)
from headrace.datastream._streams.joins import CoGroupedStreams, IntervalJoin, JoinedStreams
from headrace.datastream._streams.operator_settings import DataStreamSink, OperatorSettings
from headrace.datastream._streams.results import CloseableIterator
from headrace.datastream._streams.steps import BatchSteps, KeyedSteps
from headrace.datastream._streams.windowed import AllWindowedStream, WindowedStream

if TYPE_CHECKING:
    from headrace.datastream.stream_execution_environment import StreamExecutionEnvironment

UNTYPED = Types.PICKLED_BYTE_ARRAY()
_OneArgument = Callable[[Any], Any]
_UNCHANGED = as_function("map", lambda record: record, MapFunction)


class DataStream(OperatorSettings, BatchSteps):
    """Records of one kind. Each call adds an operator to the job and returns its results.

    An `output_type` converts the results; without one, any picklable value flows.
    """

    _is_keyed = False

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

    def _repr_html_(self) -> str:
        """What a notebook shows: the operators that lead to this stream."""
        from headrace._engine.plan.drawing import as_svg

        return as_svg([origin.node for origin in self._origins])

    def get_name(self) -> str:
        return (self._node or self._origins[0].node).name

    def get_type(self) -> TypeInformation:
        return self._type

    def get_execution_environment(self) -> StreamExecutionEnvironment:
        return self._environment

    def get_execution_config(self) -> ExecutionConfig:
        return self._environment.get_config()

    def set_max_parallelism(self, max_parallelism: int) -> Self:
        """Set the operator's number of key groups."""
        call = "set_max_parallelism"
        self._operator(call).max_parallelism = require_int(call, max_parallelism, 1, MAX_KEY_GROUPS)
        return self

    def force_non_parallel(self) -> Self:
        node = self._operator("force_non_parallel")
        node.parallelism, node.non_parallel = 1, True
        return self

    def start_new_chain(self) -> Self:
        self._operator("start_new_chain").starts_chain = True
        return self

    def set_buffer_timeout(self, timeout_millis: int) -> Self:
        """No effect: a record never waits more than a few milliseconds for its batch."""
        require_int("set_buffer_timeout", timeout_millis, -1)
        return self

    # Operators

    def map(
        self, func: MapFunction | _OneArgument, output_type: TypeInformation | None = None
    ) -> DataStream:
        function = as_function("map", func, MapFunction)
        return self._then("map", "Map", MapOperator(function, "map"), output_type)

    def flat_map(
        self, func: FlatMapFunction | _OneArgument, output_type: TypeInformation | None = None
    ) -> DataStream:
        function = as_function("flat_map", func, FlatMapFunction)
        return self._then("flat_map", "FlatMap", FlatMapOperator(function, "flat_map"), output_type)

    def filter(self, func: FilterFunction | _OneArgument) -> DataStream:
        function = as_function("filter", func, FilterFunction)
        return self._then_alike("Filter", FilterOperator(function, "filter"), self._is_keyed)

    def process(
        self, func: ProcessFunction, output_type: TypeInformation | None = None
    ) -> DataStream:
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
        """Run an operator of your own. Not in PyFlink."""
        require_instance("transform", operator_name, str)
        custom = CustomOperator(require_instance("transform", operator, OneInputStreamOperator))
        return self._then("transform", operator_name, custom, output_type)

    def project(self, *field_indexes: int) -> DataStream:
        """Keep these fields of each tuple, in this order."""
        if not isinstance(self._type, TupleTypeInfo):
            raise TypeError(f"project() needs a stream of Types.TUPLE, not of {self._type}")
        if not field_indexes:
            raise ValueError("project() needs at least one field")
        types = self._type.get_field_types()
        kept = [types[require_int("project", each, 0, len(types) - 1)] for each in field_indexes]
        node = Node(ProjectOperator(field_indexes), "Projection", [self._origins])
        return self._environment._add(node, Types.TUPLE(kept))

    def assign_timestamps_and_watermarks(self, watermark_strategy: WatermarkStrategy) -> DataStream:
        require_instance("assign_timestamps_and_watermarks", watermark_strategy, WatermarkStrategy)
        assigner = WatermarkAssigner(watermark_strategy)
        stream = self._then_alike("Timestamps/Watermarks", assigner, keyed=False)
        stream._origins[0].node.parallelism_of = self._origins[0].node
        return stream

    def get_side_output(self, output_tag: OutputTag) -> DataStream:
        """What the operator emits as `yield output_tag, value`, or sends there as late."""
        require_instance("get_side_output", output_tag, OutputTag)
        origin = Origin(self._operator("get_side_output"), output_tag)
        return _MappedOnDemand(self._environment, (origin,), output_tag.type_info)

    def skip_bad_records(self) -> Self:
        """Count what this source cannot decode, and go on without it. Not in PyFlink."""
        self._source("skip_bad_records").skips_bad_records = True
        return self

    def get_bad_records(self) -> DataStream:
        """A stream of `BadRecord`s: what this source cannot decode. Not in PyFlink."""
        self._source("get_bad_records").has_dead_letters = True
        return self.get_side_output(DEAD_LETTERS)

    def _source(self, call: str) -> SourceOperator:
        if not (self._node and isinstance(self._node.operator, SourceOperator)):
            raise InvalidJobError(
                f"{call}() belongs right after from_source(), since it is about decoding: an "
                "error in a function is never skipped"
            )
        return self._node.operator

    def window_all(self, window_assigner: WindowAssigner[Any, Any]) -> AllWindowedStream:
        """Windows over the whole stream, in one subtask."""
        return AllWindowedStream(self, window_assigner)

    def cache(self) -> NoReturn:
        raise UnsupportedError("cache() is not supported: write the stream to files and read those")

    # Partitioning

    def key_by(
        self, key_selector: KeySelector | _OneArgument, key_type: TypeInformation | None = None
    ) -> KeyedStream:
        """Send records with equal keys to one subtask, which keeps each key's state and timers."""
        selector = as_function("key_by", key_selector, KeySelector)
        if key_type is not None:
            require_instance("key_by", key_type, TypeInformation)
        origins = self._dealt(Partitioning.HASH, selector)._origins
        typed = tuple(replace(origin, key_type=key_type) for origin in origins)
        return KeyedStream(self._environment, typed, self._type)

    def shuffle(self) -> DataStream:
        """Deal records out at random."""
        return self._repartitioned("shuffle", Partitioning.SHUFFLE)

    def rebalance(self) -> DataStream:
        """Deal records out in turn."""
        return self._repartitioned("rebalance", Partitioning.REBALANCE)

    def rescale(self) -> DataStream:
        """Deal each subtask's records out in turn, among its own share of the next subtasks."""
        return self._repartitioned("rescale", Partitioning.RESCALE)

    def forward(self) -> DataStream:
        """Keep each record in the subtask of the same number."""
        return self._repartitioned("forward", Partitioning.FORWARD)

    def global_(self) -> DataStream:
        """Send every record to the first subtask. Java's `global`; not in PyFlink."""
        return self._repartitioned("global_", Partitioning.GLOBAL)

    def partition_custom(
        self,
        partitioner: Partitioner | Callable[[Any, int], int],
        key_selector: KeySelector | _OneArgument,
    ) -> DataStream:
        call = "partition_custom"
        self._require_unkeyed(call)
        selector = as_function(call, key_selector, KeySelector)
        dealt = self._dealt(
            Partitioning.CUSTOM, selector, as_function(call, partitioner, Partitioner)
        )
        return _MappedOnDemand(self._environment, dealt._origins, self._type)

    @overload
    def broadcast(self) -> DataStream: ...
    @overload
    def broadcast(
        self,
        broadcast_state_descriptor: MapStateDescriptor,
        *other_broadcast_state_descriptors: MapStateDescriptor,
    ) -> BroadcastStream: ...
    def broadcast(
        self,
        broadcast_state_descriptor: MapStateDescriptor | None = None,
        *other_broadcast_state_descriptors: MapStateDescriptor,
    ) -> DataStream | BroadcastStream:
        """Send every record to every subtask. With descriptors, the result is for `connect`."""
        stream = self._repartitioned("broadcast", Partitioning.BROADCAST)
        if broadcast_state_descriptor is None:
            return stream
        descriptors = [broadcast_state_descriptor, *other_broadcast_state_descriptors]
        return BroadcastStream(stream, descriptors)

    # Several streams

    def union(self, *streams: DataStream) -> DataStream:
        """The records of all these streams. Declared types must agree."""
        members = [self, *(self._partner("union", stream) for stream in streams)]
        declared = [stream._type for stream in members if stream._type != UNTYPED]
        if other := next((each for each in declared if each != declared[0]), None):
            raise TypeError(f"union() needs streams of one type, not {declared[0]} and {other}")
        origins = tuple(origin for stream in members for origin in stream._origins)
        record_type = self._type if len(declared) == len(members) else UNTYPED
        return DataStream(self._environment, origins, record_type)

    @overload
    def connect(self, ds: DataStream) -> ConnectedStreams: ...
    @overload
    def connect(self, ds: BroadcastStream) -> BroadcastConnectedStream: ...
    def connect(
        self, ds: DataStream | BroadcastStream
    ) -> ConnectedStreams | BroadcastConnectedStream:
        """Pair with a stream of another kind, for one function with a method for each."""
        if isinstance(ds, BroadcastStream):
            self._partner("connect", ds.input_stream)
            return BroadcastConnectedStream(self, ds, ds.broadcast_state_descriptors)
        return ConnectedStreams(self, self._partner("connect", ds))

    def join(self, other: DataStream) -> JoinedStreams:
        """Pair records that share a key and a window. Not in PyFlink."""
        return JoinedStreams(self, self._partner("join", other))

    def co_group(self, other: DataStream) -> CoGroupedStreams:
        """See all that two streams hold for a key and a window. Not in PyFlink."""
        return CoGroupedStreams(self, self._partner("co_group", other))

    # Sinks

    def sink_to(self, sink: Sink) -> DataStreamSink:
        return self._end_in(type(sink).__name__, require_instance("sink_to", sink, Sink))

    def add_sink(self, sink_func: SinkFunction | Sink) -> DataStreamSink:
        """End in a function. On a keyed stream it has keyed state."""
        if isinstance(sink_func, Sink):
            return self.sink_to(sink_func)
        function = as_function("add_sink", sink_func, SinkFunction)
        sink = SinkFunctionOperator(function, self._type)
        ended = self._then_alike(type(function).__name__, sink, self._is_keyed)
        return DataStreamSink(ended._operator("add_sink"))

    def print(self, sink_identifier: str | None = None) -> DataStreamSink:
        """Write each record as a line of standard output. A restore may repeat lines."""
        if sink_identifier is not None:
            require_instance("print", sink_identifier, str)
        return self._end_in("Print to Std. Out", PrintSink(sink_identifier))

    @overload
    def execute_and_collect(
        self, job_execution_name: str | None = None, limit: None = None
    ) -> CloseableIterator: ...
    @overload
    def execute_and_collect(
        self, job_execution_name: str | None = None, *, limit: int
    ) -> list[Any]: ...
    @overload
    def execute_and_collect(self, job_execution_name: str | None, limit: int) -> list[Any]: ...
    def execute_and_collect(
        self, job_execution_name: str | None = None, limit: int | None = None
    ) -> CloseableIterator | list[Any]:
        """Start the job, and iterate over this stream; or list `limit` records and cancel it."""
        if limit is not None:
            require_int("execute_and_collect", limit, 1)
        sink = self._end_in("Collect", CollectSink())
        sink._operator("execute_and_collect").parallelism_of = self._origins[0].node
        job = self._environment._new_job("execute_and_collect", job_execution_name)
        job.start()
        if limit is None:
            return CloseableIterator(job)
        with CloseableIterator(job) as results:
            return list(islice(results, limit))

    def _then(
        self,
        call: str,
        name: str,
        engine_operator: Operator,
        output_type: TypeInformation | None,
        *others: DataStream,
    ) -> DataStream:
        """An operator on this stream, and on `others` as further inputs."""
        if isinstance(output_type, list):  # PyFlink's short form of a row's type
            output_type = Types.ROW(
                [require_instance(call, t, TypeInformation) for t in output_type]
            )
        if output_type is not None and not isinstance(output_type, TypeInformation):
            raise TypeError(
                f"{call}() needs an output_type such as Types.STRING(), not {describe(output_type)}"
            )
        inputs = [stream._origins for stream in (self, *others)]
        node = Node(engine_operator, name, inputs, output_type, self._is_keyed)
        return self._environment._add(node, output_type or UNTYPED)

    def _then_alike(self, name: str, engine_operator: Operator, keyed: bool) -> DataStream:
        """An operator that hands on records as they came."""
        node = Node(engine_operator, name, [self._origins], keyed=keyed)
        return self._environment._add(node, self._type)

    def _end_in(self, name: str, sink: Sink) -> DataStreamSink:
        node = Node(SinkOperator(sink, self._type), name, [self._origins])
        if not sink.is_parallel:
            node.parallelism, node.non_parallel = 1, True
        self._environment._add(node, self._type)
        return DataStreamSink(node)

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


class KeyedStream(DataStream, KeyedSteps):
    """A stream whose next operator has state and timers for each key."""

    _is_keyed = True

    def process(
        self,
        func: KeyedProcessFunction | ProcessFunction,
        output_type: TypeInformation | None = None,
    ) -> DataStream:
        is_unkeyed = isinstance(func, ProcessFunction)
        as_function("process", func, ProcessFunction if is_unkeyed else KeyedProcessFunction)
        return self._then(
            "process", "KeyedProcess", ProcessOperator(func, "process_element"), output_type
        )

    def reduce(self, func: ReduceFunction | Callable[[Any, Any], Any]) -> DataStream:
        """Emit the key's running result for each record; in BATCH mode only the last."""
        function = as_function("reduce", func, ReduceFunction)
        reduced = self._then("reduce", "Reduce", ReduceOperator(function), self._type)
        reduced._operator("reduce").value_type = self._type
        return reduced

    def sum(self, position_to_sum: int | str = 0) -> DataStream:
        """The running total of one field. The other fields are the first record's."""
        return self.reduce(FieldReduction(self._field("sum", position_to_sum), operator.add))

    def min(self, position_to_min: int | str = 0) -> DataStream:
        """The lowest value so far of one field. The other fields are the first record's."""
        return self.reduce(FieldReduction(self._field("min", position_to_min), min))

    def max(self, position_to_max: int | str = 0) -> DataStream:
        """The highest value so far of one field. The other fields are the first record's."""
        return self.reduce(FieldReduction(self._field("max", position_to_max), max))

    def min_by(self, position_to_min_by: int | str = 0) -> DataStream:
        """The first record so far with the lowest value of a field."""
        return self.reduce(RecordChoice(self._field("min_by", position_to_min_by), operator.lt))

    def max_by(self, position_to_max_by: int | str = 0) -> DataStream:
        """The first record so far with the highest value of a field."""
        return self.reduce(RecordChoice(self._field("max_by", position_to_max_by), operator.gt))

    def window(self, window_assigner: WindowAssigner[Any, Any]) -> WindowedStream:
        return WindowedStream(self, window_assigner)

    def count_window(self, size: int, slide: int = 0) -> WindowedStream:
        """Windows of `size` records of a key, a new one starting every `slide` records."""
        require_int("count_window", size, 1)
        if require_int("count_window", slide, 0):
            return self.window(CountSlidingWindowAssigner(size, slide))
        return self.window(CountTumblingWindowAssigner(size))

    def interval_join(self, other: KeyedStream) -> IntervalJoin:
        """Pair records of one key whose timestamps are close. Not in PyFlink."""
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
