"""Files of text, a record for each line."""

import codecs
import io
import re
from collections.abc import Iterator
from typing import Any, BinaryIO

from headrace._engine.core.arguments import require_int
from headrace._engine.core.bad_records import BadRecord
from headrace._engine.core.blocks import next_block_size
from headrace._engine.core.errors import BadRecordError
from headrace._engine.core.formats import (
    FIRST_BLOCK_BYTES,
    FULL_BLOCK_BYTES,
    MAX_RECORD_SIZE,
    SHOWN_OF_LONG_LINE,
    SKIPPING_BYTES,
    UTF_16_MARKS,
    FileFormat,
    holds_back_record,
)
from headrace._engine.core.places import numbered, numbers_from
from headrace._engine.core.sources import Reading
from headrace._engine.core.text import require_charset
from headrace._engine.core.typeinfo import TypeInformation, Types

# A byte that does not fit the charset becomes one of these halves of a surrogate pair.
_FIRST_MARK = 0xDC00
_MARK = re.compile("[\udc00-\udcff]")
_MARKING = "headrace.mark"
_CHARSET_ADVICE = (
    "Name the file's charset in text_line_format(), such as 'windows-1252' or 'UTF-16'"
)


def _mark(error: Any) -> tuple[str, int]:
    return "".join(chr(_FIRST_MARK + b) for b in error.object[error.start : error.end]), error.end


codecs.register_error(_MARKING, _mark)


def _is_within_line(unfinished: str | None, decoder: io.IncrementalNewlineDecoder) -> bool:
    """The decoder may hold part of a character, or a CR that could be the start of a CRLF."""
    undecoded, flags = decoder.getstate()
    return bool(unfinished or undecoded or flags & 1)


class StreamFormat(FileFormat):
    """Says how a `FileSource` turns a file into records."""

    @staticmethod
    def text_line_format(
        charset_name: str = "UTF-8", *, max_line_length: int = MAX_RECORD_SIZE
    ) -> "StreamFormat":
        """Return a format that reads each line as a string, without its line end.

        A line may end with LF, CRLF or CR. A byte-order mark is dropped.
        """
        charset = require_charset("text_line_format", charset_name)
        limit = require_int("text_line_format", max_line_length, 1)
        return _TextLines("utf-8-sig" if charset == "utf-8" else charset, limit)


class _TextLines(StreamFormat):
    """A position is the offset, the decoder's state, the start of a line and that line's number.

    The start is None within a line that has been refused as too long.
    """

    def __init__(self, charset: str, limit: int) -> None:
        self._charset = charset
        self._limit = limit

    def get_produced_type(self) -> TypeInformation:
        return Types.STRING()

    def read(self, file: BinaryIO, path: str, position: Any) -> Iterator[Reading]:
        codec = codecs.getincrementaldecoder(self._charset)()
        decoder = io.IncrementalNewlineDecoder(codec, True)
        offset, state, unfinished, line = position or (0, decoder.getstate(), "", 1)
        decoder.setstate(state)
        file.seek(offset)
        limit, size, data = self._limit, FIRST_BLOCK_BYTES, b"start"
        has_marks = bool(unfinished and _MARK.search(unfinished))
        while data:
            # A long line doubles the block, which keeps joining its parts linear.
            held = len(unfinished or "")
            wanted = max(size, min(held, limit + 1 - held))
            data = file.read(SKIPPING_BYTES if unfinished is None else wanted)
            if not data and _is_within_line(unfinished, decoder) and holds_back_record(file):
                return
            if self._parsers and self._charset == "utf-8-sig" and held < size:
                data += file.readline(size)  # so that the next block starts with a line
                is_at_line_start = line > 1 and unfinished == "" and decoder.getstate() == (b"", 0)
                if (
                    is_at_line_start
                    and len(data) <= limit
                    and (packed := self._parsers.lines(data))
                ):
                    records = numbered(packed, numbers_from(line, len(packed)))
                    offset, line = offset + len(data), line + len(packed)
                    size = next_block_size(size, len(packed))
                    yield records, (offset, decoder.getstate(), "", line)
                    continue
            state = decoder.getstate()
            try:
                text = decoder.decode(data, final=not data)
            except UnicodeError as error:
                self._refuse_whole_file(path, error, data if offset == 0 else b"")
                decoder.setstate(state)
                codec.errors, has_marks = _MARKING, True
                text = decoder.decode(data, final=not data)
                codec.errors = "strict"
            offset, size = offset + len(data), min(2 * size, FULL_BLOCK_BYTES)
            if unfinished is None:
                _, line_end, text = text.partition("\n")
                if not line_end:
                    yield [], (offset, decoder.getstate(), None, line)
                    continue
                unfinished, line = "", line + 1

            lines = text.split("\n")
            lines[0] = unfinished + lines[0]
            if line == 1:  # a codec that names its byte order, such as UTF-16LE, keeps the mark
                lines[0] = lines[0].removeprefix("\ufeff")
            is_too_long = len(unfinished) + len(text) > limit and max(map(len, lines)) > limit
            if len(lines[-1]) > limit:
                unfinished = None
            else:
                unfinished = lines.pop() if data or not lines[-1] else ""
            first_line, line = line, line + len(lines) - (unfinished is None)
            after = offset, decoder.getstate(), unfinished, line
            if lines and (has_marks or is_too_long):
                good, bad = self._sort_out(lines, path, first_line)
                has_marks = bool(unfinished and _MARK.search(unfinished))
                numbers = numbers_from(first_line, len(good), (each.line for each in bad))
                yield numbered(good, numbers), after, bad
            elif lines:
                yield numbered(lines, numbers_from(first_line, len(lines))), after

    def _sort_out(
        self, lines: list[str], path: str, first_line: int
    ) -> tuple[list[str], list[BadRecord]]:
        good, bad = [], []
        for number, text in enumerate(lines, first_line):
            raw: str | bytes
            if len(text) > self._limit:
                raw = _MARK.sub("\ufffd", text[:SHOWN_OF_LONG_LINE])
                reason = (
                    f"the line is longer than the limit of {self._limit:,} characters, which "
                    "max_line_length sets"
                )
            elif mark := _MARK.search(text):
                is_utf8 = self._charset == "utf-8-sig"
                raw = (
                    text.encode(errors="surrogateescape") if is_utf8 else _MARK.sub("\ufffd", text)
                )
                reason = self._undecodable(f"it holds the byte {ord(mark[0]) - _FIRST_MARK:#04x}")
            else:
                good.append(text)
                continue
            bad.append(BadRecord(reason, raw=raw, file=path, line=number))
        return good, bad

    def _refuse_whole_file(self, path: str, error: UnicodeError, start: bytes) -> None:
        """Most lines of UTF-16 would pass for UTF-8, so skipping the others would not do."""
        if not isinstance(error, UnicodeDecodeError) or "BOM" in error.reason:
            problem = str(error)
        elif start.startswith(UTF_16_MARKS) and not self._charset.startswith(("utf-16", "utf-32")):
            problem = "it starts as UTF-16 does"
        else:
            return
        raise BadRecordError(f"{path}, line 1: {self._undecodable(problem)}") from None

    def _undecodable(self, problem: str) -> str:
        charset = self._charset.removesuffix("-sig").upper()
        return f"the text is not {charset}: {problem}. {_CHARSET_ADVICE}"
