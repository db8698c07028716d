"""From a folder that a user names to the complete checkpoints and savepoints in it."""

from headrace._engine.checkpoint.metadata import METADATA_FILE
from headrace._engine.checkpoint.ownership import OwnershipLog
from headrace._engine.checkpoint.reading import Checkpoint, read_metadata
from headrace._engine.checkpoint.sealed import DamagedFileError
from headrace._engine.core.errors import RestoreError
from headrace._engine.storage.uris import storage_for

_MAX_DEPTH = 3
"""From the checkpoint directory: a job, its `savepoints`, and one of them."""


def find_checkpoints(folder: str) -> list[Checkpoint]:
    """Oldest first. Their files are not checked."""
    folder = _existing(folder)
    found = [_open(each) for each in _folders_in(folder, _MAX_DEPTH)]
    return sorted(found, key=lambda each: (each.metadata.timestamp, each.metadata.checkpoint_id))


def open_checkpoint(folder: str) -> Checkpoint:
    """The one in this folder, or in a job's folder the newest."""
    folder = _existing(folder)
    if _is_checkpoint(folder):
        return _open(folder)
    if logged := _logged(folder):
        return _open(logged[-1])
    if inside := _folders_in(folder, _MAX_DEPTH):
        raise RestoreError(
            f"{folder} is not a checkpoint, but holds some. Name one, such as {inside[-1]}"
        )
    raise RestoreError(
        f"{folder} holds no complete checkpoint or savepoint. A job that finishes deletes its "
        "checkpoints"
    )


def problems_of(checkpoint: Checkpoint) -> list[str]:
    problems = []
    for name in checkpoint.metadata.files:
        try:
            checkpoint.verify(name)
        except DamagedFileError as error:
            problems.append(str(error))
    return problems


def _existing(folder: str) -> str:
    folder = folder.removesuffix(f"/{METADATA_FILE}")
    entry = storage_for(folder).stat(folder)
    if not (entry and entry.is_folder):
        raise RestoreError(f"{folder} {'is not a folder' if entry else 'does not exist'}")
    return folder


def _open(folder: str) -> Checkpoint:
    return Checkpoint(read_metadata(folder), folder, {})


def _is_checkpoint(folder: str) -> bool:
    return storage_for(folder).stat(f"{folder}/{METADATA_FILE}") is not None


def _logged(folder: str) -> list[str] | None:
    """None unless it is a job's folder. There, only the log knows which are complete."""
    storage = storage_for(folder)
    log = storage.stat(f"{folder}/log")
    last = OwnershipLog(storage, folder).read_last() if log and log.is_folder else None
    return [f"{folder}/{name}" for name in last.checkpoints] if last else None


def _folders_in(folder: str, depth: int) -> list[str]:
    if _is_checkpoint(folder):
        return [folder]
    logged = _logged(folder)
    found = logged or []
    for entry in storage_for(folder).list(folder) if depth else ():
        if entry.is_folder and (logged is None or entry.name == "savepoints"):
            found += _folders_in(f"{folder}/{entry.name}", depth - 1)
    return found
