"""A source of a Postgres table's rows, and of every later change to them."""

import re
from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from headrace._engine.core.arguments import require_instance
from headrace._engine.core.extras import import_extra
from headrace._engine.core.functions import RuntimeContext
from headrace._engine.core.sources import Reading, Source
from headrace.datastream.connectors._database.names import checked_name, checked_names

if TYPE_CHECKING:
    from headrace.datastream.connectors._postgres.session import Connection

__all__ = ["PostgresCdcSource"]

_CALL = "PostgresCdcSource"
_SPLIT = "changes"
_COMMIT_INTERVAL_MS = 5000
# Values come as text, whose spelling must not depend on the server's settings. Row security would
# hide rows from the snapshot, and with this it gives an error.
_SETTINGS = (
    " -c DateStyle=ISO -c IntervalStyle=postgres -c TimeZone=UTC -c extra_float_digits=3"
    " -c bytea_output=hex -c row_security=off -c idle_in_transaction_session_timeout=0"
)


class PostgresCdcSource(Source):
    """Emits a table's rows, and then its inserts, updates and deletes, with no gap or repeat.

    Each record is a `Row` with its kind. A change's timestamp is the time of its commit, and the
    rows that the table had at the start have the timestamp 0. `url` is as for `PostgresSink`.

    The server keeps the changes in the replication `slot`, which is made if it does not exist and
    must belong to this source alone. So is the `publication`, which by default has the slot's name.
    With `snapshot=False`, only the changes are read. A truncation of the table stops the job,
    unless `skip_truncations` is set.
    """

    provides_timestamps = True
    emits_fresh_records = True

    def __init__(
        self,
        url: str,
        table: str,
        columns: Sequence[str] | None = None,
        *,
        slot: str,
        publication: str | None = None,
        schema: str | None = None,
        user: str | None = None,
        password: str | None = None,
        snapshot: bool = True,
        skip_truncations: bool = False,
    ) -> None:
        import_extra("psycopg", "postgres", _CALL)
        from headrace.datastream.connectors._postgres.addresses import connection_parameters
        from headrace.datastream.connectors._postgres_cdc.catalog import Capture

        if not all(isinstance(each, str) for each in (url, user or "", password or "")):
            raise TypeError(f"{_CALL}() needs strings for its url, user and password")
        if not re.fullmatch(r"[a-z_][a-z0-9_]{0,62}", require_instance(_CALL, slot, str)):
            raise ValueError(
                f"{_CALL}() needs a slot's name of up to 63 small letters, digits and underscores, "
                f"not {slot!r}"
            )
        parameters = connection_parameters(url, user, password)
        self._capture = Capture(
            parameters | {"options": parameters.get("options", "") + _SETTINGS},
            None if schema is None else checked_name(_CALL, schema),
            checked_name(_CALL, table),
            None if columns is None else checked_names(_CALL, columns),
            slot,
            checked_name(_CALL, slot if publication is None else publication),
            require_instance(_CALL, snapshot, bool),
            require_instance(_CALL, skip_truncations, bool),
        )

    def is_bounded(self) -> bool:
        return False

    def get_location(self) -> str:
        table = ".".join(filter(None, [self._capture.schema, self._capture.table]))
        return f"the changes of the Postgres table {table}, through the slot {self._capture.slot}"

    def get_start_settings(self) -> Mapping[str, str]:
        return {"snapshot": str(self._capture.copies_table)}

    def get_commit_interval(self) -> int:
        return _COMMIT_INTERVAL_MS

    def list_splits(self, parallelism: int) -> list[str]:
        """Return a single split, because one reader keeps the changes in order."""
        self._check(None)
        return [_SPLIT]

    def check_resume(self, positions: Mapping[str, Any], finished: frozenset[str]) -> None:
        self._check(positions.get(_SPLIT))

    def _check(self, saved: Any) -> None:
        from headrace.datastream.connectors._postgres.session import Session
        from headrace.datastream.connectors._postgres_cdc import catalog
        from headrace.datastream.connectors._postgres_cdc.position import Position

        def look(connection: "Connection") -> None:
            table = catalog.check_setup(connection, self._capture)
            if saved:
                catalog.check_position(connection, self._capture, table, Position.of(saved))

        session = Session(self._capture.parameters, retries=0)
        try:
            session.run(self._capture.purpose, look)
        finally:
            session.close()

    def open(self, runtime_context: RuntimeContext) -> None:
        from headrace.datastream.connectors._postgres_cdc.reader import TableReader

        self._reader = TableReader(self._capture, self.reader_context)

    def read(self, split: str, position: Any) -> Iterator[Reading]:
        return self._reader.read(position)

    def has_backlog(self, split: str) -> bool:
        return self._reader.has_backlog()

    def describe_origin(self, split: str, number: int | None) -> str:
        return f"the changes of the table {self._capture.table}"

    def notify_checkpoint_complete(self, checkpoint_id: int, positions: Mapping[str, Any]) -> None:
        if saved := positions.get(_SPLIT):
            self._reader.confirm(saved)

    def close(self) -> None:
        if hasattr(self, "_reader"):
            self._reader.close()
