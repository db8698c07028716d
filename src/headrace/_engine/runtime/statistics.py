"""What a worker tells of itself when it is asked. Totals are those of the attempt."""

from dataclasses import dataclass, field
from typing import Any

from headrace._engine.runtime.messages import TaskId


@dataclass(frozen=True)
class Survey:
    """Asks for a list of `TaskStatistics`. With `samples`, sampling starts or goes on."""

    samples: bool


@dataclass(frozen=True)
class LookUp:
    """Asks for the `KeyState` of a key that the worker owns."""

    operator_id: str
    key: Any


@dataclass(frozen=True)
class Question:
    number: int
    subject: Survey | LookUp


@dataclass(frozen=True)
class Reply:
    """`number` is None for the statistics that a worker sends unasked at its end."""

    number: int | None
    worker: int
    content: Any


@dataclass(frozen=True)
class InputTime:
    """Event time in a split, or in a channel from another subtask."""

    name: str
    watermark: int
    is_idle: bool


@dataclass(frozen=True)
class Clockwork:
    """An assigner's event time. `splits` has the slowest ones, those that are idle last."""

    splits: list[InputTime]
    highest: int
    still_seconds: float
    has_idle_timeout: bool


@dataclass(frozen=True)
class KeySample:
    size: int
    distinct: int
    commonest: list[tuple[str, int]]


@dataclass
class OperatorStatistics:
    """The counts are None in a job that is not counted."""

    records_in: int | None
    records_out: int | None
    watermark: int
    tier: str
    counters: dict[str, int]
    sampled_seconds: float
    keys: KeySample | None
    clockwork: Clockwork | None
    metrics: dict[str, float]


@dataclass
class TaskStatistics:
    """`seconds` is the task's age. `progress` has the splits read, in parts too, and all splits."""

    task: TaskId
    seconds: float
    records: int
    busy_seconds: float
    blocked_seconds: float
    sampled_seconds: float
    operators: dict[str, OperatorStatistics]
    inputs: list[InputTime]
    progress: tuple[float, int] | None


@dataclass(frozen=True)
class StateEntry:
    """A value, or with a `time` a timer."""

    state: str
    kind: str
    window: str | None
    value: str | None
    time: int | None


@dataclass
class KeyState:
    """`unsearched` names the states that were too large to be searched to their end."""

    entries: list[StateEntry] = field(default_factory=list)
    unsearched: list[str] = field(default_factory=list)
