"""The columns of a Parquet file that holds the records of an Avro schema."""

from dataclasses import replace

from headrace._engine.core.errors import UnsupportedError
from headrace._engine.core.typeinfo import BYTES, LOCAL_DATE_TIME, Types
from headrace.datastream.formats._avro_reading import Style, default_of
from headrace.datastream.formats._avro_schema import NO_DEFAULT, AvroType, Field
from headrace.datastream.formats._exact import MILLI, NANO
from headrace.datastream.formats._rows import EvolvedField
from headrace.table.types import DataType, DataTypes

_COLUMNS = {
    Types.BOOLEAN(): DataTypes.BOOLEAN(),
    Types.INT(): DataTypes.INT(),
    Types.LONG(): DataTypes.BIGINT(),
    Types.FLOAT(): DataTypes.FLOAT(),
    Types.DOUBLE(): DataTypes.DOUBLE(),
    Types.STRING(): DataTypes.STRING(),
    BYTES: DataTypes.BYTES(),
    Types.SQL_DATE(): DataTypes.DATE(),
}


def data_type_of(avro: AvroType) -> DataType:
    if avro.kind == "null" or avro.is_choice:
        raise UnsupportedError(f"a Parquet column cannot have the Avro type {avro}")
    if avro.kind == "union":
        inner = data_type_of(avro.choices[0])
        return inner if avro.choices == avro.parts else inner.nullable()
    if avro.kind == "record":
        return DataTypes.ROW(list(map(_field, avro.fields)), False)
    if avro.kind == "array":
        return DataTypes.ARRAY(data_type_of(avro.parts[0]), False)
    if avro.kind == "map":
        return DataTypes.MAP(DataTypes.STRING(), data_type_of(avro.parts[0]), False)
    logical = avro.logical
    if logical and logical.family == "decimal":
        return DataTypes.DECIMAL(logical.sizes[0], logical.sizes[1], False)
    if not logical or logical.unit in (0, NANO):
        return _COLUMNS[avro.type_info()].not_null()
    digits = 3 if logical.unit == MILLI else 6
    if logical.family == "time":
        return DataTypes.TIME(digits, False)
    if logical.is_local:
        return DataTypes.TIMESTAMP(digits, False)
    # The file says that the column is in UTC, while its values are datetimes, as in Avro files.
    return replace(DataTypes.TIMESTAMP_LTZ(digits, False), _type_info=LOCAL_DATE_TIME)


def _field(field: Field) -> EvolvedField:
    default = None if field.default is NO_DEFAULT else default_of(field, Style(has_rows=True))
    return EvolvedField(field.name, data_type_of(field.type), None, tuple(field.aliases), default)
