"""Keyed state as operators see it, and its home on the heap.

Each state is one flat dict, so that a record pays for a single look-up; keys are sorted into key
groups only when a snapshot is written.

A snapshot starts by listing each dict's keys, which is its whole synchronous part. It fetches the
values later, and shares them with the dict. So while `frozen` is not empty, whoever replaces or
removes an entry must call `hold` first. Whoever takes a value must call `protect`, which holds it
too, even to read: the user may mutate it.
"""

from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple, Protocol

from headrace._engine.core.errors import CheckpointError, RestoreError
from headrace._engine.process.gc_thresholds import allow_objects
from headrace._engine.state.copying import ATOMS, isolate
from headrace._engine.state.key_groups import groups_by_slot, slot_of, slots_of
from headrace._engine.state.serializer import Serializer, find_unpicklable

MISSING: Any = object()
_SPENT_COPY = MISSING, None

_FETCH_SLICE = 16384
_SORT_SLICE = 8192
_BLOCK_BYTES = 256 * 1024
_MAX_BLOCK_ENTRIES = 8192
# A snapshot keeps old values and copies. A search for cycles among them would hold records up.
_KEPT_OBJECTS_PER_ENTRY = 8


class Declaration(NamedTuple):
    """What a state holds. In a `scoped` one, each entry's key is a tuple led by the record key."""

    kind: str
    scoped: bool = False
    expiring: bool = False


class Piece(NamedTuple):
    """Entries of one state and pane. If it `continues`, its lists or maps add to earlier ones."""

    name: str
    pane: Any
    keys: list[Any]
    values: list[Any]
    continues: bool = False

    def as_block(self, dumps: Callable[[Any], bytes]) -> bytes:
        """What `pieces_of` reads."""
        pickled = dumps((self.keys, self.values))
        return dumps([(self.name, self.pane, pickled, *[True] * self.continues)])


class Frozen(Protocol):
    """Keyed state as of a barrier."""

    def blocks(self) -> Iterator[tuple[int, bytes] | None]:
        """Yield `(key group, block)`, and None after each slice of work that made no block."""

    def release(self) -> None: ...


class StateTable:
    __slots__ = ("entries", "frozen", "trim")

    def __init__(self) -> None:
        self.entries: dict[Any, Any] = {}
        self.frozen: list[_FrozenTable] = []
        self.trim: Callable[[Any], Any] | None = None
        """Gives the part of a value that belongs in a snapshot, or MISSING."""

    def hold(self, key: Any) -> None:
        """Give this entry's value to snapshots that have yet to fetch theirs."""
        for generation in self.frozen:
            if generation.held is not None:
                generation.held.setdefault(key, self.entries.get(key))

    def protect(self, key: Any) -> None:
        """Give unwritten snapshots a copy of their own of this entry."""
        value = self.entries.get(key)
        for generation in self.frozen:
            if generation.held is not None:
                generation.held.setdefault(key, value)
            if type(value) not in ATOMS:
                generation.keep(key, value)

    def get(self, key: Any) -> Any:
        """The value or MISSING, safe to mutate."""
        if self.frozen:
            self.protect(key)
        return self.entries.get(key, MISSING)

    def pop(self, key: Any) -> Any:
        """The value or MISSING, for the caller to store elsewhere."""
        if self.frozen:
            self.protect(key)
        return self.entries.pop(key, MISSING)

    def delete(self, key: Any) -> None:
        if self.frozen:
            self.hold(key)
        self.entries.pop(key, None)

    def keys(self) -> Iterable[Any]:
        """The caller may change or remove each entry as it comes."""
        return list(self.entries)

    def list_of(self, key: Any, items: Iterable[Any]) -> Any:
        """A list that can be stored under `key`."""
        return list(items)


