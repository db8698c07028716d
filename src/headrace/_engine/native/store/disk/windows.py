"""The caches of windows that have timers: those in processing time, and sessions.

Each window has a row for its contents and one for its timer, and the timers say which windows to
fetch as time goes on. A window before the queue's horizon is either in the typed table, or has its
timer in the queue's memory and is the interpreter's to fire.

Several rows make up one unit here, so units change hands only when their rows are up to date.
"""

import math
from abc import abstractmethod
from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import Any

from headrace._engine.core.windows import TimeWindow
from headrace._engine.native.backend.memory import words_at
from headrace._engine.native.store.disk.cache import Cache, Fetched
from headrace._engine.native.store.disk.table import Changes
from headrace._engine.native.store.disk.timers import MAX_PAGE
from headrace._engine.state.disk.exchange import Exchange
from headrace._engine.state.disk.table import DiskTable
from headrace._engine.state.layouts import NO_LINK, Entries, item_from
from headrace._engine.state.tables import MISSING
from headrace._engine.time.disk_timers import queue_of

Windows = dict[tuple[Any, TimeWindow], Any]
"""The contents of windows, by key and window."""

_MAX_PAGES_TAKEN_OVER = 16
_LINK = 1
"""The word of a session's value that links it to the one before."""


def _timers(windows: Iterable[tuple[Any, TimeWindow]]) -> list[Any]:
    return [(key, window.end - 1, window) for key, window in windows]


