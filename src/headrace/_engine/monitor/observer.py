"""Asks a running job how it is, for any number of threads, and keeps enough to work out rates."""

import ast
import threading
import time
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from dataclasses import asdict
from typing import Any

from headrace._engine.core.arguments import shorten
from headrace._engine.core.errors import HeadraceError
from headrace._engine.monitor.control import Answer
from headrace._engine.monitor.job_view import JobView, state_of
from headrace._engine.plan.job_plan import JobPlan
from headrace._engine.protocol.messages import Failure
from headrace._engine.protocol.statistics import LookUp, StatisticsRequest
from headrace._engine.state.key_groups import groups_by_slot, owner_of, slot_of
from headrace._engine.supervisor.inquiries import Inquiry, Situation

_FRESH_SECONDS = 0.4
_RATE_SECONDS = 3
_MAX_RATE_SECONDS = 70
_FIRST_RATE_SECONDS = 0.5
"""How long a job that nobody has been watching is watched for its first rates."""
_SAMPLED_SECONDS = 2
"""How long `why` watches a job that nobody has been watching."""
_SAMPLING_LAPSE_SECONDS = 4
_STATISTICS_PATIENCE_SECONDS = 0.5
_LOOK_UP_PATIENCE_SECONDS = 10
_RESTARTING = "the job is restarting. Try again once it runs"


class Observer:
    def __init__(
        self, plan: JobPlan, status: Callable[[], Answer], ask: Callable[[Inquiry], Situation]
    ) -> None:
        self.plan = plan
        self.status = status
        self._ask = ask
        self._lock = threading.Lock()
        self._seen: deque[tuple[float, Situation]] = deque()
        self._last: Situation | None = None
        self._sampled_since = self._sampled_at = -_MAX_RATE_SECONDS + time.monotonic()

    def on_end(self, last: Situation | None) -> None:
        """Call it before the status says that the job has ended."""
        self._last = last

    def job_view(self, samples: bool = False) -> JobView:
        """Many who ask at once cost the job no more than one does."""
        job = self.status()
        with self._lock:
            now, seen = time.monotonic(), self._seen
            # A job on Ray that has lost its coordinator has no last situation.
            if job.get("ending") and (last := self._last or (seen[-1][1] if seen else None)):
                return JobView(last.plan, job, last)
            is_fresh = seen and now - seen[-1][0] < _FRESH_SECONDS
            if not is_fresh or (samples and now - self._sampled_at >= _FRESH_SECONDS):
                self._gather_statistics(now, samples)
            before = seen[0][1] if len(seen) > 1 else None
            return JobView(seen[-1][1].plan, job, seen[-1][1], before)

    def job_view_with_rates(self, samples: bool = False) -> JobView:
        """Looks twice if need be, so that the rates are not averages over the job's whole life."""
        job_view = self.job_view(samples)
        if job_view.has_workers and len(self._seen) < 2:
            time.sleep(_FIRST_RATE_SECONDS)
            return self.job_view(samples)
        return job_view

    def _gather_statistics(self, now: float, samples: bool) -> None:
        seen = self._seen
        situation = self._ask(
            Inquiry(StatisticsRequest(samples), None, _STATISTICS_PATIENCE_SECONDS)
        )
        if samples:
            if now - self._sampled_at > _SAMPLING_LAPSE_SECONDS:
                self._sampled_since = now
                seen.clear()
            self._sampled_at = now
        while seen and (
            seen[0][1].attempt != situation.attempt
            or now - seen[0][0] > _MAX_RATE_SECONDS
            or (len(seen) > 1 and now - seen[1][0] >= _RATE_SECONDS)
        ):
            seen.popleft()
        seen.append((now, situation))

    def sampled_job_view(self) -> JobView:
        """Waits, if need be, until the job has been sampled for long enough to judge it."""
        job_view = self.job_view(samples=True)
        if (wait := self._sampled_since + _SAMPLED_SECONDS - time.monotonic()) <= 0:
            return job_view
        time.sleep(wait)
        return self.job_view(samples=True)

    def refuse_while_restarting(self) -> None:
        job = self.status()
        if job["status"] == "RESTARTING":  # on Ray, there may be no supervisor to ask
            raise HeadraceError(_RESTARTING)
        if (
            state_of(job, self._ask(Inquiry(StatisticsRequest(samples=False), None, 0)))
            == "restarting"
        ):
            raise HeadraceError(_RESTARTING)

    def look_up(self, operator_id: str, text: str) -> list[Answer]:
        """The state of each key that the text may mean: a string, or a Python literal."""
        self.refuse_while_restarting()
        operator = self.job_view().plan.operators.get(operator_id)  # it may have been rescaled
        if operator is None or not operator.keyed:
            raise HeadraceError(f"the job has no keyed operator with the id {shorten(operator_id)}")
        answers = []
        for key in _meanings(text):
            group = groups_by_slot(operator.key_groups)[slot_of(key)]
            owner = owner_of(group, operator.parallelism, operator.key_groups)
            inquiry = Inquiry(LookUp(operator_id, key), owner, _LOOK_UP_PATIENCE_SECONDS)
            situation = self._ask(inquiry)
            if (reply := situation.replies.get(owner)) is None:
                if not situation.is_ready:
                    self.refuse_while_restarting()
                    raise HeadraceError("the job was starting. Try again once it runs")
                raise HeadraceError(f"worker {owner + 1}, which owns that key, is not answering")
            if isinstance(reply, Failure):
                raise HeadraceError(f"the key could not be read: {reply.summary}")
            answers.append({"key": shorten(key), "subtask": owner, **asdict(reply)})
        return answers


def _meanings(text: str) -> list[Any]:
    with suppress(ValueError, TypeError, SyntaxError, MemoryError, RecursionError, HeadraceError):
        slot_of(literal := ast.literal_eval(text))
        return [literal, text]
    return [text]
