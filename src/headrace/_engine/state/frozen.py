"""A snapshot of the interpreter's tables on the heap, which is pickled while records flow."""

from collections import defaultdict
from collections.abc import Iterator
from itertools import repeat
from typing import TYPE_CHECKING, Any, Protocol

from headrace._engine.core.errors import CheckpointError
from headrace._engine.process.gc_thresholds import allow_objects
from headrace._engine.state.copying import ATOMS, isolate
from headrace._engine.state.declarations import Declaration
from headrace._engine.state.increments import NEW, ChangedKeys, FrozenIncrements, Increment
from headrace._engine.state.key_groups import groups_by_slot, slot_of, slots_of
from headrace._engine.state.long_values import LongValue, is_long
from headrace._engine.state.serializer import Serializer, find_unpicklable

if TYPE_CHECKING:
    from headrace._engine.state.tables import StateTable

MISSING: Any = object()
_SPENT_COPY = MISSING, None

_FETCH_SLICE = 16384
_SORT_SLICE = 8192
_BLOCK_BYTES = 256 * 1024
_FIRST_PIECE_ENTRIES, _MAX_BLOCK_ENTRIES = 16, 8192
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
        self, name: str, pane: Any, table: "StateTable", declaration: Declaration, key_groups: int
    ) -> None:
        self.name, self.pane, self.table = name, pane, table
        self.groups_written = 0
        self.holds_collections = declaration.kind in ("list", "map")
        self._scoped = declaration.scoped
        self._groups = groups_by_slot(key_groups)
        self._keys = list(table.entries)
        self.trim = table.trim
        self.may_be_chained = pane is None and declaration.kind != "timers" and not table.cache
        """Timers come and go without a word to watchers, and a pane does not last."""
        self._absent: Any = None
        self._earlier: dict[Any, Any] | None = None
        self._values: list[Any] = []
        self.held: dict[Any, Any] | None = {}
        """Until all values are fetched, those that the table may have lost since the barrier."""
        self._copies: dict[Any, tuple[Any, Any]] = {}
        """For keys that have been used since: the value at their first use, and its copy."""

    @property
    def has_removals(self) -> bool:
        return self._absent is MISSING

    def limit_to(self, earlier: dict[Any, Any] | None) -> None:
        """For an increment, as `ChangedKeys.next_increment` says. A removal's value is MISSING."""
        self.trim = None
        if earlier is not None:
            self._keys, self._earlier = list(earlier), earlier
            self._absent = MISSING

    def hold(self, key: Any) -> None:
        """Take this entry's value, unless all have been fetched."""
        if self.held is not None:
            self.held.setdefault(key, self.table.entries.get(key, self._absent))

    def protect(self, key: Any) -> None:
        """Take a copy of this entry, unless it has been written."""
        value = self.table.entries.get(key, self._absent)
        if self.held is not None:
            self.held.setdefault(key, value)
        if type(value) in ATOMS or value is MISSING:
            return
        if kept := self._copies.get(key):
            if type(kept[1]) is LongValue:
                kept[1].protect()
        elif not self._is_written(key):
            self._copies[key] = value, isolate(value)

    def protect_item(self, key: Any, name: Any) -> None:
        """Of a list or a map, only the item `name` is about to be handed out or changed."""
        kept, value = self._copies.get(key), self.table.entries.get(key)
        if not kept and self.holds_collections and is_long(value) and not self._is_written(key):
            self.hold(key)
            kept = self._copies[key] = value, LongValue(value)
        if not kept:
            self.protect(key)
        elif type(kept[1]) is LongValue and kept[0] is value:
            kept[1].protect_item(name)

    def let_go(self) -> None:
        for _ in self.fetch_values():
            pass

    def _is_written(self, key: Any) -> bool:
        if self._earlier is not None and key not in self._earlier:
            return True
        if not self.groups_written:
            return False
        return self._groups[slot_of(key[0] if self._scoped else key)] < self.groups_written

    def fetch_values(self) -> Iterator[None]:
        while self.held is not None:
            keys = self._keys[len(self._values) : len(self._values) + _FETCH_SLICE]
            # A timer's value is None, also once it is gone.
            values = map(self.table.entries.get, keys, repeat(self._absent))
            self._values += map(self.held.get, keys, values) if self.held else values
            if len(self._values) == len(self._keys):
                self.held = None
            yield None

    def sort_into(self, by_group: dict[int, Columns]) -> Iterator[None]:
        for start in range(0, len(self._keys), _SORT_SLICE):
            part = slice(start, start + _SORT_SLICE)
            keys, values = self._keys[part], self._values[part]
            self._keys[part] = self._values[part] = [None] * len(keys)  # so as to free bit by bit
            if self._earlier is not None:
                keys, values = self._changed(self._earlier, keys, values)
            slots = slots_of([key[0] for key in keys] if self._scoped else keys)
            for key, value, group in zip(
                keys, values, map(self._groups.__getitem__, slots), strict=True
            ):
                columns = by_group[group]
                columns[0].append(key)
                columns[1].append(value)
            yield None
        self._keys, self._values = [], []

    def _changed(self, earlier: dict[Any, Any], keys: list[Any], values: list[Any]) -> Columns:
        changed = {}
        for key, value in zip(keys, values, strict=True):
            old = MISSING if earlier[key] is NEW else earlier[key]
            if value is not old or (type(value) is tuple and isolate(value) is not value):
                changed[key] = value
        return list(changed), list(changed.values())

    def as_frozen(self, keys: list[Any], values: list[Any]) -> list[Any]:
        """The values as they were."""
        if self._copies:
            for index, key in enumerate(keys):
                if (kept := self._copies.get(key)) and kept[0] is values[index]:
                    values[index], self._copies[key] = kept[1], _SPENT_COPY
        return values

    def are_long(self, keys: list[Any], values: list[Any]) -> list[bool]:
        """For each, whether it is to be written in parts."""
        if not self._copies:
            return list(map(is_long, values))
        pairs = zip(map(self._copies.get, keys), values, strict=True)
        frozen = (kept[1] if kept and kept[0] is value else value for kept, value in pairs)
        return [type(each) is LongValue or is_long(each) for each in frozen]

    def long_value(self, key: Any, value: Any) -> LongValue:
        kept = self._copies.get(key)
        if kept and kept[0] is value:
            return kept[1] if type(kept[1]) is LongValue else LongValue(kept[1])
        self._copies[key] = value, (long := LongValue(value))
        return long

    def free_copies(self) -> Iterator[None]:
        """Once all is written. Freeing them at once would hold records up."""
        for left in range(len(self._copies), 0, -1):
            self._copies.popitem()
            if not left % _FETCH_SLICE:
                yield None


