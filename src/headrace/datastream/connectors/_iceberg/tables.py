"""Finding or creating the sink's table, and the type of its rows."""

from collections.abc import Iterable
from typing import Any, NamedTuple

import pyarrow as pa
from pyiceberg import types
from pyiceberg.catalog import load_catalog
from pyiceberg.exceptions import NoSuchNamespaceError, NoSuchTableError
from pyiceberg.table import Table as IcebergTable

from headrace._engine.core.errors import InvalidJobError, UnsupportedError
from headrace._engine.core.secrets import without_secrets
from headrace.datastream.connectors._iceberg.local_files import use_synced_files
from headrace.datastream.formats._arrow_types import arrow_schema, fields_of
from headrace.table.types import DataType, DataTypes

_SIMPLE = {
    types.StringType(): DataTypes.STRING(),
    types.BinaryType(): DataTypes.BYTES(),
    types.BooleanType(): DataTypes.BOOLEAN(),
    types.IntegerType(): DataTypes.INT(),
    types.LongType(): DataTypes.BIGINT(),
    types.FloatType(): DataTypes.FLOAT(),
    types.DoubleType(): DataTypes.DOUBLE(),
    types.DateType(): DataTypes.DATE(),
    types.TimeType(): DataTypes.TIME(6),
    types.TimestampType(): DataTypes.TIMESTAMP(6),
    types.TimestamptzType(): DataTypes.TIMESTAMP_LTZ(6),
}


class Destination(NamedTuple):
    catalog: dict[str, str]
    table: str
    row_type: DataType | None
    partition_by: dict[str, str]

    def _open_catalog(self) -> Any:
        properties = dict(self.catalog)
        try:
            catalog = load_catalog(properties.pop("name", None), **properties)
        except ValueError as error:
            # pyiceberg and SQLAlchemy repeat a URI that they cannot read, or a piece of it.
            uri = str(properties.get("uri", ""))
            if ":" in uri.partition("://")[2] or without_secrets(uri) != uri:
                why = "check its 'type' and its 'uri', which may hold a password and is not shown"
            else:
                why = " ".join(map(without_secrets, str(error).split()))
            raise InvalidJobError(f"the Iceberg catalog cannot be opened: {why}") from None
        use_synced_files(catalog.properties)
        return catalog

    def load(self) -> IcebergTable:
        table: IcebergTable = self._open_catalog().load_table(self.table)
        return table

    def load_or_create(self) -> IcebergTable:
        try:
            return self.load()
        except (NoSuchTableError, NoSuchNamespaceError):
            if self.row_type is None:
                raise InvalidJobError(
                    f"the catalog has no table {self.table!r}: create it, or pass a row_type"
                ) from None
        self._require_written(self.partition_by, [each.name for each in fields_of(self.row_type)])
        catalog = self._open_catalog()
        catalog.create_namespace_if_not_exists(self.table.rpartition(".")[0])
        schema = pa.schema(map(_in_microseconds, arrow_schema(self.row_type)))
        with catalog.create_table_transaction(self.table, schema) as new, new.update_spec() as spec:
            for column, transform in self.partition_by.items():
                spec.add_field(column, transform)
        return self.load()

    def written_type(self, table: IcebergTable) -> DataType:
        """The columns that the sink fills, with the table's own types."""
        columns = {field.name: field for field in table.schema().fields}
        names = [each.name for each in fields_of(self.row_type)] if self.row_type else [*columns]
        if unknown := [name for name in names if name not in columns]:
            raise InvalidJobError(f"the table {self.table!r} has no column {unknown[0]!r}")
        if left := [name for name, each in columns.items() if each.required and name not in names]:
            raise InvalidJobError(f"the row_type lacks the required column {left[0]!r}")
        sources = (table.schema().find_column_name(each.source_id) for each in table.spec().fields)
        self._require_written(filter(None, sources), names)
        return _declared(types.StructType(*(columns[name] for name in names)), True)

    def _require_written(self, paths: Iterable[str], names: list[str]) -> None:
        for path in paths:
            if path not in names and path.partition(".")[0] not in names:
                raise InvalidJobError(
                    f"the table {self.table!r} is partitioned by the column {path!r}, which the "
                    "row_type lacks"
                )


def _in_microseconds(field: Any) -> Any:
    """Iceberg keeps all times in microseconds, and pyiceberg refuses most other units."""
    kind = field.type
    if pa.types.is_time(kind):
        kind = pa.time64("us")
    elif pa.types.is_timestamp(kind):
        kind = pa.timestamp("us", kind.tz)
    elif pa.types.is_map(kind):
        kind = pa.map_(_in_microseconds(kind.key_field), _in_microseconds(kind.item_field))
    elif pa.types.is_list(kind):
        kind = pa.list_(_in_microseconds(kind.value_field))
    elif pa.types.is_struct(kind):
        kind = pa.struct(map(_in_microseconds, kind))
    return field.with_type(kind)


def _declared(kind: types.IcebergType, is_required: bool) -> DataType:
    if isinstance(kind, types.StructType):
        fields = [DataTypes.FIELD(f.name, _declared(f.field_type, f.required)) for f in kind.fields]
        declared = DataTypes.ROW(fields)
    elif isinstance(kind, types.ListType):
        declared = DataTypes.ARRAY(_declared(kind.element_type, kind.element_required))
    elif isinstance(kind, types.MapType):
        value = _declared(kind.value_type, kind.value_required)
        declared = DataTypes.MAP(_declared(kind.key_type, True), value)
    elif isinstance(kind, types.DecimalType):
        declared = DataTypes.DECIMAL(kind.precision, kind.scale)
    elif kind in _SIMPLE:
        declared = _SIMPLE[kind]  # type: ignore[index]
    else:
        raise UnsupportedError(f"IcebergSink cannot write a column of the type {kind}")
    return declared.not_null() if is_required else declared
