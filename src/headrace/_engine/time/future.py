"""Keeps a wild timestamp from moving the watermark, which would make every later record late.

Each split has a *horizon*. A timestamp below it counts at once. One at or beyond it is a *suspect*:
its record goes on as usual, but the watermark ignores it until the next records have spoken.

- A record below the horizon contradicts the suspects before it, and they never count.
- Enough suspects in a row agree that time has moved on. The lowest of them is then believed.

The horizon lies a fixed limit ahead of the clock. Once a time in the future is believed, the
horizon is twice as far ahead as that time, so that such data needs no further checks.
"""

import math
import time
from typing import Any, NamedTuple

from headrace._engine.core.clock import MIN_TIMESTAMP, Clock

FUTURE_RECORDS = "future records"
"""The counter of the suspects that no records agreed with."""

_AGREEMENT_AT_START = 3
_AGREEMENT_FOR_JUMP = 20
"""Waiting too long only delays windows, while believing too soon loses records."""


class Suspect(NamedTuple):
    """`events` has the record, if a watermark generator has yet to be given it."""

    timestamp: int
    events: tuple[Any, ...] = ()


class Verdict(NamedTuple):
    believed: list[Suspect]
    wild: list[Suspect]
    undecided: list[Suspect]
    is_agreed: bool
    """Whether the horizon has moved, because enough suspects came in a row."""


def present_ms(clock: Clock) -> int:
    """A test's clock may stand in 1970, which does not put today's records in the future."""
    return max(clock.now_ms(), time.time_ns() // 1_000_000)


class FutureGuard:
    """A `limit_ms` of infinity believes every timestamp."""

    def __init__(self, limit_ms: float, clock: Clock) -> None:
        self.believed = MIN_TIMESTAMP
        """A time that an earlier run of the job believed."""
        self.has_past = False
        """Whether the job has run before, so that its first records here may be a jump too."""
        self._limit_ms = limit_ms
        self._clock = clock

    def is_future(self, timestamp: int) -> bool:
        return timestamp >= present_ms(self._clock) + self._limit_ms

    def horizon(self, believed: int) -> float:
        if self._limit_ms == math.inf:
            return math.inf
        now = present_ms(self._clock)
        return now + self._limit_ms + 2 * max(believed - now, self.believed - now, 0)

    def judge(self, suspects: list[Suspect], believed: int) -> Verdict:
        """Decide on a split's latest timestamps, given the highest that is believed so far."""
        horizon = self.horizon(believed)
        is_jump = self.has_past or believed > MIN_TIMESTAMP
        needed = _AGREEMENT_FOR_JUMP if is_jump else _AGREEMENT_AT_START
        lowest = min(each.timestamp for each in suspects)
        if is_agreed := lowest >= horizon and len(suspects) >= needed:
            horizon = self.horizon(lowest)
        below = [n for n, each in enumerate(suspects) if each.timestamp < horizon]
        decided = below[-1] + 1 if below else 0
        wild = [each for each in suspects[:decided] if each.timestamp >= horizon]
        return Verdict([suspects[n] for n in below], wild, suspects[decided:], is_agreed)
