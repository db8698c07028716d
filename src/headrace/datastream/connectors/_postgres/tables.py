"""The statements that the exactly-once sink sends. Names are quoted, and rows travel by COPY."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple
from zlib import crc32

import psycopg
from psycopg.sql import SQL, Composable, Identifier

from headrace._engine.core.errors import InvalidJobError
from headrace.datastream.connectors._postgres.session import ROW_ERRORS, Connection, explain

MARKERS = "headrace_commits"
_LIMITS_ON_SILENCE = {
    "idle_in_transaction_session_timeout": "60s",
    "tcp_keepalives_idle": "30",
    "tcp_keepalives_interval": "10",
    "tcp_keepalives_count": "3",
}
"""Without them, a worker that vanishes or freezes in a commit keeps its marker locked for hours."""
MARKER_COLUMNS = "writer text PRIMARY KEY, chunks bigint NOT NULL, at timestamptz DEFAULT now()"
REJECT_COLUMNS = "target text, data text, reason text, at timestamptz DEFAULT now()"

_ORDER = Identifier("headrace order")
_COLUMNS = """
    SELECT nspname, attname, format_type(atttypid, atttypmod), attnotnull,
           atthasdef OR attidentity <> '' OR typdefault IS NOT NULL
    FROM pg_attribute JOIN pg_class c ON c.oid = attrelid JOIN pg_type t ON t.oid = atttypid
         JOIN pg_namespace n ON n.oid = relnamespace
    WHERE attrelid = to_regclass($1) AND attnum > 0 AND NOT attisdropped AND attgenerated = ''
    ORDER BY attnum
