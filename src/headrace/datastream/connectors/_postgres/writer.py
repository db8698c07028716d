"""The two phases of the exactly-once sink: rows become COPY text, and the text is published."""

from collections.abc import Sequence
from concurrent.futures import Future, wait
from functools import partial
from typing import Any, NamedTuple

from headrace._engine.core.errors import BadRecordError
from headrace._engine.core.log import count_of, log
from headrace._engine.core.sinks import SinkContext, SinkWriter
from headrace._engine.storage.remote import start_daemon
from headrace.datastream.connectors._pending import PendingOutput, Prepared, release, unpublished
from headrace.datastream.connectors._postgres import rows, tables
from headrace.datastream.connectors._postgres.copy_text import CopyText
from headrace.datastream.connectors._postgres.session import Connection, Session
from headrace.datastream.connectors._postgres.tables import Table

_RETRIES = 3
_LOOK_MS = 200
"""How soon a quiet job hears that a commit has failed."""


class Destination(NamedTuple):
    parameters: dict[str, str]
    schema: str | None
    table: str
    columns: list[str] | None
    key: list[str]
    rejects: str | None


def check(destination: Destination) -> None:
    """Find now what would otherwise stop a commit, when the rows are already in a checkpoint."""

    def look(connection: Connection) -> None:
        table = Table(connection, destination.schema, destination.table)
        table.check_columns(destination.columns or list(table.columns), destination.key)
        tables.create_if_missing(connection, table.schema, tables.MARKERS, tables.MARKER_COLUMNS)
        if rejects := destination.rejects:
            tables.create_if_missing(connection, table.schema, rejects, tables.REJECT_COLUMNS)
        with connection.transaction(force_rollback=True):
            columns = destination.columns or destination.key or list(table.columns)[-1:]
            table.write(connection, columns, destination.key, b"")

    session = Session(destination.parameters, retries=0)
    try:
        session.run(f"write to the table {destination.table!r}", look)
    finally:
        session.close()


class PostgresWriter(SinkWriter):
    """Records flow while the server takes a commit, since that lasts as long as making them.

    The next snapshot no longer holds those rows, so it waits for the commit.
    """

    def __init__(self, destination: Destination, context: SinkContext) -> None:
        self._destination = destination
        self._pending = PendingOutput(context)
        self._session = Session(destination.parameters, _RETRIES)
        self._columns: list[str] = []
        self._json_columns: list[int] = []
        self._record_class: type | None = None
        self._values_of: rows.Values | None = None
        # With a table for rejects, no row can stop a commit.
        self._needs_trial = destination.rejects is None
        self._commit: Future[None] | None = None
        self._has_next_snapshot = False
        try:
            self._session.run(f"write to the table {destination.table!r}", self._open)
        except BaseException:
            self._session.close()
            raise

    def _open(self, connection: Connection) -> None:
        self._table = Table(connection, self._destination.schema, self._destination.table)
        tables.add_marker(connection, self._table.schema, self._pending.writer_id)
        self._text = CopyText(connection)

    def write(self, record: Any, timestamp: int | None) -> None:
        if type(record) is not self._record_class:
            self._adapt_to(record)
        values = self._values_of(record) if self._values_of else record
        if len(values) != len(self._columns):
            raise BadRecordError(
                f"the record has {len(values)} values, but the sink writes {self._columns}"
            )
        if self._json_columns:
            try:
                values = rows.with_json(values, self._json_columns)
            except (TypeError, ValueError) as error:
                raise BadRecordError(f"Postgres cannot take the record: {error}") from None
        self._text.add(values)

    def _adapt_to(self, record: Any) -> None:
        chosen = self._destination.columns
        if not self._columns:
            self._columns = chosen or rows.columns_for(record, self._table)
            self._table.check_columns(self._columns, self._destination.key)
            types = [self._table.columns[name].type for name in self._columns]
            self._text.set_columns(types)
            self._json_columns = [n for n, kind in enumerate(types) if kind in ("json", "jsonb")]
        self._values_of = rows.values_getter(record, self._columns, may_leave_out=bool(chosen))
        self._record_class = type(record)

    def get_flush_interval(self) -> int:
        return _LOOK_MS

    def flush(self) -> None:
        if self._commit and self._commit.done():
            self._finish_commit()
        if not (data := self._text.take()):
            return
        if self._needs_trial:
            purpose = f"write to the table {self._table.name!r}"
            self._session.run(purpose, partial(self._try_types, data))
            self._needs_trial = False
        self._pending.add(data)

    def _try_types(self, data: bytes, connection: Connection) -> None:
        """Values in the wrong order or of the wrong type are a mistake that new code can mend."""
        may_try = "SELECT 1 WHERE has_database_privilege(current_database(), 'TEMPORARY')"
        if connection.execute(may_try).fetchone():
            with connection.transaction(force_rollback=True):
                self._table.copy_to_scratch(connection, self._columns, data)

    def prepare_commit(self, checkpoint_id: int, is_last: bool) -> list[Prepared]:
        self._finish_commit()
        self.flush()
        self._has_next_snapshot = not is_last
        table = self._table
        return self._pending.prepare(
            (table.schema, table.name, self._columns, self._destination.key)
        )

    def commit(self, prepared: Prepared) -> None:
        self._finish_commit()
        # Restored rows go in before any other subtask's new ones, and a trial needs the connection.
        if not self._has_next_snapshot or self._needs_trial:
            self._publish(prepared)
            return
        outcome = self._commit = Future[None]()

        def publish() -> None:
            try:
                self._publish(prepared)
                outcome.set_result(None)
            except Exception as error:
                outcome.set_exception(error)

        start_daemon("headrace-postgres", publish)

    def _finish_commit(self) -> None:
        if self._commit:
            self._commit.result()
            self._commit = None

    def _publish(self, prepared: Prepared) -> None:
        schema, name, columns, key = prepared["target"]

        def publish(connection: Connection) -> None:
            marker = tables.lock_marker(connection, schema, prepared["writer"])
            table, published = None, 0
            where = f"the table {schema}.{tables.MARKERS}"
            for published, data in unpublished(prepared, marker, where):  # noqa: B007
                table = table or Table(connection, schema, name)
                self._write(connection, table, columns, key, data)
            if published:
                tables.set_marker(connection, schema, prepared["writer"], published)

        try:
            self._session.run(f"write to the table {name!r}", publish)
        except BadRecordError as error:
            raise BadRecordError(
                f"{error}\nNone of these rows was written, and the checkpoint keeps them. Change "
                "the table so that it takes them, or give the sink a rejects_table."
            ) from None
        release(prepared)

    def _write(
        self,
        connection: Connection,
        table: Table,
        columns: Sequence[str],
        key: Sequence[str],
        data: bytes,
    ) -> None:
        table.check_columns(columns, key)
        if rejects := self._destination.rejects:
            connection.execute("SET CONSTRAINTS ALL IMMEDIATE")
            if count := table.write_or_reject(connection, columns, key, data, rejects):
                log.warning(
                    "%r refused %s, kept in %r", table.name, count_of(count, "row"), rejects
                )
        else:
            table.write(connection, columns, key, data)

    def close(self) -> None:
        if self._commit:
            wait([self._commit])  # if it fails, a restore repeats it
        self._pending.close()
        self._session.close()
