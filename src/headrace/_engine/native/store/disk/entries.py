"""The caches whose entries need no timers: a key's states, and the panes of event-time windows.

Both start by taking over the state that the operator has. If all of it fits, the typed table lacks
nothing, and a new key costs no read of the database. Otherwise state is fetched as it is used.

`KeyCache` has one entry for all of a key's states, where the database has a table for each state.
So a key's states are fetched, refused and recalled together.

`PaneCache` has an entry for each key and window, and knows for each window whether it is whole:

- A window is *spilled* once some of it is outside the typed table. Only the times from the first
  spilled window to the last can miss, so newer windows still need no reads.
- Windows fire in order, and a kernel sees only the typed table. So it must stop before the first
  spilled window (`fire_limit`), and the interpreter gets all that is due from there on.
- A window that has been handed over belongs to the interpreter, and is never fetched again.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import partial
from heapq import heappop, heappush
from itertools import islice
from typing import Any

from headrace._engine.native.store.disk.cache import Cache, Fetched
from headrace._engine.native.store.disk.table import Changes
from headrace._engine.native.types import MAX_INT
from headrace._engine.state.disk.exchange import Exchange
from headrace._engine.state.disk.table import DiskTable
from headrace._engine.state.layouts import ABSENT, Entries, item_from, stored_from
from headrace._engine.state.tables import MISSING

_MAX_TAKEN_OVER = 1 << 18
"""More would hold records up. A larger state comes into the table as its keys are used."""
_TAKEN_AT_ONCE = 1024


class _EntryCache(Cache):
    def _take_over(self, units: Iterator[Any], sources: Iterable[Exchange]) -> None:
        """Fetch the existing units. If all of them fit, a new key will not count as a miss."""
        table = self.table
        for _ in range(_MAX_TAKEN_OVER // _TAKEN_AT_ONCE):
            if not (some := list(islice(units, min(_TAKEN_AT_ONCE, table.most_entries // 4)))):
                for source in sources:
                    source.empty_cache()
                return
            self.admit(some)
            if table.used > table.most_entries // 2 or table.is_over_limit:
                break
        self._lack(None)


class KeyCache(_EntryCache):
    """An entry has a field for each of a key's states."""

    def attach(self, watermark: int) -> None:
        self._sources = [self._exchange(field.state) for field in self.layout.fields]
        for source in self._sources:
            source.table.recall, source.table.is_cached_whole = self.recall, True
        self._take_over((key for each in self._sources for key in each.keys()), self._sources)  # noqa: SIM118

    def detach(self) -> None:
        for source in self._sources:
            source.table.recall = None

    def _lack(self, units: list[Any] | None) -> None:
        self.table.may_lack()
        for source in self._sources:
            source.table.is_cached_whole = False

    def _read(self, units: list[Any]) -> Fetched:
        refused: set[int] = set()
        columns = [self._read_values(source, units, refused) for source in self._sources]
        found = sorted(
            {n for column in columns for n, each in enumerate(column) if each is not MISSING}
            - refused
        )
        cells = []
        for field, column in zip(self.layout.fields, columns, strict=True):
            stored = [ABSENT if (each := column[n]) is MISSING else each for n in found]
            is_as_stored = field.form == "value" and not field.expiring
            cells.append(stored if is_as_stored else [item_from(field, each) for each in stored])
        self._fit(entries := ([units[n] for n in found], list(zip(*cells, strict=True))))
        unsaved = {n for source in self._sources for n in source.give_up(units, refused)}
        return Fetched(entries, refused, unsaved)

    def _states(self, entries: Entries) -> Iterator[tuple[Exchange, dict[Any, Any]]]:
        keys, values = entries
        columns = zip(*values, strict=True)
        for field, source, column in zip(self.layout.fields, self._sources, columns, strict=True):
            yield source, dict(stored_from(field, zip(keys, column, strict=True)))

    def _write(self, changes: Changes) -> Iterator[None]:
        for keys, _ in changes.removed():
            for source in self._sources:
                source.delete(keys)
            yield
        for keys, values in changes.stored():
            for source, stored in self._states((keys, values)):
                if len(stored) < len(keys):
                    source.delete([key for key in keys if key not in stored])
                self._oversized += source.write(stored, self._is_plain)
            yield

    def _targets(self, changes: Changes) -> Iterable[DiskTable]:
        return [source.table for source in self._sources]

    def _give(self, entry: int) -> None:
        [key] = self.table.keys_at(entry, 1)
        is_live = self.table.is_live(entry)
        states = dict(self._states(self.table.read(entry))) if is_live else {}
        self.table.release(entry)
        for source in self._sources:
            source.adopt({key: states.get(source, {}).get(key, MISSING)})


