"""Where a running job keeps its state."""

import os
from abc import ABC, abstractmethod
from enum import Enum
from typing import Any

from headrace._engine.core import options
from headrace._engine.core.arguments import require_folder, require_instance, require_int
from headrace._engine.core.errors import UnsupportedError
from headrace._engine.core.settings import Settings
from headrace._engine.core.unsupported import unsupported_class
from headrace._engine.state.backends import local_folders
from headrace.datastream.checkpoint_storage import (
    FileSystemCheckpointStorage,
    JobManagerCheckpointStorage,
    _size,
)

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


def _switch(call: str, value: bool | None) -> bool | None:
    return None if value is None else require_instance(call, value, bool)


def _choose(settings: Settings, option: options.Option[Any], value: object) -> None:
    """None leaves it to the configuration."""
    if value is not None:
        settings[option] = value


class MemoryStateBackend(StateBackend):
    """State in memory, and small snapshots that the supervisor holds.

    Java's `MemoryStateBackend(max_state_size, asynchronous)` works too, with either or both.
    """

    DEFAULT_MAX_STATE_SIZE = JobManagerCheckpointStorage.DEFAULT_MAX_STATE_SIZE

    def __init__(
        self,
        checkpoint_path: str | os.PathLike[str] | int | None = None,
        savepoint_path: str | os.PathLike[str] | bool | None = None,
        max_state_size: int | None = None,
        using_asynchronous_snapshots: bool | None = None,
    ) -> None:
        call = "MemoryStateBackend"
        if isinstance(savepoint_path, bool):
            savepoint_path, using_asynchronous_snapshots = None, savepoint_path
        if isinstance(checkpoint_path, bool):
            checkpoint_path, using_asynchronous_snapshots = None, checkpoint_path
        elif isinstance(checkpoint_path, int):
            checkpoint_path, max_state_size = None, checkpoint_path
        self._storage = JobManagerCheckpointStorage(
            None if checkpoint_path is None else require_folder(call, checkpoint_path),
            None if max_state_size is None else require_int(call, max_state_size, 1),
        )
        self._savepoint_path = (
            None if savepoint_path is None else require_folder(call, savepoint_path)
        )
        self._is_asynchronous = _switch(call, using_asynchronous_snapshots)

    def get_max_state_size(self) -> int:
        return self._storage.get_max_state_size()

    def is_using_asynchronous_snapshots(self) -> bool:
        return self._is_asynchronous is not False

    def __repr__(self) -> str:
        return f"MemoryStateBackend(max_state_size={self.get_max_state_size()})"

    def _apply(self, settings: Settings) -> None:
        settings[options.STATE_BACKEND] = "jobmanager"
        self._storage._apply(settings)
        _choose(settings, options.SAVEPOINT_DIR, self._savepoint_path)
        _choose(settings, options.ASYNCHRONOUS_SNAPSHOTS, self._is_asynchronous)


class FsStateBackend(StateBackend):
    """State in memory and checkpoints in a folder, chosen together. The sizes have no effect.

    `FsStateBackend(path, False)` asks for synchronous snapshots, as in Java.
    """

    def __init__(
        self,
        checkpoint_directory_uri: str | os.PathLike[str],
        default_savepoint_directory_uri: str | os.PathLike[str] | bool | None = None,
        file_state_size_threshold: int | None = None,
        write_buffer_size: int | None = None,
        using_asynchronous_snapshots: bool | None = None,
    ) -> None:
        call, savepoints = "FsStateBackend", default_savepoint_directory_uri
        if isinstance(savepoints, bool):
            savepoints, using_asynchronous_snapshots = None, savepoints
        self._storage = FileSystemCheckpointStorage(
            require_folder(call, checkpoint_directory_uri),
            _size(call, file_state_size_threshold, -1),
            _size(call, write_buffer_size, -1),
        )
        self._savepoint_path = None if savepoints is None else require_folder(call, savepoints)
        self._is_asynchronous = _switch(call, using_asynchronous_snapshots)

    def get_checkpoint_path(self) -> str:
        return self._storage.get_checkpoint_path()

    def get_min_file_size_threshold(self) -> int:
        return self._storage.get_min_file_size_threshold()

    def get_write_buffer_size(self) -> int:
        return self._storage.get_write_buffer_size()

    def is_using_asynchronous_snapshots(self) -> bool:
        return self._is_asynchronous is not False

    def __repr__(self) -> str:
        return f"FsStateBackend({self.get_checkpoint_path()!r})"

    def _apply(self, settings: Settings) -> None:
        settings[options.STATE_BACKEND] = "filesystem"
        self._storage._apply(settings)
        _choose(settings, options.SAVEPOINT_DIR, self._savepoint_path)
        _choose(settings, options.ASYNCHRONOUS_SNAPSHOTS, self._is_asynchronous)


