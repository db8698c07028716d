"""Reads Arrow arrays as the values of a declared type. Importing this module imports pyarrow.

Arrow's own casts round decimals and floats, so they are used only where they cannot.

Arrow gives an INT96 timestamp either in microseconds, or in nanoseconds that wrap around outside
the years 1677 to 2262. A file with one is therefore read both ways, and the functions here take
the same column once or twice: in microseconds first.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from datetime import UTC, datetime
from decimal import Decimal
from itertools import accumulate, pairwise
from typing import Any, NamedTuple

import pyarrow as pa

from headrace._engine.core.arguments import shorten
from headrace._engine.core.typeinfo import LOCAL_DATE_TIME, Types
from headrace.datastream.formats._arrow_types import (
    NANOS_IN,
    PLAIN,
    arrow_type,
    fields_of,
    inner_types,
    require_values,
)
from headrace.datastream.formats._exact import (
    MICRO,
    OUT_OF_YEARS,
    date_of,
    datetime_at,
    decimal_fitter,
    instant_at,
    nearest_double,
    nearest_single,
    same_keys,
    time_at,
    whole,
)
from headrace.datastream.formats._rows import EvolvedField, map_present, rows_of
from headrace.table.types import DataType, RowField

Read = Callable[..., list[Any]]

_NUMBERS = "int", "uint", "halffloat", "float", "double", "decimal"
_FAMILIES = (
    _NUMBERS,
    ("string", "binary", "large_string", "large_binary", "fixed_size_binary"),
    ("timestamp", "date"),
    ("time32", "time64"),
    ("bool",),
    ("list", "large_list", "fixed_size_list"),
    ("map",),
    ("struct",),
)
"""How the names of the Arrow types start that can stand for each other."""
_IN_ARROW: dict[object, Any] = {datetime_at: pa.timestamp("us"), time_at: pa.time64("us")}
"""The type whose values Arrow gives just as each function does."""


class Matching(NamedTuple):
    """How one file is read."""

    is_case_sensitive: bool
    has_local_int96: bool
    report_missing: Callable[[str], None]
    """Gets the path of each declared field that the file lacks."""


class MismatchError(Exception):
    """No value of a column could fit its declaration. The message says why."""


class Column(NamedTuple):
    """A declared field of the file's rows, or of a struct."""

    field: RowField
    stored_name: str | None
    read: Read
    """Raises ValueError if a value does not fit."""


def columns_of(
    stored: Sequence[Any], declared: DataType, matching: Matching, path: str = ""
) -> list[Column]:
    """`stored` has the file's schema, or the type of a struct."""
    fields, names = fields_of(declared), [field.name for field in stored[0]]
    declared_names = {field.name for field in fields}
    spare = [name for name in names if name not in declared_names]
    found = [_stored_name(field, names, spare, matching, path) for field in fields]
    if not any(name is not None for name in found):
        raise MismatchError(
            f" has none of the columns {shorten([path + field.name for field in fields])}. It has "
            f"{shorten([path + name for name in names])}"
        )
    columns = []
    for field, name in zip(fields, found, strict=True):
        if name is None:
            read = _missing_reader(field, names, matching, path)
        else:
            types = [each.field(name).type for each in stored]
            read = _reader(types, field.data_type, matching, path + name)
        columns.append(Column(field, name, read))
    return columns


def _stored_name(
    field: RowField, names: list[str], spare: list[str], matching: Matching, path: str
) -> str | None:
    """`spare` has the stored names that are not exactly those of a declared field."""
    aliases = field.aliases if isinstance(field, EvolvedField) else ()
    matches = [field.name] * names.count(field.name) or [name for name in spare if name in aliases]
    if not matches:
        matches = [name for name in spare if name.lower() == field.name.lower()]
        if matches and matching.is_case_sensitive:
            raise MismatchError(
                f" has no column {path + field.name!r}, but has {path + matches[0]!r}. Declare "
                "that name, or pass is_case_sensitive=False"
            )
    if len(matches) > 1:
        raise _needs_one(field, names, path)
    return matches[0] if matches else None


def _needs_one(field: RowField, names: list[str], path: str) -> MismatchError:
    return MismatchError(f" needs one column {path + field.name!r}, but has {shorten(names)}")


def _missing_reader(field: RowField, names: list[str], matching: Matching, path: str) -> Read:
    if isinstance(field, EvolvedField) and (default := field.default):
        return lambda array, *_: [default() for _ in range(len(array))]
    if not field.data_type._nullable:
        raise _needs_one(field, names, path)
    matching.report_missing(path + field.name)
    return lambda array, *_: [None] * len(array)


