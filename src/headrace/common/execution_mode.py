"""Flink 1.x's modes of data exchange."""

from enum import Enum

__all__ = ["ExecutionMode"]


class ExecutionMode(Enum):
    """These modes are accepted, and have no effect. For batch jobs, see `RuntimeExecutionMode`."""

    PIPELINED = 0
    PIPELINED_FORCED = 1
    BATCH = 2
    BATCH_FORCED = 3
