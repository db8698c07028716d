"""A picture of a job in the words of Flink's REST API, where a chain is a vertex."""

import hashlib

from headrace._engine.core import options
from headrace._engine.monitor.control import Answer
from headrace._engine.monitor.picture import Picture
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


def details(picture: Picture, now_ms: int) -> Answer:
    vertices = [_vertex(picture, chain) for chain in range(len(picture.chains))]
    return (
        overview(picture.job, now_ms)
        | {"now": now_ms, "vertices": vertices}
        | graph(picture, now_ms)
    )


def _vertex(picture: Picture, chain: int) -> Answer:
    plan, subtasks = picture.plan, picture.chains[chain]
    senders = {
        edge.source
        for edge in plan.edges
        if not edge.chained and picture.chain_of[edge.source] == chain
    }
    head = plan.chains[chain].head
    return {
        "id": _vertex_id(plan, chain),
        "name": picture.chain_name(chain),
        "parallelism": picture.parallelism(chain),
        "maxParallelism": plan.operators[head].key_groups,
        "status": "RUNNING" if subtasks and picture.job["status"] == "RUNNING" else "DEPLOYING",
        "metrics": {
            "read-records": 0 if head in plan.sources else picture.records_in(head),
            "write-records": sum(map(picture.records_out, senders)),
            "accumulated-busy-time": round(1000 * sum(s.now.busy_seconds for s in subtasks)),
            "accumulated-backpressured-time": round(
                1000 * sum(s.now.blocked_seconds for s in subtasks)
            ),
        },
    }


def graph(picture: Picture, now_ms: int) -> Answer:
    plan, nodes = picture.plan, []
    for number, chain in enumerate(plan.chains):
        inputs = [
            {
                "num": index,
                "id": _vertex_id(plan, picture.chain_of[edge.source]),
                "ship_strategy": edge.partitioning.name,
            }
            for index, edge in enumerate(each for each in plan.edges if each.target == chain.head)
        ]
        node = {
            "id": _vertex_id(plan, number),
            "parallelism": picture.parallelism(number),
            "description": picture.chain_name(number),
        }
        nodes.append(node | {"inputs": inputs} if inputs else node)
    kind = "BATCH" if plan.batch_mode else "STREAMING"
    return {"plan": {"jid": picture.job["id"], "name": plan.name, "type": kind, "nodes": nodes}}


def exceptions(picture: Picture, now_ms: int) -> Answer:
    entries = [
        {
            "exceptionName": each.failure.summary,
            "stacktrace": f"{each.failure.summary}\n{each.failure.details}".strip(),
            "timestamp": each.time_ms,
        }
        for each in picture.past.failures
    ]
    is_cut = any(each.number > len(entries) for each in picture.past.failures)
    return {"exceptionHistory": {"entries": entries, "truncated": is_cut}}


def checkpoints(picture: Picture, now_ms: int) -> Answer:
    past = picture.past
    latest = {name: checkpoint(picture, each, now_ms) for name, each in past.latest.items()}
    return {
        "counts": {
            "total": past.counts.total(),
            "in_progress": past.counts[IN_PROGRESS],
            "completed": past.counts[COMPLETED],
            "failed": past.counts[FAILED],
        },
        "latest": {name: latest.get(name) for name in ("completed", "savepoint", "failed")},
        "history": [checkpoint(picture, each, now_ms) for each in past.checkpoints],
    }


def checkpoint(picture: Picture, record: CheckpointRecord, now_ms: int) -> Answer:
    answer = {
        "className": record.status.lower(),
        "id": record.checkpoint_id,
        "status": record.status,
        "is_savepoint": record.is_savepoint,
        "checkpoint_type": "SAVEPOINT" if record.is_savepoint else "CHECKPOINT",
        "trigger_timestamp": record.started_ms,
        "end_to_end_duration": record.duration_ms(now_ms),
        "state_size": record.size,
        "num_subtasks": len(picture.plan.tasks()),
        "num_acknowledged_subtasks": len(record.shares),
    }
    if record.status == FAILED:
        return answer | {"failure_timestamp": record.ended_ms, "failure_message": record.reason}
    return answer | {"external_path": record.path} if record.status == COMPLETED else answer


def checkpoint_details(picture: Picture, record: CheckpointRecord, now_ms: int) -> Answer:
    tasks = {}
    for chain in range(len(picture.chains)):
        shares = [share for task, share in record.shares.items() if task[0] == chain]
        parallelism = picture.parallelism(chain)
        tasks[_vertex_id(picture.plan, chain)] = {
            "id": record.checkpoint_id,
            "status": COMPLETED if len(shares) == parallelism else record.status,
            "end_to_end_duration": max((share.duration_ms for share in shares), default=-1),
            "state_size": sum(share.size for share in shares),
            "num_subtasks": parallelism,
            "num_acknowledged_subtasks": len(shares),
        }
    return checkpoint(picture, record, now_ms) | {"tasks": tasks}


def checkpoint_settings(picture: Picture, now_ms: int) -> Answer:
    settings = picture.plan.settings
    interval = settings[options.CHECKPOINT_INTERVAL]
    return {
        "mode": settings[options.CHECKPOINT_MODE].replace("-", "_"),
        "interval": interval if picture.plan.is_checkpointing else _NEVER,
        "timeout": settings[options.CHECKPOINT_TIMEOUT],
        "min_pause": settings[options.CHECKPOINT_MIN_PAUSE],
        "max_concurrent": settings[options.CHECKPOINT_MAX_CONCURRENT],
        "tolerable_failed_checkpoints": settings[options.CHECKPOINT_TOLERABLE_FAILURES],
        "unaligned_checkpoints": False,
    }
