"""What a job's runs have read and where they published it, kept in the job's folder.

One numbered file holds all records. It is apart from the ownership log, which is written again at
each checkpoint and so must stay small.
"""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import asdict, dataclass, field
from typing import Any

from headrace._engine.checkpoint.ownership import numbered_path, numbers_in
from headrace._engine.checkpoint.sealed import DamagedFileError, seal, unseal
from headrace._engine.storage.uris import storage_for

MAX_RUNS = 1000
MAX_PARTS = 100_000
"""Older runs are forgotten beyond these. The newest finished one never is."""

Fingerprints = dict[str, list[list[Any]]]
"""Those of a source's parts, by their key."""


@dataclass
class OutputRecord:
    place: str
    run_id: str
    """The sink's own id for the run."""
    sources: list[str]
    is_empty: bool


@dataclass
class RunRecord:
    run_id: str
    origin: str | None
    """The savepoint that the run started from, with the time at which that was taken."""
    inputs: dict[str, Fingerprints | None]
    """By source. None if the source cannot say what it reads."""
    finished_at: int | None = None
    outputs: list[OutputRecord] = field(default_factory=list)
    other_sinks: list[str] = field(default_factory=list)
    """The ids of the sinks that do not say where they publish."""
    script: list[str] | None = None
    """The `ScriptIdentity` of an unnamed job."""
    code: str = ""
    """The digest of the code with which the run finished, if it is known."""


class RunRecords:
    def __init__(self, job_folder: str) -> None:
        self._storage = storage_for(job_folder)
        self._folder = f"{job_folder}/runs"

    def read(self) -> list[RunRecord]:
        """Oldest first. Raises DamagedFileError if the file is."""
        while numbers := self._numbers():
            with suppress(FileNotFoundError):  # a rival has replaced it meanwhile
                return self._load(numbers[-1])
        return []

    def update(self, change: Callable[[list[RunRecord]], list[RunRecord]]) -> None:
        """Replace the records. Damaged ones count as none."""
        while True:
            numbers, runs = self._numbers(), []
            with suppress(DamagedFileError):
                runs = self.read()
            data = seal({"runs": [_as_dict(run) for run in _newest(change(runs))]})
            if self._storage.publish_if_absent(self._path(max(numbers, default=0) + 1), data):
                break
        with suppress(OSError):  # the next update tries again
            for number in numbers:
                self._storage.delete(self._path(number))

    def _load(self, number: int) -> list[RunRecord]:
        path = self._path(number)
        return [
            RunRecord(**run | {"outputs": [OutputRecord(**each) for each in run["outputs"]]})
            for run in unseal(self._storage.read_bytes(path), path)["runs"]
        ]

    def _numbers(self) -> list[int]:
        return numbers_in(self._storage, self._folder)

    def _path(self, number: int) -> str:
        return numbered_path(self._folder, number)


def _as_dict(run: RunRecord) -> dict[str, Any]:
    """`asdict` would copy every fingerprint."""
    return vars(run) | {"outputs": [*map(asdict, run.outputs)]}


def _newest(runs: list[RunRecord]) -> list[RunRecord]:
    kept: list[RunRecord] = []
    parts = 0
    for run in reversed(runs[-MAX_RUNS:]):
        parts += sum(len(each or ()) for each in run.inputs.values())
        if parts > MAX_PARTS and any(each.finished_at is not None for each in kept):
            break
        kept.append(run)
    return kept[::-1]
