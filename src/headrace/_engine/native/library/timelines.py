"""Lists whose items start with a time, and are sorted by it and then by arrival.

Each routine takes the address of the list's three words, and the size of an item.
"""

from headrace._engine.native.backend.primitives import copy, load, store
from headrace._engine.native.library.objects import allocate

START, COUNT, ROOM, WORDS = range(4)


def count_until(line: int, size: int, time: int) -> int:
    """How many items are not later than this."""
    start, low, high = load(line, START), 0, load(line, COUNT)
    if high == 0 or load(start + (high - 1) * size, 0) <= time:
        return high
    while low < high:
        middle = (low + high) >> 1
        if load(start + middle * size, 0) <= time:
            low = middle + 1
        else:
            high = middle
    return low


def make_gap(line: int, size: int, time: int, arena: int, sealed: int) -> int:
    """Where a new item goes. 0, with nothing changed, if the arena is full."""
    start, count, place = load(line, START), load(line, COUNT), count_until(line, size, time)
    target = start
    if count >= load(line, ROOM) or (place < count and start < sealed):
        room = count + (count >> 1) + 2
        target = allocate(arena, room * size)
        if not target:
            return 0
        copy(target, start, place * size)
        store(line, START, target)
        store(line, ROOM, room)
    if place < count:
        copy(target + (place + 1) * size, start + place * size, (count - place) * size)
    store(line, COUNT, count + 1)
    return target + place * size


def drop_until(line: int, size: int, time: int) -> int:
    """Returns how many items are left."""
    dropped = count_until(line, size, time)
    store(line, START, load(line, START) + dropped * size)
    store(line, COUNT, load(line, COUNT) - dropped)
    store(line, ROOM, max(load(line, ROOM) - dropped, 0))
    return load(line, COUNT)
