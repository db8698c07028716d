"""Plans how to read a row group of a Parquet file in bounded memory.

A few bytes in the file can stand for gigabytes: through compression, a dictionary, prefixes that
values share, or runs of equal values. Each is looked for before any row is decoded.
"""

from collections.abc import Iterator, Sequence
from typing import Any, BinaryIO, NamedTuple

import pyarrow as pa
import pyarrow.parquet as pq

from headrace.datastream.formats._parquet_pages import Page, pages_of

_BATCH_BYTES = 2**23
"""What a batch is meant to hold."""
_WORST_BYTES = 2**26
"""What one column of a batch may hold, if all of its values are as long as its longest."""
_LIMITS_IN_A_PAGE = 8
_LIKELY_COMPRESSION = 16
"""A page is unpacked whole, and may have many rows. It is refused only if it passes both."""
_PROBED_ROWS = 64
_WIDTHS = {"BOOLEAN": 1, "INT32": 4, "FLOAT": 4, "BYTE_ARRAY": 4}


class TooLargeError(Exception):
    """The message says what is larger than the limit on a record."""


class Plan(NamedTuple):
    batch_rows: int
    safe_rows: int
    """The rows to decode at a time. They are fewer if some values may be far above the average."""
    as_dictionaries: tuple[int, ...]
    """The leaf columns that must stay dictionary-encoded until each row's size is known."""


