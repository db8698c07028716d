"""A sink that appends to a table of MySQL or MariaDB, or upserts into it, exactly once."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from headrace._engine.core.extras import import_extra
from headrace._engine.core.reruns import OutputPlace
from headrace._engine.core.sinks import DeliveryGuarantee, Sink, SinkContext, SinkWriter
from headrace.datastream.connectors._database.committing import waits_for_checkpoints
from headrace.datastream.connectors._database.names import checked_name, checked_names
from headrace.datastream.connectors._mysql.addresses import connection_parameters
from headrace.datastream.connectors._pending import Prepared, delete_abandoned

if TYPE_CHECKING:
    from headrace.datastream.connectors._mysql.bindings import TableBindings

__all__ = ["MySqlSink"]


class MySqlSink(Sink):
    """Writes each record as a row of an existing table, when its checkpoint completes.

    `url` is a `mysql://`, `jdbc:mysql://` or `jdbc:mariadb://` URL. The other arguments are those
    of `PostgresSink`.
    """

    _only_reads_records = True

    def __init__(
        self,
        url: str,
        table: str,
        columns: Sequence[str] | None = None,
        *,
        upsert_key: str | Sequence[str] | None = None,
        user: str | None = None,
        password: str | None = None,
        rejects_table: str | None = None,
    ) -> None:
        call = "MySqlSink"
        import_extra("pymysql", "mysql", call)
        if not all(isinstance(each, str) for each in (url, user or "", password or "")):
            raise TypeError(f"{call}() needs strings for its url, user and password")
        self._parameters = connection_parameters(url, user, password)
        self._table = checked_name(call, table)
        self._columns = None if columns is None else checked_names(call, columns)
        self._key = [] if upsert_key is None else checked_names(call, upsert_key)
        self._rejects = None if rejects_table is None else checked_name(call, rejects_table)

    def _bindings_for(self, connection: Any) -> "TableBindings":
        from headrace.datastream.connectors._mysql.bindings import TableBindings
        from headrace.datastream.connectors._mysql.tables import MySqlTable

        table = MySqlTable(connection, self._table)
        table.require_transactions()
        table.check_columns(self._columns or self._key, self._key)
        return TableBindings(table, self._columns, self._key)

    def check(self) -> None:
        from headrace.datastream.connectors._mysql.markers import set_up_markers
        from headrace.datastream.connectors._mysql.session import Session
        from headrace.datastream.connectors._mysql.statements import set_up_rejects

        def look(connection: Any) -> None:
            self._bindings_for(connection)
            set_up_markers(connection)
            if self._rejects:
                set_up_rejects(connection, self._rejects)

        Session(self._parameters, retries=0).run_once(f"write to the table {self._table!r}", look)

    def get_delivery_guarantee(self) -> DeliveryGuarantee:
        is_exact = waits_for_checkpoints(self)
        return DeliveryGuarantee.EXACTLY_ONCE if is_exact else DeliveryGuarantee.AT_LEAST_ONCE

    def get_location(self) -> str:
        return f"the MySQL table {self._parameters['database']}.{self._table}"

    def _output_place(self) -> OutputPlace:
        from headrace.datastream.connectors._mysql.writers import place_of

        return place_of(self._parameters, self._table, overwrites=bool(self._key))

    def create_writer(self, context: SinkContext) -> SinkWriter:
        from headrace.datastream.connectors._mysql.session import Session
        from headrace.datastream.connectors._mysql.writers import MySqlWriter

        session = Session(self._parameters, retries=3)
        self._writer = MySqlWriter(self, context, session, self._rejects, self._bindings_for)
        return self._writer

    def commit(self, committable: Prepared) -> None:
        self._writer.commit(committable)

    def abort_unfinished(self, context: SinkContext) -> None:
        delete_abandoned(context)
