"""A chain's plan without running the job: a few records go through what has no side effects.

Where no record gets, the plan is made from the types that the job declares.
"""

from collections.abc import Iterable
from functools import partial
from itertools import islice
from typing import Any

from headrace._engine.core.clock import MAX_TIMESTAMP
from headrace._engine.core.elements import Batch, OperatorEvent, SplitsAdded, Watermark
from headrace._engine.effects.analysis import analyse, user_code_in
from headrace._engine.effects.nodes import classes_within
from headrace._engine.effects.summary import Effect
from headrace._engine.native import planning, types
from headrace._engine.native.chain import NativeChain, SamplingChain
from headrace._engine.native.compiler import json_values
from headrace._engine.native.compiler.declared import declared_type
from headrace._engine.native.hazards import Part, effects_of, holders_of_code, targets_of
from headrace._engine.native.parsers import parsed_type, takes_parsers
from headrace._engine.native.planning import Plan, TypeProfile, reason
from headrace._engine.native.report import located, verdict
from headrace._engine.native.rows import Columns
from headrace._engine.native.stages.exchange import ExchangeStage
from headrace._engine.native.stages.stream import Work
from headrace._engine.operators.chain import Link, Outlet
from headrace._engine.operators.loop import Loop, Record
from headrace._engine.operators.source import SourceOperator

_MAX_STEPS = 1000
_NEVER_RUN = "source", "sink", "sink-function", "source-function", "async", "custom"
_UNDECIDED = "decided when the job runs"
_UNFED = "no record of the sample reached it"


