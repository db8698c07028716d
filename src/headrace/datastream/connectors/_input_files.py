"""Finding a source's files, and making sure that each is still the one that it began to read."""

import errno
import os
import re
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, BinaryIO

from headrace._engine.core.errors import (
    HeadraceError,
    InvalidJobError,
    RestoreError,
    UnsupportedError,
)
from headrace._engine.storage.base import Entry, ObjectStorage
from headrace._engine.storage.uris import storage_for

HEAD_BYTES = 4096
_TAIL_BYTES = 1024
_OTHER_ARCHIVES = re.compile(r"\.(deflate|zip|tgz|tar(\.(gz|bz2|xz|zst))?)$", re.IGNORECASE)


class InputUnavailableError(HeadraceError, OSError):
    """Unlike a wrong path, this may be over by the time of a restart."""


@contextmanager
def listing_errors(path: str) -> Iterator[None]:
    try:
        yield
    except InputUnavailableError:
        raise
    except OSError as error:
        may_pass = error.errno in (errno.EIO, errno.ETIMEDOUT)
        kind = InputUnavailableError if may_pass else InvalidJobError
        raise kind(f"the input {path} cannot be listed: {error}") from None


def files_at(path: str, is_watched: bool, may_be_away: bool = False) -> dict[str, Entry]:
    with listing_errors(path):
        if entry := storage_for(path).stat(path):
            return dict(_files_in(path)) if entry.is_folder else {path: entry}
    # An object store has no empty folders.
    if may_be_away or (is_watched and isinstance(storage_for(path), ObjectStorage)):
        return {}
    advice = ". Patterns are not expanded: name a folder, or pass each file" if "*" in path else ""
    raise InvalidJobError(f"the input {path} does not exist{advice}")


def _files_in(folder: str) -> Iterator[tuple[str, Entry]]:
    for entry in storage_for(folder).list(folder):
        if not entry.name.startswith((".", "_")):
            path = f"{folder.rstrip('/')}/{entry.name}"
            yield from _files_in(path) if entry.is_folder else [(path, entry)]


def is_within(file: str, path: str) -> bool:
    """Whether a listing of `path` would have the file."""
    below = file.removeprefix(f"{path.rstrip('/')}/")
    is_hidden = any(name.startswith((".", "_")) for name in below.split("/"))
    return file == path or (below != file and not is_hidden)


def require_readable(path: str, size: int) -> None:
    if _OTHER_ARCHIVES.search(path):
        raise UnsupportedError(
            f"{path} cannot be read: unpack it, or compress each file by itself with gzip, zstd, "
            "bzip2 or xz"
        )
    if not size and os.path.exists(path) and not os.path.isfile(path):
        raise UnsupportedError(
            f"{path} is a pipe or a device, which cannot be read again after a failure: "
            "save its contents to a file"
        )


def open_input(path: str, position: Any) -> BinaryIO:
    try:
        return storage_for(path).open(path)
    except FileNotFoundError:
        way_on = (
            "to go on without it, create an empty file of that name"
            if position is None
            else "start from the beginning with --fresh"
        )
        raise RestoreError(
            f"{path} is gone, and has not been read to its end. Put it back, or {way_on}"
        ) from None


def identify(file: BinaryIO, path: str, position: Any) -> tuple[int, int, int]:
    """The file's size and the checksums of its two ends. Raises if they show another file."""
    size = file.seek(0, os.SEEK_END)
    if position is not None:
        old_size, head, tail = identity_in(position)
        if size < old_size or not has_ends(file, old_size, head, tail):
            raise RestoreError(
                f"{path} has been changed or replaced since the job began to read it. Put the "
                "original back, or start from the beginning with --fresh"
            )
    first, last = ends_of(file, size)
    return size, zlib.crc32(first), zlib.crc32(last)


def identity_in(position: Any) -> tuple[int, int, int | None]:
    """What `identify` returned. A checkpoint need not have the second checksum."""
    return position[1], position[2], position[3] if len(position) > 3 else None


def has_ends(
    file: BinaryIO, size: int, head: int, tail: int | None, is_direct: bool = False
) -> bool:
    """Whether the ends of the file's first `size` bytes have these checksums."""
    first, last = ends_of(file, size, is_direct)
    return zlib.crc32(first) == head and tail in (None, zlib.crc32(last))


def ends_of(file: BinaryIO, size: int, is_direct: bool = False) -> tuple[bytes, bytes]:
    """Of the first `size` bytes. A direct read passes by the buffer, and keeps the position."""

    def read(start: int, stop: int) -> bytes:
        if start >= stop:
            return b""
        if is_direct:
            return os.pread(file.fileno(), stop - start, start)
        file.seek(start)
        return file.read(stop - start)

    return read(0, min(size, HEAD_BYTES)), read(max(size - _TAIL_BYTES, HEAD_BYTES), size)
