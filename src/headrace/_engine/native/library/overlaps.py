"""A cache of the entries of a key's overlapping windows, which saves a search for each.

All records of a key that have the same latest window go to the same entries. So the numbers of the
earlier windows' entries are noted in a *line*, behind the number of the latest one. Entries keep
their numbers until their table moves, and the cache then starts again empty.
"""

from headrace._engine.native.backend.primitives import fill, inline, load, load_half, store_half
from headrace._engine.native.library.tables import (
    ENTRIES,
    OVERLAPS,
    OVERLAPS_MASK,
    entry_at,
    is_live,
    touch,
)

CELL = 4
"""The bytes of one number in a line."""


@inline
def _number_of(table: int, entry: int, stride: int) -> int:
    return (entry - load(table, ENTRIES)) // stride + 1


@inline
def line_of(table: int, latest: int, stride: int, cells: int) -> int:
    """The latest entry's line. It takes the place of another entry's, if it has none yet."""
    number = _number_of(table, latest, stride)
    line = load(table, OVERLAPS) + CELL * (number * cells & load(table, OVERLAPS_MASK))
    if load_half(line, 0) != number:
        fill(line, 0, CELL * cells)
        store_half(line, 0, number)
    return line


@inline
def noted_entry(table: int, cell: int) -> int:
    """The entry that is noted in the cell, ready to be changed, or 0 if no live one is."""
    entry = entry_at(table, load_half(cell, 0))
    if not (load_half(cell, 0) and is_live(entry)):
        return 0
    touch(table, entry)
    return entry


@inline
def note(table: int, cell: int, entry: int, stride: int) -> None:
    store_half(cell, 0, _number_of(table, entry, stride))
