"""The guarantee that checkpoints give."""

from enum import Enum

__all__ = ["CheckpointingMode"]


class CheckpointingMode(Enum):
    """Says whether a record counts exactly once after a restore, or may count twice."""

    EXACTLY_ONCE = 0
    """Once. A task holds an input back until the barrier arrives on its others."""
    AT_LEAST_ONCE = 1
    """Perhaps twice, but no input is ever held back."""
