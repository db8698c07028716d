"""What the file systems behind a network have in common."""

import errno
import io
import os
import signal
import threading
import time
from collections.abc import Callable
from typing import Any, BinaryIO

_FIRST_FETCH_BYTES = 128 << 10
_MAX_FETCH_BYTES = 8 << 20
_SILENCE_SECONDS = 1


def split(path: str) -> tuple[str, str]:
    """The server or bucket, and the rest without its first slash."""
    authority, _, rest = path.partition("://")[2].partition("/")
    return authority, rest


def start_daemon(name: str, work: Callable[[], None]) -> threading.Thread:
    """It takes no stop signal, which would leave the main thread asleep with its handler unrun."""
    thread = threading.Thread(target=work, name=name, daemon=True)
    before = signal.pthread_sigmask(signal.SIG_BLOCK, (signal.SIGINT, signal.SIGTERM))
    try:
        thread.start()
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, before)
    return thread


class Silence:
    """Calls fail at once just after a timeout, so that a series of them waits only once."""

    def __init__(self) -> None:
        self._until: dict[str, float] = {}

    def note(self, server: str) -> None:
        self._until[server] = time.monotonic() + _SILENCE_SECONDS

    def check(self, server: str, path: str) -> None:
        if time.monotonic() < self._until.get(server, 0):
            raise OSError(errno.ETIMEDOUT, "the server has just failed to answer in time", path)


def open_ranges(path: str, size: int, fetch: Callable[[int, int], bytes]) -> BinaryIO:
    """A file whose bytes come from `fetch(offset, length)`."""
    return io.BufferedReader(_Ranges(path, size, fetch), 64 << 10)


class _Ranges(io.RawIOBase):
    """Fetches grow while reading is in order. No connection is held, so a reader may pause."""

    def __init__(self, path: str, size: int, fetch: Callable[[int, int], bytes]) -> None:
        self.name = path
        self._size = size
        self._fetch = fetch
        self._position = self._window_start = 0
        self._window = memoryview(b"")

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        position = offset + (0, self._position, self._size)[whence]
        if position < 0:
            raise OSError(errno.EINVAL, os.strerror(errno.EINVAL), self.name)
        self._position = position
        return position

    def readinto(self, buffer: Any) -> int:
        if self._position >= self._size:
            return 0
        if not 0 <= self._position - self._window_start < len(self._window):
            self._move_window(len(buffer))
        data = self._window[self._position - self._window_start :][: len(buffer)]
        buffer[: len(data)] = data
        self._position += len(data)
        return len(data)

    def close(self) -> None:
        self._window = memoryview(b"")
        super().close()

    def _move_window(self, wanted: int) -> None:
        is_in_order = self._position == self._window_start + len(self._window)
        ahead = 2 * len(self._window) if is_in_order else 0
        length = min(max(wanted, ahead, _FIRST_FETCH_BYTES), _MAX_FETCH_BYTES)
        length = min(length, self._size - self._position)
        data = self._fetch(self._position, length)
        if len(data) != length:
            raise OSError(errno.EIO, f"{len(data):,} bytes came in place of {length:,}", self.name)
        self._window_start, self._window = self._position, memoryview(data)
