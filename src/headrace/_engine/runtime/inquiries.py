"""The supervisor's questions to its workers. A worker that is stuck does not hold an answer up."""

import itertools
import math
from concurrent.futures import Future
from dataclasses import dataclass, field
from typing import Any

from headrace._engine.plan.job_plan import JobPlan
from headrace._engine.runtime.history import History, Past
from headrace._engine.runtime.messages import Executor, Stuck, TaskId
from headrace._engine.runtime.statistics import LookUp, Question, Reply, Survey, TaskStatistics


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
    """Whether workers have sent their totals at an orderly end."""


@dataclass
class Inquiry:
    """A request to the supervisor."""

    subject: Survey | LookUp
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

    def on_attempt(self, number: int, plan: JobPlan) -> None:
        self._attempt, self._plan, self._tasks, self._is_final = number, plan, {}, False

    def _workers(self, inquiry: Inquiry) -> list[int]:
        return [n for n in range(self._plan.workers) if inquiry.worker in (None, n)]

    def ask(self, inquiry: Inquiry, now: float, has_workers: bool) -> None:
        if not has_workers:
            self._answer(inquiry)
            return
        number = next(self._numbers)
        self._open[number] = now + inquiry.patience_seconds, inquiry
        for worker in self._workers(inquiry):
            self._executor.send(worker, Question(number, inquiry.subject))

    def on_reply(self, reply: Reply) -> None:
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
        for number in [number for number, (due, _) in self._open.items() if due <= now]:
            self._answer(self._open.pop(number)[1])
        return min((due for due, _ in self._open.values()), default=math.inf)

    def situation(self, replies: dict[int, Any]) -> Situation:
        stuck, past = self._executor.stuck(), self._history.copy()
        return Situation(
            self._attempt, self._plan, dict(self._tasks), replies, stuck, past, self._is_final
        )

    def _answer(self, inquiry: Inquiry) -> None:
        inquiry.result.set_result(self.situation(inquiry.replies))
