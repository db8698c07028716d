"""Finds rows in a table of Postgres, MySQL or MariaDB, for `lookup_join`."""

from collections.abc import Mapping, Sequence
from functools import partial
from itertools import count
from typing import Any

from headrace._engine.core.arguments import shorten
from headrace._engine.core.batch_functions import LookupFunction
from headrace._engine.core.errors import BadRecordError, InvalidJobError
from headrace._engine.core.functions import RuntimeContext
from headrace._engine.core.row import Row, make_row
from headrace.datastream.connectors._database.names import checked_name, checked_names
from headrace.datastream.connectors._database.servers import is_mysql, parameters_for
from headrace.datastream.connectors._database.session import DatabaseSession

__all__ = ["DatabaseLookup"]

_PADDED_TEXT = 1042
"""The oid of Postgres's `char(n)`, whose values come back filled up with spaces."""


class DatabaseLookup(LookupFunction):
    """Gives each key the `Row` that has it in the `key` column, with one query for each batch.

    `url` is as for `PostgresSink` or `MySqlSink`. If `key` is a list of columns, each key is a
    tuple. A row has all of the table's columns, unless `columns` names some.
    """

    def __init__(
        self,
        url: str,
        table: str,
        key: str | Sequence[str],
        columns: Sequence[str] | None = None,
        *,
        schema: str | None = None,
        user: str | None = None,
        password: str | None = None,
    ) -> None:
        call = "DatabaseLookup"
        if not all(isinstance(each, str) for each in (url, user or "", password or "")):
            raise TypeError(f"{call}() needs strings for its url, user and password")
        self._is_mysql, self._parameters = is_mysql(url), parameters_for(call, url, user, password)
        self._table = [checked_name(call, each) for each in (schema, table) if each is not None]
        self._key, self._is_composite = checked_names(call, key), not isinstance(key, str)
        self._columns = None if columns is None else checked_names(call, columns)

    def open(self, runtime_context: RuntimeContext) -> None:
        self._idle: list[DatabaseSession[Any]] = []

    def lookup(self, keys: list[Any]) -> Mapping[Any, Row]:
        # A call that has timed out may still be using its session, so each call takes one.
        session = self._idle.pop() if self._idle else self._new_session()
        purpose = f"look up rows in the table {self._table[-1]!r}"
        found = session.run(purpose, partial(self._query, keys))
        self._idle.append(session)
        return found

    def close(self) -> None:
        while self._idle:
            self._idle.pop().close()

    def _new_session(self) -> DatabaseSession[Any]:
        if self._is_mysql:
            from headrace.datastream.connectors._mysql.session import Session as MySqlSession

            return MySqlSession(self._parameters, retries=0)
        from headrace.datastream.connectors._postgres.session import Session

        return Session(self._parameters, retries=0)

    def _quoted(self, names: Sequence[str], separator: str = ", ") -> str:
        if self._is_mysql:
            names = [name.replace("%", "%%") for name in names]
        mark = "`" if self._is_mysql else '"'
        return separator.join(mark + name.replace(mark, 2 * mark) + mark for name in names)

    def _query(self, keys: list[Any], connection: Any) -> dict[Any, Row]:
        width, numbers = len(self._key), count(1)
        tuples = keys if self._is_composite else [(key,) for key in keys]
        if misfits := [
            each for each in tuples if not isinstance(each, tuple) or len(each) != width
        ]:
            raise BadRecordError(
                f"a key for {self._key} must be a tuple, not {shorten(misfits[0])}"
            )
        marks = (
            ", ".join("%s" if self._is_mysql else f"${next(numbers)}" for _ in each)
            for each in tuples
        )
        key, table = self._quoted(self._key), self._quoted(self._table, ".")
        columns = self._quoted(self._columns) if self._columns else "t.*"
        sql = f"SELECT {key}, {columns} FROM {table} t WHERE ({key}) IN (({'), ('.join(marks)}))"
        values = [value for each in tuples for value in each]
        if self._is_mysql:  # PyMySQL cannot quote an unknown object safely
            from headrace.datastream.connectors._mysql.values import free_fitter

            values = [*map(free_fitter(), values)]
        with connection.cursor() as cursor:
            cursor.execute(sql, values)
            described, rows = cursor.description, cursor.fetchall()
        names = [each[0] for each in described[width:]]
        found = {
            row[:width] if self._is_composite else row[0]: make_row(list(row[width:]), names)
            for row in rows
        }
        if len(found) < len(rows):
            raise InvalidJobError(
                f"the table {self._table[-1]!r} has several rows for one value of {self._key}, but "
                "a look-up needs a unique key"
            )
        if any(each[1] == _PADDED_TEXT for each in described[:width]):
            bare = {_unpadded(key): row for key, row in found.items()}
            found |= {key: bare[short] for key in keys if (short := _unpadded(key)) in bare}
        return found


def _unpadded(key: Any) -> Any:
    if isinstance(key, tuple):
        return tuple(map(_unpadded, key))
    return key.rstrip(" ") if isinstance(key, str) else key
