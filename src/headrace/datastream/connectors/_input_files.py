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


def identify(file: BinaryIO, path: str, position: Any) -> tuple[int, int]:
    """The file's size and the checksum of its start. Raises if they show another file."""
    size = file.seek(0, os.SEEK_END)
    file.seek(0)
    head = file.read(HEAD_BYTES)
    if position is not None:
        _, old_size, old_checksum = position
        if size < old_size or zlib.crc32(head[:old_size]) != old_checksum:
            raise RestoreError(
                f"{path} has been changed or replaced since the job began to read it. Put the "
                "original back, or start from the beginning with --fresh"
            )
    return size, zlib.crc32(head)
