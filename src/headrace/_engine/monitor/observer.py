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
from headrace._engine.monitor.picture import Picture
from headrace._engine.plan.job_plan import JobPlan
from headrace._engine.runtime.inquiries import Inquiry, Situation
from headrace._engine.runtime.messages import Failure
from headrace._engine.runtime.statistics import LookUp, Survey
from headrace._engine.state.key_groups import groups_by_slot, owner_of, slot_of

_FRESH_SECONDS = 0.4
_RATE_SECONDS = 3
_MAX_RATE_SECONDS = 70
_SAMPLED_SECONDS = 2
"""How long `why` watches a job that nobody has been watching."""
_SAMPLING_LAPSE_SECONDS = 4
_SURVEY_PATIENCE_SECONDS = 0.5
_LOOK_UP_PATIENCE_SECONDS = 10


class Observer:
    def __init__(
        self, plan: JobPlan, status: Callable[[], Answer], ask: Callable[[Inquiry], Situation]
    ) -> None:
        self.plan = plan
        self.status = status
        self._ask = ask
        self._lock = threading.Lock()
        self._seen: deque[tuple[float, Situation]] = deque()
        self._sampled_since = self._sampled_at = -_MAX_RATE_SECONDS + time.monotonic()

    def picture(self, samples: bool = False) -> Picture:
        """Many who ask at once cost the job no more than one does."""
        with self._lock:
            now, seen = time.monotonic(), self._seen
            is_fresh = seen and now - seen[-1][0] < _FRESH_SECONDS
            if not is_fresh or (samples and now - self._sampled_at >= _FRESH_SECONDS):
                self._survey(now, samples)
            before = seen[0][1] if len(seen) > 1 else None
            return Picture(seen[-1][1].plan, self.status(), seen[-1][1], before)

    def _survey(self, now: float, samples: bool) -> None:
        seen = self._seen
        situation = self._ask(Inquiry(Survey(samples), None, _SURVEY_PATIENCE_SECONDS))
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

    def sampled_picture(self) -> Picture:
        """Waits, if need be, until the job has been sampled for long enough to judge it."""
        picture = self.picture(samples=True)
        if (wait := self._sampled_since + _SAMPLED_SECONDS - time.monotonic()) <= 0:
            return picture
        time.sleep(wait)
        return self.picture(samples=True)

    def look_up(self, operator_id: str, text: str) -> list[Answer]:
        """The state of each key that the text may mean: a string, or a Python literal."""
        operator = self.picture().plan.operators.get(operator_id)  # it may have been rescaled
        if operator is None or not operator.keyed:
            raise HeadraceError(f"the job has no keyed operator with the id {shorten(operator_id)}")
        answers = []
        for key in _meanings(text):
            group = groups_by_slot(operator.key_groups)[slot_of(key)]
            owner = owner_of(group, operator.parallelism, operator.key_groups)
            inquiry = Inquiry(LookUp(operator_id, key), owner, _LOOK_UP_PATIENCE_SECONDS)
            reply = self._ask(inquiry).replies.get(owner)
            if reply is None:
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