class Planner:
    def __init__(self, file: BinaryIO, parquet: Any, leaves: list[int], limit: int) -> None:
        self._file, self._parquet, self._leaves, self._limit = file, parquet, leaves, limit
        self._encoded: Any = None
        self._is_dictionary: list[bool] = []

    def plan(self, index: int, batch_rows: int) -> Plan:
        # Asking for a column's metadata aborts the process if that is damaged. Starting to read
        # the column raises an error instead, and with batches of no rows it decodes nothing.
        list(self._parquet.reader.iter_batches(0, [index], self._leaves, use_threads=False))
        group = self._parquet.metadata.row_group(index)
        chunks = {leaf: group.column(leaf) for leaf in self._leaves}
        total = sum(
            max(chunk.total_uncompressed_size, chunk.num_values * self._width(leaf))
            for leaf, chunk in chunks.items()
        )
        if (row_bytes := total // group.num_rows) > self._limit:
            raise TooLargeError("the average row is")
        rows = max(min(batch_rows, group.num_rows, _BATCH_BYTES // (row_bytes + 1)), 1)
        safe_rows, as_dictionaries = rows, []
        for leaf, chunk in chunks.items():
            most_rows, as_dictionary = self._plan_chunk(index, leaf, chunk, rows, group.num_rows)
            safe_rows = max(min(safe_rows, most_rows), 1)
            as_dictionaries += [leaf] * as_dictionary
        return Plan(rows, safe_rows, tuple(as_dictionaries))

    def _width(self, leaf: int) -> int:
        column = self._parquet.schema.column(leaf)
        if column.physical_type == "FIXED_LEN_BYTE_ARRAY":
            return int(column.length)
        return _WIDTHS.get(column.physical_type, 8)

    def _plan_chunk(
        self, index: int, leaf: int, chunk: Any, rows: int, group_rows: int
    ) -> tuple[int, bool]:
        """The most rows for a batch, and whether to read the column as a dictionary."""
        is_list = self._parquet.schema.column(leaf).max_repetition_level > 0
        size, width = chunk.total_uncompressed_size, self._width(leaf)
        # One list may have all the values of the chunk.
        values = chunk.num_values if is_list else rows
        # A value is no longer than its page, but a dictionary may show that all are far shorter.
        is_delta = "DELTA_BYTE_ARRAY" in chunk.encodings
        is_encoded = chunk.physical_type == "BYTE_ARRAY" and "DICTIONARY" in str(chunk.encodings)
        longest, dictionary = size if is_delta or is_encoded else width, None
        if is_encoded and not is_delta and values * longest > _WORST_BYTES:
            dictionary = self._dictionary_of(index, leaf, chunk)
        if dictionary is not None:
            import pyarrow.compute as pc

            longest = width + (pc.max(pc.binary_length(dictionary)).as_py() or 0)
        if size <= _LIMITS_IN_A_PAGE * self._limit and values * longest <= _WORST_BYTES:
            return rows, False
        # Each header costs a request on S3, so they are read only now.
        pages = list(pages_of(self._file, chunk))
        for page in pages:
            self._check(page, width if is_list else 0)
        per_row = -(-chunk.num_values // group_rows) or 1
        longest = max(width, min(longest, max((page.unpacked_bytes for page in pages), default=0)))
        if is_list:
            values = max(rows * per_row, *(page.values for page in pages))
        if values * longest <= _WORST_BYTES:
            return rows, False
        # Arrow would add the values of plain pages to the dictionary, which then keeps growing.
        if dictionary is not None and (is_list or not any(p.is_plain for p in pages)):
            return rows, True
        return _WORST_BYTES // (longest * per_row), False

    def _check(self, page: Page, width: int) -> None:
        most = max(
            _LIMITS_IN_A_PAGE * self._limit, _WORST_BYTES, _LIKELY_COMPRESSION * page.packed_bytes
        )
        if (size := max(page.unpacked_bytes, page.values * width)) > most:
            raise TooLargeError(f"a page that unpacks to {size:,} bytes is many times")

    def _dictionary_of(self, index: int, leaf: int, chunk: Any) -> Any:
        """None if Arrow cannot give it, as for a column that is marked as JSON."""
        if chunk.total_uncompressed_size > _LIMITS_IN_A_PAGE * self._limit:
            for page in pages_of(self._file, chunk):
                self._check(page, 0)
        if not self._encoded:
            self._encoded = open_file(self._file, self._parquet.metadata, self._leaves)
            self._is_dictionary = list(_are_dictionaries(pa.struct(self._encoded.schema_arrow)))
        if not self._is_dictionary[leaf]:
            return None
        reader = self._encoded.reader
        # The dictionary comes whole with the first batch that has a value.
        for batch in reader.iter_batches(_PROBED_ROWS, [index], [leaf], use_threads=False):
            array = batch.column(0)
            while not pa.types.is_dictionary(array.type):
                array = array.field(0) if pa.types.is_struct(array.type) else array.values
            if len(array.dictionary):
                return array.dictionary
        return pa.array([], pa.binary())


def _are_dictionaries(kind: Any) -> Iterator[bool]:
    """For each leaf column in an Arrow type, whether it is read as a dictionary."""
    if isinstance(kind, pa.BaseExtensionType):
        yield from (False for _ in _are_dictionaries(kind.storage_type))
    elif not kind.num_fields:
        yield pa.types.is_dictionary(kind)
    else:
        for index in range(kind.num_fields):
            yield from _are_dictionaries(kind.field(index).type)


def read_group(parquet: Any, index: int, leaves: list[int], plan: Plan) -> Iterator[Any]:
    """The batches of a row group. Small ones are joined, since each costs the job some time."""
    batches = parquet.reader.iter_batches(plan.safe_rows, [index], leaves, use_threads=False)
    if plan.safe_rows == plan.batch_rows or plan.as_dictionaries:
        yield from batches
        return
    held, size = [], 0
    for batch in batches:
        held.append(batch)
        size += batch.get_total_buffer_size()
        if size >= _BATCH_BYTES or (len(held) + 1) * plan.safe_rows > plan.batch_rows:
            yield from pa.Table.from_batches(held).combine_chunks().to_batches()
            held, size = [], 0
    yield from held


def open_file(
    file: BinaryIO,
    metadata: Any = None,
    as_dictionaries: Sequence[int] = (),
    int96_unit: str = "us",
) -> Any:
    # Arrow's own threads must not touch the file, and a row group is never held whole.
    return pq.ParquetFile(
        file,
        metadata=metadata,
        read_dictionary=list(as_dictionaries),
        buffer_size=2**20,
        pre_buffer=False,
        coerce_int96_timestamp_unit=int96_unit,
    )
