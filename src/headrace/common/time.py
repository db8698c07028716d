"""Lengths of time and points in time."""

from headrace._engine.core.durations import Duration, Instant, Time

__all__ = ["Duration", "Instant", "Time"]
