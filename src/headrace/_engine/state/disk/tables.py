"""The keyed state of one subtask of one operator, in RocksDB."""

from collections.abc import Callable, Iterable, Iterator
from functools import partial
from pathlib import Path
from typing import Any, Protocol, cast

from headrace._engine.core.errors import RestoreError
from headrace._engine.core.stored_names import LEFT_RECORDS, OPEN_WINDOWS, RIGHT_RECORDS
from headrace._engine.state.class_layouts import ClassLayouts
from headrace._engine.state.disk.collection import Collection, Loads
from headrace._engine.state.disk.database import Database
from headrace._engine.state.disk.encoding import CATALOG_KEY, group_prefix, table_id
from headrace._engine.state.disk.home import Home
from headrace._engine.state.disk.lists import DiskList
from headrace._engine.state.disk.maps import DiskMap
from headrace._engine.state.disk.snapshot import Catalog, DiskSnapshot, read_pieces
from headrace._engine.state.disk.store import Store
from headrace._engine.state.disk.table import DiskTable
from headrace._engine.state.disk.timelines import DiskTimeline
from headrace._engine.state.disk.timers import TimerTable
from headrace._engine.state.serializer import Serializer
from headrace._engine.state.tables import MISSING, Declaration, Piece, Tables

_TABLES_WEIGHED_A_BATCH = 256
"""On average. Each open window may be a table, and a check of memory weighs them all."""
_LAYOUTS_BY_KIND: dict[str, type[Collection]] = {
    "list": DiskList,
    "timestamped list": DiskList,
    "map": DiskMap,
}
# Snapshots call these lists, but their operators do more than append to them.
_LAYOUTS_BY_NAME: dict[str, type[Collection] | None] = {
    OPEN_WINDOWS: None,
    LEFT_RECORDS: DiskTimeline,
    RIGHT_RECORDS: DiskTimeline,
}


def layout_of(name: str, kind: str) -> type[Collection] | None:
    return _LAYOUTS_BY_NAME.get(name, _LAYOUTS_BY_KIND.get(kind))


class TypedCache(Protocol):
    """The typed tables in front of the database, while compiled code runs the operator."""

    def weight(self) -> int: ...

    def freeze_changes(self) -> tuple[set[DiskTable], Iterator[None]]:
        """The tables that its changes so far add rows to, and the slices of work that do so."""


