"""The stages for tumbling and sliding windows, and what sessions share with them.

One timed table holds every window of every key, under the key and the window's last millisecond.
The table gives its entries in the order of that time, so an entry is also its window's timer. One
kernel adds records to their windows, and another fires the windows that are due.

- A record of a sliding window changes several entries, and any of those changes may stop the
  kernel. So all new contents are worked out first, and are stored only when none can stop it.
- An entry is spent only after its window's function has finished, so a side exit leaves it whole.
- What the kernel has not fired is handed over to the interpreter, which fires it next. The kernel
  fires none if windows may fire again, and otherwise stops at the first side exit. A late record
  that makes a window fire again takes a side exit too.
- An entry of an aligned window does not hold its start, so all windows must have the same size.
- Times and sizes are checked against `FAR` once, so the arithmetic on them cannot overflow.
"""

import math
from collections.abc import Callable
from typing import Any

from headrace._engine.core import window_functions
from headrace._engine.core.stored_names import EVENT_TIMERS, PROCESSING_TIMERS, WINDOW_CONTENTS
from headrace._engine.core.windows import TimeWindow
from headrace._engine.native import types
from headrace._engine.native.backend.ir import WORD, Word
from headrace._engine.native.compiler import arithmetic, iteration
from headrace._engine.native.compiler.values import Items, Known, NotCompilable, Scalar, Value
from headrace._engine.native.library import overlaps
from headrace._engine.native.library import tables as routines
from headrace._engine.native.rows import Columns
from headrace._engine.native.stages.kernel import DONE, NOW, STATUS, WATERMARK, Kernel, Record
from headrace._engine.native.stages.keyed import FAR, KeyedStage
from headrace._engine.native.stages.list_state import appended
from headrace._engine.native.stages.stage import Setting
from headrace._engine.native.stages.stream import Work
from headrace._engine.native.store.fields import KEY, value_name
from headrace._engine.native.types import INT, Type
from headrace._engine.operators.chain import Link
from headrace._engine.operators.window_contents import Aggregated, AllRecords
from headrace._engine.state.layouts import Field, TableLayout

_MAX_WINDOWS_PER_RECORD = 1 << 14
CONTENTS = value_name(WINDOW_CONTENTS)
_WINDOW = types.parts_of(TimeWindow(0, 0))[0]  # type: ignore[index]


