"""The two phases of a sink: prepare at the barrier, commit on completion, and again on restore.

Committables wait in state under the id of the checkpoint that prepared them. A checkpoint can be
given up, so a completed id commits everything up to it.

Sources hear of a checkpoint only after all sinks have committed it, so that the offsets which they
commit never run ahead of the output.
"""

import math
from collections.abc import Iterable, Sequence
from typing import Any
from zlib import crc32

from headrace._engine.checkpoint.store import job_folder
from headrace._engine.core import options
from headrace._engine.core.arguments import require_plain_methods
from headrace._engine.core.columns import Column, Encoding
from headrace._engine.core.elements import Barrier
from headrace._engine.core.functions import RuntimeContext
from headrace._engine.core.sinks import Sink, SinkContext, SinkWriter
from headrace._engine.core.stored_names import UNCOMMITTED
from headrace._engine.core.typeinfo import TypeInformation
from headrace._engine.operators.base import Operator, Output
from headrace._engine.operators.context import OperatorContext
from headrace._engine.operators.loop import Emitter, Loop, Record
from headrace._engine.state.operator_store import FIRST
from headrace._engine.storage.uris import absolute


def sink_run_id(job_run_id: str, operator_id: str) -> str:
    return f"{job_run_id}{crc32(operator_id.encode()):08x}"


class WriterContext(SinkContext):
    def __init__(self, operator: "SinkOperator") -> None:
        self.operator: OperatorContext = operator.context
        self._record_type = operator.record_type
        self._runtime_context = operator.runtime_context

    def get_runtime_context(self) -> RuntimeContext:
        return self._runtime_context

    def get_record_type(self) -> TypeInformation:
        return self._record_type

    def get_run_id(self) -> str:
        return sink_run_id(self.operator.job.attempt.run_id, self.operator.first_id)

    def get_attempt(self) -> tuple[int, int]:
        return self.operator.job.attempt.owner, self.operator.job.attempt.number

    def get_writer_id(self) -> str:
        owner, number = self.get_attempt()
        return f"{self.get_run_id()}-{owner:04}-{number:03}-{self.operator.subtask}"

    def current_processing_time(self) -> int:
        return self.operator.job.clock.now_ms()

    def get_staging_folder(self) -> str | None:
        settings = self.operator.job.settings
        if not (directory := settings[options.CHECKPOINT_DIR]):
            return None
        folder = job_folder(absolute(directory), settings[options.JOB_NAME] or "job")
        return f"{folder}/staged/{self.get_run_id()}"


class SinkOperator(Operator):
    kind = "sink"

    def __init__(self, sink: Sink, record_type: TypeInformation) -> None:
        super().__init__()
        self.sink = sink
        self.record_type = record_type
        self._writer: SinkWriter | None = None
        self._prepared: list[tuple[int, Any]] = []

    def get_location(self) -> str | None:
        return self.sink.get_location()

    def has_operator_state(self) -> bool:
        return type(self.sink).commit is not Sink.commit or super().has_operator_state()

    def open(self) -> None:
        super().open()
        context = WriterContext(self)
        self._writer = self.sink.create_writer(context)
        require_plain_methods("sink_to", type(self._writer))
        self._flush_seconds = (self._writer.get_flush_interval() or math.inf) / 1000
        self._next_flush = self.clock.monotonic() + self._flush_seconds
        if self.context.subtask == 0:
            # No new checkpoint completes before this subtask is open, so old output goes first.
            self.commit_restored(self.operator_store.raw(UNCOMMITTED, FIRST))
            if not self.context.job.attempt.is_first:
                self.sink.abort_unfinished(context)

    def commit_restored(self, restored: list[tuple[int, Any]]) -> None:
        for _, committable in sorted(restored, key=lambda each: each[0]):
            self.sink.commit(committable)

    def write(self, loop: Loop, record: Record, input_index: int, emit: Emitter) -> None:
        assert self._writer
        if not self.sink._only_reads_records:
            record = loop.owned(record)
        loop.line(f"{loop.bind(self._writer.write, 'write')}({record.value}, {record.timestamp})")

    def encoding(self) -> Encoding | None:
        return self._writer.get_encoding() if self._writer else None

    def write_columns(self, columns: Sequence[Column]) -> None:
        assert self._writer
        self._writer.write_columns(columns)

    def due_at(self) -> float:
        return min(math.inf if self.closed else self._next_flush, super().due_at())

    def on_due(self) -> Iterable[Output]:
        self._next_flush = self.clock.monotonic() + self._flush_seconds
        return super().on_due()  # the step now ends, and so flushes

    def end_batch(self) -> None:
        super().end_batch()
        if self._writer:
            self._writer.flush()

    def snapshot_state(self, barrier: Barrier) -> None:
        assert self._writer
        super().snapshot_state(barrier)
        checkpoint_id = barrier.checkpoint_id
        self._writer.flush()
        prepared = self._writer.prepare_commit(
            checkpoint_id, self.closed or barrier.purpose.is_last
        )
        self._prepared += [(checkpoint_id, each) for each in prepared or ()]
        unfinished = [(checkpoint_id, each) for each in self._writer.snapshot_unfinished()]
        self.operator_store.raw(UNCOMMITTED, FIRST)[:] = self._prepared + unfinished

    def commit(self, checkpoint_id: int, is_last: bool) -> None:
        super().notify_complete(checkpoint_id)
        while self._prepared and self._prepared[0][0] <= checkpoint_id:
            self.sink.commit(self._prepared[0][1])
            del self._prepared[0]
        if is_last:
            self.dispose()  # a user's `close` may send what is still buffered

    def notify_complete(self, checkpoint_id: int) -> None:
        """A sink's function has been told already, in `commit`."""

    def dispose(self) -> None:
        writer, self._writer = self._writer, None
        super().dispose()
        if writer:
            writer.close()
