"""From the log's messages to rows with their kinds, and the position after them."""

from psycopg.sql import Identifier

from headrace._engine.core.bad_records import BadRecord
from headrace._engine.core.log import log
from headrace._engine.core.row import Row, RowKind
from headrace.datastream.connectors._postgres.session import Connection
from headrace.datastream.connectors._postgres_cdc.catalog import Capture, CapturedTable
from headrace.datastream.connectors._postgres_cdc.pgoutput import (
    UNCHANGED,
    Begin,
    Cells,
    Change,
    Commit,
    Message,
    Relation,
    Truncate,
)
from headrace.datastream.connectors._postgres_cdc.position import Position
from headrace.datastream.connectors._postgres_cdc.rows import RowReader


class Truncated(Exception):
    """The table was emptied, and the log does not say of which rows."""


class ChangeReader:
    def __init__(
        self, connection: Connection, capture: Capture, table: CapturedTable, position: Position
    ) -> None:
        self._connection, self._capture, self._table = connection, capture, table
        self._start = position
        self._lsn, self._segments, self._begun = position.lsn, position.segments, position.begun
        self._transaction: Begin | None = None
        self._count = 0
        self._seen_by: list[bool] = []
        """Whether each segment of the snapshot has seen the transaction."""
        self.time_ms = 0
        """When the transaction of the latest rows committed."""

    @property
    def position(self) -> Position:
        return self._start._replace(lsn=self._lsn, segments=self._segments, begun=self._begun)

    def rows_of(self, message: Message | int) -> list[Row | BadRecord]:
        oid = self._table.identity[1]
        match message:
            case Change() if message.oid == oid:
                return self._changed(message) if self._is_new() else []
            case Begin():
                self._transaction, self._count, self.time_ms = message, 0, message.commit_time_ms
                self._seen_by = [each.has_seen(message.xid) for each in self._segments]
            case Commit():
                self._transaction, self._begun = None, (0, 0)
                self._reach(message.end_lsn)
            case int() if self._transaction is None:
                self._reach(message)
            case Relation() if message.oid == oid:
                columns = [(each.name, each.type_oid) for each in message.columns]
                self._reader = RowReader(self._connection, self._capture, self._table, columns)
            case Truncate() if oid in message.oids:
                begun = self._begun
                if self._is_new() and not self._capture.skips_truncations:
                    self._begun = begun
                    raise Truncated
        return []

    def _reach(self, lsn: int) -> None:
        self._lsn = max(self._lsn, lsn)
        if self._segments and self._lsn >= self._segments[-1].lsn:
            self._segments = ()

    def _is_new(self) -> bool:
        """Count a change. It is not new if it was read before, or if the snapshot has seen it."""
        assert self._transaction is not None
        self._count += 1
        begun = self._transaction.commit_lsn, self._count
        if begun <= self._begun:
            return False
        self._begun = begun
        return not (self._seen_by and all(self._seen_by))

    def _changed(self, change: Change) -> list[Row | BadRecord]:
        old, new = change.old, change.new
        if new is not None and any(cell is UNCHANGED for cell in new):
            new = self._completed(new, old)
        if any(self._seen_by):
            # An update of the key may lie between two segments, and is then half seen.
            is_update = old is not None and new is not None
            old, new = (None if self._is_in_snapshot(each) else each for each in (old, new))
            if is_update and old is None:
                change = change._replace(is_insert=True)
        if new is None:
            return [] if old is None else [self._reader.row_of(old, RowKind.DELETE)]
        before = [] if old is None else [self._reader.row_of(old, RowKind.UPDATE_BEFORE)]
        kind = RowKind.INSERT if change.is_insert else RowKind.UPDATE_AFTER
        return [*before, self._reader.row_of(new, kind)]

    def _is_in_snapshot(self, cells: Cells | None) -> bool:
        if cells is None:
            return True
        key = self._reader.key_of(cells)
        return next(
            has_seen
            for (last, *_), has_seen in zip(self._segments, self._seen_by, strict=True)
            if last is None or self._table.is_at_most(self._connection, key, last)
        )

    def _completed(self, new: Cells, old: Cells | None) -> Cells:
        """The old row has the values that an update left alone, if the replica identity is FULL.

        Such a value is never NULL, which shows whether it was logged. The message's own flag does
        not, because for a partition it gives the identity of the partitioned table.
        """
        if old:
            new = [
                o if n is UNCHANGED and o is not None else n for n, o in zip(new, old, strict=True)
            ]
        if UNCHANGED not in new:
            return new
        present = self._present_cells(new)
        return [p if n is UNCHANGED else n for n, p in zip(new, present, strict=True)]

    def _present_cells(self, new: Cells) -> Cells:
        """The start has checked the identity, so the table was altered since. The log stays so."""
        table = self._table
        log.warning(
            "the log lacks a long value of %s, so its present value stands in. Run: ALTER TABLE %s "
            "REPLICA IDENTITY FULL;",
            table.spelling,
            table.spelling,
        )
        columns = ", ".join(Identifier(name).as_string() for name in self._reader.all_names)
        where = f"({table.key_sql()}) = ({table.key_parameters()})"
        key = [part.decode() for part in self._reader.key_of(new)]
        query = f"SELECT {columns} FROM {table.own_rows} WHERE {where}"
        result = self._connection.execute(query, key).pgresult
        assert result is not None
        return [result.get_value(0, n) if result.ntuples else None for n in range(len(new))]
