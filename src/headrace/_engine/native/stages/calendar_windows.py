"""The stage for windows of a day, a week or a month in a time zone.

It is that of tumbling windows, but Python works out each window's bounds. The latest few are kept
in words, so the kernels ask only when they come to another window.
"""

from functools import partial
from typing import Any

from headrace._engine.native import types
from headrace._engine.native.backend.ir import Word
from headrace._engine.native.backend.memory import Words
from headrace._engine.native.compiler.values import Items, NotCompilable, Scalar, Value
from headrace._engine.native.library.tables import is_live
from headrace._engine.native.rows import Columns
from headrace._engine.native.stages.kernel import Kernel, Record
from headrace._engine.native.stages.stage import Setting
from headrace._engine.native.stages.windows import AlignedStage, WindowStage
from headrace._engine.native.types import INT, Type
from headrace._engine.operators.chain import Link
from headrace._engine.state.layouts import Field, TableLayout

_KEPT_WINDOWS = 4
_BOUNDS = types.tuple_of(INT, INT)


class CalendarStage(AlignedStage):
    def __init__(self, setting: Setting, link: Link, known: dict[str, Type]) -> None:
        WindowStage.__init__(self, setting, link, known)
        self._recent = Words([0, 0] * _KEPT_WINDOWS)
        assert self.store
        for window in set(self.store.windows(self.table, self.operator.watermark)):
            if window != self.assigner.window_at(window.start):
                raise NotCompilable("has restored windows of another calendar")

    def layout(self, contents: Field, timers: str) -> TableLayout:
        zone: Any = self.assigner.zone
        if not (types.is_shared_zone(zone) or types.is_fixed_offset(zone)):
            raise NotCompilable("has a time zone that is neither a fixed offset nor a ZoneInfo")
        name = zone.key if types.is_shared_zone(zone) else int(zone.utcoffset(None).total_seconds())
        calendar = self.assigner.unit, name, self.assigner.first_day
        return TableLayout("window", (contents,), timers, calendar=calendar)

    def _look_up(self, time: int) -> tuple[int, int]:
        window, words = self.assigner.window_at(time), self._recent.values
        words[: 2 * _KEPT_WINDOWS] = window.start, window.end, *words[: 2 * _KEPT_WINDOWS - 2]
        return window.start, window.end

    def _bounds(self, k: Kernel, time: Word) -> list[Word]:
        """The start and the end of the window that holds this time."""
        b, c = k.b, k.c
        found: list[Word] = [0, 0]
        for number in range(_KEPT_WINDOWS):
            start, end = b.load_all(self._recent.address, 2, 2 * number)
            is_inside = b.both(b.test("sle", start, time), b.test("slt", time, end))
            found = [b.select(is_inside, start, found[0]), b.select(is_inside, end, found[1])]

        def kept() -> Value:
            return Items(types.TUPLE, tuple(Scalar(INT, (each,)) for each in found))

        def asked() -> Value:
            return c.ask_python(self._look_up, [Scalar(INT, (time,))], _BOUNDS)

        return c.flatten(c.choose(b.test("ne", *found), kept, asked), _BOUNDS)

    def window_words(self, k: Kernel, entry: Word, last: Word) -> tuple[Word, int]:
        return self._bounds(k, last)[0], self.table.first_value

    def write_input(self, k: Kernel, number: int, columns: Columns) -> None:
        b, table = k.b, self.table

        def last_of(record: Record) -> Word:
            return k.b.sub(self._bounds(k, self.time_of(k, record))[1], 1)

        def add_to_open(value: Value, key: list[Word], hashed: Word) -> None:
            entry = table.write_find(b, key, hashed, k.stop(table.status))
            stored = list(b.load_all(entry, table.value.width, table.first_value))
            ways = (partial(self.added, k, each, value) for each in (stored, None))
            contents = k.c.choose(b.call(is_live, entry), *ways)
            table.write_store(b, entry, self.contents_words(k, contents))

        def add(record: Record, key: list[Word], hashed: Word) -> None:
            k.c.choose(
                self._is_open(k, key[-1]),
                lambda: add_to_open(record.value, key, hashed),
                lambda: self._write_closed(k, record, key[-1], 0),
            )

        self.each_keyed_row(k, number, columns, self.table, add, last_of)

    def write_keys_of_row(self, k: Kernel, key: list[Word], show: Any) -> None:
        show(key)
