"""A list of any size, for list state and the contents of windows."""

from collections.abc import Callable, Iterable, Iterator
from sys import getsizeof
from typing import Any

from headrace._engine.state.disk.collection import (
    HEAD_BYTES,
    WHOLE_BYTES,
    Collection,
    Loads,
    Rows,
    chunk_key,
)
from headrace._engine.state.disk.database import Reader
from headrace._engine.state.lazy import LazyItems
from headrace._engine.state.tables import MISSING


class DiskList(Collection):
    """Runs of chunks, each `(part, chunks, items, bytes)`, and then a tail."""

    __slots__ = ("_runs", "_tail")
    _runs: list[tuple[bytes, int, int, int]]
    _tail: list[Any]

    def fill(self, plain: Any) -> None:
        self._runs, self._tail = [], plain
        if len(plain) == 1 and getsizeof(plain[0]) > WHOLE_BYTES:
            self._weigh(1, plain[0])

    def load(self, head: Any) -> None:
        self._runs, self._tail = head

    def head(self) -> Any:
        return self._runs, self._tail

    @staticmethod
    def head_of(plain: Any) -> Any:
        return [], plain

    def plain(self) -> Any:
        return self._joined_pieces()

    def bytes_in_parts(self) -> int:
        return sum(run[3] for run in self._runs)

    def count_in_memory(self) -> int:
        return len(self._tail)

    def parts(self) -> list[bytes]:
        return [run[0] for run in self._runs]

    def unload(self, rows: Rows) -> None:
        if self._tail:
            part, chunks, items, size = (
                self._runs[-1] if self._runs else (self._new_part(), 0, 0, 0)
            )
            for chunk, data in self._chunks(self._tail):
                rows.append((chunk_key(part, chunks), data))
                chunks, items, size = chunks + 1, items + len(chunk), size + len(data)
            self._runs = [*self._runs[:-1], (part, chunks, items, size)]
            self._tail, self._weigh_at = [], 1

    def pieces(self, reader: Reader, loads: Loads) -> Iterator[Any]:
        for part, chunks, _, _ in self._runs:
            for number in range(chunks):
                yield loads(reader.get(chunk_key(part, number)))[1]
        if self._tail:
            yield self._tail

    def __len__(self) -> int:
        return len(self._tail) + sum(run[2] for run in self._runs)

    def __iter__(self) -> Iterator[Any]:
        return iter(self.copy())

    def first(self) -> Any:
        """MISSING if this is an outdated head, whose parts have gone."""
        if not self._runs:
            return self._tail[0]
        data = self._keeper.database().get(chunk_key(self._runs[0][0], 0))
        return MISSING if data is None else self._keeper.loads(data)[1][0]

    def append(self, item: Any) -> None:
        tail = self._tail
        tail.append(item)
        if len(tail) >= self._weigh_at or getsizeof(item) > WHOLE_BYTES:
            self._weigh(len(tail), item)

    def extend(self, items: Iterable[Any]) -> None:
        """Another DiskList hands over its parts, and must not be used again."""
        if type(items) is DiskList:
            if items._runs:
                self._keeper.write_now(self.unload)
                self._runs = self._runs + items._runs
            items = items._tail
        for item in items:
            self.append(item)

    def copy(self) -> list[Any] | LazyItems:
        keeper, self._limit = self._keeper, WHOLE_BYTES
        if self.bytes_in_parts() > WHOLE_BYTES:
            self._limit = HEAD_BYTES
            return self.lazily()
        if self._runs:
            self._tail = self.plain()
            keeper.discard(self.parts())
            self._runs = []
        return self._tail.copy()

    def lazily(self) -> LazyItems:
        keeper, still = self._keeper, DiskList(self._keeper, self._key)
        still.load((self._runs, []))
        reader, tail = keeper.database().reader(), keeper.dumps(None, self._tail)

        def read() -> Iterator[Any]:
            for piece in still.pieces(reader, keeper.loads):
                yield from piece
            yield from keeper.loads(tail)[1]

        return LazyItems(read, len(self))

    def changed(self, change: Callable[[Any], Any]) -> Any:
        result = DiskList(self._keeper, self._key)
        result.fill([])
        result.extend(new for old in self if (new := change(old)) is not MISSING)
        return result or MISSING
