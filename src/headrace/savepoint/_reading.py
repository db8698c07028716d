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
    """Reads the savepoint or checkpoint in a folder, without running a job.

    Given a job's folder, it reads the newest checkpoint there. Its methods take an operator by its
    uid, its id or its name.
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
        """This is the folder. It is None for a harness's snapshot, which is in memory."""
        return self._checkpoint.folder

    @property
    def job_name(self) -> str:
        """This is the name of the job that wrote the savepoint."""
        return self._checkpoint.metadata.job_name

    @property
    def checkpoint_id(self) -> int:
        """This is the savepoint's number among the job's checkpoints."""
        return self._checkpoint.metadata.checkpoint_id

    @property
    def timestamp(self) -> int:
        """This is when the savepoint was started, in milliseconds since 1970."""
        return self._checkpoint.metadata.timestamp

    @property
    def size(self) -> int:
        """This is the size of its state files in bytes, including those shared with others."""
        return sum(file.size for file in self._checkpoint.metadata.files.values())

    def operators(self) -> list[OperatorInfo]:
        """Return a description of each operator in the savepoint."""
        return entries.describe_operators(self._checkpoint)

    def states(self, operator: str) -> list[StateInfo]:
        """Count and measure an operator's states, which reads them all."""
        return entries.measure_states(self._checkpoint, operator)

    def lookup(self, operator: str, key: Any) -> list[Entry]:
        """Return the entries of one key: its state, its windows and its timers."""
        return entries.look_up(self._checkpoint, operator, key, self._serializer)

    def entries(self, operator: str | None = None, state: str | None = None) -> Iterator[Entry]:
        """Iterate over the saved entries of all operators, of one operator, or of one state."""
        return entries.read_entries(self._checkpoint, operator, state, self._serializer)

    def export(self, path: Path, operator: str | None = None, state: str | None = None) -> int:
        """Write the entries to a new `.jsonl` or `.parquet` file, and return their number."""
        target = absolute(require_path("export", path))
        return exporting.export(self.entries(operator, state), target)

    def verify(self) -> list[str]:
        """Check every file against its checksum, and return a sentence for each that fails."""
        return finding.problems_of(self._checkpoint)

    def __repr__(self) -> str:
        return f"<Savepoint: {self._checkpoint} of {self.job_name!r}>"


@public("headrace.savepoint")
def list_savepoints(path: Path, configuration: Configuration | None = None) -> list[Savepoint]:
    """Return the complete checkpoints and savepoints in a folder or below it, oldest first."""
    folder = located("list_savepoints", path, configuration)
    return [Savepoint._of(each) for each in finding.find_checkpoints(folder)]
