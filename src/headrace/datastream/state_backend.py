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
    """This is the base of the places in which a running job keeps its state.

    Pass one to `env.set_state_backend`.
    """

    @abstractmethod
    def _apply(self, settings: Settings) -> None:
        """Write the choice into a job's settings."""


class HashMapStateBackend(StateBackend):
    """Keeps state in each worker's memory. This is the default."""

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
    """Keeps state in memory, and has the supervisor hold its snapshots, which must be small.

    Java's form `MemoryStateBackend(max_state_size, asynchronous)` works too, with either argument
    or both.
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
        """Return the limit on the size of a snapshot, in bytes."""
        return self._storage.get_max_state_size()

    def is_using_asynchronous_snapshots(self) -> bool:
        """Return True unless synchronous snapshots were asked for."""
        return self._is_asynchronous is not False

    def __repr__(self) -> str:
        return f"MemoryStateBackend(max_state_size={self.get_max_state_size()})"

    def _apply(self, settings: Settings) -> None:
        settings[options.STATE_BACKEND] = "jobmanager"
        self._storage._apply(settings)
        _choose(settings, options.SAVEPOINT_DIR, self._savepoint_path)
        _choose(settings, options.ASYNCHRONOUS_SNAPSHOTS, self._is_asynchronous)


class FsStateBackend(StateBackend):
    """Keeps state in memory, and checkpoints in a folder. The two sizes have no effect.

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
        """Return the folder in which checkpoints are kept."""
        return self._storage.get_checkpoint_path()

    def get_min_file_size_threshold(self) -> int:
        """Return the `file_state_size_threshold` in bytes, which has no effect."""
        return self._storage.get_min_file_size_threshold()

    def get_write_buffer_size(self) -> int:
        """Return the size of the write buffer in bytes, which has no effect."""
        return self._storage.get_write_buffer_size()

    def is_using_asynchronous_snapshots(self) -> bool:
        """Return True unless synchronous snapshots were asked for."""
        return self._is_asynchronous is not False

    def __repr__(self) -> str:
        return f"FsStateBackend({self.get_checkpoint_path()!r})"

    def _apply(self, settings: Settings) -> None:
        settings[options.STATE_BACKEND] = "filesystem"
        self._storage._apply(settings)
        _choose(settings, options.SAVEPOINT_DIR, self._savepoint_path)
        _choose(settings, options.ASYNCHRONOUS_SNAPSHOTS, self._is_asynchronous)


class PredefinedOptions(Enum):
    """These are Flink's ready-made tunings for RocksDB. They have no effect here."""

    DEFAULT = 0
    SPINNING_DISK_OPTIMIZED = 1
    SPINNING_DISK_OPTIMIZED_HIGH_MEM = 2
    FLASH_SSD_OPTIMIZED = 3


class EmbeddedRocksDBStateBackend(StateBackend):
    """Keeps state in RocksDB on each worker's disk, so that it may be larger than memory.

    It needs the `rocksdb` extra.
    """

    def __init__(self, enable_incremental_checkpointing: bool | None = None) -> None:
        self._is_incremental = _switch(type(self).__name__, enable_incremental_checkpointing)
        self._folders: list[str] = []
        self._tuning = PredefinedOptions.DEFAULT
        self._threads = 4

    def is_incremental_checkpoints_enabled(self) -> bool:
        """Return whether this backend was told to write incremental checkpoints."""
        return bool(self._is_incremental)

    def set_db_storage_paths(self, *paths: str | os.PathLike[str]) -> None:
        """Choose the local folders for the working databases. Workers take them in turn."""
        listed = ",".join(require_folder("set_db_storage_paths", path) for path in paths)
        self._folders = local_folders(listed)

    def get_db_storage_paths(self) -> list[str]:
        """Return the folders that `set_db_storage_paths` chose, or else an empty list."""
        return list(self._folders)

    def set_predefined_options(self, options: PredefinedOptions) -> None:
        """Store one of Flink's tunings. It has no effect."""
        self._tuning = require_instance("set_predefined_options", options, PredefinedOptions)

    def get_predefined_options(self) -> PredefinedOptions:
        """Return what `set_predefined_options` stored, or else `DEFAULT`."""
        return self._tuning

    def set_options(self, options_factory_class_name: str) -> None:
        """Raise `UnsupportedError`, because the argument names a Java class."""
        raise UnsupportedError(
            "headrace does not support set_options(), which names a Java class. To bound RocksDB's "
            f"memory, set {options.ROCKSDB_MEMORY.key}."
        )

    def get_options(self) -> None:
        """Return None, because a Java options factory can never be set."""
        return None

    def set_number_of_transfer_threads(self, number_of_transfering_threads: int) -> None:
        """Store the number. It has no effect, because each worker has one such thread."""
        call = "set_number_of_transfer_threads"
        self._threads = require_int(call, number_of_transfering_threads, 1)

    def get_number_of_transfer_threads(self) -> int:
        """Return what `set_number_of_transfer_threads` stored, or else 4."""
        return self._threads

    def __repr__(self) -> str:
        return f"{type(self).__name__}(enable_incremental_checkpointing={self._is_incremental})"

    def _apply(self, settings: Settings) -> None:
        settings[options.STATE_BACKEND] = "rocksdb"
        _choose(settings, options.INCREMENTAL, self._is_incremental)
        _choose(settings, options.ROCKSDB_FOLDERS, ",".join(self._folders) or None)


class RocksDBStateBackend(EmbeddedRocksDBStateBackend):
    """Keeps state in RocksDB, and checkpoints in a folder or where another backend keeps them."""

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
        """Return the backend that says where the checkpoints are kept."""
        return self._checkpoints

    def set_number_of_transfering_threads(self, number_of_transfering_threads: int) -> None:
        """Do as `set_number_of_transfer_threads` does. This is an older name for it."""
        self.set_number_of_transfer_threads(number_of_transfering_threads)

    def get_number_of_transfering_threads(self) -> int:
        """Return the same as `get_number_of_transfer_threads`. This is an older name for it."""
        return self.get_number_of_transfer_threads()

    def _apply(self, settings: Settings) -> None:
        self._checkpoints._apply(settings)
        super()._apply(settings)


CustomStateBackend = unsupported_class(
    "CustomStateBackend", "Use HashMapStateBackend or EmbeddedRocksDBStateBackend instead."
)
