"""The supervisor's questions to its workers. A worker that is stuck does not hold an answer up."""

import itertools
import math
from concurrent.futures import Future
from dataclasses import dataclass, field
from typing import Any

from headrace._engine.plan.job_plan import JobPlan
from headrace._engine.protocol.messages import Executor, Ready, Stuck, TaskId
from headrace._engine.protocol.statistics import (
    LookUp,
    Question,
    Reply,
    StatisticsRequest,
    TaskStatistics,
)
from headrace._engine.protocol.totals import JobTotals, Totals, WorkerTotals
from headrace._engine.supervisor.history import History, Past


@dataclass
class Situation:
    """`tasks` has the last word of each, and `replies` only what came in time, by worker."""

    attempt: int
    plan: JobPlan
    tasks: dict[TaskId, TaskStatistics]
    replies: dict[int, Any]
    stuck: list[Stuck]
    past: Past
    is_final: bool
    """Whether workers have sent their statistics at an orderly end."""
    is_ready: bool
    """Whether the attempt is under way, and all its workers have started."""
    totals: Totals
    unanswered_seconds: dict[int, float]
    """For how long each worker that owes an answer has owed it."""


@dataclass
class Inquiry:
    """A request to the supervisor."""

    subject: StatisticsRequest | LookUp
    worker: int | None
    """None is for all."""
    patience_seconds: float
    result: Future[Situation] = field(default_factory=Future)
    replies: dict[int, Any] = field(default_factory=dict)


class Inquiries:
    def __init__(self, plan: JobPlan, executor: Executor, history: History) -> None:
        self._plan = plan
        self._executor = executor
        self._history = history
        self._numbers = itertools.count()
        self._open: dict[int, tuple[float, Inquiry]] = {}
        self._attempt = 0
        self._is_final = False
        self._tasks: dict[TaskId, TaskStatistics] = {}
        self._totals = JobTotals()
        self._ready: set[int] = set()
        self._is_running = False
        self._asked_at: dict[int, float] = {}
        self._now = 0.0

    def on_attempt(self, number: int, plan: JobPlan) -> None:
        self.on_stop()
        self._attempt, self._plan, self._tasks, self._is_final = number, plan, {}, False
        self._ready, self._is_running = set(), True
        self._totals.on_attempt(number)

    def on_stop(self) -> None:
        """The attempt is over, so no worker will answer what is still open."""
        self._is_running, self._asked_at = False, {}
        self.expire(math.inf)

    def overhear(self, event: Any) -> None:
        """See an event of the supervisor's, also one from an attempt that is over."""
        match event:
            case (attempt, WorkerTotals() as report):
                self._totals.on_report(attempt, report)
            case (attempt, Ready(worker)) if attempt == self._attempt:
                self._ready.add(worker)

    def _workers(self, inquiry: Inquiry) -> list[int]:
        return [n for n in range(self._plan.workers) if inquiry.worker in (None, n)]

    def ask(self, inquiry: Inquiry, now: float, has_workers: bool) -> None:
        if not has_workers:
            self._answer(inquiry)
            return
        number = next(self._numbers)
        self._open[number] = now + inquiry.patience_seconds, inquiry
        for worker in self._workers(inquiry):
            if worker in self._ready:
                self._asked_at.setdefault(worker, now)
            self._executor.send(worker, Question(number, inquiry.subject))

    def on_reply(self, reply: Reply) -> None:
        self._asked_at.pop(reply.worker, None)
        if isinstance(reply.content, list):
            self._tasks.update({each.task: each for each in reply.content})
        self._is_final = self._is_final or reply.number is None
        if reply.number in self._open:
            inquiry = self._open[reply.number][1]
            inquiry.replies[reply.worker] = reply.content
            if inquiry.worker is not None or len(inquiry.replies) == self._plan.workers:
                self._answer(self._open.pop(reply.number)[1])

    def expire(self, now: float) -> float:
        """Answer those whose time is up, and return when the next one's is."""
        self._now = now
        for number in [number for number, (due, _) in self._open.items() if due <= now]:
            self._answer(self._open.pop(number)[1])
        return min((due for due, _ in self._open.values()), default=math.inf)

    def situation(self, replies: dict[int, Any]) -> Situation:
        return Situation(
            self._attempt,
            self._plan,
            dict(self._tasks),
            replies,
            self._executor.stuck(),
            self._history.copy(),
            self._is_final,
            self._is_running and len(self._ready) == self._plan.workers,
            self._totals.so_far(),
            {worker: self._now - since for worker, since in self._asked_at.items()},
        )

    def _answer(self, inquiry: Inquiry) -> None:
        inquiry.result.set_result(self.situation(inquiry.replies))
