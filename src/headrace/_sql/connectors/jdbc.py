"""The connector `jdbc`, for Postgres. No driver is needed."""

import re
from collections.abc import Iterator, Sequence
from contextlib import closing
from typing import Any

from headrace._engine.core.extras import import_extra
from headrace._engine.core.option_values import duration, whole
from headrace._sql.connectors.base import RECORD, Changes, Connector, Lookup, Reader, Writer, item
from headrace._sql.connectors.options import Options
from headrace._sql.connectors.simple import as_row
from headrace._sql.errors import SqlError, unsupported
from headrace._sql.expressions import Expr
from headrace._sql.external import from_python, to_python
from headrace._sql.functions.casts import row_from
from headrace._sql.operators.calls import Finder
from headrace._sql.tables import Table
from headrace._sql.types import SqlType
from headrace.datastream import StreamExecutionEnvironment
from headrace.datastream.connectors.base import Source
from headrace.datastream.connectors.postgres import PostgresSink

_PAGE_ROWS = 2000
_WITHOUT_EFFECT = (
    *("driver", "connection.max-retry-timeout", "scan.fetch-size", "scan.auto-commit"),
    *("sink.buffer-flush.max-rows", "sink.buffer-flush.interval", "sink.max-retries"),
    *("lookup.max-retries", "lookup.cache", "lookup.cache.caching-missing-key"),
    *("lookup.partial-cache.cache-missing-key", "lookup.partial-cache.caching-missing-key"),
)


def _names_in(text: str) -> list[str]:
    """Flink adds no quotes to a name, so Postgres reads it in small letters unless it has some."""
    parts = re.findall(r'"((?:[^"]|"")+)"|([^.]+)', text)
    return [quoted.replace('""', '"') or bare.lower() for quoted, bare in parts]


class Jdbc(Connector):
    def __init__(self, table: Table, options: Options) -> None:
        super().__init__(table, options)
        self._url = options.required("url")
        if not self._url.startswith("jdbc:postgresql:"):
            raise unsupported(
                "a database other than Postgres",
                options.place("url"),
                "The URL must start with jdbc:postgresql:.",
            )
        import_extra("psycopg", "postgres", "The connector 'jdbc'")
        self._path = _names_in(options.required("table-name"))
        if len(self._path) not in (1, 2):
            raise SqlError("'table-name' needs the name of a table, with or without its schema.")
        self._user, self._password = options.text("username"), options.text("password")
        self._names = [each.lower() for each in table.names]
        rows = [
            options.get(f"lookup.{each}.max-rows", whole(-1)) for each in ("partial-cache", "cache")
        ]
        ages = "partial-cache.expire-after-write", "partial-cache.expire-after-access", "cache.ttl"
        times = [options.get(f"lookup.{each}", duration(1)) for each in ages]
        self._cache = max([0, *filter(None, rows)]), min(filter(None, times), default=10_000)
        options.without_effect(*_WITHOUT_EFFECT)
        self.metadata_columns({})

    def _query(self) -> "_Query":
        from headrace.datastream.connectors._postgres.addresses import connection_parameters

        columns = [
            (self._names[each], self.table.fields[each].type) for each in self.table.physical
        ]
        return _Query(
            connection_parameters(self._url, self._user, self._password), self._path, columns
        )

    def _columns(self) -> dict[int, Expr]:
        table = self.table
        return {
            column: from_python(
                item(RECORD, position), table.fields[column].type, table.label(column)
            )
            for position, column in enumerate(table.physical)
        }

    def _positions(self, columns: Sequence[int]) -> list[int]:
        return [self.table.physical.index(each) for each in columns]

    def reader(self, env: StreamExecutionEnvironment) -> Reader:
        source = self.stream_from(
            env, _TableSource(self._query(), self._positions(self.table.primary_key))
        )
        return Reader(source, self._columns(), source)

    def lookup(self, key: Sequence[int]) -> Lookup:
        if not key:
            raise SqlError("A look-up must compare one of the table's own columns with =.")
        return Lookup(
            _KeyFinder(self._query(), self._positions(key)), self._columns(), *self._cache
        )

    def accepted_changes(self) -> Changes:
        return Changes.UPSERTS if self.table.primary_key else Changes.INSERTS

    def writer(self, columns: Sequence[Expr], kind: Expr, given: Sequence[int]) -> Writer:
        values = [to_python(self.by_column(columns)[each]) for each in given]
        key = [self._names[each] for each in self.table.primary_key]
        sink = PostgresSink(
            self._url,
            self._path[-1],
            [self._names[each] for each in given],
            upsert_key=key or None,
            schema=self._path[0] if self._path[1:] else None,
            user=self._user,
            password=self._password,
        )
        return Writer(as_row(values, None, kind) if key else row_from(values), sink)


