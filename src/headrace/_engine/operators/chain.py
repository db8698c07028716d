"""Operators that hand records on without a channel, fused into one loop.

A chain is a tree. Records enter at its head, and leave through outlets or end in sinks. A second
loop starts behind each operator that emits on its own, from a timer say. Loops are written when
first needed, which is after `open`, so that they see the functions as they will run.
"""

import itertools
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from functools import partial
from typing import Any, Protocol

from headrace._engine.checkpoint.writing import OperatorSnapshot
from headrace._engine.core.conversion import converter, exact_class
from headrace._engine.core.elements import Barrier, Batch, Event, OperatorEvent, Watermark
from headrace._engine.core.functions import KeySelector
from headrace._engine.core.parsing import Packed
from headrace._engine.core.places import NO_ORIGIN
from headrace._engine.core.process_functions import OutputTag
from headrace._engine.core.typeinfo import TypeInformation
from headrace._engine.operators.base import BATCH, EVENT, Operator, Output
from headrace._engine.operators.loop import Emitter, Loop, Record, Run, Sharing
from headrace._engine.operators.probes import Probe
from headrace._engine.operators.source import SourceOperator
from headrace._engine.operators.state_watch import StateWatch
from headrace._engine.state.copying import ATOMS


class Outlet(Protocol):
    """Where records leave a chain for another."""

    def write(self, loop: Loop, record: Record) -> None: ...

    def send_event(self, event: Event) -> None: ...


@dataclass(eq=False)
class Link:
    """An operator in a chain. An input whose keys come with its batches has no selector."""

    operator: Operator
    output_type: TypeInformation | None
    key_selectors: dict[int, KeySelector]
    routes: list["Route"] = field(default_factory=list)
    probe: Probe = field(default_factory=Probe)
    watch: StateWatch = field(default_factory=StateWatch)

    def streams(self) -> dict[OutputTag | None, list["Link | Outlet"]]:
        """The targets of the main output, and of each side output that has any."""
        streams: dict[OutputTag | None, list[Link | Outlet]] = {None: []}
        for route in self.routes:
            streams.setdefault(route.tag, []).append(route.target)
        return streams


@dataclass
class Route:
    """`tag` names a side output."""

    tag: OutputTag | None
    target: Link | Outlet


