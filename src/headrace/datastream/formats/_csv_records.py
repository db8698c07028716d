"""Splits a CSV file into records of text, in blocks that end where a record ends."""

import csv
import re
from codecs import BOM_UTF8
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import lru_cache
from io import BytesIO
from typing import TYPE_CHECKING, BinaryIO, NamedTuple

from headrace._engine.core.arguments import shorten
from headrace._engine.core.bad_records import BadRecord
from headrace._engine.core.blocks import next_block_size
from headrace._engine.core.errors import BadRecordError
from headrace._engine.core.formats import (
    FIRST_BLOCK_BYTES,
    FULL_BLOCK_BYTES,
    UTF_16_MARKS,
    holds_back_record,
)
from headrace._engine.core.parsing import Packed
from headrace.datastream.formats._csv_options import Options
from headrace.datastream.formats._rows import raw_line

if TYPE_CHECKING:
    from _csv import Reader

_ESCAPES = {"n": "\n", "r": "\r", "t": "\t", "0": "\0"}

Position = tuple[int, int]
"""The byte offset and the line number at which the next record starts."""

START: Position = (0, 1)


class Block(NamedTuple):
    records: list[list[str]]
    lines: Sequence[int]
    """The line on which each record starts."""
    sources: Sequence[bytes]
    """Each record as it is in the file."""
    damaged: list[BadRecord]
    """What could not be split into cells. It has no file name yet."""
    end: Position
    packed: Packed | None = None
    """Finished rows. `records` then has only the last, and `damaged` is all that is bad."""


def bad_record(path: str, line: int, problem: str) -> BadRecordError:
    return BadRecordError(f"{path}, line {line}: {problem}")


def is_blank(cells: Sequence[str]) -> bool:
    return not "".join(cells).strip()


def allow_cells_of(size: int) -> None:
    if size > csv.field_size_limit():
        csv.field_size_limit(size)


def has_markup(data: bytes, options: Options) -> bool:
    """Whether splitting at line ends and separators might not be all that there is to do."""
    has_quote = bool(options.quote and options.quote.encode() in data)
    return has_quote or has_escapes_or_comments(data, options)


def has_escapes_or_comments(data: bytes, options: Options) -> bool:
    marks = (
        None if options.escape == options.quote else options.escape,
        "#" * options.allow_comments,
    )
    return any(mark.encode() in data for mark in marks if mark)


def read_blocks(
    file: BinaryIO,
    path: str,
    options: Options,
    start: Position,
    pack: Callable[[bytes, Position], Block | None] | None = None,
) -> Iterator[Block]:
    """Every record from `start` on. `pack` is offered whole lines first, and where they start."""
    offset, line = start
    file.seek(offset)
    if offset == 0:
        head = file.read(len(BOM_UTF8))
        if head.startswith(UTF_16_MARKS):
            raise bad_record(path, line, _undecodable(options, "it starts as UTF-16 does"))
        offset = file.seek(len(BOM_UTF8) if head == BOM_UTF8 else 0)
    limit = options.max_record_bytes
    # `ahead` has what was read in search of the end of a long record, and lay past it.
    size, pending, ahead = FIRST_BLOCK_BYTES, b"", BytesIO()
    while True:
        # A long record doubles the buffer, so scanning it again and again stays linear. The byte
        # past the limit tells a final CR from the start of a CRLF.
        wanted = max(1, min(max(size, len(pending)), limit + 1 - len(pending)))
        data = ahead.read(wanted) or file.read(wanted)
        is_long = len(pending) > FULL_BLOCK_BYTES
        pending += data
        if not pending or (not data and holds_back_record(file)):
            return
        length = 0 if is_long else pending.rfind(b"\n") + 1
        if pack and length and (packed := pack(pending[:length], (offset, line))):
            first_line, (offset, line), pending = line, packed.end, pending[length:]
            size = next_block_size(size, line - first_line)
            yield packed
            continue
        allow_cells_of(len(pending))
        split = _long_record if is_long else _whole_records
        block, length, count = split(pending, line, options, not data)
        if length:
            offset, line, pending = offset + length, line + count, pending[length:]
            if is_long:
                pending, ahead = b"", BytesIO(pending + ahead.read())
            size = min(2 * size, FULL_BLOCK_BYTES)
            yield block._replace(end=(offset, line))
        elif len(pending) > limit:
            # It cannot be skipped, since only reading it whole would show where it ends.
            excerpt = shorten(pending[:100].decode(errors="replace").rstrip())
            problem = (
                f"the record {excerpt} is longer than the limit of {limit} bytes. "
                "Look for a quote that is not closed, or call set_max_record_size()"
            )
            raise bad_record(path, line, problem)


