"""GROUP BY and windows."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from datetime import UTC
from functools import partial
from typing import TYPE_CHECKING, Any

from headrace._sql.codegen import columns_of, generate, needs_freezing, row_function
from headrace._sql.expressions import TRUE, Column, Expr, all_of, constant
from headrace._sql.functions import apply
from headrace._sql.functions.aggregates import first_value
from headrace._sql.functions.calls import strict
from headrace._sql.functions.casts import field_of, map_items, row_from
from headrace._sql.lowering.accumulators import accumulators, expressions_of, require_retraction
from headrace._sql.lowering.calc import with_rows
from headrace._sql.lowering.streams import (
    Stream,
    calling,
    end_function,
    last_millisecond,
    millis_of,
)
from headrace._sql.operators.aggregation import (
    AggregatedWindowRows,
    CumulatingWindows,
    FinalAggregate,
    FirstOfKey,
    RemainingWindowRows,
    RetractingWindowAccumulator,
    RunningAggregate,
    WindowAccumulator,
    WindowRows,
    window_bounds,
)
from headrace._sql.plan import Aggregate, AssignWindows, Window
from headrace._sql.plan_text import title_of
from headrace._sql.types import BIGINT, BOOLEAN, TIMESTAMP, TIMESTAMP_LTZ, array_of, row_of
from headrace._sql.zones import fixed_offset, instant_watermark, local_watermark, to_local
from headrace.common import Time, WatermarkStrategy
from headrace.datastream.window import (
    EventTimeSessionWindows,
    SlidingEventTimeWindows,
    TumblingEventTimeWindows,
)

if TYPE_CHECKING:
    from headrace._sql.lowering.lowerer import Lowerer

_TIME = TIMESTAMP.not_null


def aggregate(lowerer: Lowerer, plan: Aggregate) -> Stream:
    stream = lowerer.stream(plan.input)
    if plan.window:
        return _in_windows(lowerer, plan, stream, plan.window)
    calls, keys = list(plan.calls), [stream.columns[each] for each in plan.keys]
    window_end = None if lowerer.is_batch else plan.input.window_end_among(plan.keys)
    is_final = lowerer.is_batch or window_end is not None
    if not (calls or is_final or stream.updates):
        first = stream.projected(keys, title_of(plan))
        data = first.keyed_by(first.columns).process(lowerer.expiring(FirstOfKey()))
        return Stream(lowerer.stateful(data, plan), plan.types)
    if lowerer.is_batch and not keys:
        stream = _with_blank_row(lowerer, stream)
        calls = [replace(c, condition=all_of([stream.columns[-1], c.condition])) for c in calls]
    if stream.updates:
        require_retraction(calls)
    functions = accumulators(calls, stream.width, stream.updates, uses_state=True)
    keys_of = row_function("keys", keys, stream.width)
    function: FinalAggregate | RunningAggregate
    if is_final:
        stream.require_inserts("A GROUP BY with a window")
        function = FinalAggregate(
            functions, keys_of, end_function(stream, plan.input.fields, window_end)
        )
    else:
        function = lowerer.expiring(RunningAggregate(functions, keys_of, stream.updates))
    data = lowerer.stateful(
        stream.keyed_by(keys).process(calling(function, expressions_of(calls))), plan
    )
    return Stream(data, plan.types, not is_final, frozenset(range(len(keys))), updater=function)


def _with_blank_row(lowerer: Lowerer, stream: Stream) -> Stream:
    """An aggregate of no rows has a result too. A last column tells the real rows."""
    marked = stream.projected([*stream.columns, TRUE], "Mark")
    blank = lowerer.env.from_collection([(*[None] * stream.width, False)]).name("Blank row")
    return Stream(marked.data.union(blank), (*stream.types, BOOLEAN.not_null))


def _local(time: Expr, window: Window) -> Expr:
    if window.zone is None:
        return time
    offset = fixed_offset(window.zone)
    if offset is None:
        return strict("LOCAL", to_local, _TIME, time, constant(window.zone))
    return strict("LOCAL", f"{{0}} + {offset}", _TIME, time)


def _bounds(start: Expr, end: Expr, window: Window) -> list[Expr]:
    """The three columns of a window, from its bounds in local time."""
    last = last_millisecond(end, window.zone)
    return [start, end, strict("WINDOW_TIME", "{0} * 1000", window.fields[2].type, last)]


def _without_null_times(stream: Stream, window: Window) -> Stream:
    """In batch mode any timestamp will do, and a row without one is in no window."""
    if window.time is None or not stream.types[window.time].nullable:
        return stream
    return stream.filtered(
        apply("NOT", apply("IS_NULL", stream.columns[window.time])), "Has a time"
    )


class _Timeline:
    """The times on which the engine cuts windows.

    Where the zone's clocks change, they are wall-clock times. Otherwise they stay instants, which
    saves two steps, and the windows are moved by the zone's offset.
    """

    def __init__(self, lowerer: Lowerer, window: Window) -> None:
        self._is_batch, self._window = lowerer.is_batch, window
        self._zone = window.zone or UTC
        offset = fixed_offset(self._zone)
        self._is_local, self._offset = offset is None, offset or 0

    def enter(self, stream: Stream) -> Stream:
        window = self._window
        if window.time is None or window.kind == "SESSION":
            stream.require_inserts("A session, or a window of processing time,")
        elif stream.updates:  # a row that is taken back belongs to the window of its own time
            stream = replace(stream, clocks=frozenset())
        if window.time is None:
            stream = stream.on_the_clock()
            if not self._is_local:
                return stream
            stream = stream.with_timestamp_in(stream.width, TIMESTAMP_LTZ.not_null)
        column = stream.width - 1 if window.time is None else window.time
        time = stream.columns[column]
        millis = millis_of(_local(time, window) if self._is_local else time)
        if self._is_batch:
            stream = _without_null_times(stream, window)
            columns = columns_of("row", stream.width)
            stamp = generate("timestamp", "row, _", lambda module: module.value(millis, columns))
            strategy = WatermarkStrategy.no_watermarks().with_timestamp_assigner(stamp)
            return replace(stream, data=stream.data.assign_timestamps_and_watermarks(strategy))
        if self._is_local:
            return stream.retimed(millis, partial(local_watermark, zone=self._zone))
        return stream.timed_by(column)

    def assigner(self) -> Any:
        window = self._window
        size, step = window.size // 1000, window.step // 1000
        offset = (window.offset - self._offset) // 1000
        if window.kind == "SESSION":
            return EventTimeSessionWindows.with_gap(Time.milliseconds(size))
        if window.kind == "CUMULATE":
            return CumulatingWindows(size, step, offset)
        size_, step_, offset_ = map(Time.milliseconds, (size, step, offset % step))
        if size == step:
            return TumblingEventTimeWindows.of(size_, offset_)
        return SlidingEventTimeWindows.of(size_, step_, offset_)

    def output(self, before: Sequence[Expr], after: Sequence[Expr], columns: Sequence[str]) -> Any:
        """A function for `WindowRows`, which puts the window's columns between these."""
        millis = [Column(len(columns) + index, BIGINT.not_null) for index in range(2)]
        start, end = (
            strict("BOUND", f"{{0}} * 1000 + {self._offset}", _TIME, each) for each in millis
        )
        exprs, sources = (
            [*before, *_bounds(start, end, self._window), *after],
            [*columns, "start", "end"],
        )
        return generate(
            "window", "key, item, start, end", lambda module: module.row(exprs, sources)
        )

    def leave(self, stream: Stream, time_column: int) -> Stream:
        if self._is_local and not self._is_batch:
            move = partial(instant_watermark, zone=self._zone)
            stream = stream.retimed(millis_of(stream.columns[time_column]), move)
        return replace(stream, clocks=frozenset([time_column]))


