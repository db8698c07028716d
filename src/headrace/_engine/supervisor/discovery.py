"""Looks for new splits during one attempt, and tells the readers of them and of their phases."""

import math
from collections.abc import Callable
from concurrent.futures import Future
from functools import partial

from headrace._engine.plan.job_plan import JobPlan
from headrace._engine.protocol.failures import describe_failure
from headrace._engine.protocol.messages import Executor, Failure, NewSplits, RanOut, Reached
from headrace._engine.supervisor.background import Lane, Lanes, in_background
from headrace._engine.supervisor.source_phases import SourcePhases
from headrace._engine.supervisor.start import Starter


class Discovery:
    """While a listing runs in the background, it alone may touch the sources' assigners."""

    def __init__(
        self,
        plan: JobPlan,
        starter: Starter,
        executor: Executor,
        lanes: Lanes,
        fail: Callable[[Failure], None],
        now: float,
    ) -> None:
        self._starter = starter
        self._executor = executor
        self._lanes = lanes
        self._fail = fail
        self._workers = plan.workers
        self._due = {key: now + starter.assigner(key).discovery_seconds for key in plan.sources}
        self._phases = {
            key: SourcePhases(key, starter.assigner(key))
            for key, source in plan.sources.items()
            if source.get_phases()
        }
        self._reports: list[RanOut | Reached] = []
        self._is_listing = False
        self._found: Future[list[NewSplits]] | None = None

    def observe(self, report: RanOut | Reached) -> None:
        self._reports.append(report)

    def tick(self, now: float) -> float:
        """Pass on what was found, start a listing if one is due, and say when to call again."""
        if self._found:
            self._deliver(self._found)
        if self._is_listing:
            return math.inf
        for report in self._reports:
            self._phases[report.source_id].observe(report)
        self._reports.clear()
        for message in [message for each in self._phases.values() for message in each.news()]:
            for worker in range(self._workers):
                self._executor.send(worker, message)
        if due := [key for key, time in self._due.items() if now >= time]:
            for key in due:
                self._due[key] = now + self._starter.assigner(key).discovery_seconds
            self._is_listing = True
            discover = partial(self._starter.discover, due)
            in_background(self._lanes, Lane.INPUT, discover, self._on_listed)
            return math.inf
        return min(self._due.values())

    def _on_listed(self, found: Future[list[NewSplits]]) -> None:
        """It waits for a tick, which does not come while the job is ending, nor after a failure."""
        self._found = found

    def _deliver(self, found: Future[list[NewSplits]]) -> None:
        self._found, self._is_listing = None, False
        if error := found.exception():
            self._fail(describe_failure(error, "looking for new splits"))
        for worker, message in enumerate(found.result()):
            self._executor.send(worker, message)
