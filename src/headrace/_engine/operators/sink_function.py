"""Runs a `SinkFunction`, as the writer of a sink that has no commit."""

import inspect
from collections.abc import Iterable
from typing import Any

from headrace._engine.core.elements import Barrier, Purpose, Watermark
from headrace._engine.core.io_functions import SinkFunction
from headrace._engine.core.sinks import Sink, SinkContext, SinkWriter
from headrace._engine.core.typeinfo import TypeInformation
from headrace._engine.operators.base import Operator, Output
from headrace._engine.operators.loop import Emitter, Loop, Record
from headrace._engine.operators.sink import SinkOperator


class _Invoker(SinkWriter, SinkFunction.Context):
    def __init__(self, function: SinkFunction, operator: Operator) -> None:
        self._invoke: Any = function.invoke
        self._operator = operator
        self._timestamp: int | None = None
        self._takes_context = len(inspect.signature(function.invoke).parameters) > 1

    def write(self, record: Any, timestamp: int | None) -> None:
        if self._takes_context:
            self._timestamp = timestamp
            self._invoke(record, self)
        else:
            self._invoke(record)

    def timestamp(self) -> int | None:
        return self._timestamp

    def current_watermark(self) -> int:
        return self._operator.watermark

    def current_processing_time(self) -> int:
        return self._operator.clock.now_ms()


class _FunctionSink(Sink):
    def __init__(self, function: SinkFunction, operator: Operator) -> None:
        self._function = function
        self._operator = operator

    def create_writer(self, context: SinkContext) -> SinkWriter:
        return _Invoker(self._function, self._operator)


class SinkFunctionOperator(SinkOperator):
    kind = "sink-function"

    def __init__(self, function: SinkFunction, record_type: TypeInformation) -> None:
        super().__init__(_FunctionSink(function, self), record_type)
        self.functions = (function,)
        self._function = function

    def write(self, loop: Loop, record: Record, input_index: int, emit: Emitter) -> None:
        self.write_cursor(loop, record)
        super().write(loop, record, input_index, emit)

    def on_watermark(self) -> Iterable[Output]:
        if not self.closed:
            self._function.write_watermark(Watermark(self.watermark))
        return ()

    def snapshot_state(self, barrier: Barrier) -> None:
        if barrier.purpose is Purpose.STOP and not self.closed:
            self._function.finish()  # ahead of the snapshot, which then has an empty buffer
        super().snapshot_state(barrier)

    def close(self) -> Iterable[Output]:
        self._function.finish()
        return super().close()
