"""Keyed state: entries in order of arrival, and an index of 32-bit entry numbers to find them.

An entry is its key's hash, a mark, the key, then the value. None is removed once it has been
live: the dead are left behind when the table is full and moves to new memory.

In a timed table the key ends with a time, and an agenda gives the entries by time, then by arrival.
The agenda is a heap of runs. A run is a list of entries with one time, linked through their marks,
so that the many keys of one window cost one place in the heap.

Whoever may change an entry calls `touch` first. That does nothing unless the table is watched, and
then it logs the entry as it is. `stages.table_log` says who reads the log.
"""

from headrace._engine.native.backend.memory import LIMIT, TOP
from headrace._engine.native.backend.primitives import (
    copy,
    inline,
    load,
    load_half,
    prefetch,
    store,
    store_half,
)
from headrace._engine.native.library.bitmaps import add, has
from headrace._engine.native.library.objects import PART, keep, part
from headrace._engine.native.library.text import GOLDEN

ENTRIES, USED, CAPACITY, STRIDE, INDEX, SHIFT, TIME_WORD, AGENDA, RUNS, OPEN_RUNS = range(10)
CHANGED, WAS_LIVE, MEMORY_WORDS = range(10, 13)
"""Two bitmaps of entries, or 0 if changes are not recorded. A move replaces the words so far."""
LOGGED, LOG, LOG_END, EVACUATED, ARENA, ARENA_END, SEALED, SEALED_IF_LONG, SHADOWS = range(12, 21)
"""`LOGGED` is the bitmap of the entries in the log, or 0 if the table is not watched. `EVACUATED`
is the descriptor of a key and a value while entries may refer to an old arena, and otherwise 0."""
OVERLAPS, OVERLAPS_MASK, HEADER_WORDS = range(21, 24)
"""The cache of `library.overlaps`."""
ALL_SEALED = 2**63 - 1
HASH, MARK, KEY = range(3)
EMPTY, LIVE, SPENT = range(3)
"""A timed entry that is spent is not used again, since it has had its place in the order."""
OPEN_RUN_BITS = 10


@inline
def first_slot(table: int, hashed: int) -> int:
    return hashed >> load(table, SHIFT)


@inline
def next_slot(table: int, slot: int) -> int:
    return (slot + 1) & -1 >> load(table, SHIFT)


@inline
def entry_at(table: int, number: int) -> int:
    """Numbers start at 1."""
    return load(table, ENTRIES) + (number - 1) * load(table, STRIDE)


@inline
def number_in(table: int, slot: int) -> int:
    return load_half(load(table, INDEX), slot)


@inline
def prefetch_slot(table: int, hashed: int) -> None:
    prefetch(load(table, INDEX) + 4 * first_slot(table, hashed))


@inline
def prefetch_entry(table: int, hashed: int) -> None:
    entry = entry_at(table, number_in(table, first_slot(table, hashed)))
    prefetch(entry)
    prefetch(entry + load(table, STRIDE) - 1)


@inline
def add_entry(table: int, slot: int, hashed: int) -> int:
    """There must be room."""
    number = load(table, USED) + 1
    store(table, USED, number)
    store_half(load(table, INDEX), slot, number)
    entry = entry_at(table, number)
    store(entry, HASH, hashed)
    store(entry, MARK, EMPTY)
    return entry


@inline
def is_live(entry: int) -> bool:
    return load(entry, MARK) & 3 == LIVE


def drop_newest(table: int) -> None:
    """Undo `add_entry`. No other entry can have been placed behind the newest one's slot."""
    number = load(table, USED)
    slot = first_slot(table, load(entry_at(table, number), HASH))
    while number_in(table, slot) != number:
        slot = next_slot(table, slot)
    store_half(load(table, INDEX), slot, 0)
    store(table, USED, number - 1)


@inline
def spend(entry: int) -> None:
    store(entry, MARK, load(entry, MARK) & -4 | SPENT)


def evacuate(table: int, entry: int) -> None:
    """Copy what the entry refers to into the present arena, even past that arena's limit.

    If even that is too little room, all is sealed, so that nothing changes in the old arena.
    """
    arena, pair = load(table, ARENA), load(table, EVACUATED)
    limit = load(arena, LIMIT)
    store(arena, LIMIT, load(table, ARENA_END))
    if not keep(pair if is_live(entry) else part(pair, 0, PART), entry + 8 * KEY, arena):
        store(table, SEALED, ALL_SEALED)
        store(table, SEALED_IF_LONG, ALL_SEALED)
    # A call that is storing its timers cannot stop any more, and its key may have an empty string.
    store(arena, LIMIT, max(limit, load(arena, TOP)))


