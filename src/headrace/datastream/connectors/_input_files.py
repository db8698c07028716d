"""Finding a source's files, and making sure that each is still the one that it began to read."""

import errno
import os
import zlib
from collections.abc import Iterator
from typing import Any, BinaryIO

from headrace._engine.core.errors import (
    HeadraceError,
    InvalidJobError,
    RestoreError,
    UnsupportedError,
)
from headrace._engine.storage.base import ObjectStorage
from headrace._engine.storage.uris import storage_for

_HEAD_BYTES = 4096
_OTHER_ARCHIVES = ".deflate", ".zip"


class InputUnavailableError(HeadraceError, OSError):
    """Unlike a wrong path, this may be over by the time of a restart."""


def extension(path: str) -> str:
    return os.path.splitext(path)[1].lower()


def files_at(path: str, is_watched: bool) -> dict[str, int]:
    try:
        if entry := storage_for(path).stat(path):
            return dict(_files_in(path)) if entry.is_folder else {path: entry.size}
    except OSError as error:
        may_pass = error.errno in (errno.EIO, errno.ETIMEDOUT)
        kind = InputUnavailableError if may_pass else InvalidJobError
        raise kind(f"the input {path} cannot be listed: {error}") from None
    if is_watched and isinstance(storage_for(path), ObjectStorage):
        return {}  # there, an empty folder does not exist
    advice = ". Patterns are not expanded: name a folder, or pass each file" if "*" in path else ""
    raise InvalidJobError(f"the input {path} does not exist{advice}")


def _files_in(folder: str) -> Iterator[tuple[str, int]]:
    for entry in storage_for(folder).list(folder):
        if not entry.name.startswith((".", "_")):
            path = f"{folder.rstrip('/')}/{entry.name}"
            yield from _files_in(path) if entry.is_folder else [(path, entry.size)]


def require_readable(path: str, size: int) -> None:
    if extension(path) in _OTHER_ARCHIVES:
        raise UnsupportedError(f"{path} cannot be read: unpack it, or use gzip, zstd, bzip2 or xz")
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
    head = file.read(_HEAD_BYTES)
    if position is not None:
        _, old_size, old_checksum = position
        if size < old_size or zlib.crc32(head[:old_size]) != old_checksum:
            raise RestoreError(
                f"{path} has been changed or replaced since the job began to read it. Put the "
                "original back, or start from the beginning with --fresh"
            )
    return size, zlib.crc32(head)
