"""The routines of a typed table that is a cache. `store.disk.table` says how they are used.

A cache has a few words of its own, named below. Its table may lack any entry whose time lies from
`FIRST` to `LAST`, where a key without a time counts as time 0.
"""

from headrace._engine.native.backend.primitives import copy, inline, load, store
from headrace._engine.native.library.bitmaps import add, discard, has, next_from
from headrace._engine.native.library.tables import (
    CHANGED,
    EMPTY,
    ENTRIES,
    MARK,
    STRIDE,
    TIME_WORD,
    USED,
    WAS_LIVE,
    entry_at,
    first_due,
    is_live,
    spend,
)

FIRST, LAST, IS_BLIND, MISSES, COUNT, ROOM, STOPPED_AT, IS_SCOUTING, LIVE_TAKEN, DEAD_TAKEN = range(
    10
)
"""`MISSES` lists `COUNT` entries that wait to be fetched, and has `ROOM` for so many."""
CACHE_WORDS = 10
ELSEWHERE, LISTED = 3, 7
"""The marks of an entry whose contents are not in the table, before and after it is listed."""


@inline
def _index_of(table: int, entry: int) -> int:
    return (entry - load(table, ENTRIES)) // load(table, STRIDE)


def mark_unsaved(table: int, entry: int) -> None:
    """Have the entry written, or its rows deleted if it is not live by then."""
    add(load(table, CHANGED), _index_of(table, entry))
    add(load(table, WAS_LIVE), _index_of(table, entry))


@inline
def _unmark(table: int, index: int) -> None:
    if load(table, CHANGED):
        discard(load(table, CHANGED), index)
        discard(load(table, WAS_LIVE), index)


def is_missing(cache: int, table: int, entry: int, is_new: int) -> bool:
    """Whether a new entry, or one that is elsewhere, must be fetched. If so, it is listed."""
    if is_new:
        time = load(entry, load(table, TIME_WORD)) if load(table, TIME_WORD) else 0
        if time < load(cache, FIRST) or time > load(cache, LAST):
            return False
        if load(cache, IS_BLIND):
            mark_unsaved(table, entry)
            return False
        store(entry, MARK, ELSEWHERE)
    if load(entry, MARK) == ELSEWHERE and load(cache, COUNT) < load(cache, ROOM):
        store(entry, MARK, LISTED)
        store(load(cache, MISSES), load(cache, COUNT), entry)
        store(cache, COUNT, load(cache, COUNT) + 1)
    store(cache, STOPPED_AT, entry)
    return True


def take_misses(cache: int, table: int, out: int) -> None:
    """Copy the listed entries, and mark them as empty."""
    for n in range(load(cache, COUNT)):
        entry = load(load(cache, MISSES), n)
        copy(out + n * load(table, STRIDE), entry, load(table, STRIDE))
        store(entry, MARK, EMPTY)


def release(table: int, entry: int) -> None:
    """Give the entry up, with any change that it has."""
    _unmark(table, _index_of(table, entry))
    if load(table, TIME_WORD):
        spend(entry)
    else:
        store(entry, MARK, ELSEWHERE)


def release_due(table: int, time: int, out: int, most: int) -> int:
    """Copy entries that are due, give them up, and return how many."""
    for n in range(most):
        entry = first_due(table, time)
        if not entry:
            return n
        copy(out + n * load(table, STRIDE), entry, load(table, STRIDE))
        release(table, entry)
    return most


def peek_due(table: int, time: int, out: int, most: int) -> int:
    """Copy the first entry that is due, and others that arrived soon after it."""
    entry, stride, count = first_due(table, time), load(table, STRIDE), 0
    end = min(entry + 4 * most * stride, entry_at(table, load(table, USED) + 1))
    while 0 < entry < end and count < most:
        if is_live(entry) and load(entry, load(table, TIME_WORD)) <= time:
            copy(out + count * stride, entry, stride)
            count += 1
        entry += stride
    return count


def take_changed(cache: int, table: int, first: int, out: int, most: int, takes_live: int) -> int:
    """Copy changed entries and clear their marks. Returns the index at which to go on.

    `out` has room for `most`. The live ones fill it from the front, and the removed from the back.
    """
    stride, used, live, dead = load(table, STRIDE), load(table, USED), 0, 0
    index = next_from(load(table, CHANGED), first, used)
    while index < used and live + dead < most:
        entry = entry_at(table, index + 1)
        if not is_live(entry):
            if has(load(table, WAS_LIVE), index):
                dead += 1
                copy(out + (most - dead) * stride, entry, stride)
            _unmark(table, index)
        elif takes_live:
            copy(out + live * stride, entry, stride)
            live += 1
            _unmark(table, index)
        index = next_from(load(table, CHANGED), index + 1, used)
    store(cache, LIVE_TAKEN, live)
    store(cache, DEAD_TAKEN, dead)
    return index


def next_above(table: int, number: int, word: int, limit: int) -> int:
    """The number of the next live entry after this one in which the word is above a limit, or 0."""
    while number < load(table, USED):
        number += 1
        if is_live(entry_at(table, number)) and load(entry_at(table, number), word) > limit:
            return number
    return 0
