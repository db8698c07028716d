"""All that the dashboard shows, as JSON.

Only the page reads it, but a job's history keeps the last view. So a change that the page cannot
read in an older view needs a new version in `history/archive.py`.
"""

import json
import re

import msgspec

from headrace._engine.core.clock import MAX_TIMESTAMP
from headrace._engine.monitor.control import Answer
from headrace._engine.monitor.job_view import JobView, known_time
from headrace._engine.monitor.why import findings
from headrace._engine.operators.base import LATE_RECORDS
from headrace._engine.operators.source import BAD_RECORDS
from headrace._engine.protocol.totals import RECORDS_IN, RECORDS_OUT

_MAX_INPUTS = 16
_SURROGATE = re.compile("[\ud800-\udfff]")


def encode(content: object) -> bytes:
    """JSON in which half a surrogate pair, as from a file's name, is spelt out as an escape."""
    text = json.dumps(msgspec.to_builtins(content), ensure_ascii=False, separators=(",", ":"))
    return _SURROGATE.sub(lambda found: f"\\\\u{ord(found[0]):x}", text).encode()


def view(job_view: JobView, now_ms: int) -> Answer:
    plan, outcomes = job_view.plan, job_view.past.outcomes
    last = job_view.past.latest.get("completed")
    return {
        "job": job_view.job,
        "state": job_view.state,
        "now": now_ms,
        "progress": job_view.progress(),
        "late": job_view.counter(LATE_RECORDS),
        "skipped": job_view.counter(BAD_RECORDS),
        "operators": [_operator(job_view, each) for each in plan.operators],
        "edges": [
            {"from": e.source, "to": e.target, "how": None if e.chained else e.partitioning.value}
            for e in plan.edges
        ],
        "findings": findings(job_view, now_ms),
        "completed": outcomes.completed,
        "failed": outcomes.failed,
        "failed_in_a_row": outcomes.failed_in_a_row,
        "savepoints": outcomes.savepoints,
        "last_completed": last and {"size": last.size, "duration": last.duration_ms(now_ms)},
        "checkpoints": [
            {
                "id": each.checkpoint_id,
                "is_savepoint": each.is_savepoint,
                "status": "OVERTAKEN" if each.was_overtaken else each.status,
                "started": each.started_ms,
                "duration": each.duration_ms(now_ms),
                "alignment": max((s.alignment_ms for s in each.shares.values()), default=0),
                "size": each.size,
                "note": each.reason or each.path,
            }
            for each in job_view.past.checkpoints
        ],
        "failures": [
            {
                "number": each.number,
                "time": each.time_ms,
                "summary": each.failure.summary,
                "details": each.failure.details,
            }
            for each in job_view.past.failures
        ],
    }


def _operator(job_view: JobView, operator_id: str) -> Answer:
    plan = job_view.plan
    operator, subtasks = plan.operators[operator_id], job_view.subtasks(operator_id)
    tiers = [part.tier for part in job_view.parts(operator_id)]
    tier = max(tiers, default="")
    return {
        "id": operator_id,
        "name": job_view.names[operator_id],
        "chain": job_view.chain_of[operator_id],
        "parallelism": operator.parallelism,
        "is_keyed": operator.keyed,
        "is_source": operator_id in plan.sources,
        "is_sink": operator_id in plan.sinks or operator.kind == "sink-function",
        "tier": tier.partition(":")[0] if job_view.hides_records else tier,
        "records_in": job_view.totals.records[operator_id, RECORDS_IN],
        "records_out": job_view.totals.records[operator_id, RECORDS_OUT],
        "rate_in": sum(each.rate_in(operator_id) for each in subtasks),
        "rate_out": sum(each.rate_out(operator_id) for each in subtasks),
        "busy": max((each.busy for each in subtasks), default=0),
        "back_pressured": max((each.back_pressured for each in subtasks), default=0),
        "watermark": known_time(job_view.watermark(operator_id)),
        "inputs": _inputs(job_view, operator_id),
        "keys": job_view.commonest_keys(operator_id),
    }


def _inputs(job_view: JobView, operator_id: str) -> list[Answer]:
    """An assigner's slowest splits, or the slowest channels into the head of a chain."""
    is_head = job_view.plan.chains[job_view.chain_of[operator_id]].head == operator_id
    times = [
        t for part in job_view.parts(operator_id) if part.assigner for t in part.assigner.splits
    ]
    if is_head and not times:
        times = [time for each in job_view.subtasks(operator_id) for time in each.now.inputs]
        times = times if any(known_time(time.watermark) is not None for time in times) else []
    slowest: dict[str, Answer] = {}
    for time in sorted(times, key=lambda time: (time.is_idle, time.watermark)):
        if time.watermark < MAX_TIMESTAMP:
            entry = {"watermark": known_time(time.watermark), "is_idle": time.is_idle}
            slowest.setdefault(time.name, {"name": time.name, **entry})
    return [*slowest.values()][:_MAX_INPUTS]
