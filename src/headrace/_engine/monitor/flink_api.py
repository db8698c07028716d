"""A view of a job in the words of Flink's REST API, where a chain is a vertex."""

import hashlib

from headrace._engine.core import options
from headrace._engine.monitor.control import Answer
from headrace._engine.monitor.job_view import JobView
from headrace._engine.plan.job_plan import JobPlan
from headrace._engine.supervisor.history import COMPLETED, FAILED, IN_PROGRESS, CheckpointRecord

_NEVER = 2**63 - 1


def _vertex_id(plan: JobPlan, chain: int) -> str:
    head = plan.chains[chain].head.encode(errors="replace")
    return hashlib.blake2b(head, digest_size=16).hexdigest()


def overview(job: Answer, now_ms: int) -> Answer:
    return {
        "jid": job["id"],
        "name": job["name"],
        "state": job["status"],
        "start-time": job["started"],
        "end-time": -1,
        "duration": now_ms - job["started"],
    }


def details(job_view: JobView, now_ms: int) -> Answer:
    vertices = [_vertex(job_view, chain) for chain in range(len(job_view.chains))]
    return (
        overview(job_view.job, now_ms)
        | {"now": now_ms, "vertices": vertices}
        | graph(job_view, now_ms)
    )


def _vertex(job_view: JobView, chain: int) -> Answer:
    plan, subtasks = job_view.plan, job_view.chains[chain]
    senders = {
        edge.source
        for edge in plan.edges
        if not edge.chained and job_view.chain_of[edge.source] == chain
    }
    head = plan.chains[chain].head
    return {
        "id": _vertex_id(plan, chain),
        "name": job_view.chain_name(chain),
        "parallelism": job_view.parallelism(chain),
        "maxParallelism": plan.operators[head].key_groups,
        "status": "RUNNING" if subtasks and job_view.job["status"] == "RUNNING" else "DEPLOYING",
        "metrics": {
            "read-records": 0 if head in plan.sources else job_view.records_in(head),
            "write-records": sum(map(job_view.records_out, senders)),
            "accumulated-busy-time": round(1000 * sum(s.now.busy_seconds for s in subtasks)),
            "accumulated-backpressured-time": round(
                1000 * sum(s.now.blocked_seconds for s in subtasks)
            ),
        },
    }


def graph(job_view: JobView, now_ms: int) -> Answer:
    plan, nodes = job_view.plan, []
    for number, chain in enumerate(plan.chains):
        inputs = [
            {
                "num": index,
                "id": _vertex_id(plan, job_view.chain_of[edge.source]),
                "ship_strategy": edge.partitioning.name,
            }
            for index, edge in enumerate(each for each in plan.edges if each.target == chain.head)
        ]
        node = {
            "id": _vertex_id(plan, number),
            "parallelism": job_view.parallelism(number),
            "description": job_view.chain_name(number),
        }
        nodes.append(node | {"inputs": inputs} if inputs else node)
    kind = "BATCH" if plan.batch_mode else "STREAMING"
    return {"plan": {"jid": job_view.job["id"], "name": plan.name, "type": kind, "nodes": nodes}}


def exceptions(job_view: JobView, now_ms: int) -> Answer:
    entries = [
        {
            "exceptionName": each.failure.summary,
            "stacktrace": f"{each.failure.summary}\n{each.failure.details}".strip(),
            "timestamp": each.time_ms,
        }
        for each in job_view.past.failures
    ]
    is_cut = any(each.number > len(entries) for each in job_view.past.failures)
    return {"exceptionHistory": {"entries": entries, "truncated": is_cut}}


def checkpoints(job_view: JobView, now_ms: int) -> Answer:
    past = job_view.past
    latest = {name: checkpoint(job_view, each, now_ms) for name, each in past.latest.items()}
    return {
        "counts": {
            "total": past.counts.total(),
            "in_progress": past.counts[IN_PROGRESS],
            "completed": past.counts[COMPLETED],
            "failed": past.counts[FAILED],
        },
        "latest": {name: latest.get(name) for name in ("completed", "savepoint", "failed")},
        "history": [checkpoint(job_view, each, now_ms) for each in past.checkpoints],
    }


def checkpoint(job_view: JobView, record: CheckpointRecord, now_ms: int) -> Answer:
    answer = {
        "className": record.status.lower(),
        "id": record.checkpoint_id,
        "status": record.status,
        "is_savepoint": record.is_savepoint,
        "checkpoint_type": "SAVEPOINT" if record.is_savepoint else "CHECKPOINT",
        "trigger_timestamp": record.started_ms,
        "end_to_end_duration": record.duration_ms(now_ms),
        "state_size": record.size,
        "num_subtasks": len(job_view.plan.tasks()),
        "num_acknowledged_subtasks": len(record.shares),
    }
    if record.status == FAILED:
        return answer | {"failure_timestamp": record.ended_ms, "failure_message": record.reason}
    return answer | {"external_path": record.path} if record.status == COMPLETED else answer


def checkpoint_details(job_view: JobView, record: CheckpointRecord, now_ms: int) -> Answer:
    tasks = {}
    for chain in range(len(job_view.chains)):
        shares = [share for task, share in record.shares.items() if task[0] == chain]
        parallelism = job_view.parallelism(chain)
        tasks[_vertex_id(job_view.plan, chain)] = {
            "id": record.checkpoint_id,
            "status": COMPLETED if len(shares) == parallelism else record.status,
            "end_to_end_duration": max((share.duration_ms for share in shares), default=-1),
            "state_size": sum(share.size for share in shares),
            "num_subtasks": parallelism,
            "num_acknowledged_subtasks": len(shares),
        }
    return checkpoint(job_view, record, now_ms) | {"tasks": tasks}


def checkpoint_settings(job_view: JobView, now_ms: int) -> Answer:
    settings = job_view.plan.settings
    interval = settings[options.CHECKPOINT_INTERVAL]
    return {
        "mode": settings[options.CHECKPOINT_MODE].replace("-", "_"),
        "interval": interval if job_view.plan.is_checkpointing else _NEVER,
        "timeout": settings[options.CHECKPOINT_TIMEOUT],
        "min_pause": settings[options.CHECKPOINT_MIN_PAUSE],
        "max_concurrent": settings[options.CHECKPOINT_MAX_CONCURRENT],
        "tolerable_failed_checkpoints": settings[options.CHECKPOINT_TOLERABLE_FAILURES],
        "unaligned_checkpoints": False,
    }
