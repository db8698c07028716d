"""What stages with keys share: finding each row's key, and declaring typed tables to the store.

A stage says with a `TableLayout` which states each of its tables holds, and writes the kernels that
use them. The operator's keyed store does all else, as `native.store.base` describes.

- The types of keys and states only ever widen, and later plans start from them. One pass over the
  kernels sees fixed types. If it widens one, its code is never run, and the pass is made again.
- Keys are worked out some rows ahead of their calls, so that their entries can be prefetched. A key
  may thus be worked out twice, and its selector is not allowed to change the record.
- Calls still happen in the order of the rows. If a key cannot be worked out, the kernel stops only
  once the calls of the rows before it have been made.
- What a stored value refers to must be copied into its table's arena first (`kept`).
- If the interpreter stores something that does not fit the tables, the stage learns its type for
  the next plan, and is deoptimised. That gives all state back to the interpreter.
"""

import os
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property, partial
from typing import Any

from headrace._engine.core.clock import MAX_TIMESTAMP
from headrace._engine.core.process_functions import OutputTag
from headrace._engine.effects.analysis import analyse, entry_points_in
from headrace._engine.native import types
from headrace._engine.native.backend.ir import WORD, Block, Word
from headrace._engine.native.backend.machine import Program
from headrace._engine.native.compiler.flow import FUEL
from headrace._engine.native.compiler.paths import Env
from headrace._engine.native.compiler.values import Known, NotCompilable, Value
from headrace._engine.native.descriptors import descriptor
from headrace._engine.native.library import due_soon, state_fields
from headrace._engine.native.library import tables as routines
from headrace._engine.native.rows import Columns, Rows
from headrace._engine.native.stages.kernel import (
    COUNT,
    FIRST_TABLE,
    NO_ROOM,
    NOW,
    STATUS,
    WATERMARK,
    Kernel,
    Record,
)
from headrace._engine.native.stages.stage import Setting, Stage
from headrace._engine.native.stages.state_lists import append_in_state
from headrace._engine.native.stages.stream import Work
from headrace._engine.native.stages.table import TypedTable, check_key_type, write_keep
from headrace._engine.native.store import fields
from headrace._engine.native.store.backends import typed_store_for
from headrace._engine.native.store.base import TypedStore
from headrace._engine.native.types import NEVER, Type
from headrace._engine.native.watching import sample_keys, show_first_record
from headrace._engine.operators.base import LATE_RECORDS
from headrace._engine.operators.chain import Link
from headrace._engine.state.layouts import TableLayout

FAR = 2**62
"""Times within half of this can be added without overflow."""
_LATE = COUNT
_ROWS_AHEAD = 64
_ROWS_PER_SLICE = 1 << 14
_BYTES_PER_SIDE_EXIT = 8192
"""Converting this much state for the interpreter takes about as long as a side exit itself."""
_MAX_SCRATCH_BYTES = 64 << 20


