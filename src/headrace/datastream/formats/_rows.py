"""Rows to columns and back. Formats work a column at a time, which keeps their loops in C."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from itertools import repeat
from typing import Any

from headrace._engine.core.arguments import describe, shorten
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
)
from headrace.table.types import DataType, RowField


@dataclass(frozen=True)
class EvolvedField(RowField):
    """A field of an Avro schema, which older files may have under another name, or lack."""

    aliases: tuple[str, ...] = ()
    default: Callable[[], Any] | None = None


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


def spelled(
    noun: str,
    name: str,
    declared: object,
    spell: Callable[[Any], Any],
    values: Sequence[Any],
    null: Any,
) -> list[Any]:
    """`map_present` for a column that is being written. An error names it and the value."""
    try:
        return map_present(spell, values, null)
    except (ValueError, OverflowError):
        for value in values:
            try:
                map_present(spell, [value], null)
            except (ValueError, OverflowError) as error:
                raise bad_value(noun, name, declared, value, error) from None
        raise


def map_present(function: Callable[[Any], Any], values: Sequence[Any], null: Any) -> list[Any]:
    if None in values:
        return [null if value is None else function(value) for value in values]
    return list(map(function, values))
