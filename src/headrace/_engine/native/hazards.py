"""The effects of a chain's operators, and where native code could change what they do.

Native code differs from the interpreter in two ways. It takes a whole batch through one operator
before the next, and it holds a copy of each object. The first shows only through side effects. The
second shows only if an object that is held in two places is changed, or asked which one it is.
"""

from collections.abc import Callable, Iterable
from itertools import combinations
from typing import Any

from headrace._engine.effects.analysis import analyse, entry_points_in
from headrace._engine.effects.classes import compares_by_identity, is_engine
from headrace._engine.effects.nodes import DEEPEST, Holder
from headrace._engine.effects.summary import Effect, Effects, changes_of, copyable_within
from headrace._engine.native.compiler.assumptions import Assumptions, Limits, Observers
from headrace._engine.native.python_calls.profile import OperationProfile
from headrace._engine.native.python_calls.replay import Log
from headrace._engine.operators import mapping
from headrace._engine.operators.assigner import WatermarkAssigner
from headrace._engine.operators.chain import Link, Outlet
from headrace._engine.operators.client_sinks import PrintSink
from headrace._engine.operators.process import ProcessOperator
from headrace._engine.operators.sink import SinkOperator
from headrace._engine.operators.source import SourceOperator
from headrace._engine.windows.assigners import (
    AlignedWindows,
    CountTumblingWindowAssigner,
    WindowAssigner,
)
from headrace._engine.windows.calendar import CalendarEventTimeWindows

Part = Link | Outlet

_HOLDERS_OF_CODE = "source", "strategy", "assigner", "trigger", "evictor"
_ALWAYS_EFFECTS = {
    "sink": "writes to a sink",
    "sink-function": "writes to a sink",
    "custom": "is an operator of the job's own",
}
_PASS_RECORDS_ON = (
    mapping.MapOperator,
    mapping.FilterOperator,
    mapping.ProjectOperator,
    WatermarkAssigner,
)
_STATES = Holder.VALUE_STATE, Holder.COLLECTION_STATE


def holders_of_code(part: Part) -> list[Any]:
    """The objects through which an operator or an outlet calls the user's code."""
    if not isinstance(part, Link):
        return [getattr(part, name, None) for name in ("key_selector", "_partitioner")]
    operator = part.operator
    holders = [getattr(operator, name, None) for name in _HOLDERS_OF_CODE]
    if isinstance(operator, SinkOperator):
        holders = [operator.sink] if is_engine(operator.sink) else [operator.sink, operator._writer]
    return [*operator.functions, *part.key_selectors.values(), *holders]


def callables(part: Part) -> list[Any]:
    """The user's code that runs for records and timers."""
    return entry_points_in(holders_of_code(part))


def effects_of(part: Part, classes: Iterable[type] = ()) -> Effects:
    """`classes` are those of the objects in its records."""
    functions = callables(part)
    effects = analyse(functions, classes) if functions else Effects()
    if isinstance(part, Link):
        operator = part.operator
        is_bundled = isinstance(operator, SinkOperator) and is_engine(operator.sink)
        if operator.kind in _ALWAYS_EFFECTS and (operator.functions or not is_bundled):
            effects.first = effects.outward = Effect("", 0, _ALWAYS_EFFECTS[operator.kind])
    return effects


def targets_of(part: Part) -> list[Part]:
    return [route.target for route in part.routes] if isinstance(part, Link) else []


def downstream(part: Part) -> list[Part]:
    return [each for target in targets_of(part) for each in (target, *downstream(target))]


