"""A plan's operators, run one call at a time on the caller's thread and on the caller's clock."""

from collections import deque
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial
from typing import Any

from headrace._engine.checkpoint.reading import Checkpoint
from headrace._engine.core.clock import MAX_TIMESTAMP, Clock
from headrace._engine.core.elements import Barrier, Batch, EndOfData, Event, Idleness, Watermark
from headrace._engine.core.process_functions import OutputTag, TimeDomain
from headrace._engine.inspection.entries import Entry, keyed_entries
from headrace._engine.inspection.rewriting import write_part
from headrace._engine.matching.edits import watch_and_restore
from headrace._engine.matching.match import match_job
from headrace._engine.operators.base import Output
from headrace._engine.operators.chain import Chain, Link, Route
from headrace._engine.operators.context import Attempt, JobContext, OperatorContext
from headrace._engine.operators.loop import Loop, Record
from headrace._engine.operators.timed import TimedOperator
from headrace._engine.plan.job_plan import JobPlan
from headrace._engine.state.copying import isolate
from headrace._engine.state.serializer import Serializer
from headrace._engine.state.tables import pieces_of
from headrace._engine.time.merger import WatermarkMerger


class ManualClock(Clock):
    def __init__(self, time_ms: int) -> None:
        self.time_ms = time_ms

    def monotonic(self) -> float:
        return self.time_ms / 1000

    def now_ms(self) -> int:
        return self.time_ms


@dataclass
class _Outlet:
    on_record: Callable[[Any, int | None], None]
    send_event: Callable[[Event], None]

    def write(self, loop: Loop, record: Record) -> None:
        take = loop.bind(self.on_record, "take")
        loop.line(f"{take}(isolate({record.value}), {record.timestamp})")


class _Step:
    """One operator, with a channel for each edge that leads to it."""

    def __init__(self, link: Link, channels: int) -> None:
        self.link = link
        self.operator = link.operator
        self.chain = Chain(link)
        self._merger = WatermarkMerger(channels)
        self._open_channels = channels

    def process(self, input_index: int, value: Any, timestamp: int | None) -> None:
        _run(self.chain.process(Batch([value], [timestamp]), input_index, 0, 1))

    def handle(self, channel: int, event: Event) -> None:
        if isinstance(event, EndOfData):
            self._open_channels -= 1
            if not self._open_channels:
                _run(self.chain.handle(event))
        elif isinstance(event, (Watermark, Idleness)):
            for merged in self._merger.merge(channel, event):
                _run(self.chain.handle(merged))


def _run(work: Iterator[None]) -> None:
    deque(work, maxlen=0)


