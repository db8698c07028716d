"""A map of any size."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from sys import getsizeof
from typing import Any

from headrace._engine.state.copying import ATOMS
from headrace._engine.state.disk.collection import (
    WHOLE_BYTES,
    Collection,
    Loads,
    Rows,
)
from headrace._engine.state.disk.database import Reader
from headrace._engine.state.keys import canonical
from headrace._engine.state.lazy import LazyItems
from headrace._engine.state.tables import MISSING


class DiskMap(Collection):
    """A dict, until it gets a part with a row for each entry. The dict then holds its changes."""

    __slots__ = ("_count", "_entries", "_entry_bytes", "_part")
    _entries: dict[Any, Any]
    _part: bytes | None
    _count: int
    _entry_bytes: int

    def fill(self, plain: Any) -> None:
        self.load(self.head_of(plain))
        if len(plain) == 1 and getsizeof(value := next(iter(plain.values()))) > WHOLE_BYTES:
            self._weigh(1, value)

    def load(self, head: Any) -> None:
        self._part, self._count, self._entry_bytes, self._entries = head

    def head(self) -> Any:
        return self._part, self._count, self._entry_bytes, self._entries

    @staticmethod
    def head_of(plain: Any) -> Any:
        return None, len(plain), 0, plain

    def plain(self) -> Any:
        return dict(self.lazily()) if self._part else self._entries

    def bytes_in_parts(self) -> int:
        return self._count * self._entry_bytes if self._part else 0

    def count_in_memory(self) -> int:
        return len(self._entries)

    def in_memory(self) -> Any:
        return [item for item in self._entries.items() if item[1] is not MISSING]

    def parts(self) -> list[bytes]:
        return [self._part] if self._part else []

    def encode(self, key: Any, rows: Rows) -> bytes:
        if self._part:
            self.unload(rows)
        return super().encode(key, rows)

    def unload(self, rows: Rows) -> None:
        part = self._part = self._part or self._new_part()
        dumps = self._keeper.dumps
        new = [
            (part + canonical(key), None if value is MISSING else dumps(key, value))
            for key, value in self._entries.items()
        ]
        if sizes := [len(data) for _, data in new if data]:
            others = max(self._count - len(sizes), 0)
            total = sum(sizes) + others * self._entry_bytes
            self._entry_bytes = total // (len(sizes) + others)
        rows += new
        self._entries, self._weigh_at = {}, 1

    def pieces(self, reader: Reader, loads: Loads) -> Iterator[Any]:
        if self._part is None:
            yield self._entries
            return
        piece, size = {}, 0
        for _, data in reader.rows(self._part):
            key, value = loads(data)
            piece[key] = value
            if (size := size + len(data)) > WHOLE_BYTES:
                yield piece
                piece, size = {}, 0
        if piece:
            yield piece

    def __len__(self) -> int:
        return self._count

    def _find(self, key: Any) -> Any:
        if self._part is None or key in self._entries:
            return self._entries.get(key, MISSING)
        data = self._keeper.database().get(self._part + canonical(key))
        return MISSING if data is None else self._keeper.loads(data)[1]

    def _hold(self, key: Any, value: Any) -> None:
        entries = self._entries
        entries[key] = value
        if len(entries) >= self._weigh_at or getsizeof(value) > WHOLE_BYTES:
            self._weigh(len(entries), (key, None if value is MISSING else value))

    def __contains__(self, key: Any) -> bool:
        return self._find(key) is not MISSING

    def get(self, key: Any, default: Any = None) -> Any:
        value = self._find(key)
        if value is MISSING:
            return default
        if type(value) not in ATOMS and key not in self._entries:
            if len(self._entries) >= self._weigh_at:
                self._weigh(len(self._entries), (key, value))
            self._entries[key] = value  # the caller may change it in place
        return value

    __getitem__ = get

    def __setitem__(self, key: Any, value: Any) -> None:
        self._count += self._find(key) is MISSING
        self._hold(key, value)

    def update(self, entries: Mapping[Any, Any]) -> None:
        for key, value in entries.items():
            self[key] = value

    def pop(self, key: Any, default: Any) -> Any:
        if (value := self._find(key)) is MISSING:
            return default
        self._count -= 1
        if self._part:
            self._hold(key, MISSING)
        else:
            del self._entries[key]
        return value

    def items(self) -> Iterable[tuple[Any, Any]]:
        self._limit = WHOLE_BYTES
        if self._part is None:
            return self._entries.items()
        if self.bytes_in_parts() > WHOLE_BYTES:
            return self.lazily()
        entries = dict(self._stored(self._keeper.database().reader(), self._part)) | self._entries
        self._keeper.discard(self.parts())
        self.load((None, self._count, 0, {k: v for k, v in entries.items() if v is not MISSING}))
        return self._entries.items()

    def values(self) -> Iterator[Any]:
        return (value for _, value in self.items())

    def _stored(self, reader: Reader, part: bytes) -> Iterator[tuple[Any, Any]]:
        return (self._keeper.loads(data) for _, data in reader.rows(part, page=64))

    def lazily(self) -> LazyItems:
        part, changes = self._part, self._entries.copy()
        reader = self._keeper.database().reader() if part else None

        def read() -> Iterator[tuple[Any, Any]]:
            if part and reader:
                yield from (item for item in self._stored(reader, part) if item[0] not in changes)
            yield from (item for item in changes.items() if item[1] is not MISSING)

        return LazyItems(read, self._count)

    def changed(self, change: Callable[[Any], Any]) -> Any:
        result = DiskMap(self._keeper, self._key)
        result.fill({})
        for key, old in self.items():
            if (new := change(old)) is not MISSING:
                result[key] = new
        return result or MISSING
