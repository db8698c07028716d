"""The types of a typed table's fields, and how they are learnt from entries.

A stage keeps the types that it has learnt under names: `KEY` for the record's key, and
`value_name` and `key_name` for what each state holds.
"""

from collections.abc import Callable, Iterable, Iterator
from typing import Any

from headrace._engine.native import types
from headrace._engine.native.stages.table import TypedTable
from headrace._engine.native.types import INT, Type
from headrace._engine.state.layouts import Entries, Field, TableLayout

Samples = Iterator[tuple[str, Iterable[Any]]]
"""The names of types, each with values that have to fit it."""

KEY = "key"
TIME = "time"
"""Times are always laid out as `int`. They are learnt only so that one past 64 bits is refused."""

_MAP_KEYS = "keys of "


def value_name(state: str) -> str:
    """The name of the type of a state's value, of its list's items or of its map's values."""
    return f"state {state}"


def key_name(state: str) -> str:
    """The name of the type of the keys of a map state."""
    return _MAP_KEYS + state


def is_key_name(name: str) -> bool:
    return name == KEY or name.startswith(_MAP_KEYS)


def field_type(field: Field, type_named: Callable[[str], Type]) -> Type:
    if not field.is_stored:
        return INT
    unit = type_named(value_name(field.state))
    if field.expiring:
        unit = types.tuple_of(unit, INT)
    if field.form == "value":
        return unit
    if field.form == "map":
        item = types.tuple_of(INT, type_named(key_name(field.state)), unit)
        return types.tuple_of(types.list_of(item), INT)
    return types.list_of(types.tuple_of(INT, unit) if field.form == "timeline" else unit)


def lay_out(table: TypedTable, layout: TableLayout, type_named: Callable[[str], Type]) -> None:
    fields = (field_type(field, type_named) for field in layout.fields)
    table.lay_out(type_named(KEY), types.tuple_of(*fields))


def placed_fields(table: TypedTable) -> Iterator[tuple[int, Any]]:
    """For each field, the number of its first word in an entry, and its type."""
    assert isinstance(table.value, types.Struct)
    first = table.first_value
    for type_ in table.value.items:
        yield first, type_
        first += type_.width


def item_type(field: Field, type_: Any) -> Any:
    """The type of the items of a list, a timeline or a map, from that of the field."""
    return (type_.items[0] if field.form == "map" else type_).item


def marks_of_vacancy(table: TypedTable, layout: TableLayout) -> list[tuple[int, int]]:
    """Pairs of the number of a word, and what that word is if its field is empty.

    An entry in which all of these match holds no state. A value state's type must allow for
    `ABSENT`, as it does wherever a table has several states.
    """
    marks = []
    for field, (first, type_) in zip(layout.fields, placed_fields(table), strict=True):
        if field.form != "value":
            marks.append((first + (3 if field.form == "map" else 1), 0))
        elif isinstance(stored := type_.items[0] if field.expiring else type_, types.Union):
            marks.append((first, stored.alternatives.index(types.MISSING)))
    return marks


def key_samples(layout: TableLayout, keys: list[Any]) -> Samples:
    if layout.is_timed:
        yield TIME, [time for _, time in keys]
        keys = [key for key, _ in keys]
    yield KEY, keys


def field_samples(field: Field, cells: Iterable[Any]) -> Samples:
    """`cells` are this field of several entries."""
    if not field.is_stored:
        yield TIME, cells
        return
    units = cells if field.form == "value" else [item for each in cells for item in each]
    if field.form == "map":
        items = [item for listed, _ in cells for item in listed]
        yield key_name(field.state), [key for _, key, _ in items]
        units = [value for _, _, value in items]
    elif field.form == "timeline":
        units = [record for _, record in units]
    yield value_name(field.state), [value for value, _ in units] if field.expiring else units


def samples_of(layout: TableLayout, entries: Entries) -> Samples:
    keys, values = entries
    yield from key_samples(layout, keys)
    for field, cells in zip(layout.fields, zip(*values, strict=True), strict=False):
        yield from field_samples(field, cells)
