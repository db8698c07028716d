"""Decides which operators of a chain become stages, and lays the streams between them.

A plan walks the chain from its head, and tries to write each operator's kernels for the types of
its input. Those types come from samples, or from the stage before it. An operator that fails gets a
*verdict* with the reason and stays interpreted, and those after it may still become stages.

- Planning writes IR but starts nothing, so a plan can be thrown away and made again. That happens
  when stages turn out not to be worth their cost, and when a projection of JSON lacks a key. What
  is learnt on the way is kept in the `TypeProfile`.
- A stage takes a whole batch before the next operator sees any of it. So an operator stays
  interpreted if that would reorder side effects, or if a copy of a record could show (`hazards`).
- A stream exists only where a stage writes or reads it. Two interpreted operators stay fused.
- `streams` are in the chain's order, so that flushing them in turn leaves no record behind.
- An operator that has had no records is `waiting`. Its input is sampled for a later plan.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from functools import partial
from typing import Any, NamedTuple

from headrace._engine.core.elements import Batch
from headrace._engine.core.parsing import Parsers
from headrace._engine.core.process_functions import OutputTag
from headrace._engine.effects.nodes import Holder
from headrace._engine.native.backend.budget import Budget, OverBudget
from headrace._engine.native.compiler import documents  # noqa: F401 (its handlers)
from headrace._engine.native.compiler.paths import Site
from headrace._engine.native.compiler.values import NotCompilable
from headrace._engine.native.hazards import Hazards, Part, callables, downstream, effects_of
from headrace._engine.native.parsers import parsed_type, takes_parsers
from headrace._engine.native.projection import Projection, has_documents, strings_in
from headrace._engine.native.python_calls.profile import OperationProfile
from headrace._engine.native.rows import Columns, Rows
from headrace._engine.native.samples import JsonSamples, Sample
from headrace._engine.native.set_order import site_that_may_show
from headrace._engine.native.stages import functions
from headrace._engine.native.stages.broadcast import BROADCAST_INPUT, BroadcastStage
from headrace._engine.native.stages.calendar_windows import CalendarStage
from headrace._engine.native.stages.count_windows import CountStage
from headrace._engine.native.stages.exchange import ExchangeStage
from headrace._engine.native.stages.interval_join import IntervalJoinStage
from headrace._engine.native.stages.reduce import ReduceStage
from headrace._engine.native.stages.sessions import SessionStage
from headrace._engine.native.stages.sink import SinkStage
from headrace._engine.native.stages.stage import Setting, Stage, Uncompiled
from headrace._engine.native.stages.stream import Stream, Work
from headrace._engine.native.stages.timestamps import TimestampStage
from headrace._engine.native.stages.windows import AlignedStage, PaneStage
from headrace._engine.native.types import NEVER, NoNativeType, Type, WholeDocumentNeeded
from headrace._engine.operators.aligned_window import AlignedWindowOperator
from headrace._engine.operators.assigner import WatermarkAssigner
from headrace._engine.operators.base import Output
from headrace._engine.operators.broadcast import BroadcastOperator
from headrace._engine.operators.chain import Link
from headrace._engine.operators.inlining import as_expression
from headrace._engine.operators.interval_join import IntervalJoinOperator
from headrace._engine.operators.reduce import ReduceOperator
from headrace._engine.operators.sink import SinkOperator
from headrace._engine.operators.source import SourceOperator
from headrace._engine.operators.window import WindowOperator
from headrace._engine.windows import assigners, triggers
from headrace._engine.windows.calendar import CalendarEventTimeWindows

Origin = tuple[Link | None, OutputTag | int | None]
"""An operator and the tag of one of its outputs, or None and one of the chain's inputs."""

UNSAMPLED = "has had no records"
_MAX_PROJECTIONS = 8
"""Each try but the last ends early, at a key that was not guessed."""
NO_ENCODING = "takes its records as objects"
_DEFAULT_TRIGGERS = triggers.EventTimeTrigger, triggers.ProcessingTimeTrigger
_STAGES: dict[type, type[Stage]] = {
    ReduceOperator: ReduceStage,
    AlignedWindowOperator: PaneStage,
    IntervalJoinOperator: IntervalJoinStage,
}