class ManualRun:
    """The plan's sources do not run: the caller speaks for them. Call `tap` before `open`."""

    def __init__(self, plan: JobPlan, serializer: Serializer, clock: ManualClock) -> None:
        self._plan = plan
        self._clock = clock
        self._checkpoint_id = 0
        self._job = JobContext(
            Attempt("harness", 0, 0, is_first=True),
            plan.settings,
            plan.batch_mode,
            clock,
            serializer,
            report=lambda message: None,
            wake=lambda: None,
        )
        self._cleanup = ExitStack()
        self._steps: dict[str, _Step] = {}
        self._inputs: dict[str, list[_Outlet]] = {source: [] for source in plan.sources}
        for operator_id, operator in plan.operators.items():
            if operator_id not in plan.sources:
                self._add_step(operator_id, Link(*serializer.loads(operator.pickled)))

    def _add_step(self, operator_id: str, link: Link) -> None:
        edges = [edge for edge in self._plan.edges if edge.target == operator_id]
        step = self._steps[operator_id] = _Step(link, len(edges))
        for channel, edge in enumerate(edges):
            if edge.ships_keys:
                link.key_selectors[edge.input_index] = self._job.serializer.loads(edge.pickled)[0]
            outlet = _Outlet(partial(step.process, edge.input_index), partial(step.handle, channel))
            self._attach(edge.source, edge.tag, outlet)

    def _attach(self, operator_id: str, tag: OutputTag | None, outlet: _Outlet) -> None:
        if operator_id in self._inputs:
            self._inputs[operator_id].append(outlet)
        else:
            self._steps[operator_id].link.routes.append(Route(tag, outlet))

    def tap(self, operator_id: str, tag: OutputTag | None, outputs: list[Output]) -> None:
        """Have what the operator emits appended to `outputs`."""
        outlet = _Outlet(lambda *output: outputs.append(output), lambda event: None)
        self._attach(operator_id, tag, outlet)

    def open(self, checkpoint: Checkpoint | None) -> None:
        if checkpoint:
            checkpoint = match_job(self._plan, self._job.serializer, checkpoint).checkpoint
        saved = checkpoint.metadata.operators if checkpoint else {}
        self._checkpoint_id = checkpoint.metadata.checkpoint_id if checkpoint else 0
        for operator_id, step in reversed(self._steps.items()):
            plan, operator = self._plan.operators[operator_id], step.operator
            names = operator_id, plan.name, plan.name
            operator.setup(
                OperatorContext(
                    self._job, *names, 0, 1, plan.key_groups, plan.keyed, True, plan.first_id
                )
            )
            self._cleanup.callback(operator.tables.close)
            self._cleanup.callback(operator.dispose)
            state = saved.get(operator_id)
            is_rescaled = bool(state and len(state.subtasks) > 1)
            watch_and_restore(step.link, plan, checkpoint if state else None, is_rescaled)
            operator.initialize_state()
            operator.open()
            step.link.watch.confirm_states(operator)
            for selector in step.link.key_selectors.values():
                operator.open_function(selector)
        for step in self._steps.values():
            if step.operator.has_keys_behind:
                _run(step.chain.emit(step.link, step.operator.catch_up()))

    def send(self, source_id: str, value: Any, timestamp: int | None) -> None:
        for outlet in self._inputs[source_id]:
            outlet.on_record(isolate(value), timestamp)
        self._settle()

    def send_event(self, source_id: str, event: Event) -> None:
        for outlet in self._inputs[source_id]:
            outlet.send_event(event)
        self._settle()

    def end_input(self) -> None:
        for event in (Watermark(MAX_TIMESTAMP), EndOfData()):
            for source_id in self._inputs:
                self.send_event(source_id, event)

    def advance_clock(self, time_ms: int) -> None:
        """It stops at each timer on the way. Unlike a job's, it has no millisecond to wait out."""
        clock = self._clock
        while (due := self._next_timer()) and due[0] <= time_ms:
            earliest, step, operator = due
            clock.time_ms = max(clock.time_ms, earliest)
            timers = operator.processing_timers.due(clock.time_ms)
            _run(step.chain.emit(step.link, operator.fire(timers, TimeDomain.PROCESSING_TIME)))
        clock.time_ms = time_ms
        self._settle()

    def _next_timer(self) -> tuple[int, _Step, TimedOperator] | None:
        waiting = [
            (earliest, step, operator)
            for step in self._steps.values()
            if isinstance(operator := step.operator, TimedOperator)
            and not operator.closed
            and (earliest := operator.processing_timers.earliest()) is not None
        ]
        return min(waiting, key=lambda each: each[0], default=None)

    def _settle(self) -> None:
        for step in self._steps.values():
            if step.chain.due_at(step.link) <= self._clock.monotonic():
                _run(step.chain.on_due(step.link))
            step.operator.end_batch()

    def keyed_state(self) -> Iterator[Entry]:
        """Copies, taken without telling the functions of a snapshot."""
        for operator_id, step in self._steps.items():
            tables = step.operator.tables
            if tables.filled_declarations():
                frozen = tables.freeze()
                try:
                    blocks = [block for _, block in filter(None, frozen.blocks())]
                finally:
                    frozen.release()
                loads = self._job.serializer.loads
                pieces = (piece for block in blocks for piece in pieces_of(block, loads))
                yield from keyed_entries(operator_id, 0, tables.declarations, pieces)

    def checkpoint(self) -> Checkpoint:
        for step in self._steps.values():
            if step.operator.before_barrier():
                self._settle()
        self._checkpoint_id += 1
        now = self._clock.now_ms()
        barrier = Barrier(self._checkpoint_id, timestamp=now, is_portable=True)
        snapshots = [step.operator.snapshot(barrier) for step in self._steps.values()]
        for step, snapshot in zip(self._steps.values(), snapshots, strict=True):
            step.link.watch.describe(step.operator, snapshot.state)
        part = write_part(snapshots, 0, None, "task-0-0")
        for step in self._steps.values():
            step.operator.commit(self._checkpoint_id, is_last=False)
            step.operator.notify_complete(self._checkpoint_id)
        metadata = self._plan.metadata(self._checkpoint_id, now, False, [part])
        return Checkpoint(metadata, None, part.held)

    def close(self) -> None:
        self._cleanup.close()
