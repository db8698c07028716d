"""One key's map state: a list of items in order of arrival, and behind its room an index to them.

An item is a word that is 0 once it is removed, `width` words of key, and the value. `strings` has a
bit for each word of a key that is a string's address. The index is a word with the hash's shift,
and then 32-bit item numbers, which start at 1.
"""

from headrace._engine.native.backend.primitives import (
    copy,
    fill,
    inline,
    load,
    load_half,
    store,
    store_half,
)
from headrace._engine.native.library.journal import note
from headrace._engine.native.library.objects import allocate
from headrace._engine.native.library.text import GOLDEN, hash_of, same


@inline
def room_for(count: int) -> int:
    return count + (count >> 1) + 2


@inline
def _hash(key: int, width: int, strings: int) -> int:
    hashed = 0
    for n in range(width):
        word = hash_of(load(key, n), load(key, n + 1)) if strings >> n & 1 else load(key, n)
        hashed = (hashed ^ hashed >> 32 ^ word) * GOLDEN
    return hashed


@inline
def _are_equal(left: int, right: int, width: int, strings: int) -> bool:
    for n in range(width):
        if not strings >> n & 1:
            if load(left, n) != load(right, n):
                return False
        elif load(left, n + 1) != load(right, n + 1) or not same(
            load(left, n), load(right, n), load(left, n + 1)
        ):
            return False
    return True


def find(start: int, room: int, size: int, width: int, strings: int, key: int) -> int:
    """The item's address, or 0."""
    if not room:
        return 0
    index = start + room * size
    slot = _hash(key, width, strings) >> load(index, 0)
    while load_half(index + 8, slot):
        item = start + (load_half(index + 8, slot) - 1) * size
        if load(item, 0) and _are_equal(item + 8, key, width, strings):
            return item
        slot = (slot + 1) & -1 >> load(index, 0)
    return 0


def enter(
    start: int, room: int, size: int, width: int, strings: int, number: int, journal: int
) -> None:
    """Add an item to the index, where it may take the place of one that is removed."""
    index = start + room * size
    slot = _hash(start + (number - 1) * size + 8, width, strings) >> load(index, 0)
    while load_half(index + 8, slot) and load(start + (load_half(index + 8, slot) - 1) * size, 0):
        slot = (slot + 1) & -1 >> load(index, 0)
    if journal:
        note(journal, index + 8 + 8 * (slot >> 1))
    store_half(index + 8, slot, number)


def moved(
    start: int, count: int, size: int, width: int, strings: int, live: int, arena: int
) -> int:
    """The address of a copy without the removed, with `room_for` the others. 0 if it has none."""
    room, bits, number = room_for(live), 2, 0
    while 1 << bits < room + (room >> 1):
        bits += 1
    target = allocate(arena, room * size + 8 + (4 << bits))
    if target:
        store(target + room * size, 0, 64 - bits)
        fill(target + room * size + 8, 0, 4 << bits)
        for n in range(count):
            if load(start + n * size, 0):
                copy(target + number * size, start + n * size, size)
                number += 1
                enter(target, room, size, width, strings, number, 0)
    return target
