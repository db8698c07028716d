"""The routines behind `stages.table_log`: marks for changed entries, and shadows of the arena.

A shadow has the words of an arena that have been overwritten since a snapshot began. It starts with
the words named below. A word at some offset has bit and place number `offset // 8`.
"""

from headrace._engine.native.backend.primitives import is_below, load, store
from headrace._engine.native.library.bitmaps import add, discard, has, next_from
from headrace._engine.native.library.tables import (
    CHANGED,
    HASH,
    LOG,
    LOG_END,
    LOGGED,
    SHADOWS,
    STRIDE,
    USED,
    WAS_LIVE,
    entry_at,
    is_live,
)
from headrace._engine.native.library.text import same

START, SIZE, BITS, PLACES, NEXT = range(5)


def mark_changes(table: int, value_offset: int, may_change_in_place: int) -> None:
    """Mark the logged entries that differ from what the log has."""
    stride, changed, before = load(table, STRIDE), load(table, CHANGED), load(table, LOG)
    while before < load(table, LOG_END):
        index = load(before, HASH)
        entry = entry_at(table, index + 1)
        if is_live(before) and is_live(entry):
            size = stride - value_offset
            differs = may_change_in_place != 0 or not same(
                before + value_offset, entry + value_offset, size
            )
        else:
            differs = is_live(before) or is_live(entry)
        if differs and not has(changed, index):
            add(changed, index)
            if is_live(before):
                add(load(table, WAS_LIVE), index)
        before += stride


def clear_log(table: int) -> None:
    at = load(table, LOG)
    while at < load(table, LOG_END):
        discard(load(table, LOGGED), load(at, HASH))
        at += load(table, STRIDE)
    store(table, LOG_END, load(table, LOG))


def list_changed(table: int, out: int) -> int:
    """Write the addresses of those that are live or were so before, and return how many."""
    count, index = 0, next_from(load(table, CHANGED), 0, load(table, USED))
    while index < load(table, USED):
        if is_live(entry_at(table, index + 1)) or has(load(table, WAS_LIVE), index):
            store(out, count, entry_at(table, index + 1))
            count += 1
        index = next_from(load(table, CHANGED), index + 1, load(table, USED))
    return count


def keep_overwritten(table: int, journal: int) -> None:
    """Give each of the table's shadows the words that a finished call has overwritten."""
    shadow = load(table, SHADOWS)
    while shadow:
        for n in range(load(journal, 0)):
            offset = load(journal, 1 + 2 * n) - load(shadow, START)
            if is_below(offset, load(shadow, SIZE)) and not has(load(shadow, BITS), offset >> 3):
                add(load(shadow, BITS), offset >> 3)
                store(load(shadow, PLACES), offset >> 3, load(journal, 2 + 2 * n))
        shadow = load(shadow, NEXT)


def copy_as_it_was(shadow: int, source: int, words: int, out: int) -> None:
    for n in range(words):
        offset = source + 8 * n - load(shadow, START)
        if is_below(offset, load(shadow, SIZE)) and has(load(shadow, BITS), offset >> 3):
            store(out, n, load(load(shadow, PLACES), offset >> 3))
        else:
            store(out, n, load(source, n))
