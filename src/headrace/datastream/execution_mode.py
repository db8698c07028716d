"""Streaming or batch execution."""

from enum import Enum

__all__ = ["RuntimeExecutionMode"]


class RuntimeExecutionMode(Enum):
    """Says whether results come as the input arrives, or only once it has ended."""

    STREAMING = 0
    """Results come as records and watermarks arrive."""
    BATCH = 1
    """No record is late, and keyed reductions emit only their final values."""
    AUTOMATIC = 2
    """BATCH if every source is bounded, else STREAMING."""
