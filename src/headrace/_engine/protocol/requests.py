"""What can be asked of a running job, and how it can end."""

from concurrent.futures import Future
from dataclasses import dataclass, field
from enum import Enum

from headrace._engine.core.errors import CheckpointError, HeadraceError


@dataclass
class SavepointRequest:
    """`result` gets the savepoint's path, for a stop once the job has ended."""

    directory: str | None
    stop: bool = False
    drain: bool = False
    result: Future[str] = field(default_factory=Future)


@dataclass
class Rescale:
    """`result` comes once the job runs at that default parallelism, or has to wait for room."""

    parallelism: int
    result: Future[None] = field(default_factory=Future)


def refuse(request: object, reason: str) -> None:
    """Tell whoever waits for this request's result, if it has one."""
    if isinstance(request, SavepointRequest):
        request.result.set_exception(CheckpointError(f"no savepoint was taken: {reason}"))
    elif result := getattr(request, "result", None):
        result.set_exception(HeadraceError(reason))


@dataclass(frozen=True)
class Interrupt:
    """A signal: take a last checkpoint and leave. A second one does not wait for it."""


@dataclass(frozen=True)
class Abandon:
    """The script is going away. Leave at once, and keep the checkpoints."""


@dataclass(frozen=True)
class Cancel:
    quietly: bool = False


class Ending(Enum):
    FINISHED = "finished"
    STOPPED = "stopped"
    INTERRUPTED = "interrupted"
    CANCELLED = "cancelled"
    FAILED = "failed"


@dataclass(frozen=True)
class Outcome:
    ending: Ending
    error: Exception | None = None
