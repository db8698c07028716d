"""A batch of records as columns, and a function's columns as records."""

import dataclasses
from collections.abc import Mapping, Sequence
from contextlib import suppress
from operator import attrgetter, itemgetter
from typing import Any

from headrace._engine.core.arguments import describe
from headrace._engine.core.errors import BadRecordError
from headrace._engine.core.extras import import_extra
from headrace._engine.core.row import Row, make_row

BATCH_FORMATS = "list", "arrow", "numpy"
_SINGLE_COLUMN = "value"


def library_for(batch_format: str) -> Any:
    purpose = f"map_batches(batch_format={batch_format!r})"
    if batch_format == "arrow":
        return import_extra("pyarrow", "parquet", purpose)
    return import_extra("numpy", "numpy", purpose) if batch_format == "numpy" else None


def as_batch(records: list[Any], batch_format: str, fields: Sequence[str] | None) -> Any:
    """The records in the form that the function asked for. `fields` chooses among the columns."""
    library = library_for(batch_format)
    if library is None:
        return records
    columns = _columns(records, fields)
    if batch_format == "arrow":
        return library.record_batch({_SINGLE_COLUMN: records} if columns is None else columns)
    if columns is None:
        return _array(library, records)
    return {name: _array(library, column) for name, column in columns.items()}


def _array(numpy: Any, column: list[Any]) -> Any:
    """The array holds the objects themselves if NumPy's own types would change them.

    NumPy would turn a mix of numbers and text into text, cut off trailing zero bytes, and round a
    large integer among floats.
    """
    kinds = set(map(type, column))
    if kinds == {float}:
        return numpy.fromiter(column, float, len(column))
    if not any(issubclass(kind, (str, bytes)) for kind in kinds):
        with suppress(ValueError):  # lists of different lengths
            array = numpy.array(column)
            if array.dtype.kind not in "SU" and not _has_rounded(numpy, array, column):
                return array
    return numpy.fromiter(column, object, len(column))


def _has_rounded(numpy: Any, array: Any, column: list[Any]) -> bool:
    if array.dtype != float or not (is_large := abs(array) >= 2**53).any():
        return False
    return bool(numpy.array(column, object)[is_large].tolist() != array[is_large].tolist())


def _columns(records: list[Any], fields: Sequence[str] | None) -> dict[str, list[Any]] | None:
    """None for records that have no fields, such as numbers."""
    if (getters := _getters(records[0])) is None:
        if fields:
            raise BadRecordError(f"map_batches() finds no fields in {describe(records[0])}")
        return None
    if missing := [name for name in fields or () if name not in getters]:
        raise BadRecordError(f"map_batches() finds no field {missing[0]!r} among {[*getters]}")
    try:
        has_length = isinstance(records[0], (Mapping, tuple, Row))
        if not fields and has_length and set(map(len, records)) != {len(getters)}:
            raise LookupError("another number of fields")
        return {name: list(map(getters[name], records)) for name in fields or getters}
    except (LookupError, AttributeError, TypeError) as error:
        raise BadRecordError(
            f"map_batches() needs records that all have the fields {[*(fields or getters)]}, as "
            f"the first of the batch has, but one differs: {error}"
        ) from None


def _getters(record: Any) -> dict[str, Any] | None:
    if isinstance(record, Mapping):
        return {name: itemgetter(name) for name in record}
    if dataclasses.is_dataclass(record):
        return {field.name: attrgetter(field.name) for field in dataclasses.fields(record)}
    if not isinstance(record, (tuple, Row)):
        return None
    names = getattr(record, "_fields", None)
    if names and isinstance(record, Row):
        return {name: itemgetter(name) for name in names}
    names = names or [f"f{index}" for index in range(len(record))]
    return {name: itemgetter(index) for index, name in enumerate(names)}


def as_records(results: Any) -> Sequence[Any]:
    """Plain Python values. A table or a dict of columns gives a `Row` for each of its rows."""
    if hasattr(results, "column_names"):
        results = dict(zip(results.column_names, results.columns, strict=True))
    elif hasattr(results, "columns"):
        results = {str(name): results[name] for name in results.columns}
    if not isinstance(results, Mapping):
        return _as_list(results)
    names, columns = [*results], [*map(_as_list, results.values())]
    if len(set(map(len, columns))) > 1:
        lengths = dict(zip(names, map(len, columns), strict=True))
        raise BadRecordError(f"map_batches() needs columns of one length, not {lengths}")
    return [make_row(list(values), names) for values in zip(*columns, strict=True)]


def _as_list(column: Any) -> list[Any]:
    if hasattr(column, "to_pylist"):
        column = column.to_pylist()
    elif hasattr(column, "tolist"):
        if getattr(column.dtype, "str", "").endswith("8[ns]") and not hasattr(column, "iloc"):
            column = column.astype(column.dtype.str.replace("ns", "us"))  # or it gives integers
        column = column.tolist()
    if isinstance(column, (str, bytes, set, frozenset)) or not hasattr(column, "__iter__"):
        raise BadRecordError(
            f"map_batches() needs a list, an array or columns of results, not {describe(column)}"
        )
    return column if type(column) is list else list(column)
