"""GROUP BY, with and without windows."""

from collections.abc import Iterable, Iterator
from typing import Any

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
from headrace.datastream.functions import (
    AggregateFunction,
    KeyedProcessFunction,
    ProcessWindowFunction,
)
from headrace.datastream.window import EventTimeTrigger, TimeWindow, WindowAssigner


class Accumulators:
    """The generated functions for a list of aggregates, whose accumulator is one tuple.

    `add` and `retract` take the accumulator, a row and the map states, and return the new
    accumulator. `retract` and `merge` are None where an aggregate cannot do that.
    """

    def __init__(
        self,
        create: Generated,
        add: Generated,
        result: Generated,
        retract: Generated | None,
        merge: Generated | None,
        bag_count: int,
    ) -> None:
        self.create, self.add, self.result = create, add, result
        self.retract, self.merge, self.bag_count = retract, merge, bag_count

    def over(self, rows: Iterable[Row]) -> Any:
        accumulator = self.create()
        for row in rows:
            accumulator = self.add(accumulator, row, None)
        return accumulator


class _Grouping(SqlFunction, KeyedProcessFunction):
    def __init__(self, accumulators: Accumulators, keys_of: Generated) -> None:
        self.accumulators, self.keys_of = accumulators, keys_of

    def declare_state(self, states: States) -> None:
        self.group = states.value("group")
        self.bags = tuple(states.map(f"bag-{n}") for n in range(self.accumulators.bag_count))

    def clear(self) -> None:
        self.group.clear()
        for bag in self.bags:
            bag.clear()


class RunningAggregate(_Grouping):
    """Emits each change of a group's result. The state is its row count and its accumulator."""

    def __init__(self, accumulators: Accumulators, keys_of: Generated, retracts: bool) -> None:
        super().__init__(accumulators, keys_of)
        self.retract: Any = accumulators.retract
        self.retracts = retracts

    def process_element(self, value: Any, ctx: Any) -> Iterator[Row]:
        functions, keys, group = self.accumulators, self.keys_of(value), self.group.value()
        is_taken_back = self.retracts and value[-1] & 1 == 1
        if group is None:
            if not is_taken_back:  # which it can be once the state has expired
                accumulator = functions.add(functions.create(), value, self.bags)
                self.group.update((1, accumulator))
                yield (*keys, *functions.result(accumulator), INSERT)
            return
        count, accumulator = group
        before = functions.result(accumulator)
        if not is_taken_back:
            count, accumulator = count + 1, functions.add(accumulator, value, self.bags)
        elif count > 1:
            count, accumulator = count - 1, self.retract(accumulator, value, self.bags)
        else:
            self.clear()
            yield (*keys, *before, DELETE)
            return
        self.group.update((count, accumulator))
        after = functions.result(accumulator)
        # With state that expires, the steps downstream need the change to keep theirs alive.
        if after != before or self.ttl is not None:
            if self.emits_old_rows:
                yield (*keys, *before, UPDATE_BEFORE)
            yield (*keys, *after, UPDATE_AFTER)


class FirstOfKey(SqlFunction, KeyedProcessFunction):
    """Emits only the first row of each key."""

    def declare_state(self, states: States) -> None:
        self.seen = states.value("seen")

    def process_element(self, value: Any, ctx: Any) -> Iterator[Row]:
        if self.seen.value() is None:
            self.seen.update(True)
            yield value


def awaits(end: int, ctx: Any) -> bool:
    """Set a timer for the end of a row's window, unless that has passed and the row is late."""
    if end <= ctx.timer_service().current_watermark():
        ctx.count_late_record()
        return False
    ctx.timer_service().register_event_time_timer(end)
    return True


class FinalAggregate(_Grouping):
    """Emits a group's result once: when its window ends, or in batch mode when the input does."""

    def __init__(self, accumulators: Accumulators, keys_of: Generated, end_of: Generated) -> None:
        super().__init__(accumulators, keys_of)
        self.end_of = end_of

    def process_element(self, value: Any, ctx: Any) -> None:
        functions, group = self.accumulators, self.group.value()
        if group is not None:
            self.group.update((group[0], functions.add(group[1], value, self.bags)))
        elif awaits(self.end_of(value), ctx):
            accumulator = functions.add(functions.create(), value, self.bags)
            self.group.update((self.keys_of(value), accumulator))

    def on_timer(self, timestamp: int, ctx: Any) -> Iterator[Row]:
        keys, accumulator = self.group.value()
        self.clear()
        yield (*keys, *self.accumulators.result(accumulator))