class FrozenTables(FrozenIncrements):
    """Keyed state as of a barrier, written in slices between which records flow."""

    def __init__(
        self, parts: list[FrozenTable], serializer: Serializer, chains: dict[str, ChangedKeys]
    ) -> None:
        """`chains` are by the state's name, and last from one snapshot to the next."""
        self._parts, self._unshared, self._chains = parts, parts, chains
        self._serializer = serializer
        self._piece_entries: dict[str, int] = defaultdict(lambda: _FIRST_PIECE_ENTRIES)
        for part in parts:
            part.table.watchers.append(part)
        entries = sum(len(part.table.entries) for part in parts)
        allow_objects(self, _KEPT_OBJECTS_PER_ENTRY * entries)

    def release(self) -> None:
        for part in self._parts:
            part.table.unwatch(part)
        self._parts = self._unshared = []
        allow_objects(self, 0)

    def increments(self) -> list[Increment]:
        shared = {part.name: part for part in self._parts if part.may_be_chained}
        self._unshared = [part for part in self._parts if not part.may_be_chained]
        for name, chain in list(self._chains.items()):
            if name not in shared or chain not in chain.table.watchers:
                self._chains.pop(name).table.unwatch(chain)  # no checkpoint will name its files
        increments = []
        for name, part in shared.items():
            chain = self._chains[name] = self._chains.get(name) or ChangedKeys(part.table)
            increment, earlier = chain.next_increment()
            part.limit_to(earlier)
            increment.blocks = self._blocks_of([part])
            increments.append(increment)
        return increments

    def blocks(self) -> Iterator[tuple[int, bytes] | None]:
        return self._blocks_of(self._unshared)

    def _blocks_of(self, parts: list[FrozenTable]) -> Iterator[tuple[int, bytes] | None]:
        members: dict[int, list[tuple[FrozenTable, Columns]]] = defaultdict(list)
        for part in parts:
            yield from part.fetch_values()
        for part in parts:
            by_group: dict[int, Columns] = defaultdict(lambda: ([], []))
            yield from part.sort_into(by_group)
            while by_group:
                group, columns = by_group.popitem()
                members[group].append((part, columns))
        for group in sorted(members):
            pieces, size = [], 0
            for part, columns in members.pop(group):
                for piece in self._pickle(part, *columns):
                    if piece:
                        pieces.append((part.name, part.pane, *piece))
                        size += len(piece[0])
                    if size >= _BLOCK_BYTES:
                        yield group, self._serializer.dumps(pieces)
                        pieces, size = [], 0
                    yield None
                part.groups_written = group + 1
            if pieces:
                yield group, self._serializer.dumps(pieces)
        for part in parts:
            part.table.unwatch(part)
            yield from part.free_copies()

    def _pickle(
        self, part: FrozenTable, keys: list[Any], all_values: list[Any]
    ) -> Iterator[tuple[Any, ...] | None]:
        """Yields what follows the state's name and the pane in each piece, and None in between."""
        start = 0
        while start < len(keys):
            places = slice(start, start + self._piece_entries[part.name])
            chunk, values = keys[places], all_values[places]
            if part.holds_collections and any(long := part.are_long(chunk, values)):
                if long[0]:
                    yield from self._pickle_long(part, chunk[0], values[0])
                    start += 1
                    continue
                del chunk[long.index(True) :], values[long.index(True) :]
            start += len(chunk)
            values = part.as_frozen(chunk, values)
            gone = [n for n, v in enumerate(values) if v is MISSING] if part.has_removals else []
            removed = [chunk[place] for place in gone]
            for place in reversed(gone):
                del chunk[place], values[place]
            if trim := part.trim:
                kept = [(k, v) for k, v in zip(chunk, map(trim, values), strict=True)]
                chunk = [key for key, value in kept if value is not MISSING]
                values = [value for _, value in kept if value is not MISSING]
            pickled = self._dumps(part, chunk, values)
            limit = self._piece_entries[part.name]
            self._piece_entries[part.name] = _fitting(len(chunk), len(pickled), limit)
            yield (pickled,)
            if removed:
                yield (self._serializer.dumps((removed, None)),)

    def _pickle_long(
        self, part: FrozenTable, key: Any, value: Any
    ) -> Iterator[tuple[Any, ...] | None]:
        long, count, continues = part.long_value(key, value), _FIRST_PIECE_ENTRIES, False
        while items := long.take(count):
            kept = part.trim(items) if part.trim else items
            if kept is MISSING:
                yield None
                continue
            pickled = self._dumps(part, [key], [kept])
            count = _fitting(len(items), len(pickled), count)
            yield (pickled, True) if continues else (pickled,)
            continues = True
        yield from long.free()

    def _dumps(self, part: FrozenTable, keys: list[Any], values: list[Any]) -> bytes:
        try:
            return self._serializer.dumps((keys, values))
        except Exception as error:
            raise unpicklable(part.name, values, error) from None


def _fitting(count: int, size: int, limit: int) -> int:
    """Pieces follow the size of the values, so that each takes about as long."""
    return max(1, min(max(count, 1) * _BLOCK_BYTES // size, 4 * limit, _MAX_BLOCK_ENTRIES))
