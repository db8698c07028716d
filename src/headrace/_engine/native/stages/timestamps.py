"""Timestamps, and the highest of them, from which the interpreter makes the watermarks."""

from headrace._engine.core.clock import MAX_TIMESTAMP, MIN_TIMESTAMP
from headrace._engine.native import types
from headrace._engine.native.compiler.values import NONE, Known, NotCompilable, Scalar, Value
from headrace._engine.native.rows import Columns, Rows
from headrace._engine.native.stages.kernel import COUNT, NOW, WATERMARK, Kernel, Record
from headrace._engine.native.stages.results import whole_time
from headrace._engine.native.stages.stage import Setting, Stage
from headrace._engine.native.stages.stream import Work
from headrace._engine.operators.assigner import IngestionTimeAssigner, WatermarkAssigner

_HIGHEST, _HORIZON = COUNT, WATERMARK


class TimestampStage(Stage):
    def __init__(self, setting: Setting, operator: WatermarkAssigner) -> None:
        super().__init__(setting)
        if operator.strategy._new_generator:
            raise NotCompilable("has a watermark generator of its own")
        self._operator = operator
        self._stamps = isinstance(operator, IngestionTimeAssigner)
        self._checks_unit = bool(operator.strategy._extract_timestamp) and not operator.knows_unit

    def write_input(self, k: Kernel, number: int, columns: Columns) -> None:
        b, c, extract = k.b, k.c, self._operator.strategy._extract_timestamp

        def whole(time: Value) -> Value:
            if time == NONE and not extract:
                return Known(MIN_TIMESTAMP)
            return whole_time(c, time)

        def stamp(record: Record) -> None:
            timestamp = record.timestamp
            if self._stamps:
                timestamp = Scalar(types.INT, (k.frame_word(NOW),))
            elif extract:
                previous = c.split(timestamp, lambda t: Known(MIN_TIMESTAMP) if t == NONE else t)
                timestamp = c.split(k.call(extract, record.value, previous), whole)
            elif not self._operator.is_silent:
                timestamp = c.split(timestamp, whole)
            if not (self._operator.is_silent or self._stamps):
                is_believed = b.test("slt", c.whole(timestamp), k.frame_word(_HORIZON))
                c.expect(is_believed, "has a timestamp far ahead of the clock, or follows one")
            k.emit(record.value, timestamp)
            if not self._operator.is_silent:
                times = ("i64", k.frame_word(_HIGHEST)), ("i64", c.whole(timestamp))
                b.store(self.frame.address, _HIGHEST, b.intrinsic("i64", "smax.i64", *times))

        k.each_row(columns, stamp)

    def push(self, rows: Rows, number: int = 0) -> Work:
        time = self._operator.current
        is_waking = time.idle and not self._operator.is_silent  # the news goes out first
        if is_waking or (self._checks_unit and rows.size):
            self._checks_unit = False
            yield from self.interpret(rows.unpacked(0, 1))
            rows = rows.part(1, rows.size)
        time.quiet_ms = 0
        yield from super().push(rows)

    def prepare(self) -> None:
        self.frame.values[_HIGHEST] = MIN_TIMESTAMP
        horizon = self._operator.horizon()
        self.frame.values[_HORIZON] = int(min(max(horizon, MIN_TIMESTAMP), MAX_TIMESTAMP))
        if isinstance(self._operator, IngestionTimeAssigner):
            self.frame.values[NOW] = self._operator.now()

    def conclude(self) -> None:
        self._operator.current.believe(self.frame.values[_HIGHEST])
