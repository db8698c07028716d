"""Whether files are those that an earlier run read, and whether its output is still there."""

import os
import zlib
from collections.abc import Collection, Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from typing import Any

from headrace._engine.core.reruns import InputPart, Likeness
from headrace._engine.storage.base import Entry
from headrace._engine.storage.uris import storage_for
from headrace.datastream.connectors._buckets import _MAX_BUCKET_DEPTH
from headrace.datastream.connectors._input_files import (
    files_at,
    has_ends,
    identify,
    listing_errors,
)

_MAX_CHECKED_BYTES = 32 << 20
"""Larger input is not read twice. Its files are known by their ends and their times or ETags."""
_REMOTE_READERS = 8


class _InputFile(InputPart):
    def __init__(self, path: str, entry: Entry, is_read_whole: bool) -> None:
        self.key = self.name = path
        self._version = entry.modified or entry.version
        self._checksum = None
        with storage_for(path).open(path) as file:
            self._identity = identify(file, path, None)
            if is_read_whole:
                file.seek(0)
                self._checksum = 0
                while chunk := file.read(1 << 20):
                    self._checksum = zlib.crc32(chunk, self._checksum)

    def fingerprint(self) -> list[Any]:
        return [*self._identity, self._version, self._checksum]

    def compare(self, earlier: list[Any]) -> Likeness:
        size, head, tail, version, checksum = earlier
        if (size, head, tail) == self._identity:
            has_checksums = None not in (checksum, self._checksum)
            is_same = checksum == self._checksum if has_checksums else version == self._version
            return Likeness.SAME if is_same else Likeness.OVERLAPS
        if size < self._identity[0]:
            with listing_errors(self.key), storage_for(self.key).open(self.key) as file:
                if has_ends(file, size, head, tail):  # it has grown
                    return Likeness.OVERLAPS
        return Likeness.OTHER

    def was_there_at(self, time_ns: int) -> bool:
        """Unlike the modification time, the change time also shows when a file was moved in."""
        return self.key.startswith("/") and os.stat(self.key).st_ctime_ns < time_ns


def input_files(paths: Iterable[str], splits: Collection[str] | None) -> list[InputPart]:
    """The files at these paths that hold anything. With `splits`, only those that it names."""
    entries = {
        name: entry
        for path in paths
        for name, entry in files_at(path, is_watched=False, may_be_away=True).items()
        if entry.size and (splits is None or name in splits)
    }
    is_small = sum(entry.size for entry in entries.values()) <= _MAX_CHECKED_BYTES
    describe = partial(_describe, is_small)
    if all(name.startswith("/") for name in entries):
        return [*filter(None, map(describe, entries.items()))]
    with ThreadPoolExecutor(_REMOTE_READERS) as pool:
        return [*filter(None, pool.map(describe, entries.items()))]


def _describe(is_read_whole: bool, file: tuple[str, Entry]) -> InputPart | None:
    # The reader says what is wrong with a file that is gone or forbidden.
    with listing_errors(file[0]), suppress(FileNotFoundError, PermissionError):
        return _InputFile(*file, is_read_whole)
    return None


def has_part_file(folder: str, run_id: str, depth: int = _MAX_BUCKET_DEPTH) -> bool:
    """Whether a file that this run has published lies within `depth` levels of buckets."""
    try:
        entries = storage_for(folder).list(folder)
    except PermissionError:  # a sink needs no right to list, so nothing shows that they are gone
        return True
    names = (entry.name for entry in entries if not entry.is_folder)
    if any(f"-{run_id}-" in name and ".inprogress" not in name for name in names):
        return True
    # Buckets are mostly named by time, so the last ones are the likeliest.
    buckets = (f"{folder}/{entry.name}" for entry in reversed(entries) if entry.is_folder)
    return depth > 0 and any(has_part_file(each, run_id, depth - 1) for each in buckets)
