"""A file in another charset, seen as UTF-8."""

import codecs
import io
from typing import Any, BinaryIO, cast

from headrace._engine.core.errors import BadRecordError
from headrace._engine.core.formats import holds_back_record

_CHUNK_BYTES = 2**16


def in_utf8(file: BinaryIO, path: str, charset: str) -> BinaryIO:
    """As in a compressed file, a seek reads the file again up to that place."""
    if charset in ("utf-8", "utf-8-sig"):
        return file
    return cast(BinaryIO, _Transcoded(file, path, charset))


class _Transcoded:
    def __init__(self, file: BinaryIO, path: str, charset: str) -> None:
        self._file, self._path, self._charset = file, path, charset
        self.seek(0)

    def seek(self, offset: int) -> int:
        self._file.seek(0)
        if self._file.read(len(codecs.BOM_UTF8)) == codecs.BOM_UTF8:
            raise self._misnamed("it starts as UTF-8 does")
        self._file.seek(0)
        # Bytes that do not fit pass through, and are found where their line is known.
        self._decoder = codecs.getincrementaldecoder(self._charset)("surrogateescape")
        self._ready = io.BytesIO()
        left = offset
        while left and (data := self.read(min(left, _CHUNK_BYTES))):
            left -= len(data)
        return offset - left

    def read(self, size: int) -> bytes:
        parts = [self._ready.read(size)]
        while size := size - len(parts[-1]):
            data = self._file.read(_CHUNK_BYTES)
            if not data and self._decoder.getstate()[0] and self.holds_back_record():
                break
            try:
                text = self._decoder.decode(data, final=not data)
            except UnicodeError as error:
                raise self._misnamed(getattr(error, "reason", error)) from None
            if not (data or text):
                break
            self._ready = io.BytesIO(text.encode(errors="surrogateescape"))
            parts.append(self._ready.read(size))
        return b"".join(parts)

    def holds_back_record(self) -> bool:
        return holds_back_record(self._file)

    def _misnamed(self, problem: Any) -> BadRecordError:
        return BadRecordError(
            f"{self._path} is not {self._charset.upper()}, which set_charset() names: {problem}"
        )