"""


class Column(NamedTuple):
    type: str
    is_not_null: bool
    has_default: bool


class Table:
    """A table as the server describes it."""

    def __init__(self, connection: Connection, schema: str | None, name: str) -> None:
        wanted = Identifier(*filter(None, [schema, name])).as_string(connection)
        rows = connection.execute(_COLUMNS, [wanted]).fetchall()
        if not rows:
            hint = "Pass a schema as schema=" if "." in name else "Names are case-sensitive"
            raise InvalidJobError(
                f"the Postgres database {connection.info.dbname!r} has no table {wanted}. {hint}"
            )
        self.schema: str = rows[0][0]
        self.name = name
        self.columns = {row[1]: Column(*row[2:]) for row in rows}
        self._sql = Identifier(self.schema, name)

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

    def write(
        self, connection: Connection, columns: Sequence[str], key: Sequence[str], rows: bytes
    ) -> None:
        """Append `rows`, which are in COPY's text format, or with a key upsert them."""
        if not key:
            _copy(connection, self._sql, columns, rows)
            return
        scratch = self.copy_to_scratch(connection, columns, rows)
        updates = [SQL("{0} = excluded.{0}").format(Identifier(c)) for c in columns if c not in key]
        action = SQL("UPDATE SET {}").format(SQL(", ").join(updates)) if updates else SQL("NOTHING")
        # One statement may touch a row only once, so each key's last row alone goes in.
        upsert = SQL("""
            WITH batch AS (DELETE FROM {scratch} RETURNING *)
            INSERT INTO {table} ({columns}) OVERRIDING SYSTEM VALUE
            SELECT DISTINCT ON ({key}) {columns} FROM batch ORDER BY {key}, {order} DESC
            ON CONFLICT ({key}) DO {action}
        """)
        names = {"columns": _names(columns), "key": _names(key), "order": _ORDER}
        connection.execute(upsert.format(scratch=scratch, table=self._sql, action=action, **names))

    def write_or_reject(
        self,
        connection: Connection,
        columns: Sequence[str],
        key: Sequence[str],
        rows: bytes,
        rejects: str,
    ) -> int:
        """As `write`, but halve the rows until those that are refused stand alone. Counts those."""
        try:
            with connection.transaction():
                self.write(connection, columns, key, rows)
        except ROW_ERRORS as error:
            cut = (rows.rfind(b"\n", 0, len(rows) // 2) + 1) or (rows.find(b"\n") + 1)
            if cut < len(rows):
                return sum(
                    self.write_or_reject(connection, columns, key, half, rejects)
                    for half in (rows[:cut], rows[cut:])
                )
            insert = SQL("INSERT INTO {} (target, data, reason) VALUES ($1, $2, $3)")
            values = self.name, rows[:-1].decode(), explain(error)
            connection.execute(insert.format(Identifier(self.schema, rejects)), values)
            return 1
        return 0

    def copy_to_scratch(
        self, connection: Connection, columns: Sequence[str], rows: bytes
    ) -> Identifier:
        """Put `rows` into a temporary table with the same types, which the commit empties."""
        typed = [(name, self.columns[name].type) for name in columns]
        scratch = Identifier("pg_temp", f"{self.name[:12]}_{crc32(repr(typed).encode()):08x}")
        definitions = [SQL("{} {}").format(Identifier(name), SQL(kind)) for name, kind in typed]
        create = SQL(
            "CREATE TEMPORARY TABLE IF NOT EXISTS {} ({} bigint GENERATED ALWAYS AS IDENTITY, {}) "
            "ON COMMIT DELETE ROWS"
        )
        connection.execute(create.format(scratch, _ORDER, SQL(", ").join(definitions)))
        _copy(connection, scratch, columns, rows)
        return scratch


def _names(names: Iterable[str]) -> Composable:
    return SQL(", ").join(map(Identifier, names))


def _copy(connection: Connection, table: Identifier, columns: Sequence[str], rows: bytes) -> None:
    statement = SQL("COPY {} ({}) FROM STDIN").format(table, _names(columns))
    with connection.cursor().copy(statement) as copy:
        copy.write(memoryview(rows))


def create_if_missing(connection: Connection, schema: str, name: str, columns: str) -> None:
    """Even IF NOT EXISTS needs the right to create, and fails when two sessions race."""
    table = Identifier(schema, name).as_string(connection)
    if connection.execute("SELECT 1 WHERE to_regclass($1) IS NOT NULL", [table]).fetchone():
        return
    create = f"CREATE TABLE IF NOT EXISTS {table} ({columns})"
    connection.execute("SELECT pg_advisory_xact_lock($1)", [crc32(table.encode())])
    try:
        connection.execute(create)
    except psycopg.errors.InsufficientPrivilege as error:
        raise InvalidJobError(
            f"the sink needs the table {table}, but: {explain(error)}. Have the schema's owner "
            f"run: {create}; and grant SELECT, INSERT and UPDATE on it"
        ) from None


def add_marker(connection: Connection, schema: str, writer: str) -> None:
    insert = SQL("INSERT INTO {} (writer, chunks) VALUES ($1, 0) ON CONFLICT DO NOTHING")
    _make_durable(connection)
    connection.execute(insert.format(Identifier(schema, MARKERS)), [writer])


def lock_marker(connection: Connection, schema: str, writer: str) -> int | None:
    """A rival that commits the same output waits here, and then sees that it is done."""
    connection.execute(
        "SELECT set_config(name, value, true) "
        "FROM unnest($1::text[], $2::text[]) AS limits (name, value)",
        [[*_LIMITS_ON_SILENCE], [*_LIMITS_ON_SILENCE.values()]],
    )
    select = SQL("SELECT chunks FROM {} WHERE writer = $1 FOR UPDATE")
    row = connection.execute(select.format(Identifier(schema, MARKERS)), [writer]).fetchone()
    return None if row is None else int(row[0])


def set_marker(connection: Connection, schema: str, writer: str, chunks: int) -> None:
    update = SQL("UPDATE {} SET chunks = $2, at = now() WHERE writer = $1")
    _make_durable(connection)
    connection.execute(update.format(Identifier(schema, MARKERS)), [writer, chunks])


def _make_durable(connection: Connection) -> None:
    """Output is forgotten once it is committed, so the commit must survive a crash."""
    connection.execute(
        "SELECT set_config('synchronous_commit', 'on', true) "
        "WHERE current_setting('synchronous_commit') = 'off'"
    )
