"""Gives records new timestamps, and moves the watermarks to match."""

from collections.abc import Callable, Iterator

from headrace._engine.core.clock import MAX_TIMESTAMP, MIN_TIMESTAMP
from headrace._engine.core.elements import OperatorEvent, Watermark
from headrace._engine.core.functions import MapFunction
from headrace._engine.operators.base import EVENT, Operator, Output
from headrace._engine.operators.loop import Emitter, Loop, Record


class RetimeOperator(Operator):
    """Unlike a watermark assigner, it derives its watermarks from those of its input.

    `move` must never decrease. For a record that is not late, the new timestamp must lie after
    `move` of the watermark.
    """

    kind = "retime"
    makes_timestamps = True

    def __init__(self, timestamp_of: MapFunction, move: Callable[[int], int]) -> None:
        super().__init__(timestamp_of)
        self._timestamp_of, self._move = timestamp_of, move

    def write(self, loop: Loop, record: Record, input_index: int, emit: Emitter) -> None:
        record = loop.given_to(self._timestamp_of.map, record)
        emit.record(record._replace(timestamp=loop.call(self._timestamp_of.map, record.value)))

    @property
    def output_watermark(self) -> int:
        is_real = MIN_TIMESTAMP // 2 < self.watermark < MAX_TIMESTAMP // 2
        return self._move(self.watermark) if is_real else self.watermark

    def on_event(self, event: OperatorEvent) -> Iterator[Output]:
        if not isinstance(event, Watermark):
            yield from super().on_event(event)
        elif event.timestamp > self.watermark:
            self.watermark = event.timestamp
            yield EVENT, Watermark(self.output_watermark)
