"""A table, and the statements that write to it. Names are quoted, and rows travel by COPY."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple
from zlib import crc32

from psycopg.sql import SQL, Composable, Identifier

from headrace._engine.core.errors import InvalidJobError
from headrace.datastream.connectors._postgres.column_types import ColumnType, column_type
from headrace.datastream.connectors._postgres.session import Connection

DELETE, REJECT = b"\\D", b"\\R"
"""The marks that may start a line of COPY's text."""

_ORDER, _DELETES = "headrace order", "headrace deletes"
_MAX_DEAD_BYTES = 1 << 18
_COLUMNS = """
    SELECT nspname, relname, attname, format_type(atttypid, atttypmod), atttypid, atttypmod,
           typtype = 'd', attnotnull, atthasdef OR attidentity <> '' OR typdefault IS NOT NULL,
           attgenerated <> ''
    FROM pg_attribute JOIN pg_class c ON c.oid = attrelid JOIN pg_type t ON t.oid = atttypid
         JOIN pg_namespace n ON n.oid = relnamespace
    WHERE attrelid = to_regclass($1) AND attnum > 0 AND NOT attisdropped
    ORDER BY attnum
"""

# One statement may touch a row only once, so each key's last row alone is written.
_LAST = """(
    SELECT * FROM (SELECT DISTINCT ON ({key}) * FROM {scratch} ORDER BY {key}, {order} DESC) last
    WHERE NOT {deletes}
) new"""
_INSERT = (
    f"INSERT INTO {{table}} ({{columns}}) OVERRIDING SYSTEM VALUE SELECT {{columns}} FROM {_LAST}"
)
_UPSERT = f"{_INSERT} WHERE {{chosen}} ON CONFLICT ({{key}}) DO {{action}}"
_UPDATE = f"UPDATE {{table}} old SET {{updates}} FROM {_LAST} WHERE {{chosen}} AND {{same}}"
_INSERT_NEW = (
    f"{_INSERT} WHERE {{chosen}} AND NOT EXISTS (SELECT FROM {{table}} old WHERE {{same}})"
)
_DELETE = "DELETE FROM {table} old USING {scratch} new WHERE new.{deletes} AND {chosen} AND {same}"


class Column(NamedTuple):
    type: str
    type_id: int
    modifier: int
    is_domain: bool
    is_not_null: bool
    has_default: bool


def has_mark(rows: bytes, mark: bytes) -> bool:
    return b"\\" in rows and (rows.startswith(mark) or b"\n" + mark in rows)


def qualified(connection: Connection, schema: str | None, name: str) -> str:
    return Identifier(*filter(None, [schema, name])).as_string(connection)


class PostgresTable:
    """A table as the server describes it. `spelling` is its name in SQL."""

    def __init__(self, connection: Connection, spelling: str) -> None:
        rows = connection.execute(_COLUMNS, [spelling]).fetchall()
        if not rows:
            has_dot = "." in spelling.replace('"."', "")
            hint = "Pass a schema as schema=" if has_dot else "Names are case-sensitive"
            raise InvalidJobError(
                f"the Postgres database {connection.info.dbname!r} has no table {spelling}. {hint}"
            )
        self.schema: str = rows[0][0]
        self.name: str = rows[0][1]
        self.columns = {row[2]: Column(*row[3:-1]) for row in rows if not row[-1]}
        """Those that can be written, so not the generated ones."""
        self.all_names: list[str] = [row[2] for row in rows]
        self._sql = Identifier(self.schema, self.name)

    def type_of(self, connection: Connection, name: str) -> ColumnType:
        return column_type(connection, self.columns[name].type_id, self.columns[name].modifier)

    def check_columns(self, columns: Sequence[str], key: Sequence[str]) -> None:
        if unknown := [name for name in (*columns, *key) if name not in self.columns]:
            raise InvalidJobError(
                f"the table {self.name!r} has no column {unknown[0]!r} to write to. "
                f"It has {list(self.columns)}"
            )
        for name, column in self.columns.items():
            is_needed = name in key or (column.is_not_null and not column.has_default)
            if is_needed and name not in columns:
                raise InvalidJobError(
                    f"the column {name!r} of {self.name!r} needs a value, but the sink writes "
                    f"only {list(columns)}"
                )


