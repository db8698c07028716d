"""Flink 1.x's rules for when a task may start."""

from enum import Enum

__all__ = ["InputDependencyConstraint"]


class InputDependencyConstraint(Enum):
    """Accepted with no effect: all tasks start together."""

    ANY = 0
    ALL = 1