class WindowStage(KeyedStage):
    """The base of the stages for windows. A subclass gives the layout of the table."""

    windows: Any

    def __init__(self, setting: Setting, link: Link, known: dict[str, Type]) -> None:
        super().__init__(setting, link, known)
        self.windows = link.operator
        self.assigner = self.windows.assigner
        self.in_event_time: bool = self.assigner.is_event_time()
        self._keeps_all = isinstance(self.windows.contents, AllRecords)
        contents = Field(WINDOW_CONTENTS, "list" if self._keeps_all else "value")
        timers = EVENT_TIMERS if self.in_event_time else PROCESSING_TIMERS
        self.table = self.new_table(self.layout(contents, timers))
        if not 0 <= self.windows.lateness_ms < FAR:
            raise NotCompilable("allows records to be very late")

    def layout(self, contents: Field, timers: str) -> TableLayout:
        raise NotImplementedError

    def restored_lengths(self) -> set[int]:
        """The lengths of the windows that are open now, which another assigner may have made."""
        assert self.store
        windows = self.store.windows(self.table, self.operator.watermark)
        return {window.end - window.start for window in windows}

    # Contents

    @property
    def contents_type(self) -> Type:
        return (
            types.list_of(self.type_named(CONTENTS))
            if self._keeps_all
            else self.type_named(CONTENTS)
        )

    def added(self, k: Kernel, stored: list[Word] | Value | None, value: Value) -> Value:
        """The contents after one more record. `stored` is None for an empty window."""
        if self._keeps_all:
            assert not isinstance(stored, Value)
            words = appended(self, k, self.table, CONTENTS, stored or [0, 0, 0], value)
            return Items(types.TUPLE, tuple(Scalar(INT, (word,)) for word in words))
        if isinstance(stored, list):
            stored = k.c.unflatten(self.type_named(CONTENTS), iter(stored), [])
        function = self.windows.contents.functions[0]
        if isinstance(self.windows.contents, Aggregated):
            return k.call(function.add, value, stored or k.call(function.create_accumulator))
        return k.call(function.reduce, stored, value) if stored else value

    def contents_words(self, k: Kernel, contents: Value) -> list[Word]:
        if self._keeps_all:
            return k.c.flatten(contents, types.tuple_of(INT, INT, INT))
        return self.kept(k, self.table, CONTENTS, contents)

    def time_of(self, k: Kernel, record: Record) -> Word:
        return self.event_time_of(k, record) if self.in_event_time else k.frame_word(NOW)

    # Firing

    @property
    def has_own_clear(self) -> bool:
        """Whether the window's function has a `clear`, which only the interpreter calls."""
        clear = self.windows.caller.clears and type(self.windows.function).clear
        return bool(clear) and not clear.__module__.startswith("headrace.")

    def write_kernels(self) -> dict[Any, Kernel]:
        kernels = super().write_kernels()
        kernels["fire"] = k = Kernel(self, "fire")
        if not (self.has_widened or self.has_own_clear or self.windows.lateness_ms):
            k.each_due(self.table.address, lambda entry: self._write_firing(k, entry))
        return kernels

    def window_words(self, k: Kernel, entry: Word, last: Word) -> tuple[Word, int]:
        """The window's start, and the word of the entry at which its contents begin."""
        return k.b.sub(last, self.assigner.size - 1), self.table.first_value

    def _write_firing(self, k: Kernel, entry: Word) -> None:
        b, c = k.b, k.c
        *key_words, last = b.load_all(entry, self.table.key.width, routines.KEY)
        start, first = self.window_words(k, entry, last)
        bounds = {"start": start, "end": b.add(last, 1)}
        window = c.a_struct(_WINDOW, (Scalar(INT, (bounds[name],)) for name in _WINDOW.names or ()))
        key = c.unflatten(self.type_named(KEY), iter(key_words), [])
        self.write_results(k, key, window, self.stored_at(k, entry, first), Scalar(INT, (last,)))
        b.call(routines.spend, entry)

    def stored_at(self, k: Kernel, address: Word, first: int) -> Value:
        """A window's contents, whose words begin so many words after the address."""
        if self._keeps_all:
            return k.c.new_object(Scalar(self.contents_type, (*k.b.load_all(address, 2, first), 0)))
        return k.c.load(self.contents_type, address, first)

    def write_results(
        self, k: Kernel, key: Value, window: Value, stored: Value, timestamp: Value
    ) -> None:
        """Emit what the window's function makes of its contents."""
        c, function, context = k.c, self.windows.function, self.windows.caller
        if isinstance(self.windows.contents, Aggregated):
            aggregate: Any = self.windows.contents.functions[0]
            stored = k.call(aggregate.get_result, stored)
        elements = stored if self._keeps_all else c.a_list([stored])
        c.flatten_into_memory(window, c.type_of(window))
        c.engine[id(context)] = {
            "window": lambda: window,
            "current_watermark": lambda: Scalar(INT, (k.frame_word(WATERMARK),)),
            "current_processing_time": lambda: Scalar(INT, (k.frame_word(NOW),)),
        }
        if isinstance(function, window_functions.ProcessWindowFunction):
            k.emit_all(function.process, [key, Known(context), elements], timestamp)
        elif isinstance(function, window_functions.ProcessAllWindowFunction):
            k.emit_all(function.process, [Known(context), elements], timestamp)
        elif isinstance(function, window_functions.WindowFunction):
            k.emit_all(function.apply, [key, window, elements], timestamp)
        elif function:
            k.emit_all(function.apply, [window, elements], timestamp)
        else:
            iteration.iterate(c, elements, lambda value: k.emit(value, timestamp))

    def _fire(self, time: int) -> Work:
        """Fire the windows that are due, and hand what the kernel leaves over to the operator."""
        assert self.store
        kernel, table = self.kernels["fire"], self.table
        while kernel.finishes and table.first_due(limit := self.fire_limit(table, time)):
            yield from self.run(kernel, 0, limit)
            yield from self.drain()
            if self.frame.values[STATUS] != DONE:
                break
        self.store.hand_over(self.table, time)

    def fire_event_time(self, watermark: int) -> Work:
        if self.in_event_time:
            yield from self._fire(watermark)

    def due_at(self) -> float:
        return math.inf if self.in_event_time else self.due_at_for(self.table)

    def on_due(self) -> Work:
        if self.due_at() <= self.operator.clock.monotonic() and self.check():
            yield from self._fire(self.operator.clock.now_ms() - 1)


