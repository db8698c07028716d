"""A table of keyed state: the code that kernels use on it, and Python's way in and out.

`library.tables` has the layout, `table_memory` says how a table grows, and `table_log` how it is
saved while it changes. The table is hashed, with open addressing. The code that hashes and compares
keys is written here for each type of key, and Python's look-ups run that same code.

- Keys are compared by their words and their strings' bytes. So keys that Python finds equal must
  have equal words, which `check_key_type` makes sure of.
- Code may change only an entry that `write_find` or `first_due` has given it in the same run of a
  kernel, or one that it has touched. A snapshot under way would otherwise miss the old contents.
- `write_find` adds a missing entry as an empty one, which holds no state until it is stored to. So
  a call that stops in between needs no undoing.
- All that an entry refers to must be in the table's own memory, where `write_keep` copies it.
- A kernel never grows a table. It stops with the table's `status`, and Python makes room.
"""

from collections.abc import Callable, Iterator, Sequence
from datetime import date
from typing import Any, NamedTuple

from headrace._engine.native import types
from headrace._engine.native.backend.ir import WORD, Block, Builder, Word
from headrace._engine.native.backend.machine import Program, compiled
from headrace._engine.native.backend.memory import Arena, Region, scattered, words_at
from headrace._engine.native.compiler.values import NotCompilable
from headrace._engine.native.descriptors import box_all, descriptor, packed, unbox_all
from headrace._engine.native.library import objects, table_log, tables, text
from headrace._engine.native.library.tables import KEY, MARK
from headrace._engine.native.stages.table_log import LONG_ITEMS
from headrace._engine.native.stages.table_memory import MAX_ENTRIES, TableMemory
from headrace._engine.native.types import INT, MAX_INT, Type

Entries = tuple[list[Any], list[Any]]
"""Keys and their values. In a timed table a key is a pair of the record's key and a time."""

_GOLDEN = text.GOLDEN - 2**64
_SLICE = 4096


def check_key_type(type_: Type) -> None:
    """Refuse a type of key in which values that Python finds equal could have different words."""
    found = types.alternatives(type_)
    tuples = [each for each in found if isinstance(each, types.Struct)]
    lengths = [len(each.items) for each in tuples]
    for each in found:
        cls: type = each.cls  # type: ignore[attr-defined]
        is_plain = cls in (int, bool, str, bytes, date, type(None), tuple) or types.is_named_tuple(
            cls
        )
        if not (is_plain and types.hashes_plainly(cls)):
            raise NotCompilable(f"has keys that hold a {cls.__name__}")
    if (INT in found and types.BOOL in found) or len(set(lengths)) < len(lengths):
        raise NotCompilable("has keys of different types that may be equal")
    for each in tuples:
        for item in each.items:
            check_key_type(item)


def write_keep(
    b: Builder, type_: Type, words: Sequence[Word], arena: Word, no_room: Block
) -> list[Word]:
    """Copy what the words refer to into the arena and return the new words, or go to `no_room`."""
    kept = list(words)
    for first, part in types.pointers(type_):
        if isinstance(part, types.ListOf):
            b.store_all(at := b.stack(3), words[first : first + 3])
            b.unless(b.test("ne", b.call(objects.keep, descriptor(part), at, arena), 0), no_room)
            kept[first : first + 3] = b.load_all(at, 3)
        else:
            kept[first] = b.call(objects.keep_string, *words[first : first + 2], arena)
            b.unless(b.test("ne", kept[first], 0), no_room)
    return kept


