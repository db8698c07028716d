"""All that the dashboard shows, as JSON. Only the page reads it, so it is free to change."""

from headrace._engine.core.clock import MAX_TIMESTAMP
from headrace._engine.monitor.control import Answer
from headrace._engine.monitor.picture import Picture, known_time
from headrace._engine.monitor.why import findings
from headrace._engine.operators.base import LATE_RECORDS
from headrace._engine.operators.source import BAD_RECORDS
from headrace._engine.protocol.totals import RECORDS_IN, RECORDS_OUT

_MAX_INPUTS = 16


def view(picture: Picture, now_ms: int) -> Answer:
    plan, outcomes = picture.plan, picture.past.outcomes
    last = picture.past.latest.get("completed")
    return {
        "job": picture.job,
        "state": picture.state,
        "now": now_ms,
        "progress": picture.progress(),
        "late": picture.counter(LATE_RECORDS),
        "skipped": picture.counter(BAD_RECORDS),
        "operators": [_operator(picture, each) for each in plan.operators],
        "edges": [
            {"from": e.source, "to": e.target, "how": None if e.chained else e.partitioning.value}
            for e in plan.edges
        ],
        "findings": findings(picture, now_ms),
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
            for each in picture.past.checkpoints
        ],
        "failures": [
            {
                "number": each.number,
                "time": each.time_ms,
                "summary": each.failure.summary,
                "details": each.failure.details,
            }
            for each in picture.past.failures
        ],
    }


def _operator(picture: Picture, operator_id: str) -> Answer:
    plan = picture.plan
    operator, subtasks = plan.operators[operator_id], picture.subtasks(operator_id)
    tiers = [part.tier for part in picture.parts(operator_id)]
    return {
        "id": operator_id,
        "name": picture.names[operator_id],
        "chain": picture.chain_of[operator_id],
        "parallelism": operator.parallelism,
        "is_keyed": operator.keyed,
        "is_source": operator_id in plan.sources,
        "is_sink": operator_id in plan.sinks or operator.kind == "sink-function",
        "tier": max(tiers, default=""),
        "records_in": picture.totals.records[operator_id, RECORDS_IN],
        "records_out": picture.totals.records[operator_id, RECORDS_OUT],
        "rate_in": sum(each.rate_in(operator_id) for each in subtasks),
        "rate_out": sum(each.rate_out(operator_id) for each in subtasks),
        "busy": max((each.busy for each in subtasks), default=0),
        "back_pressured": max((each.back_pressured for each in subtasks), default=0),
        "watermark": known_time(picture.watermark(operator_id)),
        "inputs": _inputs(picture, operator_id),
        "keys": picture.commonest_keys(operator_id),
    }


def _inputs(picture: Picture, operator_id: str) -> list[Answer]:
    """An assigner's slowest splits, or the slowest channels into the head of a chain."""
    is_head = picture.plan.chains[picture.chain_of[operator_id]].head == operator_id
    times = [
        t for part in picture.parts(operator_id) if part.assigner for t in part.assigner.splits
    ]
    if is_head and not times:
        times = [time for each in picture.subtasks(operator_id) for time in each.now.inputs]
        times = times if any(known_time(time.watermark) is not None for time in times) else []
    slowest: dict[str, Answer] = {}
    for time in sorted(times, key=lambda time: (time.is_idle, time.watermark)):
        if time.watermark < MAX_TIMESTAMP:
            entry = {"watermark": known_time(time.watermark), "is_idle": time.is_idle}
            slowest.setdefault(time.name, {"name": time.name, **entry})
    return [*slowest.values()][:_MAX_INPUTS]
