"""The three notions of time."""

from enum import Enum

__all__ = ["TimeCharacteristic"]


class TimeCharacteristic(Enum):
    """Says where a job's timestamps and watermarks come from, in scripts for Flink 1.x."""

    ProcessingTime = 0
    """The wall clock, when an operator meets the record."""
    IngestionTime = 1
    """The wall clock, when the source reads the record."""
    EventTime = 2
    """The record itself, through a watermark strategy."""
