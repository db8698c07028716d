"""Incremental checkpoints of the heap, in which a table is a *chain* of shared files.

Each file replaces and removes entries of those before it. If it only had what changed, the chain
would grow for ever, or else some checkpoints would have to write everything. So each file also
*refreshes* a share of the entries that have not changed. Once a *round* of files has written every
entry, all the files before that round leave the chain.

A chain starts anew with a file of all entries if its last file was given up or is still being
written. `ChangedKeys` keeps the chain of one of the interpreter's tables, and
`native.saving.increments` that of a typed table.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import repeat
from typing import TYPE_CHECKING, Any

from headrace._engine.state.copying import ATOMS

if TYPE_CHECKING:
    from headrace._engine.state.tables import StateTable

FILES_PER_ROUND = 40
"""A file refreshes at least one entry in so many, and at least as many as have changed."""
MAX_FILES = 100
"""A chain has two rounds at most, unless something keeps making a round start again."""

NEW: Any = object()
STALE: Any = object()
"""In place of an entry's earlier value: it had none, or it must be written whatever it has now."""


@dataclass
class Increment:
    """What a table adds to the shared files of `earlier` checkpoints."""

    earlier: list[Any]
    blocks: Iterable[tuple[int, bytes] | None] = ()
    files: list[Any] | None = None
    """All that make up the table, oldest first. The writer sets it once they are safely stored."""


def files_to_build_on(last: Increment | None) -> list[Any] | None:
    """None if the chain must start anew."""
    return last.files if last and last.files and len(last.files) < MAX_FILES else None


class FrozenIncrements(ABC):
    """Frozen keyed state of which some can be saved as changes to earlier checkpoints."""

    @abstractmethod
    def increments(self) -> list[Increment]:
        """Called at the barrier, if at all. `blocks` then gives only what these leave out."""

    @abstractmethod
    def blocks(self) -> Iterator[tuple[int, bytes] | None]: ...

    @abstractmethod
    def release(self) -> None: ...


class ChangedKeys:
    """A watcher that notes which entries of a table have been used since the last checkpoint."""

    def __init__(self, table: "StateTable") -> None:
        self.table, self._entries = table, table.entries
        self._used: dict[Any, Any] = {}
        self._last: Increment | None = None
        self._stale: list[Any] = []
        """The keys that the present round has yet to refresh."""
        self._round_start = self._size = 0
        table.watchers.append(self)

    def hold(self, key: Any) -> None:
        if key not in self._used:
            value = self._entries.get(key, NEW)
            is_small = value is NEW or type(value) in ATOMS or type(value) is tuple
            self._used[key] = value if is_small else STALE

    protect = hold

    def protect_item(self, key: Any, name: Any) -> None:
        self.hold(key)

    def let_go(self) -> None:
        """It is no longer among the table's watchers, by which a snapshot knows to drop it."""

    def next_increment(self) -> tuple[Increment, dict[Any, Any] | None]:
        """The increment, which is yet to get its blocks, and the entries that it must look at.

        Those come with their earlier values. None stands for all entries.
        """
        used, self._used, files = self._used, {}, files_to_build_on(self._last)
        growth, self._size = len(self._entries) - self._size, len(self._entries)
        if files is None or 2 * max(len(used), growth) > self._size:
            self._last, self._stale = Increment([]), []
            return self._last, None
        self._add_new_keys(used, growth)
        if used:
            if not self._stale:
                self._stale, self._round_start = list(self._entries), len(files)
            share = slice(-max(len(used), self._size // FILES_PER_ROUND + 1), None)
            used.update(zip(self._stale[share], repeat(STALE)))
            del self._stale[share]
            files = files if self._stale else files[self._round_start :]
        self._last = Increment(files)
        return self._last, used

    def _add_new_keys(self, used: dict[Any, Any], growth: int) -> None:
        """An entry may be added without a word to watchers. But a dict has its newest last."""
        removed = len(used) - sum(map(self._entries.__contains__, used))
        most = growth + removed
        for key in reversed(self._entries):
            if most <= 0:
                break
            most -= used.get(key, NEW) is NEW
            used[key] = STALE
