"""Converts columns between Arrow arrays and the Python values of a declared type.

Importing this module imports pyarrow.
"""

from collections.abc import Callable, Sequence
from datetime import UTC, datetime
from decimal import ROUND_HALF_UP, Context, Decimal
from itertools import accumulate, chain, pairwise
from typing import Any

import pyarrow as pa

from headrace._engine.core.durations import Instant
from headrace._engine.core.typeinfo import BYTES, Types
from headrace.datastream.formats._rows import map_present, rows_of
from headrace.datastream.formats._scalars import OUT_OF_RANGE, date_of
from headrace.table.types import DataType, RowField

Read = Callable[[Any], list[Any]]

_PLAIN = {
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
_NANOS_IN = {"s": 10**9, "ms": 10**6, "us": 10**3, "ns": 1}
_FAMILIES = (
    ("int", "uint", "halffloat", "float", "double", "decimal"),
    ("string", "binary", "large_string", "large_binary", "fixed_size_binary"),
    ("timestamp", "date"),
    ("time32", "time64"),
    ("bool",),
    ("list", "large_list", "fixed_size_list"),
    ("map",),
    ("struct",),
)
"""How the names of the Arrow types start that can stand for each other."""


def fields_of(row_type: DataType) -> list[RowField]:
    return [part for part in row_type._parts if isinstance(part, RowField)]


def _parts(declared: DataType) -> list[DataType]:
    return [part.data_type if isinstance(part, RowField) else part for part in declared._parts]


def arrow_field(name: str, declared: DataType) -> Any:
    return pa.field(name, arrow_type(declared), declared._nullable)


def arrow_type(declared: DataType) -> Any:
    name, parts = declared._name, _parts(declared)
    if declared._type_info in _PLAIN:
        return _PLAIN[declared._type_info]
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


def _require_values(array: Any, declared: DataType) -> Any:
    if array.null_count and not declared._nullable:
        raise ValueError("it must have a value")
    return array


# Reading


def reader(stored: Any, declared: DataType, in_local_zone: bool = False) -> Read:
    """Raises TypeError if no value could fit. The reader raises ValueError if one does not."""
    read = _nullable_reader(stored, declared)
    if in_local_zone:
        return lambda array: map_present(_to_local, read(_require_values(array, declared)), None)
    return lambda array: read(_require_values(array, declared))


def plain_array(array: Any, declared: DataType) -> Any:
    """Numbers, booleans or strings in exactly the declared type. Raises for anything else."""
    if declared._type_info not in _PLAIN or isinstance(array.type, pa.BaseExtensionType):
        raise TypeError
    wanted = _PLAIN[declared._type_info]
    array = _require_values(array if array.type == wanted else array.cast(wanted), declared)
    array.validate(full=True)  # Parquet's strings need not be UTF-8
    return array


def _to_local(moment: datetime) -> datetime:
    return moment.replace(tzinfo=UTC).astimezone().replace(tzinfo=None)


def _nullable_reader(stored: Any, declared: DataType) -> Read:
    if pa.types.is_null(stored):
        return lambda array: [None] * len(array)
    if pa.types.is_dictionary(stored):
        read = _nullable_reader(stored.value_type, declared)
        return lambda array: read(array.dictionary_decode())
    wanted, name = arrow_type(declared), declared._name
    if stored == pa.uuid():
        return _uuid_reader(wanted)
    if isinstance(stored, pa.BaseExtensionType):
        read = _nullable_reader(stored.storage_type, declared)
        return lambda array: read(array.storage)
    if not any(str(stored).startswith(f) and str(wanted).startswith(f) for f in _FAMILIES):
        raise TypeError
    if name in ("ROW", "ARRAY", "MAP"):
        return (_struct_reader if name == "ROW" else _list_reader)(stored, declared)
    if name == "TIMESTAMP_LTZ":
        if not pa.types.is_timestamp(stored):
            raise TypeError
        nanos = _NANOS_IN[stored.unit]
        return lambda array: map_present(
            lambda count: Instant(*divmod(count * nanos, 10**9)),
            array.view(pa.int64()).to_pylist(),
            None,
        )
    if name == "DATE" and pa.types.is_timestamp(stored):
        return lambda array: map_present(date_of, _in_micros(array, pa.timestamp("us")), None)
    if name in ("TIMESTAMP", "TIME"):
        in_micros = pa.timestamp("us") if name == "TIMESTAMP" else pa.time64("us")
        return lambda array: _in_micros(array, in_micros)
    if stored == wanted:
        return lambda array: array.to_pylist()
    if pa.types.is_integer(stored) and name == "DECIMAL":
        # Arrow refuses by the integer's width, not by its value.
        return lambda array: array.cast(pa.decimal128(20)).cast(wanted).to_pylist()
    return lambda array: array.cast(wanted).to_pylist()


def _uuid_reader(wanted: Any) -> Read:
    if wanted == pa.string():
        return lambda array: map_present(str, array.to_pylist(), None)
    if wanted != pa.binary():
        raise TypeError
    return lambda array: array.storage.to_pylist()


def _in_micros(array: Any, wanted: Any) -> list[Any]:
    if array.type != wanted:
        from pyarrow.compute import CastOptions

        array = array.cast(options=CastOptions(wanted, allow_time_truncate=True))
    try:
        return list(array.to_pylist())
    except OverflowError:
        raise ValueError("it is outside the years 1 to 9999") from None


def _around_nulls(read: Read) -> Read:
    """What lies under a null container is arbitrary, so only the others are read."""

    def read_present(array: Any) -> list[Any]:
        if not array.null_count:
            return read(array)
        present = iter(read(array.drop_null()))
        return [next(present) if valid else None for valid in array.is_valid().to_pylist()]

    return read_present


def _struct_reader(stored: Any, declared: DataType) -> Read:
    fields = fields_of(declared)
    names = [field.name for field in fields]
    places = list(map(stored.get_field_index, names))
    if max(places, default=-1) < 0:
        raise TypeError
    reads = [
        reader(stored[place].type if place >= 0 else pa.null(), field.data_type)
        for place, field in zip(places, fields, strict=True)
    ]

    def read_rows(array: Any) -> list[Any]:
        children = [array.field(p) if p >= 0 else pa.nulls(len(array)) for p in places]
        return rows_of([read(c) for read, c in zip(reads, children, strict=True)], names)

    return _around_nulls(read_rows)


def _list_reader(stored: Any, declared: DataType) -> Read:
    is_map = declared._name == "MAP"
    inner = (stored.key_type, stored.item_type) if is_map else (stored.value_type,)
    reads = list(map(reader, inner, _parts(declared)))

    def read_lists(array: Any) -> list[Any]:
        if pa.types.is_fixed_size_list(stored):
            array = array.cast(pa.list_(stored.value_field))
        offsets = array.offsets.to_pylist()
        first = offsets[0]
        flat = array.values[first : offsets[-1]]
        if is_map:
            values = list(zip(reads[0](flat.field(0)), reads[1](flat.field(1)), strict=True))
        else:
            values = reads[0](flat)
        lists = [values[start - first : end - first] for start, end in pairwise(offsets)]
        return list(map(dict, lists)) if is_map else lists

    return _around_nulls(read_lists)


# Writing


def to_array(values: Sequence[Any], declared: DataType) -> Any:
    """`values` have the type's Python class already. Raises ValueError if one does not fit."""
    return _require_values(_to_nullable_array(values, declared), declared)


def _to_nullable_array(values: Sequence[Any], declared: DataType) -> Any:
    wanted, name = arrow_type(declared), declared._name
    if declared._parts:
        present = [value for value in values if value is not None]
        array = _container_array(present, declared, wanted)
        if len(present) == len(values):
            return array
        counter = iter(range(len(present)))
        return array.take(pa.array([None if v is None else next(counter) for v in values], "int64"))
    if name == "DECIMAL":
        values = map_present(_rounding(*declared._sizes), values, None)
    elif name == "TIMESTAMP_LTZ":
        unit = _NANOS_IN[wanted.unit]
        values = map_present(lambda at: (at.seconds * 10**9 + at.nanos) // unit, values, None)
    try:
        return pa.array(values, wanted)
    except OverflowError:
        raise ValueError(OUT_OF_RANGE) from None


def _container_array(values: list[Any], declared: DataType, wanted: Any) -> Any:
    parts = _parts(declared)
    if declared._name == "ROW":
        columns = list(zip(*values, strict=True)) or [()] * len(parts)
        return pa.StructArray.from_arrays(list(map(to_array, columns, parts)), fields=list(wanted))
    offsets = pa.array(accumulate(map(len, values), initial=0), pa.int32())
    elements = list(chain.from_iterable(values))
    if declared._name == "ARRAY":
        return pa.ListArray.from_arrays(offsets, to_array(elements, parts[0]), wanted)
    items = to_array(list(chain.from_iterable(map(dict.values, values))), parts[1])
    return pa.MapArray.from_arrays(offsets, to_array(elements, parts[0].not_null()), items, wanted)


def _rounding(precision: int, scale: int) -> Callable[[Decimal], Decimal]:
    context = Context(prec=precision, rounding=ROUND_HALF_UP, traps=[])
    step = Decimal(f"1e-{scale}")

    def rounded(number: Decimal) -> Decimal:
        if not (result := context.quantize(number, step)).is_finite():
            raise ValueError(OUT_OF_RANGE)
        return result

    return rounded
