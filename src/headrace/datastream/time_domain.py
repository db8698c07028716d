"""The clocks that a timer can follow."""

from headrace._engine.core.process_functions import TimeDomain

__all__ = ["TimeDomain"]
