"""Each operator's totals over all of a job's attempts.

A worker counts records from 0 in each attempt, so those counts add up, and a record that is read
again after a restart counts again. Late and bad records are part of a checkpoint. Their counts go
back at a restart and then catch up, so the total is the highest count that any attempt has reached.
"""

from collections import Counter
from dataclasses import dataclass, field

RECORDS_IN, RECORDS_OUT = "records in", "records out"


@dataclass
class Totals:
    """Both are by the operator's id and the name of what is counted."""

    records: Counter[tuple[str, str]] = field(default_factory=Counter)
    counters: Counter[tuple[str, str]] = field(default_factory=Counter)


@dataclass(frozen=True)
class WorkerTotals:
    """A worker's report, which replaces its earlier ones of the same attempt."""

    worker: int
    totals: Totals


class JobTotals:
    def __init__(self) -> None:
        self._settled = Totals()
        self._recent: dict[int, dict[int, Totals]] = {}
        """By attempt and worker."""

    def on_attempt(self, number: int) -> None:
        # The last reports of the previous attempt may be yet to come.
        for old in [each for each in self._recent if each < number - 1]:
            self._settled = _followed_by(self._settled, self._recent.pop(old))
        self._recent[number] = {}

    def on_report(self, attempt: int, report: WorkerTotals) -> None:
        if attempt in self._recent:
            self._recent[attempt][report.worker] = report.totals

    def so_far(self) -> Totals:
        totals = self._settled
        for workers in self._recent.values():
            totals = _followed_by(totals, workers)
        return totals


def _followed_by(earlier: Totals, workers: dict[int, Totals]) -> Totals:
    records = sum((each.records for each in workers.values()), earlier.records)
    counters = sum((each.counters for each in workers.values()), Counter[tuple[str, str]]())
    return Totals(records, earlier.counters | counters)
