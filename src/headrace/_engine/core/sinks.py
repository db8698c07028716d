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
    EXACTLY_ONCE = 0
    AT_LEAST_ONCE = 1
    NONE = 2


@public(_PUBLIC)
class SinkContext(ABC):
    """Who a writer is."""

    @abstractmethod
    def get_runtime_context(self) -> RuntimeContext: ...

    @abstractmethod
    def get_record_type(self) -> TypeInformation:
        """The declared type of the stream that is written."""

    @abstractmethod
    def get_run_id(self) -> str:
        """Names this sink from a fresh start to the end of the input, across crashes."""

    @abstractmethod
    def get_attempt(self) -> tuple[int, int]:
        """Rises with every restart of the run: the owner's number, then its attempt."""

    @abstractmethod
    def get_writer_id(self) -> str:
        """The run, the attempt and the subtask. No other writer ever has it."""

    @abstractmethod
    def current_processing_time(self) -> int: ...

    def get_staging_folder(self) -> str | None:
        """A path or URI beside the job's checkpoints, for this sink to create and to clean up."""
        return None


@public(_PUBLIC)
class SinkWriter(ABC):
    """The first phase: one subtask's output, not yet visible."""

    @abstractmethod
    def write(self, record: Any, timestamp: int | None) -> None: ...

    def get_encoding(self) -> Encoding | None:
        """How compiled code may turn records into columns for `write_columns`, if it may.

        It is asked whenever the chain is compiled, which is mostly after some records.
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
        """Called after each batch of records, and before `prepare_commit`."""

    def get_flush_interval(self) -> int | None:
        """Milliseconds after which `flush` is called even if no record has come."""
        return None

    def prepare_commit(self, checkpoint_id: int, is_last: bool) -> Iterable[Any]:
        """Make what was written durable, and return picklable committables that publish it.

        `is_last` says that the job ends with this checkpoint, so nothing may be held back.
        """
        return ()

    def snapshot_unfinished(self) -> Iterable[Any]:
        """Committables for what `prepare_commit` held back, used only if the job is restored."""
        return ()

    def close(self) -> None:
        """Release resources, however the job ends. What no checkpoint knows may be thrown away."""


@public(_PUBLIC)
class Sink(ABC):
    """Output in two phases: writers prepare at a barrier, and `commit` publishes afterwards.

    A sink that does not define `commit` writes at least once. Each subtask gets a copy.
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
    def create_writer(self, context: SinkContext) -> SinkWriter: ...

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
        """Raise if the output cannot be written. Called before any record is read."""

    def get_location(self) -> str | None:
        """Where output goes, in words. A checkpoint taken with another location is refused."""
        return None

    def has_output(self, run_id: str) -> bool:
        """Whether any output is still there of the run with this `SinkContext.get_run_id()`.

        If none is, the job may publish the same input to this location again. It is asked of a copy
        that has no writer.
        """
        return True

    def _output_place(self) -> OutputPlace | None:
        """Where output goes, if that is known. It is asked after `check`."""
        location = self.get_location()
        return OutputPlace(location) if location else None

    def get_delivery_guarantee(self) -> DeliveryGuarantee:
        two_phase = type(self).commit is not Sink.commit
        return DeliveryGuarantee.EXACTLY_ONCE if two_phase else DeliveryGuarantee.AT_LEAST_ONCE

    def get_job_guarantee(self) -> DeliveryGuarantee:
        """The job's checkpointing mode, or `NONE` if the job has no checkpoint interval.

        It is known from the moment that the job is executed, so not yet in `__init__`.
        """
        return self._job_guarantee

    def is_job_bounded(self) -> bool:
        """Whether the input of the whole job ends. It is known when `get_job_guarantee` is."""
        return self._is_job_bounded