class Tables(ABC):
    """The keyed state of one subtask of one operator.

    A table is found by the state's name and a pane: None, or a window that all its keys share.
    """

    def __init__(self, key_groups: int, serializer: Serializer) -> None:
        self.declarations: dict[str, Declaration] = {}
        self._tables: dict[tuple[str, Any], StateTable] = {}
        self._key_groups = key_groups
        self._serializer = serializer

    def declare(self, name: str, declaration: Declaration) -> None:
        known = self.declarations.setdefault(name, declaration)
        if known.kind != declaration.kind:
            raise RestoreError(
                f"the state {name!r} holds {known.kind} state, so it cannot be used as "
                f"{declaration.kind} state: give the new one another name"
            )

    def table(self, name: str, pane: Any = None) -> StateTable:
        table = self._tables.get((name, pane))
        if table is None:
            table = self._tables[name, pane] = self._new_table(name, pane)
        return table

    @abstractmethod
    def _new_table(self, name: str, pane: Any) -> StateTable: ...

    def find(self, name: str, pane: Any) -> StateTable | None:
        return self._tables.get((name, pane))

    def forget(self, entry_key: Any, scope: str) -> None:
        """Remove one entry from every state whose name starts with `scope`."""
        for name in self.declarations:
            if name.startswith(scope):
                self.table(name).delete(entry_key)

    def panes(self, name: str) -> list[Any]:
        return [pane for state, pane in self._tables if state == name]

    def drop(self, name: str, pane: Any) -> None:
        del self._tables[name, pane]

    def filled_declarations(self) -> dict[str, Declaration]:
        names = {name for (name, _), table in self._tables.items() if table.entries}
        return {name: self.declarations[name] for name in sorted(names)}

    def restore_piece(self, piece: Piece) -> None:
        table = self.table(piece.name, piece.pane)
        entries = zip(piece.keys, piece.values, strict=True)
        if not piece.continues:
            table.entries.update(entries)
            return
        for key, more in entries:
            whole = table.get(key)
            if isinstance(more, dict):
                whole.update(more)
            else:
                whole.extend(more)

    def hold_all(self) -> None:
        """Before changes that `hold` nothing."""
        for table in self._tables.values():
            for generation in table.frozen:
                for _ in generation.fetch_values():
                    pass

    @abstractmethod
    def freeze(self) -> Frozen: ...

    def check_memory(self) -> None:
        """Called between steps."""

    def close(self) -> None:
        pass


def pieces_of(block: bytes, loads: Callable[[bytes], Any]) -> Iterator[Piece]:
    for name, pane, pickled, *continues in loads(block):
        try:
            keys, values = loads(pickled)
        except Exception as error:
            raise RestoreError(f"the state {name!r} cannot be restored: {error}") from error
        yield Piece(name, pane, keys, values, *continues)


def unpicklable(name: str, values: list[Any], error: Exception) -> CheckpointError:
    path, culprit = find_unpicklable(values, "a value")
    where = "" if path.startswith("a value") else f" in {path}"
    return CheckpointError(
        f"the state {name!r} holds a {type(culprit).__name__}{where}, "
        f"which cannot be pickled: {error}"
    )


class HeapTables(Tables):
    def _new_table(self, name: str, pane: Any) -> StateTable:
        return StateTable()

    def filled(self) -> Iterator[tuple[str, Any, dict[Any, Any]]]:
        """The state's name, the pane and the entries, for each table that has any."""
        return ((*place, table.entries) for place, table in self._tables.items() if table.entries)

    def freeze(self) -> "FrozenTables":
        parts = [
            _FrozenTable(name, pane, table, self.declarations[name].scoped, self._key_groups)
            for (name, pane), table in self._tables.items()
            if table.entries
        ]
        return FrozenTables(parts, self._serializer)


Columns = tuple[list[Any], list[Any]]
"""Keys and their values."""


class _FrozenTable:
    """Values lie all over the heap, so merely listing them takes several times as long as keys."""

    def __init__(
        self, name: str, pane: Any, table: StateTable, scoped: bool, key_groups: int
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

    def keep(self, key: Any, value: Any) -> None:
        if key not in self._copies and not self._is_written(key):
            self._copies[key] = value, isolate(value)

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

    def __init__(self, parts: list[_FrozenTable], serializer: Serializer) -> None:
        self._parts = parts
        self._serializer = serializer
        self._piece_entries: dict[str, int] = defaultdict(lambda: 16)
        for part in parts:
            part.table.frozen.append(part)
        entries = sum(len(part.table.entries) for part in parts)
        allow_objects(self, _KEPT_OBJECTS_PER_ENTRY * entries)

    def release(self) -> None:
        for part in self._parts:
            part.table.frozen.remove(part)
        self._parts = []
        allow_objects(self, 0)

    def blocks(self) -> Iterator[tuple[int, bytes] | None]:
        members: dict[int, list[tuple[_FrozenTable, Columns]]] = defaultdict(list)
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

    def _pickle(
        self, part: _FrozenTable, keys: list[Any], all_values: list[Any]
    ) -> Iterator[bytes]:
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