class TypedTable(TableMemory):
    """`status` is what a kernel stops with when the table has no room."""

    def __init__(self, status: int, is_timed: bool) -> None:
        super().__init__()
        self.status = status
        self.is_timed = is_timed
        self._finder: Callable[..., int] | None = None

    def lay_out(self, key: Type, value: Type) -> None:
        self.key = types.tuple_of(key, INT) if self.is_timed else key
        self.record_key, self.value = key, value
        self.first_value = KEY + self.key.width
        self.stride = (self.first_value + value.width) * WORD
        self.pair = types.tuple_of(self.key, value)

    # For kernels

    def write_hash(self, b: Builder, key: Sequence[Word]) -> Word:
        strings = {first for first, _ in types.pointers(self.key)}
        hashed: Word = 0
        for number, word in enumerate(key):
            if number - 1 not in strings:
                part = b.call(text.hash_of, word, key[number + 1]) if number in strings else word
                if number:
                    part = b.op("xor", b.op("xor", hashed, b.op("lshr", hashed, 32)), part)
                hashed = b.mul(part, _GOLDEN)
        return hashed

    def write_find(
        self, b: Builder, key: Sequence[Word], hashed: Word, no_room: Block | None
    ) -> Word:
        """Find the key's entry. If there is none, add an empty one, or without `no_room` give 0.

        It builds:

            probe:   if the slot is free, go to absent; compare the key's words, then its strings
                     if they differ, go to other; if the entry is spent, to absent; else to found
            other:   step to the next slot, and go to probe
            absent:  add an entry and go to found, or go to `no_room` if the table is full
            found:   if the table is watched, log the entry as it is
        """
        table, strings = self.address, [first for first, _ in types.pointers(self.key)]
        slot, result = b.variable(), b.variable()
        probe, other, absent, found, end = (b.new_block() for _ in range(5))
        b.set(slot, b.call(tables.first_slot, table, hashed))
        b.jump(probe)
        b.block = probe
        number = b.call(tables.number_in, table, b.get(slot))
        b.unless(b.test("ne", number, 0), absent)
        entry = b.add(b.load(table, tables.ENTRIES), b.mul(b.sub(number, 1), self.stride))
        same = [
            b.test("eq", b.load(entry, KEY + n), w) for n, w in enumerate(key) if n not in strings
        ]
        if strings:
            same.append(b.test("eq", b.load(entry, tables.HASH), hashed))
        b.unless(b.both(*same), other)
        for first in strings:
            size, checked = key[first + 1], b.new_block()
            if len(strings) == 1:  # all else being equal, short strings with one hash are equal
                b.branch(b.test("sle", size, text.SHORT), checked, long := b.new_block())
                b.block = long
            b.branch(
                b.call(text.same, b.load(entry, KEY + first), key[first], size), checked, other
            )
            b.block = checked
        if self.is_timed:
            b.unless(b.test("ne", b.op("and", b.load(entry, MARK), 3), tables.SPENT), absent)
        b.set(result, entry)
        b.jump(found)

        b.block = other
        b.set(slot, b.call(tables.next_slot, table, b.get(slot)))
        b.jump(probe)
        b.block = absent
        b.set(result, 0)
        if no_room:
            self.write_reserve(b, 1, no_room)
            kept = write_keep(b, self.key, key, self.arena.address, no_room)
            b.set(result, entry := b.call(tables.add_entry, table, b.get(slot), hashed))
            b.store_all(entry, kept, KEY)
        b.jump(found if no_room else end)

        b.block = found  # as `tables.touch`, but with the call out of the usual way
        b.unless(b.test("eq", b.load(table, tables.LOGGED), 0), watched := b.new_block())
        b.jump(end)
        b.block = watched
        b.call(tables.log_entry, table, b.get(result))
        b.jump(end)
        b.block = end
        return b.get(result)

    def write_drop_if_unused(self, b: Builder, entry: Word, used: Word) -> None:
        """Take an entry back that the call has added and left empty, so that it fills no table.

        `used` is the number of entries before the call.
        """
        check, drop, end = (b.new_block() for _ in range(3))
        b.branch(b.call(tables.is_live, entry), end, check)
        b.block = check
        is_new = b.test("ne", b.load(self.address, tables.USED), used)
        b.branch(b.both(is_new, b.test("eq", b.load(self.address, tables.LOGGED), 0)), drop, end)
        b.block = drop
        b.call(tables.drop_newest, self.address)
        b.jump(end)
        b.block = end

    def write_sealed(self, b: Builder, count: Word | None = None) -> Word:
        """What lies in the arena below this address must be copied before it is changed.

        A collection whose every change goes through the kernel's journal may give its number of
        items. If it is long, it then need not be copied.
        """
        sealed = b.load(self.address, tables.SEALED)
        if count is None:
            return sealed
        is_long = b.test("sgt", count, LONG_ITEMS)
        return b.select(is_long, b.load(self.address, tables.SEALED_IF_LONG), sealed)

    def write_overwritten(self, b: Builder, journal: Word) -> None:
        """At the end of a call, let snapshots keep the words that it has overwritten.

        The code branches around that work unless the table has shadows.
        """
        has_shadows, end = b.new_block(), b.new_block()
        b.unless(b.test("eq", b.load(self.address, tables.SHADOWS), 0), has_shadows)
        b.jump(end)
        b.block = has_shadows
        b.call(table_log.keep_overwritten, self.address, journal)
        b.jump(end)
        b.block = end

    def write_reserve(self, b: Builder, count: Word, no_room: Block) -> None:
        wanted = b.add(b.load(self.address, tables.USED), count)
        b.unless(b.test("sle", wanted, b.load(self.address, tables.CAPACITY)), no_room)

    def write_store(self, b: Builder, entry: Word, value: Sequence[Word]) -> None:
        """Store a value whose strings and lists are in the arena already, and make the entry live.

        In a timed table, a branch puts the entry on the agenda unless it was live before.
        """
        b.store_all(entry, value, self.first_value)
        if not self.is_timed:
            b.store(entry, MARK, tables.LIVE)
            return
        empty, end = b.new_block(), b.new_block()
        b.branch(b.call(tables.is_live, entry), end, empty)
        b.block = empty
        b.call(tables.schedule, self.address, entry)
        b.jump(end)
        b.block = end

    def write_functions(self) -> list[Builder]:
        """Write the functions that Python will call on this table."""
        return [self.write_loader()]

    def write_loader(self) -> Builder:
        """Write a function that loops over rows of a key and a value, and stores each.

        It returns the address at which it stopped, which is before the end if the table is full.
        """
        b = self._loader = Builder(f"load_{id(self)}", ["i64", "i64"])
        at, head, end = b.variable(), b.new_block(), b.new_block()
        b.set(at, b.parameters[0])
        b.jump(head)
        b.block = head
        b.unless(b.test("slt", row := b.get(at), b.parameters[1]), end)
        key, value = (
            b.load_all(row, self.key.width, KEY),
            b.load_all(row, self.value.width, self.first_value),
        )
        kept = write_keep(b, self.value, value, self.arena.address, end)
        self.write_store(b, self.write_find(b, key, self.write_hash(b, key), end), kept)
        b.set(at, b.add(row, self.stride))
        b.jump(head)
        b.block = end
        b.close(f"ret i64 {b.get(at)}")
        return b

    def routines(self) -> list[Callable[..., Any]]:
        """The library's routines that Python will call on this table."""
        return super().routines() + [tables.first_due] * self.is_timed

    # For Python

    def start(self, program: Program) -> None:
        self._load = program.function(self._loader)
        self.allocate()

    def store(self, keys: list[Any], values: list[Any]) -> bool:
        """Add or replace all of them. False, with nothing changed, if one does not fit."""
        if not keys:
            return True
        if not (rows := packed(self.pair, list(zip(keys, values, strict=True)), KEY)):
            return False
        self.store_rows(rows[0], rows[1].size)
        return True

    def store_rows(self, rows: Region, referred_bytes: int) -> None:
        """Add or replace rows that are laid out as entries."""
        at, end = rows.address, rows.address + rows.size
        while (at := self._load(at, end)) < end:
            self.outgrown += self.arena.region, *self.old_arenas
            if not self.rebuild((end - at) // self.stride, referred_bytes):
                raise MemoryError(f"a native table holds at most {MAX_ENTRIES:,} entries")

    def fits(self, keys: list[Any], values: list[Any]) -> bool:
        return packed(self.pair, list(zip(keys, values, strict=True))) is not None

    def find(self, key: Any) -> int | None:
        """Return the address of the key's live entry, or 0, or None if the key does not fit."""
        if not self._finder:
            b = Builder("find", ["i64"])
            given = b.load_all(b.parameters[0], self.key.width)
            b.close(f"ret i64 {self.write_find(b, given, self.write_hash(b, given), None)}")
            self._finder = Program({b: b.text()}).function(b)
            self._sought = Region(self.key.width * WORD), Arena(256)
        words, arena = self._sought  # kept, since a side exit looks for several keys
        arena.reset()
        while (
            outcome := unbox_all(self.key, [key], 0, 1, words.address, 0, arena)[1]
        ) != objects.FITS:
            if outcome != objects.NO_ROOM:
                return None
            arena.renew(4 * arena.region.size)
        entry = self._finder(words.address)
        return entry if entry and words_at(entry)[MARK] & 3 == tables.LIVE else 0

    def read(self, entry: int, count: int = 1) -> Entries:
        keys = box_all(self.key, entry + KEY * WORD, self.stride, count)
        return keys, box_all(self.value, entry + self.first_value * WORD, self.stride, count)

    def remove(self, entry: int) -> None:
        if self._header.values[tables.LOGGED]:
            compiled(tables.log_entry)(self.address, entry)
        words = words_at(entry)
        words[MARK] = words[MARK] & ~3 | tables.SPENT if self.is_timed else tables.EMPTY

    def has_entries(self) -> bool:
        return bool(compiled(tables.last_live)(self.address))

    def first_due(self, time: int = MAX_INT) -> int:
        entry: int = compiled(tables.first_due)(self.address, time)
        return entry

    def earliest(self) -> int | None:
        entry = self.first_due()
        return words_at(entry)[self.first_value - 1] if entry else None

    def take_due(self, time: int) -> Iterator[Entries]:
        if self.first_due(time):
            due = Region(_SLICE * self.stride)
            while count := compiled(tables.take_due)(self.address, time, due.address, _SLICE):
                yield self.read(due.address, count)

    def copy(self) -> "Copy":
        entries, own = scattered(self.used * self.stride), self.entries.region.address
        live = compiled(tables.copy_live)(own, self.used, self.stride, entries.address)
        return Copy(self, entries, live, [self.arena.region, *self.old_arenas])


class Copy(NamedTuple):
    """A table's live entries. They are good until a kernel runs, or the table is edited."""

    table: TypedTable
    entries: Region
    count: int  # type: ignore[assignment]
    referred: list[Region]

    def slices(self, start: int = 0, stop: int | None = None) -> Iterator[Entries]:
        # Large values go in smaller slices, so that each takes about as long.
        size = max(min(_SLICE, self.count * (1 << 20) // max(self.referred[0].size, 1)), 1)
        stop = self.count if stop is None else stop
        for first in range(start, stop, size):
            at = self.entries.address + first * self.table.stride
            yield self.table.read(at, min(size, stop - first))
