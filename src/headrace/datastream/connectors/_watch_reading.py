"""A subtask's side of a watched folder: it reads a file as far as the watcher has seen it.

The split ends there, and begins again from its position at the next news. It stays open, and so
holds event time back, only while more records of the file are likely to come soon.
"""

import io
import os
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Any, BinaryIO, NamedTuple, cast

from headrace._engine.core.errors import BadRecordError, HeadraceError
from headrace._engine.core.following import Followed
from headrace._engine.core.formats import FileFormat
from headrace._engine.core.log import log
from headrace._engine.core.places import numbered, numbers_of
from headrace._engine.core.sources import Reading
from headrace.datastream.connectors._compression import unpacked
from headrace.datastream.connectors._input_files import InputUnavailableError
from headrace.datastream.connectors._watch_files import (
    CHANGING,
    COPY,
    SETTLED,
    FileChangedError,
    Sighting,
    is_local,
    reopened,
    require_same,
)

_RETRY_SECONDS = 1
"""For a file that is not where it was seen. News of it usually comes sooner."""


class Progress(NamedTuple):
    """Checkpoints hold it as a plain tuple, so only add at its end."""

    position: Any = None
    """The format's own."""
    size: int | None = None
    """The file's size when it was last read to its end."""
    held_in: str | None = None
    """The file's phase at that time, if something was left for later."""
    lacks_line_end: bool = False
    """Whether the last record was taken without one."""
    skipped: tuple[int, str | None] | None = None
    """The size and compression of a start that was read once, but left no position."""


class _PastTheEndError(HeadraceError):
    """More has been read of the file than the copy holds that took its place."""


class _Arrived(io.BufferedIOBase):
    """The first `size` bytes of a file. `check` raises if they have been overwritten."""

    def __init__(self, file: BinaryIO, size: int, check: Callable[[], None]) -> None:
        self._file, self._size, self._check = file, size, check
        self._offset = file.seek(0)
        self.has_met_end = self.is_cut_short = False

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        offset += (0, self._offset, self._size)[whence]
        if whence == os.SEEK_SET and offset > self._size:
            raise _PastTheEndError
        self._offset = self._file.seek(offset)
        return self._offset

    def tell(self) -> int:
        return self._offset

    def read(self, size: int | None = -1) -> bytes:
        return self._take(self._file.read, size)

    def readline(self, size: int | None = -1) -> bytes:
        return self._take(self._file.readline, size)

    def _take(self, read: Callable[[int], bytes], size: int | None) -> bytes:
        left = self._size - self._offset
        data = read(left if size is None or size < 0 else min(size, left))
        self._check()
        self._offset += len(data)
        self.has_met_end |= self._offset >= self._size
        return data

    def waits_for_rest(self) -> bool:
        self.is_cut_short = True
        return True


