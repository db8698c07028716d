"""One watermark from several inputs: events in, events out, with no I/O and no clock.

- The output rises strictly, and is the lowest watermark of the inputs that count.
- An idle input does not count. One that wakes counts again once it has caught up.
- When all are idle, the highest watermark goes out, and then the output is idle.
- An input that has ended is left out. It must not carry time to its end while others are idle.
- After a new listing of splits every input counts, until it says again that it is idle.
"""

from dataclasses import dataclass

from headrace._engine.core.clock import MAX_TIMESTAMP, MIN_TIMESTAMP
from headrace._engine.core.elements import Idleness, Listing, OperatorEvent, Pulse, Watermark


@dataclass(slots=True)
class _Input:
    watermark: int = MIN_TIMESTAMP
    idle: bool = False
    behind: bool = False
    listing: int = 0
    pulsed: bool = False


class WatermarkMerger:
    def __init__(self, inputs: int) -> None:
        self._inputs = [_Input() for _ in range(inputs)]
        self._watermark = MIN_TIMESTAMP
        self._idle = False
        self._listing = 0

    def merge(
        self, index: int, event: Watermark | Idleness | Listing | Pulse
    ) -> list[OperatorEvent]:
        state = self._inputs[index]
        out: list[OperatorEvent] = []
        match event:
            case Pulse():
                return [event] if len(self._inputs) == 1 else self._pulse(state)
            case Watermark(timestamp):
                state.watermark = max(state.watermark, timestamp)
                state.behind = state.behind and timestamp < self._watermark
            case Idleness(idle):
                # A claim from before the newest listing may not know of the input's new splits.
                if state.listing == self._listing and state.idle != idle:
                    state.idle = idle
                    state.behind = state.watermark < self._watermark
            case Listing(number):
                state.listing = number
                if number > self._listing:
                    self._listing, self._idle = number, False
                    for each in self._inputs:
                        each.idle = each.behind = False
                    out.append(event)
        return out + self._decide()

    def inputs(self) -> list[tuple[int, bool]]:
        """Each one's watermark, and whether it is left out, as idle or as yet to catch up."""
        any_counts = any(not (state.idle or state.behind) for state in self._running())
        return [(s.watermark, s.idle or (s.behind and any_counts)) for s in self._inputs]

    def _running(self) -> list[_Input]:
        return [state for state in self._inputs if state.watermark < MAX_TIMESTAMP]

    def _pulse(self, state: _Input) -> list[OperatorEvent]:
        state.pulsed = True
        if not all(each.pulsed for each in self._running()):
            return []
        for each in self._inputs:
            each.pulsed = False
        return [Pulse()]

    def _decide(self) -> list[OperatorEvent]:
        running = self._running()
        active = [state for state in running if not state.idle]
        idle = bool(running) and not active
        if idle:
            candidate = max(state.watermark for state in running)
        elif running:
            counting = [state.watermark for state in active if not state.behind]
            candidate = min(counting, default=MIN_TIMESTAMP)
        else:
            candidate = MAX_TIMESTAMP

        out: list[OperatorEvent] = []
        if self._idle and not idle:
            out.append(Idleness(False))
        if candidate > self._watermark:
            self._watermark = candidate
            out.append(Watermark(candidate))
        if idle and not self._idle:
            out.append(Idleness(True))
        self._idle = idle
        return out
