"""Finding or creating the sink's table, and the type of its rows."""

from typing import Any, NamedTuple

from pyiceberg import types
from pyiceberg.catalog import load_catalog
from pyiceberg.exceptions import NoSuchNamespaceError, NoSuchTableError
from pyiceberg.table import Table as IcebergTable

from headrace._engine.core.errors import InvalidJobError, UnsupportedError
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
        return load_catalog(properties.pop("name", None), **properties)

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
        catalog = self._open_catalog()
        catalog.create_namespace_if_not_exists(self.table.rpartition(".")[0])
        schema = arrow_schema(self.row_type)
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
        return _declared(types.StructType(*(columns[name] for name in names)), True)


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
