"""The interval join. A key's entry has each side's records, as a list sorted by time.

The interpreter's timers follow from the records, so the table of those times is only an index.
"""

from typing import Any

from headrace._engine.core.process_functions import TimeDomain
from headrace._engine.core.stored_names import EVENT_TIMERS, LEFT_RECORDS, RIGHT_RECORDS
from headrace._engine.native import types
from headrace._engine.native.backend.ir import WORD, Word
from headrace._engine.native.compiler import iteration
from headrace._engine.native.compiler.values import Known, NotCompilable, Scalar, Value
from headrace._engine.native.library import tables as routines
from headrace._engine.native.library import timelines
from headrace._engine.native.rows import Columns
from headrace._engine.native.stages.kernel import DONE, STATUS, WATERMARK, Kernel, Record
from headrace._engine.native.stages.keyed import FAR, KeyedStage
from headrace._engine.native.stages.stage import Setting
from headrace._engine.native.stages.stream import Work
from headrace._engine.native.store.fields import value_name
from headrace._engine.native.types import INT, NEVER, Type
from headrace._engine.operators.chain import Link
from headrace._engine.operators.interval_join import IntervalJoinOperator, Pair
from headrace._engine.state.layouts import Field, TableLayout

_SIDES = value_name(LEFT_RECORDS), value_name(RIGHT_RECORDS)
_CONTEXT = Pair(0, 0)


