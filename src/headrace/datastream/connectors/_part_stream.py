"""The bytes of one output file, compressed if the sink asks for that."""

import io
import zlib
from collections.abc import Callable
from typing import Any, NamedTuple

from headrace._engine.core.extras import import_extra
from headrace._engine.core.formats import ZSTD_MODULE
from headrace._engine.storage.base import OutputFile


class Compression(NamedTuple):
    suffix: str
    new_compressor: Callable[[], Any]


def _gzip() -> Any:
    return zlib.compressobj(wbits=16 + zlib.MAX_WBITS)


def _zstd() -> Any:
    zstd = import_extra(ZSTD_MODULE, "zstd", "Writing zstd")
    return zstd.ZstdCompressor(options={zstd.CompressionParameter.checksum_flag: True})


COMPRESSIONS = {"gzip": Compression(".gz", _gzip), "zstd": Compression(".zst", _zstd)}


class PartStream(io.BufferedIOBase):
    """`size` counts what it was given, and `stored` what went into the file."""

    def __init__(self, file: OutputFile, compression: Compression | None) -> None:
        self.size = self.stored = 0
        self.is_discarded = False
        self._file = file
        self._compression = compression
        self._compressor: Any = None

    def writable(self) -> bool:
        return True

    def tell(self) -> int:
        return self.size

    def write(self, data: Any) -> int:
        data = bytes(data)
        if not self.is_discarded:  # a dropped bulk writer may still write its footer
            self.size += len(data)
            if self._compression:
                self._compressor = self._compressor or self._compression.new_compressor()
            self._store(self._compressor.compress(data) if self._compressor else data)
        return len(data)

    def end_frame(self) -> None:
        """Make the file valid if it is cut here. Readers take frames in a row as one."""
        if compressor := self._compressor:
            self._compressor = None
            self._store(compressor.flush())

    def _store(self, data: bytes) -> None:
        self._file.write(data)
        self.stored += len(data)
