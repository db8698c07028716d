"""Event time for each split of a reader, and the one watermark that follows from them."""

from headrace._engine.core.clock import MAX_TIMESTAMP, MIN_TIMESTAMP
from headrace._engine.core.elements import Idleness, OperatorEvent, Watermark
from headrace._engine.core.watermarks import WatermarkGenerator, WatermarkOutput, WatermarkStrategy

PULSE_SECONDS = 0.05
"""Sources send a pulse at most this often."""


class SplitTime(WatermarkOutput):
    """The generated loop keeps `highest` and `quiet_ms` up to date."""

    __slots__ = ("changed", "generator", "highest", "idle", "quiet_ms", "watermark")

    def __init__(self, generator: WatermarkGenerator | None, watermark: int) -> None:
        self.generator = generator
        self.watermark = watermark
        self.highest = MIN_TIMESTAMP
        self.quiet_ms = 0.0
        self.idle = False
        self.changed = False

    def emit_watermark(self, watermark: Watermark | int) -> None:
        timestamp = watermark.timestamp if isinstance(watermark, Watermark) else watermark
        if timestamp > self.watermark:
            self.watermark = timestamp
            self.idle, self.changed = False, True

    def mark_idle(self) -> None:
        self.idle = self.changed = True

    def mark_active(self) -> None:
        self.changed = self.changed or self.idle
        self.idle = False


class SplitWatermarks:
    """The watermark is that of the slowest split which is not idle, opened or not."""

    def __init__(self, strategy: WatermarkStrategy) -> None:
        self.splits: dict[str | None, SplitTime] = {}
        self.watermark = MIN_TIMESTAMP
        self.idle = False
        self._strategy = strategy
        self._finished_watermark = MIN_TIMESTAMP
        self._drifted = MIN_TIMESTAMP

    def add(self, split: str | None, watermark: int) -> None:
        new_generator = self._strategy._new_generator
        self.splits[split] = SplitTime(new_generator() if new_generator else None, watermark)

    def finish(self, split: str) -> None:
        time = self.splits.pop(split)
        self._refresh(time)
        self._finished_watermark = max(self._finished_watermark, time.watermark)

    def count_silence(self, elapsed_ms: float, waiting: frozenset[str] = frozenset()) -> None:
        if timeout_ms := self._strategy._idle_timeout_ms:
            for split, time in self.splits.items():
                if split in waiting or (split is None and waiting):
                    time.quiet_ms, time.idle = 0, False
                elif time.quiet_ms >= timeout_ms:
                    time.idle = True
                time.quiet_ms += elapsed_ms

    def drift(self, elapsed_ms: int) -> None:
        """While every split is idle, time goes on from where the records left it."""
        if self.idle and self.watermark > MIN_TIMESTAMP and not self.slowest():
            self._drifted = max(self._drifted, self.watermark) + elapsed_ms

    def refresh(self) -> None:
        """Ask each split for its periodic watermark."""
        for time in self.splits.values():
            self._refresh(time)

    def _refresh(self, time: SplitTime) -> None:
        if time.generator is not None:
            time.generator.on_periodic_emit(time)
        else:
            time.watermark = self.reach(time)

    def reach(self, time: SplitTime) -> int:
        """The split's watermark, as far as it is known without asking a generator."""
        if self._strategy._bound_ms is None:
            return time.watermark
        return max(time.watermark, time.highest - self._strategy._bound_ms - 1)

    def slowest(self) -> tuple[str | None, SplitTime] | None:
        active = (item for item in self.splits.items() if not item[1].idle)
        return min(active, key=lambda item: item[1].watermark, default=None)

    def highest(self) -> int:
        return max([self._finished_watermark, *(time.watermark for time in self.splits.values())])

    def events(self) -> list[OperatorEvent]:
        """What has changed since the last call."""
        slowest = self.slowest()
        idle = slowest is None
        # Only the end of the input may send the last watermark.
        candidate = min(
            slowest[1].watermark if slowest else max(self.highest(), self._drifted),
            MAX_TIMESTAMP - 1,
        )
        out: list[OperatorEvent] = []
        if self.idle and not idle:
            out.append(Idleness(False))
        if candidate > self.watermark:
            self.watermark = candidate
            out.append(Watermark(candidate))
        if idle and not self.idle:
            out.append(Idleness(True))
        self.idle = idle
        return out
