"""The ways in which a stream ends: in a sink, or back in the script."""

from __future__ import annotations

from itertools import islice
from typing import TYPE_CHECKING, Any, overload

from headrace._engine.core.arguments import require_instance, require_int
from headrace._engine.core.functions import (
    as_function,
)
from headrace._engine.core.generics import Generic, T_co
from headrace._engine.core.io_functions import SinkFunction
from headrace._engine.core.sinks import Sink
from headrace._engine.operators.client_sinks import CollectSink, PrintSink
from headrace._engine.operators.sink import SinkOperator
from headrace._engine.operators.sink_function import SinkFunctionOperator
from headrace._engine.plan.graph import Node
from headrace.datastream._streams.base import StreamBase
from headrace.datastream._streams.operator_settings import DataStreamSink
from headrace.datastream._streams.results import CloseableIterator

if TYPE_CHECKING:
    pass


class StreamOutputs(StreamBase, Generic[T_co]):
    """These are the methods of `DataStream` that write its records somewhere."""

    def sink_to(self, sink: Sink) -> DataStreamSink:
        """Write the records to a sink, such as a `FileSink` or a `KafkaSink`.

        Nothing is written until the job is started with `env.execute()`.
        """
        return self._end_in(type(sink).__name__, require_instance("sink_to", sink, Sink))

    def add_sink(self, sink_func: SinkFunction[T_co] | Sink) -> DataStreamSink:
        """Hand each record to a `SinkFunction`, which has keyed state on a keyed stream."""
        if isinstance(sink_func, Sink):
            return self.sink_to(sink_func)
        function = as_function("add_sink", sink_func, SinkFunction)
        sink = SinkFunctionOperator(function, self._type)
        ended = self._then_alike(type(function).__name__, sink, self._is_keyed)
        return DataStreamSink(ended._operator("add_sink"))

    def print(self, sink_identifier: str | None = None) -> DataStreamSink:
        """Write each record as a line of standard output, after `sink_identifier` if it is given.

        A job that restarts from a checkpoint may print some lines again.
        """
        if sink_identifier is not None:
            require_instance("print", sink_identifier, str)
        return self._end_in("Print to Std. Out", PrintSink(sink_identifier))

    @overload
    def execute_and_collect(
        self, job_execution_name: str | None = None, limit: None = None
    ) -> CloseableIterator[T_co]: ...
    @overload
    def execute_and_collect(
        self, job_execution_name: str | None = None, *, limit: int
    ) -> list[T_co]: ...
    @overload
    def execute_and_collect(self, job_execution_name: str | None, limit: int) -> list[T_co]: ...
    def execute_and_collect(
        self, job_execution_name: str | None = None, limit: int | None = None
    ) -> CloseableIterator | list[Any]:
        """Start the job, and return an iterator over this stream's records.

        With `limit`, it returns a list of at most that many records and then cancels the job.

        Examples:
            >>> list(env.from_collection(["a", "b", "c"]).execute_and_collect())
            ['a', 'b', 'c']
        """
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

    def _end_in(self, name: str, sink: Sink) -> DataStreamSink:
        node = Node(SinkOperator(sink, self._type), name, [self._origins])
        if not sink.is_parallel:
            node.parallelism, node.non_parallel = 1, True
        self._environment._add(node, self._type)
        return DataStreamSink(node)
