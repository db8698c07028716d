"""One side of an interval join, of any size."""

from bisect import bisect_left, bisect_right, insort
from collections.abc import Iterable, Iterator
from operator import itemgetter
from sys import getsizeof
from typing import Any

from headrace._engine.state.disk.collection import (
    CHUNK_BYTES,
    WHOLE_BYTES,
    Collection,
    Loads,
    Rows,
    chunk_key,
)
from headrace._engine.state.disk.database import Reader

_FIRST = itemgetter(0)


class DiskTimeline(Collection):
    """`(timestamp, record)` in order of time, in pages `[first time, part, items if loaded]`."""

    __slots__ = ("_loaded", "_pages")
    _pages: list[list[Any]]
    _loaded: int

    def fill(self, plain: Any) -> None:
        self.load(self.head_of(plain))

    def load(self, head: Any) -> None:
        self._pages, self._loaded = head, 0

    def head(self) -> Any:
        return self._pages

    @staticmethod
    def head_of(plain: Any) -> Any:
        return [[plain[0][0], None, plain]] if plain else []

    def plain(self) -> Any:
        return self._joined_pieces()

    def bytes_in_parts(self) -> int:
        return CHUNK_BYTES * len(self.parts())

    def count_in_memory(self) -> int:
        return sum(len(items) for _, part, items in self._pages if not part)

    def parts(self) -> list[bytes]:
        return [part for _, part, _ in self._pages if part]

    def encode(self, key: Any, rows: Rows) -> bytes:
        self._limit = CHUNK_BYTES
        return super().encode(key, rows)

    def unload(self, rows: Rows) -> None:
        pages = []
        for page in self._pages:
            if page[1]:
                pages.append(page)
            for chunk, data in () if page[1] else self._chunks(page[2]):
                pages.append([chunk[0][0], part := self._new_part(), None])
                rows.append((chunk_key(part, 0), data))
        self.load(pages)
        self._weigh_at = 8

    def pieces(self, reader: Reader, loads: Loads) -> Iterator[Any]:
        for _, part, items in self._pages:
            yield loads(reader.get(chunk_key(part, 0)))[1] if part else items

    def __bool__(self) -> bool:
        return bool(self._pages)

    def _read(self, page: list[Any]) -> list[Any]:
        keeper, (_, part, items) = self._keeper, page
        found: list[Any] = (
            keeper.loads(keeper.database().get(chunk_key(part, 0)))[1] if part else items
        )
        return found

    def _open(self, page: list[Any]) -> list[Any]:
        """The page's items, to be changed."""
        items = self._read(page)
        if page[1]:
            self._keeper.discard([page[1]])
            self._loaded += len(items)
            page[1:] = None, items
        return items

    def insert(self, item: tuple[int, Any]) -> None:
        if self._pages:
            page = self._pages[max(bisect_right(self._pages, item[0], key=_FIRST) - 1, 0)]
            insort(self._open(page), item, key=_FIRST)
            page[0] = min(page[0], item[0])
        else:
            self._pages.append([item[0], None, [item]])
        self._loaded += 1
        if self._loaded >= self._weigh_at or getsizeof(item[1]) > WHOLE_BYTES:
            self._weigh(self._loaded, item)

    def extend(self, items: Iterable[tuple[int, Any]]) -> None:
        for item in items:
            self.insert(item)

    def between(self, first: int, last: int) -> Iterator[tuple[int, Any]]:
        pages = self._pages
        start = max(bisect_left(pages, first, key=_FIRST) - 1, 0)
        for page in pages[start : bisect_right(pages, last, key=_FIRST)]:
            items = self._read(page)
            yield from items[
                bisect_left(items, first, key=_FIRST) : bisect_right(items, last, key=_FIRST)
            ]

    def drop_until(self, last: int) -> None:
        pages = self._pages
        if (edge := bisect_right(pages, last, key=_FIRST) - 1) < 0:
            return
        items = self._open(pages[edge])
        del items[: bisect_right(items, last, key=_FIRST)]
        if items:
            pages[edge][0] = items[0][0]
        gone = slice(edge if items else edge + 1)
        self._keeper.discard(part for _, part, _ in pages[gone] if part)
        del pages[gone]
