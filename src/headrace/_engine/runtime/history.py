"""The recent checkpoints and failures of a job, across its attempts."""

from collections import Counter, deque
from dataclasses import dataclass, field, replace

from headrace._engine.core.clock import Clock
from headrace._engine.runtime.messages import Acknowledge, Failure, TaskId

IN_PROGRESS, COMPLETED, FAILED = "IN_PROGRESS", "COMPLETED", "FAILED"

_KEPT = 30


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

    def duration_ms(self, now_ms: int) -> int:
        return (self.ended_ms or now_ms) - self.started_ms


@dataclass
class Past:
    """`latest` has the newest that completed, failed or was a savepoint, however long ago."""

    checkpoints: list[CheckpointRecord]
    latest: dict[str, CheckpointRecord]
    counts: Counter[str]
    failures: list[tuple[int, Failure]]


class History:
    def __init__(self, clock: Clock) -> None:
        self._clock = clock
        self._pending: dict[int, CheckpointRecord] = {}
        self._ended: deque[CheckpointRecord] = deque(maxlen=_KEPT)
        self._latest: dict[str, CheckpointRecord] = {}
        self._counts: Counter[str] = Counter()
        self._failures: deque[tuple[int, Failure]] = deque(maxlen=_KEPT)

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

    def on_abort(self, checkpoint_id: int, reason: str | None) -> None:
        if record := self._end(checkpoint_id, FAILED):
            record.reason = reason or "a newer checkpoint overtook it"
            self._latest["failed"] = record

    def _end(self, checkpoint_id: int, status: str) -> CheckpointRecord | None:
        if record := self._pending.pop(checkpoint_id, None):
            record.status, record.ended_ms = status, self._clock.now_ms()
            self._ended.append(record)
            self._counts[status] += 1
        return record

    def on_failure(self, failure: Failure) -> None:
        self._failures.append((self._clock.now_ms(), failure))

    def copy(self) -> Past:
        """For another thread, newest first."""
        pending = [replace(each, shares=dict(each.shares)) for each in self._pending.values()]
        return Past(
            sorted([*pending, *self._ended], key=lambda each: -each.checkpoint_id),
            dict(self._latest),
            self._counts + Counter({IN_PROGRESS: len(pending)}),
            [*reversed(self._failures)],
        )
