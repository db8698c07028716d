"""What a checkpoint's `_metadata` file says. docs/checkpoint-format.md describes each field."""

from dataclasses import asdict, dataclass, field, replace
from typing import Any, NamedTuple

from headrace._engine.checkpoint.format_3.metadata import migrate
from headrace._engine.checkpoint.sealed import FORMAT_VERSION, seal, unseal_with_format
from headrace._engine.state.class_layouts import ClassLayouts
from headrace._engine.state.declarations import Declaration, StateType, namespace_of
from headrace._engine.state.key_fields import KeyFields
from headrace._engine.state.outlines import ANY, Outline

METADATA_FILE = "_metadata"
SHARED_FOLDER = "shared"
SHARED_PREFIX = f"../{SHARED_FOLDER}/"
UNKNOWN = "unknown"
"""The kind of an operator state that was saved without a declaration."""
_NOT_STORED = "declared", "expected"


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


class Expected(NamedTuple):
    """What the saved keys and running results look like, until a record has confirmed the job."""

    key: Outline = ANY
    value: Outline = ANY
    key_fields: KeyFields = ()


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
    increments: list[tuple[str, Block]] = field(default_factory=list)
    """The shared files of the heap's typed tables, oldest first, each with its index."""
    format: int = FORMAT_VERSION
    """That of the job which wrote its state. A savepoint that is rewritten keeps it."""
    declared: dict[str, Declaration] = field(default_factory=dict)
    expected: Expected | None = None
    """A worker reports these two, and the checkpoint stores them once for the operator."""


@dataclass
class Profile:
    """What a job says of an operator, by which a later version of the job recognises it."""

    traits: list[str] = field(default_factory=list)
    """Words of the form `KIND:VALUE`, such as its name and digests of its code."""
    inputs: list[list[str]] | None = None
    """For each input, the ids of the nearest stateful operators upstream. None if not known."""
    code: str = ""
    """A digest of the job's code and values, in the operator and upstream of it."""
    feed: str = ""
    """The same, of its key selectors and of all that is upstream."""
    place: str = ""
    """The file and line that made it, for messages."""
    migrations: list[str] = field(default_factory=list)
    """Those that the job has for its states. They have run, and do not run again."""
    logic: str = ""
    """A digest of the operator's own code and key selectors, without the values that they use."""
    sides: list[list[str]] = field(default_factory=list)
    """For a join, the traits of what feeds its left side, and of what feeds its right one."""


@dataclass
class OperatorState:
    name: str
    kind: str
    key_groups: int
    location: str | None
    subtasks: list[SubtaskState]
    states: dict[str, Declaration] = field(default_factory=dict)
    """The declaration of each state that is not empty, keyed or not."""
    profile: Profile = field(default_factory=Profile)
    first_id: str | None = None
    """The id that it had at first, if a change to the job has given it another."""
    expected: Expected | None = None

    def __post_init__(self) -> None:
        self.gather_declarations()

    def gather_declarations(self) -> None:
        """Make `states` agree with what the subtasks hold."""
        known = self.states | {n: d for part in self.subtasks for n, d in part.declared.items()}
        self.states = {}
        for part in self.subtasks:
            self.states |= {n: known.get(n) or Declaration(UNKNOWN) for n in part.operator_states}
            for name, layout in part.keyed_states.items():
                whole = known.get(name, layout)
                self.states[name] = replace(
                    whole,
                    scoped=layout.scoped,
                    namespace=namespace_of(name, layout),
                    key_type=whole.key_type or StateType(),
                )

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
    script: str = ""
    """A digest of the job's script, if it has one."""
    dropped: list[str] = field(default_factory=list)
    """What the job was told to drop at its start. The same words do not drop anything twice."""
    format: int = FORMAT_VERSION
    """The one that it was read from."""

    def encode(self) -> bytes:
        operators = {key: _encoded(each) for key, each in self.operators.items()}
        return seal({**vars(self), "operators": operators})

    @staticmethod
    def decode(data: bytes, path: str) -> "Metadata":
        content, version = unseal_with_format(data, path)
        if version == 3:
            migrate(content)
        content["files"] = {name: FileSummary(*each) for name, each in content["files"].items()}
        content["operators"] = {key: _operator(each) for key, each in content["operators"].items()}
        return Metadata(**content, format=version)


def _encoded(operator: OperatorState) -> dict[str, Any]:
    subtasks = [
        {name: each for name, each in vars(part).items() if name not in _NOT_STORED}
        | {
            "keyed_states": {
                n: (d.kind, d.scoped, d.expiring) for n, d in part.keyed_states.items()
            }
        }
        for part in operator.subtasks
    ]
    states = {name: asdict(each) for name, each in operator.states.items()}
    profile = asdict(operator.profile)
    return {**vars(operator), "subtasks": subtasks, "states": states, "profile": profile}


def _operator(content: dict[str, Any]) -> OperatorState:
    content["subtasks"] = [_subtask(each) for each in content["subtasks"]]
    content["states"] = {name: _declaration(each) for name, each in content["states"].items()}
    content["profile"] = Profile(**content["profile"])
    content["expected"] = content["expected"] and Expected(*content["expected"])
    return OperatorState(**content)


def _declaration(content: dict[str, Any]) -> Declaration:
    for name in ("key_type", "value_type"):
        content[name] = content[name] and StateType(*content[name])
    return Declaration(**content)


def _subtask(content: dict[str, Any]) -> SubtaskState:
    state = SubtaskState(**content)
    state.keyed_states = {
        name: Declaration(*each) for name, each in content["keyed_states"].items()
    }
    state.index = state.index and Block(*state.index)
    state.increments = [(name, Block(*index)) for name, index in state.increments]
    return state
