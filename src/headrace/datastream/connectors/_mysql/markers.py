"""The table in which each writer's marker says how much of its output is published."""

import pymysql

from headrace._engine.core.errors import InvalidJobError
from headrace.datastream.connectors._database.committing import MARKERS
from headrace.datastream.connectors._mysql.session import Connection, explain, quoted, run

_COLUMNS = """writer varbinary(255) PRIMARY KEY, chunks bigint NOT NULL,
    at timestamp DEFAULT current_timestamp ON UPDATE current_timestamp"""
_FIND = """
    SELECT 1 FROM information_schema.tables WHERE table_schema = database() AND table_name = %s
"""
_COMMAND_DENIED = 1142


def create_if_missing(connection: Connection, name: str, columns: str) -> None:
    """Even IF NOT EXISTS needs the right to create."""
    columns = " ".join(columns.split())
    create = f"CREATE TABLE IF NOT EXISTS {quoted(name)} ({columns}) ENGINE=InnoDB"
    try:
        if not run(connection, _FIND, [name]):
            run(connection, create)
    except pymysql.OperationalError as error:
        if error.args[0] != _COMMAND_DENIED:
            raise
        raise InvalidJobError(
            f"the sink needs the table {name}, but: {explain(error)}. Have the database's owner "
            f"run: {create}; and grant SELECT, INSERT and UPDATE on it"
        ) from None


def set_up_markers(connection: Connection) -> None:
    """Create the table, and try each right that a commit needs."""
    create_if_missing(connection, MARKERS, _COLUMNS)
    add_marker(connection, "", "")
    lock_marker(connection, "", "")
    connection.rollback()


def add_marker(connection: Connection, schema: str, writer: str) -> None:
    insert = f"INSERT INTO {MARKERS} (writer, chunks) VALUES (%s, 0)"
    run(connection, f"{insert} ON DUPLICATE KEY UPDATE chunks = chunks", [writer])


def lock_marker(connection: Connection, schema: str, writer: str) -> int | None:
    """A rival that commits the same output waits here, and then sees that it is done."""
    # Otherwise a worker that vanishes or freezes in a commit keeps its marker locked for hours.
    run(connection, "SET wait_timeout = 60")
    found = run(connection, f"SELECT chunks FROM {MARKERS} WHERE writer = %s FOR UPDATE", [writer])
    return int(found[0][0]) if found else None


def set_marker(connection: Connection, schema: str, writer: str, chunks: int) -> None:
    run(connection, f"UPDATE {MARKERS} SET chunks = %s WHERE writer = %s", [chunks, writer])
    run(connection, "SET wait_timeout = DEFAULT")
