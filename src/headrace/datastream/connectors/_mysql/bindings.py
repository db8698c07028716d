"""From records to the values of a statement's placeholders."""

from collections.abc import Sequence
from operator import call
from typing import Any

from headrace._engine.core.errors import BadRecordError
from headrace._engine.core.row import Row, RowKind
from headrace.datastream.connectors._database import rows
from headrace.datastream.connectors._database.changes import RETRACTIONS
from headrace.datastream.connectors._database.statement_batches import (
    Actions,
    Statement,
    statement_values,
)
from headrace.datastream.connectors._mysql.session import Connection
from headrace.datastream.connectors._mysql.statements import PlainInsert, delete_sql, insert_sql
from headrace.datastream.connectors._mysql.tables import MySqlTable
from headrace.datastream.connectors._mysql.values import Fit, column_fitter, free_fitter


class Bindings(Actions):
    sql = delete_sql = ""
    _fitters: list[Fit]
    _how_to_delete: str
    _nullable_key: Sequence[int] = ()
    """Places of an upsert key. To its index no two NULLs are equal, so the old row is deleted."""

    def _delete_by(self, table: str, key: list[str], columns: list[str]) -> None:
        self._key_places = [columns.index(name) for name in key]
        self.delete_sql = delete_sql(table, key)

    def _bind(self, kind: RowKind, values: Sequence[Any]) -> None:
        if kind not in RETRACTIONS:
            fitted = list(map(call, self._fitters, values))
            if self._nullable_key and any(fitted[place] is None for place in self._nullable_key):
                self._add_change(RowKind.DELETE, fitted)
            self._add_change(kind, fitted)
            return
        if not self.delete_sql:
            raise BadRecordError(
                f"a Row of the kind {kind.name} deletes by key, so {self._how_to_delete}"
            )
        key = {place: self._fitters[place](values[place]) for place in self._key_places}
        self._add_change(kind, [key.get(place) for place in range(len(values))])


class TableBindings(Bindings):
    """For `MySqlSink`. The first record chooses the columns, unless they are named."""

    _how_to_delete = "the sink needs an upsert_key"

    def __init__(self, table: MySqlTable, columns: list[str] | None, key: list[str]) -> None:
        super().__init__()
        self._table, self._named, self._key = table, columns, key
        self._class: type | None = None

    def _choose(self, columns: list[str]) -> None:
        table = self._table
        table.check_columns(columns, self._key)
        self._columns, self.sql = columns, insert_sql(table.name, columns, self._key)
        self._fitters = [column_fitter(name, table.columns[name]) for name in columns]
        if self._key:
            self._delete_by(table.name, self._key, columns)
            nullable = (name for name in self._key if table.columns[name].takes_null)
            self._nullable_key = [*map(columns.index, nullable)]

    def add(self, record: Any) -> None:
        if type(record) is not self._class:
            if not self.sql:
                self._choose(self._named or rows.columns_for(record, self._table))
            self._values_of = rows.values_getter(record, self._columns, self._named is not None)
            self._class = type(record)
        values = self._values_of(record) if self._values_of else record
        if len(values) != len(self._columns):
            raise BadRecordError(f"the columns {self._columns} do not fit {rows.shown(record)}")
        self._bind(record._row_kind if type(record) is Row else RowKind.INSERT, values)


class StatementBindings(Bindings):
    """For `JdbcSink`. In a plain INSERT or REPLACE, each column's type says what fits."""

    _how_to_delete = (
        "the statement must be a REPLACE, or an INSERT with ON DUPLICATE KEY UPDATE, that has a "
        "plain ? for each column of the primary key"
    )

    def __init__(self, connection: Connection, statement: Statement) -> None:
        super().__init__()
        self.sql, self._row_type = statement.sql, statement.row_type
        self._deletes = statement.sql.lstrip().lower().startswith("delete")
        self._fitters = [free_fitter() for _ in statement.row_type.get_field_types()]
        self.table: MySqlTable | None = None
        if insert := PlainInsert.of(statement.sql):
            table = self.table = MySqlTable(connection, insert.table)
            spelt = {name.lower(): name for name in table.columns}
            columns = [spelt.get(name.lower(), name) for name in insert.columns or table.columns]
            table.check_columns(columns, [])
            if insert.columns or len(columns) == len(self._fitters):
                self._fitters[: len(columns)] = (
                    column_fitter(n, table.columns[n]) for n in columns
                )
            key = table.unique_keys.get("PRIMARY", [])
            overwrites = (
                "duplicate" in insert.tail.lower() or "replace" in insert.head.lower().split()
            )
            if overwrites and key and set(key) <= set(columns):
                self._delete_by(table.name, key, columns)

    def add(self, record: Any) -> None:
        values, kind = statement_values(record, self._row_type)
        self._bind(RowKind.INSERT if self._deletes else kind, values)