class DiskTables(Tables):
    def __init__(self, key_groups: int, serializer: Serializer, home: Home) -> None:
        super().__init__(key_groups, serializer)
        self.store = Store(home, key_groups, serializer)
        self.cache: TypedCache | None = None
        self.inherited_layouts: ClassLayouts = {}
        """Of the classes in rows that were restored without being read."""
        self.uploads: dict[str, Any] = {}
        """For the checkpoint's writer: where each of the database's files already is."""
        self._snapshot: DiskSnapshot | None = None
        self._catalog_row = b""
        self._unweighed_batches = 0
        home.enter(self)

    def _new_table(self, name: str, pane: Any) -> DiskTable:
        kind, scoped = self.declarations[name].kind, self.declarations[name].scoped
        table = (TimerTable if kind == "timers" else DiskTable)(self.store, name, pane, scoped)
        table.layout = layout_of(name, kind)
        return table

    def caches(self) -> Iterable[DiskTable]:
        return cast("Iterable[DiskTable]", self._tables.values())

    @property
    def has_state(self) -> bool:
        return self.cache is not None or any(
            table.groups or table.dirty or table.clean for table in self.caches()
        )

    def typed_weight(self) -> int:
        return self.cache.weight() if self.cache else 0

    def drop(self, name: str, pane: Any) -> None:
        table = cast(DiskTable, self._tables.pop((name, pane)))
        if table.layout:
            cached = (table.clean | table.dirty).values()
            self.store.discard(p for each in cached if each is not MISSING for p in each.parts())
        if table.groups or table.unwritten or self.is_frozen:
            table.dirty, table.clean = {}, {}
            self.store.garbage.append(partial(self._delete_rows, table))

    def _delete_rows(self, table: DiskTable) -> None:
        database = self.store.database()
        for group in table.groups:
            for _, data in database.reader().rows(group + table.id) if table.layout else ():
                for part in table.decode(data)[1].parts():
                    database.delete_prefix(part)
            database.delete_prefix(group + table.id)

    def check_memory(self) -> None:
        self._unweighed_batches += 1
        if self._unweighed_batches > len(self._tables) // _TABLES_WEIGHED_A_BATCH:
            self._unweighed_batches = 0
            self.store.home.check_memory(self)
        if self.store.garbage and not self.is_frozen:
            self.store.settle()

    # Snapshots

    @property
    def is_frozen(self) -> bool:
        return self.store.finish_snapshot is not None

    def filled_declarations(self) -> dict[str, Declaration]:
        self.store.settle()
        return super().filled_declarations()

    def freeze(self, as_files: bool = False) -> DiskSnapshot:
        self.store.settle()
        targets, typed_writes = self.cache.freeze_changes() if self.cache else (set(), iter(()))
        catalog: Catalog = [
            (table, pane)
            for (_, pane), table in zip(self._tables, self.caches(), strict=True)
            if table.groups or table.dirty or table in targets
        ]
        for table, _ in catalog:
            table.freeze()
        writing = self._write_frozen(catalog, typed_writes)
        self._snapshot = DiskSnapshot(self.store, catalog, writing, self._serializer, as_files)
        return self._snapshot

    def shed(self) -> None:
        """For empty state, which is never frozen: write its deletions, and keep nothing of it."""
        for table in self.caches():
            while table.evict():
                pass

    def trims_snapshots(self) -> bool:
        return any(table.trim for table in self.caches())

    def _write_frozen(self, catalog: Catalog, typed_writes: Iterator[None]) -> Iterator[None]:
        for table, _ in catalog:
            yield from table.write_frozen()
        yield from typed_writes
        row = self._serializer.dumps([(table.name, pane) for table, pane in catalog])
        if row != self._catalog_row:
            self.store.database().write([(CATALOG_KEY, row)])
            self._catalog_row = row

    # Restoring

    def restore_piece(self, piece: Piece) -> None:
        if cast(DiskTable, self.table(piece.name, piece.pane)).layout and not piece.continues:
            # One from the heap may be of any size, so it grows from empty, as it did at first.
            super().restore_piece(piece._replace(values=[type(each)() for each in piece.values]))
            piece = piece._replace(continues=True)
        super().restore_piece(piece)
        self.store.home.charge(256 * len(piece.keys) + (1 << 16))

    def adopt(self, download: Callable[[Path], None], shared: range, is_all: bool) -> None:
        """Take the key groups `shared`, which may be all that it had, from a former subtask.

        The first one's files become this database, which is much quicker than copying from them.
        """
        if self.store.is_open:
            other = Store(self.store.home, self._key_groups, self._serializer)
            try:
                download(other.folder)
                self.store.database().copy_from(other.database(), shared)
                self._note_tables(other.database(), shared, self._serializer.loads)
            finally:
                other.close()
            return
        download(self.store.folder)
        if not is_all:
            self.store.database().keep_only(shared)
        self._note_tables(self.store.database(), shared, self._serializer.loads)

    def _note_tables(self, database: Database, groups: range, loads: Loads) -> None:
        reader, prefixes = database.reader(), list(map(group_prefix, groups))
        for name, pane in loads(database.get(CATALOG_KEY)):
            table = table_id(name, pane)
            if filled := [each for each in prefixes if reader.page(each + table, b"", 1)]:
                cast(DiskTable, self.table(name, pane)).groups.update(filled)

    def rows_with(self, part: bytes) -> Iterator[bytes]:
        """The values of a former subtask's rows whose keys have these bytes in them."""
        return self.store.database().rows_with(part)

    def pieces_in(self, groups: range, loads: Loads) -> Iterator[Piece]:
        """Read a former subtask's files, with these tables as the means."""
        database = self.store.database()
        self._note_tables(database, groups, loads)
        for (name, pane), table in zip(self._tables, self.caches(), strict=True):
            try:
                for _, piece in read_pieces([(table, pane)], database.reader(), loads):
                    yield piece
            except Exception as error:
                raise RestoreError(f"the state {name!r} cannot be restored: {error}") from error

    def close(self) -> None:
        super().close()
        self.cache = None
        if self._snapshot:
            self._snapshot.release()
        self.store.close()
        self.store.home.leave(self)