class PaneCache(_EntryCache):
    """An entry is one key's share of a window. The interpreter has a table for each window.

    A window that is wholly in the typed table fires natively, and its rows are then deleted
    together. The interpreter fires one that is *spilled*, which means that some of it is not.
    """

    def attach(self, watermark: int) -> None:
        [self._field] = self.layout.fields
        self._panes: dict[int, Exchange] = {}
        """The panes that have not been handed over, by their windows' last milliseconds."""
        self._lasts: list[int] = []
        self._spilled: set[int] = set()
        self._handed_over_until = watermark
        for window in self.store.tables.panes(self._field.state):
            self.watch_pane(window, self._exchange(self._field.state, window).table)
        panes = list(self._panes.items())
        units = ((key, last) for last, pane in panes for key in pane.keys())  # noqa: SIM118
        self._take_over(units, self._panes.values())

    def watch_pane(self, window: Any, table: DiskTable) -> None:
        last = window.end - 1
        if last > self._handed_over_until and window == self.layout.window_ending(last):
            self._panes[last] = Exchange(table)
            heappush(self._lasts, last)
            table.recall = partial(self._recall_from, last)

    def _recall_from(self, last: int, key: Any) -> None:
        self.recall((key, last))

    def detach(self) -> None:
        for pane in self._panes.values():
            pane.table.recall = None

    def _pane(self, last: int) -> Exchange:
        if last not in self._panes:
            self.store.tables.table(self._field.state, self.layout.window_ending(last))
        return self._panes[last]

    def _lack(self, units: list[Any] | None) -> None:
        lasts = self._panes if units is None else (last for _, last in units)
        self._spilled.update(last for last in lasts if last in self._panes)
        if self._spilled:
            self.table.may_lack(min(self._spilled), max(self._spilled))
        else:
            self.table.lack_nothing()

    def _read(self, units: list[Any]) -> Fetched:
        places = defaultdict(list)
        for place, (_, last) in enumerate(units):
            places[last].append(place)
        refused: set[int] = set()
        entries: Entries = [], []
        taken = []
        for last, own in places.items():
            if last <= self._handed_over_until:  # a scout does not know which windows are closed
                refused.update(own)
            elif pane := self._panes.get(last):
                keys, too_large = [units[place][0] for place in own], set[int]()
                for n, stored in enumerate(self._read_values(pane, keys, too_large)):
                    if stored is not MISSING and n not in too_large:
                        entries[0].append(units[own[n]])
                        entries[1].append((item_from(self._field, stored),))
                refused.update(own[n] for n in too_large)
                taken.append((pane, keys, too_large, own))
        self._fit(entries)
        unsaved = [own[n] for pane, keys, left, own in taken for n in pane.give_up(keys, left)]
        return Fetched(entries, refused, unsaved)

    def _by_pane(self, entries: Entries) -> dict[int, dict[Any, Any]]:
        panes: dict[int, dict[Any, Any]] = defaultdict(dict)
        for (key, last), (contents,) in zip(*entries, strict=True):
            panes[last][key] = contents
        return panes

    def _write(self, changes: Changes) -> Iterator[None]:
        """Look the panes up now, since they may be handed over before a snapshot's slices run."""
        panes = {last: self._pane(last) for last in changes.times()}
        return self._write_to(self._panes | panes, changes)

    def _write_to(self, panes: dict[int, Exchange], changes: Changes) -> Iterator[None]:
        for keys, _ in changes.removed():
            for last, removed in self._by_pane((keys, [(None,)] * len(keys))).items():
                if last in panes:
                    panes[last].delete(list(removed))
            yield
        for entries in changes.stored():
            for last, stored in self._by_pane(entries).items():
                oversized = panes[last].write(stored, self._is_plain)
                self._oversized += ((key, last) for key in oversized)
            yield

    def _targets(self, changes: Changes) -> Iterable[DiskTable]:
        return [self._pane(last).table for last in changes.times()]

    def _give(self, entry: int) -> None:
        [(key, last)] = self.table.keys_at(entry, 1)
        contents = self.table.read(entry)[1][0][0] if self.table.is_live(entry) else MISSING
        self.table.release(entry)
        self._pane(last).adopt({key: contents})

    def fire_limit(self, time: int) -> int:
        return min(time, min(self._spilled, default=MAX_INT + 1) - 1)

    def hand_over(self, time: int) -> None:
        earliest = self.table.earliest()
        first_left = min([*self._spilled, MAX_INT + 1 if earliest is None else earliest])
        self._let_go(min(time, first_left - 1), has_fired=True)
        if first_left <= time:
            self.flush(only_removed=True)
            for entries in self.table.release_due(time):
                for last, stored in self._by_pane(entries).items():
                    self._pane(last).adopt(stored)
                self._disk.home.check_memory(self.store.tables)
            self._let_go(time, has_fired=False)
        self._handed_over_until = max(time, self._handed_over_until)

    def _let_go(self, time: int, has_fired: bool) -> None:
        while self._lasts and self._lasts[0] <= time:
            table = self._panes.pop(last := heappop(self._lasts)).table
            table.recall, table.is_spent = None, has_fired
            if last in self._spilled:
                self._spilled.remove(last)
                self._lack([])