class AlignedStage(WindowStage):
    def __init__(self, setting: Setting, link: Link, known: dict[str, Type]) -> None:
        super().__init__(setting, link, known)
        self._most = -(-self.assigner.size // self.assigner.slide)
        if (
            self._most > _MAX_WINDOWS_PER_RECORD
            or self.assigner.size + self.assigner.slide > FAR // 4
        ):
            raise NotCompilable("has very many windows, or very long ones")
        if self.restored_lengths() - {self.assigner.size}:
            raise NotCompilable("has restored windows of another size")
        if self.assigner.size != self.assigner.slide:
            self.table.overlap = 1 << (self._most - 1).bit_length()

    def layout(self, contents: Field, timers: str) -> TableLayout:
        return TableLayout("window", (contents,), timers, self.assigner.size)

    def write_input(self, k: Kernel, number: int, columns: Columns) -> None:
        b, size, slide = k.b, self.assigner.size, self.assigner.slide

        def latest(record: Record) -> Word:
            time = self.time_of(k, record)
            since_start = arithmetic.floor_divmod(k.c, b.sub(time, self.assigner.offset), slide)[1]
            return b.add(b.sub(time, since_start), size - 1)

        def add_to_one(value: Value, key: list[Word], hashed: Word) -> None:
            entry = self.table.write_find(b, key, hashed, k.stop(self.table.status))
            self.table.write_store(b, entry, self._write_add(k, value, entry))

        def add(record: Record, key: list[Word], hashed: Word) -> None:
            if size == slide:
                k.c.choose(
                    self._is_open(k, key[-1]),
                    lambda: add_to_one(record.value, key, hashed),
                    lambda: self._write_closed(k, record, key[-1], 0),
                )
            else:
                self._write_sliding(k, columns, record, key)

        self.each_keyed_row(k, number, columns, self.table, add, latest)

    def write_keys_of_row(
        self, k: Kernel, key: list[Word], show: Callable[[list[Word]], None]
    ) -> None:
        b, slide = k.b, self.assigner.slide
        k.c.repeat(self._most, lambda n: show([*key[:-1], b.sub(key[-1], b.mul(n, slide))]))

    def _is_open(self, k: Kernel, last: Word) -> str:
        return k.b.test("sgt", last, k.frame_word(WATERMARK)) if self.in_event_time else "true"

    def _write_add(self, k: Kernel, value: Value, entry: Word) -> list[Word]:
        """The words that the entry is to hold once it has the record."""
        b, table = k.b, self.table
        contents = k.c.choose(
            b.call(routines.is_live, entry),
            lambda: self.added(
                k, list(b.load_all(entry, table.value.width, table.first_value)), value
            ),
            lambda: self.added(k, None, value),
        )
        return self.contents_words(k, contents)

    def _write_closed(self, k: Kernel, record: Record, last: Word, accepted: Word) -> None:
        """Handle a record's closed windows, of which `last` ends the latest.

        If that one may fire again, the call takes a side exit. `accepted` counts the open windows
        that took the record, which can be late only if there were none.
        """
        b, time, lateness = k.b, self.time_of(k, record), self.windows.lateness_ms
        watermark = k.frame_word(WATERMARK)
        if lateness:
            is_over = b.either(
                b.test("sle", b.add(last, lateness), watermark), b.test("slt", last, time)
            )
            k.c.expect(is_over, "fires a window again")
        is_late = b.both(b.test("eq", accepted, 0), b.test("sle", b.add(time, lateness), watermark))
        k.c.choose(is_late, lambda: self.write_late(k, record, self.windows.late_tag), lambda: None)

    def _write_sliding(self, k: Kernel, columns: Columns, record: Record, key: list[Word]) -> None:
        """Add a record to each of its open windows, in two loops.

        The first goes from the latest window back, and puts each one's new contents in scratch
        memory, since the call for another window may not finish. The second stores them all.
        """
        b, c, table, slide = k.b, k.c, self.table, self.assigner.slide
        size = (1 + table.value.width) * WORD
        waiting, count, time = c.allocate(self._most * size), b.variable(), self.time_of(k, record)
        b.set(count, 0)
        b.store(no_line := b.stack(1), 0, 0)
        b.set(cell := b.variable(), no_line)

        def add(last: Word) -> Word:
            entry = self._write_find_overlapping(k, [*key[:-1], last], cell, no_line)
            words = self._write_add(k, k.record_at(b.get(k.at), columns).value, entry)
            b.store_all(b.add(waiting, b.mul(b.get(count), size)), [entry, *words])
            b.set(count, b.add(b.get(count), 1))
            return b.sub(last, slide)

        def store(index: Word) -> None:
            entry, *words = b.load_all(b.add(waiting, b.mul(index, size)), size // WORD)
            table.write_store(b, entry, words)

        iteration.repeat_while(
            c, key[-1], lambda last: b.both(b.test("sge", last, time), self._is_open(k, last)), add
        )
        if self.in_event_time:
            self._write_closed(k, record, b.sub(key[-1], b.mul(b.get(count), slide)), b.get(count))
        c.repeat(b.get(count), store)

    def _write_find_overlapping(self, k: Kernel, key: list[Word], cell: str, no_line: Word) -> Word:
        """Find a window's entry through a cell of `library.overlaps`, and step to the next cell.

        For the latest window the cell is `no_line`, which holds 0. It builds:

            if the cell has a live entry, go to end
            search:   find the entry in the table; for the latest window go to latest
            earlier:  note the entry in the cell, and go to end
            latest:   make the first cell of the entry's line the present one
        """
        b, table, result = k.b, self.table, k.b.variable()
        search, earlier, latest, end = (b.new_block() for _ in range(4))
        b.set(result, noted := b.call(overlaps.noted_entry, table.address, b.get(cell)))
        b.unless(b.test("ne", noted, 0), search)
        b.jump(end)
        b.block = search
        entry = table.write_find(b, key, table.write_hash(b, key), k.stop(table.status))
        b.set(result, entry)
        b.branch(b.test("eq", b.get(cell), no_line), latest, earlier)
        b.block = earlier
        b.call(overlaps.note, table.address, b.get(cell), entry, table.stride)
        b.jump(end)
        b.block = latest
        b.set(cell, b.call(overlaps.line_of, table.address, entry, table.stride, table.overlap))
        b.jump(end)
        b.block = end
        b.set(cell, b.add(b.get(cell), overlaps.CELL))
        return b.get(result)


class PaneStage(AlignedStage):
    """The stage of the operator that has a table for each event-time window, and no timers."""

    def layout(self, contents: Field, timers: str) -> TableLayout:
        return TableLayout("pane", (contents,), window_ms=self.assigner.size)
