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
    """Emits records from a loop, which runs in one subtask and on a thread of its own.

    For exactly-once results, make it a `CheckpointedFunction` too. Then hold the checkpoint lock
    while you emit a record and change the state that goes with it.
    """

    class SourceContext(ABC, Generic[IN]):
        """Takes what a source function emits, from any thread. Calls wait if the job is behind."""

        @abstractmethod
        def collect(self, element: IN) -> None:
            """Emit a record with no timestamp."""

        @abstractmethod
        def collect_with_timestamp(self, element: IN, timestamp: int) -> None:
            """Emit a record with this event time, in milliseconds since 1970."""

        @abstractmethod
        def emit_watermark(self, mark: Watermark | int) -> None:
            """Declare that no record at or before this time is still to come."""

        @abstractmethod
        def mark_as_temporarily_idle(self) -> None:
            """Stop holding event time back, until the next record or watermark."""

        @abstractmethod
        def get_checkpoint_lock(self) -> AbstractContextManager[Any]:
            """Return a reentrant lock, for `with`. No snapshot is taken while it is held."""

    @abstractmethod
    def run(self, ctx: SourceContext[T]) -> None:
        """Emit records. The subtask's input ends when this returns."""

    def cancel(self) -> None:
        """Make `run` return. It is called from another thread, when the job stops or fails."""


@public(_PUBLIC)
class ParallelSourceFunction(SourceFunction[T]):
    """This is a `SourceFunction` of which every subtask runs its own copy."""


@public(_PUBLIC)
class SinkFunction(_WrapsJavaInPyFlink, Generic[IN]):
    """Writes each record somewhere, at least once.

    After a restore, it gets the records since the checkpoint again.
    """

    class Context(ABC):
        """Tells a sink function the times that go with the current record."""

        @abstractmethod
        def timestamp(self) -> int | None:
            """Return the record's event time in milliseconds, or None if it has none."""

        @abstractmethod
        def current_watermark(self) -> int:
            """Return the latest watermark, which says how far event time has come."""

        @abstractmethod
        def current_processing_time(self) -> int:
            """Return the time on the wall clock, in milliseconds since 1970."""

    @abstractmethod
    def invoke(self, value: IN, context: Context) -> None:
        """Write one record. An override may leave `context` out."""

    def write_watermark(self, watermark: Watermark) -> None:
        """React to a new watermark. By default this does nothing."""

    def finish(self) -> None:
        """Write what is buffered, because the input has ended or the job stops in good order.

        It is not called after a failure. If a stop is given up, `invoke` is called again.
        """
