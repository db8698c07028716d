"""Compressed input. The members of an archive are read one after another, as one stream."""

import io
import os
import re
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from importlib import import_module
from typing import Any, BinaryIO

from headrace._engine.core.errors import BadRecordError
from headrace._engine.core.extras import import_extra
from headrace._engine.core.formats import ZSTD_MODULE, is_storage_failure, waits_for_rest

_BY_EXTENSION = {
    ".gz": "gzip",
    ".gzip": "gzip",
    ".bz2": "bzip2",
    ".xz": "xz",
    ".zst": "zstd",
    ".zstd": "zstd",
}
_SIGNATURES = {
    "gzip": rb"\x1f\x8b\x08",
    "bzip2": rb"BZh[1-9]1AY&SY",
    "xz": rb"\xfd7zXZ\x00",
    "zstd": rb"\x28\xb5\x2f\xfd",
}
_CHUNK_BYTES = 2**16


def compression_by_name(path: str) -> str | None:
    return _BY_EXTENSION.get(os.path.splitext(path)[1].lower())


def compression_by_start(start: bytes) -> str | None:
    """For a file under a passing name, such as `a.gz.part`. No text starts like these."""
    return next((name for name, sign in _SIGNATURES.items() if re.match(sign, start)), None)


def opener(compression: str, path: str) -> Callable[[BinaryIO], Any]:
    """Raises if the library is missing."""
    if compression == "gzip":
        return lambda file: import_module("gzip").open(file)
    if compression == "zstd":
        zstd = import_extra(ZSTD_MODULE, "zstd", path)
        return lambda file: zstd.open(file)
    if compression == "xz":
        new_decompressor = import_module("lzma").LZMADecompressor
    else:
        new_decompressor = import_module("bz2").BZ2Decompressor
    return lambda file: io.BufferedReader(_Members(file, new_decompressor))


@contextmanager
def unpacked(file: BinaryIO, path: str, compression: str | None) -> Iterator[BinaryIO]:
    """The contents from their start. Damage that is met in the block becomes an error by name."""
    file.seek(0)
    if compression is None:
        yield file
        return
    try:
        with opener(compression, path)(file) as contents:
            yield contents
    except Exception as error:
        is_own = type(error).__name__ in ("LZMAError", "ZstdError")
        if is_storage_failure(error) or not (
            is_own or isinstance(error, (OSError, EOFError, zlib.error))
        ):
            raise
        if not (isinstance(error, EOFError) and waits_for_rest(file)):
            raise BadRecordError(f"{path} cannot be unpacked: {error}") from None


class _Members(io.RawIOBase):
    """Python's own readers of xz and bzip2 end in silence at padding, or at a damaged member."""

    def __init__(self, file: BinaryIO, new_decompressor: Callable[[], Any]) -> None:
        self._file = file
        self._new_decompressor = new_decompressor
        self._rewind()

    def _rewind(self) -> None:
        self._file.seek(0)
        self._decompressor = self._new_decompressor()
        self._offset = 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        if whence == os.SEEK_END:
            raise io.UnsupportedOperation("the unpacked size is not known")
        offset += self._offset if whence == os.SEEK_CUR else 0
        if offset < self._offset:
            self._rewind()
        while self._offset < offset and self._next(min(offset - self._offset, _CHUNK_BYTES)):
            pass
        return self._offset

    def readinto(self, buffer: Any) -> int:
        data = self._next(len(buffer))
        buffer[: len(data)] = data
        return len(data)

    def _next(self, limit: int) -> bytes:
        data = b""
        while not data:
            packed = b""
            if self._decompressor.eof:
                packed = self._decompressor.unused_data
                while not (packed := packed.lstrip(b"\0")):
                    if not (packed := self._file.read(_CHUNK_BYTES)):
                        return b""
                self._decompressor = self._new_decompressor()
            elif self._decompressor.needs_input and not (packed := self._file.read(_CHUNK_BYTES)):
                raise EOFError("it ends too soon")
            data = self._decompressor.decompress(packed, limit)
        self._offset += len(data)
        return data
