"""A typed table that may lack entries, and that stays within a size. It knows nothing of RocksDB.

A kernel that asks for an entry which may be elsewhere gets a placeholder, and stops. The
placeholder is *listed*. So are those of the next rows, which the kernel then *scouts* without
making their calls. `take_misses` gives all their keys at once, and `fill` stores what was found.
A placeholder that is left unfilled stops each call for its key, which the interpreter then makes.
"""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from headrace._engine.native.backend.ir import WORD, Block, Builder, Word
from headrace._engine.native.backend.machine import Program, compiled
from headrace._engine.native.backend.memory import Region, Words, scattered, words_at
from headrace._engine.native.descriptors import box_all, packed
from headrace._engine.native.library import table_cache, table_moves, tables
from headrace._engine.native.library.table_cache import (
    COUNT,
    ELSEWHERE,
    FIRST,
    IS_SCOUTING,
    LISTED,
    ROOM,
    STOPPED_AT,
)
from headrace._engine.native.library.tables import KEY, MARK, USED
from headrace._engine.native.stages.table import Entries, TypedTable
from headrace._engine.native.stages.table_log import Seal
from headrace._engine.native.types import MAX_INT, MIN_INT

MAX_MISSES = 8192
_MIN_ENTRIES = 128
_SLICE_ENTRIES, _SLICE_BYTES = 4096, 256 << 10


class Changes:
    """Copies of changed entries. They keep what they refer to as it is, until `release`."""

    def __init__(self, table: "CachedTable", copies: Region, live: int, dead: int) -> None:
        self.table, self.live, self.dead = table, live, dead
        self.entries, self.seal = copies, Seal(table.arena, table.old_arenas)
        self._first_dead = copies.address + copies.size - dead * table.stride
        self._slice = table.slice_size()
        table.watch(self)

    def read_log(self, log: int, log_end: int) -> None:
        """The entries were copied, so it watches the table only for its seal."""

    def release(self) -> None:
        self.table.unwatch(self)

    def stored(self) -> Iterator[Entries]:
        for first in range(0, self.live, self._slice):
            at = self.entries.address + first * self.table.stride
            yield self.table.read(at, min(self._slice, self.live - first))

    def removed(self) -> Iterator[tuple[list[Any], list[int]]]:
        """Their keys, and the first word of each value. What a dead value refers to may be gone."""
        table = self.table
        for first in range(0, self.dead, _SLICE_ENTRIES):
            at, count = self._first_dead + first * table.stride, self.dead - first
            count = min(count, _SLICE_ENTRIES)
            yield table.keys_at(at, count), table.column(at, count, table.first_value)

    def times(self) -> set[int]:
        """The times of the live entries of a timed table."""
        return set(self.table.column(self.entries.address, self.live, self.table.first_value - 1))