@dataclass
class TypeProfile:
    """What has been learnt of a chain. It outlasts each plan."""

    samples: dict[Origin, Sample] = field(default_factory=dict)
    json: JsonSamples = field(default_factory=JsonSamples)
    operations: OperationProfile = field(default_factory=OperationProfile)
    state: dict[Part, dict[str, Type]] = field(default_factory=dict)
    banned: dict[Part, Site] = field(default_factory=dict)

    def sample(self, origin: Origin) -> Sample:
        return self.samples.setdefault(origin, Sample())

    def classes_for(self, part: Part, head: Link) -> set[type]:
        """The classes of the objects in the sampled records that reach this part."""
        samples = (
            sample
            for (link, tag), sample in self.samples.items()
            if (part in link.streams().get(tag, ()) if link else part is head)  # type: ignore[arg-type]
        )
        return set().union(*(each.classes for each in samples))

    def may_emit_mutables(self, link: Link) -> bool:
        sample = self.sample((link, None))
        return not sample.seen or not sample.is_unchanging()

    def renew(self) -> None:
        """Take more samples, of what does not fit the new plan."""
        self.json.renew()
        self.operations.renew()
        for sample in self.samples.values():
            sample.renew()

    @property
    def version(self) -> int:
        of_samples = sum(sample.version for sample in self.samples.values())
        return self.json.version + self.operations.version + of_samples


class Interpreter(NamedTuple):
    run: Callable[[Part, Batch, int, int, int], Work]
    row_caller: Callable[[Part, Columns, int], Callable[[int], Work]]
    emit: Callable[[Link, Iterable[Output]], Work]


class _Interpreted(NamedTuple):
    """A stream's target that is no stage."""

    run: Callable[[Batch, int, int, int], Work]

    def push(self, rows: Rows) -> Work:
        for start in range(0, rows.size, 256):  # which keeps the objects few, and the task alert
            yield from self.interpret(rows.unpacked(start, min(start + 256, rows.size)))
            yield

    def interpret(self, batch: Batch) -> Work:
        return self.run(batch, 0, 0, len(batch))


class _Input(NamedTuple):
    stage: Stage
    number: int

    def push(self, rows: Rows) -> Work:
        return self.stage.push(rows, self.number)

    def interpret(self, batch: Batch) -> Work:
        return self.stage.interpret(batch, self.number)


def _stage_for_windows(operator: WindowOperator) -> type[Stage] | None:
    assigner, trigger = operator.assigner, type(operator.trigger)
    if operator._fires_once and assigners.is_bundled(assigner) and not operator.evictor:
        return CountStage
    is_usual = trigger in _DEFAULT_TRIGGERS and not operator.evictor
    if not is_usual or trigger is not type(assigner.get_default_trigger(None)):
        raise NotCompilable("has an evictor, or a trigger other than its time's")
    if assigners.is_bundled(assigner) and hasattr(assigner, "_gap_ms"):
        return SessionStage
    if operator.lateness_ms:
        return None
    if type(assigner) is CalendarEventTimeWindows:
        return CalendarStage
    is_aligned = assigners.is_bundled(assigner) and isinstance(assigner, assigners.AlignedWindows)
    return AlignedStage if is_aligned else None


def is_sink(part: Part) -> bool:
    return isinstance(part, Link) and isinstance(part.operator, SinkOperator)


def _reads_json_values(link: Link) -> bool:
    operator = link.operator
    is_source = isinstance(operator, SourceOperator) and takes_parsers(operator.source)
    return is_source and operator.source.get_produced_type() is Parsers.JSON_VALUES  # type: ignore[attr-defined]


def reason(text: str) -> Site:
    return Site("", 0, text, False)


