"""Folders for working databases. A restart never reads one, so each goes with its process."""

import fcntl
import os
import shutil
import tempfile
import weakref
from contextlib import suppress
from pathlib import Path

from headrace._engine.core.errors import InvalidJobError
from headrace._engine.process.forks import keep_from_forks

_PREFIX = "headrace-rocksdb-"
_LOCKED = "locked"


class _Lock:
    def __init__(self, folder: Path) -> None:
        self.pid = os.getpid()
        self._descriptor = os.open(folder, os.O_RDONLY)
        fcntl.flock(self._descriptor, fcntl.LOCK_EX)

    def fileno(self) -> int:
        return self._descriptor

    def close(self) -> None:
        descriptor, self._descriptor = self._descriptor, -1
        os.close(descriptor)


class Scratch:
    """A folder that is locked while it is in use."""

    def __init__(self, parent: str | None) -> None:
        try:
            if parent:
                os.makedirs(parent, exist_ok=True)
            self.path = Path(tempfile.mkdtemp(prefix=_PREFIX, dir=parent))
        except OSError as error:
            raise InvalidJobError(
                f"RocksDB cannot keep its files in {parent or tempfile.gettempdir()}: "
                f"{error.strerror}. Set state.backend.rocksdb.localdir to a folder that it can"
            ) from None
        lock = keep_from_forks(_Lock(self.path))
        (self.path / _LOCKED).touch()
        self.remove = weakref.finalize(self, _remove, self.path, lock)
        self._names = 0

    def new_path(self) -> Path:
        self._names += 1
        return self.path / str(self._names)

    def remove_abandoned(self) -> None:
        """Those beside this one that killed processes have left."""
        for folder in self.path.parent.glob(f"{_PREFIX}*"):
            with suppress(OSError):  # it is in use, or another user's
                if (folder / _LOCKED).exists() and folder.lstat().st_uid == os.getuid():
                    descriptor = os.open(folder, os.O_RDONLY | os.O_NOFOLLOW)
                    try:
                        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
                        shutil.rmtree(folder)
                    finally:
                        os.close(descriptor)


def _remove(path: Path, lock: _Lock) -> None:
    if lock.pid == os.getpid():  # a forked process leaves the folder to its parent
        shutil.rmtree(path, ignore_errors=True)
    lock.close()
