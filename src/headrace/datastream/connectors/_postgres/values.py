"""Spells a value of any type as text, so that it arrives exactly or is a bad record."""

from typing import Any

import psycopg
from psycopg.types.range import Range

from headrace._engine.core.errors import BadRecordError
from headrace.datastream.connectors._database.rows import shown, values_getter
from headrace.datastream.connectors._postgres.column_types import ColumnType
from headrace.datastream.connectors._postgres.scalars import (
    Spell,
    checked_text,
    may_alter_text,
    scalar_speller,
)

_MISFITS = ValueError, TypeError, ArithmeticError, RecursionError, psycopg.Error


def column_speller(name: str, kind: ColumnType, null: Any) -> Spell:
    """A function that gives `null` for None, and raises `BadRecordError` for what does not fit."""
    spell = _speller(kind)

    def spell_or_refuse(value: Any) -> Any:
        try:
            return null if value is None else spell(value)
        except _MISFITS as error:
            why = str(error).partition(" using placeholder")[0]
            raise BadRecordError(
                f"the column {name!r}, of the type {kind.sql}, cannot take {shown(value)}: {why}"
            ) from None

    return spell_or_refuse


def _speller(kind: ColumnType) -> Spell:
    if kind.kind not in _CONTAINERS:
        return scalar_speller(kind)
    spell = _CONTAINERS[kind.kind](kind, [_speller(part) for _, part in kind.parts])
    takes_text = not may_alter_text(kind)

    def spell_or_pass(value: Any) -> str:
        if not isinstance(value, str):
            return spell(value)
        if not takes_text:
            raise ValueError("as text, its parts might be rounded or cut. Pass them as values")
        return checked_text(value)

    return spell_or_pass


def _part(spell: Spell, value: Any, null: str) -> str:
    if value is None:
        return null
    return '"' + spell(value).replace("\\", "\\\\").replace('"', '\\"') + '"'


def _array(kind: ColumnType, spells: list[Spell]) -> Spell:
    [(_, element)], [spell_element] = kind.parts, spells
    # Where an element can itself be a list or a tuple, that is no further dimension.
    dimension = _DIMENSIONS.get(element.kind, (list, tuple))

    def spell(items: Any) -> str:
        items = items.tolist() if hasattr(items, "tolist") else items  # NumPy
        if not isinstance(items, list | tuple):
            raise ValueError("it is not a list")
        parts = (
            spell_inner(each) if isinstance(each, dimension) else _part(spell_element, each, "NULL")
            for each in items
        )
        return "{" + element.delimiter.join(parts) + "}"

    def spell_inner(items: Any) -> str:
        if not items:
            raise ValueError("an array in Postgres cannot hold an empty list")
        return spell(items)

    return spell


def _composite(kind: ColumnType, spells: list[Spell]) -> Spell:
    names = [name for name, _ in kind.parts]

    def spell(record: Any) -> str:
        getter = values_getter(record, names, may_leave_out=False)
        if len(values := getter(record) if getter else record) != len(names):
            raise ValueError(f"the type has the fields {names}")
        return f"({','.join(_part(*each, '') for each in zip(spells, values, strict=True))})"

    return spell


def _range(kind: ColumnType, spells: list[Spell]) -> Spell:
    def spell(value: Any) -> str:
        if not isinstance(value, Range):
            raise ValueError("it is not a Range of psycopg")
        if value.isempty:
            return "empty"
        lower, upper = (_part(spells[0], end, "") for end in (value.lower, value.upper))
        return f"{value.bounds[0]}{lower},{upper}{value.bounds[1]}"

    return spell


def _multirange(kind: ColumnType, spells: list[Spell]) -> Spell:
    return lambda ranges: "{" + ",".join(map(spells[0], ranges)) + "}"


_CONTAINERS = {"array": _array, "composite": _composite, "range": _range, "multirange": _multirange}
_DIMENSIONS: dict[str, tuple[type, ...]] = {
    **dict.fromkeys(("json", "jsonb", "array", "multirange"), ()),
    **dict.fromkeys(("composite", "point", ""), (list,)),
}
