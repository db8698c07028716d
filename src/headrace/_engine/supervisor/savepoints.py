"""The slow parts of a savepoint, which run in the background: its folder's test, and the copy."""

import threading
from contextlib import suppress

from headrace._engine.checkpoint.reading import Checkpoint
from headrace._engine.core import options
from headrace._engine.core.errors import CheckpointError, UnsupportedError
from headrace._engine.plan.job_plan import JobPlan
from headrace._engine.storage.uris import absolute, storage_for


def usable_directory(plan: JobPlan, job_folder: str | None, asked: str | None) -> str:
    """Choose the directory and try it out, since a drain cannot be taken back."""
    if plan.batch_mode:
        raise CheckpointError("a BATCH job has no savepoints")
    fallback = job_folder and f"{job_folder}/savepoints"
    chosen = asked or plan.settings[options.SAVEPOINT_DIR]
    if not (directory := absolute(chosen) if chosen else fallback):
        raise CheckpointError(
            "name a folder for the savepoint, or set execution.checkpointing.savepoint-dir"
        )
    try:
        storage_for(directory).check_writable(directory)
    except (OSError, ValueError, UnsupportedError) as error:
        raise CheckpointError(f"no savepoint can be written to {directory}: {error}") from None
    return directory


def export(checkpoint: Checkpoint, folder: str, is_abandoned: threading.Event) -> None:
    """Copy the checkpoint. A copy that fails, or that nobody waits for any more, is removed."""
    is_wanted = False
    try:
        if not is_abandoned.is_set():
            checkpoint.copy_to(folder)
        is_wanted = not is_abandoned.is_set()
    finally:
        if not is_wanted:
            with suppress(OSError):
                storage_for(folder).delete(folder)
