"""A chain's plan without running the job: a few records go through what has no side effects."""

from collections.abc import Iterable
from itertools import islice

from headrace._engine.core.clock import MAX_TIMESTAMP
from headrace._engine.core.elements import Batch, OperatorEvent, SplitsAdded, Watermark
from headrace._engine.native import planning
from headrace._engine.native.chain import NativeChain, SamplingChain
from headrace._engine.native.compiler import json_values
from headrace._engine.native.compiler.survey import survey
from headrace._engine.native.planning import Knowledge, reach_of, reason
from headrace._engine.native.report import located, verdict
from headrace._engine.native.stages.stream import Work
from headrace._engine.operators.chain import Link
from headrace._engine.operators.loop import Loop, Record
from headrace._engine.operators.source import SourceOperator
from headrace._engine.operators.window_join import Wrapper

_MAX_STEPS = 1000
_NEVER_RUN = "source", "sink", "sink-function", "source-function", "async", "custom"
_UNDECIDED = "decided when the job runs"
_UNFED = "no record of the sample reached it"


class Rehearsal(SamplingChain):
    def __init__(self, links: list[Link]) -> None:
        super().__init__(links[0], Knowledge())
        self._links = links
        self._running: set[Link] = set()
        self._unopened: dict[Link, str] = {}
        for link in links:
            if link.operator.kind not in _NEVER_RUN:
                self._open(link)
            elif isinstance(link.operator, SourceOperator):
                self._running.add(link)

    def _open(self, link: Link) -> None:
        functions = [*link.operator.functions, *link.key_selectors.values()]
        functions += [inner for f in functions if isinstance(f, Wrapper) for inner in f.inner]
        hooks = [getattr(f, name, None) for f in functions for name in ("open", "initialize_state")]
        if effect := survey(filter(None, hooks), may_set_self=True).effect:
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
            self.knowledge.banned[link] = reason(planning.UNSAMPLED)
        elif not reach_of(link).effect:
            self._running.add(link)

    def feed(self, batch: Batch, input_index: int) -> None:
        if not isinstance(self.head.operator, SourceOperator):
            self.knowledge.sample((None, input_index)).add_batch(batch)
        elif batch.split:
            self._try(self.handle(SplitsAdded((batch.split,))))
            for link in self._running:
                link.operator.enter_split(batch.split)
        for start in range(len(batch)):  # so that a record which raises costs no other
            self._try(self.process(batch, input_index, start, start + 1))

    def end(self) -> None:
        self._try(self.knowledge.json.watching(self.handle(Watermark(MAX_TIMESTAMP))))

    def verdicts(self, is_forced: bool) -> Iterable[tuple[Link, str]]:
        plan = NativeChain(self.head, self.knowledge, is_forced).plan
        for link in self._links:
            site = plan.verdicts.get(link)
            if link in self._unopened:
                yield link, f"{_UNDECIDED}: {self._unopened[link]}"
            elif site and site.reason in (planning.UNSAMPLED, json_values.UNSAMPLED):
                effect = reach_of(link).effect
                why = f"explain does not call it, since {located(effect)}" if effect else _UNFED
                yield link, f"{_UNDECIDED}: {why}"
            else:
                yield link, verdict(plan, link)

    def _try(self, work: Work) -> None:
        try:
            for _ in islice(work, _MAX_STEPS):
                pass
        except Exception:
            return  # the job itself reports it, with the record

    def _on_event(self, link: Link, event: OperatorEvent) -> Work:
        if link in self._running and not isinstance(link.operator, SourceOperator):
            return super()._on_event(link, event)
        return self._forward(link, event)

    def _write_target(self, loop: Loop, link: planning.Part, record: Record, index: int) -> None:
        if link in self._running or not (isinstance(link, Link) or reach_of(link).effect):
            super()._write_target(loop, link, record, index)
        else:
            loop.line("pass")
