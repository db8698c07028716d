"""The errors that headrace raises."""

from headrace._engine.core.errors import (
    BadRecordError,
    CheckpointError,
    HeadraceError,
    InvalidJobError,
    JobCancelledError,
    JobExecutionError,
    OwnershipError,
    RestoreError,
    UnsupportedError,
)

__all__ = [
    "BadRecordError",
    "CheckpointError",
    "HeadraceError",
    "InvalidJobError",
    "JobCancelledError",
    "JobExecutionError",
    "OwnershipError",
    "RestoreError",
    "UnsupportedError",
]