class TableWriter:
    """Writes lines of COPY's text within one transaction: appends them, or with a key upserts."""

    def __init__(
        self,
        connection: Connection,
        table: PostgresTable,
        columns: Sequence[str],
        key: Sequence[str],
    ) -> None:
        self._connection, self._table, self._columns, self._key = connection, table, columns, key
        self._dead_bytes = 0
        if key:
            self._create_scratch()

    def _create_scratch(self) -> None:
        """A temporary table with the same types. A delete has NULLs, which a domain may forbid."""
        table, definitions = self._table, []
        for name in self._columns:
            column = table.columns[name]
            kind = table.type_of(self._connection, name).sql if column.is_domain else column.type
            definitions.append(f"{Identifier(name).as_string(self._connection)} {kind}")
        listed = ", ".join(definitions)
        self._scratch = Identifier("pg_temp", f"{table.name[:12]}_{crc32(listed.encode()):08x}")
        self._run(
            "CREATE TEMPORARY TABLE IF NOT EXISTS {scratch} ({order} bigint GENERATED ALWAYS AS "
            "IDENTITY, {deletes} boolean DEFAULT false, {listed}) ON COMMIT DELETE ROWS",
            listed=SQL(listed),
        )

    def try_types(self, rows: bytes) -> None:
        """Have the server read the rows, and write them nowhere. Call it within a rollback."""
        self._create_scratch()
        self._copy_to_scratch(rows)

    def vacuum(self) -> None:
        """Until the transaction ends, each scan of the scratch table passes its deleted rows."""
        if self._dead_bytes > _MAX_DEAD_BYTES:
            self._run("TRUNCATE {scratch}")
            self._dead_bytes = 0

    def write(self, rows: bytes) -> None:
        if not self._key:
            self._copy(self._table._sql, self._columns, rows)
            return
        self._dead_bytes += len(rows)
        has_deletes = self._copy_to_scratch(rows)
        nullable = [name for name in self._key if not self._table.columns[name].is_not_null]
        nullable = nullable if b"\\N" in rows else []
        patterns = self._null_patterns(nullable)
        if any(patterns):
            # No unique index keeps two subtasks from inserting the same key with a NULL.
            name = qualified(self._connection, self._table.schema, self._table.name)
            self._connection.execute("SELECT pg_advisory_xact_lock($1)", [crc32(name.encode())])
        for nulls in patterns:
            self._apply(nullable, nulls, has_deletes)
        self._run("DELETE FROM {scratch}")

    def _copy_to_scratch(self, rows: bytes) -> bool:
        """Returns whether any row deletes."""
        if not has_mark(rows, DELETE):
            self._copy(self._scratch, self._columns, rows)
            return False
        flagged = [
            b"t\t" + line.removeprefix(DELETE) if line.startswith(DELETE) else b"f\t" + line
            for line in rows.splitlines(keepends=True)
        ]
        self._copy(self._scratch, [_DELETES, *self._columns], b"".join(flagged))
        return True

    def _null_patterns(self, nullable: list[str]) -> list[list[str]]:
        """Each set of key columns that are NULL together in some row."""
        if not nullable:
            return [[]]
        tests = _each("{0} IS NULL", nullable, ", ")
        rows = self._run("SELECT DISTINCT {tests} FROM {scratch}", tests=tests)
        return [[name for name, null in zip(nullable, row, strict=True) if null] for row in rows]

    def _apply(self, nullable: list[str], nulls: list[str], has_deletes: bool) -> None:
        """Write the rows whose keys are NULL in just these columns.

        `ON CONFLICT` takes no two NULLs for equal, and `IS NOT DISTINCT FROM` can use no index.
        """
        present = [name for name in nullable if name not in nulls]
        equal = [name for name in self._key if name not in nulls]
        others = [name for name in self._columns if name not in self._key]
        where = {
            "chosen": _all(("new.{0} IS NULL", nulls), ("NOT new.{0} IS NULL", present)),
            "same": _all(("old.{0} IS NULL", nulls), ("old.{0} = new.{0}", equal)),
        }
        if has_deletes:
            self._run(_DELETE, **where)
        if not nulls:
            updates = _each("{0} = excluded.{0}", others, ", ")
            action = SQL("UPDATE SET {}").format(updates) if others else SQL("NOTHING")
            self._run(_UPSERT, action=action, **where)
            return
        if others:
            self._run(_UPDATE, updates=_each("{0} = new.{0}", others, ", "), **where)
        self._run(_INSERT_NEW, **where)

    def _run(self, template: str, **parts: Composable) -> list[tuple[object, ...]]:
        statement = SQL(template).format(
            table=self._table._sql,
            scratch=self._scratch,
            columns=_each("{0}", self._columns, ", "),
            key=_each("{0}", self._key, ", "),
            order=Identifier(_ORDER),
            deletes=Identifier(_DELETES),
            **parts,
        )
        cursor = self._connection.execute(statement)
        return cursor.fetchall() if cursor.description else []

    def _copy(self, table: Identifier, columns: Sequence[str], rows: bytes) -> None:
        statement = SQL("COPY {} ({}) FROM STDIN").format(table, _each("{0}", columns, ", "))
        with self._connection.cursor().copy(statement) as copy:
            copy.write(memoryview(rows))


def _each(template: str, names: Iterable[str], separator: str) -> Composable:
    return SQL(separator).join(SQL(template).format(Identifier(name)) for name in names)


def _all(*tests: tuple[str, list[str]]) -> Composable:
    parts = [_each(template, names, " AND ") for template, names in tests if names]
    return SQL(" AND ").join(parts) if parts else SQL("true")
