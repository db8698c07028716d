"""Avro's container files. fastavro's own reader can neither seek nor bound what it unpacks."""

import zlib
from collections.abc import Iterator
from contextlib import suppress
from functools import lru_cache
from importlib import import_module
from io import BytesIO
from typing import Any, BinaryIO

from headrace._engine.core.bad_records import BadRecord
from headrace._engine.core.bulk import BulkWriter
from headrace._engine.core.errors import BadRecordError, HeadraceError
from headrace._engine.core.extras import import_extra
from headrace._engine.core.formats import (
    ZSTD_MODULE,
    is_storage_failure,
    waits_for_rest,
)
from headrace._engine.core.sources import Reading
from headrace._engine.core.text import unwritable
from headrace.datastream.formats._avro_reading import Style, reader
from headrace.datastream.formats._avro_schema import Schema, fastavro
from headrace.datastream.formats._avro_writing import AvroWriter, Change

_MAGIC = b"Obj\x01"
_SYNC_BYTES = 16
_MAX_HEADER_BYTES = 2**20
_RECORDS_AT_ONCE = 4096
_METADATA = {"type": "map", "values": "bytes"}


def read_records(
    file: BinaryIO, path: str, position: Any, schema: Schema, limit: int
) -> Iterator[Reading]:
    """A position is the offset of a block, and the number of records before it.

    Inside a block it has a third number, that of the block's records that have been read.
    """
    try:
        yield from _read_blocks(file, path, position, schema, limit)
    except Exception as error:  # damage shows as any of a dozen errors
        if isinstance(error, HeadraceError) or is_storage_failure(error):
            raise
        if isinstance(error, EOFError) and waits_for_rest(file):
            return
        cause = "it ends too soon" if isinstance(error, EOFError) else str(error)[:300]
        raise BadRecordError(f"{path} cannot be read as Avro: {cause}") from None


def _read_blocks(
    file: BinaryIO, path: str, position: Any, schema: Schema, limit: int
) -> Iterator[Reading]:
    read = fastavro().schemaless_reader
    size = file.seek(0, 2)
    file.seek(0)
    head = BytesIO(file.read(_MAX_HEADER_BYTES))
    if not size:
        return
    if head.read(len(_MAGIC)) != _MAGIC:
        raise ValueError("it does not start as an Avro file does")
    metadata, sync = read(head, _METADATA), head.read(_SYNC_BYTES)
    written_with = Schema(metadata["avro.schema"].decode())
    codec = metadata.get("avro.codec", b"null").decode()
    resolve = reader(written_with.root, schema.root, Style(has_rows=False))
    offset, before, done = (*(position or (head.tell(), 0)), 0)[:3]
    file.seek(offset)
    while (offset := file.tell()) < size:
        count, length = read(file, "long"), read(file, "long")
        if count < 0 or length < 0:
            raise ValueError(f"the block after record {before} is damaged")
        if length <= limit and file.tell() + length + _SYNC_BYTES > size and waits_for_rest(file):
            return
        data = None
        if max(count, length) <= limit:
            packed = file.read(length)
            if file.read(_SYNC_BYTES) != sync:
                raise ValueError(f"the block after record {before} is damaged or cut short")
            data = _unpack(packed, codec, limit)
        if data is None or len(data) > limit:
            raise BadRecordError(
                f"{path}, row {before + 1}: its block is larger than the limit of {limit:,} bytes, "
                "which max_record_size sets"
            )
        block, after = BytesIO(data), file.tell()
        for _ in range(done):
            read(block, written_with.plain, handle_unicode_errors="replace")
        while True:
            rows = range(before + done + 1, before + min(done + _RECORDS_AT_ONCE, count) + 1)
            records, bad = _records(block, rows, written_with, resolve, path)
            if (done := done + len(rows)) >= count:
                break
            yield records, (offset, before, done), bad
        if block.read(1):
            raise ValueError(f"the block after record {before} is damaged")
        before, done = before + count, 0
        yield records, (after, before), bad


def _records(
    block: BytesIO, rows: range, written_with: Schema, resolve: Change, path: str
) -> tuple[list[Any], list[BadRecord]]:
    read, plain = fastavro().schemaless_reader, written_with.plain
    records, bad = [], []
    for row in rows:
        start = block.tell()
        try:
            records.append(resolve(read(block, plain)))
        except ValueError as error:
            # If the record is not damaged but only unfit, this finds where the next one starts.
            block.seek(start)
            value = read(block, plain, handle_unicode_errors="replace")
            with suppress(ValueError):
                value = _as_written(written_with)(value)
            reason = f"the record does not fit the Avro schema: {str(error)[:600]}"
            bad.append(BadRecord(reason, value=value, file=path, row=row))
    return records, bad


@lru_cache(maxsize=1)
def _as_written(schema: Schema) -> Change:
    return reader(schema.root, schema.root, Style(has_rows=False))


def _unpack(data: bytes, codec: str, limit: int) -> Any:
    """More than `limit` bytes, or None, if there are more."""
    if codec == "null":
        return data
    if codec == "snappy":
        arrow = import_extra("pyarrow", "parquet", "An Avro file with Snappy compression")
        # The data starts with its unpacked size, seven bits to a byte, and ends with a checksum.
        last = next(i for i, byte in enumerate(data[:5]) if byte < 0x80)
        if (size := sum((data[i] & 0x7F) << 7 * i for i in range(last + 1))) > limit:
            return None
        unpacked = arrow.decompress(data[:-4], size, "snappy", asbytes=True)
        if zlib.crc32(unpacked) != int.from_bytes(data[-4:]):
            raise ValueError("a block has the wrong checksum")
        return unpacked
    if codec == "deflate":
        unpacker = zlib.decompressobj(-zlib.MAX_WBITS)
    elif codec == "bzip2":
        unpacker = import_module("bz2").BZ2Decompressor()
    elif codec == "xz":
        unpacker = import_module("lzma").LZMADecompressor()
    elif codec == "zstandard":
        unpacker = import_extra(ZSTD_MODULE, "zstd", "An Avro file with zstd").ZstdDecompressor()
    else:
        raise ValueError(f"its codec {codec!r} is not supported")
    return unpacker.decompress(data, limit + 1)


class AvroFileWriter(BulkWriter):
    """fastavro makes the blocks with the plain schema, but the header must have the user's."""

    def __init__(self, stream: BinaryIO, writer: AvroWriter) -> None:
        self._stream, self._writer, self._blocks = stream, writer, BytesIO()
        self._file = fastavro().write.Writer(self._blocks, writer.schema.plain, codec="deflate")
        sync = self._take_blocks()[-_SYNC_BYTES:]
        metadata = {"avro.codec": b"deflate", "avro.schema": writer.schema.text.encode()}
        fastavro().schemaless_writer(self._blocks, _METADATA, metadata)
        stream.write(_MAGIC + self._take_blocks() + sync)

    def write(self, records: list[Any]) -> None:
        try:
            for datum in self._writer.datums(records):
                self._file.write(datum)
        except UnicodeEncodeError as error:
            raise unwritable(error, "utf-8") from None
        self._stream.write(self._take_blocks())

    def finish(self) -> None:
        self._file.flush()
        self._stream.write(self._take_blocks())

    def _take_blocks(self) -> bytes:
        data = self._blocks.getvalue()
        self._blocks.truncate(self._blocks.seek(0))
        return data
