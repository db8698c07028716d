"""Where checkpoints are kept."""

import os
from abc import ABC, abstractmethod

from headrace._engine.core import options
from headrace._engine.core.arguments import require_folder, require_int
from headrace._engine.core.settings import Settings
from headrace._engine.core.unsupported import unsupported_class

__all__ = [
    "CheckpointStorage",
    "CustomCheckpointStorage",
    "FileSystemCheckpointStorage",
    "JobManagerCheckpointStorage",
]


class CheckpointStorage(ABC):
    """This is the base of the places that `CheckpointConfig.set_checkpoint_storage` takes."""

    @abstractmethod
    def _apply(self, settings: Settings) -> None:
        """Write the choice into a job's settings."""


class FileSystemCheckpointStorage(CheckpointStorage):
    """Keeps checkpoints in a folder, which is named by a path or a URI.

    The two sizes have no effect.
    """

    MAX_FILE_STATE_THRESHOLD = 1024 * 1024

    def __init__(
        self,
        checkpoint_path: str | os.PathLike[str],
        file_state_size_threshold: int | None = None,
        write_buffer_size: int = -1,
    ) -> None:
        call = "FileSystemCheckpointStorage"
        self._path = require_folder(call, checkpoint_path)
        self._savepoint_path: str | None = None
        self._threshold = _size(call, file_state_size_threshold, 20 * 1024)
        self._buffer_size = _size(call, write_buffer_size, 4 * 1024)

    def get_checkpoint_path(self) -> str:
        """Return the folder in which checkpoints are kept."""
        return self._path

    def get_savepoint_path(self) -> str | None:
        """Return the default folder for savepoints, or None if the storage has none."""
        return self._savepoint_path

    def get_min_file_size_threshold(self) -> int:
        """Return the `file_state_size_threshold` in bytes, which has no effect."""
        return self._threshold

    def get_write_buffer_size(self) -> int:
        """Return the size of the write buffer in bytes, which has no effect."""
        return self._buffer_size

    def __repr__(self) -> str:
        return f"FileSystemCheckpointStorage({self._path!r})"

    def _apply(self, settings: Settings) -> None:
        settings[options.CHECKPOINT_DIR] = self._path
        settings[options.CHECKPOINT_STORAGE] = "filesystem"
        settings.inert["checkpoint_storage_sizes"] = self._threshold, self._buffer_size

    @classmethod
    def _read(cls, settings: Settings) -> "FileSystemCheckpointStorage | None":
        if not settings[options.CHECKPOINT_DIR]:
            return None
        sizes = settings.inert.get("checkpoint_storage_sizes", ())
        storage = cls(settings[options.CHECKPOINT_DIR], *sizes)
        storage._savepoint_path = settings[options.SAVEPOINT_DIR] or None
        return storage


class JobManagerCheckpointStorage(CheckpointStorage):
    """Keeps small snapshots in the supervisor's memory, and also in a folder if one is given."""

    DEFAULT_MAX_STATE_SIZE = options.MAX_STATE_SIZE.default

    def __init__(
        self,
        checkpoint_path: str | os.PathLike[str] | None = None,
        max_state_size: int | None = None,
    ) -> None:
        call = "JobManagerCheckpointStorage"
        self._path = None if checkpoint_path is None else require_folder(call, checkpoint_path)
        self._savepoint_path: str | None = None
        self._limit = None if max_state_size is None else require_int(call, max_state_size, 1)

    def get_checkpoint_path(self) -> str | None:
        """Return the folder to which checkpoints are also written, or None if there is none."""
        return self._path

    def get_savepoint_path(self) -> str | None:
        """Return the default folder for savepoints, or None if the storage has none."""
        return self._savepoint_path

    def get_max_state_size(self) -> int:
        """Return the limit on the size of a snapshot, in bytes."""
        return self._limit or self.DEFAULT_MAX_STATE_SIZE

    def __repr__(self) -> str:
        return f"JobManagerCheckpointStorage({self._path!r}, {self.get_max_state_size()})"

    def _apply(self, settings: Settings) -> None:
        settings[options.CHECKPOINT_STORAGE] = "jobmanager"
        if self._path:
            settings[options.CHECKPOINT_DIR] = self._path
        if self._limit:
            settings[options.MAX_STATE_SIZE] = self._limit

    @classmethod
    def _read(cls, settings: Settings) -> "JobManagerCheckpointStorage":
        storage = cls(settings[options.CHECKPOINT_DIR] or None, settings[options.MAX_STATE_SIZE])
        storage._savepoint_path = settings[options.SAVEPOINT_DIR] or None
        return storage


def _size(call: str, size: int | None, default: int) -> int:
    return default if size is None or size == -1 else require_int(call, size, 0)


CustomCheckpointStorage = unsupported_class(
    "CustomCheckpointStorage", "Use FileSystemCheckpointStorage instead."
)
