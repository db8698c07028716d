"""Generated code that writes a typed table's entries as bytes, sorted by key group.

Each key group has two *buffers*, one for entries and one for removed keys. A buffer is three words:
where its next row goes, its limit, and its number of rows. Code checks the limit only at each row,
string and item of a list, so a buffer has `slack` bytes past its limit for what lies between those.

The code follows descriptors, which say how words are laid out and not what they mean. So it needs
no change for a new type whose descriptor is made of the old ones.
"""

import ctypes
from collections.abc import Callable, Iterator
from functools import cache
from typing import NamedTuple

from headrace._engine.native.backend.ir import WORD, Block, Builder, Word
from headrace._engine.native.backend.machine import Program, compiled
from headrace._engine.native.backend.memory import Region, Words, words_at
from headrace._engine.native.backend.primitives import PADDING
from headrace._engine.native.compiler.assumptions import Assumptions
from headrace._engine.native.compiler.context import Compiler
from headrace._engine.native.descriptors import descriptor
from headrace._engine.native.library import bitmaps, objects, saved_rows, table_log, tables, text
from headrace._engine.native.stages import table_log as log
from headrace._engine.native.stages.slots import BySlot
from headrace._engine.native.stages.table import TypedTable
from headrace._engine.native.types import Type
from headrace._engine.state.key_groups import groups_by_slot
from headrace._engine.state.typed_rows import varint

TOP, LIMIT, ROWS, BUFFER_WORDS = range(4)
PENDING, WAS_LIVE, SCANNED, USED, BUFFERS, GROUPS, FULL = range(7)
"""A snapshot's frame. It has the bitmaps of the entries to write and of those whose removal counts,
how many entries the scan has passed, how many there were at the barrier, the buffers, and the
table's `EntryMemory.groups`. `FULL` is the number of the buffer that had no room, or -1."""

_STRINGS = objects.A_STR, objects.A_BYTES
_MAX_WORD_BYTES = 10
_PART_BYTES = 128 << 10


class _Part(NamedTuple):
    """A descriptor, as Python reads it."""

    code: int
    width: int
    parts: "tuple[_Part, ...]"

    def placed(self) -> "Iterator[tuple[int, _Part]]":
        """Each part of a struct or a union, with its offset in bytes."""
        offset = WORD * (self.code == objects.A_UNION)
        for part in self.parts:
            yield offset, part
            offset += part.width * WORD

    def items(self) -> "Iterator[_Part]":
        """Yield the item of each list in this part, at any depth."""
        for part in self.parts:
            yield from [part] * (self.code == objects.A_LIST)
            yield from part.items()


