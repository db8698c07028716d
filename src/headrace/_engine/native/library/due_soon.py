"""Prefetching for the timers and windows that will fire next, and for their keys' state.

Those are at the top of the agenda's heap, and behind the first entry of its first run. Each loop
here reads only what the loop before it has asked for, so the processor waits for many at once.
A wrong guess only wastes the hint.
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
    number_in,
    prefetch_slot,
)
from headrace._engine.native.library.text import GOLDEN

CALLS = 16
"""How many calls one round of prefetching is for."""
MOST = 2 * CALLS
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


def prefetch_due(table: int, out: int) -> int:
    """Write the addresses of up to `MOST` entries that come soon, and return how many."""
    count, entry = 0, load(load(table, AGENDA), 1)
    while entry and count < MOST:
        store(out, count, entry)
        count, entry = count + 1, load(entry, MARK) & -4
    for n in range(min(load(table, RUNS) - 1, MOST - count)):
        store(out, count, load(load(table, AGENDA), 2 * n + 3))
        count += 1
    for n in range(count):
        _prefetch_whole(table, load(out, n))
    return count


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
    for n in range(count if string_word >= 0 else 0):
        number = number_in(states, first_slot(states, load(noted, n)))
        if number:
            prefetch(load(entry_at(states, number), KEY + string_word))
