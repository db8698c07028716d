"""The table in which each writer's marker says how much of its output is published."""

from zlib import crc32

import psycopg
from psycopg.sql import SQL, Identifier

from headrace._engine.core.errors import InvalidJobError
from headrace.datastream.connectors._database.committing import MARKERS
from headrace.datastream.connectors._postgres.session import Connection, explain

_COLUMNS = "writer text PRIMARY KEY, chunks bigint NOT NULL, at timestamptz DEFAULT now()"
_LIMITS_ON_SILENCE = {
    "idle_in_transaction_session_timeout": "60s",
    "tcp_keepalives_idle": "30",
    "tcp_keepalives_interval": "10",
    "tcp_keepalives_count": "3",
}
"""Without them, a worker that vanishes or freezes in a commit keeps its marker locked for hours."""


def create_if_missing(connection: Connection, schema: str, name: str, columns: str) -> None:
    """Even IF NOT EXISTS needs the right to create, and fails when two sessions race."""
    table = Identifier(schema, name).as_string(connection)
    if connection.execute("SELECT 1 WHERE to_regclass($1) IS NOT NULL", [table]).fetchone():
        return
    create = f"CREATE TABLE IF NOT EXISTS {table} ({columns})"
    connection.execute("SELECT pg_advisory_xact_lock($1)", [crc32(table.encode())])
    try:
        connection.execute(create)
    except psycopg.errors.InsufficientPrivilege as error:
        raise InvalidJobError(
            f"the sink needs the table {table}, but: {explain(error)}. Have the schema's owner "
            f"run: {create}; and grant SELECT, INSERT and UPDATE on it"
        ) from None


def set_up_markers(connection: Connection, schema: str) -> None:
    """Create the table, and try each right that a commit needs."""
    create_if_missing(connection, schema, MARKERS, _COLUMNS)
    with connection.transaction(force_rollback=True):
        add_marker(connection, schema, "")
        lock_marker(connection, schema, "")


def add_marker(connection: Connection, schema: str, writer: str) -> None:
    insert = SQL("INSERT INTO {} (writer, chunks) VALUES ($1, 0) ON CONFLICT DO NOTHING")
    _make_durable(connection)
    connection.execute(insert.format(Identifier(schema, MARKERS)), [writer])


def lock_marker(connection: Connection, schema: str, writer: str) -> int | None:
    """A rival that commits the same output waits here, and then sees that it is done."""
    connection.execute(
        "SELECT set_config(name, value, true) "
        "FROM unnest($1::text[], $2::text[]) AS limits (name, value)",
        [[*_LIMITS_ON_SILENCE], [*_LIMITS_ON_SILENCE.values()]],
    )
    select = SQL("SELECT chunks FROM {} WHERE writer = $1 FOR UPDATE")
    row = connection.execute(select.format(Identifier(schema, MARKERS)), [writer]).fetchone()
    return None if row is None else int(row[0])


def set_marker(connection: Connection, schema: str, writer: str, chunks: int) -> None:
    update = SQL("UPDATE {} SET chunks = $2, at = now() WHERE writer = $1")
    _make_durable(connection)
    connection.execute(update.format(Identifier(schema, MARKERS)), [writer, chunks])


def _make_durable(connection: Connection) -> None:
    """Output is forgotten once it is committed, so the commit must survive a crash."""
    connection.execute(
        "SELECT set_config('synchronous_commit', 'on', true) "
        "WHERE current_setting('synchronous_commit') = 'off'"
    )