def log_entry(table: int, entry: int) -> None:
    """The log has room for each entry once. In it, an entry has its index in place of its hash."""
    stride, end = load(table, STRIDE), load(table, LOG_END)
    index = (entry - load(table, ENTRIES)) // stride
    if not has(load(table, LOGGED), index):
        add(load(table, LOGGED), index)
        copy(end, entry, stride)
        store(end, HASH, index)
        store(table, LOG_END, end + stride)
        if load(table, EVACUATED):
            evacuate(table, entry)


@inline
def touch(table: int, entry: int) -> None:
    if load(table, LOGGED):
        log_entry(table, entry)


@inline
def _open_run(table: int, time: int) -> int:
    """Where the last entry of the newest run for this time may be noted."""
    return load(table, OPEN_RUNS) + 8 * (time * GOLDEN >> 64 - OPEN_RUN_BITS)


@inline
def _comes_before(time: int, entry: int, run: int) -> bool:
    """It has no branch, since the processor could not predict one."""
    return (time < load(run, 0)) | (time == load(run, 0)) & (entry < load(run, 1))


@inline
def _set_run(run: int, time: int, entry: int) -> None:
    store(run, 0, time)
    store(run, 1, entry)


def schedule(table: int, entry: int) -> None:
    """Make an empty entry of a timed table live."""
    store(entry, MARK, LIVE)
    time = load(entry, load(table, TIME_WORD))
    last = load(_open_run(table, time), 0)
    store(_open_run(table, time), 0, entry)
    if last and load(last, load(table, TIME_WORD)) == time:
        store(last, MARK, load(last, MARK) | entry)
        return
    agenda, place = load(table, AGENDA), load(table, RUNS)
    store(table, RUNS, place + 1)
    while place:
        parent = agenda + 16 * ((place - 1) >> 1)
        if not _comes_before(time, entry, parent):
            break
        _set_run(agenda + 16 * place, load(parent, 0), load(parent, 1))
        place = (place - 1) >> 1
    _set_run(agenda + 16 * place, time, entry)


def _drop_first_run(table: int) -> None:
    agenda, runs = load(table, AGENDA), load(table, RUNS) - 1
    store(table, RUNS, runs)
    time, entry, place = load(agenda, 2 * runs), load(agenda, 2 * runs + 1), 0
    while 2 * place + 1 < runs:
        child = 2 * place + 1
        run = agenda + 16 * child
        prefetch(agenda + 16 * (4 * child + 3))
        prefetch(agenda + 16 * (4 * child + 7))
        if child + 1 < runs:
            second = int(_comes_before(load(run, 2), load(run, 3), run))
            child, run = child + second, run + 16 * second
        if _comes_before(time, entry, run):
            break
        _set_run(agenda + 16 * place, load(run, 0), load(run, 1))
        place = child
    _set_run(agenda + 16 * place, time, entry)


def first_due(table: int, time: int) -> int:
    """The first live entry up to this time, or 0. It stays the first until it is spent."""
    agenda = load(table, AGENDA)
    while load(table, RUNS) and load(agenda, 0) <= time:
        entry = load(agenda, 1)
        if is_live(entry):
            touch(table, entry)
            return entry
        following = load(entry, MARK) & -4
        if following:
            store(agenda, 1, following)
        else:
            if load(_open_run(table, load(agenda, 0)), 0) == entry:
                store(_open_run(table, load(agenda, 0)), 0, 0)
            _drop_first_run(table)
    return 0


def take_due(table: int, time: int, out: int, most: int) -> int:
    """Copy entries that are due, spend them, and return how many."""
    for n in range(most):
        entry = first_due(table, time)
        if not entry:
            return n
        copy(out + n * load(table, STRIDE), entry, load(table, STRIDE))
        spend(entry)
    return most


def last_live(table: int) -> int:
    """The number of the newest live entry, or 0."""
    number = load(table, USED)
    while number and not is_live(entry_at(table, number)):
        number -= 1
    return number


def copy_live(entries: int, count: int, stride: int, out: int) -> int:
    """Returns how many there are. Neighbours go together, since most tables have no dead."""
    at, end, first = entries, entries + count * stride, out
    while at < end:
        start = at
        while at < end and is_live(at):
            at += stride
        if at > start:
            copy(out, start, at - start)
            out += at - start
        at += stride
    return (out - first) // stride


def expire(table: int, first: int, stop: int, word: int, time: int) -> None:
    """Empty those of these entries that hold a time up to this one in the given word."""
    for n in range(stop - first):
        entry = entry_at(table, first + n + 1)
        if load(entry, word) <= time:
            touch(table, entry)
            store(entry, MARK, EMPTY)