class _TimedCache(Cache):
    _gate: Exchange
    """The state that the interpreter asks first for whatever it does with a unit."""

    @abstractmethod
    def _units_of(self, timers: Iterable[Any]) -> list[Any]: ...

    @abstractmethod
    def _release(self, entry: int) -> list[tuple[Any, TimeWindow]]:
        """Give up a unit's entries, and return its windows."""

    def attach(self, watermark: int) -> None:
        assert self.layout.timers
        self._field = self.layout.fields[-1]
        self._contents = self._exchange(self._field.state)
        self._timer_rows = self._exchange(self.layout.timers)
        self._sources = [self._contents, self._timer_rows]
        self._queue = queue_of(self._timer_rows.table)
        self._open_gate()
        self._queue.before_firing = self.hand_over
        self.table.horizon = lambda: self._queue.horizon
        self._queue.leave_all_to_table()
        self.index.may_lack()
        for _ in range(_MAX_PAGES_TAKEN_OVER):
            if self._queue.horizon == math.inf or self.table.used > self.table.most_entries // 4:
                break
            self._load_page()
        self._notice_if_whole()

    @abstractmethod
    def _open_gate(self) -> None: ...

    def detach(self) -> None:
        self._gate.table.recall = self._queue.before_firing = None

    def _lack(self, units: list[Any] | None) -> None:
        self.index.may_lack()
        if units is None and (earliest := self.table.earliest()) is not None:
            self._queue.retreat(earliest)

    def _notice_if_whole(self) -> None:
        """Every window has a timer, so without any in the queue, all are in the table."""
        queue = self._queue
        if not self.index.lacks_nothing and queue.horizon == math.inf and not queue.in_memory():
            for source in self._sources:
                source.empty_cache()
            self.index.lack_nothing()

    def tidy(self) -> None:
        super().tidy()
        self._notice_if_whole()

    # Fetching

    def _load_page(self) -> None:
        most = min(self.table.most_entries // 4, MAX_PAGE, 4 * self.index.most_misses)
        self.keep_within_limit(most)
        self._catch_up()
        timers = self._queue.read_into_memory(most)
        self.admit(self._units_of(timers))
        self._queue.forget(timer for timer in timers if self._has(timer))

    def _has(self, timer: Any) -> bool:
        return bool(self.table.find(timer[:2]))

    def _catch_up(self) -> None:
        """Rows of windows that have fired or merged must not be read."""
        self._disk.settle()
        self.flush(only_removed=True)

    def _take(self, windows: Windows) -> None:
        """Out of the interpreter's caches, leaving their rows up to date."""
        keys = list(windows)
        unsaved = self._contents.give_up(keys, set())
        self._contents.write({keys[n]: windows[keys[n]] for n in unsaved}, is_plain=False)
        self._queue.forget(_timers(keys))
        for source in self._sources:
            source.save()

    # Writing

    def _write_windows(self, windows: Windows) -> None:
        oversized = self._contents.write(windows, is_plain=False)
        self._oversized += self._units_of(_timers(oversized))
        self._timer_rows.write(dict.fromkeys(_timers(windows)), is_plain=False)

    def _delete_windows(self, windows: list[tuple[Any, TimeWindow]]) -> None:
        self._contents.delete(windows)
        self._timer_rows.delete(_timers(windows))

    def _targets(self, changes: Changes) -> Iterable[DiskTable]:
        return [source.table for source in self._sources]

    # The interpreter's turns

    def recall(self, unit: Any) -> None:
        if unit not in self._recalled:
            self._disk.settle()
            self.flush()
        super().recall(unit)

    def _give(self, entry: int) -> None:
        windows = self._release(entry)
        self._contents.give_up(windows, set())
        self._queue.hold(_timers(windows))

    _drop = _give

    def fire_limit(self, time: int) -> int:
        queue = self._queue
        while True:
            first_held = min((timer[1] for timer in queue.in_memory()), default=math.inf)
            limit = int(min(time, queue.horizon, first_held))
            if queue.horizon > time or first_held <= time or self.table.first_due(limit):
                return limit
            self._load_page()

    def hand_over(self, time: int) -> None:
        if self._queue.horizon <= time or self.table.first_due(time):
            self._disk.settle()
            self.flush()
            while self.store.is_attached and (entry := self.table.first_due(time)):
                Cache.recall(self, self._unit_of(self.table.keys_at(entry, 1)[0]))


class WindowCache(_TimedCache):
    """A unit is one window of one key."""

    def _open_gate(self) -> None:
        self._gate = self._contents
        self._gate.table.recall = self._recall_window

    def _recall_window(self, key: tuple[Any, TimeWindow]) -> None:
        for unit in self._units_of(_timers([key])):
            self.recall(unit)

    def _units_of(self, timers: Iterable[Any]) -> list[Any]:
        """A restored window of another size stays with the interpreter."""
        ending = self.layout.window_ending
        return [timer[:2] for timer in timers if timer[2] == ending(timer[2].end - 1)]

    def _has(self, timer: Any) -> bool:
        return bool(self._units_of([timer])) and super()._has(timer)

    def _windows(self, keys: list[Any]) -> list[tuple[Any, TimeWindow]]:
        return [(key, self.layout.window_ending(last)) for key, last in keys]

    def _read(self, units: list[Any]) -> Fetched:
        self._catch_up()
        keys, refused = self._windows(units), set[int]()
        values = self._read_values(self._contents, keys, refused)
        found = [n for n, each in enumerate(values) if each is not MISSING and n not in refused]
        entries = [units[n] for n in found], [(item_from(self._field, values[n]),) for n in found]
        self._fit(entries)
        self._take({keys[n]: values[n] for n in found})
        self._contents.give_up(keys, refused)
        return Fetched(entries, refused)

    def _write(self, changes: Changes) -> Iterator[None]:
        for keys, _ in changes.removed():
            self._delete_windows(self._windows(keys))
            yield
        for keys, values in changes.stored():
            contents = (value[0] for value in values)
            self._write_windows(dict(zip(self._windows(keys), contents, strict=True)))
            yield

    def _release(self, entry: int) -> list[tuple[Any, TimeWindow]]:
        windows = self._windows(self.table.keys_at(entry, 1)) * self.table.is_live(entry)
        self.table.release(entry)
        return windows


class SessionCache(_TimedCache):
    """A unit is a key with all its sessions. `index` links each key to its latest session."""

    def _open_gate(self) -> None:
        self._gate = self._exchange(self.layout.fields[0].state)
        self._gate.table.recall = self.recall
        self._sources.append(self._gate)

    def _units_of(self, timers: Iterable[Any]) -> list[Any]:
        return list(dict.fromkeys(timer[0] for timer in timers))

    def _unit_of(self, key: Any) -> Any:
        return key[0]

    def _read(self, units: list[Any]) -> Fetched:
        self._catch_up()
        refused: set[int] = set()
        lists = self._read_values(self._gate, units, refused)
        places, keys = [], []
        for place, sessions in enumerate(lists):
            if sessions is not MISSING and place not in refused:
                places += [place] * len(sessions)
                keys += [(units[place], session) for session in sessions]
        too_large: set[int] = set()
        values = self._read_values(self._contents, keys, too_large)
        for n, (_, session) in enumerate(keys):
            if n in too_large or session.end - session.start < self.store.shortest_session:
                refused.add(places[n])
        windows = {keys[n]: values[n] for n, place in enumerate(places) if place not in refused}
        self._fit(entries := self._entries(windows))
        self._take(windows)
        self._gate.give_up(units, refused)
        return Fetched(entries, refused)

    def _entries(self, windows: Windows) -> Entries:
        """Each key's sessions come in order of time."""
        keys, values, latest = [], [], dict[Any, int]()
        for (key, session), stored in windows.items():
            keys.append((key, session.end - 1))
            values.append((session.start, latest.get(key, NO_LINK), item_from(self._field, stored)))
            latest[key] = session.end - 1
        return keys, values

    def _fill(self, entries: Entries) -> None:
        latest = dict(entries[0])
        self.table.fill(entries)
        self.index.fill((list(latest), list(zip(latest.values()))))

    def _write(self, changes: Changes) -> Iterator[None]:
        for keys, starts in changes.removed():
            pairs = zip(keys, starts, strict=True)
            windows = [(key, TimeWindow(start, last + 1)) for (key, last), start in pairs]
            self._delete_windows(windows)
            self._write_lists(windows, adds=False)
            yield
        for keys, values in changes.stored():
            stored = {
                (key, TimeWindow(start, last + 1)): contents
                for (key, last), (start, _, contents) in zip(keys, values, strict=True)
            }
            self._write_windows(stored)
            self._write_lists(stored, adds=True)
            yield

    def _write_lists(self, windows: Iterable[tuple[Any, TimeWindow]], adds: bool) -> None:
        """Add sessions to the stored lists of their keys, or take them out."""
        changed = defaultdict(set)
        for key, session in windows:
            changed[key].add(session)
        lists = {}
        for (key, own), old in zip(changed.items(), self._gate.rows_of(list(changed)), strict=True):
            before = set() if old is MISSING else set(old)
            if (after := before | own if adds else before - own) != before:
                lists[key] = sorted(after, key=lambda session: session.start)
        self._gate.delete([key for key, sessions in lists.items() if not sessions])
        self._gate.write({key: each for key, each in lists.items() if each}, is_plain=False)

    def _release(self, entry: int) -> list[tuple[Any, TimeWindow]]:
        table, [key], windows = self.table, self.index.keys_at(entry, 1), []
        last = words_at(entry)[self.index.first_value] if self.index.is_live(entry) else NO_LINK
        self.index.release(entry)
        while session := table.find((key, last)):
            value = words_at(session)[table.first_value : table.first_value + _LINK + 1]
            windows.append((key, TimeWindow(value[0], last + 1)))
            table.release(session)
            last = value[_LINK]
        return windows
