"""What the engine asks of a file system. Every failure is an OSError that names the path."""

import io
import os
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import BinaryIO


@dataclass(order=True, unsafe_hash=True, slots=True)
class Entry:
    """What a file system does not know is None."""

    name: str
    is_folder: bool
    size: int
    version: int | str | None = field(default=None, compare=False)
    """It changes whenever the contents do."""
    modified: int | None = field(default=None, compare=False)
    """The time of the last write, in the file system's own unit. A rename keeps it."""
    inode: int | None = field(default=None, compare=False)


class OutputFile(ABC):
    """A file that is written from its start."""

    @abstractmethod
    def write(self, data: bytes) -> None: ...

    @abstractmethod
    def sync(self) -> None:
        """End the file, and make its bytes and its name survive a power cut."""

    def sync_so_far(self) -> None:
        """The same without ending it. Others can read that much after `Storage.recover`."""
        self.sync()

    @abstractmethod
    def close(self) -> None:
        """What was not synced may be lost."""


class Storage(ABC):
    """Paths are absolute and use `/`."""

    @abstractmethod
    def open(self, path: str) -> BinaryIO:
        """A buffered file that can seek."""

    @abstractmethod
    def create(self, path: str) -> OutputFile:
        """Start a file, and any folders above it."""

    @abstractmethod
    def stat(self, path: str) -> Entry | None:
        """None if nothing is there."""

    @abstractmethod
    def list(self, path: str) -> list[Entry]:
        """A folder's entries by name; none if it does not exist."""

    @abstractmethod
    def rename(self, source: str, target: str) -> None:
        """Durable, and the target appears whole. A crash may leave the source too."""

    @abstractmethod
    def publish_if_absent(self, path: str, data: bytes) -> bool:
        """Make a whole file appear, durably. Of rivals for one path, exactly one gets True."""

    @abstractmethod
    def delete(self, path: str) -> None:
        """Remove a file or a folder tree, if it is there."""

    def recover(self, *paths: str) -> None:
        """Make files that were never ended readable, if they are there. A writer may lose them."""

    def try_lock(self, path: str, holder: str) -> Callable[[], None] | None:
        """Take a lock that ends with this process, and return its release; None if it is held.

        It only spares rivals a fight. What keeps the results right is the ownership log.
        """
        return lambda: None

    def lock_holder(self, path: str) -> str:
        """What the holder of a lock said of itself, if that is known."""
        return self.read_bytes(path).decode()

    def check_writable(self, folder: str) -> None:
        probe = f"{folder}/.probe-{os.urandom(8).hex()}"
        self.write_durably(probe, io.BytesIO(), 0)
        self.delete(probe)

    def read_bytes(self, path: str) -> bytes:
        with self.open(path) as file:
            return file.read()

    def write_durably(self, path: str, source: BinaryIO, length: int) -> None:
        """Write the next `length` bytes of `source` as a file."""
        file = self.create(path)
        try:
            while length:
                chunk = source.read(min(length, 1 << 20))
                if not chunk:
                    raise OSError(f"{path} cannot be written: its source is {length} bytes short")
                file.write(chunk)
                length -= len(chunk)
            file.sync()
        finally:
            file.close()


class Upload(OutputFile):
    """Nothing can be seen of it before it ends."""

    def sync_so_far(self) -> None:
        raise io.UnsupportedOperation("an object cannot be written in stages")

    @abstractmethod
    def prepare(self) -> str:
        """End the file in place of `sync`: durable, and unseen until its ticket is completed."""


class ObjectStorage(Storage):
    """Files can neither grow nor be renamed cheaply, but an upload can be held back."""

    @abstractmethod
    def create_held(self, path: str, spare_path: str | None = None) -> Upload:
        """A file that will be prepared, and whose ticket may then be the only way to its bytes.

        If the server can lose an upload, a copy is kept at `spare_path` until it is completed.
        """

    @abstractmethod
    def complete_upload(self, path: str, ticket: str) -> None:
        """Raises FileNotFoundError if the upload is gone or broken, and may if it is complete."""

    @abstractmethod
    def abort_uploads(self, folder: str, is_unwanted: Callable[[str], bool]) -> None:
        """Of the incomplete uploads at any depth, those whose file's name `is_unwanted`."""
