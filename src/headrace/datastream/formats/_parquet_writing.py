"""Writes rows as a Parquet file."""

from collections.abc import Sequence
from typing import Any, BinaryIO

import pyarrow as pa
import pyarrow.parquet as pq

from headrace._engine.core.bulk import BulkWriter
from headrace._engine.core.columns import Column
from headrace._engine.core.row import Row
from headrace.datastream.formats._arrow_columns import array_of
from headrace.datastream.formats._arrow_types import arrow_field, fields_of
from headrace.datastream.formats._arrow_writing import to_array
from headrace.datastream.formats._fitting import RowFitter
from headrace.datastream.formats._rows import bad_value
from headrace.table.types import DataType, RowField

_ROWS_TO_CONVERT = 2048
_BYTES_OF_AN_ARRAY = 512
"""Beside its values, which counts where batches are tiny."""


class ParquetFileWriter(BulkWriter):
    """Rows wait as objects for a batch, and batches wait in Arrow's form for a row group."""

    def __init__(
        self,
        stream: BinaryIO,
        row_type: DataType,
        fitter: RowFitter,
        group_bytes: int,
        options: dict[str, Any],
    ) -> None:
        self._fields, self._fitter, self._group_bytes = fields_of(row_type), fitter, group_bytes
        self._schema = pa.schema([arrow_field(f.name, f.data_type) for f in self._fields])
        self._writer = pq.ParquetWriter(stream, self._schema, **options)
        self._rows: list[Row] = []
        self._batches: list[Any] = []
        self._held_bytes = 0

    def write(self, records: list[Any]) -> None:
        self._rows += self._fitter.rows(records)
        if len(self._rows) >= _ROWS_TO_CONVERT:
            self._convert()

    def write_columns(self, columns: Sequence[Column]) -> None:
        if self._rows:
            self._convert()
        self._add(list(map(array_of, columns, self._schema.types)))

    def finish(self) -> None:
        if self._rows:
            self._convert()
        if self._batches:
            self._write_group()
        self._writer.close()

    def _convert(self) -> None:
        columns = zip(*[row._values for row in self._rows], strict=True)
        arrays, self._rows = list(map(_array, columns, self._fields)), []
        self._add(arrays)

    def _add(self, arrays: list[Any]) -> None:
        self._batches.append(batch := pa.record_batch(arrays, schema=self._schema))
        self._held_bytes += batch.nbytes + _BYTES_OF_AN_ARRAY * len(arrays)
        if self._held_bytes >= self._group_bytes:
            self._write_group()

    def _write_group(self) -> None:
        self._writer.write_table(pa.Table.from_batches(self._batches))
        self._batches, self._held_bytes = [], 0


def _array(values: Sequence[Any], field: RowField) -> Any:
    try:
        return to_array(values, field.data_type)
    except ValueError:
        for value in values:
            try:
                to_array([value], field.data_type)
            except ValueError as error:
                raise bad_value("column", field.name, field.data_type, value, error) from None
        raise
