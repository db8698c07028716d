"""Makes Arrow arrays of the values of a declared type. Importing this module imports pyarrow."""

from collections.abc import Sequence
from itertools import accumulate, chain
from typing import Any

import pyarrow as pa

from headrace._engine.core.typeinfo import LOCAL_DATE_TIME, LOCAL_TIME, Types
from headrace.datastream.formats._arrow_types import (
    NANOS_IN,
    arrow_type,
    inner_types,
    require_values,
)
from headrace.datastream.formats._exact import (
    MICRO,
    OUT_OF_RANGE,
    count_of,
    decimal_fitter,
    nanos_of,
)
from headrace.datastream.formats._rows import map_present
from headrace.table.types import DataType


def to_array(values: Sequence[Any], declared: DataType) -> Any:
    """`values` have the type's Python class already. Raises ValueError if one does not fit."""
    return require_values(_to_nullable_array(values, declared), declared)


def _to_nullable_array(values: Sequence[Any], declared: DataType) -> Any:
    wanted, info = arrow_type(declared), declared._type_info
    if declared._parts:
        present = [value for value in values if value is not None]
        array = _container_array(present, declared, wanted)
        if len(present) == len(values):
            return array
        counter = iter(range(len(present)))
        return array.take(pa.array([None if v is None else next(counter) for v in values], "int64"))
    if declared._name == "DECIMAL":
        values = map_present(decimal_fitter(*declared._sizes), values, None)
    elif info == Types.INSTANT():
        unit = NANOS_IN[wanted.unit]
        values = map_present(lambda at: count_of(nanos_of(at), unit), values, None)
    elif info in (LOCAL_TIME, LOCAL_DATE_TIME) and wanted.unit != "us":
        # Arrow would cut the digits that the unit lacks.
        for micros in {value.microsecond for value in values if value is not None}:
            count_of(micros * MICRO, NANOS_IN[wanted.unit])
    try:
        return pa.array(values, wanted)
    except OverflowError:
        raise ValueError(OUT_OF_RANGE) from None


def _container_array(values: list[Any], declared: DataType, wanted: Any) -> Any:
    parts = inner_types(declared)
    if declared._name == "ROW":
        columns = list(zip(*values, strict=True)) or [()] * len(parts)
        return pa.StructArray.from_arrays(list(map(to_array, columns, parts)), fields=list(wanted))
    offsets = pa.array(accumulate(map(len, values), initial=0), pa.int32())
    elements = list(chain.from_iterable(values))
    if declared._name == "ARRAY":
        return pa.ListArray.from_arrays(offsets, to_array(elements, parts[0]), wanted)
    items = to_array(list(chain.from_iterable(map(dict.values, values))), parts[1])
    return pa.MapArray.from_arrays(offsets, to_array(elements, parts[0].not_null()), items, wanted)
