"""The memory of a typed table: how it grows, and how it leaves the dead behind.

Entries and the arena only fill up. When either is full, the table *moves*: the live entries are
copied to new memory, and then what they refer to is *evacuated* to a new arena. A small table does
that at once. A large one does it in slices, between which records flow:

- Both memories have headroom past the limit at which kernels stop. Each slice grants a little of
  it, so the move ends before the headroom does.
- While entries are copied, kernels go on with the old ones. The log (`table_log`) says which of
  those must be copied again.
- While entries are evacuated, the first use of one evacuates it too. So kernels only ever see the
  new arena, and the old one never changes again.

A large table that is full of live entries has nothing to leave behind. So it has addresses in
reserve behind its entries, which cost nothing until they are used, and it only gets a larger index.

One entry is always evacuated whole, and addresses of entries last only until the next slice.
"""

import ctypes
from array import array
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cached_property
from typing import Any

from headrace._engine.native import types
from headrace._engine.native.backend.ir import WORD
from headrace._engine.native.backend.machine import compiled
from headrace._engine.native.backend.memory import (
    BASE,
    Arena,
    Region,
    Words,
    scattered,
    spare_addresses,
    words_at,
)
from headrace._engine.native.descriptors import descriptor
from headrace._engine.native.library import bitmaps, overlaps, table_log, table_moves, tables
from headrace._engine.native.library.tables import (
    CAPACITY,
    LOG,
    LOG_END,
    LOGGED,
    OVERLAPS,
    SEALED,
    USED,
)
from headrace._engine.native.stages.table_log import LogReader, bitmap
from headrace._engine.native.types import Type

MAX_ENTRIES = 1 << 30
MIN_ENTRIES = 1024
SLICE_ENTRIES, SLICE_BYTES = 1 << 15, 4 << 20
"""How much one slice of a move copies. A table of a few slices moves at once."""
_SLICES_AT_ONCE = 4
_MIN_ARENA_BYTES, _MIN_ARENA_BYTES_FOR_LISTS = 64 << 10, 1 << 20
"""Lists that grow leave so much behind that a smaller arena would be moving all the time."""
RESERVING_BYTES = 2 << 20
"""Entries that take so much get a reserve of addresses."""
_SLOTS_PER_ENTRY = 4
_NEARLY_FULL = 64
"""A call may ask for several entries at once, so they may run out while so many are left."""


