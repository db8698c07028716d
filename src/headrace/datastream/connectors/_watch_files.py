"""What is known of one file in a watched folder, and how the file is told from others.

A file is known by its inode, where the file system has one, and by checksums of its first bytes
and of the last bytes that were seen. A file *continues* a sighting if it has those same bytes in
the same places, whatever has been added behind them.
"""

import errno
import os
import time
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import BinaryIO, NamedTuple

from headrace._engine.core.errors import BadRecordError, HeadraceError
from headrace._engine.storage.base import Entry, ObjectStorage
from headrace._engine.storage.local import inode_of
from headrace._engine.storage.uris import storage_for
from headrace.datastream.connectors._compression import (
    compression_by_name,
    compression_by_start,
    unpacked,
)
from headrace.datastream.connectors._input_files import HEAD_BYTES, ends_of, has_ends
from headrace.datastream.connectors._watch_probes import birth_time, has_writer

_TRANSIENT_ERRORS = errno.ENOENT, errno.ENOTDIR, errno.EISDIR, errno.ESTALE, errno.EBUSY

# The phases of a file. They are text because they go into checkpoints.
COPY = "copy"
"""It may be a copy that is about to take the place of its original, so it is not read yet."""
CHANGING = "changing"
"""It has changed within the quiet period."""
QUIET = "quiet"
"""It has not, but its writer may well add to it."""
SETTLED = "settled"
"""Its last record counts as finished, with or without a line end."""


class FileChangedError(HeadraceError):
    """The path no longer leads to the bytes that were seen. The next listing will show why."""


class Sighting(NamedTuple):
    """The watcher's news of a file. Checkpoints hold it as a plain tuple: add only at its end."""

    path: str
    size: int
    head: int
    tail: int | None
    compression: str | None = None
    inode: int | None = None
    born: float | None = None
    modified: int | None = None
    version: int | str | None = None
    root: int | None = None
    """The inode of the watched folder. If that changes, the inodes of its files mean nothing."""
    phase: str = CHANGING
    has_grown: bool = False
    """Whether it was seen to grow under its present name."""
    original: str | None = None
    """In the phase COPY, the split that it may be a copy of."""


class Look(NamedTuple):
    """A sighting, with what matters only at this moment."""

    sighting: Sighting
    has_writer: bool | None
    age_seconds: float


def is_local(path: str) -> bool:
    return path.startswith("/")


@contextmanager
def opened(path: str) -> Iterator[BinaryIO]:
    try:
        with storage_for(path).open(path) as file:
            yield file
    except OSError as error:
        if error.errno in _TRANSIENT_ERRORS:
            raise FileChangedError(path) from None
        raise


@contextmanager
def reopened(seen: Sighting) -> Iterator[BinaryIO]:
    with opened(seen.path) as file:
        require_same(file, seen)
        yield file


def require_same(file: BinaryIO, seen: Sighting) -> None:
    if not _has_bytes_of(seen, file, is_local(seen.path)):
        raise FileChangedError(seen.path)


def look_at(path: str, entry: Entry, root: int | None, may_unpack: bool) -> Look:
    """The file up to its listed size."""
    with opened(path) as file:
        size = file.seek(0, os.SEEK_END)
        is_replaced = size != entry.size and isinstance(storage_for(path), ObjectStorage)
        if size < entry.size or is_replaced:
            raise FileChangedError(path)
        head, tail = ends_of(file, entry.size, is_local(path))
        born, writer, age = None, None, 0.0
        if is_local(path):
            status = os.fstat(file.fileno())
            if inode_of(status) != entry.inode:
                raise FileChangedError(path)
            born, age = birth_time(file.fileno()), max(time.time() - status.st_ctime, 0)
            writer = has_writer(file.fileno())
    compression = (compression_by_name(path) or compression_by_start(head)) if may_unpack else None
    seen = Sighting(path, entry.size, zlib.crc32(head), zlib.crc32(tail), compression)
    seen = seen._replace(
        inode=entry.inode, born=born, modified=entry.modified, version=entry.version, root=root
    )
    return Look(seen, writer, age)


def is_same_inode(old: Sighting, path: str) -> bool:
    """For a path that is listed with the old inode number, which may have been given out anew."""
    with opened(path) as file:
        return birth_time(file.fileno()) == old.born


def continues(new: Sighting, old: Sighting) -> bool:
    """Whether the new file starts with the old one's bytes, if need be once it is unpacked."""
    may_be_compressed_copy = new.compression and not old.compression
    if not may_be_compressed_copy and new.size <= old.size:
        return (new.size, new.head) == (old.size, old.head) and old.tail in (None, new.tail)
    with reopened(new) as file:
        is_continued = _has_bytes_of(old, file, is_local(new.path))
        if may_be_compressed_copy and not is_continued:
            with suppress(BadRecordError), unpacked(file, new.path, new.compression) as contents:
                is_continued = _has_bytes_of(old, contents, False)
        require_same(file, new)
    return is_continued


def begins_with(old: Sighting, new: Sighting) -> bool:
    """Whether the old file, as far as it has grown by now, starts with the new one's bytes."""
    with reopened(old) as file:
        has_bytes = _has_bytes_of(new, file, is_local(old.path))
        require_same(file, old)
    return has_bytes


def first_bytes(seen: Sighting, compression: str | None) -> bytes:
    """Nothing if they cannot be unpacked yet."""
    with reopened(seen) as file:
        try:
            with unpacked(file, seen.path, compression) as contents:
                return contents.read(HEAD_BYTES)
        except BadRecordError:
            return b""


def _has_bytes_of(seen: Sighting, file: BinaryIO, is_direct: bool) -> bool:
    return has_ends(file, seen.size, seen.head, seen.tail, is_direct)
