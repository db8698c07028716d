"""RocksDB state as of a barrier: as a copy of the database's files, or as portable blocks."""

import shutil
import threading
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from headrace._engine.state.disk.collection import WHOLE_BYTES, Loads
from headrace._engine.state.disk.database import Reader
from headrace._engine.state.disk.store import Store
from headrace._engine.state.disk.table import DiskTable
from headrace._engine.state.serializer import Serializer
from headrace._engine.state.tables import MISSING, Piece

Catalog = list[tuple[DiskTable, Any]]
"""Tables with their panes."""


class DiskSnapshot:
    """Writes what the cache held at the barrier, and then cuts: it takes a copy that stays still.

    Both happen bit by bit, unless a newer write cannot wait.
    """

    def __init__(
        self,
        store: Store,
        catalog: Catalog,
        writing: Iterator[None],
        serializer: Serializer,
        as_files: bool,
    ) -> None:
        self.folder: Path | None = store.home.new_path() if as_files else None
        """Where the cut puts the files, if the snapshot is to be those."""
        self._store = store
        self._catalog = catalog
        self._writing = writing
        self._serializer = serializer
        self._reader: Reader | None = None
        self._lock = threading.Lock()
        self._is_cut = False
        store.finish_snapshot = self._finish

    def _finish(self) -> None:
        for _ in self._writing:
            pass
        self.cut()

    def cut(self) -> None:
        """From any thread, once all is written."""
        with self._lock:
            if not self._is_cut:
                if self.folder:
                    self._store.database().link_files(self.folder)
                else:
                    self._reader = self._store.database().reader()
                self._is_cut, self._store.finish_snapshot = True, None

    def blocks(self) -> Iterator[tuple[int, bytes] | None]:
        """If the snapshot is to be files, this makes no blocks and leaves the cut to the caller."""
        for _ in self._writing:  # not `yield from`, which would close it when this is dropped
            yield None
        if self.folder:
            return
        self.cut()
        assert self._reader
        for group, piece in read_pieces(self._catalog, self._reader, self._store.codec.loads):
            yield group, piece.as_block(self._serializer.dumps)

    def release(self) -> None:
        """The cut is no longer wanted. What the cache held must still be written."""
        with self._lock:
            self._is_cut, self._reader, self._catalog = True, None, []
            if self._store.finish_snapshot == self._finish:
                self._store.finish_snapshot = self._finish_writing

    def _finish_writing(self) -> None:
        self._finish()
        self._store.finish_snapshot = None

    def remove_files(self) -> None:
        if self.folder:
            shutil.rmtree(self.folder, ignore_errors=True)


def read_pieces(catalog: Catalog, reader: Reader, loads: Loads) -> Iterator[tuple[int, Piece]]:
    """What the tables have in a database, as the heap would hold it, with each key group."""
    for table, pane in catalog:
        for prefix in sorted(table.groups):
            group = int.from_bytes(prefix)
            for piece in _pieces(table, pane, reader, prefix, loads):
                yield group, piece


def _pieces(
    table: DiskTable, pane: Any, reader: Reader, group: bytes, loads: Loads
) -> Iterator[Piece]:
    piece, size = Piece(table.name, pane, [], []), 0
    for _, data in reader.rows(group + table.id):
        key, value = table.decode(data, loads)
        is_large = table.layout is not None and bool(value.parts())
        plains = value.pieces(reader, loads) if table.layout else [value]
        if table.trim:
            plains = (kept for kept in map(table.trim, plains) if kept is not MISSING)
        for number, plain in enumerate(plains):
            if is_large:
                yield Piece(table.name, pane, [key], [plain], continues=number > 0)
            else:
                piece.keys.append(key)
                piece.values.append(plain)
        if (size := size + len(data)) > WHOLE_BYTES // 4:
            yield piece
            piece, size = Piece(table.name, pane, [], []), 0
    if piece.keys:
        yield piece
