"""The interpreter's dicts as a write-back cache of typed tables.

Operators and handles tell a `StateTable` of each entry that they are about to use. Its `_Watcher`
then loads that one field of that one entry into the dict, and notes the key as *used*. From then
on the dict has the last word on a used key: if the dict lacks it, the call has removed it. An
entry that was written without being read is simply found in the dict.

When the call has ended, `prepare` turns all that into words, and its commit writes them and
empties the dicts. No part of this knows which operator it serves. All follows from the layouts.
"""

from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import partial
from typing import TYPE_CHECKING, Any

from headrace._engine.core.windows import TimeWindow
from headrace._engine.native.backend.memory import words_at
from headrace._engine.native.descriptors import packed
from headrace._engine.native.stages.table import TypedTable
from headrace._engine.native.store import fields
from headrace._engine.native.store.editing import Editor
from headrace._engine.native.store.views import SessionsView, as_plain
from headrace._engine.state.layouts import ABSENT, NO_LINK, item_from
from headrace._engine.state.tables import MISSING, StateTable, Watcher

if TYPE_CHECKING:
    from headrace._engine.native.store.heap import HeapStore

Commit = Callable[[], None]

_START, _LINK, _CONTENTS = range(3)
"""The fields of a session."""
_BYTES_PER_SESSION = 1024
"""Finding one more session takes about as long as converting this many bytes."""


class _Watcher(Watcher):
    """Watches one of the interpreter's tables. `load` gives a key's value, or MISSING."""

    def __init__(
        self, cache: "TableCache", place: tuple[str, Any], load: Callable[[Any], Any] | None
    ) -> None:
        self.place, self.table = place, cache.store.tables.table(*place)
        self.used: dict[Any, None] = {}
        self._cache, self._load = cache, load
        self.table.cache_for(self)

    def hold(self, key: Any) -> None:
        if self._cache.is_in_charge(self):
            self.used[key] = None

    def protect(self, key: Any) -> None:
        if key not in self.used and self._cache.is_in_charge(self):
            entries = self.table.entries
            if self._load and key not in entries and (value := self._load(key)) is not MISSING:
                # A view is good for one call, and restored tables are written back less often.
                entries[key] = as_plain(value) if self._cache.store.tables.restored else value
            self.used[key] = None

    def let_go(self) -> None:
        raise AssertionError("a state cannot move to a typed table while another holds it")

    def left(self) -> Iterator[tuple[Any, Any]]:
        """Each key that the call has used or written, with what it has left there or `ABSENT`."""
        entries = self.table.entries
        return ((key, entries.get(key, ABSENT)) for key in self.used | entries)

    def clear(self) -> None:
        if self.used or self.table.entries:
            self.used.clear()
            self.table.entries.clear()
            self.table.reindex()


class TableCache(ABC):
    """The dicts in front of one typed table."""

    def __init__(self, store: "HeapStore", table: TypedTable) -> None:
        self.store, self._table, self._layout = store, table, store.layouts[table]
        self._watchers: list[_Watcher] = []

    def is_in_charge(self, watcher: _Watcher) -> bool:
        """Called before each use of a table. If it is not, the table is left as it is."""
        return True

    def is_used(self) -> bool:
        return any(each.used or each.table.entries for each in self._watchers)

    @abstractmethod
    def prepare(self) -> Commit | None:
        """What writes the call's changes, or None if they do not fit."""

    @abstractmethod
    def samples(self) -> fields.Samples:
        """Give samples of the state that the interpreter's call has left."""

    def stand_aside(self, time: int, has_any: bool) -> None:
        """The windows up to this time have been handed over, if there were any."""

    def close(self) -> dict[tuple[str, Any], dict[Any, None]]:
        """Stop watching. Returns the keys that are used, by the state's name and the pane."""
        for name in self._layout.sources:
            for pane in self.store.tables.panes(name):
                self.store.tables.table(name, pane).stop_caching()
        return {each.place: each.used for each in self._watchers}

    def _clear(self) -> None:
        for each in self._watchers:
            each.clear()


class TimerCache(TableCache):
    """A call only sets and deletes timers, so none is ever loaded. A used one was deleted."""

    def __init__(self, store: "HeapStore", table: TypedTable) -> None:
        super().__init__(store, table)
        self._watchers = [_Watcher(self, (self._layout.sources[0], None), None)]

    def _keys(self) -> tuple[list[Any], list[Any]]:
        [watcher] = self._watchers
        return [t[:2] for t in watcher.used], [t[:2] for t in watcher.table.entries]

    def prepare(self) -> Commit | None:
        table, (deleted, added) = self._table, self._keys()

        def commit() -> None:
            for key in deleted:
                if entry := table.find(key):
                    table.remove(entry)
            table.store(added, [()] * len(added))
            self._clear()

        return commit if packed(table.key, deleted + added) else None

    def samples(self) -> fields.Samples:
        deleted, added = self._keys()
        return fields.key_samples(self._layout, deleted + added)


