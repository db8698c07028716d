"""The connector `jdbc`, for Postgres, MySQL and MariaDB. No driver is needed."""

import re
from collections.abc import Sequence
from typing import Any

from headrace._engine.core.option_values import duration, whole
from headrace._sql.connectors.base import RECORD, Changes, Connector, Lookup, Reader, Writer, item
from headrace._sql.connectors.databases import (
    KeyFinder,
    MySqlQuery,
    PostgresQuery,
    Query,
    TableSource,
)
from headrace._sql.connectors.options import Options
from headrace._sql.connectors.simple import as_row
from headrace._sql.errors import SqlError, unsupported
from headrace._sql.expressions import Expr
from headrace._sql.external import from_python, to_python
from headrace._sql.functions.casts import cast, row_from
from headrace._sql.tables import Table
from headrace._sql.types import STRING
from headrace.datastream import StreamExecutionEnvironment
from headrace.datastream.connectors._database.servers import is_mysql, parameters_for
from headrace.datastream.connectors.mysql import MySqlSink
from headrace.datastream.connectors.postgres import PostgresSink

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
        self._is_mysql = is_mysql(self._url)
        if not (self._is_mysql or self._url.startswith("jdbc:postgresql:")):
            advice = "The URL must start with jdbc:postgresql:, jdbc:mysql: or jdbc:mariadb:."
            raise unsupported("this kind of database", options.place("url"), advice)
        name = options.required("table-name")
        self._path = name.replace("`", "").split(".") if self._is_mysql else _names_in(name)
        if len(self._path) not in (1, 2):
            raise SqlError("'table-name' needs the name of a table, with or without its schema.")
        self._user, self._password = options.text("username"), options.text("password")
        self._parameters = parameters_for(
            "The connector 'jdbc'", self._url, self._user, self._password
        )
        self._names = [each if self._is_mysql else each.lower() for each in table.names]
        rows = [
            options.get(f"lookup.{each}.max-rows", whole(-1)) for each in ("partial-cache", "cache")
        ]
        ages = "partial-cache.expire-after-write", "partial-cache.expire-after-access", "cache.ttl"
        times = [options.get(f"lookup.{each}", duration(1)) for each in ages]
        self._cache = max([0, *filter(None, rows)]), min(filter(None, times), default=10_000)
        options.without_effect(*_WITHOUT_EFFECT)
        self.metadata_columns({})

    def _query(self) -> Query:
        columns = [(self._names[i], self.table.fields[i].type) for i in self.table.physical]
        return (MySqlQuery if self._is_mysql else PostgresQuery)(
            self._parameters, self._path, columns
        )

    def _columns(self) -> dict[int, Expr]:
        return {column: self._value(column, at) for at, column in enumerate(self.table.physical)}

    def _value(self, column: int, position: int) -> Expr:
        type_, label = self.table.fields[column].type, self.table.label(column)
        if self._is_mysql and type_.name == "TIME":
            text = from_python(item(RECORD, position), STRING.with_nullable(type_.nullable), label)
            return cast(text, type_)
        # MySQL gives an instant in UTC and without a zone, as headrace's own formats do.
        is_in_utc = self._is_mysql and type_.name == "TIMESTAMP_LTZ"
        return from_python(item(RECORD, position), type_, label, is_trusted=is_in_utc)

    def _positions(self, columns: Sequence[int]) -> list[int]:
        return [self.table.physical.index(each) for each in columns]

    def reader(self, env: StreamExecutionEnvironment) -> Reader:
        source = self.stream_from(
            env, TableSource(self._query(), self._positions(self.table.primary_key))
        )
        return Reader(source, self._columns(), source)

    def lookup(self, key: Sequence[int]) -> Lookup:
        if not key:
            raise SqlError("A look-up must compare one of the table's own columns with =.")
        return Lookup(KeyFinder(self._query(), self._positions(key)), self._columns(), *self._cache)

    def accepted_changes(self) -> Changes:
        return Changes.UPSERTS if self.table.primary_key else Changes.INSERTS

    def writer(self, columns: Sequence[Expr], kind: Expr, given: Sequence[int]) -> Writer:
        values = [to_python(self.by_column(columns)[each]) for each in given]
        key = [self._names[each] for each in self.table.primary_key]
        target = self._url, self._path[-1], [self._names[each] for each in given]
        settings: Any = {"upsert_key": key or None, "user": self._user, "password": self._password}
        schema = self._path[0] if self._path[1:] else None
        if self._is_mysql and schema not in (None, self._parameters.get("database")):
            raise SqlError("To be written, a MySQL table must be in the database of its 'url'.")
        sink = (
            MySqlSink(*target, **settings)
            if self._is_mysql
            else PostgresSink(*target, schema=schema, **settings)
        )
        return Writer(as_row(values, None, kind) if key else row_from(values), sink)
