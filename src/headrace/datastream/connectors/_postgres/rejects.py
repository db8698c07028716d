"""Sets aside the rows that the server refuses, so that the others can be committed."""

from collections.abc import Callable, Sequence
from typing import TypeVar

import psycopg
from psycopg.sql import SQL, Composed, Identifier

from headrace._engine.core.errors import BadRecordError
from headrace._engine.core.log import count_of, log
from headrace.datastream.connectors._database.rejects import refused_among
from headrace.datastream.connectors._postgres.markers import create_if_missing
from headrace.datastream.connectors._postgres.session import Connection, explain, is_passing

T = TypeVar("T")
Reject = Sequence[str]
"""The row as text, and the reason."""

_COLUMNS = "target text, data text, reason text, at timestamptz DEFAULT now()"


def _insert(schema: str, name: str) -> Composed:
    return SQL("INSERT INTO {} (target, data, reason) VALUES ($1, $2, $3)").format(
        Identifier(schema, name)
    )


def set_up_rejects(connection: Connection, schema: str, name: str) -> None:
    """Create the table, and find now if it could not take a row."""
    create_if_missing(connection, schema, name, _COLUMNS)
    connection.execute(SQL("EXPLAIN {}").format(_insert(schema, name)), ["", "", ""])


def write_what_fits(
    connection: Connection,
    rows: list[T],
    write: Callable[[list[T]], None],
    try_statement: Callable[[], None],
    before_each: Callable[[], None] = lambda: None,
) -> list[tuple[T, str]]:
    """Write the rows that the server takes, and return the others with the reasons.

    A trigger or a type can refuse a row with any error at all. So every error counts, unless it
    is a passing one, or `try_statement`, which writes no row, raises too.
    """

    def attempt(part: list[T]) -> str | None:
        before_each()
        try:
            with connection.transaction():
                write(part)
        except psycopg.Error as error:
            if connection.closed or is_passing(error):
                raise
            if part is rows:
                try_statement()
            return explain(error)
        return None

    connection.execute("SET CONSTRAINTS ALL IMMEDIATE")
    return list(refused_among(rows, attempt))


def keep_rejects(
    connection: Connection, schema: str, name: str | None, target: str, rejects: list[Reject]
) -> None:
    if not rejects:
        return
    if name is None:  # the sink had a table for them when the checkpoint was taken
        raise BadRecordError(rejects[0][1])
    is_unicode = connection.info.parameter_status("server_encoding") == "UTF8"

    def storable(text: str) -> str:
        encoded = text.encode("utf-8" if is_unicode else "ascii", "backslashreplace")
        return encoded.decode().replace("\0", "\\x00")

    values = [(target, *map(storable, reject)) for reject in rejects]
    connection.cursor().executemany(_insert(schema, name), values)
    log.warning("%r refused %s, kept in %r", target, count_of(len(rejects), "row"), name)