class Chain:
    max_mini_batch = 256
    """The most records that are worth running through it at once."""

    def __init__(self, head: Link) -> None:
        self.head = head
        self._entries: dict[tuple[Any, ...], Run] = {}
        self._exits: dict[tuple[Any, ...], Run] = {}

    @property
    def storage_seconds(self) -> float:
        """How long compiled code has waited so far for state that was not in memory."""
        return 0

    def process(self, batch: Batch, input_index: int, start: int, stop: int) -> Iterator[None]:
        """Run part of a batch through the chain."""
        return self.interpret(self.head, batch, input_index, start, stop)

    def interpret(
        self, target: Link | Outlet, batch: Batch, input_index: int, start: int, stop: int
    ) -> Iterator[None]:
        if isinstance(batch.values, Packed):
            batch, start, stop = unpacked(batch, start, stop), 0, stop - start
        values, timestamps, keys = batch.values, batch.timestamps, batch.keys
        run = self.entry(target, input_index, timestamps is not None, keys is not None)
        mini_batch = values[start:stop]
        origins = batch.origins[start:stop] if batch.origins else [NO_ORIGIN] * len(mini_batch)
        if timestamps is None and keys is None:
            return run(mini_batch, origins)
        columns = [each[start:stop] for each in (timestamps, keys) if each is not None]
        return run(mini_batch, *columns, origins)

    def entry(self, target: Link | Outlet, input_index: int, timed: bool, keyed: bool) -> Run:
        """The loop that takes values, their timestamps and keys if they have any, and origins."""
        shape = target, input_index, timed, keyed
        variant = shape, self.head.probe.sampler.is_on
        if variant not in self._entries:
            self._entries[variant] = self._write_entry(*shape)
        return self._entries[variant]

    def handle(self, event: OperatorEvent) -> Iterator[None]:
        return self._on_event(self.head, event)

    def emit(self, link: Link, outputs: Iterable[Output]) -> Iterator[None]:
        """Run an operator's outputs through what follows it."""
        return self._emit(link, outputs)

    def due_at(self, link: Link) -> float:
        due, restored = link.operator.due_at(), link.operator.tables.restored
        if restored and not link.operator.closed:
            return min(due, restored.due_at(link.operator.clock))
        return due

    def on_due(self, link: Link) -> Iterator[None]:
        operator = link.operator
        if restored := operator.tables.restored:
            now = operator.clock.now_ms() - 1
            return self._emit(link, restored.firing(operator.on_due, now, True))
        return self._emit(link, operator.on_due())

    def snapshot(self, link: Link, barrier: Barrier) -> OperatorSnapshot:
        if restored := link.operator.tables.restored:
            restored.write_back()
        return link.operator.snapshot(barrier)

    def _on_event(self, link: Link, event: OperatorEvent) -> Iterator[None]:
        on_event = partial(link.operator.on_event, event)
        if (restored := link.operator.tables.restored) and isinstance(event, Watermark):
            return self._emit(link, restored.firing(on_event, event.timestamp, False))
        return self._emit(link, on_event())

    def _emit(
        self, link: Link, outputs: Iterable[Output], origin: int = NO_ORIGIN
    ) -> Iterator[None]:
        """`origin` is that of the record which led to the outputs, if a record did."""
        remaining = iter(outputs)
        for value, detail in remaining:
            if value is EVENT:
                yield from self._forward(link, detail)
            elif value is BATCH:
                yield from self._emit_batch(link, detail)
            else:
                variant = link, link.probe.sampler.is_on
                if variant not in self._exits:
                    self._exits[variant] = self._write_exit(link)
                records = itertools.chain([(value, detail)], remaining)
                yield from self._exits[variant](records, origin)

    def _emit_batch(self, link: Link, batch: Batch) -> Iterator[None]:
        sharing = Sharing.OWNED if {*map(type, batch.values)} <= ATOMS else Sharing.HELD
        for start in range(0, len(batch), Chain.max_mini_batch):
            variant = link, link.probe.sampler.is_on, sharing
            if variant not in self._exits:
                self._exits[variant] = self._write_batch_exit(link, sharing)
            part = batch.part(start, start + Chain.max_mini_batch)
            yield from self._exits[variant](part.values, part.timestamps, part.origins)
            yield

    def _forward(self, link: Link, event: OperatorEvent) -> Iterator[None]:
        for route in link.routes:
            if isinstance(route.target, Link):
                yield from self._on_event(route.target, event)
            else:
                route.target.send_event(event)

    def _write_entry(
        self, target: Link | Outlet, input_index: int, timed: bool, keyed: bool
    ) -> Run:
        names = ["value", *["timestamp"] * timed, *["key"] * keyed]
        loop = Loop(*(f"{name}s" for name in names), "origins")
        record = Record("value", "timestamp" if timed else "None", key="key" if keyed else None)
        with loop.each_record(*names):
            self._write_target(loop, target, record, input_index)
        self._write_switch(loop, None)
        return loop.compile()

    def _write_exit(self, link: Link) -> Run:
        loop = Loop("records", "origin")
        loop.origin = _origin_of_output(loop, link.operator)
        with loop.site(link.operator, None), loop.expansion("for value, timestamp in records"):
            with loop.block(f"if value is {loop.bind(EVENT, 'event')}"):
                loop.line(f"yield from {loop.bind(partial(self._forward, link))}(timestamp)")
            with loop.block("else"):
                self._write_output(loop, link, True, Record("value", "timestamp", Sharing.HELD))
        return loop.compile()

    def _write_batch_exit(self, link: Link, sharing: Sharing) -> Run:
        loop = Loop("values", "timestamps", "origins")
        with loop.each_record("value", "timestamp"), loop.site(link.operator, None):
            self._write_output(loop, link, True, Record("value", "timestamp", sharing))
        return loop.compile()

    def _write_target(
        self, loop: Loop, link: Link | Outlet, record: Record, input_index: int
    ) -> None:
        if not isinstance(link, Link):
            link.write(loop, record)
            return
        self._write_switch(loop, link)
        with loop.site(link.operator, record.value):
            if selector := link.key_selectors.get(input_index):
                record = loop.given_to(selector.get_key, record)
                record = record._replace(key=loop.call(selector.get_key, record.value))
                if not link.operator.checks_keys:
                    loop.check_key(record.key)
        with loop.site(link.operator, record.value, record.key):
            if record.key and link.watch.first is None:
                with loop.block(f"if {loop.bind(link.watch, 'watch')}.first is None"):
                    see = loop.bind(partial(self._see_first, link), "see")
                    loop.line(f"{see}({record.key}, {record.value})")
            if record.key and link.probe.sampler.is_on:
                loop.line(f"{loop.bind(link.probe.note_key, 'note')}({record.key})")
            self._write_operator(loop, link, record, input_index)

    def _see_first(self, link: Link, key: Any, record: Any) -> None:
        """The loops are written again without the test for the first record."""
        link.watch.see(key, record)
        self._entries.clear()
        self._exits.clear()

    def _write_switch(self, loop: Loop, link: Link | None) -> None:
        """In a loop that samples, the time from here on is this operator's."""
        if (sampler := self.head.probe.sampler).is_on:
            loop.line(f"{loop.bind(sampler.switch, 'switch')}({loop.bind(link and link.probe)})")

    def _write_operator(self, loop: Loop, link: Link, record: Record, input_index: int) -> None:
        send = partial(self._emit, link)
        emit = Emitter(
            partial(self._write_output, loop, link, False),
            lambda outputs: loop.line(
                f"yield from {loop.bind(send, 'emit')}({outputs}, {loop.origin})"
            ),
        )
        link.operator.write(loop, record, input_index, emit)

    def _write_output(self, loop: Loop, link: Link, is_exit: bool, record: Record) -> None:
        record = record._replace(key=None)
        # A source's dead letters are the only side output that no record of its loop leads to.
        has_tags = len(link.streams()) > 1 and (
            is_exit or not isinstance(link.operator, SourceOperator)
        )
        if not (link.operator.has_side_outputs or has_tags):
            self._write_stream(loop, link, None, record)
            return
        value, tag_class = record.value, loop.bind(OutputTag, "tag_class")
        is_tagged = (
            f"type({value}) is tuple and len({value}) == 2 and type({value}[0]) is {tag_class}"
        )
        with loop.block(f"if {is_tagged}"):
            for tag in filter(None, link.streams()):
                with loop.block(f"if {value}[0].tag_id == {tag.tag_id!r}"):
                    untagged = record._replace(value=loop.assign(f"{value}[1]"))
                    self._write_stream(loop, link, tag, untagged)
        with loop.block("else"):
            self._write_stream(loop, link, None, record)

    def _write_stream(self, loop: Loop, link: Link, tag: OutputTag | None, record: Record) -> None:
        declared = tag.type_info if tag else link.output_type
        if convert := converter(declared):
            record = record._replace(value=_converted(loop, record.value, convert, declared))
        self._write_routes(loop, link, tag, record)

    def _write_routes(self, loop: Loop, link: Link, tag: OutputTag | None, record: Record) -> None:
        targets = link.streams()[tag]
        if link.probe.counts:
            loop.count(link.probe.tally(tag.tag_id if tag else None))
        for number, target in enumerate(targets, start=1):
            # Every branch but the last leaves the record to the ones after it.
            branch = record if number == len(targets) else record._replace(sharing=Sharing.HELD)
            self._write_target(loop, target, branch, 0)
        self._write_switch(loop, link)


