"""Connecting to Postgres, and telling its errors apart."""

from contextlib import AbstractContextManager
from typing import Any

import psycopg
from psycopg.conninfo import make_conninfo

from headrace._engine.process.forks import keep_from_forks
from headrace.datastream.connectors._database.session import DatabaseSession

Connection = psycopg.Connection[tuple[Any, ...]]

# The classes of SQLSTATE for bad data, constraints, limits of size, and the errors of triggers.
_ABOUT_A_ROW = "22", "23", "44", "54", "P0"
# Those for connections, conflicts, resources, locks and shutdowns, and for damage on the disk.
# After a failover, the old primary may answer as a read-only standby.
_PASSING = "08", "40", "53", "55006", "55P03", "57", "58", "25006", "25P03", "XX001", "XX002"


class Session(DatabaseSession[Connection]):
    server = "Postgres"
    error_class = psycopg.Error

    def _new_connection(self) -> Connection:
        # A raw cursor gives `%` no meaning, and a pooler may not keep prepared statements.
        connection = psycopg.connect(
            make_conninfo("", **self._parameters),
            autocommit=True,
            cursor_factory=psycopg.RawCursor,
            prepare_threshold=None,
        )
        return keep_from_forks(connection)

    def _transaction(self, connection: Connection) -> AbstractContextManager[object]:
        return connection.transaction()

    def _may_pass(self, error: Any) -> bool:
        return self.connect().closed or is_passing(error)

    def _is_about_a_row(self, error: Any) -> bool:
        return bool((error.sqlstate or "").startswith(_ABOUT_A_ROW))

    def _explain(self, error: Any) -> str:
        return explain(error)


def is_passing(error: psycopg.Error) -> bool:
    """Whether the trouble is the server's or the network's, and not that of what was sent."""
    if error.sqlstate is None:
        return isinstance(error, psycopg.OperationalError)
    return error.sqlstate.startswith(_PASSING)


def explain(error: psycopg.Error) -> str:
    """The server's words, on one line."""
    report = error.diag
    parts = report.message_primary or str(error), report.message_detail, report.context
    return " ".join("; ".join(part.rstrip(".") for part in parts if part).split())[:2000]
