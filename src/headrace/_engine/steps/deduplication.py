"""Keeping one record of a key for each period."""

from collections.abc import Iterator
from typing import Any

from headrace._engine.core.functions import RuntimeContext
from headrace._engine.core.process_functions import OutputTag
from headrace._engine.core.state import ValueStateDescriptor
from headrace._engine.core.stored_names import LAST_OF_PERIOD, PERIOD_END
from headrace._engine.steps.in_order import ANY, InEventTimeOrder


class Deduplicate(InEventTimeOrder):
    """A period begins with a key's earliest record that lies in no other period.

    Records are looked at in order of timestamp, so the result does not depend on their disorder.
    """

    def __init__(self, period_ms: int, keeps_first: bool, late_tag: OutputTag | None) -> None:
        super().__init__("deduplicate", late_tag)
        self._period_ms = period_ms
        self._keeps_first = keeps_first

    def _state_settings(self) -> dict[str, str]:
        return {"period": f"{self._period_ms} ms", "keep": "first" if self._keeps_first else "last"}

    def open(self, runtime_context: RuntimeContext) -> None:
        super().open(runtime_context)
        self._end = runtime_context.get_state(ValueStateDescriptor(PERIOD_END, ANY))
        """The last millisecond of the open period."""
        self._last = runtime_context.get_state(ValueStateDescriptor(LAST_OF_PERIOD, ANY))

    def on_timer(self, timestamp: int, ctx: Any) -> Iterator[Any]:
        end = self._end.value()
        for record in self._waiting.take(timestamp):
            if end is None:
                end = timestamp + self._period_ms - 1
                self._end.update(end)
                if end > timestamp:
                    ctx.timer_service().register_event_time_timer(end)
                if self._keeps_first:
                    yield record
            if not self._keeps_first:
                self._last.update((record,))
        if end is not None and end <= timestamp:
            last = self._last.value()
            self._end.clear()
            self._last.clear()
            if last is not None:
                yield last[0]