def _part_at(address: int) -> _Part:
    words = words_at(address)
    places = range(words[objects.COUNT])
    parts = (words[objects.FIRST_PART + n * objects.PART_WORDS + objects.PART] for n in places)
    return _Part(words[objects.CODE], words[objects.BYTES] // WORD, tuple(map(_part_at, parts)))


class _Writing:
    """Code that writes values at `out`. It goes to `full` at the limit, and at a long list."""

    def __init__(self, b: Builder, out: Word, limit: Word, full: Block) -> None:
        self.b, self._limit, self._full = b, limit, full
        self.out = b.variable()
        b.set(self.out, out)

    def check(self, more: Word = 0) -> None:
        b = self.b
        b.unless(b.test("slt", b.add(b.get(self.out), more), self._limit), self._full)

    def _call(self, routine: Callable[..., int], *arguments: Word) -> None:
        self.b.set(self.out, self.b.call(routine, self.b.get(self.out), *arguments))

    def _word(self, word: Word, size: int) -> None:
        self.b.store(out := self.b.get(self.out), 0, word)
        self.b.set(self.out, self.b.add(out, size))

    def value(self, part: _Part, at: Word) -> None:
        """Append the value at this address. A union becomes a chain of tests on its tag."""
        b = self.b
        if part.code == objects.AN_INT:
            self._call(saved_rows.write_int, b.load(at))
        elif part.code in (objects.A_FLOAT, objects.A_BOOL):
            self._word(b.load(at), WORD if part.code == objects.A_FLOAT else 1)
        elif part.code in _STRINGS:
            self.check(size := b.load(at, 1))
            self._call(saved_rows.write_count, size)
            self._call(text.append, b.load(at), size)
        elif part.code == objects.A_LIST:
            b.unless(b.test("sle", count := b.load(at, 1), log.LONG_ITEMS), self._full)
            self._call(saved_rows.write_count, count)
            self.items(part.parts[0], b.load(at), count)
        elif part.code == objects.A_UNION:
            self._word(tag := b.load(at), 1)
            end = b.new_block()
            for number, (offset, each) in enumerate(part.placed()):
                if each.width:
                    b.branch(
                        b.test("eq", tag, number), own := b.new_block(), other := b.new_block()
                    )
                    b.block = own
                    self.value(each, b.add(at, offset))
                    b.jump(end)
                    b.block = other
            b.jump(end)
            b.block = end
        else:
            for offset, each in part.placed():
                self.value(each, b.add(at, offset))

    def items(self, item: _Part, start: Word, count: Word) -> None:
        """Write a loop over a list's items, which checks for room and appends each of them."""
        b, size = self.b, item.width * WORD
        at, stop = b.variable(), b.add(start, b.mul(count, size))
        head, body, end = (b.new_block() for _ in range(3))
        b.set(at, start)
        b.jump(head)
        b.block = head
        b.branch(b.test("slt", here := b.get(at), stop), body, end)
        b.block = body
        self.check()
        self.value(item, here)
        b.set(at, b.add(here, size))
        b.jump(head)
        b.block = end


class RowWriter:
    """The code for one type of table. `key` is an entry's, which starts with the record's key."""

    def __init__(self, record_key: Type, key: Type, value: Type, key_groups: int) -> None:
        self._record_key, self._groups = record_key, BySlot(groups_by_slot(key_groups))
        self._key, self._value = _part_at(descriptor(key)), _part_at(descriptor(value))
        items = dict.fromkeys(self._value.items())
        widths = key.width + value.width + sum(each.width for each in self._value.items())
        self.slack = _MAX_WORD_BYTES * widths + PADDING
        self._stride = (tables.KEY + key.width + value.width) * WORD
        entries = self._write_entries()
        lists = {item: self._write_items(item, number) for number, item in enumerate(items)}
        program = Program({b: b.text() for b in (entries, *lists.values())})
        self.write_entries = program.function(entries)
        """Takes the frame, the address of some entries, the first and the end of a range of them,
        and whether they are a log. Returns the place in that range at which it stopped."""
        self._item_writers = {item: program.function(b) for item, b in lists.items()}

    def _write_entries(self) -> Builder:
        """Builds this loop:

        head:              if the range is done, return
        logged, in_table:  go on to the next entry that is pending
        chosen, dead:      skip it if it is dead, unless that is a removal
        write:             append its row to its key group's buffer, or return if that is full
        done:              if it is from the log, it is no longer pending
        """
        b = Builder("save_entries", ["i64"] * 5)
        frame, entries, first, stop, is_log = b.parameters
        pending, was_live, scanned, used, buffers, groups = b.load_all(frame, FULL)
        place, index = b.variable(), b.variable()
        head, logged, in_table, chosen, dead, write, done, skip, full, end = (
            b.new_block() for _ in range(10)
        )
        b.store(frame, FULL, -1)
        b.set(place, first)
        b.jump(head)

        b.block = head
        b.unless(b.test("slt", b.get(place), stop), end)
        b.branch(b.test("ne", is_log, 0), logged, in_table)
        b.block = logged
        b.set(index, b.load(b.add(entries, b.mul(b.get(place), self._stride)), tables.HASH))
        b.unless(b.test("ult", b.sub(b.get(index), scanned), b.sub(used, scanned)), skip)
        b.branch(b.call(bitmaps.has, pending, b.get(index)), chosen, skip)
        b.block = in_table
        b.set(place, b.call(bitmaps.next_from, pending, b.get(place), stop))
        b.set(index, b.get(place))
        b.branch(b.test("slt", b.get(place), stop), chosen, end)

        b.block = chosen
        entry = b.add(entries, b.mul(b.get(place), self._stride))
        b.branch(is_live := b.call(tables.is_live, entry), write, dead)
        b.block = dead
        b.branch(b.call(bitmaps.has, was_live, b.get(index)), write, done)

        b.block = write
        group = self._write_group(b, entry, b.add(groups, b.mul(b.get(index), 2)))
        number = b.add(b.mul(group, 2), b.widen(b.negate(is_live)))
        buffer = b.add(buffers, b.mul(number, BUFFER_WORDS * WORD))
        row = _Writing(b, b.load(buffer, TOP), b.load(buffer, LIMIT), full)
        row.check()
        row.value(self._key, key := b.add(entry, tables.KEY * WORD))
        b.branch(is_live, with_value := b.new_block(), written := b.new_block())
        b.block = with_value
        row.value(self._value, b.add(key, self._key.width * WORD))
        b.jump(written)
        b.block = written
        b.store(buffer, TOP, b.get(row.out))
        b.store(buffer, ROWS, b.add(b.load(buffer, ROWS), 1))
        b.jump(done)

        b.block = done
        b.branch(b.test("ne", is_log, 0), saved := b.new_block(), skip)
        b.block = saved
        b.call(bitmaps.discard, pending, b.get(index))
        b.jump(skip)
        b.block = skip
        b.set(place, b.add(b.get(place), 1))
        b.jump(head)
        b.block = full
        b.store(frame, FULL, number)
        b.jump(end)
        b.block = end
        b.close(f"ret i64 {b.get(place)}")
        return b

    def _write_group(self, b: Builder, entry: Word, note: Word) -> Word:
        """Return the entry's key group, from its note or else by a branch that hashes the key.

        Hashing takes longer than writing an entry, so that branch notes its result.
        """
        group, known, unknown = b.variable(), b.new_block(), b.new_block()
        noted = b.value(f"zext i16 {b.get(b.pointer(note), 'i16')} to i64")
        b.set(group, b.sub(noted, 1))
        b.unless(b.test("ne", noted, 0), unknown)
        b.jump(known)
        b.block = unknown
        c = Compiler(b, Assumptions(), 0, {})
        b.set(group, self._groups.write_find(c, c.load(self._record_key, entry, tables.KEY)))
        b.set(b.pointer(note), b.value(f"trunc i64 {b.add(b.get(group), 1)} to i16"), "i16")
        b.jump(known)
        b.block = known
        return b.get(group)

    def _write_items(self, item: _Part, number: int) -> Builder:
        """A function that writes some items of a list. It returns the end, or 0 if full."""
        b = Builder(f"save_items_{number}", ["i64"] * 4)
        start, count, out, limit = b.parameters
        writing = _Writing(b, out, limit, full := b.new_block())
        writing.items(item, start, count)
        b.close(f"ret i64 {b.get(writing.out)}")
        b.block = full
        b.close("ret i64 0")
        return b

    # An entry that is too long for a buffer

    def long_row(self, entry: int, is_live: bool, shadow: Words) -> Iterator[bytes]:
        """Yield a long row's bytes in short parts, between which its lists may change."""
        out = Region(_PART_BYTES + self.slack)
        key = entry + tables.KEY * WORD
        yield from self._in_parts(self._key, key, shadow, out)
        if is_live:
            yield from self._in_parts(self._value, key + self._key.width * WORD, shadow, out)

    def _in_parts(self, part: _Part, at: int, shadow: Words, out: Region) -> Iterator[bytes]:
        words = words_at(at)
        if part.code == objects.AN_INT:
            yield varint((words[0] << 1 ^ words[0] >> 63) % 2**64)
        elif part.code in (objects.A_FLOAT, objects.A_BOOL):
            yield ctypes.string_at(at, WORD if part.code == objects.A_FLOAT else 1)
        elif part.code in _STRINGS:
            yield varint(words[1])
            for first in range(0, words[1], _PART_BYTES):
                yield ctypes.string_at(words[0] + first, min(words[1] - first, _PART_BYTES))
        elif part.code == objects.A_LIST:
            yield varint(words[1])
            yield from self._items_in_parts(part.parts[0], words[0], words[1], shadow, out)
        else:
            parts = list(part.placed())
            if part.code == objects.A_UNION:
                yield bytes([words[0]])
                parts = [parts[words[0]]]
            for offset, each in parts:
                yield from self._in_parts(each, at + offset, shadow, out)

    def _items_in_parts(
        self, item: _Part, at: int, left: int, shadow: Words, out: Region
    ) -> Iterator[bytes]:
        size, count = item.width * WORD, log.LONG_ITEMS
        items = Region(size * min(count, left))
        while left and size:
            count = min(count, left)
            compiled(table_log.copy_as_it_was)(
                shadow.address, at, count * item.width, items.address
            )
            limit = out.address + _PART_BYTES
            if end := self._item_writers[item](items.address, count, out.address, limit):
                yield ctypes.string_at(out.address, end - out.address)
            elif count > 1:
                count //= 2
                continue
            else:
                yield from self._in_parts(item, items.address, shadow, out)
            at, left, count = at + count * size, left - count, min(2 * count, log.LONG_ITEMS)


_writers = cache(RowWriter)


def writer_for(table: TypedTable, key_groups: int) -> RowWriter:
    """It is compiled once for the process."""
    return _writers(table.record_key, table.key, table.value, key_groups)
