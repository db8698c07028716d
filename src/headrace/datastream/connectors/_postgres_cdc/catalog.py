"""What change capture needs of the server, the table, the publication and the slot."""

from typing import NamedTuple

import psycopg
from psycopg.sql import Identifier

from headrace._engine.core.errors import InvalidJobError, RestoreError
from headrace.datastream.connectors._postgres.session import Connection, explain
from headrace.datastream.connectors._postgres.tables import PostgresTable, qualified
from headrace.datastream.connectors._postgres_cdc.position import Key, Position, lsn_of

_START_AGAIN = "Start again with --fresh, which copies the table anew, and empty its copies first"
_IDENTITY = """
    SELECT system_identifier, oid, relkind = 'p' FROM pg_control_system(), pg_class
    WHERE oid = $1::regclass
"""
_KEY = """
    SELECT attname, format_type(atttypid, atttypmod)
        || CASE WHEN attcollation <> 0 THEN ' COLLATE ' || attcollation::regcollation ELSE '' END,
        indimmediate
    FROM pg_index, unnest(indkey::int2[]) WITH ORDINALITY AS k (number, place), pg_attribute
    WHERE indrelid = $1::regclass AND indisprimary AND place <= indnkeyatts
        AND attrelid = indrelid AND attnum = number
    ORDER BY place
"""
_COLUMNS = """
    SELECT attname FROM pg_attribute
    WHERE attrelid = $1::regclass AND attnum > 0 AND NOT attisdropped AND attgenerated = ''
    ORDER BY attnum
"""
# A partitioned table's changes are logged by the rules of its partitions.
_LACKING_IDENTITY = """
    SELECT oid::regclass::text FROM pg_class
    WHERE (oid = $1::regclass OR oid IN (SELECT relid FROM pg_partition_tree($1::regclass)))
        AND relreplident <> 'f' AND (relreplident <> 'd' OR reltoastrelid <> 0)
"""
_PUBLICATION = """
    SELECT pubinsert AND pubupdate AND pubdelete AND pubtruncate, to_jsonb(t) ->> 'rowfilter',
        t.tablename IS NOT NULL, to_jsonb(t) -> 'attnames'
    FROM pg_publication p LEFT JOIN pg_publication_tables t
        ON t.pubname = p.pubname AND (schemaname, tablename) = (
            SELECT nspname, relname FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace
            WHERE c.oid = $2::regclass
        )
    WHERE p.pubname = $1
"""
_SLOT = """
    SELECT confirmed_flush_lsn::text, wal_status = 'lost',
        plugin = 'pgoutput' AND database = current_database()
    FROM pg_replication_slots WHERE slot_name = $1
"""


class Capture(NamedTuple):
    """What a source was asked to read."""

    parameters: dict[str, str]
    schema: str | None
    table: str
    columns: list[str] | None
    slot: str
    publication: str
    copies_table: bool
    skips_truncations: bool

    @property
    def purpose(self) -> str:
        return f"capture the changes of the table {self.table!r}"


class CapturedTable:
    def __init__(self, connection: Connection, capture: Capture) -> None:
        self.spelling = qualified(connection, capture.schema, capture.table)
        PostgresTable(connection, self.spelling)  # for its message if there is no such table
        [(server, oid, is_partitioned)] = connection.execute(_IDENTITY, [self.spelling]).fetchall()
        self.identity: tuple[int, int] = server, oid
        # A table that merely inherits from this one has changes of its own.
        self.own_rows = self.spelling if is_partitioned else f"ONLY {self.spelling}"
        self.all_columns = [name for (name,) in connection.execute(_COLUMNS, [self.spelling])]
        self._key = connection.execute(_KEY, [self.spelling]).fetchall()
        self.key = [row[0] for row in self._key]
        self.is_key_deferrable = not all(row[2] for row in self._key)

    def key_sql(self) -> str:
        return ", ".join(Identifier(name).as_string() for name in self.key)

    def key_parameters(self, first: int = 1) -> str:
        """SQL for a key whose text is in parameters, which compares as the table's own keys do."""
        return ", ".join(f"${n}::text::{row[1]}" for n, row in enumerate(self._key, first))

    def is_at_most(self, connection: Connection, key: Key, limit: Key) -> bool:
        """Only the server knows the order of its types and collations."""
        test = f"SELECT ({self.key_parameters()}) <= ({self.key_parameters(len(key) + 1)})"
        [(answer,)] = connection.execute(test, [part.decode() for part in key + limit]).fetchall()
        return bool(answer)


