"""The stage for tumbling and sliding count windows under their own trigger, on the heap.

It keeps what the interpreter keeps. One table has the number of each key's records. The other has
an entry for each open window, with its trigger's count and its contents. A record fires the oldest
of its windows if it fills that one, so there is no kernel for firing. As in sliding windows of
time, all new contents are worked out first, and are stored once nothing can stop the call.
"""

import math
from typing import Any

from headrace._engine.core.windows import CountWindow
from headrace._engine.native import types
from headrace._engine.native.backend.ir import WORD, Word
from headrace._engine.native.compiler import arithmetic, dicts, iteration
from headrace._engine.native.compiler.values import ZERO, NotCompilable, Scalar, Value
from headrace._engine.native.library import tables as routines
from headrace._engine.native.rows import Columns
from headrace._engine.native.stages.kernel import Kernel, Record
from headrace._engine.native.stages.keyed import KeyedStage
from headrace._engine.native.stages.stage import Setting
from headrace._engine.native.stages.stream import Work
from headrace._engine.native.stages.windows import CONTENTS, WindowStage
from headrace._engine.native.store.fields import value_name
from headrace._engine.native.types import INT, MISSING, Type
from headrace._engine.operators.chain import Link
from headrace._engine.operators.window import TRIGGER_SCOPE
from headrace._engine.state.layouts import Field, TableLayout
from headrace._engine.state.tables import HeapTables

_MAX_WINDOWS_PER_RECORD = 1 << 10
_COUNT = types.join(INT, MISSING)
_WINDOW = types.parts_of(CountWindow(0))[0]  # type: ignore[index]


class CountStage(WindowStage):
    def __init__(self, setting: Setting, link: Link, known: dict[str, Type]) -> None:
        if not isinstance(link.operator.tables, HeapTables):
            raise NotCompilable("has count windows in RocksDB")
        operator: Any = link.operator
        self._size, self._slide = operator.assigner._size, operator.assigner._slide
        self._most = -(-self._size // self._slide)
        if self._most > _MAX_WINDOWS_PER_RECORD or max(self._size, self._slide) >= 2**31:
            raise NotCompilable("has very many windows, or very long ones")
        self._counted = TRIGGER_SCOPE + operator.trigger._count.name
        super().__init__(setting, link, known)
        if self.has_own_clear:
            raise NotCompilable("has a window function with a clear() of its own")
        seen = self.assigner._seen.name
        if not {seen, self._counted} <= operator.tables.declarations.keys():
            raise NotCompilable("has had no records")
        self._seen = self.new_table(TableLayout("key", (Field(seen, "value"),)))
        self._seen_name = value_name(seen)
        self.widen(self._seen_name, INT)
        self.widen(value_name(self._counted), _COUNT)
        if not self._keeps_all:  # an entry of several states must be able to lack each
            self.widen(CONTENTS, MISSING)

    def layout(self, contents: Field, timers: str) -> TableLayout:
        return TableLayout("count", (Field(self._counted, "value"), contents))

    def write_kernels(self) -> dict[Any, Kernel]:
        return KeyedStage.write_kernels(self)

    def write_input(self, k: Kernel, number: int, columns: Columns) -> None:
        b, c, seen = k.b, k.c, self._seen
        k.passes_origins = False  # a window's result comes from many records
        counts = self.type_named(self._seen_name), self.type_named(value_name(self._counted))
        if self.has_widened and counts != (INT, _COUNT):
            return
        if counts != (INT, _COUNT):
            raise NotCompilable("has counts that are no integers")

        def call(record: Record, key: list[Word], hashed: Word) -> None:
            entry = seen.write_find(b, key, hashed, k.stop(seen.status))
            position = b.select(b.call(routines.is_live, entry), b.load(entry, seen.first_value), 0)
            c.expect(b.test("ult", position, 2**62), "has counted very many records")
            self._write_call(k, columns, record, key, position)
            seen.write_store(b, entry, [b.add(position, 1)])

        self.each_keyed_row(k, number, columns, seen, call)

    def _write_call(
        self, k: Kernel, columns: Columns, record: Record, key: list[Word], position: Word
    ) -> None:
        b, c, table = k.b, k.c, self.table
        latest = b.op("udiv", position, self._slide)
        full = arithmetic.floor_divmod(c, b.sub(position, self._size), self._slide)[0]
        count = b.sub(latest, b.intrinsic("i64", "smax.i64", ("i64", full), ("i64", -1)))
        size = (1 + table.value.width) * WORD
        waiting, filled = c.allocate(self._most * size), b.variable()
        b.set(filled, 0)

        def add(index: Word) -> None:
            c.expect(b.test("eq", b.get(filled), 0), "fills several windows with one record")
            own = [*key, b.sub(latest, index)]
            entry = table.write_find(b, own, table.write_hash(b, own), k.stop(table.status))
            counted, words = self._added_to(k, entry, k.record_at(b.get(k.at), columns).value)
            place = b.add(waiting, b.mul(index, size))
            b.store_all(place, [entry, *c.flatten(Scalar(INT, (counted,)), _COUNT), *words])
            b.set(filled, b.select(b.test("sge", counted, self._size), place, 0))

        def fire() -> None:
            c.note_shared(is_listed=True)  # the function's list holds the window's own records
            window = c.a_struct(_WINDOW, [Scalar(INT, (b.add(b.sub(latest, count), 1),))])
            stored = self._contents_at(k, b.get(filled), 1)
            self.write_results(k, record.key, window, stored, record.timestamp)

        def store(index: Word) -> None:
            entry, *words = b.load_all(b.add(waiting, b.mul(index, size)), size // WORD)
            table.write_store(b, entry, words)

        iteration.count(c, 0, count, 1, add)
        is_filled = b.test("ne", b.get(filled), 0)
        c.choose(is_filled, fire, lambda: None)
        c.repeat(count, store)
        c.choose(is_filled, lambda: b.call(routines.spend, b.load(b.get(filled))), lambda: None)

    def _contents_at(self, k: Kernel, address: Word, first: int) -> Value:
        stored = self.stored_at(k, address, first + _COUNT.width)
        return dicts.present_or(k.c, stored, lambda: k.c.give_up("has a window without contents"))

    def _added_to(self, k: Kernel, entry: Word, value: Value) -> tuple[Word, list[Word]]:
        """The window's count and the words of its contents, once it has the record."""
        b, c, first = k.b, k.c, self.table.first_value
        is_live = b.call(routines.is_live, entry)

        def to_old() -> Value:
            if self._keeps_all:
                return self.added(k, list(b.load_all(entry, 3, first + _COUNT.width)), value)
            return self.added(k, self._contents_at(k, entry, first), value)

        before = c.choose(
            is_live,
            lambda: dicts.present_or(c, c.load(_COUNT, entry, first), lambda: ZERO),
            lambda: ZERO,
        )
        counted = b.add(c.whole(before), 1)
        contents = c.choose(is_live, to_old, lambda: self.added(k, None, value))
        return counted, self.contents_words(k, contents)

    def fire_event_time(self, watermark: int) -> Work:
        return iter(())

    def due_at(self) -> float:
        return math.inf
