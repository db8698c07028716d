"""Converts between SQL's types, the public `DataType`, and a stream's type information."""

from collections.abc import Sequence
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from typing import Any

from headrace._engine.core import typeinfo
from headrace._engine.core.arguments import describe
from headrace._engine.core.durations import Instant
from headrace._engine.core.row import Row
from headrace._engine.core.typeinfo import TypeInformation, Types
from headrace._sql import types
from headrace._sql.errors import SqlError, unsupported
from headrace._sql.types import MAX_LENGTH, SqlType, array_of, decimal, map_of, row_of
from headrace.table.types import DataType, DataTypes

_INSTANT = SqlType("TIMESTAMP_LTZ", precision=9)
_OF_TYPE_INFO = {
    Types.BOOLEAN(): types.BOOLEAN,
    Types.BYTE(): types.TINYINT,
    Types.SHORT(): types.SMALLINT,
    Types.INT(): types.INT,
    Types.LONG(): types.BIGINT,
    Types.FLOAT(): types.FLOAT,
    Types.DOUBLE(): types.DOUBLE,
    Types.CHAR(): SqlType("CHAR", precision=1),
    Types.STRING(): types.STRING,
    Types.BIG_INT(): decimal(38, 0),
    Types.BIG_DEC(): decimal(38, 18),
    Types.SQL_DATE(): types.DATE,
    Types.SQL_TIME(): types.TIME,
    Types.SQL_TIMESTAMP(): types.timestamp(9),
    Types.INSTANT(): _INSTANT,
    typeinfo.LOCAL_DATE: types.DATE,
    typeinfo.LOCAL_TIME: types.TIME,
    typeinfo.LOCAL_DATE_TIME: types.timestamp(9),
    typeinfo.BYTES: types.BYTES,
}
# The order counts, since a bool is an int and a datetime is a date.
_OF_CLASS: list[tuple[Any, SqlType]] = [
    (bool, types.BOOLEAN),
    (int, types.BIGINT),
    (float, types.DOUBLE),
    (str, types.STRING),
    ((bytes, bytearray), types.BYTES),
    (Decimal, decimal(38, 18)),
    (datetime, types.timestamp(6)),
    (Instant, _INSTANT),
    (date, types.DATE),
    (time, types.TIME),
    (timedelta, types.DURATION),
    (type(None), types.NULL),
]


def sql_type(given: DataType | str) -> SqlType:
    if isinstance(given, str):
        from headrace._sql.syntax.statements import parse_type

        return parse_type(given)
    if not isinstance(given, DataType):
        raise TypeError(f"expected a type such as DataTypes.INT() or 'INT', not {describe(given)}")
    if given._name in ("STRING", "BYTES"):
        return (types.STRING if given._name == "STRING" else types.BYTES).with_nullable(
            given._nullable
        )
    precision, scale = (*given._sizes, 0, 0)[:2]
    parts = tuple(
        sql_type(each if isinstance(each, DataType) else each.data_type) for each in given._parts
    )
    names = tuple(each.name for each in given._parts if not isinstance(each, DataType))
    return SqlType(given._name, given._nullable, precision, scale, parts, names)


def data_type(type_: SqlType) -> DataType:
    name, parts = type_.name, [data_type(each) for each in type_.parts]
    if name == "ROW":
        return DataTypes.ROW(list(map(DataTypes.FIELD, type_.names, parts)), type_.nullable)
    if type_.is_interval or name in ("RAW", "NULL"):
        return DataType(name, Types.PICKLED_BYTE_ARRAY(), type_.nullable)
    sizes: Sequence[int] = ()
    if type_.precision == MAX_LENGTH:
        name = "STRING" if type_.is_text else "BYTES"
    elif name == "DECIMAL":
        sizes = type_.precision, type_.scale
    elif type_.is_text or type_.is_binary:
        sizes = [max(type_.precision, 1)]
    elif type_.is_time_point and name != "DATE":
        sizes = [type_.precision]
    result: DataType = getattr(DataTypes, name)(*parts, *sizes, nullable=type_.nullable)
    return result


def type_information(type_: SqlType) -> TypeInformation:
    return data_type(type_)._type_info


def type_of_information(info: TypeInformation) -> SqlType:
    if info in _OF_TYPE_INFO:
        return _OF_TYPE_INFO[info]
    if isinstance(info, typeinfo.ExternalTypeInfo):
        return type_of_information(info._type_info)
    if isinstance(info, typeinfo.RowTypeInfo):
        return row_of(info.get_field_names(), map(type_of_information, info.get_field_types()))
    if isinstance(info, typeinfo.TupleTypeInfo):
        # Flink takes the numbers and the booleans of a tuple for Java's primitives.
        parts = [type_of_information(each) for each in info.get_field_types()]
        parts = [
            p.not_null if p.is_integer or p.is_approximate or p.name == "BOOLEAN" else p
            for p in parts
        ]
        return row_of([f"f{index}" for index in range(len(parts))], parts)
    if isinstance(info, typeinfo.MapTypeInfo):
        return map_of(*map(type_of_information, (info._key_type_info, info._value_type_info)))
    if isinstance(info, typeinfo.SequenceTypeInfo):
        return array_of(type_of_information(info._element_type))
    return types.RAW


def type_of_values(values: Sequence[Any]) -> SqlType:
    """The type that fits all of these Python objects."""
    present = [each for each in values if each is not None]
    first = present[0] if present else None
    if isinstance(first, (Row, tuple)):
        if any(not isinstance(each, (Row, tuple)) or len(each) != len(first) for each in present):
            raise SqlError("The rows do not all have the same number of fields.")
        names = getattr(first, "_fields", None) or [f"_{n + 1}" for n in range(len(first))]
        return row_of(names, [type_of_values(column) for column in zip(*present, strict=True)])
    if isinstance(first, list):
        return array_of(type_of_values([item for each in present for item in each]))
    if isinstance(first, dict):
        keys = type_of_values([key for each in present for key in each])
        return map_of(keys, type_of_values([value for each in present for value in each.values()]))
    return types.common_type(
        [_type_of_class(each) for each in {type(v) for v in present} or [type(None)]]
    )


def _type_of_class(cls: type) -> SqlType:
    for classes, type_ in _OF_CLASS:
        if issubclass(cls, classes):
            return type_
    raise unsupported(f"values of the class {cls.__name__} in a table")
