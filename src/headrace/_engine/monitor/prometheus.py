"""A view of a job as Prometheus metrics, under the names that Flink's reporter gives them."""

import re
from collections.abc import Iterable, Iterator

from prometheus_client import CollectorRegistry, generate_latest
from prometheus_client.core import GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from headrace._engine.monitor.job_view import JobView, Subtask
from headrace._engine.operators.base import LATE_RECORDS
from headrace._engine.operators.source import BAD_RECORDS
from headrace._engine.supervisor.history import COMPLETED, FAILED, IN_PROGRESS
from headrace._engine.time.future import FUTURE_RECORDS

CONTENT_TYPE = "text/plain; version=0.0.4; charset=utf-8"

_JOB, _TASK = "flink_jobmanager_job", "flink_taskmanager_job_task"
_OPERATOR = f"{_TASK}_operator"

Values = dict[str, float]


def exposition(job_view: JobView, now_ms: int) -> bytes:
    registry = CollectorRegistry()
    registry.register(_JobCollector(job_view, now_ms))
    return generate_latest(registry)


class _JobCollector(Collector):
    """All are gauges, as Flink's are, so that queries written for Flink work."""

    def __init__(self, job_view: JobView, now_ms: int) -> None:
        self._job_view = job_view
        self._now_ms = now_ms

    def collect(self) -> Iterable[Metric]:
        families: dict[str, Metric] = {}
        for scope, labels, values in self._scopes():
            labels = {k: v.encode(errors="replace").decode() for k, v in labels.items()}
            safe = {re.sub("[^a-zA-Z0-9_]", "_", name): value for name, value in values.items()}
            for name, value in safe.items():
                full = f"{scope}_{name}"
                family = families.setdefault(full, GaugeMetricFamily(full, name))
                family.add_sample(full, labels, value)
        return families.values()

    def _scopes(self) -> Iterator[tuple[str, dict[str, str], Values]]:
        job_view = self._job_view
        job = {"job_id": job_view.job["id"], "job_name": job_view.plan.name}
        yield _JOB, job, self._of_job()
        for number, subtasks in enumerate(job_view.chains):
            for subtask in subtasks:
                task = job | {
                    "task_id": job_view.plan.chains[number].head,
                    "task_name": job_view.chain_name(number),
                    "subtask_index": str(subtask.index),
                }
                yield _TASK, task, _of_task(subtask)
                for each in subtask.now.operators:
                    names = {
                        "operator_id": each,
                        "operator_name": job_view.plan.operators[each].name,
                    }
                    yield _OPERATOR, task | names, _of_operator(subtask, each)

    def _of_job(self) -> Values:
        job, past = self._job_view.job, self._job_view.past
        values = {
            "uptime": self._now_ms - job["started"],
            "numRestarts": job["restarts"],
            "totalNumberOfCheckpoints": past.counts.total(),
            "numberOfCompletedCheckpoints": past.counts[COMPLETED],
            "numberOfFailedCheckpoints": past.counts[FAILED],
            "numberOfInProgressCheckpoints": past.counts[IN_PROGRESS],
        }
        if last := past.latest.get("completed"):
            values["lastCompletedCheckpointId"] = last.checkpoint_id
            values["lastCheckpointDuration"] = last.duration_ms(self._now_ms)
            values["lastCheckpointSize"] = last.size
        return values


def _of_task(subtask: Subtask) -> Values:
    return {
        "busyTimeMsPerSecond": 1000 * subtask.busy,
        "backPressuredTimeMsPerSecond": 1000 * subtask.back_pressured,
        "idleTimeMsPerSecond": 1000 * max(1 - subtask.busy - subtask.back_pressured, 0),
        "accumulateBusyTimeMs": 1000 * subtask.now.busy_seconds,
        "accumulateBackPressuredTimeMs": 1000 * subtask.now.blocked_seconds,
    }


def _of_operator(subtask: Subtask, operator_id: str) -> Values:
    part = subtask.now.operators[operator_id]
    return {
        **part.metrics,
        "numRecordsIn": part.records_in or 0,
        "numRecordsOut": part.records_out or 0,
        "numRecordsInPerSecond": subtask.rate_in(operator_id),
        "numRecordsOutPerSecond": subtask.rate_out(operator_id),
        "numLateRecordsDropped": part.counters.get(LATE_RECORDS, 0),
        "numRecordsInErrors": part.counters.get(BAD_RECORDS, 0),
        "numFutureRecords": part.counters.get(FUTURE_RECORDS, 0),
        "currentOutputWatermark": part.watermark,
    }
