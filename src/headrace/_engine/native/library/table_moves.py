"""Moving a table to new memory, a slice at a time. `stages.table_memory` has the theory.

An entry's index is its number less one. `forward` has 32 bits for each entry of the old table: its
number in the new one, or 0.
"""

from headrace._engine.native.backend.memory import TOP
from headrace._engine.native.backend.primitives import (
    copy,
    inline,
    load,
    load_half,
    store,
    store_half,
)
from headrace._engine.native.library.bitmaps import add, has
from headrace._engine.native.library.tables import (
    ARENA,
    CHANGED,
    HASH,
    INDEX,
    KEY,
    LOG,
    LOG_END,
    MARK,
    SPENT,
    STRIDE,
    TIME_WORD,
    USED,
    WAS_LIVE,
    entry_at,
    evacuate,
    first_slot,
    is_live,
    log_entry,
    next_slot,
    number_in,
    prefetch_slot,
    schedule,
)


@inline
def _is_kept(table: int, index: int) -> bool:
    """A dead entry stays for as long as its removal is a change that is yet to be saved."""
    if is_live(entry_at(table, index + 1)):
        return True
    return load(table, WAS_LIVE) != 0 and has(load(table, WAS_LIVE), index)


def count_kept(table: int, first: int, stop: int) -> int:
    count = 0
    for n in range(stop - first):
        count += int(_is_kept(table, first + n))
    return count


@inline
def _carry_marks(old: int, index: int, new: int, number: int) -> None:
    if load(old, CHANGED) and has(load(old, CHANGED), index):
        add(load(new, CHANGED), number - 1)
        if has(load(old, WAS_LIVE), index):
            add(load(new, WAS_LIVE), number - 1)


@inline
def _enter(table: int, number: int) -> None:
    """Add an entry to the index. In a timed table it replaces a spent entry with its key."""
    entry, is_timed = entry_at(table, number), load(table, TIME_WORD) != 0
    if load(entry, MARK) & 3 == SPENT:
        return
    slot = first_slot(table, load(entry, HASH))
    while number_in(table, slot):
        other = entry_at(table, number_in(table, slot))
        if is_timed and load(other, HASH) == load(entry, HASH) and not is_live(other):
            break
        slot = next_slot(table, slot)
    store_half(load(table, INDEX), slot, number)
    if is_timed and is_live(entry):
        schedule(table, entry)


def copy_entries(old: int, first: int, stop: int, new: int, forward: int) -> None:
    """Add those of these entries that are kept to the end of the new table."""
    before = load(new, USED)
    number = before
    for n in range(stop - first):
        if _is_kept(old, first + n):
            number += 1
            entry = entry_at(new, number)
            copy(entry, entry_at(old, first + n + 1), load(old, STRIDE))
            store(entry, MARK, load(entry, MARK) & 3)
            _carry_marks(old, first + n, new, number)
            if forward:
                store_half(forward, first + n, number)
    store(new, USED, number)
    enter_all(new, before, number)


def enter_all(table: int, first: int, stop: int) -> None:
    """Add a range of entries to the index."""
    while first < stop:
        first += 1
        if first + 32 <= stop:
            prefetch_slot(table, load(entry_at(table, first + 32), HASH))
        _enter(table, first)


def replay(old: int, copied: int, new: int, forward: int) -> None:
    """Bring the new table up to date with the logged entries among the first `copied`."""
    stride, at = load(old, STRIDE), load(old, LOG)
    while at < load(old, LOG_END):
        index, at = load(at, HASH), at + stride
        if index >= copied:
            continue
        number = load_half(forward, index)
        if number:
            source, entry = entry_at(old, index + 1), entry_at(new, number)
            copy(entry + 8 * KEY, source + 8 * KEY, stride - 8 * KEY)
            store(entry, MARK, load(entry, MARK) & -4 | load(source, MARK) & 3)
            _carry_marks(old, index, new, number)
        else:
            copy_entries(old, index, index + 1, new, forward)


def evacuate_some(table: int, first: int, stop: int, most_bytes: int, logs: int) -> int:
    """Evacuate entries until about so many bytes are copied, and return the index reached."""
    enough = load(load(table, ARENA), TOP) + most_bytes
    while first < stop and load(load(table, ARENA), TOP) < enough:
        first += 1
        if logs:
            log_entry(table, entry_at(table, first))
        else:
            evacuate(table, entry_at(table, first))
    return first
