"""Which checkpoints outlive their job."""

from enum import Enum

__all__ = ["ExternalizedCheckpointRetention"]


class ExternalizedCheckpointRetention(Enum):
    """Says what happens to a job's checkpoints when the job fails or is cancelled."""

    DELETE_ON_CANCELLATION = 0
    """Kept after a failure, deleted on cancelling."""
    RETAIN_ON_CANCELLATION = 1
    """Kept in both cases."""
    NO_EXTERNALIZED_CHECKPOINTS = 2
    """Deleted in both cases."""
