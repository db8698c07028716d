"""The recent checkpoints and failures of a job, across its attempts."""

from collections import Counter, deque
from dataclasses import dataclass, field, replace

from headrace._engine.core.clock import Clock
from headrace._engine.protocol.messages import Acknowledge, Failure, TaskId

IN_PROGRESS, COMPLETED, FAILED = "IN_PROGRESS", "COMPLETED", "FAILED"

_KEPT = 30
_OVERTAKEN = "a newer checkpoint overtook it"


@dataclass(frozen=True)
class Share:
    """One subtask's part in a checkpoint. `duration_ms` runs from the checkpoint's start."""

    duration_ms: int
    alignment_ms: int
    size: int


@dataclass
class CheckpointRecord:
    checkpoint_id: int
    is_savepoint: bool
    started_ms: int
    status: str = IN_PROGRESS
    ended_ms: int | None = None
    path: str | None = None
    reason: str | None = None
    shares: dict[TaskId, Share] = field(default_factory=dict)

    @property
    def size(self) -> int:
        return sum(share.size for share in self.shares.values())

    @property
    def was_overtaken(self) -> bool:
        """It gave way to a newer one, which is no sign of trouble."""
        return self.reason == _OVERTAKEN

    def duration_ms(self, now_ms: int) -> int:
        return (self.ended_ms or now_ms) - self.started_ms


@dataclass(frozen=True)
class FailureRecord:
    """`number` counts the job's failures from 1."""

    number: int
    time_ms: int
    failure: Failure


@dataclass
class Outcomes:
    """How the checkpoints have gone. Savepoints are counted apart, and only once complete."""

    completed: int = 0
    failed: int = 0
    savepoints: int = 0
    failed_in_a_row: int = 0
    """Since the last one that completed, without those that a restart cut short."""
    last_failed: CheckpointRecord | None = None
    """The newest of those."""


@dataclass
class Past:
    """`latest` has the newest that completed, failed or was a savepoint, however long ago.

    `counts` is by status, with savepoints among them, as Flink counts. `failures` has the recent
    ones and the very first, which is often the cause of the others.
    """

    checkpoints: list[CheckpointRecord]
    latest: dict[str, CheckpointRecord]
    counts: Counter[str]
    outcomes: Outcomes
    failures: list[FailureRecord]


class History:
    def __init__(self, clock: Clock) -> None:
        self._clock = clock
        self._pending: dict[int, CheckpointRecord] = {}
        self._ended: deque[CheckpointRecord] = deque(maxlen=_KEPT)
        self._latest: dict[str, CheckpointRecord] = {}
        self._counts: Counter[str] = Counter()
        self._outcomes = Outcomes()
        self._failures: list[FailureRecord] = []

    def on_start(self, checkpoint_id: int, is_savepoint: bool, timestamp: int) -> None:
        self._pending[checkpoint_id] = CheckpointRecord(checkpoint_id, is_savepoint, timestamp)

    def on_acknowledge(self, message: Acknowledge) -> None:
        if record := self._pending.get(message.checkpoint_id):
            size = sum(each.size for each in message.part.files.values())
            elapsed_ms = self._clock.now_ms() - record.started_ms
            record.shares[message.task] = Share(elapsed_ms, message.alignment_ms, size)

    def on_complete(self, checkpoint_id: int, path: str | None) -> None:
        if record := self._end(checkpoint_id, COMPLETED):
            record.path = path
            self._latest["savepoint" if record.is_savepoint else "completed"] = record
            if record.is_savepoint:
                self._outcomes.savepoints += 1
            else:
                self._outcomes.completed += 1
                self._outcomes.failed_in_a_row, self._outcomes.last_failed = 0, None

    def on_abort(self, checkpoint_id: int, reason: str | None, is_cut_short: bool = False) -> None:
        """It `is_cut_short` if its attempt has ended for another reason."""
        if record := self._end(checkpoint_id, FAILED):
            record.reason = reason or _OVERTAKEN
            self._latest["failed"] = record
            if reason and not record.is_savepoint:
                self._outcomes.failed += 1
                if not is_cut_short:
                    self._outcomes.failed_in_a_row += 1
                    self._outcomes.last_failed = record

    def _end(self, checkpoint_id: int, status: str) -> CheckpointRecord | None:
        if record := self._pending.pop(checkpoint_id, None):
            record.status, record.ended_ms = status, self._clock.now_ms()
            self._ended.append(record)
            self._counts[status] += 1
        return record

    def on_failure(self, failure: Failure) -> None:
        number = self._failures[-1].number + 1 if self._failures else 1
        self._failures.append(FailureRecord(number, self._clock.now_ms(), failure))
        del self._failures[1:-_KEPT]

    def copy(self) -> Past:
        """For another thread, newest first."""
        pending = [replace(each, shares=dict(each.shares)) for each in self._pending.values()]
        return Past(
            sorted([*pending, *self._ended], key=lambda each: -each.checkpoint_id),
            dict(self._latest),
            self._counts + Counter({IN_PROGRESS: len(pending)}),
            replace(self._outcomes),
            [*reversed(self._failures)],
        )
