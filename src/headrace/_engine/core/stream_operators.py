"""The interface of operators that users write, for `transform`."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any

from headrace._engine.core.elements import Watermark
from headrace._engine.core.functions import (
    CheckpointedFunction,
    CheckpointListener,
    Function,
    FunctionInitializationContext,
    FunctionSnapshotContext,
    RuntimeContext,
)
from headrace._engine.core.naming import public
from headrace._engine.core.process_functions import KeyedProcessFunction

_PUBLIC = "headrace.datastream.operators"


@public(_PUBLIC)
@dataclass(frozen=True)
class StreamRecord:
    """Holds a result with its timestamp. An operator yields one to choose that timestamp."""

    value: Any
    timestamp: int | None


@public(_PUBLIC)
class StreamOperator(ABC):
    """This is the base of your own operators. Its methods are called in the order shown here.

    Methods emit records by yielding them. If the operator has a `function`, each default method
    passes the call on to it, so an override should call `super()`.
    """

    function: Any = None
    _function_is_open = False

    def __init__(self, function: Function | None = None) -> None:
        self.function = function

    def get_runtime_context(self) -> RuntimeContext:
        """Return the context that gives the operator its state, metrics and subtask number."""
        return self._runtime_context

    def setup(self, runtime_context: RuntimeContext) -> None:
        """Keep the runtime context. This is the first call in each subtask."""
        self._runtime_context = runtime_context
        if isinstance(self.function, Function):
            self.function._runtime_context = runtime_context

    def initialize_state(self, context: FunctionInitializationContext) -> None:
        """Get the operator's state. It is called at the first start and at every restore."""
        if isinstance(self.function, CheckpointedFunction):
            self.function.initialize_state(context)

    def open(self) -> None:
        """Prepare for the first record. The state has been restored by now."""
        if isinstance(self.function, Function):
            self._function_is_open = True
            self.function.open(self.get_runtime_context())

    def on_timer(self, timestamp: int, ctx: KeyedProcessFunction.OnTimerContext) -> Any:
        """Yield the results for a timer that is due. Only keyed streams have timers."""

    def process_watermark(self, watermark: Watermark) -> Any:
        """Yield any results for a new watermark, which is passed on after them.

        It is called after the timers that the watermark makes due.
        """

    def snapshot_state(self, context: FunctionSnapshotContext) -> None:
        """Bring the state up to date, just before a checkpoint saves it."""
        if isinstance(self.function, CheckpointedFunction):
            self.function.snapshot_state(context)

    def notify_checkpoint_complete(self, checkpoint_id: int) -> None:
        """React to a checkpoint that is now durable."""
        if isinstance(self.function, CheckpointListener):
            self.function.notify_checkpoint_complete(checkpoint_id)

    def notify_checkpoint_aborted(self, checkpoint_id: int) -> None:
        """React to a checkpoint that will not complete."""
        if isinstance(self.function, CheckpointListener):
            self.function.notify_checkpoint_aborted(checkpoint_id)

    def close(self) -> Any:
        """Yield any last results, as the input has ended. A failure or a stop skips this call."""
        self._close_function()

    def dispose(self) -> None:
        """Release resources, however the job ends. It closes the function if `close` has not."""
        self._close_function()

    def _close_function(self) -> None:
        if self._function_is_open:
            self._function_is_open = False
            self.function.close()


@public(_PUBLIC)
class OneInputStreamOperator(StreamOperator):
    """Subclass this to write an operator on one stream, for `DataStream.transform`."""

    @abstractmethod
    def process_element(self, value: Any, ctx: KeyedProcessFunction.Context) -> Any:
        """Yield the results for `value`."""


@public(_PUBLIC)
class TwoInputStreamOperator(StreamOperator):
    """Subclass this to write an operator on two streams, for `ConnectedStreams.transform`.

    Its watermark is the lower of the two streams' watermarks.
    """

    @abstractmethod
    def process_element1(self, value: Any, ctx: KeyedProcessFunction.Context) -> Any:
        """Yield the results for a record of the first stream."""

    @abstractmethod
    def process_element2(self, value: Any, ctx: KeyedProcessFunction.Context) -> Any:
        """Yield the results for a record of the second stream."""
