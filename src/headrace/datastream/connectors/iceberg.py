"""A sink that appends to an Apache Iceberg table, exactly once."""

from collections.abc import Mapping
from typing import Any

from headrace._engine.core.arguments import require_instance
from headrace._engine.core.errors import InvalidJobError
from headrace._engine.core.extras import import_extra
from headrace._engine.core.sinks import DeliveryGuarantee, Sink, SinkContext, SinkWriter
from headrace.datastream.formats._rows import require_row_type
from headrace.table.types import DataType

__all__ = ["IcebergSink"]


class IcebergSink(Sink):
    """Appends each record as a row of an Iceberg table, with one snapshot for each checkpoint.

    `catalog` is the name of a catalog in pyiceberg's configuration, or its properties, which may
    include its `name`. `table` is `namespace.name`. `row_type` names the columns to fill, and
    without it all are filled. If the table does not exist, it is created with those columns, and is
    partitioned by the columns in `partition_by`, each with a transform such as `"identity"`,
    `"day"` or `"bucket[16]"`.
    """

    is_parallel = False

    def __init__(
        self,
        catalog: str | Mapping[str, str],
        table: str,
        row_type: DataType | None = None,
        *,
        partition_by: Mapping[str, str] | None = None,
    ) -> None:
        call = "IcebergSink"
        import_extra("pyiceberg", "iceberg", call)
        from headrace.datastream.connectors._iceberg.tables import Destination

        if not isinstance(catalog, (str, Mapping)):  # it may hold secrets, so it is not shown
            raise TypeError(f"{call}() needs a catalog's name or a dict of its properties")
        if "." not in require_instance(call, table, str):
            raise ValueError(f"{call}() needs a table such as 'namespace.{table}', not {table!r}")
        if row_type is not None:
            require_row_type(call, require_instance(call, row_type, DataType))
        partitions = dict(require_instance(call, partition_by or {}, Mapping))
        if partitions and row_type is None:
            raise ValueError(f"{call}() needs a row_type to create a partitioned table")
        properties = {"name": catalog} if isinstance(catalog, str) else dict(catalog)
        self._destination = Destination(properties, table, row_type, partitions)

    def check(self) -> None:
        if self.get_job_guarantee() is DeliveryGuarantee.NONE and not self.is_job_bounded():
            raise InvalidJobError(
                "IcebergSink commits at checkpoints, so a job with endless input needs "
                "env.enable_checkpointing()"
            )
        table = self._destination.load_or_create()
        self._destination.written_type(table)

    def get_location(self) -> str:
        return f"the Iceberg table {self._destination.table}"

    def has_output(self, run_id: str) -> bool:
        table = self._destination.load()
        snapshot = table.current_snapshot()
        is_empty = not (snapshot and snapshot.summary) or snapshot.summary["total-records"] == "0"
        return f"headrace.checkpoint.{run_id}" in table.properties and not is_empty

    def create_writer(self, context: SinkContext) -> SinkWriter:
        from headrace.datastream.connectors._iceberg.writer import IcebergWriter

        self._writer = IcebergWriter(self._destination, context)
        return self._writer

    def commit(self, committable: Any) -> None:
        from headrace.datastream.connectors._iceberg.committing import commit

        commit(self._writer.table, committable)