def _settled(wanted: int, present: int) -> int:
    """Windows empty a table with each watermark. If it shrank then, it would have to grow again."""
    return max(wanted, present if wanted > present // 8 else present // 2)


def _with_headroom(size: int) -> int:
    return size + size // 4


class _Index:
    def __init__(self, capacity: int) -> None:
        self.capacity, slots = capacity, capacity * _SLOTS_PER_ENTRY
        self.region, self.shift = scattered(4 * slots), 65 - slots.bit_length()

    def touch_pages(self) -> Iterator[None]:
        """An index is written all over, so one slice would wait for all of its pages."""
        for offset in range(0, self.region.size, step := 2 * SLICE_BYTES):
            ctypes.memset(self.region.address + offset, 0, min(step, self.region.size - offset))
            yield


class EntryMemory:
    """The entries of a table until its next move, with their index, agenda and marks."""

    def __init__(
        self, capacity: int, room: int, stride: int, time_word: int, reserved: int = 0
    ) -> None:
        self.room, self.reserved = room, max(reserved, room)
        self.header = Words([0] * tables.MEMORY_WORDS)
        self.region = scattered(self.reserved * stride)
        self._agenda = Region(2 * WORD * self.room if time_word else 0)
        self._open_runs = Region(WORD << tables.OPEN_RUN_BITS, zeroed=True)
        self._entry_bytes = stride + 2 * WORD * bool(time_word)
        self.marks: tuple[Region, Region] | None = None
        """The bitmaps of the changed entries, and of those among them that were live before."""
        self.log: tuple[Region, Region] | None = None
        self.header.values[: tables.MEMORY_WORDS] = (
            *(self.region.address, 0, capacity, stride, 0, 0, time_word),
            *(self._agenda.address, 0, self._open_runs.address, 0, 0),
        )
        self.use_index(_Index(capacity))

    def use_index(self, index: _Index) -> None:
        self.index, self.capacity = index, index.capacity
        self.header.values[tables.INDEX : tables.SHIFT + 1] = index.region.address, index.shift
        self.size_in_bytes = self.capacity * self._entry_bytes + index.region.size

    @cached_property
    def groups(self) -> Region:
        """16 bits for each entry, in which snapshots note its key group plus one."""
        return Region(2 * self.reserved, zeroed=True)

    def clear_marks(self) -> None:
        self.marks = bitmap(self.reserved), bitmap(self.reserved)
        self.header.values[tables.CHANGED : tables.MEMORY_WORDS] = [m.address for m in self.marks]


class TableMemory:
    """The half of a `TypedTable` that knows no keys."""

    is_timed: bool
    value: Type
    pair: Type
    first_value: int
    stride: int

    def __init__(self) -> None:
        self.arena = Arena(0)
        self.outgrown: list[Region] = []
        """Arenas that `store` has left, to which rows that wait in a stream may still refer."""
        self.growth = 3
        """How many times its live contents the arena may hold."""
        self.overlap = 0
        """How many cells a line of `library.overlaps` has, which is a power of two, or 0."""
        self.moves_at_once = False
        self.sweep: Callable[[int, int], object] | None = None
        """Called before a move for each range of indexes, to empty entries that are of no use."""
        self.old_arenas: list[Region] = []
        """Those to which entries may refer until they are evacuated."""
        self._header = Words([0] * tables.HEADER_WORDS)
        self._header.values[tables.ARENA] = self.arena.address
        self.address = self._header.address
        self._readers: list[LogReader] = []
        self._move: Iterator[None] | None = None
        self._copy: tuple[EntryMemory, Region, int] | None = None
        """While entries are copied in slices: where to, their new numbers, and how many so far."""
        self._arena_room = self._paid_bytes = self._slices = 0
        self._wanted = 0, 0
        self._is_unrecorded = self._is_too_large = False

    def allocate(self) -> None:
        self.entries = EntryMemory(0, 0, self.stride, 0)
        self.rebuild(0)

    def adopt(self, other: "TableMemory") -> None:
        """Take the memory of a table of the same types in place of ours. Neither is moving."""
        assert not (other._move or self._move)
        other.settle()
        self._header.values[: tables.MEMORY_WORDS] = other._header.values[: tables.MEMORY_WORDS]
        self.entries, self._arena_room = other.entries, other._arena_room
        self.entries.header = self._header
        self._forget_overlaps()
        self.arena.renew(other.arena.region.size, lambda _: other.arena.region)
        words_at(self.arena.address)[:BASE] = words_at(other.arena.address)[:BASE]
        self._readers, other._readers = other._readers, []
        for reader in self._readers:
            reader.table = self
        self._adjust()

    def routines(self) -> list[Callable[..., Any]]:
        """The library's routines that Python will call on every kind of table."""
        needed: list[Any] = [table_moves.count_kept, table_moves.copy_entries]
        return needed + [table_moves.evacuate_some] * self.pair.has_pointers

    @property
    def used(self) -> int:
        """How many entries there are, live or not."""
        used: int = self._header.values[USED]
        return used

    @property
    def size_in_bytes(self) -> int:
        return self.entries.size_in_bytes + self.arena.room

    # The log

    def watch(self, reader: LogReader) -> None:
        self.settle()
        self._readers.append(reader)
        self._adjust()

    def unwatch(self, reader: LogReader) -> None:
        if reader in self._readers:
            self._readers.remove(reader)
            self._adjust()

    def settle(self) -> None:
        """Hand the log to its readers, and empty it."""
        log, log_end = self._header.values[LOG : LOG_END + 1]
        if log == log_end:
            return
        for reader in self._readers:
            if reader.entries is self.entries.region:
                reader.read_log(log, log_end)
        if self.entries.marks and not self._is_unrecorded:
            has_lists = any(type(part) is types.ListOf for _, part in types.pointers(self.value))
            compiled(table_log.mark_changes)(self.address, self.first_value * WORD, has_lists)
        if self._copy:
            target, forward, copied = self._copy
            compiled(table_moves.replay)(
                self.address, copied, target.header.address, forward.address
            )
        compiled(table_log.clear_log)(self.address)

    def _adjust(self) -> None:
        """Tell kernels whether to log, and what is sealed."""
        self.settle()
        header, entries = self._header.values, self.entries
        if self._readers or entries.marks or self._copy or self.old_arenas:
            most = entries.reserved
            entries.log = entries.log or (bitmap(most), Region(most * self.stride))
            logged, log = entries.log
            header[LOGGED : LOG_END + 1] = logged.address, log.address, log.address
        else:
            entries.log, header[LOGGED : LOG_END + 1] = None, (0, 0, 0)
        seals = [each.seal for each in self._readers if each.seal.region is self.arena.region]
        if header[SEALED] != tables.ALL_SEALED:
            header[SEALED] = max((seal.end for seal in seals), default=0)
        header[tables.SHADOWS] = 0
        for seal in seals:
            header[tables.SHADOWS] = seal.link_to(header[tables.SHADOWS])

    # The marks of changed entries

    def record_changes(self) -> None:
        """Clear the marks, and mark from now on. The use of a value with a list counts too."""
        self.settle()
        for entries in self.entries, *(self._copy or ())[:1]:
            entries.clear_marks()
        self._adjust()

    forget_changes = record_changes

    def count_changed(self) -> int:
        self.settle()
        assert self.entries.marks
        changed = self.entries.marks[0]
        count: int = compiled(bitmaps.count)(changed.address, changed.size // WORD)
        return count

    def changed(self) -> "array[int]":
        """The addresses of the marked entries. Those that are not live have been removed."""
        addresses = array("q", bytes(WORD * self.count_changed()))
        del addresses[compiled(table_log.list_changed)(self.address, addresses.buffer_info()[0]) :]
        return addresses

    @contextmanager
    def unrecorded(self) -> Iterator[None]:
        """What changes meanwhile is not marked."""
        self.settle()
        before, self._is_unrecorded = self._is_unrecorded, True
        try:
            yield
        finally:
            self.settle()
            self._is_unrecorded = before

    # Moving

    def capacity_for(self, live: int, more: int) -> int:
        wanted = 1 << (max(live + live // 2 + more, MIN_ENTRIES) - 1).bit_length()
        return _settled(wanted, self.entries.capacity)

    def arena_size_for(self, needed: int, spare: int) -> int:
        return _settled(self.growth * needed + spare, self._arena_room)

    def rebuild(self, more: int, more_bytes: int = 0) -> bool:
        """Make room for so many entries and bytes. False if the table cannot grow so far.

        A large table only does a slice of its move, unless it lacks the headroom for what is asked.
        """
        self._wanted = more, more_bytes
        if not self._move:
            self._slices = self.used // SLICE_ENTRIES + self.arena.used // SLICE_BYTES
            self._move = self._moving()
        self._advance()
        return not self._is_too_large

    def tidy(self) -> None:
        """Between batches: keep the log short, and go on with a move."""
        if self._move:
            self._wanted = 0, 0
            self._advance()
        else:
            self.settle()

    @property
    def is_moving(self) -> bool:
        return self._move is not None

    @property
    def _is_sliced(self) -> bool:
        return self._slices > _SLICES_AT_ONCE and not self.moves_at_once

    def _advance(self) -> None:
        assert self._move
        self.settle()
        for _ in self._move:
            if self._is_sliced and self._grant():
                break
        else:
            self._move = None
            self._header.values[CAPACITY] = self.entries.capacity
            self.arena.limit_to(self._arena_room)
        self._adjust()

    def _grant(self) -> bool:
        """Let kernels use some headroom, if there is enough. They get more if they ask for more."""
        more, more_bytes = self._wanted
        share = max(more // _NEARLY_FULL, 1) / (4 * self._slices + 32)
        entries, arena = self.entries, self.arena
        last = self.used + more + int(share * entries.capacity / 5)
        size = arena.used + more_bytes + int(share * arena.region.size / 6)
        if last > entries.room or (self.pair.has_pointers and size > arena.region.size):
            return False
        self._header.values[CAPACITY] = max(last, entries.capacity)
        arena.limit_to(size if self.old_arenas else max(size, self._arena_room))
        return True

    def _moving(self) -> Iterator[None]:
        """Each `yield` ends a slice. The log is settled when the next begins."""
        must_evacuate = self._is_due_to_evacuate()
        live = first = 0
        while first < self.used:
            stop = min(first + 8 * SLICE_ENTRIES, self.used)
            if self.sweep:
                self.sweep(first, stop)
                self.settle()
            live += compiled(table_moves.count_kept)(self.address, first, first := stop)
            if first < self.used:
                yield
        capacity = 1 << (max(self.capacity_for(live, self._wanted[0]), live) - 1).bit_length()
        self._is_too_large = capacity > MAX_ENTRIES
        is_crowded = 8 * live >= 7 * self.used and capacity > self.entries.capacity
        if is_crowded and not self.is_timed and _with_headroom(capacity) <= self.entries.reserved:
            must_evacuate = False
            yield from self._enlarge_index(capacity)
        elif not self._is_too_large:
            yield from self._copy_entries(capacity)
        is_short = self.arena.used + self._wanted[1] > self._arena_room
        if self.pair.has_pointers and (must_evacuate or is_short):
            yield from self._evacuate()

    def _is_due_to_evacuate(self) -> bool:
        """If only the entries ran out, a large arena stays until enough of them have paid for it.

        Otherwise one key's long list would be copied for each thousand keys that come and go.
        """
        used = self.used
        self._paid_bytes += 4 * used * self.stride
        is_full = used and used + _NEARLY_FULL >= self.entries.capacity
        return not is_full or self._paid_bytes >= self.arena.used

    def _enlarge_index(self, capacity: int) -> Iterator[None]:
        index, entered = _Index(capacity), 0
        if self._is_sliced:
            yield from index.touch_pages()
        larger = Words(self._header.values[: tables.MEMORY_WORDS])
        larger.values[tables.INDEX : tables.SHIFT + 1] = index.region.address, index.shift
        while entered < self.used:
            first, entered = entered, min(entered + 2 * SLICE_ENTRIES, self.used)
            compiled(table_moves.enter_all)(larger.address, first, entered)
            if entered < self.used:
                yield
        self.entries.room = max(self.entries.room, _with_headroom(capacity))
        self.entries.use_index(index)

    def _reserve_for(self, capacity: int) -> int:
        if self.is_timed or self.moves_at_once or capacity * self.stride < RESERVING_BYTES:
            return 0
        return spare_addresses() // self.stride

    def _copy_entries(self, capacity: int) -> Iterator[None]:
        old, copied = self.entries, 0
        # Entries that were counted as dead may come back to life while others are copied.
        room = max(_with_headroom(capacity), old.room * self._is_sliced)
        time_word = (self.first_value - 1) * self.is_timed
        target = EntryMemory(capacity, room, self.stride, time_word, self._reserve_for(capacity))
        if old.marks:
            target.clear_marks()
        forward = Region(4 * old.room, zeroed=True) if self._is_sliced else None
        if forward:
            self._copy = target, forward, 0
            yield from target.index.touch_pages()
        while copied < self.used:
            first, copied = copied, min(copied + SLICE_ENTRIES, self.used)
            place = target.header.address, forward.address if forward else 0
            compiled(table_moves.copy_entries)(self.address, first, copied, *place)
            if forward and copied < self.used:
                self._copy = target, forward, copied
                yield
        self._header.values[: tables.MEMORY_WORDS] = target.header.values[: tables.MEMORY_WORDS]
        target.header, self.entries, self._copy = self._header, target, None
        self._forget_overlaps()
        self._adjust()

    def _forget_overlaps(self) -> None:
        if self.overlap:
            cells = max(self.entries.capacity, self.overlap)
            self._overlaps = Region(overlaps.CELL * cells, zeroed=True)
            self._header.values[OVERLAPS : OVERLAPS + 2] = self._overlaps.address, cells - 1

    @property
    def _least_arena(self) -> int:
        has_lists = any(type(part) is types.ListOf for _, part in types.pointers(self.value))
        return _MIN_ARENA_BYTES_FOR_LISTS if has_lists else _MIN_ARENA_BYTES

    def _evacuate(self) -> Iterator[None]:
        header, needed, self._paid_bytes = self._header.values, self.arena.used, 0
        header[tables.EVACUATED] = descriptor(self.pair)
        while True:  # what several entries shared becomes a copy for each, so it may not fit
            self.old_arenas.append(self.arena.region)
            spare = self._wanted[1] + self._least_arena + self.used * self.stride // 2
            size = _with_headroom(max(self.arena_size_for(needed, spare), needed + spare))
            self.arena.renew(size, scattered)
            header[tables.ARENA_END] = self.arena.region.address + size
            header[SEALED] = header[tables.SEALED_IF_LONG] = first = 0
            while first < self.used and header[SEALED] != tables.ALL_SEALED:
                if first:
                    yield
                # A snapshot must not follow an entry to the new arena, where nothing is sealed.
                logs = any(each.entries is self.entries.region for each in self._readers)
                with self.unrecorded():
                    stop = min(first + SLICE_ENTRIES, self.used)
                    evacuate = compiled(table_moves.evacuate_some)
                    first = evacuate(self.address, first, stop, SLICE_BYTES, logs)
            if header[SEALED] != tables.ALL_SEALED:
                break
            needed = size
        header[tables.EVACUATED], self.old_arenas = 0, []
        self._arena_room = min(self.arena_size_for(self.arena.used, spare), size)
