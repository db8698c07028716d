"""Gathers records as Arrow batches of a row type. Importing this module imports pyarrow."""

from collections.abc import Sequence
from typing import Any

import pyarrow as pa

from headrace._engine.core.columns import Column, Encoding
from headrace._engine.core.row import Row
from headrace.datastream.formats._arrow_columns import array_of, arrow_encoding
from headrace.datastream.formats._arrow_types import arrow_schema, fields_of
from headrace.datastream.formats._arrow_writing import to_array
from headrace.datastream.formats._fitting import RowFitter
from headrace.datastream.formats._rows import bad_value, require_row_type
from headrace.table.types import DataType, RowField

_ROWS_TO_CONVERT = 2048
_BYTES_OF_AN_ARRAY = 512
"""Beside its values, which counts where batches are tiny."""


class RowBatches:
    """Rows wait as objects until there are enough for a batch."""

    def __init__(self, row_type: DataType, fitter: RowFitter | None = None) -> None:
        self.schema = arrow_schema(row_type)
        self.held_bytes = 0
        self._row_type = row_type
        self._fitter = fitter or RowFitter(require_row_type("RowBatches", row_type))
        self._rows: list[Row] = []
        self._batches: list[Any] = []

    def encoding(self) -> Encoding | None:
        """How compiled code makes what `add_columns` takes."""
        return arrow_encoding(self._row_type)

    def add_records(self, records: list[Any]) -> None:
        self._rows += self._fitter.rows(records)
        if len(self._rows) >= _ROWS_TO_CONVERT:
            self._convert()

    def add_columns(self, columns: Sequence[Column]) -> None:
        self._convert()
        self._add(list(map(array_of, columns, self.schema.types)))

    def take(self) -> list[Any]:
        self._convert()
        batches, self._batches, self.held_bytes = self._batches, [], 0
        return batches

    def _convert(self) -> None:
        if self._rows:
            columns = zip(*[row._values for row in self._rows], strict=True)
            arrays, self._rows = list(map(_array, columns, fields_of(self._row_type))), []
            self._add(arrays)

    def _add(self, arrays: list[Any]) -> None:
        self._batches.append(batch := pa.record_batch(arrays, schema=self.schema))
        self.held_bytes += batch.nbytes + _BYTES_OF_AN_ARRAY * len(arrays)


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
