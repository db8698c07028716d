"""A JDBC statement: binding records to it, and running it for each."""

from collections.abc import Callable
from datetime import UTC
from functools import partial
from itertools import groupby
from operator import itemgetter
from typing import Any, NamedTuple

import psycopg
from psycopg.adapt import PyFormat, Transformer
from psycopg.sql import Identifier
from psycopg.types.numeric import Int4, Int8

from headrace._engine.core.durations import Instant
from headrace._engine.core.errors import BadRecordError
from headrace._engine.core.rendering import java_format
from headrace._engine.core.row import RowKind
from headrace._engine.core.typeinfo import RowTypeInfo, TupleTypeInfo, TypeInformation, Types
from headrace.datastream.connectors._database.changes import RETRACTIONS
from headrace.datastream.connectors._database.rows import shown
from headrace.datastream.connectors._database.statement_batches import (
    DELETE,
    REJECT,
    RUN,
    Action,
    Actions,
    statement_values,
)
from headrace.datastream.connectors._postgres.column_types import ColumnType
from headrace.datastream.connectors._postgres.placeholders import number_placeholders, outline_of
from headrace.datastream.connectors._postgres.rejects import keep_rejects, write_what_fits
from headrace.datastream.connectors._postgres.scalars import checked_text
from headrace.datastream.connectors._postgres.session import Connection, is_passing
from headrace.datastream.connectors._postgres.tables import PostgresTable
from headrace.datastream.connectors._postgres.values import column_speller
from headrace.datastream.formats._exact import datetime_at, nanos_of

_EXPLAINABLE = "insert", "update", "delete", "merge", "select", "with"
# A missing table, column, schema, right or unique index, or wrong syntax.
_WRONG_STATEMENT = "42P01", "42703", "3F000", "42501", "42P10", "42601"
# psycopg would send a small number as a smallint, and `? * 1000` would overflow.
_WIDTHS: dict[TypeInformation, Callable[[int], int]] = {Types.INT(): Int4, Types.LONG(): Int8}


class Target(NamedTuple):
    """A checkpoint holds it as a plain tuple, so that restored rows keep their own statement."""

    schema: str
    """Of the markers and the rejects."""
    sql: str
    delete_sql: str


class Bindings(Actions):
    """Where a placeholder is a column's whole value, the column's type says what fits."""

    def __init__(
        self, sql: str, row_type: RowTypeInfo | TupleTypeInfo, run: Callable[[Any], None]
    ) -> None:
        """`run` gives its argument a connection. It is used once, when the first record comes."""
        super().__init__()
        self.delete_sql = ""
        self._sql, self._run = sql, run
        self._outline = outline_of(sql)
        self._types = row_type.get_field_types()
        self._row_type = row_type
        self._binders: list[Callable[[Any], Any]] | None = None

    def _look(self, connection: Connection) -> None:
        try_statement(connection, self._sql)
        binders = [_free_binder(kind) for kind in self._types]
        tables: dict[str, PostgresTable] = {}
        places: dict[str, int] = {}
        for place, (spelling, column) in self._outline.targets.items():
            table = tables[spelling] = tables.get(spelling) or PostgresTable(connection, spelling)
            name = (
                "".join(table.all_names[column : column + 1])
                if type(column) is int
                else str(column)
            )
            if name in table.columns:
                kind = table.type_of(connection, name)
                binders[place] = _column_binder(name, kind, self._types[place])
                places.setdefault(name, place)
        key = self._outline.conflict_key
        if self._outline.verb == "insert" and key and all(name in places for name in key):
            self._key_places = [places[name] for name in key]
            quoted = enumerate((Identifier(name).as_string(connection) for name in key), 1)
            tests = (f"({name} = ${n} OR {name} IS NULL AND ${n} IS NULL)" for n, name in quoted)
            self.delete_sql = f"DELETE FROM {next(iter(tables))} WHERE {' AND '.join(tests)}"
        self._binders = binders

    def add(self, record: Any) -> None:
        if self._binders is None:
            self._run(self._look)
        assert self._binders is not None
        values, kind = statement_values(record, self._row_type)
        kind = RowKind.INSERT if self._outline.verb == "delete" else kind
        if kind in RETRACTIONS:
            values = self._key_only(kind, values)
        bound = [bind(value) for bind, value in zip(self._binders, values, strict=True)]
        self._add_change(kind, bound)

    def _key_only(self, kind: RowKind, values: Any) -> list[Any]:
        if not self.delete_sql:
            raise BadRecordError(
                f"a Row of the kind {kind.name} deletes by key, so the statement must be an INSERT "
                "with ON CONFLICT (columns), and a plain ? for each of those. To run the statement "
                "for such a row as it is, set the row's kind to INSERT"
            )
        return [value if n in self._key_places else None for n, value in enumerate(values)]


def _column_binder(name: str, kind: ColumnType, declared: TypeInformation) -> Callable[[Any], Any]:
    spell = column_speller(name, kind, None)
    if declared != Types.FLOAT() or kind.kind != "numeric":
        return spell
    digits = java_format(declared)  # as a double, the FLOAT 0.1 is 0.10000000149
    return lambda value: spell(digits(value) if type(value) is float else value)


def _free_binder(declared: TypeInformation) -> Callable[[Any], Any]:
    """For a placeholder within an expression, which gets its type from the value."""
    widen = _WIDTHS.get(declared)
    dumper_for = Transformer().get_dumper

    def bind(value: Any) -> Any:
        try:
            if isinstance(value, str):
                return checked_text(value)
            if widen and type(value) is int:
                return widen(value)
            value = _without_instants(value)
            if value is not None:  # it must not fail later, when it is in a checkpoint
                dumper_for(value, PyFormat.AUTO).dump(value)
        except (ValueError, TypeError, ArithmeticError, psycopg.Error) as error:
            why = str(error).partition(" using placeholder")[0]
            raise BadRecordError(f"Postgres cannot take {shown(value)}: {why}") from None
        return value

    return bind


def _without_instants(value: Any) -> Any:
    if isinstance(value, list):
        return [*map(_without_instants, value)]
    return datetime_at(nanos_of(value)).replace(tzinfo=UTC) if isinstance(value, Instant) else value


def try_statement(connection: Connection, sql: str) -> None:
    """Raise if the statement is wrong whatever its values. It is planned, but not run."""
    if outline_of(sql).verb not in _EXPLAINABLE:
        return
    numbered, count = number_placeholders(sql)
    try:
        with connection.transaction():
            connection.execute(f"EXPLAIN {numbered}", [None] * count)
    except psycopg.Error as error:
        if error.sqlstate in _WRONG_STATEMENT or is_passing(error):
            raise


def run_actions(
    connection: Connection, target: Target, rejects: str | None, actions: list[Action]
) -> None:
    statements = {RUN: number_placeholders(target.sql)[0], DELETE: target.delete_sql}

    def run(some: list[Action]) -> None:
        for action, alike in groupby(some, itemgetter(0)):
            connection.cursor().executemany(statements[action], [values for _, values in alike])

    # The server converts between times with and without a zone in the session's zone.
    connection.execute("SET LOCAL TimeZone = 'UTC'")
    aside = [values for action, values in actions if action == REJECT]
    actions = [each for each in actions if each[0] != REJECT]
    if rejects is None:
        run(actions)
    else:
        probe = partial(try_statement, connection, target.sql)
        refused = write_what_fits(connection, actions, run, probe)
        aside += [(shown([*values], whole=True), reason) for (_, values), reason in refused]
    keep_rejects(connection, target.schema, rejects, target.sql, aside)
