"""Keyed state as operators see it, and its home on the heap.

Each state is one flat dict, so that a record pays for a single look-up; keys are sorted into key
groups only when a snapshot is written.

A snapshot starts by listing each dict's keys, which is its whole synchronous part. It fetches the
values later, and shares them with the dict. So while `frozen` is not empty, whoever replaces or
removes an entry must call `hold` first. Whoever takes a value must call `protect`, which holds it
too, even to read: the user may mutate it.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from headrace._engine.core.errors import RestoreError
from headrace._engine.state.blocks import Piece, pieces_of
from headrace._engine.state.copying import ATOMS
from headrace._engine.state.declarations import Declaration
from headrace._engine.state.frozen import MISSING, Frozen, FrozenTable, FrozenTables, unpicklable
from headrace._engine.state.serializer import Serializer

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


class StateTable:
    __slots__ = ("entries", "frozen", "trim")

    def __init__(self) -> None:
        self.entries: dict[Any, Any] = {}
        self.frozen: list[FrozenTable] = []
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


class HeapTables(Tables):
    def _new_table(self, name: str, pane: Any) -> StateTable:
        return StateTable()

    def filled(self) -> Iterator[tuple[str, Any, dict[Any, Any]]]:
        """The state's name, the pane and the entries, for each table that has any."""
        return ((*place, table.entries) for place, table in self._tables.items() if table.entries)

    def freeze(self) -> FrozenTables:
        parts = [
            FrozenTable(name, pane, table, self.declarations[name].scoped, self._key_groups)
            for (name, pane), table in self._tables.items()
            if table.entries
        ]
        return FrozenTables(parts, self._serializer)
