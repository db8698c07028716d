"""What a worker tells of itself when it is asked. Totals are those of the attempt."""

from dataclasses import dataclass, field
from typing import Any

from headrace._engine.protocol.messages import TaskId


@dataclass(frozen=True)
class StatisticsRequest:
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
    subject: StatisticsRequest | LookUp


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
class AssignerStatistics:
    """Of an assigner that makes watermarks. `splits` has the slowest ones, the idle ones last."""

    splits: list[InputTime]
    is_per_split: bool
    highest: int
    has_idle_timeout: bool
    alignment_drift_ms: int | None


@dataclass(frozen=True)
class ReaderStatistics:
    """Of a source. `splits` names the first few of the splits that it has yet to finish."""

    splits: list[str]
    split_count: int


@dataclass(frozen=True)
class KeySample:
    size: int
    distinct: int
    commonest: list[tuple[str, int]]


@dataclass
class OperatorStatistics:
    """The counts are None in a job that is not counted.

    `watermark` is the one that it has passed on, and `still_seconds` the time since that last
    rose. Only a source or an assigner tells whether it `is_idle`.
    """

    records_in: int | None
    records_out: int | None
    watermark: int
    still_seconds: float
    is_idle: bool
    uses_event_time: bool
    tier: str
    counters: dict[str, int]
    sampled_seconds: float
    keys: KeySample | None
    assigner: AssignerStatistics | None
    reader: ReaderStatistics | None
    metrics: dict[str, float]


@dataclass
class TaskStatistics:
    """`seconds` is the task's age, and `silent_seconds` the time since its last record.

    `progress` has the splits read, in parts too, and all splits.
    """

    task: TaskId
    seconds: float
    silent_seconds: float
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
