"""Reads a task's statistics, on the worker's thread and between two steps."""

import heapq
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from typing import Any

from headrace._engine.core.arguments import shorten
from headrace._engine.core.metrics import Metrics
from headrace._engine.operators.assigner import WatermarkAssigner
from headrace._engine.operators.base import Operator
from headrace._engine.operators.chain import Link
from headrace._engine.operators.source import SourceOperator
from headrace._engine.operators.source_function import SourceFunctionOperator
from headrace._engine.protocol.statistics import (
    AssignerStatistics,
    InputTime,
    KeySample,
    OperatorStatistics,
    ReaderStatistics,
    TaskStatistics,
)
from headrace._engine.protocol.totals import RECORDS_IN, RECORDS_OUT, Totals
from headrace._engine.worker.gate_task import GateTask
from headrace._engine.worker.task import Task

_MAX_SPLITS = 64
_MAX_KEYS = 5


def start_counting(links: list[Link]) -> None:
    for link in links:
        link.probe.counts = not _is_one_for_one(link)


def _is_one_for_one(link: Link) -> bool:
    """Then its output need not be counted."""
    kind, is_batch = link.operator.kind, link.operator.context.job.batch_mode
    has_tags = len(link.streams()) > 1
    is_rolling = kind == "reduce" and not is_batch
    return not has_tags and (is_rolling or kind in ("source", "map", "watermarks"))


def _flows(task: Task) -> Iterator[tuple[Link, int, int]]:
    """Each operator, with the records that it has received and sent."""
    received = {task.parts.links[0]: task.meter.records}
    for link in task.parts.links:
        sent = {tag: tally.records for tag, tally in link.probe.tallies.items()}
        if _is_one_for_one(link):
            sent = {None: received[link]}
        for route in link.routes:
            if isinstance(route.target, Link):
                received[route.target] = sent.get(route.tag.tag_id if route.tag else None, 0)
        yield link, received[link], sum(sent.values())


def totals_of(tasks: list[Task]) -> Totals:
    """Unlike `statistics_of`, it calls no code of the user's."""
    totals = Totals()
    for task in tasks:
        for link, received, sent in _flows(task):
            operator_id = link.operator.context.operator_id
            totals.records[operator_id, RECORDS_IN] = received
            totals.records[operator_id, RECORDS_OUT] = sent
            for name, count in link.operator.counters.items():
                totals.counters[operator_id, name] = count
    return totals


def statistics_of(task: Task, now: float, is_counted: bool) -> TaskStatistics:
    meter, head = task.meter, task.parts.links[0]
    operators = {}
    for link, received, sent in _flows(task):
        operator, probe = link.operator, link.probe
        operators[operator.context.operator_id] = OperatorStatistics(
            received if is_counted else None,
            sent if is_counted else None,
            operator.output_watermark,
            now - meter.watermark_moved_at[link],
            _is_idle(operator),
            operator.uses_event_time(),
            task.tiering.tier_of(link),
            {**operator.counters},
            probe.seconds,
            _key_sample(link),
            _of_assigner(operator) if isinstance(operator, WatermarkAssigner) else None,
            _of_reader(operator) if isinstance(operator, SourceOperator) else None,
            dict(_numbers(operator.runtime_context.get_metrics_group())),
        )
    return TaskStatistics(
        task.parts.task_id,
        now - meter.started,
        now - meter.last_record_at,
        meter.records,
        meter.busy_seconds,
        meter.blocked_seconds(now),
        meter.sampler.seconds,
        operators,
        [InputTime(*each) for each in task.input_times()] if isinstance(task, GateTask) else [],
        head.operator.progress() if isinstance(head.operator, SourceOperator) else None,
    )


def _key_sample(link: Link) -> KeySample | None:
    if not (counts := Counter(link.probe.keys)):
        return None
    commonest = [(shorten(key), count) for key, count in counts.most_common(_MAX_KEYS)]
    return KeySample(counts.total(), len(counts), commonest)


def _is_idle(operator: Operator) -> bool:
    if isinstance(operator, WatermarkAssigner):
        return not operator.is_silent and operator.times.idle
    if isinstance(operator, SourceFunctionOperator):
        return operator.is_idle
    return isinstance(operator, SourceOperator) and not operator.splits


def _of_reader(reader: SourceOperator) -> ReaderStatistics:
    # A source function has one split in each subtask, which its user never sees.
    names = () if reader.has_thread else islice(reader.splits, _MAX_SPLITS)
    return ReaderStatistics([f"split {name}" for name in names], len(reader.splits))


def _of_assigner(assigner: WatermarkAssigner) -> AssignerStatistics | None:
    if assigner.is_silent:
        return None
    times = assigner.times
    own = f"subtask {assigner.context.subtask + 1}"
    slowest = heapq.nsmallest(
        _MAX_SPLITS, times.splits.items(), key=lambda item: (item[1].idle, item[1].watermark)
    )
    splits = [
        InputTime(own if name is None else f"split {name}", time.watermark, time.idle)
        for name, time in slowest
    ]
    has_timeout = bool(assigner.strategy._idle_timeout_ms)
    drift_ms = assigner.alignment.drift_ms if assigner.alignment and assigner.paces_reader else None
    return AssignerStatistics(splits, assigner.per_split, times.highest(), has_timeout, drift_ms)


def _numbers(metrics: Any) -> Iterator[tuple[str, float]]:
    """A gauge that raises, or gives no number, is left out: watching must not fail a job."""
    assert isinstance(metrics, Metrics)
    for name, read in metrics.readers():
        with suppress(Exception):
            value: Any = read()
            if isinstance(value, dict):
                yield from (
                    (f"{name}.{part}", float(n)) for part, n in value.items() if n is not None
                )
            elif not isinstance(value, str):
                yield name, float(value)