class Plan:
    """`verdicts` says why a part is not among the `stages`. `streams` come in the chain's order."""

    def __init__(
        self, head: Link, profile: TypeProfile, interpreter: Interpreter, is_forced: bool
    ) -> None:
        self.head, self._profile, self._interpreter = head, profile, interpreter
        self.parts = [head, *downstream(head)]
        effects = {part: effects_of(part, profile.classes_for(part, head)) for part in self.parts}
        self._hazards = Hazards(effects, profile.may_emit_mutables)
        self.waiting: list[Origin] = [
            (part, None)
            for part in self._hazards.ruled_out
            if isinstance(part, Link) and part.routes and not profile.sample((part, None)).seen
        ]
        """Streams that may give an operator its first records, or show a hazard to be none."""
        self._is_forced = is_forced
        self._ruled_out = {part: Site(*why, False) for part, why in self._hazards.ruled_out.items()}
        self._ruled_out |= profile.banned
        self.stages: dict[Part, Stage] = {}
        self.streams: dict[Origin, Stream] = {}
        self.verdicts: dict[Part, Site] = {}
        self._projection: Projection | None = None
        functions = (function for each in effects.values() for function in each.functions)
        if not self._plan_projected(Projection(strings_in(functions))):
            self._projection = None
            self._plan()
        # A stream is flushed after each one that feeds it, or records would be left waiting in it.
        places = {part: place for place, part in enumerate([None, *self.parts])}
        self.streams = dict(sorted(self.streams.items(), key=lambda item: places[item[0][0]]))

    def _plan(self) -> None:
        self._budget = Budget()
        self._json_types = self._profile.json.types()
        if projection := self._projection:
            self._json_types = {
                site: projection.of(each) for site, each in self._json_types.items()
            }
        while True:
            self.stages, self.streams, self.verdicts = {}, {}, {}
            self._add_head()
            idle = [] if self._is_forced else self._not_worth_it()
            if not idle:
                return
            self._ruled_out |= dict.fromkeys(
                idle, reason("does too little to repay making objects into rows")
            )

    def _plan_projected(self, projection: Projection) -> bool:
        """Whether the chain could be planned so that JSON's unread fields are never parsed."""
        self._projection = projection
        for _ in range(_MAX_PROJECTIONS):
            try:
                self._plan()
            except WholeDocumentNeeded as error:
                if not error.args:
                    return False
                projection.asked.add(error.args[0])
            else:
                return not (projection.is_used and self._changes_a_copy())
        return False

    def _changes_a_copy(self) -> bool:
        """Whether a side exit may be due to a list in a document, which cannot change natively."""
        sites = [s for each in self.stages.values() for k in each.kernels.values() for s in k.sites]
        return any(site.reason.startswith("changes ") for site in [*sites, *self.verdicts.values()])

    def _new_stream(self, origin: Origin) -> Stream:
        sample = self._profile.sample(origin)
        columns = sample.columns() or Columns(NEVER, NEVER)
        if self._projection and origin[0] and _reads_json_values(origin[0]):
            columns = columns._replace(value=self._projection.of(columns.value))
        return Stream(columns, sample.add_batch)

    def _add_head(self) -> None:
        head = self.head
        if isinstance(head.operator, SourceOperator):
            sample = self._profile.sample((head, None))
            type_ = parsed_type((source := head.operator.source).get_produced_type())
            if type_ and sample.seen and takes_parsers(source):
                sample.widen(None, Columns(type_, *(sample.columns() or Columns(type_))[1:]).type_)
            self._add_after(head, is_behind_effect=False)
            return
        origins = [each for each in self._profile.samples if each[0] is None]
        if isinstance(head.operator, BroadcastOperator):  # whose other input is interpreted
            origins = [(None, 1 - BROADCAST_INPUT)]
        if not self._add_stage(head, origins, False):
            self._add_after(head, self._hazards.has_effect(head))

    def _add_after(self, link: Link, is_behind_effect: bool) -> None:
        """Plan what follows an operator that the interpreter runs."""
        for tag, targets in link.streams().items():
            for target in targets:
                if isinstance(target, Link) and not self._add_stage(
                    target, [(link, tag)], is_behind_effect
                ):
                    self._add_after(target, is_behind_effect or self._hazards.has_effect(target))
            if stream := self.streams.get((link, tag)):
                if has_documents(stream.columns.value) and not all(
                    t in self.stages for t in targets
                ):
                    raise WholeDocumentNeeded
                stream.targets = [self._target(each) for each in targets]

    def _target(self, part: Part) -> Any:
        return self.stages.get(part) or _Interpreted(partial(self._interpreter.run, part))

    def _add_stage(self, part: Part, origins: list[Origin], is_behind_effect: bool) -> bool:
        """Make the part a stage and plan what follows it, or give it a verdict and return False."""
        later_effect = any(map(self._hazards.has_effect, downstream(part)))
        try:
            if part in self._ruled_out:
                raise Uncompiled(self._ruled_out[part])
            make = self._maker(part)
            if is_sink(part) and not (self._is_forced or self._has_rows(origins)):
                raise NotCompilable("gets its records from the interpreter")
            if is_behind_effect and (later_effect or self._hazards.has_effect(part)):
                raise NotCompilable("lies between side effects, whose order must stay")
            inputs = {
                origin: self.streams.get(origin) or self._new_stream(origin) for origin in origins
            }
            if not inputs or any(stream.columns.value is NEVER for stream in inputs.values()):
                self.waiting += origins
                raise NotCompilable(UNSAMPLED)
            with self._budget.for_operator():
                stage = make(self._setting(part, inputs))
                stage.write()
            if site := site_that_may_show(stage):
                raise Uncompiled(site)
        except OverBudget as error:  # and no later plan tries again
            self.verdicts[part] = reason(str(error))
            self._ruled_out[part] = self._profile.banned[part] = self.verdicts[part]
        except Uncompiled as error:
            self.verdicts[part] = error.args[0]
            self.waiting += origins if self.verdicts[part].is_unseen else ()
        except (NotCompilable, NoNativeType) as error:
            self.verdicts[part] = reason(
                str(error) if isinstance(error, NotCompilable) else f"gets or keeps {error}"
            )
        # The interpreter would parse each document again, and a change would not reach its text.
        given = (self.streams[each].columns.value for each in origins if each in self.streams)
        needs_objects = part in self.verdicts or self._hazards.effects[part].changes[Holder.RECORD]
        if needs_objects and any(map(has_documents, given)):
            raise WholeDocumentNeeded
        if part in self.verdicts:
            return False
        stage.keeps_order = self._hazards.has_effect(part) and later_effect
        self.stages[part] = stage
        self.streams |= inputs
        for (link, number), stream in inputs.items():
            if link is None:
                stream.targets = [_Input(stage, number)]  # type: ignore[arg-type]
        for tag, targets in part.streams().items() if isinstance(part, Link) else ():
            stream = self.streams[part, tag] = stage.streams[tag]  # type: ignore[index]
            for target in targets:
                if not self._add_stage(target, [(part, tag)], False) and isinstance(target, Link):  # type: ignore[list-item]
                    self._add_after(target, self._hazards.has_effect(target))
            stream.targets = [self._target(each) for each in targets]
        return True

    def _has_rows(self, origins: list[Origin]) -> bool:
        """Whether records may come from one of these without having been objects."""
        return any(
            link is None
            or link in self.stages
            or (isinstance(link.operator, SourceOperator) and takes_parsers(link.operator.source))
            for link, _ in origins
        )

    def _setting(self, part: Part, inputs: dict[Origin, Stream]) -> Setting:
        tags = part.streams() if isinstance(part, Link) else {}
        streams = {}
        for tag in tags:
            try:
                stream = streams[tag] = self._new_stream((part, tag))  # type: ignore[arg-type]
                if self._projection and self._projection.replaces(stream.columns.value):
                    stream.columns = stream.columns._replace(value=NEVER)  # the kernels will tell
            except NoNativeType:
                streams[tag] = Stream(Columns(NEVER, NEVER), lambda batch: None)
        return Setting(
            {0 if link else number: stream.columns for (link, number), stream in inputs.items()},  # type: ignore[misc]
            streams,
            {tag: tag.type_info if tag else part.output_type for tag in tags},  # type: ignore[union-attr]
            self._hazards.assumptions_for(part, self._profile.operations),
            self._json_types,
            partial(self._interpreter.run, part),
            partial(self._interpreter.row_caller, part),
        )

    def _maker(self, part: Part) -> Callable[[Setting], Stage]:
        if not isinstance(part, Link):
            return lambda setting: ExchangeStage(setting, part)  # type: ignore[arg-type]
        operator, known = part.operator, self._profile.state.setdefault(part, {})
        if isinstance(operator, SinkOperator):
            if not (encoding := operator.encoding()):
                raise NotCompilable(NO_ENCODING)
            return lambda setting: SinkStage(setting, operator, encoding)
        if isinstance(operator, WatermarkAssigner):
            return lambda setting: TimestampStage(setting, operator)
        if type(operator) in (*functions.OPERATORS, BroadcastOperator):
            emit = partial(self._interpreter.emit, part)
            own = BroadcastStage if type(operator) is BroadcastOperator else functions.FunctionStage
            return lambda setting: own(setting, part, known, emit)
        kind: Any = _STAGES.get(type(operator))
        if isinstance(operator, WindowOperator):
            kind = _stage_for_windows(operator)
        if kind is None:
            raise NotCompilable("is of a kind that is not compiled")
        return lambda setting: kind(setting, part, known)

    def _not_worth_it(self) -> list[Part]:
        """Find the stages that get objects, and do only what the fused loop does without a call."""
        idle: list[Part] = []
        for link, tag in self.streams:
            if link and not self._has_rows([(link, tag)]):
                region = [part for part in downstream(link) if part in self.stages]
                if all(self._is_trivial(part) for part in region):
                    idle += region
        return idle

    def _is_trivial(self, part: Part) -> bool:
        if self.stages[part].has_state or not isinstance(part, Link):
            return False
        own = [] if is_sink(part) else callables(part)
        return all(as_expression(each, "a") or as_expression(each, "ab") for each in own)
