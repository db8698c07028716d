"""A chain in which some operators are stages. The interpreter runs the rest, and side exits.

`SamplingChain` is the fused loop with calls added that note the types of records. `NativeChain`
cuts that loop wherever the plan has a `Stream`. There the interpreter appends its records to the
stream's lists, and they become rows for the stages that follow.

- Between two calls from the task, every record that has entered has gone all the way. So no stream
  holds a record when a checkpoint is taken or a plan is replaced. Each entry point keeps this true
  by going through `_finished`, which flushes the streams even after an error.
- An event, such as a watermark, is forwarded only after the operator's streams have been flushed,
  so it cannot overtake a record.
- When time advances, the stage fires its timers first, and the operator fires what is left. Then
  `write_back` brings the typed tables up to date.
- Only `compile` may run on another thread. `start` and `stop` move state, on the task's thread.
"""

from collections.abc import Callable, Iterable, Sequence
from functools import cached_property, partial

from headrace._engine.core.clock import MIN_TIMESTAMP
from headrace._engine.core.elements import Batch, OperatorEvent, Watermark
from headrace._engine.core.places import NO_ORIGIN
from headrace._engine.core.process_functions import OutputTag
from headrace._engine.native import parsers, types
from headrace._engine.native.backend import machine
from headrace._engine.native.backend.memory import words_at
from headrace._engine.native.descriptors import descriptor
from headrace._engine.native.hazards import Part, downstream, effects_of
from headrace._engine.native.library import objects
from headrace._engine.native.planning import (
    UNSAMPLED,
    Interpreter,
    Origin,
    Plan,
    TypeProfile,
    is_sink,
)
from headrace._engine.native.python_calls.replay import Watcher
from headrace._engine.native.rows import Columns, Rows
from headrace._engine.native.stages.stage import Stage
from headrace._engine.native.stages.stream import Stream, Work
from headrace._engine.operators.base import Output
from headrace._engine.operators.chain import Chain, Link, unpacked
from headrace._engine.operators.loop import Loop, Record
from headrace._engine.operators.source import SourceOperator

_MAX_WAITING = 1024
_MAX_WATCHED = 1024
"""Sampling goes on to the end of a batch, but past so many records no more JSON need be seen."""


class SamplingChain(Chain):
    """The interpreter, noting the types of all that passes."""

    def __init__(self, head: Link, profile: TypeProfile) -> None:
        super().__init__(head)
        self.profile = profile
        self.records = 0

    def process(self, batch: Batch, input_index: int, start: int, stop: int) -> Work:
        is_watched, self.records = self.records < _MAX_WATCHED, self.records + stop - start
        work = super().process(batch, input_index, start, stop)
        return self.profile.json.watching(self._watcher.watching(work)) if is_watched else work

    @cached_property
    def _watcher(self) -> Watcher:
        """The watcher that notes the operations of the functions that may yet be compiled."""
        parts = (part for part in self._uncompiled() if not is_sink(part))
        functions = (function for part in parts for function in effects_of(part).functions)
        return Watcher(self.profile.operations, functions)

    def _uncompiled(self) -> Iterable[Part]:
        return self.head, *downstream(self.head)

    def _write_routes(self, loop: Loop, link: Link, tag: OutputTag | None, record: Record) -> None:
        if self._is_sampled((link, tag)):
            add = loop.bind(self.profile.sample((link, tag)).add_record, "sample")
            loop.line(f"{add}({record.value}, {record.timestamp})")
        super()._write_routes(loop, link, tag, record)

    def _is_sampled(self, origin: Origin) -> bool:
        return True


