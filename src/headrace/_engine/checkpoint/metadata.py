"""What a checkpoint's `_metadata` file says. docs/checkpoint-format.md describes each field."""

from dataclasses import asdict, dataclass, field
from typing import Any, NamedTuple

from headrace._engine.checkpoint.sealed import seal, unseal
from headrace._engine.state.class_layouts import ClassLayouts
from headrace._engine.state.tables import Declaration

METADATA_FILE = "_metadata"
SHARED_FOLDER = "shared"
SHARED_PREFIX = f"../{SHARED_FOLDER}/"


def path_of(folder: str, name: str) -> str:
    """Of a file that the checkpoint in `folder` names. Not every file system knows `..`."""
    if name.startswith(SHARED_PREFIX):
        return folder.rpartition("/")[0] + name.removeprefix("..")
    return f"{folder}/{name}"


class Block(NamedTuple):
    """A stretch of a state file."""

    offset: int
    length: int
    crc32: int


class FileSummary(NamedTuple):
    size: int
    crc32: int


@dataclass
class SubtaskState:
    watermark: int
    closed: bool
    counters: dict[str, int]
    keyed_states: dict[str, Declaration]
    operator_states: list[str]
    file: str | None = None
    index: Block | None = None
    classes: ClassLayouts = field(default_factory=dict)
    database: dict[str, str] = field(default_factory=dict)
    """RocksDB's own name for each of its files, and the name that the checkpoint has for it."""


@dataclass
class OperatorState:
    name: str
    kind: str
    key_groups: int
    location: str | None
    subtasks: list[SubtaskState]

    @property
    def state_names(self) -> list[str]:
        names = (n for part in self.subtasks for n in (*part.keyed_states, *part.operator_states))
        return sorted(set(names))


@dataclass
class Metadata:
    checkpoint_id: int
    job_name: str
    timestamp: int
    drained: bool
    files: dict[str, FileSummary]
    operators: dict[str, OperatorState]

    def encode(self) -> bytes:
        return seal(asdict(self))

    @staticmethod
    def decode(data: bytes, path: str) -> "Metadata":
        content = unseal(data, path)
        content["files"] = {name: FileSummary(*each) for name, each in content["files"].items()}
        content["operators"] = {
            operator_id: OperatorState(**{**each, "subtasks": [*map(_subtask, each["subtasks"])]})
            for operator_id, each in content["operators"].items()
        }
        return Metadata(**content)


def _subtask(content: dict[str, Any]) -> SubtaskState:
    state = SubtaskState(**content)
    state.keyed_states = {name: Declaration(*each) for name, each in state.keyed_states.items()}
    state.index = state.index and Block(*state.index)
    return state