def plain_array(array: Any, declared: DataType) -> Any:
    """Scalars that native code can hold, in exactly the declared type. Raises for anything else."""
    if declared._type_info in PLAIN and not isinstance(array.type, pa.BaseExtensionType):
        array = _cast(array, PLAIN[declared._type_info])
    elif declared._name not in ("DECIMAL", "DATE", "TIMESTAMP") or array.type != arrow_type(
        declared
    ):
        raise TypeError
    elif declared._name != "DECIMAL":
        import pyarrow.compute as pc

        try:
            pc.min_max(array).as_py()
        except OverflowError:
            raise ValueError(OUT_OF_YEARS) from None
    require_values(array, declared).validate(full=True)  # Parquet's strings need not be UTF-8
    return array


def _cast(array: Any, wanted: Any) -> Any:
    """Raises ValueError if Arrow might alter a value, even one that could be converted."""
    if pa.types.is_dictionary(array.type):
        array = array.dictionary_decode()
    if array.type == wanted:
        return array
    if pa.types.is_decimal(array.type) or pa.types.is_decimal(wanted):
        raise ValueError
    import pyarrow.compute as pc

    converted = array.cast(wanted)
    # Floats overflow in silence: to infinity, and on some processors to the largest integer.
    if pa.types.is_floating(array.type) and wanted != pa.float64():
        largest = pc.max(pc.abs(array.cast(pa.float64()))).as_py() or 0
        if largest >= (2.0**127 if wanted == pa.float32() else 2.0**31):
            raise ValueError
    return converted


def _reader(stored: Sequence[Any], declared: DataType, matching: Matching, path: str) -> Read:
    read = _nullable_reader(stored, declared, matching, path)
    return lambda array, *more: read(require_values(array, declared), *more)


def _nullable_reader(
    stored: Sequence[Any], declared: DataType, matching: Matching, path: str
) -> Read:
    kind, wanted, name = stored[0], arrow_type(declared), declared._name
    if pa.types.is_null(kind):
        return lambda array, *_: [None] * len(array)
    if kind == pa.uuid() and wanted == pa.string():
        return lambda array, *_: map_present(str, array.to_pylist(), None)
    if isinstance(kind, pa.BaseExtensionType):
        read = _nullable_reader([each.storage_type for each in stored], declared, matching, path)
        return lambda *arrays: read(*[getattr(each, "storage", each) for each in arrays])
    if pa.types.is_dictionary(kind):
        read = _nullable_reader([kind.value_type], declared, matching, path)
        return lambda array, *_: read(array.dictionary_decode())
    if not any(str(kind).startswith(f) and str(wanted).startswith(f) for f in _FAMILIES) or (
        declared._type_info == Types.INSTANT() and not pa.types.is_timestamp(kind)
    ):
        raise MismatchError(f": column {path!r} is declared as {declared}, but is stored as {kind}")
    if name in ("ROW", "ARRAY", "MAP"):
        container = _struct_reader if name == "ROW" else _list_reader
        return _around_nulls(container(stored, declared, matching, path))
    if pa.types.is_temporal(kind):
        return _time_reader(stored, declared, matching)
    if str(kind).startswith(_NUMBERS):
        return _number_reader(declared, wanted)
    return lambda array, *_: _cast(array, wanted).to_pylist()


def _number_reader(declared: DataType, wanted: Any) -> Read:
    fit: Callable[[Any], Any] = {"FLOAT": nearest_single, "DOUBLE": nearest_double}.get(
        declared._name, lambda number: whole(number, declared._type_info)
    )
    if declared._name == "DECIMAL":
        fit_decimal = decimal_fitter(*declared._sizes)
        fit = lambda number: fit_decimal(Decimal(str(number)))  # noqa: E731

    def read(array: Any, *_: Any) -> list[Any]:
        with suppress(ValueError):
            return list(_cast(array, wanted).to_pylist())
        if array.type == pa.float16():
            array = array.cast(pa.float32())
        return map_present(fit, array.to_pylist(), None)

    return read