def _in_windows(lowerer: Lowerer, plan: Aggregate, stream: Stream, window: Window) -> Stream:
    timeline = _Timeline(lowerer, window)
    keys = [stream.columns[each] for each in plan.keys]
    # A key that was frozen is no longer the column's value, so the accumulator keeps that.
    frozen = [each for each in keys if needs_freezing(each.type)]
    kept = [first_value(each) for each in frozen]
    calls = [*plan.calls, *(replace(c, fold=replace(c.fold, merge=("pass",))) for c in kept)]
    results = [Column(len(keys) + index, call.type) for index, call in enumerate(calls)]
    own = dict(zip(frozen, results[len(plan.calls) :], strict=True))
    output = timeline.output(
        [own.get(key, Column(index, key.type)) for index, key in enumerate(keys)],
        results[: len(plan.calls)],
        [*columns_of("key", len(keys)), *columns_of("item", len(calls))],
    )
    if stream.updates:
        require_retraction(calls)
    functions, exprs = accumulators(calls, stream.width, stream.updates), expressions_of(calls)
    windowed = timeline.enter(stream).keyed_by(keys).window(timeline.assigner())
    if stream.updates:
        accumulator = calling(RetractingWindowAccumulator(functions), exprs)
        data = windowed.aggregate(accumulator, RemainingWindowRows(output))
    elif window.kind == "SESSION" and functions.merge is None:
        data = windowed.process(calling(AggregatedWindowRows(output, functions), exprs))
    else:
        data = windowed.aggregate(calling(WindowAccumulator(functions), exprs), WindowRows(output))
    return timeline.leave(Stream(lowerer.stateful(data, plan), plan.types), len(keys) + 2)


def assign_windows(lowerer: Lowerer, plan: AssignWindows) -> Stream:
    stream, window = lowerer.stream(plan.input), plan.window
    own = stream.columns
    if window.kind == "SESSION":
        timeline = _Timeline(lowerer, window)
        output = timeline.output(own, (), columns_of("item", len(own)))
        keyed = timeline.enter(stream).keyed_by_columns(window.partition)
        data = keyed.window(timeline.assigner()).process(WindowRows(output))
        return timeline.leave(Stream(lowerer.stateful(data, plan), plan.types), plan.width - 1)
    stream.require_inserts("A window")
    if window.time is None:
        stream = stream.on_the_clock().with_timestamp_in(stream.width, TIMESTAMP_LTZ.not_null)
    elif lowerer.is_batch:
        stream = _without_null_times(stream, window)
    time = _local(stream.columns[-1 if window.time is None else window.time], window)
    lengths = [constant(e) for e in (window.kind, window.size, window.step, window.offset)]
    pairs = array_of(row_of(("start", "end"), (_TIME, _TIME)).not_null).not_null
    rows = map_items(
        strict("WINDOWS", window_bounds, pairs, time, *lengths),
        lambda pair: row_from(_bounds(field_of(pair, 0), field_of(pair, 1), window)),
    )
    stream = with_rows(stream, rows, False, title_of(plan))
    return stream.projected([*own, *stream.columns[-3:]], title_of(plan))
