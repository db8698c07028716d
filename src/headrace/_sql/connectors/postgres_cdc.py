"""The connector `postgres-cdc`, which reads a table of Postgres and then its changes."""

from collections.abc import Mapping
from typing import Any
from urllib.parse import quote

from headrace._engine.core.errors import InvalidJobError
from headrace._engine.core.option_values import choice, whole
from headrace._sql.codegen import generate
from headrace._sql.connectors.base import RECORD, Connector, Reader, item
from headrace._sql.connectors.options import Options
from headrace._sql.errors import SqlError
from headrace._sql.expressions import Call, constant
from headrace._sql.external import from_python
from headrace._sql.functions.casts import retyped
from headrace._sql.lowering.streams import following
from headrace._sql.operators.calls import WithTimestamp
from headrace._sql.tables import Table
from headrace._sql.types import INT, STRING, TIMESTAMP_LTZ
from headrace.datastream import StreamExecutionEnvironment
from headrace.datastream.connectors.postgres_cdc import PostgresCdcSource

_WITHOUT_EFFECT = (
    *("decoding.plugin.name", "debezium.plugin.name", "heartbeat.interval.ms", "connect.timeout"),
    *("connect.max-retries", "connection.pool.size", "scan.snapshot.fetch.size"),
    *("scan.incremental.snapshot.enabled", "scan.incremental.snapshot.chunk.size"),
)


class PostgresCdc(Connector):
    def __init__(self, table: Table, options: Options) -> None:
        super().__init__(table, options)
        self._names = {
            key: options.required(key.replace("_", "-"))
            for key in ("database_name", "schema_name", "table_name")
        }
        host, port = options.required("hostname"), options.get("port", whole(1, 65535), 5432)
        host = f"[{host}]" if ":" in host else quote(host, safe="")
        self._url = f"postgresql://{host}:{port}/{quote(self._names['database_name'], safe='')}"
        start = options.get("scan.startup.mode", choice("initial", "latest-offset"))
        snapshot = options.get("debezium.snapshot.mode", choice("initial", "never"))
        self._settings: dict[str, Any] = {
            "slot": options.text("debezium.slot.name") or options.required("slot.name"),
            "publication": options.text("debezium.publication.name"),
            "schema": self._names["schema_name"],
            "user": options.required("username"),
            "password": options.text("password"),
            "snapshot": start != "latest-offset" and snapshot != "never",
        }
        # A row that is taken back has the time of its change, and so differs from the one added.
        self._has_time = "op_ts" in table.metadata.values()
        mode = options.get("changelog-mode", choice("all", "upsert"))
        self._is_upsert = mode == "upsert" or self._has_time
        if self._is_upsert and not table.primary_key:
            raise SqlError("With 'op_ts' or 'changelog-mode' = 'upsert', declare a PRIMARY KEY.")
        options.without_effect(*_WITHOUT_EFFECT)

    def reader(self, env: StreamExecutionEnvironment) -> Reader:
        table, make = self.table, PostgresCdcSource if self._is_upsert else _WithOldRows
        names = [table.names[each] for each in table.physical]
        try:
            changes = make(self._url, self._names["table_name"], names, **self._settings)
        except ValueError as error:
            raise SqlError(f"{error}.") from None
        records = source = self.stream_from(env, changes)
        row = item(RECORD, 0, False) if self._has_time else RECORD
        if self._has_time:
            pair = generate("with_time", "record, time", lambda module: "record, time")
            records = following(source, source.process(WithTimestamp(pair)).name("Timestamp"))
        metadata = {key: constant(value, STRING) for key, value in self._names.items()}
        time = retyped(item(RECORD, 1), TIMESTAMP_LTZ.not_null)
        columns = self.metadata_columns({**metadata, "op_ts": time})
        for position, column in enumerate(table.physical):
            type_, label = table.fields[column].type, table.label(column)
            columns[column] = from_python(item(row, position), type_, label)
        kind = Call("KIND", (row,), INT.not_null, "{0}.get_row_kind().value")
        return Reader(records, columns, source, False, kind, self._is_upsert)


class _WithOldRows(PostgresCdcSource):
    """Refuses a table whose log lacks the old rows, which a query must take back."""

    def list_splits(self, parallelism: int) -> list[str]:
        splits = super().list_splits(parallelism)
        self._require_full_identity()
        return splits

    def check_resume(self, positions: Mapping[str, Any], finished: frozenset[str]) -> None:
        super().check_resume(positions, finished)
        self._require_full_identity()

    def _require_full_identity(self) -> None:
        from headrace.datastream.connectors._postgres.session import Session

        capture = self._capture
        query = """SELECT relreplident = 'f', oid::regclass::text FROM pg_class
            WHERE oid = to_regclass(format('%I.%I', $1::text, $2::text))"""
        is_full, name = Session(capture.parameters, retries=0).run_once(
            capture.purpose,
            lambda db: db.execute(query, [capture.schema, capture.table]).fetchall(),
        )[0]
        if not is_full:
            raise InvalidJobError(
                f"Postgres does not log the old rows of {name}. Run ALTER TABLE {name} REPLICA "
                "IDENTITY FULL, or set 'changelog-mode' = 'upsert' and declare the PRIMARY KEY"
            )