def _time_reader(stored: Sequence[Any], declared: DataType, matching: Matching) -> Read:
    is_int96 = stored[0] != stored[-1]
    is_local = is_int96 and matching.has_local_int96
    value_at: Callable[[int], Any] = instant_at
    if declared._type_info == LOCAL_DATE_TIME:
        value_at = _local_datetime_at if is_local else datetime_at
    elif declared._name == "DATE":
        value_at = lambda nanos: date_of(datetime_at(nanos))  # noqa: E731
    elif declared._name == "TIME":
        value_at = time_at
    in_arrow = _IN_ARROW.get(value_at)
    if declared._name == "DATE" and stored[0] == pa.date32():
        in_arrow = pa.date32()

    def read(array: Any, *more: Any) -> list[Any]:
        finer = _past_micros(array, more[0]) if is_int96 else None
        if in_arrow and not (finer and any(finer)):
            # Arrow is much faster, but its errors would not say what to do.
            with suppress(ValueError, OverflowError):
                converted = array if array.type == in_arrow else array.cast(in_arrow)
                converted.validate(full=True)
                return list(converted.to_pylist())
        if pa.types.is_date(array.type):
            array = array.cast(pa.timestamp("s"))
        unit = NANOS_IN[array.type.unit]
        counts = array.view(f"int{array.type.bit_width}").to_pylist()
        return [
            None if count is None else value_at(count * unit + nanos)
            for count, nanos in zip(counts, finer or [0] * len(counts), strict=True)
        ]

    return read


def _past_micros(micros: Any, nanos: Any) -> list[int]:
    """The product wraps around just as the nanoseconds have, so the difference is right."""
    import pyarrow.compute as pc

    whole_micros = pc.multiply(micros.view(pa.int64()), MICRO)
    return list(pc.subtract(nanos.view(pa.int64()), whole_micros).to_pylist())


def _local_datetime_at(nanos: int) -> datetime:
    try:
        return datetime_at(nanos).replace(tzinfo=UTC).astimezone().replace(tzinfo=None)
    except OverflowError:
        raise ValueError(OUT_OF_YEARS) from None


def _around_nulls(read: Read) -> Read:
    """What lies under a null container is arbitrary, so only the others are read."""

    def read_present(*arrays: Any) -> list[Any]:
        if not arrays[0].null_count:
            return read(*arrays)
        present = iter(read(*[each.drop_null() for each in arrays]))
        return [next(present) if valid else None for valid in arrays[0].is_valid().to_pylist()]

    return read_present


def _struct_reader(
    stored: Sequence[Any], declared: DataType, matching: Matching, path: str
) -> Read:
    columns = columns_of(stored, declared, matching, f"{path}.")
    names = [column.field.name for column in columns]

    def values(arrays: Sequence[Any]) -> Iterator[list[Any]]:
        for _, name, read in columns:
            yield read(*[each if name is None else each.field(name) for each in arrays])

    return lambda *arrays: rows_of(values(arrays), names)


def elements_of(array: Any) -> Any:
    """The elements of all lists, or the entries of all maps, which are structs."""
    if not pa.types.is_map(array.type):
        return array.flatten()
    return array.values[array.offsets[0].as_py() : array.offsets[-1].as_py()]


def _list_reader(stored: Sequence[Any], declared: DataType, matching: Matching, path: str) -> Read:
    parts = inner_types(declared)
    if declared._name == "ARRAY":
        read = _reader([each.value_type for each in stored], parts[0], matching, path)

        def read_lists(*arrays: Any) -> list[Any]:
            values = read(*map(elements_of, arrays))
            ends = accumulate(arrays[0].value_lengths().to_pylist(), initial=0)
            return [values[start:end] for start, end in pairwise(ends)]

        return read_lists
    read_keys = _reader([each.key_type for each in stored], parts[0], matching, path)
    read_items = _reader([each.item_type for each in stored], parts[1], matching, path)

    def read_maps(*arrays: Any) -> list[Any]:
        entries = list(map(elements_of, arrays))
        keys = read_keys(*[each.field(0) for each in entries])
        pairs = list(zip(keys, read_items(*[each.field(1) for each in entries]), strict=True))
        offsets = arrays[0].offsets.to_pylist()
        first = offsets[0]
        return [
            same_keys(dict(pairs[start - first : end - first]), end - start)
            for start, end in pairwise(offsets)
        ]

    return read_maps


def expanded_bytes(array: Any) -> int:
    """The size that an array would have without dictionaries."""
    kind = array.type
    if "dictionary<" not in str(kind) or not len(array):
        return int(array.nbytes)
    if pa.types.is_struct(kind):
        return sum(expanded_bytes(array.field(n)) for n in range(kind.num_fields))
    if not pa.types.is_dictionary(kind):
        return expanded_bytes(elements_of(array))
    import pyarrow.compute as pc

    sizes = pc.binary_length(array.dictionary).take(array.indices)
    return int(array.indices.nbytes + (pc.sum(sizes).as_py() or 0))
