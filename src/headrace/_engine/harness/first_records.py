"""The first keys and records that a job would make, for `headrace check`.

A running job compares them with the saved state when they come. To say the same beforehand, a few
records are read from the sources, and go through those functions that have no side effects.
"""

import time
from collections.abc import Iterator
from contextlib import closing, suppress
from dataclasses import replace
from itertools import islice
from typing import Any

from headrace._engine.core.clock import MAX_TIMESTAMP, Clock
from headrace._engine.core.conversion import converter
from headrace._engine.core.elements import Watermark
from headrace._engine.core.parsing import Packed
from headrace._engine.core.sources import SourceReaderContext
from headrace._engine.effects.analysis import HOOKS, entry_points_in, user_code_in
from headrace._engine.harness.manual_run import ManualClock, ManualRun
from headrace._engine.matching.claims import NEVER_OPENED, dry_context, is_harmless
from headrace._engine.operators.assigner import WatermarkAssigner
from headrace._engine.operators.base import Output
from headrace._engine.operators.chain import unpacked
from headrace._engine.operators.context import OperatorContext
from headrace._engine.plan.job_plan import EdgePlan, JobPlan
from headrace._engine.plan.profiles import code_of
from headrace._engine.state.serializer import Serializer

Positions = dict[str, list[tuple[str, Any]]]
"""By source: its splits, each with the position from which the job would read it."""

_MAX_RECORDS = 1000
_MAX_SPLITS = 4
_PATIENCE_SECONDS = 1.0
_PAUSE_SECONDS = 0.02


def first_records(
    plan: JobPlan, serializer: Serializer, targets: list[str], positions: Positions
) -> dict[str, tuple[Any, Any]]:
    """The first key and record of each of these keyed operators that the sample reaches."""
    context = dry_context(plan, serializer)
    inputs = [edge for edge in plan.edges if edge.target in targets]
    part = _harmless_part(replace(plan, settings=context.settings), serializer, inputs)
    received: dict[int, list[Output]] = {e.number: [] for e in inputs if e.source in part.operators}
    run = ManualRun(part, serializer, ManualClock(Clock().now_ms()))
    for number, outputs in received.items():
        run.tap(plan.edges[number].source, plan.edges[number].tag, outputs)
    with closing(run), suppress(Exception):  # the job itself reports what fails
        run.open(None)
        for key in part.sources:
            with suppress(Exception), closing(_sample(plan, serializer, key, positions)) as sample:
                for value, timestamp in islice(sample, _MAX_RECORDS):
                    run.send(key, value, timestamp)
                    if all(received.values()):
                        break
        for key in part.sources:
            run.send_event(key, Watermark(MAX_TIMESTAMP))
    found = {}
    for number, outputs in received.items():
        selector = serializer.loads(plan.edges[number].pickled)[0]
        with suppress(Exception):
            if outputs and _runs_harmlessly([selector]):
                found[plan.edges[number].target] = selector.get_key(outputs[0][0]), outputs[0][0]
    return found


def _runs_harmlessly(holders: list[Any]) -> bool:
    hooks = (getattr(each, name, None) for each in user_code_in(holders) for name in HOOKS[:3])
    return is_harmless(*entry_points_in(holders), *hooks)


def _harmless_part(plan: JobPlan, serializer: Serializer, inputs: list[EdgePlan]) -> JobPlan:
    """The operators upstream of these edges that may run, and whose own inputs may."""
    needed = {key for edge in inputs for key in plan.upstream_of(edge.source)}
    operators = {}
    for key in filter(needed.__contains__, plan.operators):
        planned, edges = plan.operators[key], [edge for edge in plan.edges if edge.target == key]
        operator, *rest = serializer.loads(planned.pickled)
        if isinstance(operator, WatermarkAssigner):
            operator.per_split = False
            planned = replace(planned, pickled=serializer.dumps((operator, *rest)))
        if key in plan.sources:
            may_run = plan.sources[key].can_replay()
        else:
            selectors = [serializer.loads(edge.pickled)[0] for edge in edges]
            may_run = planned.kind not in NEVER_OPENED and all(e.source in operators for e in edges)
            may_run = may_run and _runs_harmlessly([*code_of(operator), *selectors])
        if may_run:
            operators[key] = planned
    is_used = {key for e in inputs if e.source in operators for key in plan.upstream_of(e.source)}
    operators = {key: each for key, each in operators.items() if key in is_used}
    sources = {key: source for key, source in plan.sources.items() if key in operators}
    return replace(plan, operators=operators, sources=sources, sinks={})


def _sample(plan: JobPlan, serializer: Serializer, key: str, positions: Positions) -> Any:
    """The records that come next. A job that has caught up has none, so the first ones follow."""
    planned, splits = plan.operators[key], positions[key][:_MAX_SPLITS]
    reader, converts_to, _ = serializer.loads(planned.pickled)
    names, sizes = (key, planned.name, planned.name), (0, 1, planned.key_groups)
    reader.setup(OperatorContext(dry_context(plan, serializer), *names, *sizes, False, True))
    convert = converter(converts_to) or (lambda value: value)
    with closing(reader.source) as source:
        source.reader_context = SourceReaderContext(is_sampling=True)
        source.open(reader.runtime_context)
        for split, position in (*splits, *((s, None) for s, at in splits if at is not None)):
            for value, timestamp in _records(reader, split, position, len(splits)):
                yield convert(value), timestamp


def _records(reader: Any, split: str, position: Any, shares: int) -> Iterator[Output]:
    deadline = time.monotonic() + _PATIENCE_SECONDS / shares
    for reading in reader.source.read(split, position):
        batch = reader.as_batch(reading[0])
        if isinstance(batch.values, Packed):
            batch = unpacked(batch, 0, len(batch))
        yield from zip(batch.values, batch.timestamps or [None] * len(batch), strict=True)
        if time.monotonic() > deadline:
            return
        time.sleep(0 if len(batch) else _PAUSE_SECONDS)
