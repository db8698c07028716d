"""The writers of `MySqlSink`, and of `JdbcSink` with a MySQL URL."""

from collections.abc import Callable, Iterable
from functools import partial
from typing import Any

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
from headrace.datastream.connectors._mysql import markers
from headrace.datastream.connectors._mysql.bindings import (
    Bindings,
    StatementBindings,
    TableBindings,
)
from headrace.datastream.connectors._mysql.session import Connection, Session, quoted, run
from headrace.datastream.connectors._mysql.statements import (
    PlainInsert,
    Target,
    pieces_of,
    run_actions,
    set_up_rejects,
)
from headrace.datastream.connectors._pending import Prepared

# An AUTO_INCREMENT column would otherwise put its next number in place of a 0.
_ZERO_IS_A_VALUE = "SET sql_mode = CONCAT(@@sql_mode, ',NO_AUTO_VALUE_ON_ZERO')"


def _write_chunks(
    rejects: str | None, connection: Connection, target: Any, chunks: Iterable[bytes]
) -> None:
    for chunk in chunks:
        run_actions(connection, Target(*target), rejects, [*actions_in(chunk)])


class MySqlWriter(CommittingWriter):
    _rows: Bindings
    _markers = markers

    def __init__(
        self,
        sink: Sink,
        context: SinkContext,
        session: Session,
        rejects: str | None,
        bindings_for: Callable[[Connection], Bindings],
    ) -> None:
        self._bindings_for = bindings_for
        super().__init__(sink, context, session, "write the sink's rows", rejects)

    def _open(self, connection: Connection) -> str:
        self._rows = self._bindings_for(connection)
        self._database = str(run(connection, "SELECT database()")[0][0])
        return self._database

    def _target(self) -> tuple[Any, ...]:
        return self._database, self._rows.sql, self._rows.delete_sql

    def _write_chunks(self, connection: Connection, target: Any, chunks: Iterable[bytes]) -> None:
        if isinstance(self._rows, TableBindings):  # a user's own statement keeps its meaning
            run(connection, _ZERO_IS_A_VALUE)
        _write_chunks(self._rejects, connection, target, chunks)


def place_of(parameters: dict[str, Any], table: str, overwrites: bool) -> OutputPlace:
    def look(connection: Connection) -> OutputPlace:
        is_empty = not run(connection, f"SELECT 1 FROM {quoted(table)} LIMIT 1")
        return OutputPlace(f"the table {table} in {_database(parameters)}", is_empty, overwrites)

    return Session(parameters, retries=0).run_once("look up the sink's table", look)


def _database(parameters: dict[str, Any]) -> str:
    return "the MySQL database {database} at {host}:{port}".format_map(parameters)


# `JdbcSink` finds the names below in the module of either kind of server.


def count_placeholders(sql: str) -> int:
    return len(pieces_of(sql)) - 1


def check(statement: Statement, needs_markers: bool) -> None:
    def look(connection: Connection) -> None:
        table = StatementBindings(connection, statement).table
        run(connection, "PREPARE headrace FROM %s", [statement.sql])
        if statement.rejects:
            set_up_rejects(connection, statement.rejects)
        if needs_markers:
            if table:
                table.require_transactions()
            markers.set_up_markers(connection)

    Session(statement.parameters, retries=0).run_once(PURPOSE, look)


def output_place(statement: Statement) -> OutputPlace:
    if insert := PlainInsert.of(statement.sql):
        return place_of(
            statement.parameters, insert.table, "replace" in insert.head.lower().split()
        )
    sql = " ".join(statement.sql.split())
    return OutputPlace(f"the statement {sql!r} in {_database(statement.parameters)}")


class CommittingStatementWriter(MySqlWriter):
    def __init__(self, sink: Sink, statement: Statement, context: SinkContext) -> None:
        session = Session(statement.parameters, statement.retries)
        bindings_for = partial(StatementBindings, statement=statement)
        super().__init__(sink, context, session, statement.rejects, bindings_for)


class BatchWriter(BatchingWriter):
    _rows: Bindings

    def __init__(self, statement: Statement, batch_size: int, interval_ms: int) -> None:
        session = Session(statement.parameters, statement.retries)
        super().__init__(session, statement.rejects, batch_size, interval_ms)
        self._rows = session.run(PURPOSE, partial(StatementBindings, statement=statement))

    def _run_batch(self, connection: Connection, actions: list[Action]) -> None:
        target = Target("", self._rows.sql, self._rows.delete_sql)
        run_actions(connection, target, self._rejects, actions)

    def commit(self, prepared: Prepared) -> None:
        """For rows from a checkpoint that was taken while the sink wrote exactly once."""
        publish(self._session, markers, PURPOSE, prepared, partial(_write_chunks, self._rejects))
