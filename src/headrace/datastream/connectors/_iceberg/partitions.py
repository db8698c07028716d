"""Splits rows into the table's partitions, and writes each partition's rows as data files.

pyiceberg's own split filters all rows once for each partition, by equality. That writes a row with
-0.0 twice if another has 0.0, and finds no row for NaN. So rows are grouped here, in one pass.
"""

import uuid
from collections.abc import Iterator
from itertools import count
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
from pyiceberg.io import pyarrow as arrow_io
from pyiceberg.manifest import DataFile
from pyiceberg.partitioning import PartitionFieldValue, PartitionKey
from pyiceberg.table import Table as IcebergTable
from pyiceberg.table import TableProperties, WriteTask


def write_partitions(table: IcebergTable, rows: Any) -> Iterator[DataFile]:
    schema = arrow_io.pyarrow_to_schema(
        rows.schema, table.schema().name_mapping, format_version=table.format_version
    )
    default_size = TableProperties.WRITE_TARGET_FILE_SIZE_BYTES_DEFAULT
    size = int(table.properties.get(TableProperties.WRITE_TARGET_FILE_SIZE_BYTES, default_size))
    name, numbers = uuid.uuid4(), count()
    tasks = (
        WriteTask(name, next(numbers), schema, batches, partition_key=key)
        for key, part in _partitions(table, rows)
        for batches in arrow_io.bin_pack_arrow_table(part, size)
    )
    return arrow_io.write_file(table.io, table.metadata, tasks)


def _partitions(table: IcebergTable, rows: Any) -> Iterator[tuple[PartitionKey | None, Any]]:
    spec, schema = table.spec(), table.schema()
    if spec.is_unpartitioned():
        yield None, rows
        return
    keys = {}
    for number, field in enumerate(spec.fields):
        path = schema.find_column_name(field.source_id) or ""
        transform = field.transform.pyarrow_transform(schema.find_type(field.source_id))
        keys[str(number)] = transform(arrow_io._get_field_from_arrow_table(rows, path))
    numbered = pa.table({**keys, "place": pc.indices_nonzero(pa.repeat(True, len(rows)))})
    # With threads, the rows of a group could change their order.
    groups = numbered.group_by([*keys], use_threads=False).aggregate([("place", "list")])
    rows = rows.combine_chunks()  # or each `take` would do so
    for key, places in zip(groups.select([*keys]).to_pylist(), groups["place_list"], strict=True):
        values = [*map(PartitionFieldValue, spec.fields, key.values())]
        yield PartitionKey(values, spec, schema), rows.take(places.values)
