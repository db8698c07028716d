"""Flink 1.x's rules for when a task may start."""

from enum import Enum

__all__ = ["InputDependencyConstraint"]


class InputDependencyConstraint(Enum):
    """These constraints are accepted, and have no effect, because all tasks start together."""

    ANY = 0
    ALL = 1
