"""Goes through a plan, and adds the operators for each step to an environment."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, TypeVar

from headrace._sql.errors import located
from headrace._sql.lowering import aggregates, calc, joins, ordering, sources
from headrace._sql.lowering.signatures import Signatures
from headrace._sql.lowering.streams import Stream
from headrace._sql.operators.base import SqlFunction
from headrace._sql.plan import (
    Aggregate,
    AssignWindows,
    Calc,
    Expand,
    Join,
    Lateral,
    Match,
    Over,
    Plan,
    Rank,
    Scan,
    Sort,
    Union,
    Values,
)
from headrace._sql.plan_text import title_of
from headrace._sql.settings import TableSettings
from headrace.common import Duration
from headrace.datastream import DataStream, StreamExecutionEnvironment
from headrace.datastream.state import StateTtlConfig

F = TypeVar("F", bound=SqlFunction)

_STEPS: dict[type[Plan], Callable[[Lowerer, Any], Stream]] = {
    Scan: sources.scan,
    Values: sources.values,
    Calc: calc.calc,
    Expand: calc.expand,
    Lateral: calc.lateral,
    Union: calc.union,
    Aggregate: aggregates.aggregate,
    AssignWindows: aggregates.assign_windows,
    Over: ordering.over,
    Rank: ordering.rank,
    Sort: ordering.sort,
    Match: ordering.match,
    Join: joins.join,
}
_UNTIMED_STEPS = Calc, Expand, Lateral, Union


class Lowerer:
    """Steps that mean the same, in one query or in several, share their operators."""

    def __init__(
        self,
        env: StreamExecutionEnvironment,
        settings: TableSettings,
        plans: Sequence[Plan],
        feeds_streams: bool = False,
    ) -> None:
        self.env, self.settings, self.is_batch = env, settings, settings.is_batch
        self.has_one_sink = len(plans) == 1 and not feeds_streams
        self.sources = sources.Sources(self, plans)
        self._identities, self._meanings = Signatures(is_exact=True), Signatures(is_exact=False)
        self._streams: dict[str, Stream] = {}
        self._before_timed_steps: set[str] = set()
        for plan in plans:
            self._note_timed_steps(plan, feeds_streams)

    def stream(self, plan: Plan) -> Stream:
        identity = self._identities.of(plan)
        if identity not in self._streams:
            with located(plan.place):
                self._streams[identity] = _STEPS[type(plan)](self, plan)
        return self._streams[identity]

    def lowered(self, plan: Plan) -> Stream | None:
        return self._streams.get(self._identities.of(plan))

    def needs_time(self, plan: Plan) -> bool:
        """Whether a later step may wait for watermarks that this one passes on."""
        return self._identities.of(plan) in self._before_timed_steps

    def _note_timed_steps(self, plan: Plan, is_followed: bool) -> None:
        if is_followed:
            self._before_timed_steps.add(self._identities.of(plan))
        for each in plan.inputs:
            self._note_timed_steps(each, is_followed or not isinstance(plan, _UNTIMED_STEPS))

    def expiring(self, function: F) -> F:
        """For state that nothing else would ever clear."""
        if self.settings.state_ttl_ms and not self.is_batch:
            ttl = Duration.of_millis(self.settings.state_ttl_ms)
            function.ttl = StateTtlConfig.new_builder(ttl).build()
        return function

    def stateful(self, data: DataStream, plan: Plan, part: str = "") -> DataStream:
        """Name an operator that holds state for this step, and give it its uid."""
        kind = part or type(plan).__name__
        # The same step keeps other state in batch mode, and for input that takes rows back.
        updates = any(each and each.updates for each in map(self.lowered, plan.inputs))
        mode = ":batch" * self.is_batch + ":updates" * updates
        self.identify(data, f"{kind}:{self._meanings.of(plan)}{mode}")
        return data.name(f"{part} for {title_of(plan)}" if part else title_of(plan))

    def identify(self, operator: Any, name: str) -> None:
        taken = {node.uid for node in self.env._nodes}
        uids = (f"sql:{name}" + f":{number}" * (number > 1) for number in range(1, len(taken) + 2))
        operator.uid(next(each for each in uids if each not in taken))
