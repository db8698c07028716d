"""From a view of a job to what holds it back, and what to do about that."""

from collections.abc import Iterator

from headrace._engine.core import options
from headrace._engine.core.log import count_of
from headrace._engine.monitor.control import Answer
from headrace._engine.monitor.finding import BLOCKED, finding
from headrace._engine.monitor.job_view import JobView
from headrace._engine.monitor.stalls import stalls
from headrace._engine.operators.base import LATE_RECORDS
from headrace._engine.supervisor.history import FAILED, IN_PROGRESS, CheckpointRecord

_UNANSWERED_SECONDS = 2
_OWN_WORK_SECONDS = 10
"""How long a worker may take to start or to compile."""
_SLOW_CHECKPOINT_MS = 2000
_RECENT_MS = 300_000
_SATURATED = 0.8
_HOT_SHARE, _MIN_SAMPLE = 0.2, 50


def findings(job_view: JobView, now_ms: int) -> list[Answer]:
    """The gravest first. docs/monitoring.md lists the kinds and their fields."""
    is_live = job_view.has_workers
    return [
        *_failure(job_view),
        *_shortage(job_view),
        *_silent_workers(job_view),
        *_stuck_calls(job_view),
        *_restarts(job_view, now_ms),
        *_failing_checkpoints(job_view),
        *(stalls(job_view) if is_live else ()),
        *_bottleneck(job_view),
        *(_slow_checkpoint(job_view, now_ms) if is_live else ()),
        *_hot_keys(job_view),
        *_late_records(job_view),
    ]


def _failure(job_view: JobView) -> Iterator[Answer]:
    if error := job_view.job.get("failure"):
        yield finding(
            "failed",
            _sentence(error.partition("\n")[0].removesuffix(".")),
            "The job has ended, and will not restart. Fix the cause, and run it again.",
        )


def _silent_workers(job_view: JobView) -> Iterator[Answer]:
    # One that can say which call it is stuck in has a better finding.
    for worker, seconds in () if job_view.stuck else sorted(job_view.unanswered_seconds.items()):
        if seconds >= _UNANSWERED_SECONDS:
            yield finding(
                "not-answering",
                f"Worker {worker + 1} has not answered for {seconds:.0f} s.",
                "Its process may be suspended, short of memory or cut off, or in a call that keeps "
                f"Python's global lock. After {options.HEARTBEAT_TIMEOUT.key} it counts as lost.",
                subtask=worker,
                seconds=round(seconds, 1),
            )


def _shortage(job_view: JobView) -> Iterator[Answer]:
    if shortage := job_view.job["waiting_for"]:
        yield finding(
            "shortage",
            f"The job waits for {shortage}.",
            f"Add nodes, ask for less with execution.ray.worker.*, or set "
            f"{options.MIN_PARALLELISM.key} to run at what fits.",
        )


def _sentence(text: str) -> str:
    return f"{text[0].upper()}{text[1:]}."


def _place(job_view: JobView, chain: int, subtask: int) -> str:
    parallelism = job_view.parallelism(chain)
    return f" (subtask {subtask + 1} of {parallelism})" if parallelism > 1 else ""


def _stuck_calls(job_view: JobView) -> Iterator[Answer]:
    for stuck in job_view.stuck:
        if not stuck.is_in_operator and stuck.seconds < _OWN_WORK_SECONDS:
            continue
        yield finding(
            "stuck",
            _sentence(stuck.description),
            "Its worker does nothing else meanwhile, and checkpoints wait. Give the call a "
            "timeout, or make it through AsyncDataStream.",
            seconds=round(stuck.seconds, 1),
        )


def _restarts(job_view: JobView, now_ms: int) -> Iterator[Answer]:
    for last in () if job_view.job.get("ending") else job_view.past.failures[:1]:
        if (age_ms := now_ms - last.time_ms) < _RECENT_MS or job_view.state == "restarting":
            times = f"{last.number} times, last " if last.number > 1 else ""
            yield finding(
                "restart",
                f"The job failed {times}{age_ms / 1000:.0f} s ago: {last.failure.brief}",
                "Each restart goes back to the last checkpoint. Mend the cause, or catch the "
                "error in the function.",
                seconds=round(age_ms / 1000, 1),
                failures=last.number,
            )


def _failing_checkpoints(job_view: JobView) -> Iterator[Answer]:
    count, last = job_view.past.outcomes.failed_in_a_row, job_view.past.outcomes.last_failed
    if last:
        which = (
            f"{count} checkpoints in a row have failed. The last one"
            if count > 1
            else "The last checkpoint"
        )
        tolerated = job_view.plan.settings[options.CHECKPOINT_TOLERABLE_FAILURES]
        yield finding(
            "failed-checkpoints",
            f"{which} failed with the reason: {last.reason}",
            "Until one completes, no output is committed, and a restart repeats all the work since "
            f"the last good one. {options.CHECKPOINT_TOLERABLE_FAILURES.key} allows {tolerated:,} "
            "in a row.",
            count=count,
            reason=last.reason,
        )


