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
    """Yield one to choose a result's timestamp."""

    value: Any
    timestamp: int | None


@public(_PUBLIC)
class StreamOperator(ABC):
    """An operator's lifecycle, in the order of the methods below.

    Methods emit by yielding. With a `function`, each default passes the step on to it, so an
    override calls `super()`.
    """

    function: Any = None
    _function_is_open = False

    def __init__(self, function: Function | None = None) -> None:
        self.function = function

    def get_runtime_context(self) -> RuntimeContext:
        return self._runtime_context

    def setup(self, runtime_context: RuntimeContext) -> None:
        self._runtime_context = runtime_context
        if isinstance(self.function, Function):
            self.function._runtime_context = runtime_context

    def initialize_state(self, context: FunctionInitializationContext) -> None:
        """Called on the first start and on every restore."""
        if isinstance(self.function, CheckpointedFunction):
            self.function.initialize_state(context)

    def open(self) -> None:
        if isinstance(self.function, Function):
            self._function_is_open = True
            self.function.open(self.get_runtime_context())

    def on_timer(self, timestamp: int, ctx: KeyedProcessFunction.OnTimerContext) -> Any:
        """A timer is due. Only keyed streams have timers."""

    def process_watermark(self, watermark: Watermark) -> Any:
        """Called after the timers that it makes due. It goes on behind what this yields."""

    def snapshot_state(self, context: FunctionSnapshotContext) -> None:
        if isinstance(self.function, CheckpointedFunction):
            self.function.snapshot_state(context)

    def notify_checkpoint_complete(self, checkpoint_id: int) -> None:
        if isinstance(self.function, CheckpointListener):
            self.function.notify_checkpoint_complete(checkpoint_id)

    def notify_checkpoint_aborted(self, checkpoint_id: int) -> None:
        if isinstance(self.function, CheckpointListener):
            self.function.notify_checkpoint_aborted(checkpoint_id)

    def close(self) -> Any:
        """The input has ended; this may still yield. Not called after a failure or a stop."""
        self._close_function()

    def dispose(self) -> None:
        """Always called. Closes the function if `close` has not."""
        self._close_function()

    def _close_function(self) -> None:
        if self._function_is_open:
            self._function_is_open = False
            self.function.close()


@public(_PUBLIC)
class OneInputStreamOperator(StreamOperator):
    @abstractmethod
    def process_element(self, value: Any, ctx: KeyedProcessFunction.Context) -> Any: ...


@public(_PUBLIC)
class TwoInputStreamOperator(StreamOperator):
    """Its watermark is the lower of its inputs'."""

    @abstractmethod
    def process_element1(self, value: Any, ctx: KeyedProcessFunction.Context) -> Any: ...

    @abstractmethod
    def process_element2(self, value: Any, ctx: KeyedProcessFunction.Context) -> Any: ...
