"""Reads a Parquet file as rows. A position is the number of rows before it."""

from collections.abc import Iterator
from typing import Any, BinaryIO, NamedTuple

import pyarrow as pa
import pyarrow.parquet as pq

from headrace._engine.core.arguments import shorten
from headrace._engine.core.bad_records import BadRecord
from headrace._engine.core.errors import BadRecordError
from headrace._engine.core.formats import bad_record_of, is_storage_failure, waits_for_rest
from headrace._engine.core.log import log
from headrace._engine.core.parsing import Packed
from headrace._engine.core.row import Row, make_row
from headrace._engine.core.sources import Reading
from headrace.datastream.formats._arrow import Read, fields_of, plain_array, reader
from headrace.datastream.formats._rows import bad_value, require_row_type, rows_of
from headrace.datastream.formats.parquet import ParquetColumnarRowInputFormat
from headrace.table.types import RowField

_MAGIC = b"PAR1"
_BUFFER_BYTES = 2**20
_BATCH_BYTES = 2**23


class _Column(NamedTuple):
    field: RowField
    stored_name: str | None
    read: Read

    def array(self, batch: Any) -> Any:
        return pa.nulls(len(batch)) if self.stored_name is None else batch.column(self.stored_name)


class ParquetFileReader:
    def __init__(self, settings: ParquetColumnarRowInputFormat, path: str) -> None:
        self._settings, self._path = settings, path
        self._fields = fields_of(settings._row_type)
        self._names = [field.name for field in self._fields]
        self._row_type = require_row_type("Parquet", settings._row_type)

    def read(self, file: BinaryIO, position: int | None) -> Iterator[Reading]:
        if not file.read(1) or (_lacks_footer(file) and waits_for_rest(file)):
            return
        try:
            # Arrow's own threads must not touch the file, and a row group is never held whole.
            parquet = pq.ParquetFile(
                file, buffer_size=_BUFFER_BYTES, pre_buffer=False, coerce_int96_timestamp_unit="us"
            )
            columns = [self._column(parquet, field, position is None) for field in self._fields]
            stored_names = {column.stored_name for column in columns} - {None}
            if not stored_names:
                raise BadRecordError(
                    f"{self._path} has none of the columns {shorten(self._names)}. It has "
                    f"{shorten(parquet.schema_arrow.names)}"
                )
            for batch, before in self._batches(parquet, stored_names, position or 0):
                if packed := self._packed(batch, columns):
                    yield packed, before + len(batch)
                    continue
                rows, bad = self._rows(batch, columns, before)
                yield (rows, before + len(batch), bad) if bad else (rows, before + len(batch))
        except (OSError, pa.ArrowException) as error:
            if is_storage_failure(error):
                raise
            raise BadRecordError(f"{self._path} cannot be read as Parquet: {error}") from None

    def _column(self, parquet: Any, field: RowField, warns: bool) -> _Column:
        schema, declared = parquet.schema_arrow, field.data_type
        fold = str if self._settings._is_case_sensitive else str.lower
        matches = [name for name in schema.names if fold(name) == fold(field.name)]
        if len(matches) > 1 or not (matches or declared._nullable):
            raise BadRecordError(
                f"{self._path} needs one column {field.name!r}, but has {shorten(schema.names)}"
            )
        if not matches:
            if warns:
                log.warning("%s has no column %r, so that field is None", self._path, field.name)
            return _Column(field, None, reader(pa.null(), declared))
        [name] = matches
        in_local_zone = (
            declared._name == "TIMESTAMP"
            and not self._settings._is_utc_timestamp
            and any(leaf.path == name and leaf.physical_type == "INT96" for leaf in parquet.schema)
        )
        stored = schema.field(name).type
        try:
            return _Column(field, name, reader(stored, declared, in_local_zone))
        except TypeError:
            raise BadRecordError(
                f"{self._path}: column {name!r} is declared as {declared}, but is "
                f"stored as {stored}"
            ) from None

    def _batches(self, parquet: Any, names: set[Any], position: int) -> Iterator[tuple[Any, int]]:
        """Each batch from `position` on, and the number of rows before it."""
        before = 0
        for index in range(parquet.num_row_groups):
            group = parquet.metadata.row_group(index)
            if group.num_rows <= 0 or before + group.num_rows <= position:
                before += group.num_rows
                continue
            size = min(self._settings._batch_size, self._rows_that_fit(group, before))
            for batch in parquet.iter_batches(size, [index], sorted(names), use_threads=False):
                if (skipped := max(position - before, 0)) < len(batch):
                    yield batch.slice(skipped), before + skipped
                before += len(batch)

    def _rows_that_fit(self, group: Any, before: int) -> int:
        # Asking for one column's size would abort the process if its metadata were damaged.
        row_bytes: int = max(group.total_byte_size, 0) // group.num_rows
        if row_bytes > self._settings._max_record_size:
            raise BadRecordError(
                f"{self._path}, rows {before + 1} to {before + group.num_rows}: the average row "
                f"{self._too_large()}"
            )
        return max(_BATCH_BYTES // (row_bytes + 1), 1)

    def _too_large(self) -> str:
        limit = self._settings._max_record_size
        return f"is larger than the limit of {limit:,} bytes, which max_record_size sets"

    def _packed(self, batch: Any, columns: list[_Column]) -> Packed | None:
        parsers = self._settings._parsers
        if parsers is None or batch.nbytes > self._settings._max_record_size:
            return None
        try:
            arrays = [plain_array(c.array(batch), c.field.data_type) for c in columns]
        except (TypeError, ValueError):
            return None
        return parsers.columns(pa.record_batch(arrays, names=self._names), self._row_type)

    def _rows(
        self, batch: Any, columns: list[_Column], before: int
    ) -> tuple[list[Row], list[BadRecord]]:
        """A batch that is not wholly good is halved until its bad rows stand alone."""
        try:
            if batch.nbytes > self._settings._max_record_size:
                raise ValueError(f"the row {self._too_large()}")
            if len(batch) == 1:
                return [make_row([_value(batch, c) for c in columns], self._names)], []
            return rows_of([c.read(c.array(batch)) for c in columns], self._names), []
        except (ValueError, OverflowError) as error:
            if len(batch) == 1:
                return [], [bad_record_of(error, file=self._path, row=before + 1)]
        half = len(batch) // 2
        rows, bad = self._rows(batch[:half], columns, before)
        more_rows, more_bad = self._rows(batch[half:], columns, before + half)
        return rows + more_rows, bad + more_bad


def _lacks_footer(file: BinaryIO) -> bool:
    """Whether the file starts as Parquet does, but does not end so."""
    size = file.seek(0, 2)
    file.seek(max(size - len(_MAGIC), len(_MAGIC)))
    if file.read(len(_MAGIC)) == _MAGIC:
        return False
    file.seek(0)
    return _MAGIC.startswith(file.read(len(_MAGIC)))


def _value(row: Any, column: _Column) -> Any:
    array = column.array(row)
    try:
        return column.read(array)[0]
    except (ValueError, OverflowError) as error:
        try:
            value = array[0].as_py()
        except (ValueError, OverflowError):
            value = array.to_string(skip_new_lines=True).encode(errors="replace").decode()
        field = column.field
        raise bad_value("column", field.name, field.data_type, value, error) from None
