"""Which of a record's values goes into which column."""

import dataclasses
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Protocol

from headrace._engine.core.arguments import describe
from headrace._engine.core.errors import BadRecordError
from headrace._engine.core.row import Row
from headrace.datastream.formats._fitting import places_of

Values = Callable[[Any], Sequence[Any]]


class HasColumns(Protocol):
    """A table, each of whose columns says whether it `has_default`."""

    name: str
    columns: dict[str, Any]


def shown(value: Any, whole: bool = False) -> str:
    try:
        return repr(value) if whole else describe(value)
    except (ValueError, RecursionError):  # it has too many digits, or too many levels
        return f"a {type(value).__name__} that is too large to show"


def field_names(record: Any) -> list[str] | None:
    """None if the record's fields have only positions."""
    if isinstance(record, Mapping):
        return list(record)
    if dataclasses.is_dataclass(record):
        return [field.name for field in dataclasses.fields(record)]
    names = getattr(record, "_fields", None) if isinstance(record, (Row, tuple)) else None
    is_numbered = names and all(name == f"f{index}" for index, name in enumerate(names))
    return list(names) if names and not is_numbered else None


def columns_for(record: Any, table: HasColumns) -> list[str]:
    """For a sink that names none: the record's own, or else the table's in their order."""
    if names := field_names(record):
        return names
    count = len(record) if isinstance(record, (Row, tuple, list)) else 1
    without_default = [name for name, column in table.columns.items() if not column.has_default]
    for columns in list(table.columns), without_default:
        if len(columns) == count:
            return columns
    raise BadRecordError(
        f"the table {table.name!r} has the columns {list(table.columns)}, which do not fit "
        f"{describe(record)}. Pass the sink its columns"
    )


def values_getter(record: Any, columns: list[str], may_leave_out: bool) -> Values | None:
    """For records of this one's class. None if such a record is the values as it stands."""
    if isinstance(record, Mapping):
        return lambda each: _by_key(each, columns, may_leave_out)
    if isinstance(record, Row):
        return lambda each: values_of_row(each, columns, may_leave_out)
    names = field_names(record)
    if names and names != columns and set(columns) <= set(names):
        _check_left_out(names, columns, may_leave_out)
    elif isinstance(record, (tuple, list)):
        if names and names != columns:
            _require_positions(names, columns)
        return None
    elif names is None:
        return lambda each: (each,)
    elif names != columns:
        raise BadRecordError(f"the columns {columns} are not all fields of {describe(record)}")
    return lambda each: [getattr(each, name) for name in columns]


def _by_key(record: Mapping[str, Any], columns: list[str], may_leave_out: bool) -> Sequence[Any]:
    if len(record) > len(columns):
        _check_left_out(list(record), columns, may_leave_out)
    try:
        return [record[name] for name in columns]
    except KeyError as error:
        raise BadRecordError(f"the record has no value for the column {error}") from None


def values_of_row(row: Row, columns: list[str], may_leave_out: bool) -> Sequence[Any]:
    names = row._fields
    if names == columns or names is None:
        return row._values
    if all(name in names for name in columns):
        _check_left_out(names, columns, may_leave_out)
        return row.get_fields_by_names(columns)
    _require_positions(names, columns)
    return row._values


def _require_positions(names: list[str], columns: list[str]) -> None:
    """Fields go by position only if no name suggests that they were meant to go by name."""
    try:
        places_of(tuple(names), tuple(columns))
    except ValueError:
        raise BadRecordError(
            f"the record's fields {names} match only some of the columns {columns}"
        ) from None


def _check_left_out(names: list[str], columns: list[str], may_leave_out: bool) -> None:
    if len(names) > len(columns) and not may_leave_out:
        raise BadRecordError(
            f"the record has the fields {names}, but the first had only {columns}. "
            "Pass the sink its columns"
        )