class PredefinedOptions(Enum):
    """Flink's ready-made tunings for RocksDB. Here they have no effect."""

    DEFAULT = 0
    SPINNING_DISK_OPTIMIZED = 1
    SPINNING_DISK_OPTIMIZED_HIGH_MEM = 2
    FLASH_SSD_OPTIMIZED = 3


class EmbeddedRocksDBStateBackend(StateBackend):
    """State in RocksDB, on each worker's disk. It needs the `rocksdb` extra."""

    def __init__(self, enable_incremental_checkpointing: bool | None = None) -> None:
        self._is_incremental = _switch(type(self).__name__, enable_incremental_checkpointing)
        self._folders: list[str] = []
        self._tuning = PredefinedOptions.DEFAULT
        self._threads = 4

    def is_incremental_checkpoints_enabled(self) -> bool:
        return bool(self._is_incremental)

    def set_db_storage_paths(self, *paths: str | os.PathLike[str]) -> None:
        """Local folders for the working databases. Workers take them in turn."""
        listed = ",".join(require_folder("set_db_storage_paths", path) for path in paths)
        self._folders = local_folders(listed)

    def get_db_storage_paths(self) -> list[str]:
        return list(self._folders)

    def set_predefined_options(self, options: PredefinedOptions) -> None:
        self._tuning = require_instance("set_predefined_options", options, PredefinedOptions)

    def get_predefined_options(self) -> PredefinedOptions:
        return self._tuning

    def set_options(self, options_factory_class_name: str) -> None:
        raise UnsupportedError(
            "headrace does not support set_options(), which names a Java class. To bound RocksDB's "
            f"memory, set {options.ROCKSDB_MEMORY.key}."
        )

    def get_options(self) -> None:
        return None

    def set_number_of_transfer_threads(self, number_of_transfering_threads: int) -> None:
        """No effect: each worker has one."""
        call = "set_number_of_transfer_threads"
        self._threads = require_int(call, number_of_transfering_threads, 1)

    def get_number_of_transfer_threads(self) -> int:
        return self._threads

    def __repr__(self) -> str:
        return f"{type(self).__name__}(enable_incremental_checkpointing={self._is_incremental})"

    def _apply(self, settings: Settings) -> None:
        settings[options.STATE_BACKEND] = "rocksdb"
        _choose(settings, options.INCREMENTAL, self._is_incremental)
        _choose(settings, options.ROCKSDB_FOLDERS, ",".join(self._folders) or None)


class RocksDBStateBackend(EmbeddedRocksDBStateBackend):
    """State in RocksDB, and checkpoints in a folder or where another backend would keep them."""

    def __init__(
        self,
        checkpoint_data_uri: str | os.PathLike[str] | StateBackend | None = None,
        enable_incremental_checkpointing: bool | None = None,
        checkpoint_stream_backend: StateBackend | None = None,
    ) -> None:
        super().__init__(enable_incremental_checkpointing)
        call, place = "RocksDBStateBackend", checkpoint_data_uri or checkpoint_stream_backend
        if place is None:
            raise ValueError(f"{call}() needs a checkpoint_data_uri or a checkpoint_stream_backend")
        self._checkpoints = (
            place
            if isinstance(place, StateBackend)
            else FsStateBackend(require_folder(call, place))
        )

    def get_checkpoint_backend(self) -> StateBackend:
        return self._checkpoints

    def set_number_of_transfering_threads(self, number_of_transfering_threads: int) -> None:
        self.set_number_of_transfer_threads(number_of_transfering_threads)

    def get_number_of_transfering_threads(self) -> int:
        return self.get_number_of_transfer_threads()

    def _apply(self, settings: Settings) -> None:
        self._checkpoints._apply(settings)
        super()._apply(settings)


CustomStateBackend = unsupported_class(
    "CustomStateBackend", "Use HashMapStateBackend or EmbeddedRocksDBStateBackend instead."
)
