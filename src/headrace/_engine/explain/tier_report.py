"""Which tier will run each operator, from a dry run of the first subtask of every chain."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import closing
from itertools import islice
from typing import Any

from headrace._engine.core import options
from headrace._engine.core.clock import Clock
from headrace._engine.core.elements import Batch
from headrace._engine.core.sources import SourceReaderContext
from headrace._engine.operators.context import Attempt
from headrace._engine.operators.source import SourceOperator
from headrace._engine.plan.job_plan import JobPlan
from headrace._engine.protocol.messages import Deployment
from headrace._engine.worker.task import TaskParts
from headrace._engine.worker.tiering import obstacle
from headrace._engine.worker.wiring import Wiring

_SAMPLED_RECORDS = 1000
_SAMPLED_SPLITS = 4
_MAX_READINGS = 100


class _NoHost:
    clock = Clock()

    def report(self, message: Any) -> None: ...

    def send(self, worker: int, frame: Any) -> None: ...

    def in_background(self, work: Callable[[], None]) -> None: ...

    def wake(self) -> None: ...


Verdict = tuple[str | None, str]
"""An operator's id and its tier, or without an id a remark."""


def tiers(plan: JobPlan) -> Iterator[str]:
    for operator_id, text in _verdicts(plan):
        yield f"{plan.operators[operator_id].name}: {text}" if operator_id else text


def tiers_by_operator(plan: JobPlan) -> dict[str, str]:
    known = {operator_id: text for operator_id, text in _verdicts(plan) if operator_id}
    return dict.fromkeys(plan.operators, "interpreted") | known


def _verdicts(plan: JobPlan) -> Iterator[Verdict]:
    mode = plan.settings[options.NATIVE_TIER]
    if why := f"{options.NATIVE_TIER.key} is off" if mode == "off" else obstacle():
        yield None, f"All is interpreted: {why}"
        return
    deployment = Deployment(plan, 0, Attempt("explain", 0, 0, True), None, frozenset(), {})
    wiring = Wiring(deployment, _NoHost(), lambda *_: None)
    sent: dict[str, list[tuple[Batch, int]]] = defaultdict(list)
    types: dict[str, list[tuple[int, Any]]] = defaultdict(list)
    try:
        for task in wiring.build_tasks():
            try:
                yield from list(_dry_run(task.parts, sent, types, mode == "always"))
            except Exception as error:  # a running job stays interpreted too if planning fails
                for link in task.parts.links:
                    why = f"interpreted: planning its chain raised {error!r}"
                    yield link.operator.context.operator_id, why
    finally:
        for operator in wiring.operators:
            operator.tables.close()


def _dry_run(
    parts: TaskParts,
    sent: dict[str, list[tuple[Batch, int]]],
    types: dict[str, list[tuple[int, Any]]],
    is_forced: bool,
) -> Iterator[Verdict]:
    """`sent` has each chain's input, by its head, and `types` their types. Both get this one's."""
    from headrace._engine.native.dry_run import DryRun

    for outlet in parts.outlets:
        received, index = sent[outlet.edge.target], outlet.edge.input_index
        for channel in outlet.channels:
            channel.is_local, channel.limit = True, math.inf  # type: ignore[assignment]
            channel.deliver = _collector(received, index)
    dry_run, head = DryRun(parts.links), parts.links[0].operator
    batches = sent[head.context.operator_id]
    if isinstance(head, SourceOperator) and dry_run.may_sample(head):
        try:
            batches += ((batch, 0) for batch in _first_batches(head))
        except Exception as error:
            yield None, f"{head.context.name} gave no sample: {error}"
    budgets = defaultdict[int, int](lambda: _SAMPLED_RECORDS)
    for batch, index in batches:
        if part := batch.part(0, budgets[index]):
            budgets[index] -= len(part)
            dry_run.feed(part, index)
    for index, columns in types[head.context.operator_id]:
        dry_run.declare(index, columns)
    dry_run.end()
    for outlet in parts.outlets:
        outlet.flush()
    for link, verdict in dry_run.verdicts(is_forced):
        yield link.operator.context.operator_id, verdict
    for outlet in parts.outlets:
        if columns := dry_run.sent.get(outlet):
            types[outlet.edge.target].append((outlet.edge.input_index, columns))


def _collector(received: list[tuple[Batch, int]], index: int) -> Callable[[Any], None]:
    return lambda element: received.append((element, index)) if isinstance(element, Batch) else None


def _first_batches(reader: SourceOperator) -> Iterator[Batch]:
    source, count = reader.source, 0
    with closing(source):
        source.reader_context = SourceReaderContext(is_sampling=True)
        source.open(reader.runtime_context)
        for split in islice(source.list_splits(1), _SAMPLED_SPLITS):
            for reading in islice(source.read(split, None), _MAX_READINGS):
                batch = reader.as_batch(reading[0])
                batch.split, count = split, count + len(batch)
                yield batch
                if count >= _SAMPLED_RECORDS:
                    return