class WindowAccumulator(SqlFunction, AggregateFunction):
    def __init__(self, accumulators: Accumulators) -> None:
        self.accumulators = accumulators
        self.merged: Any = accumulators.merge

    def create_accumulator(self) -> Any:
        return self.accumulators.create()

    def add(self, value: Any, accumulator: Any) -> Any:
        return self.accumulators.add(accumulator, value, None)

    def get_result(self, accumulator: Any) -> Any:
        return self.accumulators.result(accumulator)

    def merge(self, acc_a: Any, acc_b: Any) -> Any:
        return self.merged(acc_a, acc_b)


class WindowRows(SqlFunction, ProcessWindowFunction[Any, Row, Any, TimeWindow]):
    """Makes a row of each thing that a window holds, with the key and the window's bounds."""

    def __init__(self, output: Generated) -> None:
        self.output = output

    def process(self, key: Any, context: Any, elements: Iterable[Any]) -> Iterator[Row]:
        window = context.window()
        for element in elements:
            yield self.output(key, element, window.start, window.end)


class RetractingWindowAccumulator(WindowAccumulator):
    """For rows that may be taken back. It also counts them, so as to tell an empty window."""

    def __init__(self, accumulators: Accumulators) -> None:
        super().__init__(accumulators)
        self.retract: Any = accumulators.retract

    def create_accumulator(self) -> Any:
        return 0, self.accumulators.create()

    def add(self, value: Any, accumulator: Any) -> Any:
        count, inner = accumulator
        if value[-1] & 1:
            return count - 1, self.retract(inner, value, None)
        return count + 1, self.accumulators.add(inner, value, None)

    def get_result(self, accumulator: Any) -> Any:
        return self.accumulators.result(accumulator[1]) if accumulator[0] > 0 else None

    def merge(self, acc_a: Any, acc_b: Any) -> Any:
        return acc_a[0] + acc_b[0], self.merged(acc_a[1], acc_b[1])


class RemainingWindowRows(WindowRows):
    """Leaves out a window whose rows have all been taken back."""

    def process(self, key: Any, context: Any, elements: Iterable[Any]) -> Iterator[Row]:
        for element in elements:
            if element is not None:
                yield self.output(key, element, context.window().start, context.window().end)


class AggregatedWindowRows(WindowRows):
    """For sessions whose accumulators cannot be merged, and which therefore keep their rows."""

    def __init__(self, output: Generated, accumulators: Accumulators) -> None:
        super().__init__(output)
        self.accumulators = accumulators

    def process(self, key: Any, context: Any, elements: Iterable[Any]) -> Iterator[Row]:
        result = self.accumulators.result(self.accumulators.over(elements))
        yield self.output(key, result, context.window().start, context.window().end)


def window_bounds(time: int, kind: str, size: int, step: int, offset: int) -> list[tuple[int, int]]:
    """The start and the end of each window that a time lies in."""
    latest = time - (time - offset) % step
    if kind == "CUMULATE":
        start = time - (time - offset) % size
        return [(start, end) for end in range(latest + step, start + size + 1, step)]
    return [(start, start + size) for start in range(latest, time - size, -step)]


class CumulatingWindows(WindowAssigner[Any, TimeWindow]):
    """Windows that share a start and grow by a step, up to a size."""

    def __init__(self, size_ms: int, step_ms: int, offset_ms: int) -> None:
        self._lengths = size_ms, step_ms, offset_ms

    def assign_windows(self, element: Any, timestamp: int, context: Any) -> list[TimeWindow]:
        return [TimeWindow(*each) for each in window_bounds(timestamp, "CUMULATE", *self._lengths)]

    def get_default_trigger(self, env: Any) -> Any:
        return EventTimeTrigger()

    def is_event_time(self) -> bool:
        return True
