"""The writer of `IcebergSink`. Rows wait in memory, and then in data files."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import pyarrow as pa

from headrace._engine.core.columns import Column, Encoding
from headrace._engine.core.errors import BadRecordError
from headrace._engine.core.row import Row, RowKind
from headrace._engine.core.sinks import SinkContext, SinkWriter
from headrace.datastream.connectors._iceberg.committing import Prepared, write_files
from headrace.datastream.connectors._iceberg.tables import Destination
from headrace.datastream.formats._arrow_batches import RowBatches

_HELD_BYTES = 128 << 20


def _is_change(record: Any) -> bool:
    return type(record) is Row and record._row_kind is not RowKind.INSERT


class IcebergWriter(SinkWriter):
    _holds_no_user_code = True

    def __init__(self, destination: Destination, context: SinkContext) -> None:
        self.table = destination.load()
        self._run = context.get_run_id()
        self._batches = RowBatches(destination.written_type(self.table))
        self._records: list[Any] = []
        self._files: list[dict[str, Any]] = []

    def write(self, record: Any, timestamp: int | None) -> None:
        if _is_change(record):
            raise BadRecordError(
                f"IcebergSink only appends, so it cannot take a Row of the kind "
                f"{record._row_kind.name}. To keep a history, put the kind in a field"
            )
        self._records.append(record)

    def get_encoding(self) -> Encoding | None:
        if not (plain := self._batches.encoding()):
            return None
        encode = plain.encode

        def encode_if_appended(record: Any, timestamp: int | None) -> tuple[Any, ...]:
            if _is_change(record):
                raise BadRecordError  # so `write` gets the record, and says what is wrong
            return encode(record, timestamp)

        return Encoding(encode_if_appended, plain.classes)

    def write_columns(self, columns: Sequence[Column]) -> None:
        self.flush()
        self._batches.add_columns(columns)

    def flush(self) -> None:
        records, self._records = self._records, []
        self._batches.add_records(records)
        if self._batches.held_bytes >= _HELD_BYTES:
            self._write_files()

    def _write_files(self) -> None:
        if batches := self._batches.take():
            self._files += write_files(self.table, pa.Table.from_batches(batches))

    def prepare_commit(self, checkpoint_id: int, is_last: bool) -> list[Prepared]:
        self._write_files()
        files, self._files = self._files, []
        uuid = str(self.table.metadata.table_uuid)
        prepared = Prepared(table=uuid, run=self._run, checkpoint=checkpoint_id, files=files)
        return [prepared] if files else []

    def close(self) -> None:
        for file in self._files:
            with suppress(OSError):  # then it stays, and no reader ever sees it
                self.table.io.delete(file["file_path"])
