"""Sources and sinks as functions, as in Flink 1.x."""

from abc import ABC, abstractmethod
from contextlib import AbstractContextManager
from typing import Any, Self

from headrace._engine.core.elements import Watermark
from headrace._engine.core.errors import UnsupportedError
from headrace._engine.core.functions import Function
from headrace._engine.core.generics import IN, Generic, T
from headrace._engine.core.naming import public

_PUBLIC = "headrace.datastream.functions"


class _WrapsJavaInPyFlink(Function):
    def __new__(cls, *args: Any, **kwargs: Any) -> Self:
        if cls in (SourceFunction, SinkFunction):
            raise UnsupportedError(
                f"{cls.__name__}() cannot wrap a Java function. Subclass {cls.__name__} in Python."
            )
        return super().__new__(cls)


@public(_PUBLIC)
class SourceFunction(_WrapsJavaInPyFlink, Generic[T]):
    """A loop that emits records, in one subtask and on a thread of its own.

    For exactly once, make it a `CheckpointedFunction` too, and hold the checkpoint lock while you
    emit a record and change the state that goes with it.
    """

    class SourceContext(ABC, Generic[IN]):
        """Any thread may call these. They wait while the job is behind."""

        @abstractmethod
        def collect(self, element: IN) -> None:
            """Emit a record with no timestamp."""

        @abstractmethod
        def collect_with_timestamp(self, element: IN, timestamp: int) -> None: ...

        @abstractmethod
        def emit_watermark(self, mark: Watermark | int) -> None: ...

        @abstractmethod
        def mark_as_temporarily_idle(self) -> None:
            """Stop holding event time back, until the next record or watermark."""

        @abstractmethod
        def get_checkpoint_lock(self) -> AbstractContextManager[Any]:
            """For `with`. No snapshot is taken while it is held. It is reentrant."""

    @abstractmethod
    def run(self, ctx: SourceContext[T]) -> None:
        """Emit records. The subtask's input ends when this returns."""

    def cancel(self) -> None:
        """Make `run` return. Called from another thread, when the job stops or fails."""


@public(_PUBLIC)
class ParallelSourceFunction(SourceFunction[T]):
    """A source function that runs in every subtask."""


@public(_PUBLIC)
class SinkFunction(_WrapsJavaInPyFlink, Generic[IN]):
    """Takes each record, at least once: a restore repeats those since the checkpoint."""

    class Context(ABC):
        @abstractmethod
        def timestamp(self) -> int | None:
            """The record's, if it has one."""

        @abstractmethod
        def current_watermark(self) -> int: ...

        @abstractmethod
        def current_processing_time(self) -> int: ...

    @abstractmethod
    def invoke(self, value: IN, context: Context) -> None:
        """Write one record. An override may leave `context` out."""

    def write_watermark(self, watermark: Watermark) -> None:
        """Event time has moved on."""

    def finish(self) -> None:
        """Write what is buffered, because the input has ended or the job stops in good order.

        It is not called after a failure. If a stop is given up, `invoke` is called again.
        """
