"""Keyed state as operators see it, and its home on the heap.

Each state is one flat dict, so that a record pays for a single look-up; keys are sorted into key
groups only when a snapshot is written.

Others may have a stake in a dict's entries, and are then its *watchers*. A snapshot fetches the
values some time after its barrier, and shares them with the dict. And while compiled code runs the
operator, the entries live in typed tables, and the dict is only a cache in front of those. So while
`watchers` is not empty, whoever replaces or removes an entry must call `hold` first. Whoever takes
a value must call `protect`, which holds it too, even to read: the user may mutate it.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator
from functools import cached_property
from typing import TYPE_CHECKING, Any, Protocol

from headrace._engine.core.clock import Clock
from headrace._engine.core.errors import RestoreError
from headrace._engine.state.blocks import Piece, pieces_of
from headrace._engine.state.declarations import Declaration
from headrace._engine.state.frozen import MISSING, Frozen, FrozenTable, FrozenTables, unpicklable
from headrace._engine.state.increments import ChangedKeys
from headrace._engine.state.long_values import NO_ITEM
from headrace._engine.state.serializer import Serializer

if TYPE_CHECKING:
    from headrace._engine.state.layouts import States

__all__ = [
    "MISSING",
    "Declaration",
    "Frozen",
    "HeapTables",
    "Piece",
    "StateTable",
    "Tables",
    "pieces_of",
    "unpicklable",
]


class Watcher(Protocol):
    """What is told of each entry of a table that is about to be used."""

    def hold(self, key: Any) -> None:
        """The entry is about to be replaced or removed."""

    def protect(self, key: Any) -> None:
        """Its value is about to be taken, and perhaps changed in place."""

    def protect_item(self, key: Any, name: Any) -> None:
        """As `protect`, for a list or a map of which only one item is about to be used."""
        self.protect(key)

    def let_go(self) -> None:
        """All the entries are about to go at once, and the table will tell of no more."""


class TypedState(Protocol):
    """The typed tables that hold some of an operator's states while compiled code runs it."""

    def holds(self, name: str) -> bool: ...

    def on_new_pane(self, name: str, pane: Any, table: "StateTable") -> None: ...

    def filled_states(self) -> Iterable[str]:
        """The names of the states of each typed table that has entries."""

    def freeze(self, interpreted: Frozen) -> Frozen:
        """A snapshot of the typed tables, together with that of the interpreter's."""

    def sweep(self, name: str, cutoff: int) -> bool:
        """Remove some of what has a stamp up to the cutoff. Returns whether a pass has ended."""

    def look_up(self, key: Any, most: int) -> "tuple[States, list[str]]":
        """A copy of one key's entries, and the states that have over `most` entries to search."""


class RestoredState(Protocol):
    """Typed tables that a restore has filled, and that no stage runs yet. The chain does so."""

    def known_types(self) -> dict[str, Any]:
        """Those that a stage must be compiled for, if it is to take the tables as they are."""

    def due_at(self, clock: Clock) -> float: ...

    def firing(
        self, fire: Callable[[], Iterable[Any]], time: int, in_processing_time: bool
    ) -> Iterator[Any]:
        """The outputs of `fire`, once the operator has the timers and windows up to this time."""

    def write_back(self) -> None:
        """Bring the tables up to date, as before a snapshot."""

    def give_back(self) -> None:
        """Leave all the state to the interpreter."""


class StateTable:
    __slots__ = ("cache", "entries", "reindex", "trim", "watchers")

    def __init__(self) -> None:
        self.entries: dict[Any, Any] = {}
        self.watchers: list[Watcher] = []
        self.cache: Watcher | None = None
        """The watcher that loads the entries, while they live in a typed table."""
        self.trim: Callable[[Any], Any] | None = None
        """Gives the part of a value that belongs in a snapshot, or MISSING."""
        self.reindex: Callable[[], None] = lambda: None
        """Called after the store itself has changed the entries, for whoever keeps an index."""

    def hold(self, key: Any) -> None:
        for watcher in self.watchers:
            watcher.hold(key)

    def protect(self, key: Any) -> None:
        for watcher in self.watchers:
            watcher.protect(key)

    def protect_item(self, key: Any, name: Any = NO_ITEM) -> None:
        for watcher in self.watchers:
            watcher.protect_item(key, name)

    def unwatch(self, watcher: Watcher | None) -> None:
        self.watchers = [each for each in self.watchers if each is not watcher]

    def cache_for(self, watcher: Watcher) -> None:
        self.cache = watcher
        self.watchers.append(watcher)

    def stop_caching(self) -> None:
        self.unwatch(self.cache)
        self.cache = None

    def clear(self) -> None:
        """Remove all the entries, which have moved to a typed table."""
        for watcher in self.watchers:
            watcher.let_go()
        self.watchers = []
        self.entries.clear()
        self.reindex()

    def peek(self, key: Any, default: Any) -> Any:
        """The value, only for looking at. To change or replace it, call `protect` or `hold`."""
        if self.cache:
            self.cache.protect(key)
        return self.entries.get(key, default)

    def look(self, key: Any) -> Any:
        """The value or MISSING, for showing to a user. It moves nothing between caches."""
        return self.entries.get(key, MISSING)

    def peeker(self) -> Callable[[Any, Any], Any]:
        """The quickest `peek`, for one run of a loop."""
        return self.peek if self.cache else self.entries.get

    def get(self, key: Any) -> Any:
        """The value or MISSING, safe to mutate."""
        if self.watchers:
            self.protect(key)
        return self.entries.get(key, MISSING)

    def get_for_item(self, key: Any, name: Any = NO_ITEM) -> Any:
        """`get`, to use only the entry `name` of a map, or to add or remove items of a list.

        A snapshot then need not copy all of a long one.
        """
        if not self.watchers:
            return self.get(key)
        self.protect_item(key, name)
        return self.entries.get(key, MISSING)

    def pop(self, key: Any) -> Any:
        """The value or MISSING, for the caller to store elsewhere."""
        if self.watchers:
            self.protect(key)
        return self.entries.pop(key, MISSING)

    def delete(self, key: Any) -> None:
        if self.watchers:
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
        self.typed: TypedState | None = None
        self.restored: RestoredState | None = None
        """The same as `typed`, until a stage takes over."""
        self.on_new_pane: Callable[[Any, StateTable], None] = lambda pane, table: None
        """For an operator that keeps an index of its panes. The store may add some itself."""
        self._key_groups = key_groups
        self._serializer = serializer

    @property
    def key_groups(self) -> int:
        return self._key_groups

    @property
    def serializer(self) -> Serializer:
        return self._serializer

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
            if pane is not None:
                self.on_new_pane(pane, table)
                if self.typed:
                    self.typed.on_new_pane(name, pane, table)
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
        names.update(self.typed.filled_states() if self.typed else ())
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

    @abstractmethod
    def freeze(self) -> Frozen: ...

    def check_memory(self) -> None:
        """Called between steps."""

    def close(self) -> None:
        self.typed = self.restored = None


class HeapTables(Tables):
    @cached_property
    def _chains(self) -> dict[str, ChangedKeys]:
        return {}

    def _new_table(self, name: str, pane: Any) -> StateTable:
        return StateTable()

    def freeze(self) -> Frozen:
        parts = [
            FrozenTable(name, pane, table, self.declarations[name], self._key_groups)
            for (name, pane), table in self._tables.items()
            if table.entries
        ]
        frozen = FrozenTables(parts, self._serializer, self._chains)
        return self.typed.freeze(frozen) if self.typed else frozen