class Hazards:
    """`may_emit_mutables` says whether an operator's records may hold objects that can change."""

    def __init__(
        self, effects: dict[Part, Effects], may_emit_mutables: Callable[[Link], bool]
    ) -> None:
        self.effects = effects
        self.ruled_out: dict[Part, Effect] = {}
        """The operators that must see the very objects that the interpreter would give them."""
        self._in_step: set[Part] = set()
        """Those that share something which changes, and so must not run ahead of one another."""
        for part, own in effects.items():
            if own.asks_identity:
                self._rule_out_up_to(part, own.asks_identity)
            if isinstance(part, Link) and _lends_records(part) and may_emit_mutables(part):
                self._follow_shared_records(part)
        for one, other in combinations(effects, 2):
            if not (_is_sink(one) and _is_sink(other)) and _interfere(effects[one], effects[other]):
                self._keep_in_step(one, other)
        changed = changes_of(effects.values()).changed
        for part, own in effects.items():
            if isinstance(part, Link) and _shares_state(part, own, changed):
                reason = "keeps an object in state that is also held elsewhere, and may change"
                self.ruled_out.setdefault(part, Effect("", 0, reason))

    def has_effect(self, part: Part) -> bool:
        """Whether it has one that must stay in order with those of other operators."""
        return self.effects[part].outward is not None

    def assumptions_for(self, part: Part, profile: OperationProfile | None = None) -> Assumptions:
        """Without a profile, no operation goes through Python."""
        own, later = self.effects[part], downstream(part)
        is_output_changed = any(
            not isinstance(each, Link) or self.effects[each].changes[Holder.RECORD]
            for each in later
        )
        depths = own.changes[Holder.VALUE_STATE]
        if isinstance(part, Link) and _folds(part) and own.changes[Holder.RECORD]:
            depths = set(range(DEEPEST + 1))
        is_record_changed = any(self.effects[each].changes[Holder.RECORD] for each in later)
        has_log = part not in self._in_step
        return Assumptions(
            changes_of(each for other, each in self.effects.items() if other is not part),
            Observers(is_output_changed, depths, own.changes[Holder.COLLECTION_STATE]),
            own,
            Log(profile) if has_log and profile is not None else None,
            Limits(
                may_act_outward=not any(map(self.has_effect, later)),
                may_print=not any(map(_prints, later)),
                may_keep=not is_record_changed,
                adds_in_order=not _has_overlapping_windows(part),
            ),
        )

    def _rule_out_up_to(self, part: Part, why: Effect) -> None:
        """The part, and all that would copy a record on its way there."""
        self.ruled_out.setdefault(part, why)
        for other in self.effects:
            if part in downstream(other):
                for each in (other, *targets_of(other)):
                    reason = "passes records on to a function that asks which object a value is"
                    self.ruled_out.setdefault(each, Effect("", 0, reason))

    def _keep_in_step(self, one: Part, other: Part) -> None:
        """Each record must reach both before the next one does, so no batch may form between."""
        above = [
            {each for each in self.effects if part in (each, *downstream(each))}
            for part in (one, other)
        ]
        fork = next(each for each in reversed(self.effects) if each in above[0] & above[1])
        between = {fork} | above[0] ^ above[1]
        senders = {each for each in between if not between.isdisjoint(targets_of(each))}
        held_back = between.union(*map(targets_of, senders))
        why = Effect("", 0, "must keep in step with operators that share something which changes")
        for each in (one, other):
            self.effects[each].add(why)
            self._in_step.add(each)
        # Along one path the plan keeps side effects in order, unless a generator resumes with one.
        if fork is one and isinstance(one, Link) and isinstance(one.operator, _PASS_RECORDS_ON):
            held_back -= between
        for each in held_back:
            self.ruled_out.setdefault(each, why)

    def _follow_shared_records(self, link: Link) -> None:
        """A function may return an object that it also keeps, such as a row of a look-up table."""
        own, operator = self.effects[link], link.operator
        is_held = own.returns_held or Holder.RECORD in own.kept
        if isinstance(operator, SourceOperator):
            is_held |= not (operator.source.emits_fresh_records or is_engine(operator.source))
        if not (is_held or own.returned) or not any(map(self._may_notice, downstream(link))):
            return
        shared = copyable_within(own.returned)
        markers = {n for n, each in shared.items() if compares_by_identity(type(each))}

        def notices(part: Part) -> bool:
            theirs = self.effects[part]
            if theirs.changes[Holder.RECORD]:
                theirs.changed |= shared.keys()
                theirs.add(Effect("", 0, "changes a record that is shared"))
                return True
            return Holder.RECORD in theirs.kept or not markers.isdisjoint(theirs.reached)

        def follow(part: Link) -> bool:
            """Whether any function that gets the object itself could tell it from a copy."""
            takers = [each for each in targets_of(part) if _gets_uncopied(each)]
            verdicts = [notices(each) for each in takers]
            verdicts += [follow(t) for t in takers if isinstance(t, Link) and _lends_records(t)]
            if any(verdicts):
                for each in (part, *targets_of(part)):
                    reason = "handles an object that one function keeps and a later one may change"
                    self.ruled_out.setdefault(each, Effect("", 0, reason))
            return any(verdicts)

        if is_held or shared:
            follow(link)

    def _may_notice(self, part: Part) -> bool:
        """A quick test, which mostly spares a walk through a large table."""
        theirs = self.effects[part]
        return bool(theirs.changes[Holder.RECORD] or theirs.kept or theirs.reached)


def _is_sink(part: Part) -> bool:
    return isinstance(part, Link) and isinstance(part.operator, SinkOperator)


def _prints(part: Part) -> bool:
    return isinstance(part, Link) and isinstance(getattr(part.operator, "sink", None), PrintSink)


def _has_overlapping_windows(part: Part) -> bool:
    assigner = getattr(part.operator, "assigner", None) if isinstance(part, Link) else None
    is_tumbling = isinstance(assigner, AlignedWindows) and assigner.size <= assigner.slide
    is_tumbling |= type(assigner) in (CalendarEventTimeWindows, CountTumblingWindowAssigner)
    return isinstance(assigner, WindowAssigner) and not is_tumbling


def _interfere(one: Effects, other: Effects) -> bool:
    return one.may_disturb(other) or other.may_disturb(one)


def _has_state(link: Link) -> bool:
    operator = link.operator
    has_inputs = len(getattr(operator, "methods", ())) > 1
    return operator.context.keyed or operator.has_operator_state() or has_inputs


def _lends_records(link: Link) -> bool:
    """Whether the interpreter hands its results to the next function without a copy."""
    operator = link.operator
    if isinstance(operator, SourceOperator):
        return not operator.source.emits_fresh_records
    return isinstance(operator, _PASS_RECORDS_ON) and not _has_state(link)


def _gets_uncopied(part: Part) -> bool:
    """Whether the interpreter may call its function with the very object that it is sent."""
    if not isinstance(part, Link):
        return False
    is_mapping = isinstance(part.operator, (*_PASS_RECORDS_ON, mapping.FlatMapOperator))
    return is_mapping or (isinstance(part.operator, ProcessOperator) and not _has_state(part))


def _folds(link: Link) -> bool:
    """Whether the engine keeps what its functions return, and hands that to them again."""
    return link.operator.context.keyed and not hasattr(link.operator, "methods")


def _shares_state(link: Link, own: Effects, changed: set[int]) -> bool:
    if not link.operator.context.keyed:
        return False
    if not own.kept.isdisjoint(_STATES) and any(own.changes[each] for each in _STATES):
        return True
    shared = copyable_within([*own.stored, *(own.returned if _folds(link) else ())])
    if _folds(link) and own.changes[Holder.RECORD] and (shared or own.returns_held):
        return True
    has_markers = any(map(compares_by_identity, set(map(type, shared.values()))))
    return has_markers or not changed.isdisjoint(shared)
