"""What a job's settings say about where its state and its snapshots go."""

import os
import re

from headrace._engine.core import options
from headrace._engine.core.errors import InvalidJobError, UnsupportedError
from headrace._engine.core.settings import Settings
from headrace._engine.storage.uris import absolute


def is_on_disk(settings: Settings) -> bool:
    return settings[options.STATE_BACKEND] == "rocksdb"


def is_synchronous(settings: Settings) -> bool:
    return not settings[options.ASYNCHRONOUS_SNAPSHOTS] and not is_on_disk(settings)


def sends_snapshots(settings: Settings) -> bool:
    """Whether the job has chosen that snapshots go to the supervisor, within limits."""
    by_default = "jobmanager" if settings[options.STATE_BACKEND] == "jobmanager" else "filesystem"
    return (settings[options.CHECKPOINT_STORAGE] or by_default) == "jobmanager"


def local_folders(listed: str) -> list[str]:
    """Paths or `file:` URIs, with commas or colons between them, as in Flink."""
    names = [name.strip() for name in re.split(r",|(?<!file):(?!//)", listed) if name.strip()]
    folders = list(map(absolute, names))
    if remote := [folder for folder in folders if not os.path.isabs(folder)]:
        raise InvalidJobError(f"RocksDB needs a local folder to work in, not {remote[0]}")
    return folders


def check_backend(settings: Settings) -> None:
    """Raises if workers would not be able to start with it."""
    if settings[options.STATE_BACKEND] == "forst":
        raise UnsupportedError(
            "the state backend 'forst' is not supported: for state beyond memory, use 'rocksdb'"
        )
    if is_on_disk(settings):
        from headrace._engine.state.disk.database import import_rocksdb

        import_rocksdb()
        local_folders(settings[options.ROCKSDB_FOLDERS])