class DryRun(SamplingChain):
    def __init__(self, links: list[Link]) -> None:
        super().__init__(links[0], TypeProfile())
        self._links = links
        self._running: set[Link] = set()
        self._unopened: dict[Link, str] = {}
        self._classes: dict[Part, frozenset[type]] = {}
        self._effects: dict[Part, Effect | None] = {}
        self.sent: dict[Outlet, Columns] = {}
        """The types of what leaves the chain, once `verdicts` has worked them out."""
        for link in links:
            if link.operator.kind not in _NEVER_RUN:
                self._open(link)
            elif isinstance(link.operator, SourceOperator):
                self._running.add(link)
            elif link.operator.kind == "sink":
                self._unopened[link] = "explain opens no sink"

    def _open(self, link: Link) -> None:
        functions = user_code_in(holders_of_code(link))
        hooks = [getattr(f, name, None) for f in functions for name in ("open", "initialize_state")]
        if effect := analyse(filter(None, hooks), may_set_self=True).first:
            self._unopened[link] = f"explain does not open it, since {located(effect)}"
        else:
            try:
                link.operator.initialize_state()
                link.operator.open()
                for selector in link.key_selectors.values():
                    link.operator.open_function(selector)
            except Exception as error:
                self._unopened[link] = f"opening it raised {error!r}"
        if link in self._unopened:
            self.profile.banned[link] = reason(planning.UNSAMPLED)
        else:
            self._running.add(link)

    def _effect_of(self, part: Part, *records: Any) -> Effect | None:
        """A record may bring code of its own, so each new class in one is analysed too."""
        known = self._classes.get(part)
        classes = frozenset(classes_within(records)) | (known or frozenset())
        if classes != known and not self._effects.get(part):
            self._classes[part], self._effects[part] = classes, effects_of(part, classes).first
        return self._effects[part]

    def may_sample(self, reader: SourceOperator) -> bool:
        """Reading a file may run a format of the user's."""
        return reader.source.can_be_sampled and not self._effect_of(self.head)

    def declare(self, input_index: int, columns: Columns) -> None:
        """The types of an input that has sent no record."""
        if not (sample := self.profile.sample((None, input_index))).seen:
            sample.assume(columns)

    def feed(self, batch: Batch, input_index: int) -> None:
        if not isinstance(self.head.operator, SourceOperator):
            self.profile.sample((None, input_index)).add_batch(batch)
        elif batch.split:
            self._try(self.handle(SplitsAdded((batch.split,))))
            for link in self._running:
                if link is self.head or not self._effect_of(link):
                    link.operator.enter_split(batch.split)
        for start in range(len(batch)):  # so that a record which raises costs no other
            self._try(self.process(batch, input_index, start, start + 1))

    def end(self) -> None:
        self._try(self.profile.json.watching(self.handle(Watermark(MAX_TIMESTAMP))))

    def verdicts(self, is_forced: bool) -> Iterable[tuple[Link, str]]:
        self._assume_declared_types()
        plan = NativeChain(self.head, self.profile, is_forced).plan
        self.sent = self._types_sent(plan)
        for link in self._links:
            if link in self._unopened:
                yield link, f"{_UNDECIDED}: {self._unopened[link]}"
            elif self._is_unsampled(plan, link):
                effect = self._effect_of(link)
                why = f"explain does not call it, since {located(effect)}" if effect else _UNFED
                yield link, f"{_UNDECIDED}: {why}"
            elif self._waits_to_be_parsed(plan, link):
                yield link, f"{_UNDECIDED}: it is parsed natively if the next operator compiles"
            else:
                yield link, verdict(plan, link)

    def _assume_declared_types(self) -> None:
        for link in self._links:
            operator = link.operator
            for tag in link.streams():
                type_ = declared_type(tag.type_info if tag else link.output_type)
                if isinstance(operator, SourceOperator) and not (tag or link.output_type):
                    info = operator.source.get_produced_type()
                    type_ = parsed_type(info) or declared_type(info)
                if type_ and not (sample := self.profile.sample((link, tag))).seen:
                    sample.assume(Columns(type_, types.INT))

    def _types_sent(self, plan: Plan) -> dict[Outlet, Columns]:
        sent: dict[Outlet, Columns] = {}
        for link in self._links:
            for route in link.routes:
                outlet: Any = route.target
                if isinstance(stage := plan.stages.get(outlet), ExchangeStage):
                    sent[outlet] = stage.columns
                elif not isinstance(outlet, Link) and not outlet.edge.ships_keys:
                    type_ = self.profile.sample((link, route.tag)).type_
                    sent |= (
                        {outlet: Columns(*type_.items)} if isinstance(type_, types.Struct) else {}
                    )
        return sent

    def _is_unsampled(self, plan: Plan, part: Part) -> bool:
        site = plan.verdicts.get(part)
        reasons = planning.UNSAMPLED, json_values.UNSAMPLED
        return bool(site and (site.is_unseen or site.reason in reasons))

    def _waits_to_be_parsed(self, plan: Plan, link: Link) -> bool:
        if not isinstance(link.operator, SourceOperator) or (link, None) in plan.streams:
            return False
        is_open = any(self._is_unsampled(plan, each) for each in targets_of(link))
        return is_open and takes_parsers(link.operator.source)

    def _try(self, work: Work) -> None:
        try:
            for _ in islice(work, _MAX_STEPS):
                pass
        except Exception:
            return  # the job itself reports it, with the record

    def _on_event(self, link: Link, event: OperatorEvent) -> Work:
        is_run = link in self._running and not isinstance(link.operator, SourceOperator)
        if is_run and not self._effect_of(link):
            return super()._on_event(link, event)
        return self._forward(link, event)

    def _write_target(self, loop: Loop, link: Part, record: Record, index: int) -> None:
        if isinstance(link, Link) and isinstance(link.operator, SourceOperator):
            super()._write_target(loop, link, record, index)
        elif link in self._running or not isinstance(link, Link):
            effect_of = loop.bind(partial(self._effect_of, link), "effect_of")
            with loop.block(f"if not {effect_of}({record.value}, {record.key})"):
                super()._write_target(loop, link, record, index)
        else:
            loop.line("pass")
