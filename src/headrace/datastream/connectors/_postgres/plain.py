"""The usual records as lines of COPY's text, in Python that the native tier compiles.

For a record that they accept, these functions give the text that `CopyText` would. They raise for
all else, without saying why: that record then goes through `CopyText`, which spells or refuses it.
"""

from collections.abc import Callable, Sequence
from datetime import UTC, date, datetime
from decimal import Decimal
from operator import call
from typing import Any

from headrace._engine.core.conversion import to_float32
from headrace._engine.core.row import Row, RowKind
from headrace._engine.core.time_units import is_naive
from headrace.datastream.connectors._database.rows import Values
from headrace.datastream.connectors._postgres.column_types import ColumnType
from headrace.datastream.connectors._postgres.scalars import (
    INTEGER_BOUNDS,
    Spell,
    most_characters,
    precision_and_scale,
)
from headrace.datastream.formats._plain import (
    plain_decimal,
    plain_if,
    plain_real,
    positional_names,
)

_TAKING_TEXT = "text", "varchar", "bpchar", "json", "jsonb", "uuid", "inet"


def plain_line(types: Sequence[ColumnType], values_of: Values) -> Callable[[Any], str]:
    cells, count = tuple(map(_cell, types)), len(types)

    def line(record: Any) -> str:
        values = values_of(record)
        return "\t".join(map(call, cells, plain_if(len(values) == count, values)))

    return line


def plain_values(cls: type, getter: Values | None, columns: list[str], is_chosen: bool) -> Values:
    """For records of exactly this class, for which `values_getter` has given the `getter`."""
    if cls is not Row:
        return lambda record: plain_if(type(record) is cls, getter(record) if getter else record)
    positional = positional_names(columns)

    def of_row(row: Any) -> Any:
        plain_if(type(row) is Row and row._row_kind is RowKind.INSERT, row)
        if row._fields in positional:
            return row
        return plain_if(is_chosen or len(row) == len(columns), [row[name] for name in columns])

    return of_row


def _cell(kind: ColumnType) -> Spell:
    spell = _speller(kind)
    return lambda value: "\\N" if value is None else spell(value)


def _speller(kind: ColumnType) -> Spell:
    if bound := INTEGER_BOUNDS.get(kind.kind):
        low, high = -bound, bound - 1
        return lambda value: str(plain_if(type(value) is int and low <= value <= high, value))
    if kind.kind in _TAKING_TEXT:
        limit = most_characters(kind)
        return lambda value: _text(
            plain_if(type(value) is str and (not limit or len(value) <= limit), value)
        )
    if kind.kind == "numeric":
        return _numeric if kind.modifier == -1 else _fixed_point(*precision_and_scale(kind))
    if kind.kind in ("timestamp", "timestamptz"):
        unit = 10 ** (6 - kind.modifier) if kind.modifier >= 0 else 1
        return lambda value: _timestamp(value, unit)
    return _SPELLERS.get(kind.kind, lambda value: plain_if(False, value))


def _text(text: str) -> str:
    if "\\" in text or "\t" in text or "\n" in text or "\r" in text:
        text = text.replace("\\", "\\\\").replace("\t", "\\t")
        text = text.replace("\n", "\\n").replace("\r", "\\r")
    return plain_if("\0" not in text, text)  # type: ignore[no-any-return]


def _numeric(value: Any) -> str:
    return str(
        plain_if(type(value) is float or type(value) is int or type(value) is Decimal, value)
    )


def _fixed_point(precision: int, scale: int) -> Spell:
    spell = plain_decimal(precision, scale)
    return lambda value: spell(value if type(value) is Decimal else Decimal(_numeric(value)))


def _timestamp(moment: Any, unit: int) -> str:
    plain_if(type(moment) is datetime and not moment.microsecond % unit, moment)
    if not is_naive(moment):
        moment = moment.astimezone(UTC).replace(tzinfo=None)
    return f"{moment.isoformat()}+00"


_SPELLERS: dict[str, Spell] = {
    "float8": lambda value: repr(plain_real(value)),
    "float4": lambda value: repr(to_float32(plain_real(value))),
    "bool": lambda value: str(plain_if(type(value) is bool, value)),
    "date": lambda value: str(plain_if(type(value) is date, value)),
}
