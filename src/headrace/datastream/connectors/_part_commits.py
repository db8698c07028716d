"""The second phase of the file sink: publishing by a rename, or by completing an upload."""

import os
import re
from collections.abc import Iterator
from contextlib import suppress

from headrace._engine.core.errors import RestoreError
from headrace._engine.core.log import log
from headrace._engine.core.sinks import SinkContext
from headrace._engine.storage.base import ObjectStorage, Storage
from headrace._engine.storage.uris import storage_for
from headrace.datastream.connectors._pending import delete_abandoned

_STAGED_SUFFIX = ".inprogress"

Committable = tuple[str, str, int, bool]
"""The staged path or an upload's ticket, the final path, the length, and whether the file ends
there. In checkpoints."""


def staged_path(target: str) -> str:
    folder, _, name = target.rpartition("/")
    return f"{folder}/.{name}{_STAGED_SUFFIX}"


def publish(committables: list[Committable]) -> None:
    storage = storage_for(committables[0][1])
    waiting = [each for each in committables if not _is_published(each)]
    storage.recover(*(staged for staged, _, _, is_whole in waiting if not is_whole))
    for committable in waiting:
        staged, target, _, _ = committable
        with suppress(FileNotFoundError):  # a rival may have published it meanwhile
            if isinstance(storage, ObjectStorage):
                storage.complete_upload(target, staged)
            else:
                _rename(storage, committable)
            continue
        if not _is_published(committable):
            source = "its upload" if isinstance(storage, ObjectStorage) else staged
            raise RestoreError(
                f"output is missing: neither {target} nor {source} is there. {_way_on(target)}"
            )


def _rename(storage: Storage, committable: Committable) -> None:
    staged, target, length, is_whole = committable
    if (entry := storage.stat(staged)) and entry.size < length:
        raise RestoreError(
            f"{staged} should hold {length:,} bytes of output, but has {entry.size:,}. "
            f"{_way_on(target)}"
        )
    if not is_whole:
        # A copy, since the writer of a savepoint or an old owner may still have it open.
        with storage.open(staged) as file:
            staged = f"{staged}.{os.urandom(4).hex()}"
            storage.write_durably(staged, file, length)
    storage.rename(staged, target)


def _is_published(committable: Committable) -> bool:
    _, target, length, _ = committable
    entry = storage_for(target).stat(target)
    return entry is not None and (entry.size >= length or entry.size == 0)


def _way_on(target: str) -> str:
    return (
        "Put the file back. If it was published and has been moved away, or to go on without its "
        f"records, create an empty file named {target}"
    )


def clear_earlier_attempts(folder: str, depth: int, context: SinkContext) -> None:
    """Remove what they left unpublished, down to `depth` levels of buckets."""
    ours = re.compile(rf"-{context.get_run_id()}-(\d+)-(\d+)-")

    def is_left_over(name: str) -> bool:
        match = ours.search(name)
        return match is not None and (int(match[1]), int(match[2])) < context.get_attempt()

    storage = storage_for(folder)
    if isinstance(storage, ObjectStorage):
        delete_abandoned(context)
        try:
            storage.abort_uploads(folder, is_left_over)
        except PermissionError as error:  # they cannot be seen, and only take up room
            log.warning("unfinished uploads are left behind: %s", error)
        return
    for parent, name in _files(storage, folder, depth):
        if name.startswith(".") and _STAGED_SUFFIX in name and is_left_over(name):
            storage.delete(f"{parent}/{name}")


def _files(storage: Storage, folder: str, depth: int) -> Iterator[tuple[str, str]]:
    for entry in storage.list(folder):
        if not entry.is_folder:
            yield folder, entry.name
        elif depth:
            yield from _files(storage, f"{folder}/{entry.name}", depth - 1)
