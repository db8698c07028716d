"""Naming the split that holds a watermark still."""

from dataclasses import dataclass
from datetime import UTC, datetime

from headrace._engine.core.clock import MIN_TIMESTAMP


@dataclass(frozen=True)
class WatermarkHold:
    """One assigner subtask's slowest input. `holder` is None if nothing there holds time back."""

    operator_id: str
    operator: str
    subtask: int
    holder: str | None
    watermark: int
    highest: int


def describe_time(timestamp: int) -> str:
    try:
        return (
            f"{timestamp} ({datetime.fromtimestamp(timestamp / 1000, UTC):%Y-%m-%d %H:%M:%S} UTC)"
        )
    except (ValueError, OverflowError, OSError):
        return str(timestamp)


class StallWatch:
    """Turns reports into warnings: one for each holder that stands still behind the others."""

    def __init__(self, patience_seconds: float) -> None:
        self._patience = patience_seconds
        self._holds: dict[tuple[str, int], tuple[WatermarkHold, float]] = {}
        self._named: set[tuple[str, str]] = set()

    def observe(self, hold: WatermarkHold, now: float) -> str | None:
        before, since = self._holds.get((hold.operator_id, hold.subtask), (hold, now))
        if before.watermark != hold.watermark:
            since = now
            self._named.discard((before.operator_id, before.holder or ""))
        self._holds[hold.operator_id, hold.subtask] = hold, since
        if hold.holder is None or not self._patience or now - since < self._patience:
            return None
        peers = [each for each, _ in self._holds.values() if each.operator_id == hold.operator_id]
        lowest = min(each.watermark for each in peers if each.holder is not None)
        highest = max(each.highest for each in peers)
        if not hold.watermark == lowest < highest or (hold.operator_id, hold.holder) in self._named:
            return None
        self._named.add((hold.operator_id, hold.holder))
        place = (
            "before its first record"
            if hold.watermark == MIN_TIMESTAMP
            else f"at {describe_time(hold.watermark)}"
        )
        return (
            f"the watermark of {hold.operator!r} has been held for {now - since:.0f} s by "
            f"{hold.holder}, {place}, while other input has reached {describe_time(highest)}. "
            "Windows and timers wait, and state grows. If that input may be silent, use "
            "with_idleness(); if files are in time order by name, use in_time_order()."
        )
