"""Files of text, a record for each line."""

import codecs
import io
import re
from collections.abc import Iterator
from typing import Any, BinaryIO

from headrace._engine.core.errors import BadRecordError
from headrace._engine.core.formats import FileFormat
from headrace._engine.core.typeinfo import TypeInformation, Types
from headrace.common.serialization import _charset

# Small at first, so that a reader with many files soon learns which one is furthest behind.
_FIRST_BLOCK_BYTES = 2**10
_FULL_BLOCK_BYTES = 2**16
_FULL_PACKED_BYTES = 2**18
_MAX_LINE_LENGTH = 2**24


class StreamFormat(FileFormat):
    """How a `FileSource` turns a file into records."""

    @staticmethod
    def text_line_format(charset_name: str = "UTF-8") -> "StreamFormat":
        """Lines without their ends, which may be LF, CRLF or CR. A byte-order mark is dropped."""
        charset = _charset("text_line_format", charset_name)
        return _TextLines("utf-8-sig" if charset == "utf-8" else charset)


class _TextLines(StreamFormat):
    """A position is the offset, the decoder's state, the start of a line and that line's number."""

    def __init__(self, charset: str) -> None:
        self._charset = charset

    def get_produced_type(self) -> TypeInformation:
        return Types.STRING()

    def read(self, file: BinaryIO, path: str, position: Any) -> Iterator[tuple[Any, Any]]:
        decoder = io.IncrementalNewlineDecoder(codecs.getincrementaldecoder(self._charset)(), True)
        offset, state, unfinished, line = position or (0, decoder.getstate(), "", 1)
        decoder.setstate(state)
        file.seek(offset)
        size, data = _FIRST_BLOCK_BYTES, b"start"
        while data:
            # A long line doubles the block, which keeps joining its parts linear.
            data = file.read(
                max(size, min(len(unfinished), _MAX_LINE_LENGTH + 1 - len(unfinished)))
            )
            if self._parsers and self._charset == "utf-8-sig" and len(unfinished) < size:
                data += file.readline(size)  # so that the next block starts with a line
                is_at_line_start = line > 1 and not unfinished and decoder.getstate() == (b"", 0)
                if is_at_line_start and (packed := self._parsers.lines(data)):
                    offset, line = offset + len(data), line + len(packed)
                    size = min(2 * size, _FULL_PACKED_BYTES)
                    yield packed, (offset, decoder.getstate(), "", line)
                    continue
            try:
                lines = decoder.decode(data, final=not data).split("\n")
            except UnicodeError as error:
                # The lowest bit of the state is a CR, held back in case an LF follows.
                raise self._undecodable(path, line, decoder.getstate()[1] & 1, error) from None
            lines[0] = unfinished + lines[0]
            if line == 1:  # a codec that names its byte order, such as UTF-16LE, keeps the mark
                lines[0] = lines[0].removeprefix("\ufeff")
            if len(lines[0]) > _MAX_LINE_LENGTH:
                raise BadRecordError(
                    f"{path}, line {line}: the line is longer than the limit of "
                    f"{_MAX_LINE_LENGTH:,} characters"
                )
            unfinished = lines.pop() if data or not lines[-1] else ""
            offset, line = offset + len(data), line + len(lines)
            size = min(2 * size, _FULL_BLOCK_BYTES)
            if lines:
                yield lines, (offset, decoder.getstate(), unfinished, line)

    def _undecodable(
        self, path: str, line: int, held_cr: int, error: UnicodeError
    ) -> BadRecordError:
        problem = str(error)
        if isinstance(error, UnicodeDecodeError):
            before = error.object[: error.start].decode(error.encoding, "replace")
            line += len(re.findall(r"\r\n?|\n", "\r" * held_cr + before))
            problem = f"it holds the byte {error.object[error.start]:#04x}"
        return BadRecordError(
            f"{path}, line {line}: the text is not {self._charset.removesuffix('-sig').upper()}: "
            f"{problem}. Name the file's charset in text_line_format(), such as 'windows-1252' "
            "or 'UTF-16'"
        )
