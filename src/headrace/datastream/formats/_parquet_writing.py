"""Writes rows as a Parquet file."""

from collections.abc import Sequence
from typing import Any, BinaryIO

import pyarrow as pa
import pyarrow.parquet as pq

from headrace._engine.core.bulk import BulkWriter
from headrace._engine.core.columns import Column
from headrace.datastream.formats._arrow_batches import RowBatches
from headrace.datastream.formats._fitting import RowFitter
from headrace.table.types import DataType


class ParquetFileWriter(BulkWriter):
    """Batches wait in Arrow's form until there are enough for a row group."""

    def __init__(
        self,
        stream: BinaryIO,
        row_type: DataType,
        fitter: RowFitter,
        group_bytes: int,
        options: dict[str, Any],
    ) -> None:
        self._batches, self._group_bytes = RowBatches(row_type, fitter), group_bytes
        self._writer = pq.ParquetWriter(stream, self._batches.schema, **options)

    def write(self, records: list[Any]) -> None:
        self._batches.add_records(records)
        self._write_group(self._group_bytes)

    def write_columns(self, columns: Sequence[Column]) -> None:
        self._batches.add_columns(columns)
        self._write_group(self._group_bytes)

    def finish(self) -> None:
        self._write_group(0)
        self._writer.close()

    def _write_group(self, least_bytes: int) -> None:
        if self._batches.held_bytes >= least_bytes and (batches := self._batches.take()):
            self._writer.write_table(pa.Table.from_batches(batches))
