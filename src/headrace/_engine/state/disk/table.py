"""One state in RocksDB, and its cache.

An entry is looked for in `dirty`, which is yet to be written, then in `clean`, then on disk.
MISSING there says that it does not exist. A mutable value counts as dirty from when it is fetched,
since the caller may change it in place; if its bytes turn out the same, it is not written.

While compiled code runs the operator, an entry that neither has may be in a typed table. `recall`
then moves it to `dirty`, before it is read or replaced.

A barrier moves `dirty` to `unwritten`, which the snapshot writes in slices. Until the snapshot has
its copy of the database, nothing newer may be written: `Store.settle` sees to that.
"""

import pickle
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from itertools import chain, islice
from sys import getsizeof
from typing import Any, cast

from headrace._engine.state.copying import ATOMS
from headrace._engine.state.disk import encoding
from headrace._engine.state.disk.collection import WHOLE_BYTES, Collection, Rows
from headrace._engine.state.disk.database import Database, after
from headrace._engine.state.disk.lists import DiskList
from headrace._engine.state.disk.store import Store
from headrace._engine.state.handles import NO_KEY, Cursor
from headrace._engine.state.keys import (
    canonical,
    canonicals,
    require_standard_equality,
    slot_of,
    slots_of,
)
from headrace._engine.state.serializer import PROTOCOL
from headrace._engine.state.tables import MISSING, StateTable

ByGroup = dict[bytes, dict[bytes, bytes]]

_UNKNOWN: Any = object()
_ENTRY_BYTES = 130
"""What a dict's slot and a small key take."""
_OBJECTS_PER_PICKLE = 4
"""How many times its pickle a structured value takes in memory, roughly."""
_SAMPLES = 16
_BATCH_BYTES = 4 << 20
_NUMBERS = frozenset({int, float, bool})


