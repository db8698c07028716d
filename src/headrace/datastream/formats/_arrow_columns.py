"""Arrow arrays with no object for each value. Importing this module imports pyarrow.

Compiled code turns each field into bytes or a number, having made sure that it fits its type
exactly. So the cast of such a column to its Arrow type cannot fail, and changes no value.
"""

from collections.abc import Callable
from operator import call
from typing import Any

import pyarrow as pa

from headrace._engine.core.columns import Column, Encoding
from headrace.datastream.formats._arrow_types import NANOS_IN, arrow_type, fields_of
from headrace.datastream.formats._exact import EPOCH, MICRO
from headrace.datastream.formats._plain import plain_decimal, plain_row
from headrace.datastream.formats._rows import require_row_type
from headrace.table.types import DataType

Store = Callable[[Any], Any]

_STORED = {bytes: pa.large_binary(), int: pa.int64(), float: pa.float64(), bool: pa.uint8()}
_FIRST_DAY = EPOCH.date()


def arrow_encoding(row_type: DataType) -> Encoding | None:
    """None unless each field is text, bytes, a number, a boolean, a date or a local timestamp."""
    declared = [field.data_type for field in fields_of(row_type)]
    ways = [way for each in declared if (way := _way_to_store(arrow_type(each)))]
    if len(ways) < len(declared):
        return None
    fit = plain_row(require_row_type("for_row_type", row_type))
    stores = tuple(
        _or_none(way[1], each._nullable) for way, each in zip(ways, declared, strict=True)
    )
    return Encoding(
        lambda record, _: tuple(map(call, stores, fit(record))), tuple(way[0] for way in ways)
    )


def array_of(column: Column, wanted: Any) -> Any:
    count, validity = len(column), None
    if column.present:
        validity = _as_array(pa.uint8(), count, column.present).cast("bool").buffers()[1]
    parts = [column.data] if column.offsets is None else [column.offsets, column.data]
    array = _as_array(_STORED[column.item_class], count, *parts, validity=validity)
    if pa.types.is_decimal(wanted):
        array = array.view(pa.large_string())
    return (array.cast("int32") if pa.types.is_date(wanted) else array).cast(wanted)


def _as_array(stored: Any, count: int, *parts: Any, validity: Any = None) -> Any:
    return pa.Array.from_buffers(stored, count, [validity, *map(pa.py_buffer, parts)])


def _or_none(store: Store, is_nullable: bool) -> Store:
    def store_or_pass(value: Any) -> Any:
        if value is None and not is_nullable:
            raise ValueError
        return None if value is None else store(value)

    return store_or_pass


def _way_to_store(wanted: Any) -> tuple[type, Store] | None:
    for is_kind, item_class in (
        (pa.types.is_string, bytes),
        (pa.types.is_binary, bytes),
        (pa.types.is_boolean, bool),
        (pa.types.is_integer, int),
        (pa.types.is_floating, float),
    ):
        if is_kind(wanted):
            return item_class, lambda value: value
    if pa.types.is_date(wanted):
        return int, lambda day: (day - _FIRST_DAY).days
    if pa.types.is_timestamp(wanted) and not wanted.tz:
        return int, _time_counter(NANOS_IN[wanted.unit] // MICRO)
    if pa.types.is_decimal(wanted):
        return bytes, plain_decimal(wanted.precision, wanted.scale)
    return None


def _time_counter(micros_in_unit: int) -> Store:
    def count(moment: Any) -> int:
        span = moment - EPOCH
        micros: int = (span.days * 86_400 + span.seconds) * 1_000_000 + span.microseconds
        if micros % micros_in_unit:
            raise ValueError
        return micros // micros_in_unit

    return count
