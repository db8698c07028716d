"""Which of a worker's tasks get a step.

Where two sources meet, what one reads ahead of the other in event time can only wait in state. So
it lets most of its turns go while the other has work. Nothing waits, and so nothing can lock.
"""

import math
from itertools import permutations

from headrace._engine.plan.job_plan import JobPlan
from headrace._engine.worker.source_task import SourceTask
from headrace._engine.worker.task import Task

_MAX_SKIPPED = 31


class Turns:
    def __init__(self, tasks: list[Task], plan: JobPlan) -> None:
        self._tasks = tasks
        fed = {
            task: _keyed_after(plan, task.operators[0].context.operator_id)
            for task in tasks
            if isinstance(task, SourceTask)
        }
        self._partners: dict[Task, list[SourceTask]] = {}
        for one, other in permutations(fed, 2):
            if fed[one] & fed[other]:
                self._partners.setdefault(one, []).append(other)
        self._skipped = dict.fromkeys(tasks, 0)
        self._worked = dict.fromkeys(tasks, False)

    def go_round(self) -> bool:
        """Whether any task had work."""
        for task in self._tasks:
            if task in self._partners and self._stands_back(task):
                self._skipped[task] += 1
                self._worked[task] = False
            else:
                self._skipped[task], self._worked[task] = 0, task.step()
        if not any(self._worked.values()):
            # The worker may sleep now, and nothing would wake it for a half-finished step.
            for task in self._partners:
                if self._skipped[task] and task.wakes_at() > -math.inf:
                    self._skipped[task], self._worked[task] = 0, task.step()
        return any(self._worked.values())

    def _stands_back(self, task: Task) -> bool:
        assert isinstance(task, SourceTask)
        if task.mail or self._skipped[task] >= _MAX_SKIPPED or (ours := task.event_time()) is None:
            return False
        return any(
            (theirs := other.event_time()) is not None
            and theirs < ours
            and (self._worked[other] or other.is_held_up())
            for other in self._partners[task]
        )


def _keyed_after(plan: JobPlan, source: str) -> set[str]:
    reached, waiting = set[str](), [source]
    while waiting:
        sender = waiting.pop()
        new = {edge.target for edge in plan.edges if edge.source == sender} - reached
        reached |= new
        waiting += new
    return {each for each in reached if plan.operators[each].keyed}
