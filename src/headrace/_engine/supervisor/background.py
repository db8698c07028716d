"""Keeps slow I/O off the supervisor's thread, which must stay free for checkpoints and signals.

Work runs in lanes: in order within a lane, and beside the work of other lanes. Its outcome comes
back to the supervisor as an event, so that only the supervisor's thread ever decides anything.
Entries of the ownership log are small, and they order all else, so they are not written here.
"""

from collections.abc import Callable
from concurrent.futures import Future
from dataclasses import dataclass
from enum import Enum
from typing import Any, Protocol, TypeVar

T = TypeVar("T")


class Lane(Enum):
    INPUT = "input"
    """Listing and fingerprinting the input, and reading the saved splits."""
    CHECKPOINTS = "checkpoints"
    """Writing the snapshots that workers have sent to the supervisor."""
    SAVEPOINTS = "savepoints"
    DELETIONS = "deletions"


@dataclass(frozen=True)
class WorkDone:
    """The event by which an outcome reaches the supervisor."""

    then: Callable[[Future[Any]], object]
    outcome: Future[Any]


class Lanes(Protocol):
    """What the supervisor's host provides: threads, or their likeness in a simulation."""

    def submit(self, lane: Lane, work: Callable[[], WorkDone]) -> None:
        """Run the work behind all earlier work of its lane, and hand its event to `handle`."""

    def wait_for(self, lane: Lane) -> None:
        """Return once all work that the lane has been given is done."""


def in_background(
    lanes: Lanes,
    lane: Lane,
    work: Callable[[], T],
    then: Callable[[Future[T]], object] = Future.result,
) -> None:
    """Run `work` in a lane, and later give `then` its result or its exception."""

    def run() -> WorkDone:
        outcome = Future[T]()
        try:
            outcome.set_result(work())
        except Exception as error:
            outcome.set_exception(error)
        return WorkDone(then, outcome)

    lanes.submit(lane, run)
