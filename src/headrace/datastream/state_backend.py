"""Where a running job keeps its state."""

import os
from abc import ABC, abstractmethod
from enum import Enum

from headrace._engine.core import options
from headrace._engine.core.arguments import require_instance
from headrace._engine.core.errors import UnsupportedError
from headrace._engine.core.settings import Settings
from headrace._engine.core.unsupported import unsupported_class
from headrace.datastream.checkpoint_storage import FileSystemCheckpointStorage, _folder, _size

__all__ = [
    "CustomStateBackend",
    "EmbeddedRocksDBStateBackend",
    "FsStateBackend",
    "HashMapStateBackend",
    "MemoryStateBackend",
    "PredefinedOptions",
    "RocksDBStateBackend",
    "StateBackend",
]


class StateBackend(ABC):
    """A home for working state, given to `env.set_state_backend`."""

    @abstractmethod
    def _apply(self, settings: Settings) -> None:
        """Write the choice into a job's settings."""


class HashMapStateBackend(StateBackend):
    """State as objects in each worker's memory. This is the default."""

    def __repr__(self) -> str:
        return "HashMapStateBackend()"

    def _apply(self, settings: Settings) -> None:
        settings[options.STATE_BACKEND] = "hashmap"


class FsStateBackend(StateBackend):
    """State in memory and checkpoints in a folder, chosen together. The sizes have no effect."""

    def __init__(
        self,
        checkpoint_directory_uri: str | os.PathLike[str],
        default_savepoint_directory_uri: str | os.PathLike[str] | None = None,
        file_state_size_threshold: int | None = None,
        write_buffer_size: int | None = None,
        using_asynchronous_snapshots: bool | None = None,
    ) -> None:
        call = "FsStateBackend"
        if using_asynchronous_snapshots is not None and not require_instance(
            call, using_asynchronous_snapshots, bool
        ):
            raise UnsupportedError(
                "headrace does not support synchronous snapshots. "
                "Call FsStateBackend() without using_asynchronous_snapshots=False."
            )
        self._storage = FileSystemCheckpointStorage(
            _folder(call, checkpoint_directory_uri),
            _size(call, file_state_size_threshold, -1),
            _size(call, write_buffer_size, -1),
        )
        savepoints = default_savepoint_directory_uri
        self._savepoint_path = None if savepoints is None else _folder(call, savepoints)

    def get_checkpoint_path(self) -> str:
        return self._storage.get_checkpoint_path()

    def get_min_file_size_threshold(self) -> int:
        return self._storage.get_min_file_size_threshold()

    def get_write_buffer_size(self) -> int:
        return self._storage.get_write_buffer_size()

    def is_using_asynchronous_snapshots(self) -> bool:
        return True

    def __repr__(self) -> str:
        return f"FsStateBackend({self.get_checkpoint_path()!r})"

    def _apply(self, settings: Settings) -> None:
        settings[options.STATE_BACKEND] = "filesystem"
        self._storage._apply(settings)
        if self._savepoint_path is not None:
            settings[options.SAVEPOINT_DIR] = self._savepoint_path


class PredefinedOptions(Enum):
    """Ready-made tunings for the RocksDB backend."""

    DEFAULT = 0
    SPINNING_DISK_OPTIMIZED = 1
    SPINNING_DISK_OPTIMIZED_HIGH_MEM = 2
    FLASH_SSD_OPTIMIZED = 3


_ADVICE = "Use HashMapStateBackend, which keeps state in memory."
EmbeddedRocksDBStateBackend = unsupported_class("EmbeddedRocksDBStateBackend", _ADVICE)
RocksDBStateBackend = unsupported_class("RocksDBStateBackend", _ADVICE)
MemoryStateBackend = unsupported_class("MemoryStateBackend", _ADVICE)
CustomStateBackend = unsupported_class("CustomStateBackend", _ADVICE)
