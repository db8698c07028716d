"""Aggregates with OVER, which add a result to each row."""

from collections.abc import Iterator, Sequence
from typing import Any

from headrace._engine.steps.in_order import InEventTimeOrder
from headrace._sql.operators.aggregation import Accumulators
from headrace._sql.operators.base import Row, SqlFunction, States
from headrace._sql.operators.ranking import FinalSort, sorted_rows
from headrace._sql.plan import Frame, SortKey
from headrace.datastream.functions import KeyedProcessFunction


def without(functions: Accumulators, accumulator: Any, gone: list[Row], kept: Any) -> Any:
    """The accumulator once these rows have left the frame. `kept` goes through the others."""
    if functions.retract is None:
        return functions.over(kept) if gone else accumulator
    for row in gone:
        accumulator = functions.retract(accumulator, row, None)
    return accumulator


class OverOnArrival(SqlFunction, KeyedProcessFunction):
    """For an order by processing time. The state is the accumulator, and a bounded frame's rows."""

    def __init__(self, accumulators: Accumulators, frame: Frame, time: int) -> None:
        self.accumulators, self.time = accumulators, time
        self.counts_rows, self.reach = frame.counts_rows, frame.preceding

    def declare_state(self, states: States) -> None:
        self.state = states.value("frame")

    def process_element(self, value: Any, ctx: Any) -> Iterator[Row]:
        yield from self.advance([value])

    def advance(self, peers: list[Row]) -> Iterator[Row]:
        """Add rows that are equal in the order, and emit each with the results."""
        functions, state = self.accumulators, self.state.value()
        if state is None:
            state = functions.create(), []
        accumulator, rows = state
        for row in peers:
            accumulator = functions.add(accumulator, row, None)
        if self.reach is not None:
            rows.extend(peers)
            leaving = max(len(rows) - int(self.reach) - 1, 0) if self.counts_rows else 0
            earliest = peers[0][self.time] - self.reach
            while not self.counts_rows and rows[leaving][self.time] < earliest:
                leaving += 1
            gone = [rows.pop(0) for _ in range(leaving)]
            accumulator = without(functions, accumulator, gone, rows)
        self.state.update((accumulator, rows))
        results = functions.result(accumulator)
        for row in peers:
            yield (*row, *results)


class OverInEventTime(InEventTimeOrder, OverOnArrival):
    def __init__(self, accumulators: Accumulators, frame: Frame, order: Sequence[SortKey]) -> None:
        InEventTimeOrder.__init__(self, "OVER", None)
        OverOnArrival.__init__(self, accumulators, frame, order[0].column)
        self.further_order = order[1:]
        is_timed = not frame.counts_rows and frame.preceding is not None
        self.lifetime_ms = int(frame.preceding or 0) // 1000 + 1 if is_timed else None

    def open(self, runtime_context: Any) -> None:
        InEventTimeOrder.open(self, runtime_context)
        OverOnArrival.open(self, runtime_context)

    def on_timer(self, timestamp: int, ctx: Any) -> Iterator[Row]:
        peers = self._waiting.take(timestamp)
        if self.further_order:
            peers = sorted_rows(peers, self.further_order)
        if self.counts_rows:
            for row in peers:
                yield from self.advance([row])
        elif peers:
            yield from self.advance(peers)
            if self.lifetime_ms is not None:
                ctx.timer_service().register_event_time_timer(timestamp + self.lifetime_ms)
        elif self.lifetime_ms is not None:
            state = self.state.value()
            if (
                state is not None
                and state[1][-1][self.time] // 1000 + self.lifetime_ms <= timestamp
            ):
                self.state.clear()  # no later row's frame reaches these rows


class FinalOver(FinalSort):
    """Batch mode, in which any order and any frame will do."""

    def __init__(
        self,
        order: Sequence[SortKey],
        end: int,
        accumulators: Accumulators,
        frame: Frame,
        runs_backwards: bool,
    ) -> None:
        super().__init__(order, end)
        self.accumulators, self.frame, self.runs_backwards = accumulators, frame, runs_backwards

    def finish(self, rows: list[Row]) -> Iterator[Row]:
        if self.runs_backwards:
            return reversed(list(self._with_results(rows[::-1])))
        return self._with_results(rows)

    def _with_results(self, rows: list[Row]) -> Iterator[Row]:
        functions, preceding, following = (
            self.accumulators,
            self.frame.preceding,
            self.frame.following,
        )
        accumulator, low, high = functions.create(), 0, 0
        for index, row in enumerate(rows):
            while high < len(rows) and self._is_within(rows, index, high, following):
                accumulator = functions.add(accumulator, rows[high], None)
                high += 1
            start = low
            while low < high and not self._is_within(rows, low, index, preceding):
                low += 1
            kept = (rows[each] for each in range(low, high))
            accumulator = without(functions, accumulator, rows[start:low], kept)
            yield (*row, *functions.result(accumulator))

    def _is_within(self, rows: list[Row], first: int, second: int, reach: float | None) -> bool:
        if reach is None or self.frame.counts_rows:
            return reach is None or second - first <= reach
        if second <= first:
            return True
        a, b = ([rows[index][key.column] for key in self.order] for index in (first, second))
        return a == b or bool(reach and None not in (*a, *b) and abs(b[0] - a[0]) <= reach)
