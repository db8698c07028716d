"""Connecting to MySQL or MariaDB, and telling their errors apart."""

import ssl
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any

import pymysql

from headrace.datastream.connectors._database.session import DatabaseSession

Connection = Any

# Without strict mode, the server would cut a value that is too long. Times are sent in UTC.
_SET_UP = """
    SET time_zone = '+00:00', sql_mode = CONCAT_WS(',', NULLIF(@@sql_mode, ''), 'STRICT_ALL_TABLES')
"""
# Too many connections, shutdowns, lock waits, deadlocks, a full disk and a read-only standby.
_PASSING = {1021, 1040, 1053, 1114, 1180, 1205, 1213, 1290, 1317, 1792, 1836, 1927, 4031}
_CLIENT_ERRORS = range(2000, 3000)
# Keys, NULLs, ranges, spellings, constraints, and the errors that triggers raise.
_ABOUT_A_ROW = {1048, 1062, 1264, 1265, 1292, 1364, 1365, 1366, 1406, 1451, 1452, 1644, 1690}
_ABOUT_A_ROW |= {3140, 3819, 4025}


class Session(DatabaseSession[Connection]):
    server = "MySQL"
    error_class = pymysql.Error

    def _new_connection(self) -> Connection:
        given = dict(self._parameters)
        mode, authority = given.pop("tls"), given.pop("authority")
        if mode == "DISABLED":
            given["ssl_disabled"] = True
        elif mode != "PREFERRED":
            given["ssl"] = context = ssl.create_default_context(cafile=authority)
            context.check_hostname = mode == "VERIFY_IDENTITY"
            context.verify_mode = ssl.CERT_NONE if mode == "REQUIRED" else ssl.CERT_REQUIRED
        connection = pymysql.connect(**given, charset="utf8mb4", connect_timeout=10)
        run(connection, _SET_UP)
        return connection

    @contextmanager
    def _transaction(self, connection: Connection) -> Iterator[None]:
        try:
            yield
        except BaseException:
            with suppress(pymysql.Error):
                connection.rollback()
            raise
        connection.commit()

    def _may_pass(self, error: Any) -> bool:
        code = _code_of(error)
        return (
            code in _PASSING or code in _CLIENT_ERRORS or isinstance(error, pymysql.InterfaceError)
        )

    def _is_about_a_row(self, error: Any) -> bool:
        return is_about_a_row(error)

    def _explain(self, error: Any) -> str:
        return explain(error)

    def close(self) -> None:
        with suppress(pymysql.Error):  # it is closed already
            super().close()


def run(connection: Connection, statement: str, values: Sequence[Any] | None = None) -> Any:
    """Run a statement, and return its rows. A `%` means nothing in one without values."""
    with connection.cursor() as cursor:
        cursor.execute(statement, values)
        return cursor.fetchall()


def quoted(name: str) -> str:
    return f"`{name.replace('`', '``')}`"


def _code_of(error: Exception) -> Any:
    return error.args[0] if error.args else None


def is_about_a_row(error: Exception) -> bool:
    return _code_of(error) in _ABOUT_A_ROW


def explain(error: Exception) -> str:
    return " ".join(str(error.args[-1] if error.args else "").split())[:2000] or "no connection"