class CachedTable(TypedTable):
    """If it `has_misses`, kernels check each entry. Otherwise another table vouches for its own."""

    def __init__(self, status: int, is_timed: bool, has_misses: bool) -> None:
        super().__init__(status, is_timed)
        self.moves_at_once = True
        self.limit_bytes: Callable[[], int] = lambda: MAX_INT
        self.before_move: Callable[[], None] = lambda: None
        self.horizon: Callable[[], float] = lambda: math.inf
        """The earliest time of the entries that will be loaded when their time comes."""
        self.has_been_full = False
        self._referred_bytes = 0.0
        self.has_misses = self._checks = has_misses
        self._misses = Words([0] * MAX_MISSES)
        self._cache = Words([0] * table_cache.CACHE_WORDS)
        self._cache.values[table_cache.MISSES] = self._misses.address
        self.expect_misses(16)
        self.lack_nothing()

    # For kernels

    def write_find(
        self, b: Builder, key: Sequence[Word], hashed: Word, no_room: Block | None
    ) -> Word:
        if not (no_room and self._checks):
            return super().write_find(b, key, hashed, no_room)
        return self._write_checked_find(b, key, hashed, no_room, no_room)

    def _write_checked_find(
        self, b: Builder, key: Sequence[Word], hashed: Word, no_room: Block, missing: Block
    ) -> Word:
        """Find the key's entry, and go to `missing` if its state must be fetched first.

        A hit costs two comparisons. An entry that is new or elsewhere branches to `unusual`, where
        a routine decides whether it is missing, and lists it if so.
        """
        used = b.load(self.address, USED)
        entry = super().write_find(b, key, hashed, no_room)
        is_new = b.test("ne", b.load(self.address, USED), used)
        is_elsewhere = b.test("eq", b.op("and", b.load(entry, MARK), 3), ELSEWHERE)
        unusual, end = b.new_block(), b.new_block()
        b.unless(b.negate(b.either(is_new, is_elsewhere)), unusual)
        b.jump(end)
        b.block = unusual
        given = self._cache.address, self.address, entry, b.widen(is_new)
        b.branch(b.call(table_cache.is_missing, *given), missing, end)
        b.block = end
        return entry

    def write_drop_if_unused(self, b: Builder, entry: Word, used: Word) -> None:
        """Here an empty entry stays, since it saves the next read of its key."""

    def write_is_scouting(self, b: Builder) -> str:
        return b.test("ne", b.load(self._cache.address, IS_SCOUTING), 0)

    def write_scout(self, b: Builder, key: Sequence[Word], no_room: Block) -> None:
        """List the key if it is missing. `no_room` is also where a full list leads."""
        count, room = b.load_all(self._cache.address, 2, COUNT)
        b.unless(b.test("slt", count, room), no_room)
        self._write_checked_find(b, key, self.write_hash(b, key), no_room, end := b.new_block())
        b.jump(end)
        b.block = end

    def write_sealed(self, b: Builder, count: Word | None = None) -> Word:
        """`Changes` reads no shadow, so even a long collection is copied before it is changed."""
        return super().write_sealed(b)

    def write_functions(self) -> list[Builder]:
        """The loader stores what was fetched, so it must not miss."""
        self._checks = False
        functions = super().write_functions()
        self._checks = self.has_misses
        b = self._locator = Builder(f"locate_{id(self)}", ["i64"])
        key = b.load_all(b.parameters[0], self.key.width)
        b.close(f"ret i64 {self.write_find(b, key, self.write_hash(b, key), None)}")
        return [*functions, b, self._write_lister()]

    def _write_lister(self) -> Builder:
        """Write a function that scouts each entry's key in a loop, and returns where it stopped."""
        b = self._lister = Builder(f"list_{id(self)}", ["i64", "i64", "i64"])
        start, stop, stride = b.parameters
        at, head, end = b.variable(), b.new_block(), b.new_block()
        b.set(at, start)
        b.jump(head)
        b.block = head
        b.unless(b.test("slt", entry := b.get(at), stop), end)
        self.write_scout(b, b.load_all(entry, self.key.width, KEY), end)
        b.set(at, b.add(entry, stride))
        b.jump(head)
        b.block = end
        b.close(f"ret i64 {b.get(at)}")
        return b

    def routines(self) -> list[Callable[..., Any]]:
        return [*super().routines(), table_cache.take_changed, table_cache.take_misses]

    def start(self, program: Program) -> None:
        self._locate, self.scout = map(program.function, (self._locator, self._lister))
        super().start(program)

    # What it may lack

    def may_lack(self, first: float = MIN_INT, last: float = MAX_INT) -> None:
        """Entries with these times may be elsewhere. An untimed table takes no arguments."""
        bounds = (int(min(max(each, MIN_INT), MAX_INT)) for each in (first, last))
        self._cache.values[FIRST : FIRST + 2] = list(bounds)

    def lack_nothing(self) -> None:
        self.may_lack(MAX_INT, MIN_INT)

    @property
    def lacks_nothing(self) -> bool:
        first, last = self._cache.values[FIRST : FIRST + 2]
        return bool(first > last)

    @property
    def may_lack_anything(self) -> bool:
        return bool(self._cache.values[FIRST : FIRST + 2] == [MIN_INT, MAX_INT])

    def write_blindly(self) -> None:
        """For timers, which are set and deleted without being read: never miss, always write."""
        self._cache.values[table_cache.IS_BLIND] = 1

    # Misses

    def expect_misses(self, most: int) -> None:
        self._cache.values[ROOM] = self.most_misses = max(min(most, MAX_MISSES), 1)

    @property
    def listed(self) -> int:
        count: int = self._cache.values[COUNT]
        return count

    def take_stop(self) -> int:
        """The missing entry for which a kernel has stopped, or 0 if it stopped for room."""
        entry: int = self._cache.values[STOPPED_AT]
        self._cache.values[STOPPED_AT] = 0
        return entry

    @contextmanager
    def scouting(self) -> Iterator[None]:
        self._cache.values[IS_SCOUTING] = 1
        try:
            yield
        finally:
            self._cache.values[IS_SCOUTING] = 0

    @contextmanager
    def lacking_anything(self) -> Iterator[None]:
        before = self._cache.values[FIRST : FIRST + 2]
        self.may_lack()
        try:
            yield
        finally:
            self.may_lack(*before)

    def take_misses(self) -> list[Any]:
        """The listed keys. Their entries count as empty from now on, unless they are filled."""
        self.settle()
        copies = Region(self.listed * self.stride)
        compiled(table_cache.take_misses)(self._cache.address, self.address, copies.address)
        keys = self.keys_at(copies.address, self.listed)
        self._cache.values[COUNT] = self._cache.values[STOPPED_AT] = 0
        return keys

    def note_misses(self, refused: Iterable[int], unsaved: Iterable[int]) -> None:
        """Mark the misses, given by place, that stay elsewhere and those that must be written."""
        for place in refused:
            words_at(self._misses.values[place])[MARK] = LISTED
        for place in unsaved:
            self.mark_unsaved(self._misses.values[place])

    def mark_unsaved(self, entry: int) -> None:
        compiled(table_cache.mark_unsaved)(self.address, entry)

    def ask_again(self, entry: int) -> None:
        """Have an entry that was refused listed at its next use."""
        words_at(entry)[MARK] = ELSEWHERE

    def fill(self, entries: Entries) -> bool:
        """`store`, for entries that are saved already."""
        with self.unrecorded():
            return self.store(*entries)

    # Single entries

    def locate(self, key: Any) -> int | None:
        """The address of its entry, whether live, empty or elsewhere, or 0. None if it misfits."""
        return self._locate(rows[0].address) if (rows := packed(self.key, [key])) else None

    def find(self, key: Any) -> int | None:
        entry = self.locate(key)
        return entry and (entry if self.is_live(entry) else 0)

    def earliest(self) -> int | None:
        own = super().earliest()
        earliest = min(self.horizon(), math.inf if own is None else own)
        return None if earliest == math.inf else int(earliest)

    def is_live(self, entry: int) -> bool:
        return bool(words_at(entry)[MARK] & 3 == tables.LIVE)

    def is_elsewhere(self, entry: int) -> bool:
        return bool(words_at(entry)[MARK] & 3 == ELSEWHERE)

    def release(self, entry: int) -> None:
        """Whoever takes the entry must save its changes, if it has any."""
        self.settle()
        compiled(table_cache.release)(self.address, entry)

    def release_due(self, time: int) -> Iterator[Entries]:
        due = Region((most := self.slice_size()) * self.stride)
        while self.first_due(time):
            with self.unrecorded():
                count = compiled(table_cache.release_due)(self.address, time, due.address, most)
            yield self.read(due.address, count)

    def peek_due(self, time: int, most: int) -> Region:
        """Copies of some entries that are due, the first among them."""
        due = Region(most * self.stride)
        due.size = self.stride * compiled(table_cache.peek_due)(
            self.address, time, due.address, most
        )
        return due

    def keys_above(self, word: int, limit: int) -> list[Any]:
        """The keys of the live entries in which this word is above the limit."""
        keys, number = [], 0
        while number := compiled(table_cache.next_above)(self.address, number, word, limit):
            keys += self.keys_at(self.entries.region.address + (number - 1) * self.stride, 1)
        return keys

    def keys_at(self, entry: int, count: int) -> list[Any]:
        return box_all(self.key, entry + KEY * WORD, self.stride, count)

    def column(self, entry: int, count: int, word: int) -> list[int]:
        width = self.stride // WORD
        words: list[int] = words_at(entry)[word : count * width + word : width]
        return words

    def slice_size(self) -> int:
        """How many entries may be made into objects at once."""
        return max(min(_SLICE_ENTRIES, self.used * _SLICE_BYTES // (self.arena.used + 1)), 1)

    # Changes

    def take_changes(
        self, most: int | None = None, first: int = 0, only_removed: bool = False
    ) -> tuple[Changes | None, int]:
        """Some or all of the changed entries from an index on, and the index that it reached."""
        if not (count := self.count_changed()):
            return None, self.used
        copies = scattered((count := min(count, most or count)) * self.stride)
        given = self._cache.address, self.address, first, copies.address, count, not only_removed
        reached = compiled(table_cache.take_changed)(*given)
        live, dead = self._cache.values[table_cache.LIVE_TAKEN : table_cache.DEAD_TAKEN + 1]
        return Changes(self, copies, live, dead) if live or dead else None, reached

    # Memory

    @property
    def most_entries(self) -> int:
        """The largest capacity within the limit, if entries go on referring to as much."""
        each = self.stride + 16 + 16 * self.is_timed
        fitting = max(self.limit_bytes() // (each + self._referred_bytes), _MIN_ENTRIES)
        return 1 << (int(fitting).bit_length() - 1)

    def capacity_for(self, live: int, more: int) -> int:
        usual = self.most_entries if self.has_been_full else super().capacity_for(live, more)
        return max(min(usual, self.most_entries), live + more)

    def arena_size_for(self, needed: int, spare: int) -> int:
        left = self.limit_bytes() - self.entries.size_in_bytes
        return min(super().arena_size_for(needed, spare), max(left, needed + needed // 4 + spare))

    def rebuild(self, more: int, more_bytes: int = 0) -> bool:
        self.before_move()
        self._cache.values[COUNT] = self._cache.values[STOPPED_AT] = 0
        self.outgrown.append(self.arena.region)
        return super().rebuild(more, more_bytes)

    def has_room_for(self, more: int) -> bool:
        """Whether a move would leave enough entries free to be worth its cost."""
        self.settle()
        kept = compiled(table_moves.count_kept)(self.address, 0, self.used)
        return bool(kept + more <= self.most_entries * 3 // 4)

    @property
    def is_over_limit(self) -> bool:
        """Right after a move, when the arena has only what is live."""
        size = self.entries.size_in_bytes + self.arena.used + self.arena.used // 4
        return size > max(self.limit_bytes(), self.entries.size_in_bytes * 2 * self._is_least)

    @property
    def _is_least(self) -> bool:
        return self.entries.capacity <= _MIN_ENTRIES

    def clear(self, more: int) -> None:
        """Drop all entries, with their changes."""
        self.settle()
        if self.used >= _MIN_ENTRIES // 2:
            self._referred_bytes = self.arena.used / self.used
        self._header.values[USED] = 0
        self.rebuild(more)
