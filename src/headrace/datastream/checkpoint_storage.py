"""Where checkpoints are kept."""

import os
from abc import ABC, abstractmethod

from headrace._engine.core import options
from headrace._engine.core.arguments import require_instance, require_int
from headrace._engine.core.settings import Settings
from headrace._engine.core.unsupported import unsupported_class

__all__ = [
    "CheckpointStorage",
    "CustomCheckpointStorage",
    "FileSystemCheckpointStorage",
    "JobManagerCheckpointStorage",
]


class CheckpointStorage(ABC):
    """A place for checkpoints, given to `CheckpointConfig.set_checkpoint_storage`."""

    @abstractmethod
    def _apply(self, settings: Settings) -> None:
        """Write the choice into a job's settings."""


class FileSystemCheckpointStorage(CheckpointStorage):
    """Checkpoints in a folder, named by a path or a URI. The two sizes have no effect."""

    MAX_FILE_STATE_THRESHOLD = 1024 * 1024

    def __init__(
        self,
        checkpoint_path: str | os.PathLike[str],
        file_state_size_threshold: int | None = None,
        write_buffer_size: int = -1,
    ) -> None:
        call = "FileSystemCheckpointStorage"
        self._path = _folder(call, checkpoint_path)
        self._savepoint_path: str | None = None
        self._threshold = _size(call, file_state_size_threshold, 20 * 1024)
        self._buffer_size = _size(call, write_buffer_size, 4 * 1024)

    def get_checkpoint_path(self) -> str:
        return self._path

    def get_savepoint_path(self) -> str | None:
        return self._savepoint_path

    def get_min_file_size_threshold(self) -> int:
        return self._threshold

    def get_write_buffer_size(self) -> int:
        return self._buffer_size

    def __repr__(self) -> str:
        return f"FileSystemCheckpointStorage({self._path!r})"

    def _apply(self, settings: Settings) -> None:
        settings[options.CHECKPOINT_DIR] = self._path
        settings.inert["checkpoint_storage_sizes"] = self._threshold, self._buffer_size

    @classmethod
    def _read(cls, settings: Settings) -> "FileSystemCheckpointStorage | None":
        if not settings[options.CHECKPOINT_DIR]:
            return None
        sizes = settings.inert.get("checkpoint_storage_sizes", ())
        storage = cls(settings[options.CHECKPOINT_DIR], *sizes)
        storage._savepoint_path = settings[options.SAVEPOINT_DIR] or None
        return storage


def _folder(call: str, path: str | os.PathLike[str]) -> str:
    folder = os.fspath(require_instance(call, path, str, os.PathLike))
    if not folder.strip():
        raise ValueError(f"{call}() needs a folder, not an empty path")
    return folder


def _size(call: str, size: int | None, default: int) -> int:
    return default if size is None or size == -1 else require_int(call, size, 0)


JobManagerCheckpointStorage = unsupported_class(
    "JobManagerCheckpointStorage",
    "A job with no checkpoint directory already keeps its checkpoints in memory.",
)
CustomCheckpointStorage = unsupported_class(
    "CustomCheckpointStorage", "Use FileSystemCheckpointStorage instead."
)
