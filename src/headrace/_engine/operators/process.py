"""Process functions: with one input or two, keyed or not."""

from collections.abc import Callable, Iterable, Iterator
from functools import cached_property
from typing import Any

from headrace._engine.core.clock import MIN_TIMESTAMP
from headrace._engine.core.functions import Function
from headrace._engine.core.process_functions import KeyedProcessFunction, TimeDomain, TimerService
from headrace._engine.core.results import checking
from headrace._engine.operators.base import LATE_RECORDS, Output
from headrace._engine.operators.context import require_keyed
from headrace._engine.operators.loop import Emitter, Loop, Record, Sharing
from headrace._engine.operators.results import each_result
from headrace._engine.operators.timed import TimedOperator, Timers


class ProcessContext(KeyedProcessFunction.OnTimerContext):
    def __init__(self, operator: TimedOperator) -> None:
        self._operator = operator
        self._cursor = operator.cursor
        self._timers = Timers(operator)
        self.domain = TimeDomain.EVENT_TIME

    def timestamp(self) -> Any:
        timestamp = self._cursor.timestamp
        return MIN_TIMESTAMP if timestamp is None else timestamp

    def timer_service(self) -> TimerService:
        return self._timers

    def get_current_key(self) -> Any:
        return require_keyed(self._operator.keyed_store).cursor.key

    def time_domain(self) -> TimeDomain:
        return self.domain

    def count_late_record(self) -> None:
        """For the ready-made steps, which drop late records as windows do."""
        self._operator.counters[LATE_RECORDS] += 1


class ProcessOperator(TimedOperator):
    """`methods` names the function's method for each input."""

    kind = "process"
    is_stateless_forward = True
    has_side_outputs = True

    def __init__(self, function: Function, *methods: str) -> None:
        super().__init__(function)
        self.methods = methods
        self.makes_timestamps = hasattr(function, "on_timer")

    def open(self) -> None:
        self.contexts = self.new_contexts()
        super().open()

    def new_contexts(self) -> list[ProcessContext]:
        """One for each input. Timers get the first."""
        return [ProcessContext(self)] * len(self.methods)

    def write(self, loop: Loop, record: Record, input_index: int, emit: Emitter) -> None:
        method = getattr(self.functions[0], self.methods[input_index])
        has_state = self.context.keyed or self.has_operator_state() or len(self.methods) > 1
        context = loop.bind(self.contexts[input_index], "context")
        record = loop.owned(record) if has_state else loop.given_to(method, record, context)
        self.write_cursor(loop, record)
        stamp = f"{loop.bind(self.cursor, 'cursor')}.timestamp = {record.timestamp}"
        if record.timestamp == "None":
            loop.hoist(stamp, "unused")
        else:
            loop.line(stamp)
        results = loop.assign(f"{loop.bind(method, 'process')}({record.value}, {context})")
        with each_result(loop, method, results) as item:
            # Even without state, a function may yield one object twice.
            emit.record(record.replaced(item, Sharing.HELD))

    def on_timer(self, timestamp: int, window: Any, domain: TimeDomain) -> Iterable[Output]:
        self.contexts[0].domain = domain
        return stamped(self._on_timer(timestamp, self.contexts[0]), self.cursor.timestamp)

    @cached_property
    def _on_timer(self) -> Callable[..., Any]:
        function: Any = self.functions[0]
        return checking(function.on_timer)


def stamped(results: Iterable[Any] | None, timestamp: int | None) -> Iterator[Output]:
    """A function's results as outputs. Returning nothing is the same as yielding nothing."""
    if results is not None:
        for value in results:
            yield value, timestamp
