"""Time, as something that can be passed in, so that a simulation can replace it."""

import time

MIN_TIMESTAMP = -(2**63)
MAX_TIMESTAMP = 2**63 - 1


class Clock:
    """The machine's clocks."""

    def monotonic(self) -> float:
        """Seconds that never go back, for intervals and deadlines."""
        return time.monotonic()

    def now_ms(self) -> int:
        """Processing time: milliseconds since 1970."""
        return time.time_ns() // 1_000_000
