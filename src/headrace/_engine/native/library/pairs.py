"""The index of a dict or a set. Its pairs lie in order of arrival, and the index lies behind them.

A mapping is three words: the address of its first pair, their count, and the room for pairs. With a
room of up to `SMALL` it has no index, and is searched from the start. Otherwise a header and
32-bit slots follow the room. Those are probed one after another from the place of a key's hash.

A slot holds a pair's distance from the header, so it stays right when the first pair is dropped.
Slots are never emptied. One may therefore lead to a pair that is gone, which is skipped, or to
another key, which the caller's comparison rejects. That is also why a call can be taken back
without undoing what it did to the index.
"""

from headrace._engine.native.backend.primitives import (
    copy,
    fill,
    inline,
    is_below,
    load,
    load_half,
    store,
    store_half,
)
from headrace._engine.native.library.objects import allocate

SMALL = 8
STALE = -1
_SHIFT, _FREE_SLOTS, _HEADER_WORDS = range(3)


@inline
def room_for(count: int) -> int:
    return 2 * count + 2 if count > SMALL or count < 3 else count + 5


@inline
def first_probe(header: int, room: int, hashed: int) -> int:
    return hashed >> load(header, _SHIFT) if room > SMALL else 0


@inline
def candidate(start: int, end: int, header: int, room: int, size: int, probe: int) -> int:
    """The address of a pair to compare, `STALE` to go on to the next probe, or 0 at the end."""
    if room <= SMALL:
        return start + probe * size if start + probe * size < end else 0
    distance = load_half(header + 8 * _HEADER_WORDS, probe & -1 >> load(header, _SHIFT))
    pair = header - distance * size
    return pair if is_below(pair - start, end - start) else STALE if distance else 0


@inline
def has_free_slot(header: int, room: int) -> bool:
    return room <= SMALL or load(header, _FREE_SLOTS) > 0


@inline
def enter(header: int, room: int, index: int, hashed: int) -> None:
    """Add the pair of this index to the slots, of which one must be free."""
    if room > SMALL:
        slots, slot = header + 8 * _HEADER_WORDS, hashed >> load(header, _SHIFT)
        while load_half(slots, slot):
            slot = (slot + 1) & -1 >> load(header, _SHIFT)
        store_half(slots, slot, room - index)
        store(header, _FREE_SLOTS, load(header, _FREE_SLOTS) - 1)


def moved(start: int, count: int, size: int, skipped: int, room: int, arena: int) -> int:
    """The address of a copy with this room and empty slots, or 0 if the arena is full.

    The copy lacks the pair of the index `skipped`, unless that is the count.
    """
    bits = 4
    while 1 << bits < 2 * room:
        bits += 1
    index_bytes = 8 * _HEADER_WORDS + (4 << bits) if room > SMALL else 0
    target = allocate(arena, room * size + index_bytes)
    if target:
        copy(target, start, skipped * size)
        later = max(count - skipped - 1, 0)
        copy(target + skipped * size, start + (skipped + 1) * size, later * size)
        if index_bytes:
            header = target + room * size
            fill(header, 0, index_bytes)
            store(header, _SHIFT, 64 - bits)
            store(header, _FREE_SLOTS, 3 << bits - 2)
    return target
