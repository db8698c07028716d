"""The bytes of one output file, compressed if the sink asks for that.

A job that writes fast would spend a third of its time in the kernel, and then wait for the disk at
each checkpoint. So large writes to a local file are made behind its back, by one thread for the
whole process, which also syncs as it goes. A file's writes keep their order. `end_frame` waits for
all of them and raises what any has raised, and no checkpoint records a size without it.
"""

import io
import os
import zlib
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor, wait
from functools import cache
from typing import Any, NamedTuple

from headrace._engine.core.extras import import_extra
from headrace._engine.core.formats import ZSTD_MODULE
from headrace._engine.storage.base import OutputFile

_LARGE_WRITE_BYTES = 64 << 10
_MAX_WAITING_BYTES = 16 << 20
_SYNC_BYTES = 32 << 20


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
    """`size` counts what it was given, and after `end_frame`, `stored` what went into the file."""

    def __init__(self, file: OutputFile, compression: Compression | None, is_local: bool) -> None:
        self.size = self.stored = self._synced = 0
        self._file, self._compression, self._is_local = file, compression, is_local
        self._compressor: Any = None
        self._is_discarded = False
        self._waiting = deque[tuple[Future[None], int]]()
        """Each write that may not be done yet, with the `size` before it."""

    def writable(self) -> bool:
        return True

    def tell(self) -> int:
        return self.size

    def write(self, data: Any) -> int:
        data = bytes(data)
        if self._is_discarded:  # a dropped bulk writer may still write its footer
            return len(data)
        self._wait_until(self.size - _MAX_WAITING_BYTES)
        is_large = self._is_local and len(data) >= _LARGE_WRITE_BYTES
        if not ((self._waiting or is_large) and self._hand_over(data)):
            self._wait_until(self.size + 1)
            self._put(data)
        self.size += len(data)
        return len(data)

    def end_frame(self) -> None:
        """Make the file valid if it is cut here. Readers take frames in a row as one."""
        self._wait_until(self.size + 1)
        if compressor := self._compressor:
            self._compressor = None
            self._store(compressor.flush())

    def discard(self) -> None:
        """Nothing touches the file once this has returned."""
        self._is_discarded = True
        wait([write for write, _ in self._waiting])

    def _hand_over(self, data: bytes) -> bool:
        try:
            write = _writing_thread(os.getpid()).submit(self._put_behind, data)
        except RuntimeError:  # the script has ended before its job, and Python allows no new work
            return False
        self._waiting.append((write, self.size))
        return True

    def _wait_until(self, size: int) -> None:
        """For the writes that start before this size. One that has failed stays to fail again."""
        while self._waiting and (self._waiting[0][1] < size or self._waiting[0][0].done()):
            self._waiting[0][0].result()
            self._waiting.popleft()

    def _put_behind(self, data: bytes) -> None:
        if not self._is_discarded:
            self._put(data)
            if self.stored >= self._synced + _SYNC_BYTES:
                self._synced = self.stored
                self._file.sync_so_far()

    def _put(self, data: bytes) -> None:
        if self._compression:
            self._compressor = self._compressor or self._compression.new_compressor()
        self._store(self._compressor.compress(data) if self._compressor else data)

    def _store(self, data: bytes) -> None:
        self._file.write(data)
        self.stored += len(data)


@cache
def _writing_thread(process: int) -> ThreadPoolExecutor:
    """A forked process needs a thread of its own."""
    return ThreadPoolExecutor(1, "headrace-file-sink")