class _Query:
    """Names reach the server as quoted identifiers, and values as parameters."""

    def __init__(
        self,
        parameters: dict[str, str],
        path: Sequence[str],
        columns: Sequence[tuple[str, SqlType]],
    ) -> None:
        self.parameters, self.path, self._columns = parameters, path, columns

    def column(self, position: int) -> str:
        name, type_ = self._columns[position]
        # A uuid, an enum or JSON is read as its text.
        return _quoted(name) + "::text" * type_.is_text

    def select(self) -> str:
        columns = ", ".join(map(self.column, range(len(self._columns))))
        return f"SELECT {columns} FROM {'.'.join(map(_quoted, self.path))}"

    def row(self, positions: Sequence[int]) -> str:
        return f"({', '.join(map(self.column, positions))})"


def _quoted(name: str) -> str:
    from psycopg.sql import Identifier

    return Identifier(name).as_string()


def _placeholders(first: int, count: int) -> str:
    return f"({', '.join(f'${first + each}' for each in range(count))})"


class _TableSource(Source):
    """Reads in order of the key, and resumes after the last key. Without a key it counts rows."""

    def __init__(self, query: _Query, key: Sequence[int]) -> None:
        self._query, self._key = query, key

    def get_location(self) -> str:
        return f"the Postgres table {'.'.join(self._query.path)}"

    def can_grow(self) -> bool:
        return False  # a new row may lie anywhere in the order

    def read(self, split: str, position: Any) -> Iterator[Any]:
        from headrace.datastream.connectors._postgres.session import Session

        query, key = self._query, self._key
        arguments: list[Any] = []
        if key:
            after = f" WHERE {query.row(key)} > {_placeholders(1, len(key))}" if position else ""
            text, arguments = (
                f"{query.select()}{after} ORDER BY {query.row(key)[1:-1]}",
                position or [],
            )
        else:
            text = f"SELECT * FROM ({query.select()}) AS t ORDER BY (t.*)::text OFFSET $1"
            arguments = [position or 0]
        with closing(Session(query.parameters, retries=3)) as session:
            declare = f"DECLARE rows NO SCROLL CURSOR WITH HOLD FOR {text}"
            session.run(f"read {self.get_location()}", lambda db: db.execute(declare, arguments))
            fetch = f"FETCH {_PAGE_ROWS} FROM rows"
            while rows := session.connect().execute(fetch).fetchall():
                position = [rows[-1][each] for each in key] if key else (position or 0) + len(rows)
                yield rows, position


class _KeyFinder(Finder):
    def __init__(self, query: _Query, key: Sequence[int]) -> None:
        self._query, self._key = query, key
        self._session: Any = None

    def find(self, keys: Sequence[tuple[Any, ...]]) -> Iterator[Any]:
        from headrace.datastream.connectors._postgres.session import Session

        if keys:
            query, width = self._query, len(self._key)
            self._session = self._session or Session(query.parameters, retries=0)
            choices = ", ".join(_placeholders(1 + each * width, width) for each in range(len(keys)))
            text = f"{query.select()} WHERE {query.row(self._key)} IN ({choices})"
            values = [value for key in keys for value in key]
            yield from self._session.run(
                "look rows up", lambda db: db.execute(text, values).fetchall()
            )

    def close(self) -> None:
        if self._session:
            self._session.close()
