"""The files that incremental checkpoints share, and when each is deleted.

A file's name says for which checkpoint it was uploaded. Once that one or a later one is complete,
the newest checkpoint names the file if its database still has it, and else no checkpoint ever will
again. So it goes when no retained checkpoint names it. Newer uploads are left alone.
"""

import re
from collections.abc import Iterable

from headrace._engine.checkpoint.metadata import SHARED_FOLDER, SHARED_PREFIX, Metadata
from headrace._engine.checkpoint.reading import read_metadata
from headrace._engine.checkpoint.sealed import DamagedFileError
from headrace._engine.storage.base import Storage

_UPLOADER = re.compile(r"(?P<id>\d+)-(?P<owner>\d+)-\d+-")


def shared_name(checkpoint_folder: str, name: str) -> str:
    uploader = checkpoint_folder.rpartition("/chk-")[2]
    return f"{SHARED_PREFIX}{uploader}-{name}"


def _shared_in(metadata: Metadata) -> set[str]:
    shared = (name for name in metadata.files if name.startswith(SHARED_PREFIX))
    return {name.removeprefix(SHARED_PREFIX) for name in shared}


class SharedFiles:
    def __init__(self, storage: Storage, job_folder: str) -> None:
        self._storage = storage
        self._folder = f"{job_folder}/{SHARED_FOLDER}"
        self._names: dict[str, set[str]] = {}

    def note(self, checkpoint_folder: str, metadata: Metadata) -> None:
        """Spares `sweep` the reading of this checkpoint."""
        if names := _shared_in(metadata):
            self._names[checkpoint_folder] = names

    def sweep(self, kept: Iterable[str], owner: int, last_checkpoint_id: float) -> None:
        """`kept` are the folders of the checkpoints that may still be used."""
        kept = set(kept)
        for folder in kept - self._names.keys():
            try:
                self._names[folder] = _shared_in(read_metadata(folder))
            except DamagedFileError:
                if self._storage.stat(folder):
                    return  # it may yet be mended, and could name anything
        self._names = {folder: names for folder, names in self._names.items() if folder in kept}
        named = set().union(*self._names.values())
        for entry in self._storage.list(self._folder):
            match = _UPLOADER.match(entry.name)
            is_settled = match and (int(match["owner"]), int(match["id"])) <= (
                owner,
                last_checkpoint_id,
            )
            if is_settled and entry.name not in named:
                self._storage.delete(f"{self._folder}/{entry.name}")
