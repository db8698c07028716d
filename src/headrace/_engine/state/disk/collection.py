"""What lists and maps with no limit on their size have in common.

A small one is a single row, its head. What outgrows that moves to parts, which the head names. A
part's rows do not depend on the entry's key, so windows merge without copying them.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator
from typing import Any, Protocol

from headrace._engine.state.disk.database import Database, Reader
from headrace._engine.state.disk.encoding import new_part

Rows = list[tuple[bytes, bytes | None]]
Loads = Callable[[bytes], Any]

HEAD_BYTES = 8 * 1024
WHOLE_BYTES = 256 * 1024
"""Up to this size, a collection that is read whole is loaded whole, and stays one row."""
UNWRITTEN_BYTES = 1024 * 1024
CHUNK_BYTES = 64 * 1024


class Keeper(Protocol):
    """What a collection needs of its table."""

    def group_of(self, key: Any) -> bytes: ...

    def dumps(self, key: Any, value: Any) -> bytes: ...

    def loads(self, data: bytes) -> Any: ...

    def database(self) -> Database: ...

    def write_now(self, fill: Callable[[Rows], None]) -> None: ...

    def discard(self, parts: Iterable[bytes]) -> None: ...

    def charge(self, size: int) -> None: ...


class Collection(ABC):
    __slots__ = ("_keeper", "_key", "_limit", "_weigh_at")

    def __init__(self, keeper: Keeper, key: Any) -> None:
        self._keeper = keeper
        self._key = key
        self._limit = HEAD_BYTES
        self._weigh_at = 8

    @abstractmethod
    def fill(self, plain: Any) -> None:
        """Start from a list or a dict, as the heap would hold it."""

    @abstractmethod
    def load(self, head: Any) -> None: ...

    @abstractmethod
    def head(self) -> Any: ...

    @staticmethod
    @abstractmethod
    def head_of(plain: Any) -> Any:
        """The head that holds all of a list or a dict."""

    @abstractmethod
    def plain(self) -> Any:
        """All of it, as one list or dict."""

    @abstractmethod
    def bytes_in_parts(self) -> int:
        """Roughly."""

    @abstractmethod
    def count_in_memory(self) -> int: ...

    @abstractmethod
    def parts(self) -> list[bytes]: ...

    @abstractmethod
    def unload(self, rows: Rows) -> None:
        """Move what is in memory to parts. `rows` must be written before any other use."""

    @abstractmethod
    def pieces(self, reader: Reader, loads: Loads) -> Iterator[Any]:
        """All of it, as plain lists or dicts."""

    def in_memory(self) -> Any:
        return self.head()

    def encode(self, key: Any, rows: Rows) -> bytes:
        data = self._keeper.dumps(key, self.head())
        if len(data) > self._limit:
            self.unload(rows)
            data = self._keeper.dumps(key, self.head())
        return data

    def _weigh(self, count: int, newest: Any) -> None:
        """Keep what is in memory small, judging all `count` items by one."""
        size = len(self._keeper.dumps(self._key, newest))
        if count * size > UNWRITTEN_BYTES:
            self._keeper.write_now(self.unload)
            count = 0
        step = max(min(count, WHOLE_BYTES // size), 1)
        self._weigh_at = count + step
        self._keeper.charge(step * size)

    def _joined_pieces(self) -> list[Any]:
        reader: Any = self._keeper.database().reader() if self.parts() else None
        return [item for piece in self.pieces(reader, self._keeper.loads) for item in piece]

    def _new_part(self) -> bytes:
        return new_part(self._keeper.group_of(self._key))

    def _chunks(self, items: list[Any]) -> Iterator[tuple[list[Any], bytes]]:
        start, count = 0, 1
        while start < len(items):
            chunk = items[start : start + count]
            data = self._keeper.dumps(None, chunk)
            if len(data) > 16 * CHUNK_BYTES and len(chunk) > 1:
                count = len(chunk) // 2
                continue
            fitting = max(len(chunk) * CHUNK_BYTES // len(data), 1)
            if start == 0 and count == 1 and fitting > 1 and len(items) > 1:
                count = fitting  # that was only a sample
                continue
            yield chunk, data
            start, count = start + len(chunk), fitting


def chunk_key(part: bytes, number: int) -> bytes:
    return part + number.to_bytes(6)