def check_setup(connection: Connection, capture: Capture) -> CapturedTable:
    """Raise with the command that mends it if anything would make capture fail or go wrong."""
    [(wal_level,)] = connection.execute("SHOW wal_level").fetchall()
    if wal_level != "logical":
        raise InvalidJobError(
            f"change capture needs wal_level = logical, but the server has {wal_level}. Run "
            "ALTER SYSTEM SET wal_level = logical; and restart the server"
        )
    table = CapturedTable(connection, capture)
    if not table.key:
        raise InvalidJobError(f"change capture needs a primary key on the table {table.spelling}")
    if table.is_key_deferrable:
        # Publishing such a table can also make Postgres refuse its updates and deletes.
        raise InvalidJobError(
            f"change capture needs a primary key on {table.spelling} that is not DEFERRABLE, "
            "because two rows can share such a key for a moment, and a copy would lose one"
        )
    if generated := [name for name in table.key if name not in table.all_columns]:
        raise InvalidJobError(
            f"the primary key of {table.spelling} has the generated column {generated[0]!r}, which "
            "the log leaves out, so change capture cannot tell the rows apart"
        )
    if unknown := [name for name in capture.columns or () if name not in table.all_columns]:
        raise InvalidJobError(
            f"the table {table.spelling} has no column {unknown[0]!r} that is logged. It has "
            f"{', '.join(table.all_columns)}"
        )
    if lacking := connection.execute(_LACKING_IDENTITY, [table.spelling]).fetchall():
        commands = " ".join(f"ALTER TABLE {name} REPLICA IDENTITY FULL;" for (name,) in lacking)
        raise InvalidJobError(
            f"the log would lack parts of the changed rows of {table.spelling}, such as long "
            f"values that an update leaves alone. Run: {commands}"
        )
    return table


def _creation(capture: Capture, table: CapturedTable) -> str:
    name = Identifier(capture.publication).as_string()
    return f"CREATE PUBLICATION {name} FOR TABLE {table.spelling} WITH (publish_via_partition_root)"


def _has_publication(connection: Connection, capture: Capture, table: CapturedTable) -> bool:
    """Raises if the publication exists, but would leave out changes."""
    found = connection.execute(_PUBLICATION, [capture.publication, table.spelling]).fetchone()
    if found is None:
        return False
    has_all_kinds, row_filter, has_table, columns = found
    needed = {*(capture.columns or table.all_columns), *table.key}
    if not (has_all_kinds and has_table) or row_filter or needed - set(columns or needed):
        raise InvalidJobError(
            f"the publication {Identifier(capture.publication).as_string()} does not have every "
            f"change of {table.spelling}. Pass another publication, or make this one anew with: "
            f"{_creation(capture, table)}; A job that has run before may have missed changes. "
            f"{_START_AGAIN}"
        )
    return True


def set_up_publication(connection: Connection, capture: Capture, table: CapturedTable) -> None:
    if not _has_publication(connection, capture, table):
        try:
            connection.execute(create := _creation(capture, table))
        except psycopg.errors.InsufficientPrivilege as error:
            raise InvalidJobError(
                f"{explain(error)}. Have the table's owner run: {create};"
            ) from None


def _drop_slot(capture: Capture) -> str:
    return f"SELECT pg_drop_replication_slot('{capture.slot}');"


def slot_position(connection: Connection, capture: Capture) -> int | None:
    """The point of the log from which the slot has all changes, or None if there is no slot."""
    if (found := connection.execute(_SLOT, [capture.slot]).fetchone()) is None:
        return None
    confirmed, is_lost, is_ours = found
    if not is_ours:
        raise InvalidJobError(
            f"the slot {capture.slot!r} is for another database or plugin than pgoutput: choose "
            "another name"
        )
    if is_lost:
        raise RestoreError(
            f"the server has deleted changes that the slot {capture.slot!r} still needed, since "
            f"they passed max_slot_wal_keep_size. Run {_drop_slot(capture)} {_START_AGAIN}"
        )
    if confirmed is None:
        raise ConnectionError(f"another connection is still making the slot {capture.slot!r}")
    return lsn_of(confirmed)


def end_of_log(connection: Connection) -> int:
    [(lsn,)] = connection.execute("SELECT pg_current_wal_flush_lsn()::text").fetchall()
    return lsn_of(lsn)


def check_same_table(connection: Connection, table: CapturedTable, position: Position) -> None:
    """The log does not tell of a table that is dropped, nor of another that takes its name."""
    [(oid,)] = connection.execute("SELECT to_regclass($1)::oid", [table.spelling]).fetchall()
    if (table.identity[0], oid) != position.table:
        raise RestoreError(
            f"{table.spelling} is not the table that the job has read: it was made anew, dropped "
            f"or renamed, or this is another server. {_START_AGAIN}"
        )


def check_position(
    connection: Connection, capture: Capture, table: CapturedTable, position: Position
) -> None:
    """Raise if reading on from the position would miss changes."""
    check_same_table(connection, table, position)
    if not _has_publication(connection, capture, table):
        raise RestoreError(
            f"the publication {Identifier(capture.publication).as_string()} is gone, and the slot "
            f"cannot be read without it. Run {_drop_slot(capture)} {_START_AGAIN}"
        )
    confirmed = slot_position(connection, capture)
    if confirmed is None:
        raise RestoreError(
            f"the slot {capture.slot!r} is gone, as after a failover, and with it the changes "
            f"since the checkpoint. {_START_AGAIN}"
        )
    if confirmed > position.lsn:
        raise RestoreError(
            f"the slot {capture.slot!r} has moved past the checkpoint, so changes would be missed. "
            "Either this is not the job's newest checkpoint, or another job uses the slot, or it "
            f"was made anew. {_START_AGAIN}"
        )
