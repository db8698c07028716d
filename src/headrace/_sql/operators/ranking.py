"""ORDER BY, LIMIT, top-N and deduplication.

`precedes(a, b)` is a generated function that says whether row `a` comes strictly before row `b`.
"""

from collections.abc import Iterator, Sequence
from operator import itemgetter
from typing import Any

from headrace._engine.steps.in_order import InEventTimeOrder
from headrace._sql.operators.aggregation import awaits
from headrace._sql.operators.base import (
    DELETE,
    INSERT,
    UPDATE_AFTER,
    UPDATE_BEFORE,
    Generated,
    Row,
    SqlFunction,
    States,
)
from headrace._sql.plan import SortKey
from headrace._sql.runtime import frozen
from headrace.datastream.functions import KeyedProcessFunction

_RESERVE = 256


def sorted_rows(rows: list[Row], order: Sequence[SortKey]) -> list[Row]:
    """Rows that are equal in the order stay as they were. NaN counts as the largest number."""
    for column, descending, nulls_first in reversed(order):
        nulls = [row for row in rows if row[column] is None]
        nans = [row for row in rows if row[column] != row[column]]
        rows = [row for row in rows if row[column] is not None and row[column] == row[column]]
        rows.sort(key=itemgetter(column), reverse=descending)
        rows = nans + rows if descending else rows + nans
        rows = nulls + rows if nulls_first else rows + nulls
    return rows


def place_among(rows: list[Row], row: Row, precedes: Generated) -> int:
    """Where the row belongs in a sorted list, after those that are equal to it."""
    low, high = 0, len(rows)
    while low < high:
        middle = (low + high) // 2
        if precedes(row, rows[middle]):
            high = middle
        else:
            low = middle + 1
    return low


class SortedByTime(InEventTimeOrder):
    """Sorts by event time, and rows of the same time by further columns."""

    def __init__(self, order: Sequence[SortKey]) -> None:
        super().__init__("ORDER BY", None)
        self.order = order

    def on_timer(self, timestamp: int, ctx: Any) -> Iterator[Row]:
        yield from sorted_rows(list(super().on_timer(timestamp, ctx)), self.order)


class Limit(SqlFunction, KeyedProcessFunction):
    def __init__(self, offset: int, limit: int) -> None:
        self.offset, self.limit = offset, limit

    def declare_state(self, states: States) -> None:
        self.count = states.value("count")

    def process_element(self, value: Any, ctx: Any) -> Iterator[Row]:
        seen = self.count.value() or 0
        if seen < self.limit:
            self.count.update(seen + 1)
            if seen >= self.offset:
                yield value


class BestRow(SqlFunction, KeyedProcessFunction):
    """Top-1 of a stream that only adds rows."""

    def __init__(self, replaces: Generated) -> None:
        self.replaces = replaces

    def declare_state(self, states: States) -> None:
        self.best = states.value("best")

    def process_element(self, value: Any, ctx: Any) -> Iterator[Row]:
        best = self.best.value()
        if best is None:
            self.best.update(value)
            yield (*value, INSERT)
        elif self.replaces(value, best):
            self.best.update(value)
            if self.emits_old_rows:
                yield (*best, UPDATE_BEFORE)
            yield (*value, UPDATE_AFTER)


class RunningRank(SqlFunction, KeyedProcessFunction):
    """Emits each change of the rows whose rank is above `offset` and at most `limit`."""

    def __init__(self, precedes: Generated, offset: int, limit: int, is_numbered: bool) -> None:
        self.precedes, self.offset, self.limit = precedes, offset, limit
        self.is_numbered = is_numbered

    def declare_state(self, states: States) -> None:
        self.top = states.value("top")

    def process_element(self, value: Any, ctx: Any) -> Iterator[Row]:
        top = self.top.value() or []
        index = place_among(top, value, self.precedes)
        if index < self.limit:
            top.insert(index, value)
            yield from self.changes(top, index, True)
            if len(top) > self.limit:
                top.pop()
            self.top.update(top)

    def changes(self, rows: list[Row], index: int, is_added: bool) -> Iterator[Row]:
        """What it means that `rows[index]` has been added, or is about to be removed."""
        first, count = max(index, self.offset), len(rows)
        if first >= min(count, self.limit):
            return
        if self.is_numbered:
            for at in range(first, min(count, self.limit)):
                if at + 1 == count:
                    yield (*rows[at], at + 1, INSERT if is_added else DELETE)
                else:
                    if self.emits_old_rows:
                        yield (*rows[at + 1 if is_added else at], at + 1, UPDATE_BEFORE)
                    yield (*rows[at if is_added else at + 1], at + 1, UPDATE_AFTER)
        elif is_added:
            if count > self.limit:
                yield (*rows[self.limit], DELETE)
            yield (*rows[first], INSERT)
        else:
            yield (*rows[first], DELETE)
            if count > self.limit:
                yield (*rows[self.limit], INSERT)


