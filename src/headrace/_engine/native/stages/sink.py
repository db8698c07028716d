"""The end of a chain: records become a sink's columns, and never objects.

A writer's `Encoding` is compiled like any function of the job's. The kernel appends what that
returns to a buffer for each column, and the writer gets the buffers' contents once for each batch.
All else about the sink, such as its files, transactions and commits, stays in Python.

- The writer gets every record once and in order, through `write_columns` or through `write`. So the
  buffers are handed over before each side exit, and they are empty whenever `push` has returned. A
  barrier therefore never finds a record here, and the stage has no state.
- A record is added by raising the count, which comes last. What an unfinished call has written lies
  behind the count, and the next call overwrites it.
- Whatever is unusual takes a side exit, so `write` is the one home of checks and error messages.
"""

import ctypes
from array import array
from functools import partial

from headrace._engine.core.columns import Column, Encoding
from headrace._engine.native.backend.ir import WORD, Word
from headrace._engine.native.backend.memory import Region, words_at
from headrace._engine.native.compiler import iteration, spelling  # noqa: F401 (its handlers)
from headrace._engine.native.compiler.context import Compiler
from headrace._engine.native.compiler.values import NONE, Value
from headrace._engine.native.library import text
from headrace._engine.native.rows import Columns
from headrace._engine.native.stages.kernel import COUNT, Kernel, Record
from headrace._engine.native.stages.stage import Setting, Stage
from headrace._engine.native.stages.stream import Work
from headrace._engine.operators.sink import SinkOperator

_MAX_RECORDS = 1 << 13
_TEXT_BYTES = 1 << 20
"""For each column. Pages that are never written cost nothing."""


class _Buffer:
    """The buffer of one column. For bytes, `_items` has offsets into `_text`, starting with 0."""

    def __init__(self, item_class: type) -> None:
        self._class = item_class
        self._items = Region((_MAX_RECORDS + 1) * WORD, zeroed=True)
        self._present = Region(_MAX_RECORDS)
        self._text = Region(_TEXT_BYTES if item_class is bytes else 0)

    def write_item(self, c: Compiler, index: Word, item: Value) -> None:
        b, is_present = c.b, item != NONE
        slot = b.add(self._items.address, b.mul(index, WORD))
        _store_byte(c, b.add(self._present.address, index), int(is_present))
        if self._class is bytes:
            end: Word = b.load(slot)
            if is_present:
                start, size = c.words(item, bytes, str)
                out, end = b.add(self._text.address, end), b.add(end, size)
                b.unless(b.test("sle", end, _TEXT_BYTES), c.no_room)
                b.call(text.append, out, start, size)
            b.store(slot, 1, end)
            return
        [word] = c.words(item, self._class) if is_present else [0]
        if self._class is bool:
            _store_byte(c, b.add(self._items.address, index), word)
        else:
            b.store(slot, 0, word)

    def column(self, count: int) -> Column:
        flags = ctypes.string_at(self._present.address, count)
        present, items = flags if 0 in flags else None, self._items.address
        if self._class is not bytes:
            data = ctypes.string_at(items, count if self._class is bool else count * WORD)
            return Column(self._class, data, None, present)
        data = ctypes.string_at(self._text.address, words_at(items)[count])
        return Column(bytes, data, array("q", ctypes.string_at(items, (count + 1) * WORD)), present)


def _store_byte(c: Compiler, address: Word, number: Word) -> None:
    c.b.set(c.b.pointer(address), c.b.value(f"trunc i64 {number} to i8"), "i8")


class SinkStage(Stage):
    uses_frame = False

    def __init__(self, setting: Setting, operator: SinkOperator, encoding: Encoding) -> None:
        super().__init__(setting)
        self.operator, self._encode = operator, encoding.encode
        self._buffers = [_Buffer(each) for each in encoding.classes]

    def write_input(self, k: Kernel, number: int, columns: Columns) -> None:
        b, c = k.b, k.c
        c.may_call_python = False  # after a side exit, `write` starts from the beginning

        def append(index: Word, result: Value) -> None:
            items = iteration.unpack(c, result, len(self._buffers), None)
            for buffer, item in zip(self._buffers, items, strict=True):
                c.split(item, partial(buffer.write_item, c, index))

        def encode(record: Record) -> None:
            count = k.frame_word(COUNT)
            b.unless(b.test("slt", count, _MAX_RECORDS), c.no_room)
            c.split(
                record.value, lambda v: append(count, k.call(self._encode, v, record.timestamp))
            )
            b.store(self.frame.address, COUNT, b.add(count, 1))

        k.each_row(columns, encode)

    def drain(self) -> Work:
        if count := self.frame.values[COUNT]:
            self.frame.values[COUNT] = 0
            self.operator.write_columns([each.column(count) for each in self._buffers])
        yield from super().drain()

    def in_interpreter(self, call: Work) -> Work:
        yield from self.drain()
        yield from super().in_interpreter(call)
