"""A source that fails its job on purpose, each time a little past a completed checkpoint."""

from dataclasses import dataclass

from headrace._engine.core.elements import Barrier
from headrace._engine.operators.source import SourceOperator, Split

RECORDS_READ = "records read"


class InjectedCrash(Exception):
    pass


@dataclass(frozen=True)
class Crash:
    """In shares of a subtask's input: where the checkpoint is taken, and where the job fails."""

    checkpoint_at: float
    fails_at: float


class CrashingSource(SourceOperator):
    """Needs a bundle size of 1, so that each `fill` is followed by one record.

    Attempt *n* has crash *n*. `totals` has the records that each subtask reads in all.
    """

    def __init__(self, original: SourceOperator, crashes: list[Crash], totals: list[int]) -> None:
        vars(self).update(vars(original))
        self._crashes = crashes
        self._totals = totals
        self._awaited: int | None = None
        self._limit: int | None = None
        self._last: int | None = None
        self._has_rested = False

    def open(self) -> None:
        super().open()
        attempt = self.context.job.attempt.number
        if attempt < len(self._crashes) and (total := self._totals[self.context.subtask]):
            crash = self._crashes[attempt]
            self._limit = min(max(round(crash.checkpoint_at * total), 1), total)
            self._last = min(max(round(crash.fails_at * total), self._limit + 1), total)

    def _is_held(self) -> bool:
        return self._limit is not None and self.counters[RECORDS_READ] >= self._limit

    def fill(self, split: Split) -> bool:
        if self._is_held():
            if self._last is None:
                if self._has_rested:
                    raise InjectedCrash
                self._has_rested = True  # the last records get time to reach state and sinks
            return False
        has_more = super().fill(split)
        self.counters[RECORDS_READ] += split.has_records
        return has_more

    def snapshot_state(self, barrier: Barrier) -> None:
        super().snapshot_state(barrier)
        if self._is_held() and self._awaited is None:
            self._awaited = barrier.checkpoint_id

    def notify_complete(self, checkpoint_id: int) -> None:
        super().notify_complete(checkpoint_id)
        if self._last is not None and self._awaited is not None and checkpoint_id >= self._awaited:
            self._limit, self._last = self._last, None