def _bottleneck(job_view: JobView) -> Iterator[Answer]:
    """The busiest subtask that keeps another waiting, or that fills its worker."""
    subtasks = [each for chain in job_view.chains for each in chain]
    waiting = {
        job_view.chain_of[edge.target]: (share, edge.source)
        for edge in job_view.plan.edges
        if not edge.chained
        and (share := max((s.back_pressured for s in job_view.subtasks(edge.source)), default=0))
        >= BLOCKED
    }
    suspects = [
        each
        for each in subtasks
        if (each.now.task[0] in waiting and each.back_pressured < BLOCKED)
        or sum(other.busy for other in subtasks if other.index == each.index) >= _SATURATED
    ]
    if not suspects:
        return
    slowest = max(suspects, key=lambda each: each.busy)
    chain = slowest.now.task[0]
    costliest = max(slowest.now.operators, key=slowest.share_of)
    share = slowest.share_of(costliest)
    is_clear = share >= 0.5 or len(slowest.now.operators) == 1
    name = job_view.plan.operators[costliest].name if is_clear else job_view.chain_name(chain)
    message = (
        f"{name!r}{_place(job_view, chain, slowest.index)} sets the job's pace: its chain is busy "
        f"{slowest.busy:.0%} of the time, at {slowest.records_per_second:,.0f} records a second"
    )
    message += f", and it takes {share:.0%} of that." if share >= 0.5 else "."
    if chain in waiting:
        blocked, sender = waiting[chain]
        message += (
            f" {job_view.plan.operators[sender].name!r} waits for it {blocked:.0%} of the time."
        )
    yield finding(
        "back-pressure",
        message,
        "Raise the parallelism, or make the function cheaper: `headrace explain` says what keeps "
        "it from native code. If it waits for a service, use AsyncDataStream or a higher capacity.",
        operator=name,
        subtask=slowest.index,
        share=round(slowest.busy, 3),
    )


def _slow_checkpoint(job_view: JobView, now_ms: int) -> Iterator[Answer]:
    records = job_view.past.checkpoints
    oldest_pending = [each for each in records if each.status == IN_PROGRESS][-1:]
    newest_ended = [each for each in records if each.status != IN_PROGRESS][:1]
    for record in oldest_pending + newest_ended:
        if (duration_ms := record.duration_ms(now_ms)) >= _SLOW_CHECKPOINT_MS:
            yield _delay(job_view, record, duration_ms)
            return


def _delay(job_view: JobView, record: CheckpointRecord, duration_ms: int) -> Answer:
    # Those behind a slow subtask are as late as it is, so the first in the job is the cause.
    missing = job_view.plan.tasks() - record.shares.keys()
    slowest_ms = max((share.duration_ms for share in record.shares.values()), default=0)
    late = missing or {
        t for t, share in record.shares.items() if share.duration_ms >= 0.9 * slowest_ms
    }
    chain, subtask = min(late)
    verb = {IN_PROGRESS: "has waited", FAILED: "failed after waiting"}.get(record.status, "waited")
    return finding(
        "checkpoint",
        f"Checkpoint {record.checkpoint_id} {verb} {duration_ms / 1000:.0f} s for "
        f"{job_view.chain_name(chain)!r}{_place(job_view, chain, subtask)}.",
        "Output is committed only when a checkpoint completes. Look there for a slow call or for "
        "large state, which RocksDB with execution.checkpointing.incremental writes in parts.",
        operator=job_view.chain_name(chain),
        subtask=subtask,
        seconds=round(duration_ms / 1000, 1),
    )


def _hot_keys(job_view: JobView) -> Iterator[Answer]:
    for operator_id, operator in job_view.plan.operators.items():
        samples = [part.keys for part in job_view.parts(operator_id) if part.keys]
        distinct = sum(sample.distinct for sample in samples)
        if sum(sample.size for sample in samples) < _MIN_SAMPLE:
            continue
        if distinct == 1 and operator.parallelism == 1:  # as in a window over the whole stream
            continue
        # One key among three is not hot for having a third.
        threshold = max(_HOT_SHARE, min(3 / distinct, 0.8))
        for hot in job_view.commonest_keys(operator_id):
            if hot["share"] >= threshold:
                place = _place(job_view, job_view.chain_of[operator_id], hot["subtask"])
                yield finding(
                    "hot-key",
                    f"The key {hot['key']} has about {hot['share']:.0%} of the records of "
                    f"{operator.name!r}{place}.",
                    "One subtask handles all of a key, so more parallelism will not spread it. "
                    "Filter it out, or aggregate by (key, a small random number) first.",
                    operator=operator.name,
                    **hot,
                )


def _late_records(job_view: JobView) -> Iterator[Answer]:
    for operator_id, operator in job_view.plan.operators.items():
        if late := job_view.counter(LATE_RECORDS, operator_id):
            yield finding(
                "late-records",
                f"{operator.name!r} has dropped {count_of(late, 'late record')}.",
                "Widen the watermark's bound, or use allowed_lateness() or "
                "side_output_late_data().",
                operator=operator.name,
                records=late,
            )
