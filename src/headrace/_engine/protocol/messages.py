"""What the supervisor and its workers say to each other, and what they need of their hosts.

Neither does I/O of its own beyond storage, nor starts a thread. So the same two classes run in one
process, in many, and in a simulation.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Protocol

from headrace._engine.checkpoint.reading import Checkpoint
from headrace._engine.checkpoint.writing import TaskPart
from headrace._engine.core.clock import Clock
from headrace._engine.core.places import NO_ORIGIN
from headrace._engine.operators.context import Attempt
from headrace._engine.plan.job_plan import JobPlan

TaskId = tuple[int, int]
"""The chain's number and the subtask."""


@dataclass
class Deployment:
    """All that one worker needs for one attempt. `restored` names who takes state."""

    plan: JobPlan
    worker: int
    attempt: Attempt
    checkpoint: Checkpoint | None
    restored: frozenset[str]
    splits: dict[str, bytes]


# To workers. A Barrier is a message too: it tells the sources to start a checkpoint.


@dataclass(frozen=True)
class Commit:
    """The checkpoint is complete, so sinks publish what it holds. Workers answer Committed."""

    checkpoint_id: int
    is_last: bool


@dataclass(frozen=True)
class Complete:
    """All sinks have committed. After the last one, workers dispose of operators and say Done."""

    checkpoint_id: int
    is_last: bool


@dataclass(frozen=True)
class Abort:
    checkpoint_id: int


@dataclass(frozen=True)
class NewSplits:
    """Every worker hears of each listing, also if it gets no split."""

    listing: int
    splits: dict[str, bytes]


@dataclass(frozen=True)
class LastPhase:
    """This source's last phase has been listed."""

    source_id: str


@dataclass(frozen=True)
class Follow:
    """The watermark for subtasks of this source that wait for its next phase."""

    source_id: str
    watermark: int


@dataclass(frozen=True)
class Drain:
    """End the input here."""


@dataclass(frozen=True)
class Shutdown:
    pass


# From workers


@dataclass(frozen=True)
class Ready:
    """Every operator of the worker is open."""

    worker: int


@dataclass(frozen=True)
class RanOut:
    """A subtask of a source with phases has read all its splits."""

    source_id: str
    subtask: int


@dataclass(frozen=True)
class Reached:
    """The watermark of a subtask whose source has a phase to come."""

    source_id: str
    subtask: int
    watermark: int


@dataclass(frozen=True)
class Ended:
    """Every operator of the task has closed."""

    task: TaskId


@dataclass(frozen=True)
class TaskCaughtUp:
    """In a catch-up run, the task has handled its last record and passed the results on."""

    task: TaskId


@dataclass(frozen=True)
class Acknowledge:
    checkpoint_id: int
    task: TaskId
    part: TaskPart
    alignment_ms: int = 0


@dataclass(frozen=True)
class Decline:
    """Without a `reason`, the checkpoint only gave way to a newer one."""

    checkpoint_id: int
    reason: str | None


class Oversized(Decline):
    """The snapshot is past a limit, as it will be again after a restart."""


@dataclass(frozen=True)
class Committed:
    commit: Commit
    worker: int


@dataclass(frozen=True)
class Done:
    worker: int


@dataclass(frozen=True)
class Failure:
    """`summary` is one line. Failures with one `culprit` and `signature` are the same failure."""

    summary: str
    details: str = ""
    culprit: str = ""
    signature: str | None = None
    can_restart: bool = True
    line: str = ""
    origin: int = NO_ORIGIN
    """Of the record that failed: see `core.places`."""

    @property
    def brief(self) -> str:
        return f"{self.summary} (at {self.line})" if self.line else self.summary


@dataclass(frozen=True)
class Stuck:
    """A call that has not returned."""

    seconds: float
    description: str
    is_in_operator: bool = True


class Host(Protocol):
    """Where a worker runs. All but `send` may be called from any thread."""

    clock: Clock

    def report(self, message: Any) -> None:
        """Tell the supervisor."""

    def send(self, worker: int, frame: Any) -> None:
        """Hand a frame to another worker's `receive`, in order and without blocking."""

    def in_background(self, work: Callable[[], None]) -> None:
        """Run I/O off the worker's thread, in order."""

    def wake(self) -> None:
        """Have the worker take a step soon."""


class Executor(Protocol):
    """Where the supervisor runs an attempt. Reports come back with the attempt's number."""

    def start(self, deployments: list[Deployment]) -> None: ...

    def send(self, worker: int, message: Any) -> None: ...

    def stuck(self) -> list[Stuck]: ...

    def stop(self, grace_seconds: float) -> None:
        """Shut the workers down, by force after the grace. Does nothing if none run."""


class Capacity(Protocol):
    """Room for workers on a cluster. The supervisor asks again until the answer is a good one."""

    shortage: str | None
    """What is being waited for."""

    def reserve(self, most: int, least: int) -> int | None:
        """For the next attempt: how many workers can start now."""

    def has_room_for(self, more: int) -> bool:
        """Beside the workers that run."""
