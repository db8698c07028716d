"""A typed table as of a barrier, written as bytes while kernels go on changing it.

The barrier copies nothing. It only notes which entries are *pending*: all of them, or for an
increment those that have changed. A scan then writes the pending entries straight from the table.
One that a kernel uses before the scan has come to it is written from the table's log instead, as it
was (`table_log`). Either way it stops being pending, so each is written once.
"""

import ctypes
from collections import deque
from collections.abc import Iterator
from functools import cached_property

from headrace._engine.native.backend.ir import WORD
from headrace._engine.native.backend.memory import Region, Words, words_at
from headrace._engine.native.library import tables
from headrace._engine.native.saving import row_writing
from headrace._engine.native.saving.row_writing import (
    BUFFER_WORDS,
    FULL,
    ROWS,
    SCANNED,
    TOP,
    RowWriter,
)
from headrace._engine.native.stages.table import TypedTable
from headrace._engine.native.stages.table_log import Seal, bitmap, full_bitmap
from headrace._engine.state.typed_blocks import TypedBlock

SLICE_ENTRIES = 1 << 15
BLOCK_BYTES = 120 << 10
"""A little less than what the C library would ask the kernel for anew each time."""
_BUFFERED_BYTES = 16 << 20
"""About what the buffers of all key groups may hold together."""

Blocks = Iterator[tuple[int, TypedBlock] | None]


class FrozenTypedTable:
    def __init__(self, table: TypedTable, heading: bytes, key_groups: int) -> None:
        self.table, self._heading, self._key_groups = table, heading, key_groups
        self.entries, self._used = table.entries.region, table.used
        self.seal = Seal(table.arena, table.old_arenas)
        self._buffers = Region(2 * key_groups * BUFFER_WORDS * WORD, zeroed=True)
        self._regions: dict[int, Region] = {}
        """The memory of each buffer that is in use, by its number."""
        self._usual_size = min(BLOCK_BYTES, _BUFFERED_BYTES // key_groups)
        self._ready: deque[tuple[int, TypedBlock]] = deque()
        self._long: deque[tuple[int, Region]] = deque()
        """Copies of the entries that fit no buffer, each behind its buffer's number."""
        self._groups = table.entries.groups
        self._frame = Words([0, 0, 0, self._used, self._buffers.address, self._groups.address, 0])
        self.limit_to(full_bitmap(self._used), bitmap(self._used))
        table.watch(self)

    def limit_to(self, pending: Region, was_live: Region) -> None:
        """Write only these entries, and those of `was_live` that are dead as removed keys."""
        self._bitmaps = pending, was_live
        self._frame.values[:SCANNED] = pending.address, was_live.address

    @cached_property
    def _writer(self) -> RowWriter:
        return row_writing.writer_for(self.table, self._key_groups)

    def read_log(self, log: int, log_end: int) -> None:
        place, stop = 0, (log_end - log) // self.table.stride
        while place < stop:
            place = self._write(log, place, stop, is_log=True)

    def blocks(self) -> Blocks:
        """Yields None after each slice of work that made no block."""
        place = 0
        while place < self._used:
            self.table.settle()
            stop = min(place + SLICE_ENTRIES, self._used)
            place = self._write(self.entries.address, place, stop, is_log=False)
            self._frame.values[SCANNED] = min(place, self._used)
            yield from self._finished_blocks() if self._ready or self._long else [None]
        for number in sorted(self._regions):
            self._flush(number)
            yield from self._finished_blocks()
        self.release()

    def release(self) -> None:
        self.table.unwatch(self)
        self.entries, self.seal, self._regions = Region(0), Seal.of_nothing(), {}

    def _write(self, entries: int, first: int, stop: int, is_log: bool) -> int:
        """Write until a buffer is full, make room in it, and return the place to go on from."""
        place = self._writer.write_entries(self._frame.address, entries, first, stop, is_log)
        if (number := self._frame.values[FULL]) < 0:
            return place
        region = self._regions.get(number)
        if self._flush(number) or not region:
            self._give_memory(number, self._usual_size)
        elif region.size < BLOCK_BYTES + self._writer.slack:
            self._give_memory(number, BLOCK_BYTES)
        else:
            stride = self.table.stride
            entry = Region.copy_of(entries + place * stride, stride)
            self._long.append((number, entry))
            index = words_at(entry.address)[tables.HASH] if is_log else place
            self._bitmaps[0].view()[index // 8] &= ~(1 << index % 8)
        return place

    def _give_memory(self, number: int, size: int) -> None:
        region, whole = self._regions.get(number), size + self._writer.slack
        if not region or region.size != whole:
            region = self._regions[number] = Region(whole)
        buffer = words_at(self._buffers.address + number * BUFFER_WORDS * WORD)
        buffer[:BUFFER_WORDS] = region.address, region.address + size, 0

    def _flush(self, number: int) -> bool:
        """Make a block of a buffer's rows, if it has any."""
        buffer = words_at(self._buffers.address + number * BUFFER_WORDS * WORD)
        if not (count := buffer[ROWS]):
            return False
        start = self._regions[number].address
        self._ready.append(self._block(number, count, ctypes.string_at(start, buffer[TOP] - start)))
        buffer[TOP], buffer[ROWS] = start, 0
        return True

    def _block(self, number: int, count: int, rows: bytes) -> tuple[int, TypedBlock]:
        return number // 2, TypedBlock(self._heading, bool(number % 2), count, rows)

    def _finished_blocks(self) -> Blocks:
        while self._ready or self._long:
            if self._ready:
                yield self._ready.popleft()
                continue
            (number, entry), rows = self._long.popleft(), bytearray()
            for part in self._writer.long_row(entry.address, not number % 2, self.seal.shadow):
                if len(rows) >= BLOCK_BYTES:
                    yield self._block(number, 0, bytes(rows))
                    rows.clear()
                rows += part
            yield self._block(number, 1, bytes(rows))
