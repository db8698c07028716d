"""Runs an operator that a user wrote."""

from collections.abc import Iterable, Iterator
from typing import Any

from headrace._engine.core.elements import Barrier, Watermark
from headrace._engine.core.process_functions import TimeDomain
from headrace._engine.core.results import checking
from headrace._engine.core.stream_operators import (
    OneInputStreamOperator,
    StreamOperator,
    StreamRecord,
)
from headrace._engine.core.time_units import without_fraction
from headrace._engine.operators.base import Output
from headrace._engine.operators.context import OperatorContext, SnapshotContext
from headrace._engine.operators.loop import Emitter, Loop, Record
from headrace._engine.operators.process import ProcessContext, stamped
from headrace._engine.operators.timed import TimedOperator


class CustomOperator(TimedOperator):
    kind = "custom"
    makes_timestamps = True
    has_side_outputs = True
    emits_on_close = True

    def __init__(self, operator: StreamOperator) -> None:
        super().__init__()
        self._operator: Any = operator

    def has_operator_state(self) -> bool:
        return True

    def setup(self, context: OperatorContext) -> None:
        super().setup(context)
        self._process_context = ProcessContext(self)
        self._operator.setup(self.runtime_context)

    def initialize_state(self) -> None:
        super().initialize_state()
        self._operator.initialize_state(self.initialization_context())

    def open(self) -> None:
        self._operator.open()

    def write(self, loop: Loop, record: Record, input_index: int, emit: Emitter) -> None:
        one_input = isinstance(self._operator, OneInputStreamOperator)
        name = f"process_element{'' if one_input else input_index + 1}"
        method = checking(getattr(self._operator, name))

        def process(value: Any, timestamp: int | None) -> Iterator[Output] | None:
            self.cursor.timestamp = timestamp
            results = method(value, self._process_context)
            return None if results is None else _outputs(results, timestamp)

        self.write_call(loop, record, process, emit)

    def on_timer(self, timestamp: int, window: Any, domain: TimeDomain) -> Iterable[Output]:
        self._process_context.domain = domain
        results = checking(self._operator.on_timer)(timestamp, self._process_context)
        return _outputs(results, self.cursor.timestamp)

    def on_watermark(self) -> Iterator[Output]:
        yield from super().on_watermark()
        results = checking(self._operator.process_watermark)(Watermark(self.watermark))
        yield from _outputs(results, None)

    def snapshot_state(self, barrier: Barrier) -> None:
        if not self.closed:
            self._operator.snapshot_state(SnapshotContext(barrier))

    def notify_complete(self, checkpoint_id: int) -> None:
        self._operator.notify_checkpoint_complete(checkpoint_id)

    def notify_aborted(self, checkpoint_id: int) -> None:
        self._operator.notify_checkpoint_aborted(checkpoint_id)

    def close(self) -> Iterator[Output]:
        yield from _outputs(checking(self._operator.close)(), None)
        yield from super().close()

    def dispose(self) -> None:
        try:
            self._operator.dispose()
        finally:
            super().dispose()


def _outputs(results: Iterable[Any] | None, timestamp: int | None) -> Iterator[Output]:
    for output in stamped(results, timestamp):
        result = output[0]
        if isinstance(result, StreamRecord):
            output = result.value, without_fraction(result.timestamp, "a StreamRecord's timestamp")
        yield output
