"""Event time for each split of a reader, and the one watermark that follows from them."""

import heapq
import itertools
import math
from collections import deque
from typing import Any

from headrace._engine.core.clock import MAX_TIMESTAMP, MIN_TIMESTAMP
from headrace._engine.core.elements import Idleness, OperatorEvent, Watermark
from headrace._engine.core.watermarks import WatermarkGenerator, WatermarkOutput, WatermarkStrategy
from headrace._engine.time.future import Suspect

PULSE_SECONDS = 0.05
"""Sources send a pulse at most this often."""

_ASKED_IN_TURN = 256
"""How many splits a refresh asks besides those that were read since the last one."""
_MAX_SAVED = 4096


class SplitTime(WatermarkOutput):
    """The event time of one split.

    The generated loop keeps `quiet_ms` up to date, and ignores a timestamp that is not above `bar`.
    It raises `bar` to one that is below `horizon`, and hands any other to the assigner. Both are
    minus infinity while the assigner must see the next record, whatever its time. So the loop needs
    no test of its own for a split that is idle, or that has suspects (see `time.future`).
    """

    __slots__ = (
        *("_highest", "_idle", "bar", "changed", "generator"),
        *("horizon", "quiet_ms", "suspects", "watermark"),
    )

    def __init__(self, generator: WatermarkGenerator | None, watermark: int) -> None:
        self.generator = generator
        self.watermark = watermark
        self.bar: Any = -math.inf
        self.horizon = -math.inf
        self.suspects: list[Suspect] = []
        self.quiet_ms = 0.0
        self.changed = False
        self._highest = MIN_TIMESTAMP
        self._idle = False

    @property
    def highest(self) -> int:
        """The highest timestamp that counts for the watermark."""
        highest: int = max(self._highest, self.bar)
        return highest

    def believe(self, timestamp: int) -> None:
        self._highest = max(self.highest, timestamp)
        if self.horizon > -math.inf:
            self.bar = self._highest

    def set_horizon(self, horizon: float) -> None:
        """Let the loop take the timestamps below it, unless the assigner must see the next one."""
        self._highest = self.highest
        if self._idle or self.suspects:
            self.bar = self.horizon = -math.inf
        else:
            self.bar, self.horizon = self._highest, horizon

    @property
    def idle(self) -> bool:
        return self._idle

    @idle.setter
    def idle(self, idle: bool) -> None:
        self._idle = idle
        if idle:
            self.set_horizon(-math.inf)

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


_Entry = tuple[int, int, str | None, SplitTime]


class SplitWatermarks:
    """The watermark is that of the slowest split which is not idle, opened or not.

    The cost of a refresh follows the number of splits that were read, not of those that wait.
    """

    def __init__(self, strategy: WatermarkStrategy) -> None:
        self.splits: dict[str | None, SplitTime] = {}
        self.watermark = MIN_TIMESTAMP
        self.idle = False
        self._strategy = strategy
        self._highest = MIN_TIMESTAMP
        self._drifted = MIN_TIMESTAMP
        self._order = itertools.count()
        self._heap: list[_Entry] = []
        """Watermarks only rise, so an entry is brought up to date when it comes to the top."""
        self._set_aside: list[_Entry] = []
        """Entries that were idle when they came to the top."""
        self._turns: deque[tuple[str | None, SplitTime]] = deque()
        self._entered: dict[str | None, None] = {}
        self._current: tuple[str | None, SplitTime] | None = None

    def add(self, split: str | None, watermark: int) -> None:
        new_generator = self._strategy._new_generator
        time = SplitTime(new_generator() if new_generator else None, watermark)
        if self._current and self._current[0] == split:
            # A split that ended has come back, and its records will go on without a new `enter`.
            _, held = self._current
            held.generator, held.idle, held.quiet_ms = time.generator, False, 0
            time, self._entered[split] = held, None
        self.splits[split] = time
        self._highest = max(self._highest, watermark)
        heapq.heappush(self._heap, (time.watermark, next(self._order), split, time))
        self._turns.append((split, time))

    def enter(self, split: str | None) -> SplitTime:
        """The split whose records come next."""
        self._entered[split] = None
        self._current = split, self.splits[split]
        return self.splits[split]

    def finish(self, split: str) -> None:
        time = self.splits.pop(split)
        self._refresh(time)
        self._entered.pop(split, None)
        if max(len(self._heap), len(self._turns)) > 2 * len(self.splits) + _ASKED_IN_TURN:
            live = {each[2]: each for each in self._heap if self._is_live(*each[2:])}
            self._heap = sorted(live.values())
            self._turns = deque(self.splits.items())

    def _is_live(self, split: str | None, time: SplitTime) -> bool:
        return self.splits.get(split) is time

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
        """Ask the splits for their periodic watermarks."""
        asked = {split: self.splits[split] for split in self._entered if split in self.splits}
        self._entered = {self._current[0]: None} if self._current else {}
        for _ in range(min(len(self._turns), _ASKED_IN_TURN)):
            split, time = self._turns.popleft()
            if self._is_live(split, time):
                self._turns.append((split, time))
                asked[split] = time
        for time in asked.values():
            self._refresh(time)

    def refresh_all(self) -> None:
        for time in self.splits.values():
            self._refresh(time)

    def _refresh(self, time: SplitTime) -> None:
        if time.generator is not None:
            time.generator.on_periodic_emit(time)
        else:
            time.watermark = self.reach(time)
        self._highest = max(self._highest, time.watermark)

    def saved(self) -> list[tuple[str | None, int]]:
        """For a checkpoint. A split that is left out gets a watermark again from its records."""
        if len(self.splits) <= _MAX_SAVED:
            return [(split, time.watermark) for split, time in self.splits.items()]
        return [(slowest[0], slowest[1].watermark)] if (slowest := self.slowest()) else []

    def reach(self, time: SplitTime) -> int:
        """The split's watermark, as far as it is known without asking a generator."""
        if self._strategy._bound_ms is None:
            return time.watermark
        return max(time.watermark, time.highest - self._strategy._bound_ms - 1)

    def slowest(self) -> tuple[str | None, SplitTime] | None:
        heap = self._heap
        if self._set_aside:
            waiting, self._set_aside = self._set_aside, []
            for entry in waiting:
                if not entry[3].idle:
                    heapq.heappush(heap, entry)
                elif self._is_live(*entry[2:]):
                    self._set_aside.append(entry)
        while heap:
            watermark, order, split, time = heap[0]
            if not self._is_live(split, time):
                heapq.heappop(heap)
            elif time.idle:
                self._set_aside.append(heapq.heappop(heap))
            elif time.watermark > watermark:
                heapq.heapreplace(heap, (time.watermark, order, split, time))
            else:
                return split, time
        return None

    def highest(self) -> int:
        # A generator may emit between two refreshes.
        recent = self.splits if len(self.splits) <= _ASKED_IN_TURN else self._entered
        times = filter(None, map(self.splits.get, recent))
        return max([self._highest, *(time.watermark for time in times)])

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
