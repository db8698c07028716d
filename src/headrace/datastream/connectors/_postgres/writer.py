"""The writer of `PostgresSink`: records become COPY's text, which a commit writes to the table."""

import json
from collections.abc import Iterable, Sequence
from functools import partial
from typing import Any, NamedTuple

from headrace._engine.core.columns import Column, Encoding
from headrace._engine.core.sinks import Sink, SinkContext
from headrace.datastream.connectors._database.committing import CommittingWriter
from headrace.datastream.connectors._postgres import markers
from headrace.datastream.connectors._postgres.copy_text import CopyText
from headrace.datastream.connectors._postgres.markers import set_up_markers
from headrace.datastream.connectors._postgres.rejects import (
    Reject,
    keep_rejects,
    set_up_rejects,
    write_what_fits,
)
from headrace.datastream.connectors._postgres.session import Connection, Session
from headrace.datastream.connectors._postgres.tables import (
    REJECT,
    PostgresTable,
    TableWriter,
    has_mark,
    qualified,
)

_RETRIES = 3


class Destination(NamedTuple):
    parameters: dict[str, str]
    schema: str | None
    table: str
    columns: list[str] | None
    key: list[str]
    rejects: str | None

    @property
    def purpose(self) -> str:
        return f"write to the table {self.table!r}"

    def look_up(self, connection: Connection) -> PostgresTable:
        return PostgresTable(connection, qualified(connection, self.schema, self.table))


def check(destination: Destination) -> None:
    """Find now what would otherwise stop a commit, when the rows are already in a checkpoint."""

    def look(connection: Connection) -> None:
        table, key = destination.look_up(connection), destination.key
        columns = destination.columns or list(table.columns)
        table.check_columns(columns, key)
        set_up_markers(connection, table.schema)
        if destination.rejects:
            set_up_rejects(connection, table.schema, destination.rejects)
        with connection.transaction(force_rollback=True):
            # Until the first record has come, it is not known which columns are written.
            tried = destination.columns or key or columns[-1:]
            TableWriter(connection, table, tried, key).write(b"")

    Session(destination.parameters, retries=0).run_once(destination.purpose, look)


class PostgresWriter(CommittingWriter):
    _rows: CopyText
    _markers = markers

    def __init__(self, sink: Sink, destination: Destination, context: SinkContext) -> None:
        self._destination = destination
        # With a table for rejects, no row can stop a commit.
        self._needs_trial = destination.rejects is None
        session = Session(destination.parameters, _RETRIES)
        super().__init__(sink, context, session, destination.purpose, destination.rejects)

    def _open(self, connection: Connection) -> str:
        destination = self._destination
        table = self._table = destination.look_up(connection)
        types = {name: table.type_of(connection, name) for name in table.columns}
        self._rows = CopyText(table, types, destination.columns, destination.key)
        return table.schema

    def get_encoding(self) -> Encoding | None:
        return self._rows.encoding()

    def write_columns(self, columns: Sequence[Column]) -> None:
        self._rows.add_lines(columns[0].data)

    def _target(self) -> tuple[Any, ...]:
        return self._table.schema, self._table.name, self._rows.columns, self._destination.key

    def _stage(self, data: bytes) -> None:
        if self._needs_trial:
            self._run_now(partial(self._try_types, data))
            self._needs_trial = False
        super()._stage(data)

    def _try_types(self, data: bytes, connection: Connection) -> None:
        """Values in the wrong order or of the wrong type are a mistake that new code can mend."""
        may_try = "SELECT 1 WHERE has_database_privilege(current_database(), 'TEMPORARY')"
        if connection.execute(may_try).fetchone():
            with connection.transaction(force_rollback=True):
                TableWriter(connection, self._table, self._rows.columns, []).try_types(data)

    def _write_chunks(self, connection: Connection, target: Any, chunks: Iterable[bytes]) -> None:
        schema, name, columns, key = target
        table, writer = PostgresTable(connection, qualified(connection, schema, name)), None
        for data in chunks:
            rejects, data = _without_rejects(data)
            if data:
                table.check_columns(columns, key)
                writer = writer or TableWriter(connection, table, columns, key)
                rejects += self._write_rows(connection, writer, data)
            keep_rejects(connection, schema, self._rejects, name, rejects)

    def _write_rows(self, connection: Connection, writer: TableWriter, data: bytes) -> list[Reject]:
        if self._rejects is None:
            writer.vacuum()
            writer.write(data)
            return []
        refused = write_what_fits(
            connection,
            data.splitlines(keepends=True),
            lambda lines: writer.write(b"".join(lines)),
            try_statement=lambda: writer.write(b""),
            before_each=writer.vacuum,
        )
        return [(line[:-1].decode(), reason) for line, reason in refused]


def _without_rejects(data: bytes) -> tuple[list[Reject], bytes]:
    if not has_mark(data, REJECT):
        return [], data
    lines = data.splitlines(keepends=True)
    rejects = [json.loads(line.removeprefix(REJECT)) for line in lines if line.startswith(REJECT)]
    return rejects, b"".join(line for line in lines if not line.startswith(REJECT))
