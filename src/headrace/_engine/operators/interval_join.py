"""Joins records of one key whose timestamps lie within an interval of each other."""

from bisect import bisect_left, bisect_right, insort
from collections.abc import Callable, Iterable, Iterator
from functools import cached_property, partial
from operator import itemgetter
from typing import Any

from headrace._engine.core.clock import MIN_TIMESTAMP
from headrace._engine.core.errors import BadRecordError
from headrace._engine.core.process_functions import OutputTag, ProcessJoinFunction, TimeDomain
from headrace._engine.core.results import checking
from headrace._engine.core.stored_names import (
    LEFT_RECORDS,
    RIGHT_RECORDS,
)
from headrace._engine.operators.base import LATE_RECORDS, Output
from headrace._engine.operators.loop import Emitter, Loop, Record
from headrace._engine.operators.process import stamped
from headrace._engine.operators.timed import TimedOperator
from headrace._engine.state.copying import isolate
from headrace._engine.state.paged_list import paged_if_long
from headrace._engine.state.tables import MISSING, Declaration

_SIDE_STATES = LEFT_RECORDS, RIGHT_RECORDS
_TIME = itemgetter(0)


class Pair(ProcessJoinFunction.Context):
    def __init__(self, left: int, right: int) -> None:
        self._left = left
        self._right = right

    def get_left_timestamp(self) -> int:
        return self._left

    def get_right_timestamp(self) -> int:
        return self._right

    def get_timestamp(self) -> int:
        return max(self._left, self._right)


class IntervalJoinOperator(TimedOperator):
    """A pair joins if `lower <= right - left <= upper`.

    Each side is a list sorted by time, a PagedList once it is long, or in RocksDB a DiskTimeline.
    """

    kind = "interval join"
    makes_timestamps = True
    has_side_outputs = True

    def __init__(
        self,
        function: ProcessJoinFunction[Any, Any, Any],
        bounds_ms: tuple[int, int],
        late_tags: tuple[OutputTag | None, OutputTag | None],
    ) -> None:
        super().__init__(function)
        self.function = function
        lower, upper = bounds_ms
        self.partner_bounds = (lower, upper), (-upper, -lower)
        self.late_tags = late_tags

    def uses_event_time(self) -> bool:
        return True

    def initialize_state(self) -> None:
        super().initialize_state()
        for name in _SIDE_STATES:
            self.tables.declare(name, Declaration("list"))
        self._sides = [self.tables.table(name) for name in _SIDE_STATES]

    def write(self, loop: Loop, record: Record, input_index: int, emit: Emitter) -> None:
        self.write_call(loop, record, partial(self._add, input_index), emit)

    def lifetime(self, side: int) -> int:
        """A partner at the watermark is not yet late, hence one more."""
        return max(self.partner_bounds[side][1], 0) + 1

    def _add(self, side: int, value: Any, timestamp: int | None) -> Iterable[Output] | None:
        if timestamp is None or timestamp == MIN_TIMESTAMP:
            raise BadRecordError(
                "an interval join needs timestamps: call assign_timestamps_and_watermarks() on "
                "both streams"
            )
        if timestamp < self.watermark:
            if tag := self.late_tags[side]:
                return [((tag, value), timestamp)]
            self.counters[LATE_RECORDS] += 1
            return None
        key, table = self.cursor.key, self._sides[side]
        if (ours := table.get_for_item(key)) is MISSING:
            table.entries[key] = [(timestamp, value)]
        elif type(ours) is list:
            insort(ours, (timestamp, value), key=_TIME)
            table.entries[key] = paged_if_long(ours, _TIME)
        else:
            ours.insert((timestamp, value))
        self.event_timers.register(key, timestamp + self.lifetime(side), side)

        others: Any = self._sides[1 - side].peek(key, [])
        lower, upper = self.partner_bounds[side]
        if type(others) is list:
            first = bisect_left(others, timestamp + lower, key=_TIME)
            partners = others[first : bisect_right(others, timestamp + upper, key=_TIME)]
        else:
            partners = others.between(timestamp + lower, timestamp + upper)
        return self._join(side, (timestamp, value), partners) if partners else None

    @cached_property
    def _process(self) -> Callable[..., Any]:
        return checking(self.function.process_element)

    def _join(self, side: int, ours: tuple[int, Any], partners: list[Any]) -> Iterator[Output]:
        for theirs in partners:
            left, right = (theirs, ours) if side else (ours, theirs)
            pair = Pair(left[0], right[0])
            results = self._process(isolate(left[1]), isolate(right[1]), pair)
            yield from stamped(results, pair.get_timestamp())

    def on_timer(self, timestamp: int, window: Any, domain: TimeDomain) -> Iterable[Output]:
        key, table = self.cursor.key, self._sides[window]
        if (records := table.get_for_item(key)) is not MISSING:
            last = timestamp - self.lifetime(window)
            if type(records) is list:
                del records[: bisect_right(records, last, key=_TIME)]
                table.entries[key] = paged_if_long(records, _TIME)
            else:
                records.drop_until(last)
            if not records:
                del table.entries[key]
        return ()
