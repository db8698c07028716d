"""What the engine's own keyed states mean in each operator of a job.

A state's settings are compared at a start. Those that differ between two jobs stop it, apart from
the ones in `ADAPTABLE`. A setting that only one of the two jobs has is not compared.
"""

from typing import Any

from headrace._engine.core import stored_names as names
from headrace._engine.core.functions import Function
from headrace._engine.core.typeinfo import TypeInformation
from headrace._engine.operators.aligned_window import AlignedWindowOperator
from headrace._engine.operators.base import Operator
from headrace._engine.operators.interval_join import IntervalJoinOperator
from headrace._engine.operators.reduce import FieldReduction, RecordChoice, ReduceOperator
from headrace._engine.operators.timed import TimedOperator
from headrace._engine.operators.window import WindowOperator
from headrace._engine.plan.reach import digests_of
from headrace._engine.state.declarations import Declaration, declared
from headrace._engine.state.outlines import declared_outline
from headrace._engine.windows.assigners import MergingWindowAssigner, is_bundled
from headrace._engine.windows.calendar import CalendarEventTimeWindows

ASSIGNER, TRIGGER, LATENESS = "assigner", "trigger", "allowed lateness"
ACCUMULATOR = "create_accumulator"
ADAPTABLE = TRIGGER, LATENESS, ACCUMULATOR
"""A restore sets a window's timers anew, and accumulators are compared by their layout."""

_REDUCTIONS = {"add": "sum", "lt": "min_by", "gt": "max_by"}
_PLAIN = bool, int, float, str


def engine_states(operator: Operator, value_type: TypeInformation | None) -> dict[str, Declaration]:
    """`value_type` is what the job declares for a running result or an accumulator."""
    states = {}
    value = declared(declared_outline(value_type))
    if isinstance(operator, TimedOperator):
        timers = Declaration("timers", scoped=True)
        states = dict.fromkeys((names.EVENT_TIMERS, names.PROCESSING_TIMERS), timers)
    if isinstance(operator, ReduceOperator):
        settings = _reduction(operator.functions[0])
        states[names.REDUCED] = Declaration("reducing", value_type=value, settings=settings)
    elif isinstance(operator, IntervalJoinOperator):
        lower, upper = operator.partner_bounds[0]
        side = Declaration("list", settings={"interval": f"from {lower} ms to {upper} ms"})
        states |= dict.fromkeys((names.LEFT_RECORDS, names.RIGHT_RECORDS), side)
    elif isinstance(operator, (WindowOperator, AlignedWindowOperator)):
        is_general = isinstance(operator, WindowOperator)
        kind = "timestamped list" if getattr(operator, "evictor", None) else operator.contents.kind
        states[names.WINDOW_CONTENTS] = Declaration(
            kind, is_general, value_type=value, settings=_accumulator_settings(operator)
        )
        if isinstance(operator.assigner, MergingWindowAssigner):
            states[names.OPEN_WINDOWS] = Declaration("list")
    return states


def shared_settings(operator: Operator) -> dict[str, str]:
    """The settings that give a meaning to every keyed state of the operator.

    A function can add some with a method `_state_settings`, which returns a dict of texts.
    """
    settings = {}
    if isinstance(operator, (WindowOperator, AlignedWindowOperator)):
        trigger = getattr(operator, "trigger", None) or operator.assigner.get_default_trigger(None)
        settings = _assigner_settings(operator.assigner)
        settings |= {TRIGGER: type(trigger).__name__, LATENESS: str(operator.lateness_ms)}
    for function in operator.functions:
        settings |= getattr(function, "_state_settings", dict)()
    return settings


def _reduction(function: Function) -> dict[str, str]:
    if isinstance(function, FieldReduction):
        name = function._combine.__name__
    elif isinstance(function, RecordChoice):
        name = function._beats.__name__
    else:
        return {}
    # A field has a place in one job and a name in another if only one declares the record's type.
    way = "field" if isinstance(function._field, int) else "field name"
    return {"reduction": _REDUCTIONS.get(name, name), way: repr(function._field)}


def _accumulator_settings(operator: WindowOperator | AlignedWindowOperator) -> dict[str, str]:
    if operator.contents.kind != "aggregating":
        return {}
    function: Any = operator.contents.functions[0]
    return {ACCUMULATOR: digests_of([type(function).create_accumulator]).code}


def _assigner_settings(assigner: Any) -> dict[str, str]:
    """The class of a user's assigner may be renamed, so only its plain attributes count."""
    if is_bundled(assigner) or type(assigner) is CalendarEventTimeWindows:
        return {ASSIGNER: repr(assigner)}
    attributes = getattr(assigner, "__dict__", {}).items()
    plain = {f"{ASSIGNER}'s {name}": repr(v) for name, v in attributes if type(v) in _PLAIN}
    clock = "event" if assigner.is_event_time() else "processing"
    return {ASSIGNER: f"the job's own, in {clock} time", **plain}
