"""Data files, and the commit that adds a checkpoint's files to the table as one snapshot.

The commit also sets the run's *marker* to the checkpoint's id, so a repeated commit knows that it
is done. The marker is in the snapshot's summary, and also among the table's properties, where it
outlives the expiry of snapshots. A catalog takes a commit only if the table has not changed since
the marker was read. pyiceberg would try again by itself without reading it anew, so that is
switched off.
"""

import time
from typing import Any, TypedDict

import pyarrow.parquet as pq
from pyiceberg.exceptions import CommitFailedException
from pyiceberg.manifest import DataFile, DataFileContent, FileFormat
from pyiceberg.table import Table as IcebergTable
from pyiceberg.table import TableProperties
from pyiceberg.typedef import Record

from headrace._engine.core.errors import RestoreError
from headrace.datastream.connectors._iceberg.partitions import write_partitions
from headrace.datastream.connectors._pending import WAY_ON

_ATTEMPTS = 8
_PLAIN_FIELDS = (
    *("file_path", "record_count", "file_size_in_bytes", "column_sizes", "value_counts"),
    *("null_value_counts", "nan_value_counts", "lower_bounds", "upper_bounds", "split_offsets"),
)


class Prepared(TypedDict):
    """A committable. It is plain data, since it is part of the checkpoint format."""

    table: str
    """The table's UUID."""
    run: str
    checkpoint: int
    files: list[dict[str, Any]]


def write_files(table: IcebergTable, rows: Any) -> list[dict[str, Any]]:
    """Write an Arrow table as Parquet, with a file for each partition. No reader sees them yet."""
    return [
        {name: getattr(file, name) for name in _PLAIN_FIELDS}
        | {"partition": [file.partition[n] for n in range(len(file.partition))]}
        | {"spec_id": table.spec().spec_id}
        for file in write_partitions(table, rows)
    ]


def commit(table: IcebergTable, prepared: Prepared) -> None:
    for attempt in range(_ATTEMPTS):
        table.refresh()
        try:
            return _commit_once(table, prepared)
        except CommitFailedException:
            if attempt == _ATTEMPTS - 1:
                raise
            time.sleep(0.02 * 2**attempt)


def _commit_once(table: IcebergTable, prepared: Prepared) -> None:
    name, key = ".".join(table.name()), f"headrace.checkpoint.{prepared['run']}"
    if str(table.metadata.table_uuid) != prepared["table"]:
        raise RestoreError(f"the table {name} is not the one that the checkpoint wrote. {WAY_ON}")
    if int(table.properties.get(key, -1)) >= prepared["checkpoint"]:
        return
    files = [each for file in prepared["files"] for each in _fit_for(table, file)]
    marker = {key: str(prepared["checkpoint"])}
    transaction = table.transaction().set_properties(marker)
    with transaction._append_snapshot_producer(marker) as append:
        for file in files:
            append.append_data_file(_data_file(table, file))
    table.metadata.properties[TableProperties.COMMIT_NUM_RETRIES] = "0"  # in this copy alone
    transaction.commit_transaction()


def _fit_for(table: IcebergTable, file: dict[str, Any]) -> list[dict[str, Any]]:
    """The file, or its rows written anew if the table's partitioning has changed meanwhile."""
    stored = table.io.new_input(file["file_path"])
    if not stored.exists():
        raise RestoreError(
            f"{file['file_path']}, which holds unpublished output, is gone. {WAY_ON}"
        )
    if file["spec_id"] == table.spec().spec_id:
        return [file]
    with stored.open() as stream:
        return write_files(table, pq.read_table(stream))


def _data_file(table: IcebergTable, file: dict[str, Any]) -> DataFile:
    data_file = DataFile.from_args(
        table.format_version,
        content=DataFileContent.DATA,
        file_format=FileFormat.PARQUET,
        partition=Record(*file["partition"]),
        **{name: file[name] for name in _PLAIN_FIELDS},
    )
    data_file.spec_id = file["spec_id"]
    return data_file
