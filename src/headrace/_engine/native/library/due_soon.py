"""Prefetching for the timers and windows that will fire next, and for their keys' state.

They are found by a walk from the top of the agenda's heap, which takes the earliest run next. Each
later loop reads only what the loop before it has asked for, so the processor waits for many at
once. A wrong guess only wastes the hint.
"""

from headrace._engine.native.backend.primitives import inline, load, prefetch, store
from headrace._engine.native.library.tables import (
    AGENDA,
    HASH,
    KEY,
    MARK,
    RUNS,
    STRIDE,
    TIME_WORD,
    entry_at,
    first_slot,
    is_live,
    next_slot,
    number_in,
    prefetch_slot,
)
from headrace._engine.native.library.text import GOLDEN

CALLS = 16
"""How many calls one round of prefetching is for."""
_MOST_SEEN = 2 * CALLS
SCRATCH_WORDS = CALLS + _MOST_SEEN + 1
_INVERSE_OF_GOLDEN = pow(GOLDEN, -1, 2**64)
_CACHE_LINE, _MOST_BYTES = 64, 512


@inline
def _prefetch_whole(table: int, entry: int) -> None:
    end = entry + min(load(table, STRIDE), _MOST_BYTES)
    prefetch(end - 1)
    while entry < end:
        prefetch(entry)
        entry += _CACHE_LINE


@inline
def key_hash(table: int, entry: int) -> int:
    """The hash of a timed entry's key without its time. It undoes the last step of the hashing."""
    mixed = load(entry, HASH) * _INVERSE_OF_GOLDEN ^ load(entry, load(table, TIME_WORD))
    return mixed ^ mixed >> 32


@inline
def prefetch_timer(table: int, hashed: int, time: int) -> None:
    """Prefetch the slot of the timer that the key with this hash may set for this time."""
    prefetch_slot(table, (hashed ^ hashed >> 32 ^ time) * GOLDEN)


def prefetch_next_timers(table: int, noted: int, count: int, delay: int) -> None:
    """As `prefetch_timer`, for a timer so long after each of the noted ones."""
    for n in range(count):
        entry = load(noted, n)
        prefetch_timer(table, key_hash(table, entry), load(entry, load(table, TIME_WORD)) + delay)


@inline
def _earliest(agenda: int, places: int, count: int) -> int:
    """The index of the place whose run has the least time."""
    best, least = 0, load(agenda, 2 * load(places, 0))
    for n in range(count):
        time = load(agenda, 2 * load(places, n))
        best += (n - best) * int(time < least)
        least = min(time, least)
    return best


def prefetch_due(table: int, time: int, out: int) -> int:
    """Write the addresses of the next `CALLS` entries up to this time, and return how many.

    `out` has `SCRATCH_WORDS`. Its rest holds the places in the heap whose parents have been seen.
    """
    agenda, places = load(table, AGENDA), out + 8 * CALLS
    store(places, 0, 0)
    count, waiting, seen = 0, 1, 0
    while waiting and count < CALLS and seen < _MOST_SEEN:
        best = _earliest(agenda, places, waiting)
        place, waiting = load(places, best), waiting - 1
        store(places, best, load(places, waiting))
        for n in range(min(2, load(table, RUNS) - 2 * place - 1)):
            child = 2 * place + 1 + n
            if load(agenda, 2 * child) <= time:
                _prefetch_whole(table, load(agenda, 2 * child + 1))
                store(places, waiting, child)
                waiting += 1
        entry = load(agenda, 2 * place + 1)
        while entry and count < CALLS and seen < _MOST_SEEN:
            _prefetch_whole(table, entry)
            store(out, count, entry)
            count, seen = count + int(is_live(entry)), seen + 1
            entry = load(entry, MARK) & -4
    return count


@inline
def _likely_entry(table: int, hashed: int) -> int:
    """The entry in the hash's first slot, or in the next one if that entry is another key's."""
    slot = first_slot(table, hashed)
    number = number_in(table, slot)
    if number and load(entry_at(table, number), HASH) != hashed:
        number = number_in(table, next_slot(table, slot))
    return entry_at(table, number)


def prefetch_states(table: int, states: int, noted: int, count: int, string_word: int) -> None:
    """Replace each noted entry with its key's hash, and prefetch that key's entry in `states`.

    `string_word` is the place of a string among the words of a key, or -1.
    """
    for n in range(count):
        if string_word >= 0:
            prefetch(load(load(noted, n), KEY + string_word))
        store(noted, n, key_hash(table, load(noted, n)))
        prefetch_slot(states, load(noted, n))
    for n in range(count):
        number = number_in(states, first_slot(states, load(noted, n)))
        _prefetch_whole(states, entry_at(states, number))
    for n in range(count):
        entry = _likely_entry(states, load(noted, n))
        if entry != entry_at(states, number_in(states, first_slot(states, load(noted, n)))):
            _prefetch_whole(states, entry)
    for n in range(count if string_word >= 0 else 0):
        entry = _likely_entry(states, load(noted, n))
        if entry != entry_at(states, 0):
            prefetch(load(entry, KEY + string_word))
