"""From the text that Postgres sends to `Row`s, alike for the snapshot and for changes."""

from collections.abc import Sequence

import psycopg
from psycopg import pq
from psycopg.adapt import Transformer

from headrace._engine.core.bad_records import BadRecord
from headrace._engine.core.errors import InvalidJobError
from headrace._engine.core.row import Row, RowKind, make_row
from headrace.datastream.connectors._postgres.session import Connection
from headrace.datastream.connectors._postgres_cdc.catalog import Capture, CapturedTable
from headrace.datastream.connectors._postgres_cdc.pgoutput import Cells
from headrace.datastream.connectors._postgres_cdc.position import Key

_BASE_TYPE = """
    WITH RECURSIVE types (oid, depth) AS (
        SELECT $1::oid, 0
        UNION ALL SELECT typbasetype, depth + 1 FROM types JOIN pg_type USING (oid)
        WHERE typtype = 'd'
    ) SELECT oid FROM types ORDER BY depth DESC LIMIT 1
"""
_FIRST_USER_OID = 10_000


class RowReader:
    """For cells of one list of columns, each given by its name and its type's oid."""

    def __init__(
        self,
        connection: Connection,
        capture: Capture,
        table: CapturedTable,
        columns: Sequence[tuple[str, int]],
    ) -> None:
        self.all_names = [name for name, _ in columns]
        self._names = capture.columns or self.all_names
        self._table = table
        self._lacking = [name for name in (*table.key, *self._names) if name not in self.all_names]
        places = {name: place for place, name in enumerate(self.all_names)}
        self._key_places = [places[name] for name in table.key if name in places]
        loader_of = Transformer(connection).get_loader
        self._loaders = [
            (place, loader_of(_base_type(connection, columns[place][1]), pq.Format.TEXT).load)
            for place in (places[name] for name in self._names if name in places)
        ]

    def key_of(self, cells: Cells) -> Key:
        return tuple(cells[place] or b"" for place in self._key_places)

    def row_of(self, cells: Cells, kind: RowKind) -> Row | BadRecord:
        if self._lacking:
            raise InvalidJobError(
                f"a logged row of {self._table.spelling} has no column {self._lacking[0]!r}. If it "
                "was dropped or renamed, take it out of the source's columns"
            )
        values = []
        for place, load in self._loaders:
            cell = cells[place]
            try:
                values.append(None if cell is None else load(cell))
            except (psycopg.DataError, ValueError, OverflowError) as error:
                key = b", ".join(self.key_of(cells)).decode()
                reason = f"the row of {self._table.spelling} with the key ({key}): {error}"
                return BadRecord(reason, column=self.all_names[place], raw=cell)
        return make_row(values, self._names, kind)


def _base_type(connection: Connection, oid: int) -> int:
    """A query's result names the type beneath a domain, and the log names the domain."""
    if oid < _FIRST_USER_OID:
        return oid
    [(base,)] = connection.execute(_BASE_TYPE, [oid]).fetchall()
    return int(base)
