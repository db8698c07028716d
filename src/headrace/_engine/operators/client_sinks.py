"""The sinks that end at the script: `print` and `execute_and_collect`."""

import sys
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from headrace._engine.core import options
from headrace._engine.core.columns import Column, Encoding, line_encoding
from headrace._engine.core.rendering import print_format
from headrace._engine.core.sinks import Sink, SinkContext, SinkWriter
from headrace._engine.core.typeinfo import TypeInformation
from headrace._engine.operators.sink import WriterContext


class PrintSink(Sink):
    _only_reads_records = True

    def __init__(self, identifier: str | None) -> None:
        self._identifier = identifier

    def create_writer(self, context: SinkContext) -> SinkWriter:
        task = context.get_runtime_context()
        labels = [self._identifier] if self._identifier else []
        if task.get_number_of_parallel_subtasks() > 1:
            labels.append(str(task.get_index_of_this_subtask() + 1))
        return _Printer(f"{':'.join(labels)}> " if labels else "", context.get_record_type())


class _Printer(SinkWriter):
    def __init__(self, prefix: str, type_info: TypeInformation) -> None:
        self._prefix = prefix
        self._format = print_format(type_info)
        self._lines: list[str] = []

    def write(self, record: Any, timestamp: int | None) -> None:
        self._lines.append(f"{self._prefix}{self._format(record)}\n")

    def get_encoding(self) -> Encoding:
        return line_encoding(self._format, start=self._prefix)

    def write_columns(self, columns: Sequence[Column]) -> None:
        self._lines.append(columns[0].data.decode())

    def flush(self) -> None:
        if self._lines:
            text, self._lines = "".join(self._lines), []
            sys.stdout.write(text)
            sys.stdout.flush()

    def close(self) -> None:
        self.flush()


@dataclass(frozen=True)
class Collected:
    """Pickled records for the script. It drops those whose `number` it has had from `writer`."""

    writer: str
    number: int
    records: bytes


class CollectSink(Sink):
    """With checkpointing on, records reach the script only when a checkpoint holds them."""

    def create_writer(self, context: SinkContext) -> SinkWriter:
        assert isinstance(context, WriterContext)
        self._report = context.operator.job.report
        return _Collector(context)

    def commit(self, committable: tuple[str, int, bytes]) -> None:
        self._report(Collected(*committable))


class _Collector(SinkWriter):
    def __init__(self, context: WriterContext) -> None:
        self._job = context.operator.job
        self._writer_id = context.get_writer_id()
        self._two_phase = self._job.settings[options.CHECKPOINT_INTERVAL] > 0
        self._records: list[Any] = []
        self._chunks: list[tuple[str, int, bytes]] = []
        self._number = 0

    def write(self, record: Any, timestamp: int | None) -> None:
        self._records.append(record)

    def flush(self) -> None:
        if self._records:
            self._number += 1
            chunk = self._writer_id, self._number, self._job.serializer.dumps(self._records)
            self._records = []
            if self._two_phase:
                self._chunks.append(chunk)
            else:
                self._job.report(Collected(*chunk))

    def prepare_commit(self, checkpoint_id: int, is_last: bool) -> Iterable[Any]:
        chunks, self._chunks = self._chunks, []
        return chunks
