"""State with a time to live, in a typed table.

A *unit* is a value, a list's item or a map's item. Its last word is its stamp, the time at which
it was last renewed. It has expired if that is not after the `cutoff`, which is the present time
less the time to live.

A *sweep* describes one field of a table, in the words named below. `FIRST_MARK` and those after it
are the pairs of `fields.marks_of_vacancy`.
"""

from headrace._engine.native.backend.primitives import copy, fill, inline, load, store
from headrace._engine.native.library.objects import allocate
from headrace._engine.native.library.state_fields import (
    COUNT,
    LIVE,
    ROOM,
    START,
    index_map,
    is_sealed,
    overwrite,
)
from headrace._engine.native.library.tables import (
    ARENA,
    EMPTY,
    MARK,
    SEALED,
    entry_at,
    is_live,
    touch,
)

A_VALUE, A_LIST, A_MAP = range(3)
FORM, OFFSET, SIZE, ABSENT_TAG, KEY_WORDS, STRINGS, SURVIVORS, MARKS, FIRST_MARK = range(9)
"""`SIZE` is that of a unit. `SURVIVORS` counts the entries that the sweep has left live."""

_UNITS_PER_SLICE = 1 << 17


@inline
def _stamp(start: int, size: int, index: int) -> int:
    return load(start + (index + 1) * size - 8, 0)


def prune_list(field: int, size: int, cutoff: int, now: int, renews: int, table: int) -> int:
    """Drop the expired items, and perhaps renew the others. 0 if the arena has no room.

    A call that is taken back keeps its old `field`, so no item may be lost from under that. Mostly
    the expired items come first, and the list only starts later. Otherwise it moves, as it does if
    it is to be renewed while a snapshot may still read it.
    """
    start, count, first = load(field, START), load(field, COUNT), 0
    while first < count and _stamp(start, size, first) <= cutoff:
        first += 1
    start, count = start + first * size, count - first
    must_move = renews != 0 and count != 0 and start < load(table, SEALED)
    for n in range(count):
        if _stamp(start, size, n) <= cutoff:
            must_move = True
    room = max(load(field, ROOM) - first, 0)
    if must_move:
        target, room = allocate(load(table, ARENA), count * size), count
        if not target:
            return 0
        count = 0
        for n in range(room):
            if _stamp(start, size, n) > cutoff:
                copy(target + count * size, start + n * size, size)
                count += 1
        start = target
    for n in range(count if renews else 0):
        store(start + (n + 1) * size - 8, 0, now)
    store(field, START, start)
    store(field, COUNT, count)
    store(field, ROOM, room)
    return 1


def has_unexpired(start: int, count: int, size: int, cutoff: int) -> bool:
    """Whether a map has such an item. The latest are the likeliest."""
    while count:
        count -= 1
        if load(start + count * size, 0) and _stamp(start, size, count) > cutoff:
            return True
    return False


@inline
def _has_expired(field: int, sweep: int, cutoff: int) -> bool:
    size = load(sweep, SIZE)
    if load(sweep, FORM) == A_VALUE:
        return load(field, 0) != load(sweep, ABSENT_TAG) and _stamp(field, size, 0) <= cutoff
    start, index = load(field, START), 0
    while index < load(field, COUNT) and (
        _stamp(start, size, index) > cutoff
        or (load(sweep, FORM) == A_MAP and load(start + index * size, 0) == 0)
    ):
        index += 1
    return index < load(field, COUNT)


def _drop_expired(field: int, sweep: int, cutoff: int, table: int) -> int:
    """0 if the arena has no room."""
    size = load(sweep, SIZE)
    if load(sweep, FORM) == A_VALUE:
        fill(field, 0, size)
        store(field, 0, load(sweep, ABSENT_TAG))
        return 1
    if load(sweep, FORM) == A_LIST:
        return prune_list(field, size, cutoff, 0, 0, table)
    if not has_unexpired(load(field, START), load(field, COUNT), size, cutoff):
        fill(field, 0, 32)
        return 1
    width, strings = load(sweep, KEY_WORDS), load(sweep, STRINGS)
    if is_sealed(field, table) and not index_map(field, size, width, strings, table):
        return 0
    start = load(field, START)
    for n in range(load(field, COUNT)):
        if load(start + n * size, 0) and _stamp(start, size, n) <= cutoff:
            overwrite(start + n * size, 0, table)
            store(field, LIVE, load(field, LIVE) - 1)
    return 1


@inline
def _is_vacant(entry: int, sweep: int) -> bool:
    at, end = FIRST_MARK, FIRST_MARK + 2 * load(sweep, MARKS)
    while at < end and load(entry, load(sweep, at)) == load(sweep, at + 1):
        at += 2
    return at == end


def sweep_slice(table: int, number: int, sweep: int, cutoff: int) -> int:
    """Sweep some entries, from the one with this number down. Returns the next one's number.

    That is 0 at the end, and negative if the arena has no room for that entry's sake. A move of the
    table only lowers the numbers, so going down misses no entry.
    """
    units = 0
    while number and units < _UNITS_PER_SLICE:
        entry = entry_at(table, number)
        field = entry + load(sweep, OFFSET)
        if is_live(entry):
            units += 0 if load(sweep, FORM) == A_VALUE else load(field, COUNT)
            if _has_expired(field, sweep, cutoff):
                touch(table, entry)
                if not _drop_expired(field, sweep, cutoff, table):
                    return -number
                if _is_vacant(entry, sweep):
                    store(entry, MARK, EMPTY)
            store(sweep, SURVIVORS, load(sweep, SURVIVORS) + int(is_live(entry)))
        number, units = number - 1, units + 1
    return number
