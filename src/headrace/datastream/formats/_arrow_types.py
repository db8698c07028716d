"""The Arrow type of each declared type. Importing this module imports pyarrow."""

from typing import Any

import pyarrow as pa

from headrace._engine.core.typeinfo import BYTES, Types
from headrace.datastream.formats._exact import MICRO, MILLI, NANO, SECOND
from headrace.table.types import DataType, RowField

PLAIN = {
    Types.STRING(): pa.string(),
    BYTES: pa.binary(),
    Types.BOOLEAN(): pa.bool_(),
    Types.BYTE(): pa.int8(),
    Types.SHORT(): pa.int16(),
    Types.INT(): pa.int32(),
    Types.LONG(): pa.int64(),
    Types.FLOAT(): pa.float32(),
    Types.DOUBLE(): pa.float64(),
}
NANOS_IN = {"s": SECOND, "ms": MILLI, "us": MICRO, "ns": NANO}


def fields_of(row_type: DataType) -> list[RowField]:
    return [part for part in row_type._parts if isinstance(part, RowField)]


def inner_types(declared: DataType) -> list[DataType]:
    return [part.data_type if isinstance(part, RowField) else part for part in declared._parts]


def arrow_field(name: str, declared: DataType) -> Any:
    return pa.field(name, arrow_type(declared), declared._nullable)


def arrow_schema(row_type: DataType) -> Any:
    return pa.schema([arrow_field(each.name, each.data_type) for each in fields_of(row_type)])


def arrow_type(declared: DataType) -> Any:
    name, parts = declared._name, inner_types(declared)
    if declared._type_info in PLAIN:
        return PLAIN[declared._type_info]
    if name == "ROW":
        return pa.struct([arrow_field(f.name, f.data_type) for f in fields_of(declared)])
    if name == "ARRAY":
        return pa.list_(arrow_field("element", parts[0]))
    if name == "MAP":
        return pa.map_(arrow_type(parts[0]), arrow_field("value", parts[1]))
    if name == "DECIMAL":
        return pa.decimal128(*declared._sizes)
    if name == "DATE":
        return pa.date32()
    [precision] = declared._sizes
    if name == "TIME":
        return pa.time32("ms") if precision <= 3 else pa.time64("us")
    unit = "ms" if precision <= 3 else "us"
    if name == "TIMESTAMP":
        return pa.timestamp(unit)
    return pa.timestamp("ns" if precision > 6 else unit, "UTC")


def require_values(array: Any, declared: DataType) -> Any:
    if array.null_count and not declared._nullable:
        raise ValueError("it must have a value")
    return array