class NativeChain(SamplingChain):
    max_mini_batch = 1 << 15

    def __init__(self, head: Link, profile: TypeProfile, is_forced: bool) -> None:
        super().__init__(head, profile)
        interpreter = Interpreter(self._interpret, self._row_caller, self._emit)
        self.plan = Plan(head, profile, interpreter, is_forced)
        self.stages: dict[Part, Stage] = self.plan.stages
        self._stages_with_state = [stage for stage in self.stages.values() if stage.has_state]
        self._streams: dict[Origin, Stream] = self.plan.streams
        self._source = head.operator.source if isinstance(head.operator, SourceOperator) else None
        self._written_origins: Sequence[int] | None = None
        self.conversions = 0
        """Batches that came as rows, but had to become objects to fit."""

    @property
    def storage_seconds(self) -> float:
        return sum([stage.storage_seconds for stage in self._stages_with_state])

    def compile(self) -> None:
        """Make the machine code. This touches no operator, so any thread may do it."""
        if not self.stages:
            self.max_mini_batch = Chain.max_mini_batch
            return
        functions = {
            b: text for stage in self.stages.values() for b, text in stage.functions().items()
        }
        routines = [each for stage in self.stages.values() for each in stage.routines()]
        routines += [each for builder in functions for each in builder.routines]
        if self._source and self._takes_rows():
            routines += parsers.routines_for(self._source)
        machine.load([objects.box_all, objects.unbox_all, *routines])
        self._program = machine.Program(functions)

    def _takes_rows(self) -> bool:
        return (self.head, None) in self._streams and not self.head.output_type

    def start(self) -> None:
        """The stages take their state over."""
        for stream in self._streams.values():
            stream.open()
        for (link, tag), stream in self._streams.items():
            if link:
                stream.tally = link.probe.tally(tag.tag_id if isinstance(tag, OutputTag) else None)
        for stage in self.stages.values():
            stage.start(self._program)
        if self._source and self._takes_rows():
            sampled = self._streams[self.head, None].columns.value
            self._source.use_parsers(parsers.NativeParsers(sampled))

    def stop(self) -> None:
        """Give all state back to the interpreter."""
        for stage in self.stages.values():
            stage.deoptimise("the chain is planned anew")
        if self._source:
            self._source.use_parsers(None)

    def process(self, batch: Batch, input_index: int, start: int, stop: int) -> Work:
        self.records += stop - start
        return self._finished(self._process(batch, input_index, start, stop))

    def _process(self, batch: Batch, input_index: int, start: int, stop: int) -> Work:
        rows = batch.values if isinstance(batch.values, Rows) else None
        origin: Origin = (self.head, None) if self._source else (None, input_index)
        stream = self._streams.get(origin)
        if stream is None or (self._source and (rows is None or self.head.output_type)):
            if stage := self.stages.get(self.head):  # an input that had sent nothing before
                self.profile.sample(origin).add_batch(batch, start)
                part = unpacked(batch, start, stop) if rows else batch.part(start, stop)
                return stage.interpret(part, input_index)
            if origin in self.plan.waiting and not self._source:
                self.profile.sample(origin).add_batch(batch, start)
            return self.interpret(self.head, batch, input_index, start, stop)
        if rows is None:
            return stream.add(batch, start, stop)
        if batch.origins and batch.origins is not self._written_origins:  # a parser leaves them out
            self._written_origins = batch.origins
            rows.set_origins(batch.origins)
        own = rows if stop - start == rows.size else rows.part(start, stop)
        if rows.columns == stream.columns and not batch.timestamps:
            return stream.send(own)
        if recast := own.recast(stream.columns, batch.timestamps and batch.timestamps[start:stop]):
            return stream.send(recast)
        self.conversions += 1
        self.profile.sample(origin).add_batch(batch)
        part = unpacked(batch, start, stop)
        part.timestamps = part.timestamps and [*part.timestamps]  # it may be an array
        return stream.add(part, 0, stop - start)

    def handle(self, event: OperatorEvent) -> Work:
        return self._finished(super().handle(event))

    def emit(self, link: Link, outputs: Iterable[Output]) -> Work:
        return self._finished(super().emit(link, outputs))

    def due_at(self, link: Link) -> float:
        stage = self.stages.get(link)
        return min(link.operator.due_at(), stage.due_at()) if stage else super().due_at(link)

    def on_due(self, link: Link) -> Work:
        return self._finished(self._on_due(link))

    def _on_due(self, link: Link) -> Work:
        if stage := self.stages.get(link):
            yield from stage.on_due()
        yield from super().on_due(link)
        if stage:
            stage.write_back()

    def _finished(self, work: Work) -> Work:
        """Do the work, and then pass on all that it has left in the streams."""
        try:
            for _ in self._watcher.watching(work):
                for stream in self._streams.values():
                    if len(stream.values) >= _MAX_WAITING:
                        yield from stream.settle()
                yield
            yield from self._flush(self._streams.values())
        except Exception:
            yield from self._flush(self._streams.values())  # the records before it get through
            raise

    def _flush(self, streams: Iterable[Stream]) -> Work:
        for stream in streams:
            if stream.values:
                yield from stream.settle()
            if stream.has_rows:
                yield from stream.drain()

    def _interpret(self, part: Part, batch: Batch, input_index: int, start: int, stop: int) -> Work:
        work = self.interpret(part, batch, input_index, start, stop)
        return self._watched(part, work)

    def _row_caller(self, part: Part, columns: Columns, input_index: int) -> Callable[[int], Work]:
        given = [columns.value, *([columns.timestamp] * (columns.timestamp is not types.NONE))]
        timed, keyed = len(given) > 1, columns.key is not types.MISSING
        type_ = types.tuple_of(*given, *[columns.key] * keyed) if timed or keyed else given[0]
        box = partial(machine.compiled(objects.box_all, True), descriptor(types.boxable(type_)))
        run, watched = self.entry(part, input_index, timed, keyed), self._watched
        index = columns.origin_index

        def call(row: int) -> Work:
            boxed, origins = box(row, 0, 1), (words_at(row)[index],)
            given = zip(boxed[0]) if timed or keyed else (boxed,)
            return watched(part, run(*given, origins))

        return call

    def _watched(self, part: Part, work: Work) -> Work:
        json, work = self.profile.json, self._replaying(part, work)
        return json.watching(work) if json.budget > 0 and part in self.stages else work

    def _replaying(self, part: Part, work: Work) -> Work:
        """Wrap the interpreter's work for a stage, so that it replays operations through Python.

        The call may have begun natively, and what it did through Python there must not happen
        twice.
        """
        stage = self.stages.get(part)
        return stage.assumptions.log.watching(work) if stage and stage.assumptions.log else work

    def _uncompiled(self) -> Iterable[Part]:
        verdicts = self.plan.verdicts.items()
        return [part for part, site in verdicts if site.is_unseen or site.reason == UNSAMPLED]

    def _emit(self, link: Link, outputs: Iterable[Output], origin: int = NO_ORIGIN) -> Work:
        return self._replaying(link, super()._emit(link, outputs, origin))

    def _on_event(self, link: Link, event: OperatorEvent) -> Work:
        stage, operator = self.stages.get(link), link.operator
        time = event.timestamp if isinstance(event, Watermark) else MIN_TIMESTAMP
        if stage and stage.has_state and operator.advance_to(time):
            yield from stage.on_watermark()
            yield from self._emit(link, operator.on_watermark())
            stage.write_back()
        yield from super()._on_event(link, event)

    def _forward(self, link: Link, event: OperatorEvent) -> Work:
        yield from self._flush(
            each for (origin, _), each in self._streams.items() if origin is link
        )
        yield from super()._forward(link, event)

    def _is_sampled(self, origin: Origin) -> bool:
        return origin in self.plan.waiting

    def _write_routes(self, loop: Loop, link: Link, tag: OutputTag | None, record: Record) -> None:
        if not (stream := self._streams.get((link, tag))):
            super()._write_routes(loop, link, tag, record)
            return
        loop.line(f"{loop.bind(stream.values.append, 'add')}({loop.owned(record).value})")
        loop.line(f"{loop.bind(stream.timestamps.append, 'add')}({record.timestamp})")
        loop.line(f"{loop.bind(stream.origins.append, 'add')}({loop.frequent_origin()})")