def _whole_records(
    data: bytes, first_line: int, options: Options, is_last: bool
) -> tuple[Block, int, int]:
    """The leading whole records, and the numbers of bytes and of lines that they take."""
    lines = data.splitlines(keepends=True)
    if not data.endswith(b"\n"):
        unfinished = lines.pop()
        if is_last:
            lines.append(unfinished + b"\n")
    block, used = leading_records(lines, first_line, options, is_last)
    return block, min(sum(map(len, lines[:used])), len(data)), used


def _long_record(
    data: bytes, first_line: int, options: Options, is_last: bool
) -> tuple[Block, int, int]:
    """The same as `_whole_records` for the first record alone, without an object for each line.

    A quote that is never closed makes one record of millions of short lines.
    """
    text = data + b"\n" if is_last and not data.endswith(b"\n") else data
    found = _record_pattern(options).match(text)
    assert found
    unfinished = Block([], [], [], [], START), 0, 0
    # The last few bytes may be the start of a CRLF, or of a separator that has several.
    left = len(text) - found.end()
    if not is_last and (left < 4 if not found["end"] else not left and found["end"] == b"\r"):
        return unfinished
    if found["end"]:
        record = text[: found.end()]
        block, _ = leading_records([record], first_line, options, is_last=True)
        count = record.count(b"\n") + record.count(b"\r") - record.count(b"\r\n")
        return block, min(len(record), len(data)), count
    if not (first := _LINE_END.search(text)) or (first.end() == len(text) and first[0] == b"\r"):
        return unfinished
    # A stray quote swallows the lines after it, so they get another chance.
    cause = _ENDS_IN_QUOTE if found.end() == len(text) else "text follows a closing quote"
    damaged = BadRecord(f"{cause}. {_QUOTING}", raw=raw_line(text[: first.end()]), line=first_line)
    return Block([], [], [], [damaged], START), min(first.end(), len(data)), 1


@lru_cache(maxsize=16)
def _record_pattern(options: Options) -> re.Pattern[bytes]:
    """Matches as much of a record as the csv module would read. It never backtracks.

    The group `end` is the record's line end, if it has come.
    """
    escape = None if options.escape == options.quote else options.escape

    def literal(mark: str | None) -> bytes:
        return re.escape(mark.encode()) if mark else b"(?!)"

    def up_to(*marks: str | None) -> bytes:
        """A run of bytes in which no mark starts, or an escape with the byte after it."""
        starts = b"".join(re.escape(mark.encode()[:1]) for mark in (*marks, escape) if mark)
        any_mark = b"|".join(map(literal, marks))
        return rb"[^%b]++|%b(?:.|\Z)|(?!%b)." % (starts, literal(escape), any_mark)

    separator, quote = options.separator or ",", literal(options.quote)
    parts = {
        b"comment": rb" *+#[^\r\n]*+" if options.allow_comments else b"(?!)",
        b"space": b" *+" if options.space_after_separator else b"",
        b"quote": quote,
        b"quoted": b"(?:%b|%b)*+" % (up_to(options.quote or '"'), 2 * quote),
        b"bare": b"(?:%b)*+" % up_to(separator, "\r", "\n"),
        b"separator": literal(separator),
    }
    parts[b"cell"] = b"%(space)b(?:%(quote)b%(quoted)b%(quote)b|(?!%(quote)b)%(bare)b)" % parts
    return re.compile(
        b"(?:%(comment)b|(?:%(cell)b%(separator)b)*+"
        b"(?:%(cell)b|%(space)b%(quote)b%(quoted)b))"
        rb"(?P<end>\r\n?|\n)?" % parts,
        re.DOTALL,
    )