class WatchedFileReader:
    """Reads one split from one position. `wake` asks for the next turn at once."""

    def __init__(self, format: FileFormat, followed: Followed, wake: Callable[[], None]) -> None:
        self._format, self._followed, self._wake = format, followed, wake
        self._seen = Sighting(*followed.news)
        self._progress = Progress(*followed.progress or ())
        self._is_unfinished = False
        """Whether the format has found that the file ends inside a record."""

    @property
    def _position(self) -> Any:
        return self._followed._replace(progress=tuple(self._progress)).position

    def read(self, is_in_time_order: bool) -> Iterator[Reading]:
        seen = self._seen
        if self._followed.is_last:
            self._report_loss()
            return
        while seen.phase == COPY:
            yield [], self._position
        while self._has_more():
            try:
                yield from self._read_on()
            except FileChangedError:
                retry_at = time.monotonic() + _RETRY_SECONDS
                while time.monotonic() < retry_at:
                    yield [], self._position
            else:
                self._wake()
                yield [], self._position
        # Files in time order wait for each other, so one that grows for ever must not stay open.
        expects_more = not is_in_time_order if seen.has_grown else self._progress.held_in
        while seen.phase == CHANGING and expects_more:
            yield [], self._position

    def read_to_end(self) -> Iterator[Reading]:
        """For a run after which no news will come, so that nothing can be left for later."""
        if self._followed.is_last:
            self._report_loss()
            return
        self._seen = self._seen._replace(phase=SETTLED)
        try:
            yield from self._read_on() if self._has_more() else ()
        except FileChangedError:
            raise InputUnavailableError(
                f"{self._seen.path} was moved or changed before it had been read to its end"
            ) from None

    def _has_more(self) -> bool:
        seen, progress = self._seen, self._progress
        return progress.size != seen.size or progress.held_in not in (None, seen.phase)

    def _report_loss(self) -> None:
        seen, progress = self._seen, self._progress
        if seen.phase != COPY and (progress.size != seen.size or progress.held_in):
            rest = "its last record was finished" if progress.size == seen.size else "it was read"
            log.warning(
                "%s was deleted, truncated or replaced before %s, so %s of it is missing from the "
                "output",
                seen.path,
                rest,
                "the end" if progress.position else "all",
            )

    def _read_on(self) -> Iterator[Reading]:
        """From the position to the end of what was seen."""
        seen = self._seen
        with reopened(seen) as file:
            # A remote file's reader keeps to the version that it opened.
            check = (lambda: require_same(file, seen)) if is_local(seen.path) else lambda: None
            if self._progress.skipped:
                yield from self._skip(file, check, *self._progress.skipped)
            if self._progress.lacks_line_end:
                self._report_split_record(file)
            arrived = _Arrived(file, seen.size, check)
            self._is_unfinished = is_faulty = False
            try:
                for reading in self._decode(arrived, seen.phase == SETTLED):
                    yield self._with_position(reading)
            except _PastTheEndError:
                pass
            except BadRecordError:
                # What is missing may explain the fault, as with a header that has yet to come.
                if not (is_faulty := seen.phase == CHANGING and arrived.has_met_end):
                    raise
        if arrived.is_cut_short and seen.phase == SETTLED:
            log.warning("%s is cut short. It will be read on when the rest has come", seen.path)
        is_taken = self._is_unfinished and seen.phase == SETTLED
        is_held = is_faulty or arrived.is_cut_short or (self._is_unfinished and not is_taken)
        self._progress = self._progress._replace(
            size=seen.size,
            held_in=seen.phase if is_held else None,
            lacks_line_end=is_taken or self._progress.lacks_line_end,
        )

    def _decode(
        self, arrived: _Arrived, is_final: bool, limit: int | None = None
    ) -> Iterator[Reading]:
        def holds_back_record() -> bool:
            self._is_unfinished = True
            return not is_final

        path = self._seen.path
        with unpacked(cast(BinaryIO, arrived), path, self._seen.compression) as contents:
            file: Any = contents if limit is None else _Arrived(contents, limit, lambda: None)
            file.holds_back_record = holds_back_record
            yield from self._format.read(file, path, self._progress.position)

    def _with_position(self, reading: Reading) -> Reading:
        records = reading[0]
        if self._progress.lacks_line_end and len(records) and records[0] == "":
            # The line end has come after all.
            records = numbered([*records][1:], (numbers_of(records) or ())[1:])
        self._progress = self._progress._replace(position=reading[1], lacks_line_end=False)
        if not len(records):
            self._wake()
        return records, self._position, *reading[2:]  # type: ignore[return-value]

    def _skip(
        self, file: BinaryIO, check: Callable[[], None], size: int, compression: str | None
    ) -> Iterator[Reading]:
        """Find the format's position by reading the start again, and dropping its records."""
        is_compressed_since = compression != self._seen.compression
        arrived = _Arrived(file, self._seen.size if is_compressed_since else size, check)
        self._is_unfinished = False
        with suppress(_PastTheEndError):
            for reading in self._decode(arrived, True, size if is_compressed_since else None):
                self._progress = self._progress._replace(position=reading[1])
                self._wake()
                yield [], self._position
        self._progress = self._progress._replace(skipped=None, lacks_line_end=self._is_unfinished)

    def _report_split_record(self, file: BinaryIO) -> None:
        seen, size = self._seen, self._progress.size
        if seen.compression or not size or size >= seen.size:
            return
        file.seek(size - 1)
        around = file.read(3).replace(b"\0", b"")
        if b"\r" not in around[:2] and b"\n" not in around[:2]:
            log.warning(
                "%s has grown after its last line was taken as finished, so that line is split in "
                "two. Give monitor_continuously() a quiet_period longer than its writer's pauses",
                seen.path,
            )
