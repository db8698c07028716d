"""Joins each event with the version of a row that held at the event's time."""

from collections.abc import Iterator
from typing import Any

from headrace._engine.core.functions import RuntimeContext
from headrace._engine.core.process_functions import KeyedCoProcessFunction, OutputTag
from headrace._engine.core.row import Row, RowKind
from headrace._engine.core.state import ValueStateDescriptor
from headrace._engine.core.stored_names import CURRENT_VERSION, WAITING_VERSIONS
from headrace._engine.steps.in_order import ANY, InEventTimeOrder, TimeBuffer

_BEFORE_ALL = -(2**60)
"""The time from which a version holds that has no timestamp."""


class TemporalJoin(InEventTimeOrder, KeyedCoProcessFunction):  # type: ignore[misc]
    """Events and versions both wait for the watermark, and at one timestamp versions go first.

    A version that is late still takes effect if no newer one has, because dropping it would spoil
    every later event. To tell that, a deleted row leaves the time of its deletion behind.
    """

    def __init__(self, keeps_unmatched: bool, late_tag: OutputTag | None) -> None:
        super().__init__("temporal_join", late_tag)
        self._keeps_unmatched = keeps_unmatched

    def open(self, runtime_context: RuntimeContext) -> None:
        super().open(runtime_context)
        self._versions = TimeBuffer(runtime_context, WAITING_VERSIONS)
        self._current = runtime_context.get_state(ValueStateDescriptor(CURRENT_VERSION, ANY))
        """`(timestamp, row)`, where the row is None after a deletion."""

    def process_element1(self, value: Any, ctx: Any) -> Iterator[Any]:
        yield from self.process_element(value, ctx)

    def process_element2(self, value: Any, ctx: Any) -> None:
        timestamp = max(ctx.timestamp(), _BEFORE_ALL)
        self._versions.hold(timestamp, None if _retracts(value) else value)
        ctx.timer_service().register_event_time_timer(timestamp)

    def on_timer(self, timestamp: int, ctx: Any) -> Iterator[Any]:
        for row in self._versions.take(timestamp):
            current = self._current.value()
            if current is None or current[0] <= timestamp:
                self._current.update((timestamp, row))
        current = self._current.value()
        for event in self._waiting.take(timestamp):
            if current is not None and current[1] is not None:
                yield event, current[1]
            elif self._keeps_unmatched:
                yield event, None


def _retracts(version: Any) -> bool:
    if not isinstance(version, Row):
        return False
    kind = version.get_row_kind()
    return kind is RowKind.DELETE or kind is RowKind.UPDATE_BEFORE
