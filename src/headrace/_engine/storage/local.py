"""The machine's own disks."""

import fcntl
import io
import os
import shutil
import stat
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import BinaryIO

from headrace._engine.process.forks import keep_from_forks
from headrace._engine.storage.base import Entry, OutputFile, Storage


@contextmanager
def _naming(path: str) -> Iterator[None]:
    """A failed write, such as on a full disk, does not say by itself which file it was."""
    try:
        yield
    except OSError as error:
        error.filename = error.filename or path
        raise


def inode_of(status: os.stat_result) -> int | None:
    """One number for the device and the inode."""
    return status.st_dev << 64 | status.st_ino if status.st_ino else None


def _sync_folder(path: str) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        with _naming(path):
            os.fsync(descriptor)
    finally:
        os.close(descriptor)


def _make_folders(path: str) -> None:
    if not os.path.isdir(path):
        parent = os.path.dirname(path)
        if not os.path.lexists(parent):
            _make_folders(parent)
        with suppress(FileExistsError):
            os.mkdir(path)
        _sync_folder(parent)


class _LocalFile(OutputFile):
    def __init__(self, path: str) -> None:
        self._path = path
        self._file = open(path, "wb")  # noqa: SIM115
        self._name_is_durable = False

    def write(self, data: bytes) -> None:
        with _naming(self._path):
            self._file.write(data)

    def sync(self) -> None:
        with _naming(self._path):
            self._file.flush()
            os.fsync(self._file.fileno())
        if not self._name_is_durable:
            _sync_folder(os.path.dirname(self._path))
            self._name_is_durable = True

    def close(self) -> None:
        with _naming(self._path):
            self._file.close()


class LocalStorage(Storage):
    def open(self, path: str) -> BinaryIO:
        return open(path, "rb")

    def create(self, path: str) -> OutputFile:
        _make_folders(os.path.dirname(path))
        return _LocalFile(path)

    def stat(self, path: str) -> Entry | None:
        try:
            status = os.stat(path)
        except (FileNotFoundError, NotADirectoryError):
            return None
        name, is_folder = os.path.basename(path), stat.S_ISDIR(status.st_mode)
        times = status.st_ctime_ns, status.st_mtime_ns
        return Entry(name, is_folder, status.st_size, *times, inode_of(status))

    def list(self, path: str) -> list[Entry]:
        try:
            names = sorted(os.listdir(path))
        except FileNotFoundError:
            return []
        return [entry for name in names if (entry := self.stat(os.path.join(path, name)))]

    def rename(self, source: str, target: str) -> None:
        os.rename(source, target)
        _sync_folder(os.path.dirname(target))

    def publish_if_absent(self, path: str, data: bytes) -> bool:
        folder, name = os.path.split(path)
        draft = os.path.join(folder, f".{name}.{os.urandom(8).hex()}")
        try:
            self.write_durably(draft, io.BytesIO(data), len(data))
            os.link(draft, path)
        except FileExistsError:
            return False
        finally:
            self.delete(draft)
        _sync_folder(folder)
        return True

    def delete(self, path: str) -> None:
        with suppress(FileNotFoundError, NotADirectoryError):
            if os.path.isdir(path):
                shutil.rmtree(path)
            else:
                os.unlink(path)

    def try_lock(self, path: str, holder: str) -> Callable[[], None] | None:
        _make_folders(os.path.dirname(path))
        file = keep_from_forks(open(path, "ab", buffering=0))  # noqa: SIM115
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            file.close()
            return None
        with suppress(OSError):  # the lock holds without it
            file.truncate(0)
            file.write(holder.encode())
        return file.close
