"""From a picture of a job to what holds it back, and what to do about that."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from headrace._engine.core import options
from headrace._engine.core.clock import MAX_TIMESTAMP, MIN_TIMESTAMP
from headrace._engine.core.log import count_of
from headrace._engine.monitor.control import Answer
from headrace._engine.monitor.picture import Picture, Subtask, known_time
from headrace._engine.operators.base import LATE_RECORDS
from headrace._engine.runtime.history import FAILED, IN_PROGRESS, CheckpointRecord
from headrace._engine.runtime.statistics import Clockwork
from headrace._engine.time.stalls import describe_time

_STILL_SECONDS = 2
_OWN_WORK_SECONDS = 10
"""How long a worker may take to start or to compile."""
_SLOW_CHECKPOINT_MS = 2000
_RECENT_MS = 300_000
_BLOCKED, _SATURATED = 0.5, 0.8
_HOT_SHARE, _MIN_SAMPLE = 0.2, 50


def findings(picture: Picture, now_ms: int) -> list[Answer]:
    """The gravest first. docs/monitoring.md lists the kinds and their fields."""
    return [
        *_shortage(picture),
        *_stuck_calls(picture),
        *_restarts(picture, now_ms),
        *_held_watermarks(picture),
        *_missing_watermarks(picture),
        *_bottleneck(picture),
        *_slow_checkpoint(picture, now_ms),
        *_hot_keys(picture),
        *_late_records(picture),
    ]


def _finding(kind: str, message: str, fix: str, **details: Any) -> Answer:
    return {"kind": kind, "message": message, "fix": fix, **details}


def _shortage(picture: Picture) -> Iterator[Answer]:
    if shortage := picture.job["waiting_for"]:
        yield _finding(
            "shortage",
            f"The job waits for {shortage}.",
            f"Add nodes, ask for less with execution.ray.worker.*, or set "
            f"{options.MIN_PARALLELISM.key} to run at what fits.",
        )


def _sentence(text: str) -> str:
    return f"{text[0].upper()}{text[1:]}."


def _place(picture: Picture, chain: int, subtask: int) -> str:
    parallelism = picture.parallelism(chain)
    return f" (subtask {subtask + 1} of {parallelism})" if parallelism > 1 else ""


def _upstream(picture: Picture, operator_id: str) -> set[str]:
    found = {operator_id}
    for edge in reversed(picture.plan.edges):
        if edge.target in found:
            found.add(edge.source)
    return found


def _stuck_calls(picture: Picture) -> Iterator[Answer]:
    for stuck in picture.stuck:
        if not stuck.is_in_operator and stuck.seconds < _OWN_WORK_SECONDS:
            continue
        yield _finding(
            "stuck",
            _sentence(stuck.description),
            "Its worker does nothing else meanwhile, and checkpoints wait. Give the call a "
            "timeout, or make it through AsyncDataStream.",
            seconds=round(stuck.seconds, 1),
        )


def _restarts(picture: Picture, now_ms: int) -> Iterator[Answer]:
    for time_ms, failure in picture.past.failures[:1]:
        if now_ms - time_ms < _RECENT_MS or picture.job["status"] == "RESTARTING":
            yield _finding(
                "restart",
                f"The job failed {(now_ms - time_ms) / 1000:.0f} s ago: {failure.brief}",
                "Each restart goes back to the last checkpoint. Mend the cause, or catch the "
                "error in the function.",
                seconds=round((now_ms - time_ms) / 1000, 1),
            )


class _Hold(NamedTuple):
    """One subtask of an assigner."""

    operator_id: str
    subtask: Subtask
    watermark: int
    clockwork: Clockwork

    @property
    def is_idle(self) -> bool:
        return all(split.is_idle for split in self.clockwork.splits)


def _holds(picture: Picture) -> list[_Hold]:
    return [
        _Hold(operator_id, subtask, part.watermark, part.clockwork)
        for subtasks in picture.chains
        for subtask in subtasks
        for operator_id, part in subtask.now.operators.items()
        if part.clockwork
    ]


def _held_watermarks(picture: Picture) -> Iterator[Answer]:
    """For each keyed operator, the slowest of all the input that reaches it."""
    holds, named = _holds(picture), set()
    for operator_id, operator in picture.plan.operators.items():
        upstream = _upstream(picture, operator_id) if operator.keyed else set()
        peers = [h for h in holds if h.operator_id in upstream and h.watermark < MAX_TIMESTAMP]
        if not peers:
            continue
        active = [each for each in peers if not each.is_idle]
        slowest = (min if active else max)(active or peers, key=lambda each: each.watermark)
        is_still = slowest.clockwork.still_seconds >= _STILL_SECONDS
        # Rates that reach back to before it stopped would show records that no longer come.
        rate_seconds = slowest.subtask.gain(lambda task: task.seconds)
        is_alone = all(each.clockwork.highest <= slowest.watermark for each in peers)
        if is_alone and slowest.subtask.records_per_second:
            is_still = is_still and slowest.clockwork.still_seconds >= rate_seconds
        # Input that cannot be read for back-pressure is not silent, and has its own finding.
        if (
            is_still
            and slowest.subtask.back_pressured < _BLOCKED
            and slowest.operator_id not in named
        ):
            named.add(slowest.operator_id)
            yield _hold(picture, slowest, max(each.clockwork.highest for each in peers), peers)


def _hold(picture: Picture, hold: _Hold, highest: int, peers: list[_Hold]) -> Answer:
    name, seconds = picture.plan.operators[hold.operator_id].name, hold.clockwork.still_seconds
    is_known = known_time(hold.watermark) is not None
    place = f"at {describe_time(hold.watermark)}" if is_known else "before its first record"
    details = {
        "operator": name,
        "watermark": known_time(hold.watermark),
        "seconds": round(seconds, 1),
    }
    is_reading = any(each.subtask.records_per_second for each in peers)
    split = None if hold.is_idle else hold.clockwork.splits[0]
    if split and split.watermark < highest:
        return _finding(
            "watermark",
            f"The watermark of {name!r} has been held for {seconds:.0f} s by {split.name}, "
            f"{place}, while other input has reached {describe_time(highest)}.",
            "Windows and timers wait. If that input may be silent, "
            + ("shorten the timeout of" if hold.clockwork.has_idle_timeout else "use")
            + " with_idleness(); if files are in time order by name, use in_time_order().",
            input=split.name,
            **details,
        )
    idleness = "" if hold.clockwork.has_idle_timeout else "use with_idleness() and "
    cause, fix = (
        ("no record brings a later timestamp", "Check that timestamps are in milliseconds.")
        if is_reading
        else (
            "the whole stream is quiet",
            f"The last windows wait for a later record. To have event time go on with the clock, "
            f"{idleness}set {options.WATERMARK_ADVANCE.key} to true.",
        )
    )
    message = f"The watermark of {name!r} has stood {place} for {seconds:.0f} s: {cause}."
    return _finding("watermark", message, fix, input=None, **details)


def _missing_watermarks(picture: Picture) -> Iterator[Answer]:
    assigners = {hold.operator_id for hold in _holds(picture)}
    for operator_id, operator in picture.plan.operators.items():
        if operator.kind not in ("aligned window", "interval join") or picture.plan.batch_mode:
            continue
        upstream = _upstream(picture, operator_id)
        is_heard = all(picture.parts(each) for each in upstream)
        if (
            is_heard
            and not upstream & assigners
            and picture.watermark(operator_id) == MIN_TIMESTAMP
        ):
            yield _finding(
                "watermark",
                f"{operator.name!r} works in event time, but has had no watermark.",
                "Give the source a watermark strategy, or use assign_timestamps_and_watermarks().",
                operator=operator.name,
                input=None,
                watermark=None,
                seconds=round(picture.subtasks(operator_id)[0].now.seconds, 1),
            )


def _bottleneck(picture: Picture) -> Iterator[Answer]:
    """The busiest subtask that keeps another waiting, or that fills its worker."""
    subtasks = [each for chain in picture.chains for each in chain]
    waiting = {
        picture.chain_of[edge.target]: (share, edge.source)
        for edge in picture.plan.edges
        if not edge.chained
        and (share := max((s.back_pressured for s in picture.subtasks(edge.source)), default=0))
        >= _BLOCKED
    }
    suspects = [
        each
        for each in subtasks
        if (each.now.task[0] in waiting and each.back_pressured < _BLOCKED)
        or sum(other.busy for other in subtasks if other.index == each.index) >= _SATURATED
    ]
    if not suspects:
        return
    slowest = max(suspects, key=lambda each: each.busy)
    chain = slowest.now.task[0]
    costliest = max(slowest.now.operators, key=slowest.share_of)
    share = slowest.share_of(costliest)
    is_clear = share >= 0.5 or len(slowest.now.operators) == 1
    name = picture.plan.operators[costliest].name if is_clear else picture.chain_name(chain)
    message = (
        f"{name!r}{_place(picture, chain, slowest.index)} sets the job's pace: its chain is busy "
        f"{slowest.busy:.0%} of the time, at {slowest.records_per_second:,.0f} records a second"
    )
    message += f", and it takes {share:.0%} of that." if share >= 0.5 else "."
    if chain in waiting:
        blocked, sender = waiting[chain]
        message += (
            f" {picture.plan.operators[sender].name!r} waits for it {blocked:.0%} of the time."
        )
    yield _finding(
        "back-pressure",
        message,
        "Raise the parallelism, or make the function cheaper: `headrace explain` says what keeps "
        "it from native code. If it waits for a service, use AsyncDataStream or a higher capacity.",
        operator=name,
        subtask=slowest.index,
        share=round(slowest.busy, 3),
    )


def _slow_checkpoint(picture: Picture, now_ms: int) -> Iterator[Answer]:
    records = picture.past.checkpoints
    oldest_pending = [each for each in records if each.status == IN_PROGRESS][-1:]
    newest_ended = [each for each in records if each.status != IN_PROGRESS][:1]
    for record in oldest_pending + newest_ended:
        if (duration_ms := record.duration_ms(now_ms)) >= _SLOW_CHECKPOINT_MS:
            yield _delay(picture, record, duration_ms)
            return


def _delay(picture: Picture, record: CheckpointRecord, duration_ms: int) -> Answer:
    # Those behind a slow subtask are as late as it is, so the first in the job is the cause.
    missing = picture.plan.tasks() - record.shares.keys()
    slowest_ms = max((share.duration_ms for share in record.shares.values()), default=0)
    late = missing or {
        t for t, share in record.shares.items() if share.duration_ms >= 0.9 * slowest_ms
    }
    chain, subtask = min(late)
    verb = {IN_PROGRESS: "has waited", FAILED: "failed after waiting"}.get(record.status, "waited")
    return _finding(
        "checkpoint",
        f"Checkpoint {record.checkpoint_id} {verb} {duration_ms / 1000:.0f} s for "
        f"{picture.chain_name(chain)!r}{_place(picture, chain, subtask)}.",
        "Output is committed only when a checkpoint completes. Look there for a slow call or for "
        "large state, which RocksDB with execution.checkpointing.incremental writes in parts.",
        operator=picture.chain_name(chain),
        subtask=subtask,
        seconds=round(duration_ms / 1000, 1),
    )


def _hot_keys(picture: Picture) -> Iterator[Answer]:
    for operator_id, operator in picture.plan.operators.items():
        samples = [part.keys for part in picture.parts(operator_id) if part.keys]
        distinct = sum(sample.distinct for sample in samples)
        if sum(sample.size for sample in samples) < _MIN_SAMPLE:
            continue
        if distinct == 1 and operator.parallelism == 1:  # as in a window over the whole stream
            continue
        # One key among three is not hot for having a third.
        threshold = max(_HOT_SHARE, min(3 / distinct, 0.8))
        for hot in picture.commonest_keys(operator_id):
            if hot["share"] >= threshold:
                place = _place(picture, picture.chain_of[operator_id], hot["subtask"])
                yield _finding(
                    "hot-key",
                    f"The key {hot['key']} has about {hot['share']:.0%} of the records of "
                    f"{operator.name!r}{place}.",
                    "One subtask handles all of a key, so more parallelism will not spread it. "
                    "Filter it out, or aggregate by (key, a small random number) first.",
                    operator=operator.name,
                    **hot,
                )


def _late_records(picture: Picture) -> Iterator[Answer]:
    for operator_id, operator in picture.plan.operators.items():
        if late := picture.counter(LATE_RECORDS, operator_id):
            yield _finding(
                "late-records",
                f"{operator.name!r} has dropped {count_of(late, 'late record')}.",
                "Widen the watermark's bound, or use allowed_lateness() or "
                "side_output_late_data().",
                operator=operator.name,
                records=late,
            )
