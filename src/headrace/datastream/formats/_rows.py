"""Rows to columns and back. Formats work a column at a time, which keeps their loops in C."""

from collections.abc import Callable, Iterable, Sequence
from itertools import repeat
from operator import attrgetter
from typing import Any

from headrace._engine.core.arguments import describe, shorten
from headrace._engine.core.conversion import converter
from headrace._engine.core.errors import BadRecordError
from headrace._engine.core.formats import BadValueError
from headrace._engine.core.row import Row, make_row
from headrace._engine.core.typeinfo import (
    BYTES,
    ExternalTypeInfo,
    MapTypeInfo,
    RowTypeInfo,
    SequenceTypeInfo,
    TupleTypeInfo,
    TypeInformation,
    Types,
)
from headrace.table.types import DataType

_VALUES, _FIELDS = attrgetter("_values"), attrgetter("_fields")


def unwrapped(info: TypeInformation) -> TypeInformation:
    return unwrapped(info._type_info) if isinstance(info, ExternalTypeInfo) else info


def require_row_type(call: str, row_type: TypeInformation | DataType) -> RowTypeInfo:
    info = unwrapped(row_type._type_info if isinstance(row_type, DataType) else row_type)
    if not isinstance(info, RowTypeInfo):
        raise TypeError(
            f"{call}() needs a row type, such as Types.ROW_NAMED(...), not {describe(row_type)}"
        )
    if not info.get_field_types():
        raise ValueError(f"{call}() needs a row type with at least one field")
    return info


def parts_of(info: TypeInformation) -> list[TypeInformation]:
    """The types directly inside a container."""
    if isinstance(info, RowTypeInfo | TupleTypeInfo):
        parts = info.get_field_types()
    elif isinstance(info, MapTypeInfo):
        parts = [info._key_type_info, info._value_type_info]
    else:
        parts = [info._element_type] if isinstance(info, SequenceTypeInfo) and info != BYTES else []
    return list(map(unwrapped, parts))


def rows_of(columns: Iterable[Iterable[Any]], names: list[str]) -> list[Row]:
    return list(map(make_row, map(list, zip(*columns, strict=True)), repeat(names)))


def bad_value(
    noun: str, name: str, declared: object, value: object, cause: object
) -> BadValueError:
    """`noun` is what the format calls a part of a record. No `name` means the whole record."""
    place = f"{noun} {name!r}" if name else "the record"
    error = BadValueError(f"{place} is declared as {declared}, but holds {shorten(value)}: {cause}")
    error.column, error.value = name or None, value
    return error


def raw_line(source: bytes) -> str | bytes:
    """A record for a dead letter, without its line end. It stays bytes if it is not UTF-8."""
    source = source.rstrip(b"\r\n")
    try:
        return source.decode()
    except UnicodeDecodeError:
        return source


def map_present(function: Callable[[Any], Any], values: Sequence[Any], null: Any) -> list[Any]:
    if None in values:
        return [null if value is None else function(value) for value in values]
    return list(map(function, values))


class _AnyNames(RowTypeInfo):
    """A row type that takes a row with other names by position, as Flink's formats do."""

    def __init__(self, info: RowTypeInfo) -> None:
        super().__init__(list(map(_with_any_names, parts_of(info))))
        self._names = info.get_field_names()

    def get_field_names(self) -> list[str]:
        return self._names

    def __repr__(self) -> str:
        return repr(RowTypeInfo(self._field_types, self._names))


def _with_any_names(info: TypeInformation) -> TypeInformation:
    if isinstance(info, RowTypeInfo):
        return _AnyNames(info)
    if not (parts := list(map(_with_any_names, parts_of(info)))):
        return info
    if isinstance(info, TupleTypeInfo):
        return Types.TUPLE(parts)
    return Types.MAP(*parts) if isinstance(info, MapTypeInfo) else Types.LIST(*parts)


class RowFitter:
    """Checks the records that a format is to write. Rows, tuples, dicts and objects all fit."""

    def __init__(self, row_type: RowTypeInfo) -> None:
        self._type = row_type
        self._names = set(row_type.get_field_names())
        self._convert: Any = converter(_AnyNames(row_type))

    def __reduce__(self) -> tuple[Any, ...]:
        return RowFitter, (self._type,)

    def rows(self, records: Sequence[Any]) -> list[Row]:
        kinds = set(map(type, records))
        if type(None) in kinds:
            raise BadRecordError(f"the record is declared as {self._type}, but is None")
        if (
            kinds == {Row}
            and set(fields := records[0]._fields or ()) != self._names
            and list(map(_FIELDS, records)).count(fields) == len(records)
        ):
            # The converter is much faster with tuples than with rows of other names.
            records = list(map(tuple, map(_VALUES, records)))
        return list(map(self._convert, records))

    def columns(self, records: Sequence[Any]) -> list[Sequence[Any]]:
        return list(zip(*map(_VALUES, self.rows(records)), strict=True)) or [()] * len(self._names)
