"""A snapshot of the interpreter's tables on the heap, which is pickled while records flow."""

from collections import defaultdict
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, Protocol

from headrace._engine.core.errors import CheckpointError
from headrace._engine.process.gc_thresholds import allow_objects
from headrace._engine.state.copying import ATOMS, isolate
from headrace._engine.state.key_groups import groups_by_slot, slot_of, slots_of
from headrace._engine.state.serializer import Serializer, find_unpicklable

if TYPE_CHECKING:
    from headrace._engine.state.tables import StateTable

MISSING: Any = object()
_SPENT_COPY = MISSING, None

_FETCH_SLICE = 16384
_SORT_SLICE = 8192
_BLOCK_BYTES = 256 * 1024
_MAX_BLOCK_ENTRIES = 8192
# A snapshot keeps old values and copies. A search for cycles among them would hold records up.
_KEPT_OBJECTS_PER_ENTRY = 8


class Frozen(Protocol):
    """Keyed state as of a barrier."""

    def blocks(self) -> Iterator[tuple[int, bytes] | None]:
        """Yield `(key group, block)`, and None after each slice of work that made no block."""

    def release(self) -> None: ...


def unpicklable(name: str, values: list[Any], error: Exception) -> CheckpointError:
    path, culprit = find_unpicklable(values, "a value")
    where = "" if path.startswith("a value") else f" in {path}"
    return CheckpointError(
        f"the state {name!r} holds a {type(culprit).__name__}{where}, "
        f"which cannot be pickled: {error}"
    )


Columns = tuple[list[Any], list[Any]]
"""Keys and their values."""


class FrozenTable:
    """Values lie all over the heap, so merely listing them takes several times as long as keys."""

    def __init__(
        self, name: str, pane: Any, table: "StateTable", scoped: bool, key_groups: int
    ) -> None:
        self.name, self.pane, self.table = name, pane, table
        self.groups_written = 0
        self._scoped = scoped
        self._groups = groups_by_slot(key_groups)
        self._keys = list(table.entries)
        self._values: list[Any] = []
        self.held: dict[Any, Any] | None = {}
        """Until all values are fetched, those that the table may have lost since the barrier."""
        self._copies: dict[Any, tuple[Any, Any]] = {}
        """For keys that have been used since: the value at their first use, and its copy."""

    def hold(self, key: Any) -> None:
        """Take this entry's value, unless all have been fetched."""
        if self.held is not None:
            self.held.setdefault(key, self.table.entries.get(key))

    def protect(self, key: Any) -> None:
        """Take a copy of this entry, unless it has been written."""
        value = self.table.entries.get(key)
        if self.held is not None:
            self.held.setdefault(key, value)
        if type(value) not in ATOMS and key not in self._copies and not self._is_written(key):
            self._copies[key] = value, isolate(value)

    def let_go(self) -> None:
        for _ in self.fetch_values():
            pass

    def _is_written(self, key: Any) -> bool:
        if not self.groups_written:
            return False
        return self._groups[slot_of(key[0] if self._scoped else key)] < self.groups_written

    def fetch_values(self) -> Iterator[None]:
        while self.held is not None:
            keys = self._keys[len(self._values) : len(self._values) + _FETCH_SLICE]
            values = map(self.table.entries.get, keys)  # a timer's is None, also once it is gone
            self._values += map(self.held.get, keys, values) if self.held else values
            if len(self._values) == len(self._keys):
                self.held = None
            yield None

    def sort_into(self, by_group: dict[int, Columns]) -> Iterator[None]:
        for start in range(0, len(self._keys), _SORT_SLICE):
            part = slice(start, start + _SORT_SLICE)
            keys, values = self._keys[part], self._values[part]
            self._keys[part] = self._values[part] = [None] * len(keys)  # so as to free bit by bit
            slots = slots_of([key[0] for key in keys] if self._scoped else keys)
            for key, value, group in zip(
                keys, values, map(self._groups.__getitem__, slots), strict=True
            ):
                columns = by_group[group]
                columns[0].append(key)
                columns[1].append(value)
            yield None
        self._keys, self._values = [], []

    def as_frozen(self, keys: list[Any], values: list[Any]) -> list[Any]:
        """The values as they were."""
        if self._copies:
            for index, key in enumerate(keys):
                if (kept := self._copies.get(key)) and kept[0] is values[index]:
                    values[index], self._copies[key] = kept[1], _SPENT_COPY
        return values

    def free_copies(self) -> Iterator[None]:
        """Once all is written. Freeing them at once would hold records up."""
        for left in range(len(self._copies), 0, -1):
            self._copies.popitem()
            if not left % _FETCH_SLICE:
                yield None


class FrozenTables:
    """Keyed state as of a barrier, written in slices between which records flow."""

    def __init__(self, parts: list[FrozenTable], serializer: Serializer) -> None:
        self._parts = parts
        self._serializer = serializer
        self._piece_entries: dict[str, int] = defaultdict(lambda: 16)
        for part in parts:
            part.table.watchers.append(part)
        entries = sum(len(part.table.entries) for part in parts)
        allow_objects(self, _KEPT_OBJECTS_PER_ENTRY * entries)

    def release(self) -> None:
        for part in self._parts:
            part.table.unwatch(part)
        self._parts = []
        allow_objects(self, 0)

    def blocks(self) -> Iterator[tuple[int, bytes] | None]:
        members: dict[int, list[tuple[FrozenTable, Columns]]] = defaultdict(list)
        for part in self._parts:
            yield from part.fetch_values()
        for part in self._parts:
            by_group: dict[int, Columns] = defaultdict(lambda: ([], []))
            yield from part.sort_into(by_group)
            while by_group:
                group, columns = by_group.popitem()
                members[group].append((part, columns))
        for group in sorted(members):
            pieces, size = [], 0
            for part, columns in members.pop(group):
                for pickled in self._pickle(part, *columns):
                    pieces.append((part.name, part.pane, pickled))
                    size += len(pickled)
                    if size >= _BLOCK_BYTES:
                        yield group, self._serializer.dumps(pieces)
                        pieces, size = [], 0
                    yield None
                part.groups_written = group + 1
            if pieces:
                yield group, self._serializer.dumps(pieces)
        for part in self._parts:
            yield from part.free_copies()

    def _pickle(self, part: FrozenTable, keys: list[Any], all_values: list[Any]) -> Iterator[bytes]:
        start = 0
        while start < len(keys):
            limit = self._piece_entries[part.name]
            chunk = keys[start : start + limit]
            values = part.as_frozen(chunk, all_values[start : start + limit])
            start += limit
            if trim := part.table.trim:
                kept = [(k, v) for k, v in zip(chunk, map(trim, values), strict=True)]
                chunk = [key for key, value in kept if value is not MISSING]
                values = [value for _, value in kept if value is not MISSING]
            try:
                pickled = self._serializer.dumps((chunk, values))
            except Exception as error:
                raise unpicklable(part.name, values, error) from None
            # Pieces follow the size of the values, so that each takes about as long.
            fitting = max(len(chunk), 1) * _BLOCK_BYTES // len(pickled)
            self._piece_entries[part.name] = max(1, min(fitting, 4 * limit, _MAX_BLOCK_ENTRIES))
            yield pickled
