"""Reads a Parquet file as rows. A position is the number of rows before it."""

from collections.abc import Iterator, Sequence
from typing import Any, BinaryIO

import pyarrow as pa

from headrace._engine.core.bad_records import BadRecord
from headrace._engine.core.errors import BadRecordError
from headrace._engine.core.formats import bad_record_of, is_storage_failure, waits_for_rest
from headrace._engine.core.log import log
from headrace._engine.core.parsing import Packed
from headrace._engine.core.row import Row, make_row
from headrace._engine.core.sources import Reading
from headrace.datastream.formats._arrow_reading import (
    Column,
    Matching,
    MismatchError,
    columns_of,
    expanded_bytes,
    plain_array,
)
from headrace.datastream.formats._parquet_sizes import Planner, TooLargeError, open_file, read_group
from headrace.datastream.formats._rows import bad_value, require_row_type, rows_of
from headrace.datastream.formats.parquet import ParquetColumnarRowInputFormat

_MAGIC = b"PAR1"

Batches = Sequence[Any]
"""One batch of rows, and the same again with INT96 timestamps in nanoseconds if it has any."""


class ParquetFileReader:
    def __init__(self, settings: ParquetColumnarRowInputFormat, path: str) -> None:
        self._settings, self._path = settings, path
        self._limit = settings._max_record_size
        self._row_type = require_row_type("Parquet", settings._row_type)
        self._names = self._row_type.get_field_names()

    def read(self, file: BinaryIO, position: int | None) -> Iterator[Reading]:
        if not file.read(1) or (_lacks_footer(file) and waits_for_rest(file)):
            return
        try:
            parquet = open_file(file)
            has_int96 = any(leaf.physical_type == "INT96" for leaf in parquet.schema)
            files = [parquet]
            if has_int96:
                files.append(open_file(file, parquet.metadata, int96_unit="ns"))
            columns = self._columns(files, warns=position is None)
            for batches, before in self._batches(file, files, columns, position or 0):
                yield from self._readings(batches, columns, before)
        except MismatchError as error:
            raise BadRecordError(f"{self._path}{error}") from None
        except BadRecordError:
            raise
        except (OSError, ValueError, pa.ArrowException) as error:
            if is_storage_failure(error):
                raise
            raise BadRecordError(f"{self._path} cannot be read as Parquet: {error}") from None

    def _columns(self, files: list[Any], warns: bool) -> list[Column]:
        settings, missing = self._settings, list[str]()
        matching = Matching(
            settings._is_case_sensitive, not settings._is_utc_timestamp, missing.append
        )
        columns = columns_of([each.schema_arrow for each in files], settings._row_type, matching)
        for name in missing if warns else ():
            log.warning("%s has no column %r, so that field is None", self._path, name)
        return columns

    def _batches(
        self, file: BinaryIO, files: list[Any], columns: list[Column], position: int
    ) -> Iterator[tuple[Batches, int]]:
        """Each batch from `position` on, and the number of rows before it."""
        parquet, names = files[0], {column.stored_name for column in columns}
        leaves = [n for n, path in enumerate(parquet.reader.column_paths) if path[0] in names]
        planner, before = Planner(file, parquet, leaves, self._limit), 0
        for index in range(parquet.num_row_groups):
            count = parquet.metadata.row_group(index).num_rows
            if count <= 0 or before + count <= position:
                before += count
                continue
            try:
                plan = planner.plan(index, self._settings._batch_size)
            except TooLargeError as error:
                raise BadRecordError(
                    f"{self._path}, rows {before + 1} to {before + count}: {error} "
                    f"{self._past_limit()}"
                ) from None
            readers = [
                open_file(file, parquet.metadata, plan.as_dictionaries, unit)
                if plan.as_dictionaries
                else each
                for each, unit in zip(files, ("us", "ns"), strict=False)
            ]
            streams = [read_group(each, index, leaves, plan) for each in readers]
            for batches in zip(*streams, strict=True):
                if (skipped := max(position - before, 0)) < len(batches[0]):
                    yield [each.slice(skipped) for each in batches], before + skipped
                before += len(batches[0])

    def _past_limit(self) -> str:
        return f"larger than the limit of {self._limit:,} bytes, which max_record_size sets"

    def _readings(self, batches: Batches, columns: list[Column], before: int) -> Iterator[Reading]:
        """A batch that is too large is halved, so that dictionaries expand a part at a time."""
        count = len(batches[0])
        if sum(map(expanded_bytes, batches[0].columns)) <= self._limit:
            if packed := self._packed(batches[0], columns):
                yield packed, before + count
                return
            rows, bad = self._rows(batches, columns, before)
            yield (rows, before + count, bad) if bad else (rows, before + count)
        elif count == 1:
            reason = f"the row is {self._past_limit()}"
            yield [], before + 1, [BadRecord(reason, file=self._path, row=before + 1)]
        else:
            for half, start in _halves(batches):
                yield from self._readings(half, columns, before + start)

    def _packed(self, batch: Any, columns: list[Column]) -> Packed | None:
        if (parsers := self._settings._parsers) is None:
            return None
        try:
            arrays = [plain_array(_array(batch, c), c.field.data_type) for c in columns]
        except (TypeError, ValueError):
            return None
        return parsers.columns(pa.record_batch(arrays, names=self._names), self._row_type)

    def _rows(
        self, batches: Batches, columns: list[Column], before: int
    ) -> tuple[list[Row], list[BadRecord]]:
        """A batch that is not wholly good is halved until its bad rows stand alone."""
        try:
            if len(batches[0]) == 1:
                return [make_row([_value(batches, c) for c in columns], self._names)], []
            return rows_of([_values(batches, c) for c in columns], self._names), []
        except (ValueError, OverflowError) as error:
            if len(batches[0]) == 1:
                return [], [bad_record_of(error, file=self._path, row=before + 1)]
        (rows, bad), (more_rows, more_bad) = (
            self._rows(half, columns, before + start) for half, start in _halves(batches)
        )
        return rows + more_rows, bad + more_bad


def _halves(batches: Batches) -> list[tuple[Batches, int]]:
    """Each half, and the index of its first row."""
    half = len(batches[0]) // 2
    return [([each[:half] for each in batches], 0), ([each[half:] for each in batches], half)]


def _lacks_footer(file: BinaryIO) -> bool:
    """Whether the file starts as Parquet does, but does not end so."""
    size = file.seek(0, 2)
    file.seek(max(size - len(_MAGIC), len(_MAGIC)))
    if file.read(len(_MAGIC)) == _MAGIC:
        return False
    file.seek(0)
    return _MAGIC.startswith(file.read(len(_MAGIC)))


def _array(batch: Any, column: Column) -> Any:
    return pa.nulls(len(batch)) if column.stored_name is None else batch.column(column.stored_name)


def _values(batches: Batches, column: Column) -> list[Any]:
    return column.read(*[_array(batch, column) for batch in batches])


def _value(row: Batches, column: Column) -> Any:
    try:
        return _values(row, column)[0]
    except (ValueError, OverflowError) as error:
        array = _array(row[0], column)
        try:
            value = array[0].as_py()
        except (ValueError, OverflowError):
            value = array.to_string(skip_new_lines=True).encode(errors="replace").decode()
        field = column.field
        raise bad_value("column", field.name, field.data_type, value, error) from None
