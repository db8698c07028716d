"""One state's rows, as the typed tables of compiled code read and write them: many at a time.

Values are plain here, as the heap would hold them. A list or a map is written as a single row,
which the interpreter splits into parts if it ever has to write a long one itself.
"""

import pickle
from collections.abc import Iterator
from itertools import islice
from typing import Any

from headrace._engine.core.stored_names import OPEN_WINDOWS
from headrace._engine.state.disk.collection import WHOLE_BYTES
from headrace._engine.state.disk.encoding import MAX_BYTES, too_large
from headrace._engine.state.disk.table import DiskTable
from headrace._engine.state.serializer import PROTOCOL
from headrace._engine.state.tables import MISSING

TOO_LARGE: Any = object()
MAX_ITEMS = 8192
"""A collection with more items is not given to compiled code."""
_MAX_SESSIONS = 256
_OVERSIZED_BYTES = 4 * WHOLE_BYTES
_UNKNOWN: Any = object()


class Exchange:
    def __init__(self, table: DiskTable) -> None:
        self.table = table
        self.holds_sessions = table.name == OPEN_WINDOWS

    # Reading

    def keys(self) -> Iterator[Any]:
        return self.table.keys()

    def sample(self, most: int) -> dict[Any, Any]:
        entries = islice(self.table.scan(), most)
        plain = ((key, self._plain(stored, WHOLE_BYTES)) for key, stored in entries)
        return {key: value for key, value in plain if value is not TOO_LARGE}

    def read(self, keys: list[Any], most_bytes: int) -> tuple[list[Any], int]:
        """Each key's value or MISSING, and the size of the rows that were read.

        A collection of more than `most_bytes` is TOO_LARGE.
        """
        table = self.table
        dirty, clean = table.dirty, table.clean
        if not (dirty or clean or table.layout or self.holds_sessions):
            rows = self._rows(keys)
            return self._values(rows), sum(map(len, filter(None, rows)))
        values = [dirty.get(key, clean.get(key, _UNKNOWN)) for key in keys]
        places = [place for place, value in enumerate(values) if value is _UNKNOWN]
        size = 0
        for place, data in zip(places, self._rows([keys[n] for n in places]), strict=True):
            size += len(data or b"")
            if data is None:
                values[place] = MISSING
            elif table.layout and len(data) > most_bytes:
                values[place] = TOO_LARGE
            else:
                values[place] = stored = table.decode(data)[1]
                if table.layout and stored.parts():
                    clean[keys[place]] = stored  # `give_up` has to discard its parts
                    size += min(stored.bytes_in_parts(), most_bytes)
        return [self._plain(each, most_bytes) for each in values], size

    def rows_of(self, keys: list[Any]) -> list[Any]:
        """The values that the database has, whatever the cache says."""
        return self._values(self._rows(keys))

    def _values(self, rows: list[bytes | None]) -> list[Any]:
        loads = self.table.loads_for(rows)
        return [MISSING if data is None else loads(data)[1] for data in rows]

    def _rows(self, keys: list[Any]) -> list[bytes | None]:
        if not (keys and self.table.groups):
            return [None] * len(keys)
        places = self.table.places(keys)
        in_order = sorted(places)  # neighbours then share the reading of a block
        found = dict(zip(in_order, self.table.database().get_many(in_order), strict=True))
        return list(map(found.__getitem__, places))

    def _plain(self, stored: Any, most_bytes: int) -> Any:
        if stored is MISSING or stored is TOO_LARGE:
            return stored
        if self.holds_sessions:
            sessions = list(islice(stored, _MAX_SESSIONS + 1))
            return TOO_LARGE if len(sessions) > _MAX_SESSIONS else sessions
        if not self.table.layout:
            return stored
        if stored.bytes_in_parts() > most_bytes or stored.count_in_memory() > MAX_ITEMS:
            return TOO_LARGE
        plain = stored.plain()
        return TOO_LARGE if len(plain) > MAX_ITEMS else plain

    # Between the two caches

    def give_up(self, keys: list[Any], skipped: set[int]) -> list[int]:
        """Forget the keys, but for those at some places. Returns the places of the unsaved ones."""
        table = self.table
        if not (table.dirty or table.clean):
            return []
        return [n for n, key in enumerate(keys) if n not in skipped and table.give_up(key)]

    def adopt(self, entries: dict[Any, Any]) -> None:
        """Take entries from a typed table, to be written later. A value may be MISSING."""
        table = self.table
        for key, value in entries.items():
            table.groups.add(table.group_of(key))  # a snapshot may be about to write its row
            if table.layout and value is not MISSING:
                head, value = table.layout.head_of(value), table.layout(table, key)
                value.load(head)
            table.dirty[key] = value

    def save(self) -> None:
        """Write what the interpreter has changed."""
        self.table.write_dirty()

    def empty_cache(self) -> None:
        self.table.write_dirty()
        self.table.forget_clean()

    # Writing

    def write(self, entries: dict[Any, Any], is_plain: bool) -> list[Any]:
        """Returns the keys of the oversized collections. Plain entries name no class of a job's."""
        table = self.table
        if not (keys := list(entries)):
            return []
        values = map(table.layout.head_of, entries.values()) if table.layout else entries.values()
        pairs = zip(keys, values, strict=True)
        if is_plain:
            pickles = [pickle.dumps(pair, PROTOCOL) for pair in pairs]
        else:
            pickles = [table.dumps(*pair) for pair in pairs]
        oversized = []
        if max(map(len, pickles)) > _OVERSIZED_BYTES:
            for key, data in zip(keys, pickles, strict=True):
                if len(data) > MAX_BYTES:
                    raise too_large(table.name, key, len(data))
                if table.layout and len(data) > _OVERSIZED_BYTES:
                    oversized.append(key)
        rows = dict(zip(table.places(keys, are_written=True), pickles, strict=True))
        places = sorted(rows)  # RocksDB takes rows several times faster in order
        table.database().write(zip(places, map(rows.__getitem__, places), strict=True))
        return oversized

    def delete(self, keys: list[Any]) -> None:
        if keys and self.table.groups:
            self.table.database().write((place, None) for place in sorted(self.table.places(keys)))
