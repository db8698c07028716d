"""A savepoint or a checkpoint, opened for reading."""

import os
from collections.abc import Iterator
from typing import Any

from headrace._engine.checkpoint.reading import Checkpoint
from headrace._engine.core.arguments import require_path
from headrace._engine.core.configuration import Configuration
from headrace._engine.core.naming import public
from headrace._engine.core.settings import Settings
from headrace._engine.inspection import entries, exporting, finding
from headrace._engine.inspection.entries import Entry, OperatorInfo, StateInfo
from headrace._engine.state.serializer import Serializer
from headrace._engine.storage import keys
from headrace._engine.storage.uris import absolute

Path = str | os.PathLike[str]


def located(call: str, path: Path, configuration: Configuration | None = None) -> str:
    """Its one spelling, with its storage ready. Without keys of its own, it shares the last."""
    folder = absolute(require_path(call, path))
    if not os.path.isabs(folder) and (storage_keys := Settings.load(configuration).storage_keys):
        from headrace._engine.client.launch import LIVE_JOBS

        keys.configure(storage_keys, others_are_running=bool(LIVE_JOBS))
    return folder


@public("headrace.savepoint")
class Savepoint:
    """The savepoint or checkpoint in a folder. For a job's folder, its newest checkpoint.

    An operator is named by its uid, its id or its name.
    """

    def __init__(self, path: Path, configuration: Configuration | None = None) -> None:
        self._checkpoint = finding.open_checkpoint(located("Savepoint", path, configuration))
        self._serializer = Serializer()

    @staticmethod
    def _of(checkpoint: Checkpoint, serializer: Serializer | None = None) -> "Savepoint":
        savepoint = Savepoint.__new__(Savepoint)
        savepoint._checkpoint, savepoint._serializer = checkpoint, serializer or Serializer()
        return savepoint

    @property
    def path(self) -> str | None:
        """None for a harness's snapshot, which is in memory."""
        return self._checkpoint.folder

    @property
    def job_name(self) -> str:
        return self._checkpoint.metadata.job_name

    @property
    def checkpoint_id(self) -> int:
        return self._checkpoint.metadata.checkpoint_id

    @property
    def timestamp(self) -> int:
        """When it began, in milliseconds since 1970."""
        return self._checkpoint.metadata.timestamp

    @property
    def size(self) -> int:
        """The bytes of its state files, with those that it shares with other checkpoints."""
        return sum(file.size for file in self._checkpoint.metadata.files.values())

    def operators(self) -> list[OperatorInfo]:
        return entries.describe_operators(self._checkpoint)

    def states(self, operator: str) -> list[StateInfo]:
        """Count and measure an operator's states, which reads them all."""
        return entries.measure_states(self._checkpoint, operator)

    def lookup(self, operator: str, key: Any) -> list[Entry]:
        """One key's state, windows and timers."""
        return entries.look_up(self._checkpoint, operator, key, self._serializer)

    def entries(self, operator: str | None = None, state: str | None = None) -> Iterator[Entry]:
        return entries.read_entries(self._checkpoint, operator, state, self._serializer)

    def export(self, path: Path, operator: str | None = None, state: str | None = None) -> int:
        """Write the entries to a new `.jsonl` or `.parquet` file, and say how many there were."""
        target = absolute(require_path("export", path))
        return exporting.export(self.entries(operator, state), target)

    def verify(self) -> list[str]:
        """Check every file against its checksum. Returns a sentence for each that fails."""
        return finding.problems_of(self._checkpoint)

    def __repr__(self) -> str:
        return f"<Savepoint: {self._checkpoint} of {self.job_name!r}>"


@public("headrace.savepoint")
def list_savepoints(path: Path, configuration: Configuration | None = None) -> list[Savepoint]:
    """The complete checkpoints and savepoints in a folder or below it, oldest first."""
    folder = located("list_savepoints", path, configuration)
    return [Savepoint._of(each) for each in finding.find_checkpoints(folder)]
