"""Splits a CSV file into records of text, in blocks that end where a record ends."""

import csv
import re
from codecs import BOM_UTF8
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, BinaryIO, NamedTuple

from headrace._engine.core.arguments import shorten
from headrace._engine.core.errors import BadRecordError
from headrace.datastream.formats._csv_options import Options

if TYPE_CHECKING:
    from _csv import Reader

# Small at first, so that slow functions downstream still meet checkpoints early.
_FIRST_BLOCK_BYTES = 2**10
_FULL_BLOCK_BYTES = 2**16
_ESCAPES = {"n": "\n", "r": "\r", "t": "\t", "0": "\0"}

Position = tuple[int, int]
"""The byte offset and the line number at which the next record starts."""

START: Position = (0, 1)


class Block(NamedTuple):
    records: list[list[str]]
    lines: Sequence[int]
    """The line on which each record starts."""
    end: Position


def bad_record(path: str, line: int, problem: str) -> BadRecordError:
    return BadRecordError(f"{path}, line {line}: {problem}")


def is_blank(cells: Sequence[str]) -> bool:
    return not "".join(cells).strip()


def allow_cells_of(size: int) -> None:
    if size > csv.field_size_limit():
        csv.field_size_limit(size)


def read_blocks(file: BinaryIO, path: str, options: Options, start: Position) -> Iterator[Block]:
    """Every record from `start` on. The ones before a damaged record come before its error."""
    offset, line = start
    file.seek(offset)
    if offset == 0:
        offset = file.seek(len(BOM_UTF8) if file.read(len(BOM_UTF8)) == BOM_UTF8 else 0)
    limit = options.max_record_bytes
    size, pending = _FIRST_BLOCK_BYTES, b""
    while True:
        # A long record doubles the buffer, so parsing it again and again stays linear. The byte
        # past the limit tells a final CR from the start of a CRLF.
        data = file.read(max(1, min(max(size, len(pending)), limit + 1 - len(pending))))
        pending += data
        if not pending:
            return
        allow_cells_of(len(pending))
        lines = pending.splitlines(keepends=True)
        if not pending.endswith(b"\n"):
            unfinished = lines.pop()
            if not data:
                lines.append(unfinished + b"\n")
        records, starts, used, problem = _parse(lines, line, options)
        if used:
            length = min(sum(map(len, lines[:used])), len(pending))
            offset, line, pending = offset + length, line + used, pending[length:]
            size = min(2 * size, _FULL_BLOCK_BYTES)
            yield Block(records, starts, (offset, line))
        elif problem:
            raise bad_record(path, line, problem)
        elif not data:
            problem = f"the file ends inside a quote or escape in {_excerpt(lines[0])}. {_QUOTING}"
            raise bad_record(path, line, problem)
        elif len(pending) > limit:
            problem = (
                f"the record {_excerpt(pending)} is longer than the limit of {limit} bytes. "
                "Look for a quote that is not closed, or call set_max_record_size()"
            )
            raise bad_record(path, line, problem)


_QUOTING = (
    "Close every quoted value and double the quotes inside it, or call set_escape_char() or "
    "disable_quote_char()"
)


def _excerpt(data: bytes) -> str:
    return shorten(data[:100].decode(errors="replace").rstrip())


def _parse(
    lines: list[bytes], first_line: int, options: Options
) -> tuple[list[list[str]], Sequence[int], int, str]:
    """The leading whole records, their line numbers, the lines used and what is wrong after."""
    if not options.allow_comments:
        with suppress(csv.Error, UnicodeDecodeError):
            records = list(cell_reader(iter(lines), options))
            if len(records) == len(lines):
                return records, range(first_line, first_line + len(lines)), len(lines), ""

    feed = iter(lines)
    reader = cell_reader(feed, options)
    records, starts, comments, problem = [], [], 0, ""
    try:
        while (used := reader.line_num + comments) < len(lines):
            if options.allow_comments and lines[used].lstrip(b" ").startswith(b"#"):
                next(feed)
                comments += 1
            else:
                records.append(next(reader))
                starts.append(first_line + used)
    except UnicodeDecodeError as error:
        problem = (
            f"{_excerpt(error.object)} is not UTF-8: it holds the byte "
            f"{error.object[error.start]:#04x}. Save the file as UTF-8"
        )
    except csv.Error as error:
        # Running out of lines only means that the record goes on in the next block.
        if "end of data" not in str(error):
            problem = f"{error} in {_excerpt(lines[used])}. {_QUOTING}"
    return records, starts, used, problem


def cell_reader(lines: Iterator[bytes], options: Options) -> "Reader":
    texts: Iterator[str] = map(bytes.decode, lines)
    escape = None if options.escape == options.quote else options.escape
    if escape:
        texts = map(_control_escapes(escape), texts)
    return csv.reader(
        texts,
        delimiter=options.separator or ",",
        quotechar=options.quote,
        quoting=csv.QUOTE_MINIMAL if options.quote else csv.QUOTE_NONE,
        escapechar=escape,
        skipinitialspace=options.space_after_separator,
        strict=True,
    )


def _control_escapes(escape: str) -> Callable[[str], str]:
    """Flink reads an escaped `n` as a line break, where the csv module would read an `n`."""
    pair = re.compile(f"{re.escape(escape)}(.)")
    return lambda text: pair.sub(lambda found: escape + _ESCAPES.get(found[1], found[1]), text)
