"""The numbered log that says who owns a job and which of its checkpoints are complete.

Each entry holds the whole state, so only the last one matters. An entry is written by
publish-if-absent under the next number, which fences: once a new owner has taken a number, the
old one finds its next number gone. Old entries are pruned, which reopens their numbers, so a
writer that has published must still confirm that no higher entry exists.
"""

import os
from collections.abc import Callable
from contextlib import suppress
from dataclasses import asdict, dataclass, field

from headrace._engine.checkpoint.sealed import DamagedFileError, seal, unseal
from headrace._engine.core.errors import OwnershipError
from headrace._engine.storage.base import Storage


@dataclass
class LogEntry:
    """`owner` is the number of the entry by which the present owner claimed the job."""

    owner: int = 0
    holder: str = ""
    run_id: str = ""
    origin: str | None = None
    checkpoints: list[str] = field(default_factory=list)
    last_checkpoint_id: int = 0
    ending: str | None = None
    submission: str | None = None
    parallelism: int | None = None
    """What the job was rescaled to, for whoever takes over."""
    halt: str | None = None
    """How the owner was told to leave, so that nobody takes over from it."""
    script: list[str] | None = None
    """The `ScriptIdentity` of an unnamed job."""
    origin_taken_at: int | None = None
    origin_checksum: int | None = None
    """That of the savepoint's metadata. The path alone may come to hold another savepoint."""
    committed_at: int | None = None
    """When the job's newest checkpoint was taken, even if that was in an earlier run."""
    has_mixed_code: bool = False
    """Whether several versions of the job's code have written this run's checkpoints."""

    # These describe the start that wrote the newest checkpoint.
    start_settings: dict[str, dict[str, str]] = field(default_factory=dict)
    """What `get_start_settings` returned, by source."""
    is_catch_up: bool = False
    resets_watermarks: bool = False

    def encode(self) -> bytes:
        return seal(asdict(self))


def describe_this_process() -> str:
    return f"process {os.getpid()} on {os.uname().nodename}"


class OwnershipLog:
    def __init__(self, storage: Storage, job_folder: str) -> None:
        self._storage = storage
        self._folder = f"{job_folder}/log"
        self._number = 0
        self._unconfirmed: list[bytes] = []

    def read_last(self) -> LogEntry | None:
        """Raises DamagedFileError if the last entry is."""
        while True:
            self._number = max(self._numbers(), default=0)
            if not self._number:
                return None
            path = self._path(self._number)
            with suppress(FileNotFoundError):  # pruned meanwhile by a live owner
                return LogEntry(**unseal(self._storage.read_bytes(path), path))

    def claim(self, successor: Callable[[], LogEntry]) -> LogEntry:
        """Become the owner. `successor` calls `read_last`, and says how the log goes on."""
        while True:
            entry = successor()
            entry.owner = self._number + 1
            if self._publish(entry.encode()):
                return entry

    def append(self, entry: LogEntry) -> None:
        """Raises OwnershipError if fenced. After an OSError the entry may or may not be there."""
        data = entry.encode()
        self._skip_own_unconfirmed_entry()
        may_be_overtaken = bool(self._unconfirmed)
        self._unconfirmed.append(data)
        is_published = self._publish(data)
        # A server may carry out a request long after the client has given up on it.
        if not is_published and may_be_overtaken and self._skip_own_unconfirmed_entry():
            is_published = self._publish(data)
        if not is_published:
            raise OwnershipError(
                f"{self.holder()} has taken over the job in {os.path.dirname(self._folder)}, "
                "so this process stops and leaves everything to it"
            )
        self._unconfirmed.clear()

    def holder(self) -> str:
        with suppress(DamagedFileError, OSError):
            last = OwnershipLog(self._storage, os.path.dirname(self._folder)).read_last()
            if last:
                return last.holder
        return "another process"

    def _skip_own_unconfirmed_entry(self) -> bool:
        if self._unconfirmed:
            with suppress(FileNotFoundError):
                if self._storage.read_bytes(self._path(self._number + 1)) in self._unconfirmed:
                    self._number += 1
                    return True
        return False

    def _publish(self, data: bytes) -> bool:
        number = self._number + 1
        if not self._storage.publish_if_absent(self._path(number), data):
            return False
        *older, last = self._numbers()
        if last != number:
            return False
        self._number = number
        with suppress(OSError):  # the next entry tries again
            for each in older:
                self._storage.delete(self._path(each))
        return True

    def _numbers(self) -> list[int]:
        return numbers_in(self._storage, self._folder)

    def _path(self, number: int) -> str:
        return numbered_path(self._folder, number)


def numbers_in(storage: Storage, folder: str) -> list[int]:
    stems = (entry.name.removesuffix(".json") for entry in storage.list(folder))
    return sorted(int(stem) for stem in stems if stem.isdecimal())


def numbered_path(folder: str, number: int) -> str:
    return f"{folder}/{number:010}.json"
