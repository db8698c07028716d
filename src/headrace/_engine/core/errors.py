"""The errors that headrace raises."""

from headrace._engine.core.naming import public


@public("headrace.errors")
class HeadraceError(Exception):
    """This is the base of every error that headrace raises about a job."""


@public("headrace.errors")
class InvalidJobError(HeadraceError, ValueError):
    """This is raised when a job cannot start in the way that it is built or configured."""


@public("headrace.errors")
class UnsupportedError(HeadraceError, NotImplementedError):
    """This is raised by a call that exists in PyFlink, and that headrace does not offer."""


@public("headrace.errors")
class BadRecordError(HeadraceError, ValueError):
    """This is raised when a record, a key or some input lacks the form that the job needs."""


@public("headrace.errors")
class RestoreError(HeadraceError):
    """This is raised when a checkpoint or savepoint is damaged, or does not fit the job.

    Restarting the job cannot help.
    """


@public("headrace.errors")
class OwnershipError(HeadraceError):
    """This is raised when another process owns the job's checkpoints."""


@public("headrace.errors")
class CheckpointError(HeadraceError):
    """This is raised when a checkpoint or savepoint could not be taken."""


@public("headrace.errors")
class JobExecutionError(HeadraceError):
    """This is raised when a job has failed while it ran."""


@public("headrace.errors")
class JobCancelledError(JobExecutionError):
    """This is raised when a job was cancelled before its input ended."""
