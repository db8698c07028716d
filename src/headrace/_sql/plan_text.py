"""Describes the steps of a plan, for EXPLAIN and for the names of operators."""

from collections.abc import Callable, Iterator, Sequence

from headrace._sql.expressions import TRUE, describe
from headrace._sql.functions.aggregates import AggregateCall
from headrace._sql.functions.texts import duration_text
from headrace._sql.plan import (
    Aggregate,
    AssignWindows,
    Calc,
    Join,
    Lateral,
    Match,
    Over,
    Plan,
    Rank,
    Scan,
    Sort,
    Step,
    Values,
    Window,
)

_LONGEST_TITLE = 80


def title_of(plan: Plan) -> str:
    """Short enough to name an operator."""
    text = " ".join(line_of(plan).split())
    return text if len(text) <= _LONGEST_TITLE else text[: _LONGEST_TITLE - 4] + "...)"


def line_of(plan: Plan) -> str:
    details = ", ".join(f"{name}=[{value}]" for name, value in _details(plan) if value)
    return f"{_kind(plan)}({details})"


def tree_of(plan: Plan, note: Callable[[Plan], str], indent: str = "") -> Iterator[str]:
    yield f"{indent}{line_of(plan)}{note(plan)}"
    for each in plan.inputs:
        yield from tree_of(each, note, f"{' ' * len(indent)}+- ")


def _kind(plan: Plan) -> str:
    if isinstance(plan, Aggregate):
        has_window = plan.window or plan.input.window_end_among(plan.keys) is not None
        return "WindowAggregate" if has_window else "GroupAggregate"
    if isinstance(plan, Join) and plan.as_of is not None:
        return "TemporalJoin"
    if isinstance(plan, Join) and (plan.parts.interval or plan.parts.window_ends):
        return "IntervalJoin" if plan.parts.interval else "WindowJoin"
    return "Deduplicate" if isinstance(plan, Rank) and plan.time_role else type(plan).__name__


def _details(plan: Plan) -> Iterator[tuple[str, str]]:
    names = [name for each in plan.inputs for name in each.names]
    if isinstance(plan, Scan):
        yield from [("table", plan.table.name), ("fields", ", ".join(plan.names))]
    elif isinstance(plan, Values):
        yield from [("rows", str(len(plan.rows))), ("fields", ", ".join(plan.names))]
    elif isinstance(plan, Join):
        yield from [("type", plan.kind), ("on", describe(plan.condition, names))]
    elif isinstance(plan, Step):
        keys = getattr(plan, "keys", None) or getattr(plan, "partition", ())
        yield "by", ", ".join(names[each] for each in keys)
        order = getattr(plan, "order", ())
        yield "order", ", ".join(names[key.column] + " DESC" * key.descending for key in order)
        yield from _step_details(plan, names)


def _step_details(plan: Step, names: Sequence[str]) -> Iterator[tuple[str, str]]:
    if isinstance(plan, Calc):
        yield "where", "" if plan.condition == TRUE else describe(plan.condition, names)
        texts = [describe(each, names) for each in plan.exprs]
        named = zip(texts, plan.labels, strict=True)
        yield "select", ", ".join(t if name in (t, "$f") else f"{t} AS {name}" for t, name in named)
    if isinstance(plan, Aggregate | AssignWindows) and plan.window:
        yield "window", _window(plan.window, names)
    if isinstance(plan, Aggregate | Over):
        yield "select", ", ".join(_call(each, names) for each in plan.calls)
    if isinstance(plan, Rank | Sort):
        yield from [("offset", str(plan.offset or "")), ("limit", str(plan.limit or ""))]
    if isinstance(plan, Lateral):
        yield "adds", ", ".join(plan.names[plan.input.width :])
    if isinstance(plan, Match):
        yield "pattern", " ".join(step.variable for step in plan.pattern)


def _window(window: Window, names: Sequence[str]) -> str:
    time = "PROCTIME()" if window.time is None else names[window.time]
    lengths = dict.fromkeys(duration_text(each)[1:] for each in (window.step, window.size))
    return f"{window.kind}({time}, {', '.join(lengths)})"


def _call(call: AggregateCall, names: Sequence[str]) -> str:
    args = ", ".join(describe(each, names) for each in call.args) or "*" * (call.name == "COUNT")
    condition = "" if call.condition == TRUE else f" FILTER {describe(call.condition, names)}"
    return f"{call.name}({'DISTINCT ' * call.distinct}{args}){condition}"
