"""The errors that headrace raises."""

from headrace._engine.core.naming import public


@public("headrace.errors")
class HeadraceError(Exception):
    """The base of every error that headrace raises about a job."""


@public("headrace.errors")
class InvalidJobError(HeadraceError, ValueError):
    """The job cannot start as it is built or configured."""


@public("headrace.errors")
class UnsupportedError(HeadraceError, NotImplementedError):
    """The call exists in PyFlink, but headrace does not offer it."""


@public("headrace.errors")
class BadRecordError(HeadraceError, ValueError):
    """A record, a key or a piece of input does not have the form that the job needs."""


@public("headrace.errors")
class RestoreError(HeadraceError):
    """A checkpoint or savepoint is damaged, or does not fit the job. Restarting cannot help."""


@public("headrace.errors")
class OwnershipError(HeadraceError):
    """Another process owns the job's checkpoints."""


@public("headrace.errors")
class CheckpointError(HeadraceError):
    """A checkpoint or savepoint could not be taken."""


@public("headrace.errors")
class JobExecutionError(HeadraceError):
    """The job failed while it ran."""


@public("headrace.errors")
class JobCancelledError(JobExecutionError):
    """The job was cancelled before its input ended."""
