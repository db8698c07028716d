"""When checkpoints start, complete and fail: events in, decisions out, with no I/O and no clock.

Times are seconds on a monotonic clock. One scheduler serves one attempt.
"""

import math
from dataclasses import dataclass, field
from typing import Any

from headrace._engine.core.elements import Purpose


@dataclass(frozen=True)
class Schedule:
    interval: float = math.inf
    timeout: float = 600
    min_pause: float = 0
    max_concurrent: int = 1
    tolerable_failures: int = 0


@dataclass
class Pending:
    checkpoint_id: int
    purpose: Purpose
    started: float
    waiting_for: set[Any]
    parts: list[Any] = field(default_factory=list)


@dataclass(frozen=True)
class Aborted:
    """`reason` is None if the checkpoint merely gave way to a newer one."""

    pending: Pending
    reason: str | None = None
    fails_job: bool = False


class CheckpointScheduler:
    def __init__(self, schedule: Schedule, tasks: set[Any], next_id: int, now: float) -> None:
        self.next_id = next_id
        self.pending: dict[int, Pending] = {}
        self._schedule = schedule
        self._tasks = tasks
        self._next_periodic = now + schedule.interval
        self._pause_ends = -math.inf
        self._failures_in_a_row = 0
        self._over = False

    @property
    def is_ending(self) -> bool:
        """Whether the job's last checkpoint is under way or complete."""
        return self._over or any(each.purpose.is_last for each in self.pending.values())

    def periodic_due(self) -> float:
        """When the next periodic checkpoint may start, unless something happens first."""
        running = len(self.pending)
        # A pause between checkpoints leaves no room for them to overlap.
        limit = 1 if self._schedule.min_pause else self._schedule.max_concurrent
        if self.is_ending or running >= limit:
            return math.inf
        return max(self._next_periodic, self._pause_ends)

    def next_timeout(self) -> float:
        oldest = min((each.started for each in self.pending.values()), default=math.inf)
        return oldest + self._schedule.timeout

    def start(self, purpose: Purpose, now: float) -> tuple[Pending, list[Aborted]]:
        """The last checkpoint does not queue behind periodic ones: it replaces them."""
        replaced = self._subsume(self.next_id) if purpose.is_last else []
        pending = Pending(self.next_id, purpose, now, set(self._tasks))
        self.pending[self.next_id] = pending
        self.next_id += 1
        if purpose is Purpose.PERIODIC:
            self._next_periodic = now + self._schedule.interval
        return pending, replaced

    def acknowledge(self, checkpoint_id: int, task: Any, part: Any) -> Pending | None:
        """Returns the checkpoint once it has every part. Store it, then `complete` or `fail` it."""
        pending = self.pending.get(checkpoint_id)
        if pending is None or task not in pending.waiting_for:
            return None
        pending.waiting_for.remove(task)
        pending.parts.append(part)
        return None if pending.waiting_for else pending

    def complete(self, checkpoint_id: int, now: float) -> list[Aborted]:
        purpose = self.pending.pop(checkpoint_id).purpose
        if purpose is Purpose.SAVEPOINT:
            return []
        self._over = purpose.is_last
        self._failures_in_a_row = 0
        self._pause_ends = now + self._schedule.min_pause
        return self._subsume(checkpoint_id)

    def fail(self, checkpoint_id: int, reason: str | None, now: float) -> list[Aborted]:
        pending = self.pending.pop(checkpoint_id, None)
        if pending is None:
            return []
        # A savepoint or a stop that fails is its caller's problem, not the job's.
        counts = reason is not None and pending.purpose in (Purpose.PERIODIC, Purpose.FINISH)
        if counts:
            self._failures_in_a_row += 1
            self._pause_ends = now + self._schedule.min_pause
        too_many = counts and self._failures_in_a_row > self._schedule.tolerable_failures
        return [Aborted(pending, reason, too_many)]

    def overdue(self, now: float) -> list[Pending]:
        timeout = self._schedule.timeout
        return [each for each in self.pending.values() if now >= each.started + timeout]

    def _subsume(self, checkpoint_id: int) -> list[Aborted]:
        older = [
            each.checkpoint_id
            for each in self.pending.values()
            if each.checkpoint_id < checkpoint_id and each.purpose is Purpose.PERIODIC
        ]
        return [Aborted(self.pending.pop(each)) for each in older]