_LINE_END = re.compile(rb"\r\n?|\n")
_ENDS_IN_QUOTE = "the file ends inside a quote or escape"
_QUOTING = (
    "Close every quoted value and double the quotes inside it, or call set_escape_char() or "
    "disable_quote_char()"
)


def _undecodable(options: Options, problem: str) -> str:
    return (
        f"the text is not {options.charset.upper()}: {problem}. Save the file as UTF-8, or call "
        "set_charset() with its charset, such as 'windows-1252' or 'UTF-16'"
    )


def leading_records(
    lines: list[bytes], first_line: int, options: Options, is_last: bool
) -> tuple[Block, int]:
    """The leading whole records, and the number of lines that they take."""
    if not options.allow_comments:
        with suppress(csv.Error, UnicodeDecodeError):
            records = list(cell_reader(map(bytes.decode, lines), options))
            if len(records) == len(lines):
                numbers = range(first_line, first_line + len(lines))
                return Block(records, numbers, lines, [], START), len(lines)

    # Wrong bytes must not hide where their record ends.
    texts = [line.decode(errors="surrogateescape") for line in lines]
    records, starts, sources, damaged = [], [], [], []
    used, reader = 0, None
    while used < len(lines):
        if options.allow_comments and lines[used].lstrip(b" ").startswith(b"#"):
            used, reader = used + 1, None
            continue
        if reader is None:
            skipped = used
            reader = cell_reader(map(texts.__getitem__, range(used, len(texts))), options)
        try:
            cells = next(reader)
            end = skipped + reader.line_num
            (source := b"".join(lines[used:end])).decode()
        except UnicodeDecodeError as error:
            problem = _undecodable(options, f"it holds the byte {source[error.start]:#04x}")
        except csv.Error as error:
            if (ran_out := "end of data" in str(error)) and not is_last:
                break  # the record goes on in the next block
            # A stray quote swallows the lines after it, so they get another chance.
            source, end, reader = lines[used], used + 1, None
            problem = f"{_ENDS_IN_QUOTE if ran_out else error}. {_QUOTING}"
        else:
            problem = ""
            records.append(cells)
            starts.append(first_line + used)
            sources.append(source)
        if problem:
            damaged.append(BadRecord(problem, raw=raw_line(source), line=first_line + used))
        used = end
    return Block(records, starts, sources, damaged, START), used


def cell_reader(texts: Iterator[str], options: Options) -> "Reader":
    escape = None if options.escape == options.quote else options.escape
    if escape:
        texts = map(_control_escapes(escape, options), texts)
    return csv.reader(
        texts,
        delimiter=options.separator or ",",
        quotechar=options.quote,
        quoting=csv.QUOTE_MINIMAL if options.quote else csv.QUOTE_NONE,
        escapechar=escape,
        skipinitialspace=options.space_after_separator,
        strict=True,
    )


def _control_escapes(escape: str, options: Options) -> Callable[[str], str]:
    """Flink reads an escaped `n` as a line break, where the csv module would read an `n`.

    The null value `\\N` keeps its escape, or it would be read as the text `N`.
    """
    pair = re.compile(f"{re.escape(escape)}(.)")
    meanings = dict(_ESCAPES)
    if options.has_escape_as_null():
        meanings["N"] = f"{escape}N"
    return lambda text: pair.sub(lambda found: escape + meanings.get(found[1], found[1]), text)
