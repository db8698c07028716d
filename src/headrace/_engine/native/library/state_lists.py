"""Appending in place to a list that lies in a table's arena, such as one in a value state.

Several lists may share their items there: a state, its slices, its copies and a snapshot. So none
of them owns the room behind the items. Each free place holds a mark instead, and the first list to
append takes it by overwriting the mark. Any other list that ends there finds no mark, and moves.

A mark is made of its own address and a random number, so no item can be mistaken for one.
"""

import os

from headrace._engine.native.backend.memory import Words
from headrace._engine.native.backend.primitives import copy, inline, load, store
from headrace._engine.native.library.objects import BYTES, allocate, keep_all

FREE, FULL = range(2)
"""`FULL` marks the end of the room."""

_random = Words([int.from_bytes(os.urandom(8), signed=True)])
_RANDOM = _random.address
"""It lies in memory, since a literal would give each process machine code of its own."""


@inline
def mark_at(place: int) -> int:
    """`FREE`, `FULL`, or any other number if the place has no mark."""
    return load(place, 0) ^ place ^ load(_RANDOM, 0)


def append(descriptor: int, start: int, count: int, item: int, arena: int) -> int:
    """Where the list starts once it has the item, or 0 if the arena has no room."""
    size = load(descriptor, BYTES)
    if not keep_all(descriptor, item, size, 1, arena):
        return 0
    if mark_at(start + count * size) != FREE:
        spare = (count >> 1) + 1
        target = allocate(arena, (count + spare) * size + 8)
        if not target:
            return 0
        copy(target, start, count * size)
        start = target
        for n in range(spare + 1):
            place = start + (count + n) * size
            store(place, 0, (FULL if n == spare else FREE) ^ place ^ load(_RANDOM, 0))
    copy(start + count * size, item, size)
    return start
