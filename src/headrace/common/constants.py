"""The ends of time, as watermarks and timers have them."""

from headrace._engine.core.clock import MAX_TIMESTAMP, MIN_TIMESTAMP

__all__ = ["MAX_LONG_VALUE", "MIN_LONG_VALUE"]

MAX_LONG_VALUE = MAX_TIMESTAMP
MIN_LONG_VALUE = MIN_TIMESTAMP
