"""Files with a JSON value on each line."""

from codecs import BOM_UTF8
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from typing import Any, BinaryIO

from headrace._engine.core.bad_records import BadRecord
from headrace._engine.core.blocks import next_block_size
from headrace._engine.core.bulk import BulkWriter
from headrace._engine.core.columns import Column
from headrace._engine.core.errors import BadRecordError
from headrace._engine.core.formats import (
    FIRST_BLOCK_BYTES,
    FULL_BLOCK_BYTES,
    SHOWN_OF_LONG_LINE,
    SKIPPING_BYTES,
    UTF_16_MARKS,
    bad_record_of,
    holds_back_record,
)
from headrace._engine.core.parsing import Packed, Parsers
from headrace._engine.core.places import numbered, numbers_from
from headrace._engine.core.sources import Reading
from headrace.datastream.formats._json_reading import JsonReader
from headrace.datastream.formats._json_writing import JsonWriter
from headrace.datastream.formats._rows import raw_line


def read_lines(
    file: BinaryIO,
    path: str,
    position: Any,
    reader: JsonReader,
    limit: int,
    parsers: Callable[[], Parsers | None],
) -> Iterator[Reading]:
    """A position is an offset, its line's number, and whether that line was refused as too long."""
    offset, line, is_refused = position or (_start_of_text(file, path), 1, False)
    file.seek(offset)
    size = FIRST_BLOCK_BYTES
    while data := file.readline(SKIPPING_BYTES) if is_refused else _block(file, size, limit):
        offset += len(data)
        if is_refused:
            is_refused = not data.endswith(b"\n")
            line += not is_refused
            if is_refused:
                yield [], (offset, line, True)
            continue
        if len(data) <= limit and data.endswith(b"\n"):
            rows, count, bad = _packed(data, reader, parsers(), path, line)
            if rows:
                size, line = next_block_size(size, count), line + count
                yield (rows, (offset, line, False), bad) if bad else (rows, (offset, line, False))
                continue
        size = min(2 * size, FULL_BLOCK_BYTES)
        lines = data.removesuffix(b"\n").split(b"\n")
        is_refused = len(lines[-1]) > limit and not data.endswith(b"\n")
        first_line, line = line, line + len(lines) - is_refused
        records, bad = _decode(lines, reader, limit, path, first_line)
        good = numbered(records, _lines_of_records(lines, first_line, len(records), bad))
        if bad:
            yield good, (offset, line, is_refused), bad
        elif records:
            yield good, (offset, line, is_refused)


def _lines_of_records(
    lines: list[bytes], first_line: int, count: int, bad: list[BadRecord]
) -> Sequence[int]:
    """The numbers of the `count` lines that are neither blank nor bad."""
    if count == len(lines):
        return numbers_from(first_line, count)
    blank = [number for number, line in enumerate(lines, first_line) if not line.strip()]
    return numbers_from(first_line, count, [*blank, *(each.line for each in bad)])


def _packed(
    data: bytes, reader: JsonReader, parsers: Parsers | None, path: str, first_line: int
) -> tuple[Packed | None, int, list[BadRecord]]:
    """The rows in native memory, the number of lines, and the bad records."""
    bad: list[BadRecord] = []
    dropped: list[int] = []

    def read_odd(index: int, line: bytes) -> Any:
        records = _sort_out([line], reader, len(data), path, first_line + index, bad)
        return records[0] if records else dropped.append(first_line + index)

    rows = reader.packed(data, parsers, read_odd)
    if rows:
        rows.numbers = numbers_from(first_line, len(rows), dropped)
    return rows, len(rows or ()) + len(dropped), bad


def _block(file: BinaryIO, size: int, limit: int) -> bytes:
    """Whole lines, unless the last is too long."""
    data = file.read(size)
    if not data.endswith(b"\n"):
        data += file.readline(limit + len(b"\r\n"))
    whole = data.rfind(b"\n") + 1
    return data[:whole] if 0 < len(data) - whole <= limit and holds_back_record(file) else data


def _start_of_text(file: BinaryIO, path: str) -> int:
    """Refuses a whole file of another kind, pieces of which might pass for records."""
    file.seek(0)
    head = file.read(FIRST_BLOCK_BYTES)
    if head.startswith(UTF_16_MARKS):
        raise BadRecordError(f"{path} is not UTF-8: it starts as UTF-16 does. Save it as UTF-8")
    first, _, rest = head.removeprefix(BOM_UTF8).lstrip().partition(b"\n")
    if first.rstrip() in (b"[", b"[{") or (first.rstrip() == b"{" and rest.lstrip()[:1] == b'"'):
        raise BadRecordError(
            f"{path} is not JSON lines: its first value spans several lines. Save it with one "
            "record on each line, and no array around them"
        )
    return len(BOM_UTF8) if head.startswith(BOM_UTF8) else 0


def _decode(
    lines: list[bytes], reader: JsonReader, limit: int, path: str, first_line: int
) -> tuple[list[Any], list[BadRecord]]:
    if max(map(len, lines)) <= limit:
        with suppress(ValueError):
            return reader.all(list(filter(bytes.strip, lines))), []
    bad: list[BadRecord] = []
    return _sort_out(lines, reader, limit, path, first_line, bad), bad


def _sort_out(
    lines: list[bytes],
    reader: JsonReader,
    limit: int,
    path: str,
    first_line: int,
    bad: list[BadRecord],
) -> list[Any]:
    """The good records. The others are added to `bad`."""
    records = []
    for number, line in enumerate(lines, first_line):
        if len(line) - line.endswith(b"\r") > limit:
            reason = (
                f"the line is longer than the limit of {limit:,} bytes, which max_record_size sets"
            )
            start = line[:SHOWN_OF_LONG_LINE].decode(errors="replace")
            bad.append(BadRecord(reason, raw=start, file=path, line=number))
        elif line.strip():
            try:
                if (record := reader.one(line.rstrip(b"\r"))) is None:
                    raise BadRecordError("the record is null")
                records.append(record)
            except ValueError as error:
                bad.append(bad_record_of(error, raw=raw_line(line), file=path, line=number))
    return records


class JsonLinesWriter(BulkWriter):
    def __init__(self, stream: BinaryIO, writer: JsonWriter) -> None:
        self._stream, self._writer = stream, writer

    def write(self, records: list[Any]) -> None:
        text = "\n".join(self._writer.texts(records)) + "\n"
        self._stream.write(text.encode(errors="backslashreplace"))

    def write_columns(self, columns: Sequence[Column]) -> None:
        self._stream.write(columns[0].data)
