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

from headrace._engine.core.conversion import converter, exact_class
from headrace._engine.core.elements import Batch, Event, OperatorEvent
from headrace._engine.core.functions import KeySelector
from headrace._engine.core.process_functions import OutputTag
from headrace._engine.core.typeinfo import TypeInformation
from headrace._engine.operators.base import EVENT, Operator, Output
from headrace._engine.operators.loop import Emitter, Loop, Record, Run, Sharing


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


@dataclass
class Route:
    """`tag` names a side output."""

    tag: OutputTag | None
    target: Link | Outlet


class Chain:
    def __init__(self, head: Link) -> None:
        self._head = head
        self._entries: dict[tuple[int, bool, bool], Run] = {}
        self._exits: dict[Link, Run] = {}

    def process(self, batch: Batch, input_index: int, start: int, stop: int) -> Iterator[None]:
        """Run part of a batch through the chain."""
        values, timestamps, keys = batch.values, batch.timestamps, batch.keys
        shape = input_index, timestamps is not None, keys is not None
        if shape not in self._entries:
            self._entries[shape] = self._write_entry(*shape)
        if timestamps is None and keys is None:
            return self._entries[shape](values[start:stop])
        columns = [each[start:stop] for each in (values, timestamps, keys) if each is not None]
        return self._entries[shape](zip(*columns, strict=False))

    def handle(self, event: OperatorEvent) -> Iterator[None]:
        return self.emit(self._head, self._head.operator.on_event(event))

    def emit(self, link: Link, outputs: Iterable[Output]) -> Iterator[None]:
        """Run an operator's outputs through what follows it."""
        remaining = iter(outputs)
        for value, detail in remaining:
            if value is EVENT:
                yield from self._forward(link, detail)
            else:
                if link not in self._exits:
                    self._exits[link] = self._write_exit(link)
                yield from self._exits[link](itertools.chain([(value, detail)], remaining))

    def _forward(self, link: Link, event: OperatorEvent) -> Iterator[None]:
        for route in link.routes:
            if isinstance(route.target, Link):
                yield from self.emit(route.target, route.target.operator.on_event(event))
            else:
                route.target.send_event(event)

    def _write_entry(self, input_index: int, timed: bool, keyed: bool) -> Run:
        loop = Loop()
        record = Record("value", "timestamp" if timed else "None", key="key" if keyed else None)
        targets = ", ".join(["value", *["timestamp"] * timed, *["key"] * keyed])
        with loop.block(f"for {targets} in records"):
            self._write_link(loop, self._head, record, input_index)
        return loop.compile()

    def _write_exit(self, link: Link) -> Run:
        loop = Loop()
        with loop.site(link.operator, None), loop.expansion("for value, timestamp in records"):
            with loop.block(f"if value is {loop.bind(EVENT, 'event')}"):
                loop.line(f"yield from {loop.bind(partial(self._forward, link))}(timestamp)")
            with loop.block("else"):
                self._write_output(loop, link, Record("value", "timestamp", Sharing.HELD))
        return loop.compile()

    def _write_link(self, loop: Loop, link: Link, record: Record, input_index: int) -> None:
        with loop.site(link.operator, record.value):
            if selector := link.key_selectors.get(input_index):
                record = record._replace(key=loop.key_of(selector.get_key, record))
                if not link.operator.checks_keys:
                    loop.check_key(record.key)
            emit = Emitter(
                partial(self._write_output, loop, link),
                lambda outputs: loop.line(
                    f"yield from {loop.bind(partial(self.emit, link), 'emit')}({outputs})"
                ),
            )
            link.operator.write(loop, record, input_index, emit)

    def _write_output(self, loop: Loop, link: Link, record: Record) -> None:
        record = record._replace(key=None)
        write = partial(self._write_stream, loop)
        main = [route for route in link.routes if route.tag is None]
        if not link.operator.has_side_outputs and len(main) == len(link.routes):
            write(main, link.output_type, record)
            return
        value, tag_class = record.value, loop.bind(OutputTag, "tag_class")
        is_tagged = (
            f"type({value}) is tuple and len({value}) == 2 and type({value}[0]) is {tag_class}"
        )
        with loop.block(f"if {is_tagged}"):
            for tag in dict.fromkeys(route.tag for route in link.routes if route.tag):
                with loop.block(f"if {value}[0].tag_id == {tag.tag_id!r}"):
                    routes = [route for route in link.routes if route.tag == tag]
                    write(routes, tag.type_info, record._replace(value=loop.assign(f"{value}[1]")))
        with loop.block("else"):
            write(main, link.output_type, record)

    def _write_stream(
        self, loop: Loop, routes: list[Route], declared: TypeInformation | None, record: Record
    ) -> None:
        if convert := converter(declared):
            record = record._replace(value=_converted(loop, record.value, convert, declared))
        for route in routes:
            # Every branch but the last leaves the record to the ones after it.
            branch = record if route is routes[-1] else record._replace(sharing=Sharing.HELD)
            if isinstance(route.target, Link):
                self._write_link(loop, route.target, branch, 0)
            else:
                route.target.write(loop, branch)


def _converted(
    loop: Loop, value: str, convert: Callable[[Any], Any], declared: TypeInformation | None
) -> str:
    call = f"{loop.bind(convert, 'convert')}({value})"
    if fitting := exact_class(declared):
        call = f"{value} if type({value}) is {loop.bind(fitting, 'kind')} else {call}"
    return loop.assign(call)
