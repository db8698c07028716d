"""The writers of `JdbcSink`: one commits with checkpoints, and the other sends batches at once."""

import time
from collections.abc import Iterable
from functools import partial
from typing import Any, NamedTuple

import psycopg

from headrace._engine.core.errors import InvalidJobError
from headrace._engine.core.sinks import Sink, SinkContext
from headrace._engine.core.typeinfo import RowTypeInfo, TupleTypeInfo
from headrace.datastream.connectors._pending import Prepared
from headrace.datastream.connectors._postgres.committing import CommittingWriter, RowWriter, publish
from headrace.datastream.connectors._postgres.markers import set_up_markers
from headrace.datastream.connectors._postgres.rejects import set_up_rejects
from headrace.datastream.connectors._postgres.session import Connection, Session, explain
from headrace.datastream.connectors._postgres.statements import (
    Bindings,
    Target,
    actions_in,
    run_actions,
)

_PURPOSE = "run the sink's statement"
_AT_LEAST_ONCE = ".set_delivery_guarantee(DeliveryGuarantee.AT_LEAST_ONCE)"


class Statement(NamedTuple):
    parameters: dict[str, str]
    sql: str
    row_type: RowTypeInfo | TupleTypeInfo
    retries: int
    rejects: str | None


def check(statement: Statement, needs_markers: bool) -> None:
    def look(connection: Connection) -> None:
        if statement.rejects:
            set_up_rejects(connection, _own_schema(connection), statement.rejects)
        try:
            if needs_markers:
                set_up_markers(connection, _own_schema(connection))
        except (InvalidJobError, psycopg.Error) as error:
            why = explain(error) if isinstance(error, psycopg.Error) else error
            raise InvalidJobError(
                f"JdbcSink cannot write exactly once: {why}.\nTo write at least once instead, add "
                f"this after JdbcSink.sink(...):\n    {_AT_LEAST_ONCE}"
            ) from None

    Session(statement.parameters, retries=0).run_once("connect to Postgres", look)


def _own_schema(connection: Connection) -> str:
    [(schema,)] = connection.execute("SELECT current_schema()").fetchall()
    if schema is None:
        raise InvalidJobError("no schema of the search path exists, for the sink's own tables")
    return str(schema)


def _write_chunks(
    rejects: str | None, connection: Connection, target: Any, chunks: Iterable[bytes]
) -> None:
    for chunk in chunks:
        run_actions(connection, Target(*target), rejects, [*actions_in(chunk)])


class CommittingStatementWriter(CommittingWriter):
    _rows: Bindings

    def __init__(self, sink: Sink, statement: Statement, context: SinkContext) -> None:
        self._statement = statement
        session = Session(statement.parameters, statement.retries)
        super().__init__(sink, context, session, _PURPOSE, statement.rejects)

    def _open(self, connection: Connection) -> str:
        self._rows = Bindings(self._statement.sql, self._statement.row_type, self._run_now)
        self._schema = _own_schema(connection)
        return self._schema

    def _target(self) -> tuple[Any, ...]:
        return self._schema, self._statement.sql, self._rows.delete_sql

    def _write_chunks(self, connection: Connection, target: Any, chunks: Iterable[bytes]) -> None:
        _write_chunks(self._rejects, connection, target, chunks)


class BatchWriter(RowWriter):
    """Writes at least once: a restore sends the rows since the checkpoint again."""

    _rows: Bindings

    def __init__(self, statement: Statement, batch_size: int, interval_ms: int) -> None:
        super().__init__(Session(statement.parameters, statement.retries), statement.rejects)
        self._sql = statement.sql
        self._rows = Bindings(self._sql, statement.row_type, partial(self._session.run, _PURPOSE))
        self._batch_size = batch_size
        self._interval_ms = interval_ms
        self._emptied_at = time.monotonic()

    def get_flush_interval(self) -> int | None:
        return self._interval_ms and max(self._interval_ms // 2, 1)

    def flush(self) -> None:
        while len(self._rows.waiting) >= self._batch_size:
            self._send_batch()
        if 0 < self._interval_ms / 2000 <= time.monotonic() - self._emptied_at:
            self._send_all()

    def prepare_commit(self, checkpoint_id: int, is_last: bool) -> tuple[()]:
        self._send_all()
        return ()

    def _send_all(self) -> None:
        self._rows.end_update()
        while self._rows.waiting:
            self._send_batch()
        self._emptied_at = time.monotonic()

    def _send_batch(self) -> None:
        self._session.run(_PURPOSE, self._run_batch)
        del self._rows.waiting[: self._batch_size]

    def _run_batch(self, connection: Connection) -> None:
        schema = _own_schema(connection) if self._rejects else ""
        target = Target(schema, self._sql, self._rows.delete_sql)
        run_actions(connection, target, self._rejects, self._rows.waiting[: self._batch_size])

    def commit(self, prepared: Prepared) -> None:
        """For rows from a checkpoint that was taken while the sink wrote exactly once."""
        publish(self._session, _PURPOSE, prepared, partial(_write_chunks, self._rejects))
