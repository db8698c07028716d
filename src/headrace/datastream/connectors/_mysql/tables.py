"""A table as the server describes it."""

from typing import NamedTuple

from headrace._engine.core.errors import InvalidJobError
from headrace.datastream.connectors._mysql.session import Connection, run

_HERE = "table_schema = database() AND table_name = %s"
_COLUMNS = f"""
    SELECT column_name, data_type, column_type, is_nullable = 'YES' OR extra LIKE '%%auto_inc%%',
        column_default IS NOT NULL AND column_default <> 'NULL' OR extra LIKE '%%auto_inc%%',
        character_maximum_length, numeric_precision, coalesce(datetime_precision, numeric_scale)
    FROM information_schema.columns
    WHERE {_HERE} AND coalesce(generation_expression, '') = '' ORDER BY ordinal_position
"""
_ENGINE_WITHOUT_TRANSACTIONS = f"""
    SELECT engine FROM information_schema.tables JOIN information_schema.engines USING (engine)
    WHERE {_HERE} AND transactions <> 'YES'
"""
_UNIQUE_KEYS = f"""
    SELECT index_name, column_name, sub_part IS NOT NULL FROM information_schema.statistics
    WHERE {_HERE} AND non_unique = 0
"""


class MySqlColumn(NamedTuple):
    kind: str
    """Such as `int`, where `sql` is `int(10) unsigned`."""
    sql: str
    takes_null: bool
    has_default: bool
    length: int | None
    precision: int | None
    scale: int | None
    """The digits behind the point, of a number or of a second."""


class MySqlTable:
    def __init__(self, connection: Connection, name: str) -> None:
        self.name = name
        self.columns = {row[0]: MySqlColumn(*row[1:]) for row in run(connection, _COLUMNS, [name])}
        if not self.columns:
            raise InvalidJobError(f"the MySQL database has no table {name!r}")
        keys: dict[str, list[str]] = {}
        self._inexact: set[str] = set()
        """The indexes on a column's beginning, or on a computed value. Other values clash there."""
        for index, column, is_prefix in run(connection, _UNIQUE_KEYS, [name]):
            keys.setdefault(index, []).append(column)
            if is_prefix or column not in self.columns:
                self._inexact.add(index)
        self.unique_keys = keys
        self._weak_engines = run(connection, _ENGINE_WITHOUT_TRANSACTIONS, [name])

    def require_transactions(self) -> None:
        for (engine,) in self._weak_engines:
            raise InvalidJobError(
                f"the table {self.name!r} uses {engine}, which has no transactions, so a crash "
                "could write rows twice. Change its engine to InnoDB"
            )

    def check_columns(self, columns: list[str], key: list[str]) -> None:
        if unknown := [name for name in (*columns, *key) if name not in self.columns]:
            raise InvalidJobError(
                f"the table {self.name!r} has no column {unknown[0]!r} to write to. It has "
                f"{', '.join(self.columns)}"
            )
        if left_out := [name for name in key if name not in columns]:
            raise InvalidJobError(f"the upsert_key {left_out[0]!r} is not among the sink's columns")
        if not key:
            return
        exact = [
            set(each) for index, each in self.unique_keys.items() if index not in self._inexact
        ]
        if set(key) not in exact:
            raise InvalidJobError(
                f"the table {self.name!r} has no unique index on the whole values of {key}"
            )
        for index, others in self.unique_keys.items():
            is_apart = set(others) <= self.columns.keys() - columns
            if not (is_apart or (index not in self._inexact and set(key) <= set(others))):
                raise InvalidJobError(
                    f"the table {self.name!r} also has the unique index {index!r}, and MySQL would "
                    "overwrite another row that clashes there. Drop that index, or write your own "
                    "statement with JdbcSink"
                )
