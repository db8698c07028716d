"""Where a job stands."""

from enum import Enum

__all__ = ["JobStatus"]


class JobStatus(Enum):
    """Says what a job is doing. Only RUNNING, RESTARTING, FINISHED, CANCELED and FAILED occur."""

    CREATED = 0
    RUNNING = 1
    FAILING = 2
    FAILED = 3
    CANCELLING = 4
    CANCELED = 5
    FINISHED = 6
    RESTARTING = 7
    SUSPENDED = 8
    RECONCILING = 9

    def is_globally_terminal_state(self) -> bool:
        """Return whether the job has ended for good: it has finished, failed or been cancelled."""
        return self in (JobStatus.FAILED, JobStatus.CANCELED, JobStatus.FINISHED)

    def is_terminal_state(self) -> bool:
        """Return whether the job has ended for good, or is suspended."""
        return self.is_globally_terminal_state() or self is JobStatus.SUSPENDED