class KeyedStage(Stage):
    """`types` holds the types of the key and of what a subclass stores. Later plans share it."""

    def __init__(self, setting: Setting, link: Link, known: dict[str, Type]) -> None:
        super().__init__(setting)
        self.link, self.operator = link, link.operator
        self.has_tags = link.operator.has_side_outputs
        self.uses_frame = self.operator.context.keyed or self.has_tags
        self.types = known
        self._current = dict(known)
        self.tables: list[TypedTable] = []
        self.store: TypedStore | None = None
        self._untidied = 0

    def new_table(self, layout: TableLayout) -> TypedTable:
        self.store = self.store or typed_store_for(self.operator.tables)
        self.has_state = True
        self.tables.append(self.store.new_table(layout, FIRST_TABLE + len(self.tables)))
        return self.tables[-1]

    @property
    def conversion_cost(self) -> int:
        return self.store.converted_bytes // _BYTES_PER_SIDE_EXIT if self.store else 0

    # Compiling

    def type_named(self, name: str) -> Type:
        """The type of this name, as it was when the present pass over the kernels began."""
        return self._current.get(name, NEVER)

    def widen(self, name: str, type_: Type) -> bool:
        """Widen the named type to fit `type_`. If it grew, the code written so far is of no use."""
        wider = types.join(self.types.get(name, NEVER), type_)
        descriptor(wider)
        if fields.is_key_name(name):
            check_key_type(wider)
        if wider is self.type_named(name):
            return False
        self.types[name], self.has_widened = wider, True
        return True

    def _learn(self, samples: Iterable[tuple[str, Iterable[Any]]]) -> None:
        for name, values in samples:
            self.widen(name, types.join_all(dict.fromkeys(map(types.type_of, values))))

    def write(self) -> None:
        if self.store:
            self._learn(self.store.samples(self.operator.watermark))
        super().write()
        self._texts |= {b: b.text() for table in self.tables for b in table.write_functions()}

    def routines(self) -> list[Callable[..., Any]]:
        return [each for table in self.tables for each in table.routines()]

    def write_kernels(self) -> dict[Any, Kernel]:
        self._current = dict(self.types)
        if self.store:
            self.store.lay_out(self.type_named)
        return super().write_kernels()

    def kept(self, k: Kernel, table: TypedTable, name: str, value: Value) -> list[Word]:
        """Flatten a value for the table, and copy what it refers to into the table's arena."""
        before = self.type_named(name)
        if self.widen(name, k.c.type_of(value)):
            return [0] * before.width
        words = k.flatten_for_state(value, before)
        return write_keep(k.b, before, words, table.arena.address, k.stop(table.status))

    def event_time_of(self, k: Kernel, record: Record) -> Word:
        time = k.c.whole(k.c.split(record.timestamp, lambda each: k.c.an_int(k.c.whole(each))))
        k.c.expect(k.b.test("ult", k.b.op("add", time, FAR // 2), FAR), "has no usual timestamp")
        return time

    def write_late(self, k: Kernel, record: Record, tag: OutputTag | None) -> None:
        if tag:
            k.write(tag, record.value, record.timestamp)
        else:
            k.b.store(self.frame.address, _LATE, k.b.add(k.frame_word(_LATE), 1))

    def each_keyed_row(
        self,
        k: Kernel,
        number: int,
        columns: Columns,
        table: TypedTable | None,
        body: Callable[[Record, list[Word], Word], object],
        time_of: Callable[[Record], Word] | None = None,
    ) -> None:
        """Write the kernel's main loop, in which `body` makes the call for one row.

        `body` gets the record, and the words and the hash of its key in the table. The loop works
        out the keys of a few dozen rows before it makes their calls. Meanwhile their entries are
        fetched into the processor's cache, which is most of what a call would wait for. It builds:

            start:      if no row is left, the kernel is done
            look:       for up to _ROWS_AHEAD rows: note the key and its hash, prefetch its slot
            looked:     for each of these keys: prefetch its entry, and then its lists and maps
                        if a cache only scouts for misses: show it the keys, and go to start
            next_call:  for each of these rows: make its call; then go to start
        """
        b, c, type_ = k.b, k.c, self.type_named(fields.KEY)
        c.overhead.watch(each.arena.address for each in self.tables)
        laid_out = [each for each in self.tables if hasattr(each, "value")]
        c.append_in_state = partial(append_in_state, k, laid_out)
        width = type_.width + 2
        keys, ahead, count, index = b.stack(_ROWS_AHEAD * width), *(b.variable() for _ in range(3))
        start, look, looked, next_call = (b.new_block() for _ in range(4))
        b.jump(start)
        b.block = start
        b.unless(b.test("slt", b.get(k.at), b.parameters[1]), k.done)
        b.set(ahead, b.get(k.at))
        b.set(count, 0)
        b.jump(look)

        def place(variable: str) -> Word:
            return b.add(keys, b.mul(b.get(variable), width * WORD))

        def find_key() -> None:
            words, hashed = self.write_key(k, number, b.get(ahead), table, time_of)
            b.store_all(place(count), [*words, hashed])
            if table:
                b.call(routines.prefetch_slot, table.address, hashed)
                self.prefetch_for_row(k, k.record_at(b.get(ahead), columns), hashed)
            b.set(count, b.add(b.get(count), 1))
            b.set(ahead, b.add(b.get(ahead), columns.stride))
            b.jump(look)

        b.block = look
        has_more = b.test("slt", b.get(ahead), b.parameters[1])
        b.unless(b.both(has_more, b.test("slt", b.get(count), _ROWS_AHEAD)), looked)
        if not self._looking_ahead(k, find_key, count, looked):
            return

        b.block = looked
        if table:
            hashes = b.add(keys, (width - 1) * WORD), width, b.get(count)
            self._prefetch(k, routines.prefetch_entry, [()], table, *hashes)
            self._prefetch(k, state_fields.prefetch_items, self._collections(table), table, *hashes)

        def each_key(show: Callable[[list[Word]], None]) -> None:
            assert table

            def one_row(n: Word) -> None:
                words = b.load_all(b.add(keys, b.mul(n, width * WORD)), table.key.width)
                self.write_keys_of_row(k, list(words), show)

            c.repeat(b.get(count), one_row)
            b.set(k.at, b.get(ahead))

        if table and self.store and (skips := self.store.write_scouting(k, table, each_key)):
            b.unless(b.negate(skips), start)
        b.set(index, 0)
        b.jump(next_call)
        b.block = next_call
        b.unless(b.test("slt", b.get(index), b.get(count)), start)
        *words, hashed = b.load_all(place(index), width)
        b.set(index, b.add(b.get(index), 1))

        def call() -> None:
            record = k.record_at(b.get(k.at), columns)._replace(
                key=c.unflatten(type_, iter(words), [])
            )
            body(record, words[: table.key.width if table else type_.width], hashed)

        k.one_call(call, next_call, columns.stride)

    def write_key(
        self,
        k: Kernel,
        number: int,
        row: Word,
        table: TypedTable | None,
        time_of: Callable[[Record], Word] | None,
    ) -> tuple[list[Word], Word]:
        """The words of a row's key, followed by its time or 0, and their hash in the table."""
        record, type_ = k.record_at(row, self.inputs[number]), self.type_named(fields.KEY)
        key = self._key_of(k, number, record)
        words: list[Word] = [0] * type_.width
        if not self.widen(fields.KEY, k.c.type_of(key)):
            words = k.c.flatten(key, type_)
        words.append(time_of(record) if time_of else 0)
        return words, table.write_hash(k.b, words[: table.key.width]) if table else 0

    def prefetch_for_row(self, k: Kernel, record: Record, hashed: Word) -> None:
        """Write what prefetches more than its key's entry for a row whose call comes soon."""

    def prefetch_for_timers(
        self, k: Kernel, timers: TypedTable, table: TypedTable, noted: Word, count: Word
    ) -> None:
        """Write what prefetches the state of the noted timers' keys, which is in `table`."""
        string_word = next((first for first, _ in types.pointers(table.key)), -1)
        k.b.call(due_soon.prefetch_states, timers.address, table.address, noted, count, string_word)
        collections = self._collections(table)
        self._prefetch(k, state_fields.prefetch_items, collections, table, noted, 1, count)

    def _collections(self, table: TypedTable) -> list[tuple[int, ...]]:
        """The arguments of `prefetch_items` for each list and map in an entry."""
        assert self.store
        placed = zip(self.store.layouts[table].fields, fields.placed_fields(table), strict=True)
        return [
            (first, fields.item_type(field, type_).width * WORD, int(field.form == "map"))
            for field, (first, type_) in placed
            if field.form in ("list", "map")
        ]

    def _prefetch(
        self,
        k: Kernel,
        routine: Callable[..., None],
        given: Sequence[tuple[int, ...]],
        table: TypedTable,
        hashes: Word,
        step: int,
        count: Word,
    ) -> None:
        """Write a loop over hashes that lie `step` words apart, with a call for each of `given`."""

        def prefetch(index: Word) -> None:
            hashed = k.b.load(k.b.add(hashes, k.b.mul(index, step * WORD)))
            for each in given:
                k.b.call(routine, table.address, hashed, *each)

        if given:
            k.c.repeat(count, prefetch)

    def write_keys_of_row(
        self, k: Kernel, key: list[Word], show: Callable[[list[Word]], None]
    ) -> None:
        """Show the key of each entry that the call for a row will use, given the first."""
        show(key)

    def _looking_ahead(
        self, k: Kernel, find_key: Callable[[], None], count: str, looked: Block
    ) -> bool:
        """Compile `find_key`, and say whether it can finish for any row.

        Each way in which it would stop the kernel gets a branch. If no key has been noted yet, the
        kernel does stop. Otherwise it goes to `looked`, makes the calls of the earlier rows, and
        comes to this row again as the first of the next round.
        """
        b, c, mark = k.b, k.c, k.b.mark()
        no_room, c.no_room, c.env = c.no_room, b.new_block(), Env()
        b.set(c.fuel, FUEL)
        finishes = c.attempt(find_key)
        unfinished, c.no_room, full = b.open_since(mark), no_room, c.no_room
        sites = {block: site for site, block in c.sites.items()}
        c.sites.clear()
        for block in unfinished:
            if site := sites.get(block):
                c.sites[site] = b.new_block()
            b.block = block
            stop = (
                c.sites[site]
                if site
                else no_room
                if block is full
                else c.side_exit("is not compiled")
            )
            b.branch(b.test("eq", b.get(count), 0), stop, looked)
        return bool(finishes)

    def _key_of(self, k: Kernel, number: int, record: Record) -> Value:
        if not (selector := self.link.key_selectors.get(number)):
            return record.key
        k.c.flatten_into_memory(record.value, k.c.type_of(record.value))  # so that it cannot change
        return k.c.call(Known(selector.get_key), record.value)

    # Running

    def start(self, program: Program) -> None:
        super().start(program)
        for table in self.tables:
            table.start(program)
        if self.store:
            self.store.take_over(self.operator.watermark)
            self.write_back()

    def push(self, rows: Rows, number: int = 0) -> Work:
        if self.link.watch.expected and rows.size:
            show_first_record(self.link, rows, number)
        if self.link.probe.sampler.is_on:
            sample_keys(self.link, rows, number, self._has_pure_keys)
        yield from super().push(rows, number)
        # A slice of a move after each batch would have the task make its batches ever smaller.
        self._untidied += rows.size
        is_due = self._untidied >= _ROWS_PER_SLICE or not any(t.is_moving for t in self.tables)
        if self.store and is_due and not self.deoptimised:
            self._untidied = 0
            with self._timing_storage():
                self.store.tidy()

    @cached_property
    def _has_pure_keys(self) -> bool:
        classes = set().union(*(types.classes_in(each.value) for each in self.inputs.values()))
        return not analyse(entry_points_in([*self.link.key_selectors.values()]), classes).first

    def run(self, kernel: Kernel, at: int, end: int) -> Generator[None, None, int]:
        """A call that has no room even on its own gets more scratch memory, up to a limit."""
        while True:
            at = yield from super().run(kernel, at, end)
            size = self.arena.region.size
            if self.frame.values[STATUS] != NO_ROOM or size >= _MAX_SCRATCH_BYTES:
                return at
            self.arena.renew(4 * size)

    def _deoptimise_if_overdrawn(self) -> None:
        for kernel in self.kernels.values():
            overhead, side_exits = (
                kernel.c.overhead,
                zip(kernel.sites, kernel.side_exits, strict=True),
            )
            for site, count in side_exits if overhead.is_overdrawn else ():
                if count and site.reason in overhead.reasons:
                    file = os.path.basename(site.file)
                    self._deoptimise_for_good(
                        site.reason + (file and f" ({file}, line {site.line})")
                    )

    def _deoptimise_for_good(self, reason: str) -> None:
        self.types["impossible"] = NEVER
        self.deoptimise(reason)

    def prepare(self) -> None:
        frame = self.frame.values
        frame[WATERMARK] = max(min(self.operator.watermark, types.MAX_INT), types.MIN_INT)
        frame[NOW] = self.operator.clock.now_ms()

    def conclude(self) -> None:
        if late := self.frame.values[_LATE]:
            self.operator.counters[LATE_RECORDS] += late
            self.frame.values[_LATE] = 0

    def make_room(self, status: int, retries: int, kernel: Kernel, rows: range) -> bool:
        assert self.store
        with self._timing_storage():
            return self.store.make_room(self.tables[status - FIRST_TABLE], retries, kernel, rows)

    @contextmanager
    def _timing_storage(self) -> Iterator[None]:
        assert self.store
        began, rows = self.operator.clock.monotonic(), self.store.exchanged_rows
        yield
        if self.store.exchanged_rows > rows:
            self.storage_seconds += self.operator.clock.monotonic() - began

    def in_interpreter(self, call: Work) -> Work:
        yield from super().in_interpreter(call)
        self._deoptimise_if_overdrawn()
        for table in self.tables:
            if table.outgrown:
                yield from self.drain()
                table.outgrown.clear()

    def write_back(self) -> None:
        if self.deoptimised or not self.store:
            return
        self.store.write_back()
        if self.store.misfits is None:
            return
        try:  # so that the next plan has room for them
            self._learn(self.store.misfits)
            self.deoptimise("keeps a key or a value of a new type")
        except (NotCompilable, types.NoNativeType) as error:
            self._deoptimise_for_good(
                str(error) if isinstance(error, NotCompilable) else f"keeps {error}"
            )

    def deoptimise(self, reason: str) -> None:
        super().deoptimise(reason)
        if self.store:
            self.store.give_back()

    def on_watermark(self) -> Work:
        if self.operator.context.job.batch_mode:
            self.deoptimise("its input has ended")
        elif self.check():
            yield from self.fire_event_time(min(self.operator.watermark, MAX_TIMESTAMP))
            yield from self.drain()

    def fire_event_time(self, watermark: int) -> Work:
        return iter(())

    def fire_limit(self, table: TypedTable, time: int) -> int:
        assert self.store
        return self.store.fire_limit(table, time)

    def due_at_for(self, table: TypedTable) -> float:
        """When the table's first entry is due, on the monotonic clock of `TimedOperator.due_at`."""
        operator = self.operator
        is_still = self.deoptimised or operator.closed or operator.context.job.batch_mode
        if is_still or (earliest := table.earliest()) is None:
            return float("inf")
        wait = (earliest + 1 - operator.clock.now_ms()) / 1000
        return operator.clock.monotonic() + wait if wait > 0 else float("-inf")
