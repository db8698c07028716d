"""The writers of `JdbcSink`: one commits with checkpoints, and the other sends batches at once."""

from collections.abc import Iterable
from functools import partial
from typing import Any

import psycopg

from headrace._engine.core.errors import InvalidJobError
from headrace._engine.core.reruns import OutputPlace
from headrace._engine.core.sinks import Sink, SinkContext
from headrace.datastream.connectors._database.committing import CommittingWriter, publish
from headrace.datastream.connectors._database.statement_batches import (
    PURPOSE,
    Action,
    BatchingWriter,
    Statement,
    actions_in,
)
from headrace.datastream.connectors._pending import Prepared
from headrace.datastream.connectors._postgres import markers
from headrace.datastream.connectors._postgres.destinations import of_statement
from headrace.datastream.connectors._postgres.markers import set_up_markers
from headrace.datastream.connectors._postgres.placeholders import number_placeholders
from headrace.datastream.connectors._postgres.rejects import set_up_rejects
from headrace.datastream.connectors._postgres.session import Connection, Session, explain
from headrace.datastream.connectors._postgres.statements import (
    Bindings,
    Target,
    run_actions,
)

_AT_LEAST_ONCE = ".set_delivery_guarantee(DeliveryGuarantee.AT_LEAST_ONCE)"


def count_placeholders(sql: str) -> int:
    return number_placeholders(sql)[1]


def output_place(statement: Statement) -> OutputPlace:
    return of_statement(statement.parameters, statement.sql)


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
    _markers = markers

    def __init__(self, sink: Sink, statement: Statement, context: SinkContext) -> None:
        self._statement = statement
        session = Session(statement.parameters, statement.retries)
        super().__init__(sink, context, session, PURPOSE, statement.rejects)

    def _open(self, connection: Connection) -> str:
        self._rows = Bindings(self._statement.sql, self._statement.row_type, self._run_now)
        self._schema = _own_schema(connection)
        return self._schema

    def _target(self) -> tuple[Any, ...]:
        return self._schema, self._statement.sql, self._rows.delete_sql

    def _write_chunks(self, connection: Connection, target: Any, chunks: Iterable[bytes]) -> None:
        _write_chunks(self._rejects, connection, target, chunks)


class BatchWriter(BatchingWriter):
    _rows: Bindings

    def __init__(self, statement: Statement, batch_size: int, interval_ms: int) -> None:
        session = Session(statement.parameters, statement.retries)
        super().__init__(session, statement.rejects, batch_size, interval_ms)
        self._sql = statement.sql
        self._rows = Bindings(self._sql, statement.row_type, partial(session.run, PURPOSE))

    def _run_batch(self, connection: Connection, actions: list[Action]) -> None:
        schema = _own_schema(connection) if self._rejects else ""
        target = Target(schema, self._sql, self._rows.delete_sql)
        run_actions(connection, target, self._rejects, actions)

    def commit(self, prepared: Prepared) -> None:
        """For rows from a checkpoint that was taken while the sink wrote exactly once."""
        publish(self._session, markers, PURPOSE, prepared, partial(_write_chunks, self._rejects))