class RetractingRank(RunningRank):
    """For input that takes rows back, so that any row may rise into the top.

    The best rows are in a sorted list that is longer than `limit`, and all others in a map. The map
    is searched only when that list has run short, which takes many removals.
    """

    def declare_state(self, states: States) -> None:
        super().declare_state(states)
        self.rest = states.map("rest")

    def process_element(self, value: Any, ctx: Any) -> Iterator[Row]:
        row, top = value[:-1], self.top.value() or []
        if value[-1] & 1 == 0:
            index = place_among(top, row, self.precedes)
            if index == len(top) and not self.rest.is_empty():
                self._count(row, 1)
                return
            top.insert(index, row)
            yield from self.changes(top, index, True)
            if len(top) > 2 * self.limit + _RESERVE:
                self._count(top.pop(), 1)
        elif self.rest.contains(frozen(row)):
            self._count(row, -1)
        else:
            if len(top) <= self.limit:
                top = self._refilled(top)
            if (index := self._find(top, row)) >= 0:
                yield from self.changes(top, index, False)
                top.pop(index)
        if top:
            self.top.update(top)
        else:
            self.top.clear()

    def _find(self, top: list[Row], row: Row) -> int:
        key = frozen(row)
        for index in range(place_among(top, row, self.precedes) - 1, -1, -1):
            if frozen(top[index]) == key:
                return index
        return -1

    def _count(self, row: Row, step: int) -> None:
        key = frozen(row)
        entry = self.rest.get(key)
        count = step if entry is None else entry[1] + step
        if count > 0:
            self.rest.put(key, (row, count))
        else:
            self.rest.remove(key)

    def _refilled(self, top: list[Row]) -> list[Row]:
        room = self.limit + _RESERVE
        best: list[Row] = []
        for row, count in self.rest.values():
            for _ in range(min(count, room)):
                index = place_among(best, row, self.precedes)
                if index < room:
                    best.insert(index, row)
                    del best[room:]
        for row in best:
            self._count(row, -1)
        return top + best


class FinalRank(RunningRank):
    """Emits the top rows once: when their window ends, or in batch mode when the input does."""

    def __init__(
        self, precedes: Generated, offset: int, limit: int, is_numbered: bool, end_of: Generated
    ) -> None:
        super().__init__(precedes, offset, limit, is_numbered)
        self.end_of = end_of

    def process_element(self, value: Any, ctx: Any) -> None:  # type: ignore[override]
        top = self.top.value()
        if top is None:
            if awaits(self.end_of(value), ctx):
                self.top.update([value])
            return
        index = place_among(top, value, self.precedes)
        if index < self.limit:
            top.insert(index, value)
            if len(top) > self.limit:
                top.pop()
            self.top.update(top)

    def on_timer(self, timestamp: int, ctx: Any) -> Iterator[Row]:
        top = self.top.value()
        self.top.clear()
        for index in range(self.offset, min(len(top), self.limit)):
            yield (*top[index], index + 1) if self.is_numbered else top[index]


class FinalSort(SqlFunction, KeyedProcessFunction):
    """Holds a key's rows until the input ends, and then sorts them."""

    def __init__(self, order: Sequence[SortKey], end: int) -> None:
        self.order, self.end = order, end

    def declare_state(self, states: States) -> None:
        self.rows = states.list("rows")

    def process_element(self, value: Any, ctx: Any) -> None:
        self.rows.add(value)
        ctx.timer_service().register_event_time_timer(self.end)

    def on_timer(self, timestamp: int, ctx: Any) -> Iterator[Row]:
        rows = sorted_rows(list(self.rows.get()), self.order)
        self.rows.clear()
        yield from self.finish(rows)

    def finish(self, rows: list[Row]) -> Iterator[Row]:
        yield from rows
