"""The interface of sinks."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from enum import Enum
from typing import Any

from headrace._engine.core.columns import Column, Encoding
from headrace._engine.core.functions import RuntimeContext
from headrace._engine.core.naming import public
from headrace._engine.core.reruns import OutputPlace
from headrace._engine.core.typeinfo import TypeInformation

_PUBLIC = "headrace.datastream.connectors.base"


@public(_PUBLIC)
class DeliveryGuarantee(Enum):
    """Says how often a sink may write each record when the job fails and recovers.

    With `AT_LEAST_ONCE` a record may be repeated, and with `NONE` it may also be lost.
    """

    EXACTLY_ONCE = 0
    AT_LEAST_ONCE = 1
    NONE = 2


@public(_PUBLIC)
class SinkContext(ABC):
    """Tells a sink's writer which run, attempt and subtask it belongs to."""

    @abstractmethod
    def get_runtime_context(self) -> RuntimeContext:
        """Return the subtask's context, which has its number and its metrics."""

    @abstractmethod
    def get_record_type(self) -> TypeInformation:
        """Return the declared type of the stream that is written."""

    @abstractmethod
    def get_run_id(self) -> str:
        """Return a name for this sink that lasts from a fresh start to the end, across crashes."""

    @abstractmethod
    def get_attempt(self) -> tuple[int, int]:
        """Return the owner's number and its attempt. The pair rises with each restart."""

    @abstractmethod
    def get_writer_id(self) -> str:
        """Return an id of the run, the attempt and the subtask, which no other writer ever has."""

    @abstractmethod
    def current_processing_time(self) -> int:
        """Return the time on the wall clock, in milliseconds since 1970."""

    def get_staging_folder(self) -> str | None:
        """Return a path or URI beside the job's checkpoints, which the sink makes and cleans."""
        return None


@public(_PUBLIC)
class SinkWriter(ABC):
    """Writes one subtask's output. In a sink that commits, it stays hidden until the commit."""

    @abstractmethod
    def write(self, record: Any, timestamp: int | None) -> None:
        """Write or buffer one record. `timestamp` is its event time, or None if it has none."""

    def get_encoding(self) -> Encoding | None:
        """Return how compiled code may turn records into columns for `write_columns`, or None.

        It is called whenever the chain is compiled, which is usually after some records.
        """
        return None

    def write_columns(self, columns: Sequence[Column]) -> None:
        """Do what `write` would for each of some records, which `get_encoding` has encoded.

        Calls of the two methods come mixed, in the order of their records.
        """
        raise NotImplementedError(
            f"{type(self).__name__} has an encoding, so it must define write_columns()"
        )

    def flush(self) -> None:
        """Send on what is buffered. It is called after each batch, and before `prepare_commit`."""

    def get_flush_interval(self) -> int | None:
        """Return the milliseconds after which `flush` is called even if no record has come."""
        return None

    def prepare_commit(self, checkpoint_id: int, is_last: bool) -> Iterable[Any]:
        """Make what was written durable, and return picklable committables that publish it.

        `is_last` says that the job ends with this checkpoint, so nothing may be held back.
        """
        return ()

    def snapshot_unfinished(self) -> Iterable[Any]:
        """Return committables for what `prepare_commit` held back. Only a restore uses them."""
        return ()

    def close(self) -> None:
        """Release resources, however the job ends. What no checkpoint knows may be thrown away."""


@public(_PUBLIC)
class Sink(ABC):
    """Subclass this to write to your own destination, and pass it to `sink_to`.

    Output takes two phases: writers prepare it for a checkpoint, and `commit` publishes it once
    that checkpoint is complete. A sink that does not define `commit` writes at least once. Each
    subtask gets a copy.
    """

    is_parallel: bool = True
    """Set it to False if one subtask must write it all, as for one commit at each checkpoint."""

    # Some bundled sinks are done with a record when `write` returns, which spares a copy.
    _only_reads_records = False

    _id_family: str | None = None
    """Set by a sink that has state which it lacked in an earlier release: see `plan.identity`."""

    _job_guarantee = DeliveryGuarantee.EXACTLY_ONCE
    _is_job_bounded = True

    @abstractmethod
    def create_writer(self, context: SinkContext) -> SinkWriter:
        """Return the writer for one subtask. It is called again after each restart."""

    def commit(self, committable: Any) -> None:
        """Publish prepared output. A restore repeats the call, so doing it twice must be safe."""
        raise NotImplementedError(
            f"the writer of {type(self).__name__} prepares output, but the sink has no commit()"
        )

    def abort_unfinished(self, context: SinkContext) -> None:
        """Throw away what earlier attempts of this run left uncommitted.

        One subtask calls it at each restart, after the restored committables are committed. Writers
        of the present attempt may be at work already.
        """

    def check(self) -> None:
        """Raise an error if the output cannot be written. No record has been read yet."""

    def get_location(self) -> str | None:
        """Return where output goes, in words. A checkpoint with another location is refused."""
        return None

    def has_output(self, run_id: str) -> bool:
        """Return whether any output of the run with this `SinkContext.get_run_id()` still exists.

        If none does, the job may publish the same input to this location again. It is called on a
        copy that has no writer.
        """
        return True

    def _output_place(self) -> OutputPlace | None:
        """Where output goes, if that is known. It is asked after `check`."""
        location = self.get_location()
        return OutputPlace(location) if location else None

    def get_delivery_guarantee(self) -> DeliveryGuarantee:
        """Return what the sink promises. By default it is exactly once if it defines `commit`."""
        two_phase = type(self).commit is not Sink.commit
        return DeliveryGuarantee.EXACTLY_ONCE if two_phase else DeliveryGuarantee.AT_LEAST_ONCE

    def get_job_guarantee(self) -> DeliveryGuarantee:
        """Return the job's checkpointing mode, or `NONE` if the job has no checkpoint interval.

        It is known once the job is executed, so not yet in `__init__`.
        """
        return self._job_guarantee

    def is_job_bounded(self) -> bool:
        """Return whether the whole job's input ends. It is known once the job is executed."""
        return self._is_job_bounded
