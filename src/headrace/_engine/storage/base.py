"""What the engine asks of a file system. Every failure is an OSError that names the path."""

import io
import os
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import BinaryIO, NamedTuple


class Entry(NamedTuple):
    name: str
    is_folder: bool
    size: int


class OutputFile(ABC):
    """A file that is written from its start."""

    @abstractmethod
    def write(self, data: bytes) -> None: ...

    @abstractmethod
    def sync(self) -> None:
        """Make the bytes so far, and the file's name, survive a power cut."""

    @abstractmethod
    def close(self) -> None: ...


class Storage(ABC):
    """Paths are absolute and use `/`."""

    @abstractmethod
    def open(self, path: str) -> BinaryIO: ...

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
        """Atomic and durable."""

    @abstractmethod
    def publish_if_absent(self, path: str, data: bytes) -> bool:
        """Make a whole file appear, durably. Of rivals for one path, exactly one gets True."""

    @abstractmethod
    def delete(self, path: str) -> None:
        """Remove a file or a folder tree, if it is there."""

    def try_lock(self, path: str, holder: str) -> Callable[[], None] | None:
        """Take a lock that ends with this process, and return its release; None if it is held.

        The file then says who the `holder` is. A file system without locks grants every request,
        and leaves rivals to the ownership log.
        """
        return lambda: None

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