def unpacked(batch: Batch, start: int, stop: int) -> Batch:
    """Part of a batch whose records are packed, as objects."""
    packed: Packed = batch.values  # type: ignore[assignment]
    part = packed.unpacked(start, stop)
    if batch.timestamps:
        part.timestamps = batch.timestamps[start:stop]
    if batch.origins:
        part.origins = batch.origins[start:stop]
    return part


def _origin_of_output(loop: Loop, operator: Any) -> str:
    """An expression for the origin of `value`, where a record with `origin` has led to it."""
    if hasattr(operator, "origin_of_results"):  # its results come long after their records
        return f"{loop.bind(operator, 'operator')}.origin_of_results"
    if operator.kind not in ("window", "aligned window"):
        return "origin"
    if not operator.late_tag:  # even if one record fires a window, the result is made of many
        return repr(NO_ORIGIN)
    is_late = f"type(value) is tuple and value and value[0] is {loop.bind(operator.late_tag)}"
    return f"(origin if {is_late} else {NO_ORIGIN})"


def _converted(
    loop: Loop, value: str, convert: Callable[[Any], Any], declared: TypeInformation | None
) -> str:
    call = f"{loop.bind(convert, 'convert')}({value})"
    if fitting := exact_class(declared):
        call = f"{value} if type({value}) is {loop.bind(fitting, 'kind')} else {call}"
    return loop.assign(call)
