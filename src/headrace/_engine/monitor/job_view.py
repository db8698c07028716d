"""A job at one moment, with rates and shares of time since an earlier one."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from headrace._engine.core import options
from headrace._engine.core.clock import MAX_TIMESTAMP, MIN_TIMESTAMP
from headrace._engine.monitor.control import Answer
from headrace._engine.plan.job_plan import JobPlan
from headrace._engine.plan.lookups import distinct_names
from headrace._engine.protocol.statistics import OperatorStatistics, TaskStatistics
from headrace._engine.supervisor.inquiries import Situation

HIDDEN = "(hidden)"
"""What stands for a key or a message where the job's settings hide records."""

_SILENT_SECONDS = 3
"""After this long without a record, an average since the task's start would mislead."""


def state_of(job: Answer, situation: Situation) -> str:
    """How the job has ended, or else `waiting`, `starting`, `restarting` or `running`."""
    if ending := job.get("ending"):
        return str(ending)
    if job["status"] == "CREATED":
        return "waiting"
    has_run = situation.attempt or situation.past.failures
    if job["status"] == "RESTARTING" or (has_run and not situation.is_ready):
        return "restarting"
    return "running" if situation.is_ready else "starting"


def known_time(watermark: int) -> int | None:
    """None before the first watermark, and after the last."""
    return watermark if MIN_TIMESTAMP < watermark < MAX_TIMESTAMP else None


@dataclass
class Subtask:
    """Without a `before`, rates are those since it started."""

    now: TaskStatistics
    before: TaskStatistics | None

    @property
    def index(self) -> int:
        return self.now.task[1]

    def gain(self, total: Callable[[TaskStatistics], float | None]) -> float:
        return (total(self.now) or 0) - ((total(self.before) or 0) if self.before else 0)

    def rate(self, total: Callable[[TaskStatistics], float | None]) -> float:
        seconds = self.gain(lambda task: task.seconds)
        return self.gain(total) / seconds if seconds > 0 else 0

    def _record_rate(self, total: Callable[[TaskStatistics], float | None]) -> float:
        has_stopped = not self.before and self.now.silent_seconds >= _SILENT_SECONDS
        return 0 if has_stopped else self.rate(total)

    @property
    def busy(self) -> float:
        return min(self.rate(lambda task: task.busy_seconds), 1)

    @property
    def back_pressured(self) -> float:
        return min(self.rate(lambda task: task.blocked_seconds), 1)

    @property
    def records_per_second(self) -> float:
        return self._record_rate(lambda task: task.records)

    def rate_in(self, operator_id: str) -> float:
        return self._record_rate(lambda task: task.operators[operator_id].records_in)

    def rate_out(self, operator_id: str) -> float:
        return self._record_rate(lambda task: task.operators[operator_id].records_out)

    def share_of(self, operator_id: str) -> float:
        """The operator's part of the time that was sampled."""
        sampled = self.gain(lambda task: task.sampled_seconds)
        own = self.gain(lambda task: task.operators[operator_id].sampled_seconds)
        return own / sampled if sampled > 0 else 0


class JobView:
    def __init__(
        self, plan: JobPlan, job: Answer, situation: Situation, before: Situation | None = None
    ) -> None:
        self.plan = plan
        self.names = distinct_names(plan)
        self.hides_records = plan.settings[options.HIDE_RECORDS]
        self.job = job
        self.state = state_of(job, situation)
        self.past = situation.past
        self.totals = situation.totals
        self.unanswered_seconds = situation.unanswered_seconds
        self.stuck = situation.stuck
        self.chain_of = {each: n for n, chain in enumerate(plan.chains) for each in chain.operators}
        self.chains: list[list[Subtask]] = [[] for _ in plan.chains]
        earlier = before.tasks if before else {}
        if not self.has_workers:
            earlier = situation.tasks
        for task_id, task in sorted(situation.tasks.items()):
            # A worker that has not answered since is compared with itself, and so has no rates.
            self.chains[task_id[0]].append(Subtask(task, earlier.get(task_id)))

    @property
    def has_workers(self) -> bool:
        """Otherwise the tasks' statistics are those of an attempt that is over."""
        return self.state in ("starting", "running")

    def subtasks(self, operator_id: str) -> list[Subtask]:
        return self.chains[self.chain_of[operator_id]]

    def parts(self, operator_id: str) -> list[OperatorStatistics]:
        return [each.now.operators[operator_id] for each in self.subtasks(operator_id)]

    def chain_name(self, number: int) -> str:
        return self.plan.chain_name(self.plan.chains[number])

    def parallelism(self, chain: int) -> int:
        return self.plan.operators[self.plan.chains[chain].head].parallelism

    def records_in(self, operator_id: str) -> int:
        """In this attempt. `totals` has those of all attempts."""
        return sum(part.records_in or 0 for part in self.parts(operator_id))

    def records_out(self, operator_id: str) -> int:
        return sum(part.records_out or 0 for part in self.parts(operator_id))

    def counter(self, name: str, *operator_ids: str) -> int:
        """Of these operators, or of all. A restart does not lower it."""
        return sum(self.totals.counters[each, name] for each in operator_ids or self.plan.operators)

    def watermark(self, operator_id: str) -> int:
        """The lowest among the subtasks, leaving out a source's or an assigner's idle ones."""
        parts = self.parts(operator_id)
        active = [part.watermark for part in parts if not part.is_idle]
        return min(active, default=max((p.watermark for p in parts), default=MIN_TIMESTAMP))

    def commonest_keys(self, operator_id: str) -> list[dict[str, Any]]:
        """With each one's share of the records. A subtask's sample counts as its records do."""
        weights: list[tuple[float, str, int]] = []
        total = 0.0
        for subtask in self.subtasks(operator_id):
            total += (rate := subtask.records_per_second)
            if rate and (sample := subtask.now.operators[operator_id].keys):
                for key, count in sample.commonest:
                    weights.append((rate * count / sample.size, key, subtask.index))
        return [
            {
                "key": HIDDEN if self.hides_records else key,
                "subtask": index,
                "share": weight / total,
            }
            for weight, key, index in sorted(weights, reverse=True)[:5]
        ]

    def progress(self) -> float | None:
        """The share of its splits that a job with bounded input has read."""
        tasks = [each.now for source in self.plan.sources for each in self.subtasks(source)]
        known = [task.progress for task in tasks if task.progress]
        splits = sum(count for _, count in known)
        return (
            sum(read for read, _ in known) / splits if splits and len(known) == len(tasks) else None
        )