class DiskTable(StateTable):
    def __init__(self, store: Store, name: str, pane: Any, scoped: bool) -> None:
        super().__init__()
        self.entries = cast("dict[Any, Any]", _Entries(self))
        self.name = name
        self.id = encoding.table_id(name, pane)
        self.layout: type[Collection] | None = None
        self.dirty: dict[Any, Any] = {}
        self.clean: dict[Any, Any] = {}
        self.unwritten: dict[Any, Any] = {}
        self.groups: set[bytes] = set()
        """The key groups that may have rows."""
        self.cursors: list[Cursor] = []
        """Those of the handles that go to `dirty` by themselves."""
        self.recall: Callable[[Any], None] | None = None
        self.is_cached_whole = False
        """Whether a typed table has all its entries."""
        self.is_spent = False
        """Whether it is a window that compiled code has fired, whose rows only wait to go."""
        self.written = 0
        self.loads, self.loads_for = store.codec.loads, store.codec.loads_for
        self.charge = store.home.charge
        self.discard = store.discard
        self._store = store
        self._scoped = scoped
        self._digests: dict[Any, int] = {}
        self._last: Any = _UNKNOWN
        self._value_bytes = 0.0
        self._weighed = self._weighings = 0

    # Entries

    def get(self, key: Any) -> Any:
        self._last = key
        value = self.dirty.get(key, _UNKNOWN)
        if value is not _UNKNOWN:
            return value
        value = self.clean.get(key, _UNKNOWN)
        if value is _UNKNOWN:
            if self.recall:
                self.recall(key)
                if key in self.dirty:
                    return self.dirty[key]
            value = self._fetch(key)
        if type(value) not in ATOMS and value is not MISSING:
            if key in self.unwritten:
                self._write([key], [self.unwritten.pop(key)])
            self.dirty[key] = value
        return value

    def look(self, key: Any) -> Any:
        value = self.dirty.get(key, self.clean.get(key, _UNKNOWN))
        if value is _UNKNOWN:
            return MISSING if (data := self._row(key)) is None else self.decode(data)[1]
        return value

    def _row(self, key: Any) -> bytes | None:
        data: bytes | None = None
        if self.groups and (group := self.group_of(key)) in self.groups:
            data = self.database().get(group + self.id + canonical(key))
        return data

    def _fetch(self, key: Any) -> Any:
        self._check([key])
        value, data = MISSING, self._row(key)
        self.charge(_ENTRY_BYTES + len(data or b""))
        if data is not None:
            value = self.decode(data)[1]
            if type(value) not in ATOMS:
                self._digests[key] = hash(data)
        self.clean[key] = value
        return value

    def claim(self, key: Any) -> None:
        """Call this before replacing an entry that has not been read, if `recall` is set."""
        if self.recall and key not in self.dirty and key not in self.clean:
            self.recall(key)

    def give_up(self, key: Any) -> bool:
        """Forget an entry that moves to a typed table, and say whether its row is outdated."""
        is_unsaved = key in self.dirty or key in self.unwritten
        value = self.dirty.pop(key, self.clean.pop(key, MISSING))
        self._digests.pop(key, None)
        if self.layout and value is not MISSING and value.parts():
            self.discard(value.parts())
            return True
        return is_unsaved

    def put(self, key: Any, value: Any) -> None:
        if self.recall:
            self.claim(key)
        if self.layout:
            if self.dirty.get(key) is value:
                return
            old = self.get(key)
            if type(value) is not self.layout:
                plain, value = value, self.layout(self, key)
                value.fill(plain)
            if old is not MISSING and old is not value:
                self.discard(set(old.parts()).difference(value.parts()))
        elif type(value) is not int and getsizeof(value) > WHOLE_BYTES:
            self.admit(key, value)
        self._last = key
        self.dirty[key] = value

    def admit(self, key: Any, value: Any) -> None:
        """A large value is about to be stored."""
        if isinstance(value, (bytes, str)) and len(value) > encoding.MAX_BYTES:
            raise encoding.too_large(self.name, key, len(value))
        if (size := getsizeof(value)) > encoding.MAX_BYTES // 4:
            self.dumps(key, value)
        self._weighed = 0
        self.charge(size)

    def pop(self, key: Any) -> Any:
        value = self.get(key)
        if value is not MISSING:
            self._forget(key)
        return value

    def delete(self, key: Any) -> None:
        if (value := self.pop(key)) is not MISSING and self.layout:
            self.discard(value.parts())

    def _forget(self, key: Any) -> None:
        if self.clean.get(key) is MISSING or not (self.groups or key in self.clean):
            self.dirty.pop(key, None)  # it never reached the disk
        else:
            self.dirty[key] = MISSING

    def list_of(self, key: Any, items: Iterable[Any]) -> Any:
        result = DiskList(self, key)
        result.fill([])
        result.extend(items)
        return result

    def keys(self) -> Iterator[Any]:
        return (key for key, _ in self.scan())

    def scan(self) -> Iterator[tuple[Any, Any]]:
        """Each entry, without caching it. A value is only for looking at, and may be outdated."""
        if self.is_spent:
            return
        cached = self.clean | self.dirty
        groups = sorted(self.groups)
        yield from (entry for entry in cached.items() if entry[1] is not MISSING)
        skipped = set(cached)
        del cached
        for group in groups:
            start = b""
            while rows := self.database().reader().page(group + self.id, start, 256):
                start = after(rows[-1][0])
                entries = (self.decode(data) for _, data in rows)
                yield from (entry for entry in entries if entry[0] not in skipped)

    def has_entries(self) -> bool:
        dirty = self.dirty
        cached = chain(dirty.values(), (v for key, v in self.clean.items() if key not in dirty))
        if any(value is not MISSING for value in cached):
            return True
        for group in self.groups:
            for _, data in self.database().reader().rows(group + self.id, page=16):
                if self.loads(data)[0] not in dirty:
                    return True
        return False

    # Bytes

    def database(self) -> Database:
        return self._store.database()

    def group_of(self, key: Any) -> bytes:
        return self._store.groups_by_slot[slot_of(key[0] if self._scoped else key)]

    def dumps(self, key: Any, value: Any) -> bytes:
        return self._store.codec.dumps(self.name, key, value)

    def decode(self, data: bytes, loads: Callable[[bytes], Any] | None = None) -> tuple[Any, Any]:
        key, value = (loads or self.loads)(data)
        if self.layout:
            head, value = value, self.layout(self, key)
            value.load(head)
        return key, value

    def _check(self, keys: list[Any]) -> None:
        for key in [each[0] for each in keys] if self._scoped else keys:
            if type(key) is not int and type(key) is not str:
                require_standard_equality(key, "on RocksDB")

    def _rests(self, keys: list[Any]) -> list[bytes]:
        """What follows the prefix in each row's key."""
        return canonicals(keys)

    def places(self, keys: list[Any], are_written: bool = False) -> list[bytes]:
        """The keys of their rows."""
        by_slot, table = self._store.groups_by_slot, self.id
        slots = slots_of([key[0] for key in keys] if self._scoped else keys)
        groups = [by_slot[slot] for slot in slots]
        if are_written:
            self.groups.update(groups)
            self.written += len(keys)
        return [b + table + rest for b, rest in zip(groups, self._rests(keys), strict=True)]

    def _write(self, keys: list[Any], values: list[Any], later: ByGroup | None = None) -> None:
        """Rows of plain numbers, which are many and small, may be left for `later`."""
        self._check(keys)
        places = self.places(keys, are_written=True)
        is_plain = set(map(type, values)) <= _NUMBERS and set(map(type, keys)) <= {int, str}
        if is_plain and not self._digests and max(map(len, places)) < WHOLE_BYTES:
            pickles = [pickle.dumps(entry, PROTOCOL) for entry in zip(keys, values, strict=True)]
            if later is None:
                self.database().write(zip(places, pickles, strict=True))
            else:
                for place, data in zip(places, pickles, strict=True):
                    later[place[:2]][place] = data
            return
        rows: Rows = []
        digests, room = self._digests, _BATCH_BYTES
        for place, key, value in zip(places, keys, values, strict=True):
            if value is MISSING:
                digests.pop(key, None)
                rows.append((place, None))
                continue
            before = len(rows)
            data = value.encode(key, rows) if self.layout else self.dumps(key, value)
            if key in digests:
                if digests[key] == hash(data):
                    continue
                digests[key] = hash(data)
            room -= len(data) + WHOLE_BYTES * (len(rows) > before)
            rows.append((place, data))
            if room < 0:
                self.database().write(rows)
                rows, room = [], _BATCH_BYTES
        self.database().write(rows)

    def write_dirty(self) -> None:
        """Between two calls, when none holds a value."""
        if self.dirty:
            self._store.settle()
            self._write(list(self.dirty), list(self.dirty.values()))
            for key in self.dirty:
                self.clean.pop(key, None)
                self._digests.pop(key, None)
            self.dirty.clear()

    def forget_clean(self) -> None:
        if self.clean:
            self._store.settle()
            self.clean.clear()
            self._digests.clear()

    def write_now(self, fill: Callable[[Rows], None]) -> None:
        self._store.settle()
        rows: Rows = []
        fill(rows)
        self.database().write(rows)

    # Snapshots

    def freeze(self) -> None:
        self.unwritten = self.dirty.copy()
        self.clean.update(self.dirty)
        self.dirty.clear()

    def write_frozen(self) -> Iterator[None]:
        keys, unwritten = list(self.unwritten), self.unwritten
        if keys:
            self.weight()
        count = max(1, min(int(_BATCH_BYTES // (self._value_bytes + 1)), 2048))
        later: ByGroup = defaultdict(dict)
        for start in range(0, len(keys), count):
            if chunk := [key for key in keys[start : start + count] if key in unwritten]:
                self._write(chunk, list(map(unwritten.pop, chunk)), later)
                yield
        for rows in later.values():  # RocksDB takes rows several times faster in order
            places = sorted(rows)
            self.database().write(zip(places, map(rows.get, places), strict=True))
            yield
        self.unwritten = {}

    # Memory

    def weight(self) -> float:
        values = max(len(self.dirty), len(self.clean))
        self._weighings += 1
        is_stale = self._weighings > 16 + values // 1000 or values > 1.25 * self._weighed
        if values and is_stale:
            size = self._sample()
            self._value_bytes = max(size, (size + self._value_bytes) / 2)
            self._weighed, self._weighings = values, 0
        slots = len(self.dirty) + len(self.clean) + len(self._digests)
        return slots * _ENTRY_BYTES + values * self._value_bytes

    def _sample(self) -> float:
        """The mean size of some entries from all over the cache, and of the newest."""
        stride = (len(self.dirty) + len(self.clean)) // _SAMPLES + 1
        spread = islice(chain(self.dirty, self.clean), self.written % stride, None, stride)
        sizes = []
        for key in chain(islice(reversed(self.dirty), 1), spread):
            sizes.append(self._size(key, self.dirty.get(key, self.clean.get(key))))
            if sum(sizes) > 8 * _BATCH_BYTES:
                break
        return sum(sizes) / max(len(sizes), 1)

    def _size(self, key: Any, value: Any) -> int:
        if value is MISSING or type(value) in ATOMS:
            return getsizeof(key) + getsizeof(value)
        size = len(self.dumps(key, value.in_memory() if self.layout else value))
        return size * _OBJECTS_PER_PICKLE + 300 * bool(self.layout)

    def evict(self) -> bool:
        """The oldest go first. What the present call may still hold stays."""
        self._store.settle()
        dirty, clean = self.dirty, self.clean
        held = {self._last, *(each.key for each in self.cursors if each.key is not NO_KEY)}
        older = dirty if len(dirty) > len(clean) else clean
        count = min(len(older) // 16, 4096) + len(held) + 1
        keys = [key for key in islice(older, count) if key not in held]
        if changed := [key for key in keys if key in dirty]:
            self._write(changed, list(map(dirty.pop, changed)))
        for key in keys:
            clean.pop(key, None)
            self._digests.pop(key, None)
        return bool(keys)


class _Entries:
    """As much of a dict as operators use, so that they need not know where their state is."""

    __slots__ = ("_table",)

    def __init__(self, table: DiskTable) -> None:
        self._table = table

    def get(self, key: Any, default: Any = None) -> Any:
        value = self._table.get(key)
        return default if value is MISSING else value

    def __setitem__(self, key: Any, value: Any) -> None:
        self._table.put(key, value)

    def update(self, entries: Iterable[tuple[Any, Any]]) -> None:
        for key, value in entries:
            self._table.put(key, value)

    def pop(self, key: Any, default: None) -> None:
        self._table.delete(key)

    def __delitem__(self, key: Any) -> None:
        self._table.delete(key)

    def __iter__(self) -> Iterator[Any]:
        return self._table.keys()

    def values(self) -> Iterator[Any]:
        return map(self._table.get, self._table.keys())

    def __bool__(self) -> bool:
        return self._table.has_entries()