class IntervalJoinStage(KeyedStage):
    def __init__(self, setting: Setting, link: Link, known: dict[str, Type]) -> None:
        super().__init__(setting, link, known)
        assert isinstance(link.operator, IntervalJoinOperator)
        self._join = link.operator
        self._lifetimes = [self._join.lifetime(side) for side in (0, 1)]
        sides = zip((LEFT_RECORDS, RIGHT_RECORDS), self._lifetimes, strict=True)
        fields = tuple(Field(name, "timeline", lifetime_ms=lifetime) for name, lifetime in sides)
        self._records = self.new_table(TableLayout("key", fields, EVENT_TIMERS))
        self._expiries = self.new_table(TableLayout("timer", timers=EVENT_TIMERS, is_index=True))
        if max(map(abs, self._join.partner_bounds[0])) > FAR // 4:
            raise NotCompilable("has a very long interval")
        for side, columns in self.inputs.items():
            self.widen(_SIDES[side], columns.value)

    # Compiling

    def _item(self, side: int) -> Type:
        return types.tuple_of(INT, self.type_named(_SIDES[side]))

    def _line(self, k: Kernel, entry: Word, side: int) -> tuple[Word, int]:
        """What the routines of `timelines` take first."""
        first = self._records.first_value + side * timelines.WORDS
        return k.b.add(entry, first * WORD), self._item(side).width * WORD

    def write_kernels(self) -> dict[Any, Kernel]:
        kernels = super().write_kernels()
        kernels["expire"] = k = Kernel(self, "expire")
        k.each_due(self._expiries.address, lambda expiry: self._write_expiry(k, expiry))
        return kernels

    def write_input(self, k: Kernel, number: int, columns: Columns) -> None:
        b, table = k.b, self._records

        def join(record: Record, time: Word, key: list[Word], hashed: Word) -> None:
            entry = table.write_find(b, key, hashed, k.stop(table.status))
            empty = [0] * table.value.width
            k.c.choose(
                b.call(routines.is_live, entry),
                lambda: self._write_pairs(k, number, entry, time),
                lambda: b.store_all(entry, empty, table.first_value),
            )
            self._write_insertion(k, number, entry, key, time, record.value)

        def add(record: Record, key: list[Word], hashed: Word) -> None:
            time = self.event_time_of(k, record)
            k.c.choose(
                b.test("slt", time, k.frame_word(WATERMARK)),
                lambda: self.write_late(k, record, self._join.late_tags[number]),
                lambda: join(record, time, key, hashed),
            )

        self.each_keyed_row(k, number, columns, table, add)

    def _write_pairs(self, k: Kernel, side: int, entry: Word, time: Word) -> None:
        b, c, others = k.b, k.c, self.type_named(_SIDES[1 - side])
        if others is NEVER:
            return
        (line, size), (lower, upper) = (
            self._line(k, entry, 1 - side),
            self._join.partner_bounds[side],
        )
        first, stop = (
            b.call(timelines.count_until, line, size, b.add(time, bound))
            for bound in (lower - 1, upper)
        )

        def pair(index: Word) -> None:
            item = b.add(b.load(line, timelines.START), b.mul(index, size))
            # Both are read anew for each pair, since the function may change them.
            ours = time, k.record_at(b.get(k.at), self.inputs[side]).value
            theirs = b.load(item), c.load(others, item, 1)
            left, right = (theirs, ours) if side else (ours, theirs)
            later = b.intrinsic("i64", "smax.i64", ("i64", left[0]), ("i64", right[0]))
            c.engine[id(_CONTEXT)] = {
                "get_left_timestamp": lambda: c.an_int(left[0]),
                "get_right_timestamp": lambda: c.an_int(right[0]),
                "get_timestamp": lambda: c.an_int(later),
            }
            arguments = [left[1], right[1], Known(_CONTEXT)]
            k.emit_all(self._join.function.process_element, arguments, Scalar(INT, (later,)))

        iteration.count(c, first, stop, 1, pair)

    def _write_insertion(
        self, k: Kernel, side: int, entry: Word, key: list[Word], time: Word, value: Value
    ) -> None:
        b, table, expiries = k.b, self._records, self._expiries
        words = self.kept(k, table, _SIDES[side], value)
        own = [*key, b.add(time, self._lifetimes[side])]
        expiry = expiries.write_find(b, own, expiries.write_hash(b, own), k.stop(expiries.status))
        line, size = self._line(k, entry, side)
        later = b.sub(
            b.load(line, timelines.COUNT), b.call(timelines.count_until, line, size, time)
        )
        # Moving bytes within the cache is quick, and the interpreter's call is not.
        k.c.overhead.charge(
            0, b.mul(later, size // 8), "gets records far behind their key's latest"
        )
        where = table.arena.address, table.write_sealed(b)
        gap = b.call(timelines.make_gap, line, size, time, *where)
        b.unless(b.test("ne", gap, 0), k.stop(table.status))
        b.store_all(gap, [time, *words])
        b.store(entry, routines.MARK, routines.LIVE)
        expiries.write_store(b, expiry, [])

    def _write_expiry(self, k: Kernel, expiry: Word) -> None:
        b, table = k.b, self._records
        *key, time = b.load_all(expiry, self._expiries.key.width, routines.KEY)
        entry = table.write_find(b, key, table.write_hash(b, key), k.stop(table.status))

        def before(lifetime: int) -> Word:
            return b.intrinsic("i64", "ssub.sat.i64", ("i64", time), ("i64", lifetime))

        def drop() -> None:
            left, right = (
                b.call(timelines.drop_until, *self._line(k, entry, side), before(lifetime))
                for side, lifetime in enumerate(self._lifetimes)
            )
            b.store(entry, routines.MARK, b.widen(b.test("ne", b.add(left, right), 0)))

        k.c.choose(b.call(routines.is_live, entry), drop, lambda: None)
        b.call(routines.spend, expiry)

    def fire_event_time(self, watermark: int) -> Work:
        table = self._expiries
        while table.first_due(limit := self.fire_limit(table, watermark)):
            yield from self.run(self.kernels["expire"], 0, limit)
            if self.frame.values[STATUS] != DONE and (entry := table.first_due(limit)):
                [(key, time)], _ = table.read(entry)
                table.remove(entry)
                yield from self.in_interpreter(self._expire_in_interpreter(key, time))
            if self.deoptimised:
                break

    def _expire_in_interpreter(self, key: Any, time: int) -> Work:
        """The join's timers emit nothing."""
        for _ in self._join.fire([(key, time, side) for side in (0, 1)], TimeDomain.EVENT_TIME):
            yield
