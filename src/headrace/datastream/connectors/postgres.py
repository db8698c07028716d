"""A sink that appends to a Postgres table, or upserts into it, exactly once."""

from collections.abc import Sequence

from headrace._engine.core.extras import import_extra
from headrace._engine.core.reruns import OutputPlace
from headrace._engine.core.sinks import DeliveryGuarantee, Sink, SinkContext, SinkWriter
from headrace.datastream.connectors._database.names import checked_name, checked_names
from headrace.datastream.connectors._pending import Prepared, delete_abandoned

__all__ = ["PostgresSink"]


class PostgresSink(Sink):
    """Writes each record as a row of an existing table, when its checkpoint completes.

    `url` is a `postgresql://` URL, a libpq connection string or a `jdbc:postgresql:` URL. Without
    `columns`, a record's field names choose them, or else the table's order. With `upsert_key`, a
    row replaces the one that has the same values in those columns, and a `Row` whose kind is a
    delete removes it. A row that does not fit stops the job, unless `rejects_table` names a table
    to keep it in.
    """

    _only_reads_records = True

    def __init__(
        self,
        url: str,
        table: str,
        columns: Sequence[str] | None = None,
        *,
        upsert_key: str | Sequence[str] | None = None,
        schema: str | None = None,
        user: str | None = None,
        password: str | None = None,
        rejects_table: str | None = None,
    ) -> None:
        import_extra("psycopg", "postgres", "PostgresSink")
        from headrace.datastream.connectors._postgres.addresses import connection_parameters
        from headrace.datastream.connectors._postgres.writer import Destination

        if not all(isinstance(each, str) for each in (url, user or "", password or "")):
            raise TypeError("PostgresSink() needs strings for its url, user and password")
        self._destination = Destination(
            connection_parameters(url, user, password),
            None if schema is None else checked_name("PostgresSink", schema),
            checked_name("PostgresSink", table),
            None if columns is None else checked_names("PostgresSink", columns),
            [] if upsert_key is None else checked_names("PostgresSink", upsert_key),
            None if rejects_table is None else checked_name("PostgresSink", rejects_table),
        )

    def check(self) -> None:
        from headrace.datastream.connectors._postgres.writer import check

        check(self._destination)

    def get_delivery_guarantee(self) -> DeliveryGuarantee:
        from headrace.datastream.connectors._database.committing import waits_for_checkpoints

        is_exact = waits_for_checkpoints(self)
        return DeliveryGuarantee.EXACTLY_ONCE if is_exact else DeliveryGuarantee.AT_LEAST_ONCE

    def get_location(self) -> str:
        table = ".".join(filter(None, [self._destination.schema, self._destination.table]))
        return f"the Postgres table {table}"

    def _output_place(self) -> OutputPlace:
        from psycopg.sql import Identifier

        from headrace.datastream.connectors._postgres.destinations import of_table

        target = self._destination
        spelling = Identifier(*filter(None, [target.schema, target.table])).as_string()
        return of_table(target.parameters, spelling, overwrites=bool(target.key))

    def create_writer(self, context: SinkContext) -> SinkWriter:
        from headrace.datastream.connectors._postgres.writer import PostgresWriter

        self._writer = PostgresWriter(self, self._destination, context)
        return self._writer

    def commit(self, committable: Prepared) -> None:
        self._writer.commit(committable)

    def abort_unfinished(self, context: SinkContext) -> None:
        delete_abandoned(context)
