"""Scans and look-ups in a table of Postgres or MySQL.

Names reach the server as quoted identifiers, and values as parameters.
"""

from collections.abc import Iterator, Sequence
from contextlib import closing
from typing import Any

from headrace._sql.operators.calls import Finder
from headrace._sql.types import SqlType
from headrace.datastream.connectors._database.session import DatabaseSession
from headrace.datastream.connectors.base import Source

_PAGE_ROWS = 2000


class Query:
    """A SELECT of a table's columns, in one server's dialect."""

    server: str

    def __init__(
        self,
        parameters: dict[str, Any],
        path: Sequence[str],
        columns: Sequence[tuple[str, SqlType]],
    ) -> None:
        self.parameters, self.path, self.columns = parameters, path, columns

    def session(self, retries: int) -> DatabaseSession[Any]:
        raise NotImplementedError

    def quoted(self, name: str) -> str:
        raise NotImplementedError

    def column(self, position: int) -> str:
        raise NotImplementedError

    def placeholder(self, number: int) -> str:
        raise NotImplementedError

    def in_any_fixed_order(self) -> str:
        """All rows but as many as the one parameter says."""
        raise NotImplementedError

    def pages(self, session: DatabaseSession[Any], text: str, values: list[Any]) -> Iterator[Any]:
        raise NotImplementedError

    def select(self) -> str:
        columns = self.listed(range(len(self.columns)))
        return f"SELECT {columns} FROM {'.'.join(map(self.quoted, self.path))}"

    def listed(self, positions: Sequence[int]) -> str:
        return ", ".join(map(self.column, positions))

    def placeholders(self, first: int, count: int) -> str:
        return f"({', '.join(map(self.placeholder, range(first, first + count)))})"


class PostgresQuery(Query):
    server = "Postgres"

    def session(self, retries: int) -> DatabaseSession[Any]:
        from headrace.datastream.connectors._postgres.session import Session

        return Session(self.parameters, retries)

    def quoted(self, name: str) -> str:
        from psycopg.sql import Identifier

        return Identifier(name).as_string()

    def column(self, position: int) -> str:
        name, type_ = self.columns[position]
        return self.quoted(name) + "::text" * type_.is_text  # a uuid, an enum or JSON too

    def placeholder(self, number: int) -> str:
        return f"${number}"

    def in_any_fixed_order(self) -> str:
        return f"SELECT * FROM ({self.select()}) AS t ORDER BY (t.*)::text OFFSET $1"

    def pages(self, session: DatabaseSession[Any], text: str, values: list[Any]) -> Iterator[Any]:
        declare = f"DECLARE rows NO SCROLL CURSOR WITH HOLD FOR {text}"
        session.run(f"read the table {self.path[-1]!r}", lambda db: db.execute(declare, values))
        while rows := session.connect().execute(f"FETCH {_PAGE_ROWS} FROM rows").fetchall():
            yield rows


class MySqlQuery(Query):
    server = "MySQL"

    def session(self, retries: int) -> DatabaseSession[Any]:
        from headrace.datastream.connectors._mysql.session import Session

        return Session(self.parameters, retries)

    def quoted(self, name: str) -> str:
        from headrace.datastream.connectors._mysql.session import quoted

        return quoted(name).replace("%", "%%")

    def column(self, position: int) -> str:
        name, type_ = self.columns[position]
        # The driver would give a TIME as a timedelta.
        return f"CAST({self.quoted(name)} AS CHAR)" if type_.name == "TIME" else self.quoted(name)

    def placeholder(self, number: int) -> str:
        return "%s"

    def in_any_fixed_order(self) -> str:
        parts = ", ".join(f"QUOTE({self.column(each)})" for each in range(len(self.columns)))
        return f"{self.select()} ORDER BY MD5(CONCAT({parts})) LIMIT %s, {2**63}"

    def pages(self, session: DatabaseSession[Any], text: str, values: list[Any]) -> Iterator[Any]:
        from pymysql.cursors import SSCursor  # type: ignore[import-untyped,unused-ignore]

        def wait_for_slow_readers(connection: Any) -> None:
            connection.cursor().execute("SET SESSION net_write_timeout = 86400")
            connection.cursor().execute(f"{self.select()} LIMIT 0", ())

        session.run(f"read the table {self.path[-1]!r}", wait_for_slow_readers)
        cursor = session.connect().cursor(SSCursor)
        cursor.execute(text, values)
        while rows := cursor.fetchmany(_PAGE_ROWS):
            yield list(rows)


class TableSource(Source):
    """Reads in order of the key, and resumes after the last key. Without a key it counts rows."""

    def __init__(self, query: Query, key: Sequence[int]) -> None:
        self._query, self._key = query, key

    def get_location(self) -> str:
        return f"the {self._query.server} table {'.'.join(self._query.path)}"

    def can_grow(self) -> bool:
        return False  # a new row may lie anywhere in the order

    def read(self, split: str, position: Any) -> Iterator[Any]:
        query, key = self._query, self._key
        text, values = query.in_any_fixed_order(), [position or 0]
        if key:
            after = f" WHERE ({query.listed(key)}) > {query.placeholders(1, len(key))}"
            text = f"{query.select()}{after if position else ''} ORDER BY {query.listed(key)}"
            values = position or []
        with closing(query.session(retries=3)) as session:
            for rows in query.pages(session, text, values):
                position = [rows[-1][each] for each in key] if key else (position or 0) + len(rows)
                yield rows, position


class KeyFinder(Finder):
    def __init__(self, query: Query, key: Sequence[int]) -> None:
        self._query, self._key = query, key
        self._session: Any = None

    def find(self, keys: Sequence[tuple[Any, ...]]) -> Iterator[Any]:
        query, width = self._query, len(self._key)
        choices = ", ".join(query.placeholders(1 + n * width, width) for n in range(len(keys)))
        text = f"{query.select()} WHERE ({query.listed(self._key)}) IN ({choices})"

        def fetch(connection: Any) -> Any:
            with connection.cursor() as cursor:
                cursor.execute(text, [value for key in keys for value in key])
                return cursor.fetchall()

        if keys:
            self._session = self._session or query.session(retries=0)
            yield from self._session.run("look rows up", fetch)

    def close(self) -> None:
        if self._session:
            self._session.close()
