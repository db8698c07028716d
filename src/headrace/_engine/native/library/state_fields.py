"""Changes to one field of an entry, which the store makes on behalf of an interpreted call.

Each routine takes the field's address first and the table's last, and returns 0 if the arena has
no room. The field then holds what it did before. So does the source, since it is a copy in
`scratch` whose pointers are moved into the arena.
"""

from headrace._engine.native.backend.primitives import (
    copy,
    fill,
    inline,
    load,
    prefetch,
    stack,
    store,
)
from headrace._engine.native.library.journal import note
from headrace._engine.native.library.maps import enter, find, moved, room_for
from headrace._engine.native.library.objects import BYTES, allocate, keep_all
from headrace._engine.native.library.table_log import keep_overwritten
from headrace._engine.native.library.tables import (
    ARENA,
    SEALED,
    SEALED_IF_LONG,
    entry_at,
    first_slot,
    number_in,
)
from headrace._engine.native.library.timelines import make_gap
from headrace._engine.native.stages.table_log import LONG_ITEMS

START, COUNT, ROOM, LIVE = range(4)
"""The words of a list, and the further one of a map."""


@inline
def prefetch_items(table: int, hashed: int, word: int, size: int, is_map: int) -> None:
    """For a kernel: both ends of a list or a map, in the entry that most likely has this hash.

    That is all of a short one. The entry may be another key's, or dead, which only wastes the hint.
    """
    field = entry_at(table, max(number_in(table, first_slot(table, hashed)), 1)) + 8 * word
    start = load(field, START)
    end = start + load(field, COUNT) * size
    prefetch(start)
    prefetch((start + end) >> 1)
    prefetch(end)
    if is_map:
        prefetch(start + load(field, ROOM) * size + 16)  # its index


@inline
def _keep_copy(descriptor: int, source: int, scratch: int, table: int) -> int:
    copy(scratch, source, load(descriptor, BYTES))
    return keep_all(descriptor, scratch, 0, 1, load(table, ARENA))


def replace(field: int, descriptor: int, source: int, scratch: int, table: int) -> int:
    if not _keep_copy(descriptor, source, scratch, table):
        return 0
    copy(field, scratch, load(descriptor, BYTES))
    return 1


def extend(field: int, descriptor: int, items: int, more: int, table: int) -> int:
    """Append to a list."""
    size, count = load(descriptor, BYTES), load(field, COUNT)
    if count + more > load(field, ROOM):
        room = count + more + (count >> 1)
        target = allocate(load(table, ARENA), room * size)
        if not target:
            return 0
        copy(target, load(field, START), count * size)
        store(field, START, target)
        store(field, ROOM, room)
    end = load(field, START) + count * size
    copy(end, items, more * size)
    if not keep_all(descriptor, end, size, more, load(table, ARENA)):
        return 0
    store(field, COUNT, count + more)
    return 1


def insert(field: int, descriptor: int, item: int, scratch: int, table: int) -> int:
    """Add an item to a timeline."""
    size = load(descriptor, BYTES)
    if not _keep_copy(descriptor, item, scratch, table):
        return 0
    gap = make_gap(field, size, load(item, 0), load(table, ARENA), load(table, SEALED))
    if gap:
        copy(gap, scratch, size)
    return gap


def index_map(field: int, size: int, width: int, strings: int, table: int) -> int:
    """Move a map to new memory, with an index and with room to grow."""
    live = load(field, LIVE)
    target = moved(
        load(field, START), load(field, COUNT), size, width, strings, live, load(table, ARENA)
    )
    if target:
        store(field, START, target)
        store(field, COUNT, live)
        store(field, ROOM, room_for(live))
    return target


@inline
def is_sealed(field: int, table: int) -> bool:
    """Whether a map must move before it changes. A long one goes through `overwrite` instead."""
    is_long = load(field, COUNT) > LONG_ITEMS
    return load(field, START) < load(table, SEALED_IF_LONG if is_long else SEALED)


def overwrite(address: int, word: int, table: int) -> None:
    """Change a word of a map, of which each snapshot that has yet to read it keeps a copy."""
    journal = stack(3)
    store(journal, 0, 0)
    note(journal, address)
    store(address, 0, word)
    keep_overwritten(table, journal)


@inline
def _may_change(field: int, more: int, table: int) -> bool:
    """Whether the map can take so many more items where it is."""
    return load(field, COUNT) + more <= load(field, ROOM) and not is_sealed(field, table)


def put(
    field: int,
    descriptor: int,
    width: int,
    strings: int,
    item: int,
    scratch: int,
    table: int,
) -> int:
    """Add an item to a map, or replace the one with its key."""
    size = load(descriptor, BYTES)
    if not (_may_change(field, 1, table) or index_map(field, size, width, strings, table) != 0):
        return 0
    if not _keep_copy(descriptor, item, scratch, table):
        return 0
    start, count, room = load(field, START), load(field, COUNT), load(field, ROOM)
    found = find(start, room, size, width, strings, scratch + 8)
    if found:
        for word in range(size >> 3):
            overwrite(found + 8 * word, load(scratch, word), table)
    else:
        copy(start + count * size, scratch, size)
        enter(start, room, size, width, strings, count + 1, 0)
        store(field, COUNT, count + 1)
        store(field, LIVE, load(field, LIVE) + 1)
    return 1


def remove(field: int, size: int, width: int, strings: int, key: int, table: int) -> int:
    """Remove an item that a map has."""
    if not (_may_change(field, 0, table) or index_map(field, size, width, strings, table) != 0):
        return 0
    overwrite(find(load(field, START), load(field, ROOM), size, width, strings, key), 0, table)
    store(field, LIVE, load(field, LIVE) - 1)
    if not load(field, LIVE):
        fill(field, 0, 32)
    return 1