class EntryCache(TableCache):
    """The states of a key, or the contents of its windows."""

    def __init__(self, store: "HeapStore", table: TypedTable, watermark: int) -> None:
        super().__init__(store, table)
        layout = self._layout
        self._editor = Editor(table, layout)
        self._numbers = {f.state: n for n, f in enumerate(layout.fields) if f.is_stored}
        self._handed_over_until = watermark
        self._stands_aside = False
        if layout.namespace == "pane":
            for pane in store.tables.panes(name := layout.fields[0].state):
                self.watch_pane(name, pane, store.tables.table(name, pane))
            return
        self._watchers = [self._watcher(name, None) for name in self._numbers]
        if layout.is_timed and layout.timers:  # a window's timer follows from its entry
            self._watchers.append(_Watcher(self, (layout.timers, None), None))

    def _watcher(self, name: str, pane: Any) -> _Watcher:
        return _Watcher(self, (name, pane), partial(self._load, self._numbers[name], pane))

    def watch_pane(self, name: str, pane: Any, table: StateTable) -> None:
        """There may be thousands, so one joins `_watchers` only for the calls that use it."""
        if name in self._numbers and pane.end - 1 > self._handed_over_until:
            self._watcher(name, pane)

    def is_in_charge(self, watcher: _Watcher) -> bool:
        if (pane := watcher.place[1]) is None:
            return not self._stands_aside
        if pane.end - 1 <= self._handed_over_until:
            watcher.table.stop_caching()
            return False
        if not watcher.used:
            self._watchers.append(watcher)
        return True

    def stand_aside(self, time: int, has_any: bool) -> None:
        self._handed_over_until = max(time, self._handed_over_until)
        self._stands_aside = has_any and self._layout.namespace != "pane"

    def is_used(self) -> bool:
        return self._stands_aside or super().is_used()

    def _typed_key(self, pane: Any, key: Any) -> Any:
        if pane is not None:
            return key, pane.end - 1
        return (key[0], self._layout.time_of(key[1])) if self._layout.is_timed else key

    def _find(self, table: TypedTable, key: Any) -> int:
        """A key of another type may be equal to one in the table, and only a dict can tell."""
        if (entry := table.find(key)) is None:
            self.store.give_back_for(fields.key_samples(self.store.layouts[table], [key]))
        return entry or 0

    def _load(self, number: int, pane: Any, key: Any) -> Any:
        entry = self._find(self._table, typed_key := self._typed_key(pane, key))
        return self._editor.load(typed_key, entry, number) if entry else MISSING

    def _left(self) -> list[tuple[Any, dict[int, Any]]]:
        """What the call has left of each entry, in the order in which it came to them."""
        left: dict[tuple[Any, Any], dict[int, Any]] = defaultdict(dict)
        for watcher in self._watchers:
            name, pane = watcher.place
            for key, stored in watcher.left() if name in self._numbers else ():
                left[pane, key][self._numbers[name]] = stored
                if self._layout.namespace == "session" and stored is not ABSENT:
                    left[pane, key][_START] = key[1].start
        return [(self._typed_key(*place), each) for place, each in left.items()]

    def prepare(self) -> Commit | None:
        if self._stands_aside:  # if the clock went back, some windows have not fired after all
            self._stands_aside = False
            return None if super().is_used() else self._clear
        table, editor, left = self._table, self._editor, self._left()
        removed = [key for key, each in left if editor.is_removal(each)]
        kept = [(key, each, editor.pack(each)) for key, each in left if not editor.is_removal(each)]
        if not (packed(table.key, [key for key, _ in left]) and all(each[2] for each in kept)):
            return None

        def commit() -> None:
            # Removals come first, since a session that has grown may still end where it did.
            for key in removed:
                if entry := table.find(key):
                    table.remove(entry)
            for key, each, changes in kept:
                assert changes
                editor.write(key, each, changes[0])
                self.store.converted_bytes += changes[1].size
            self._commit_rest()

        return commit

    def _commit_rest(self) -> None:
        self._clear()
        if self._layout.namespace == "pane":
            self._watchers.clear()

    def samples(self) -> fields.Samples:
        left = self._left()
        yield from fields.key_samples(self._layout, [key for key, _ in left])
        for number, field in enumerate(self._layout.fields):
            stored = [
                as_plain(s) for _, each in left if (s := each.get(number, ABSENT)) is not ABSENT
            ]
            cells = [item_from(field, each) for each in stored]
            yield from fields.field_samples(field, cells)


class SessionCache(EntryCache):
    """Sessions, and the list of each key's. In the tables that list is a chain of links."""

    def __init__(
        self, store: "HeapStore", table: TypedTable, latest: TypedTable, watermark: int
    ) -> None:
        super().__init__(store, table, watermark)
        self._latest = latest
        self._lists = _Watcher(self, (self._layout.fields[_START].state, None), self._load_list)
        self._watchers.append(self._lists)

    def _load_list(self, key: Any) -> Any:
        if not (entry := self._find(self._latest, key)):
            return MISSING
        return SessionsView(words_at(entry)[self._latest.first_value], partial(self._read, key))

    def _read(self, key: Any, last: int) -> tuple[TimeWindow, int] | None:
        if not (entry := self._table.find((key, last))):
            return None
        self.store.converted_bytes += _BYTES_PER_SESSION
        start, link = (words_at(entry)[self._editor.word(each)] for each in (_START, _LINK))
        return TimeWindow(start, last + 1), link

    def _commit_rest(self) -> None:
        for key, listed in self._lists.table.entries.items():
            is_view = isinstance(listed, SessionsView)
            sessions, link = (listed.latest, listed.link) if is_view else (listed, NO_LINK)
            for session in sessions:
                entry = self._table.find((key, session.end - 1))
                assert entry
                words_at(entry)[self._editor.word(_LINK)], link = link, session.end - 1
            self._latest.store([key], [(link,)])
        super()._commit_rest()


def caches_for(store: "HeapStore", watermark: int) -> list[TableCache]:
    """Start to watch the interpreter's tables for all that the store holds."""
    caches: list[TableCache] = []
    for table, layout in store.layouts.items():
        if layout.namespace == "timer":
            caches.append(TimerCache(store, table))
        elif layout.namespace == "session":
            [latest] = (each for each, own in store.layouts.items() if own.is_index)
            caches.append(SessionCache(store, table, latest, watermark))
        elif not layout.is_index:
            caches.append(EntryCache(store, table, watermark))
    return caches
