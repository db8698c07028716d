"""Drops the columns that nothing reads, so that they are not converted, sent or kept in state."""

from collections.abc import Iterable
from dataclasses import replace

from headrace._sql.expressions import TRUE, columns_in, renumbered
from headrace._sql.plan import (
    NOW,
    Aggregate,
    AssignWindows,
    Calc,
    Expand,
    Join,
    Lateral,
    Over,
    Plan,
    Rank,
    Scan,
    Sort,
    SortKey,
    Step,
    Union,
    Values,
    Window,
)
from headrace._sql.rules import projected, renamed, selected, with_columns

Positions = dict[int, int]
"""Where each column that is kept has gone."""


def pruned(plan: Plan) -> Plan:
    return renamed(_only(plan, range(plan.width))[0], plan.names)


def _only(plan: Plan, needed: Iterable[int]) -> tuple[Plan, Positions]:
    """A plan with just these columns, in their old order."""
    kept = sorted(set(needed))
    narrower, positions = _at_least(plan, kept)
    return selected(narrower, [positions[each] for each in kept]), _numbered(kept)


def _numbered(kept: Iterable[int]) -> Positions:
    return {old: new for new, old in enumerate(kept)}


def _at_least(plan: Plan, kept: list[int]) -> tuple[Plan, Positions]:
    if isinstance(plan, Scan):
        return replace(plan, selected=tuple(plan.selected[each] for each in kept)), _numbered(kept)
    if isinstance(plan, Values):
        return plan, _numbered(range(plan.width))
    if isinstance(plan, Union):
        return Union(tuple(_only(each, kept)[0] for each in plan.parts)), _numbered(kept)
    if isinstance(plan, Calc):
        return _calc(plan, kept), _numbered(kept)
    if isinstance(plan, Expand):
        rows = [[each[index] for index in kept] for each in plan.projections]
        below, at = _only(plan.input, columns_in(expr for each in rows for expr in each))
        projections = tuple(tuple(renumbered(expr, at) for expr in each) for each in rows)
        return Expand(below, projections, tuple(plan.labels[i] for i in kept)), _numbered(kept)
    if isinstance(plan, Aggregate):
        return _aggregate(plan, kept)
    if isinstance(plan, Join):
        return _join(plan, kept)
    if isinstance(plan, Lateral | AssignWindows | Over | Rank | Sort):
        return _passing_on(plan, kept)
    assert isinstance(plan, Step)
    return replace(plan, input=pruned(plan.input)), _numbered(range(plan.width))


def _calc(calc: Calc, kept: list[int]) -> Plan:
    exprs = [calc.exprs[each] for each in kept]
    used = sorted(columns_in([*exprs, calc.condition]))
    below, at = _at_least(calc.input, used)
    exprs, names = [renumbered(each, at) for each in exprs], [calc.labels[each] for each in kept]
    if calc.condition == TRUE:
        return projected(below, exprs, names)
    return Calc(below, tuple(exprs), tuple(names), renumbered(calc.condition, at))


def _window_columns(window: Window | None) -> list[int]:
    if window is None:
        return []
    return [*window.partition, *([] if window.time is None else [window.time])]


def _moved(window: Window, at: Positions) -> Window:
    time = None if window.time is None else at[window.time]
    return replace(window, time=time, partition=tuple(at[each] for each in window.partition))


def _aggregate(plan: Aggregate, kept: list[int]) -> tuple[Plan, Positions]:
    first_call = plan.width - len(plan.calls)
    results = [each for each in kept if each >= first_call]
    calls = [plan.calls[each - first_call] for each in results]
    used = columns_in(each for call in calls for each in call.inputs)
    below, at = _only(plan.input, [*plan.keys, *used, *_window_columns(plan.window)])
    narrower = replace(
        plan,
        input=below,
        keys=tuple(at[each] for each in plan.keys),
        calls=tuple(with_columns(call, at) for call in calls),
        window=plan.window and _moved(plan.window, at),
    )
    return narrower, _numbered([*range(first_call), *results])


def _join(join: Join, kept: list[int]) -> tuple[Plan, Positions]:
    width = join.left.width
    time = None if join.as_of is None or join.is_lookup else join.as_of
    used = {*kept, *columns_in([join.condition]), *([] if time is None else [time])}
    left, at = _only(join.left, [each for each in used if each < width])
    rights = [each - width for each in used if each >= width]
    # The right side of a temporal join must keep its key and its time.
    right, right_at = _only(join.right, rights if join.as_of is None else range(join.right.width))
    at |= {old + width: new + left.width for old, new in right_at.items()}
    as_of = NOW if join.is_lookup else None if time is None else at[time]
    condition = renumbered(join.condition, at)
    return replace(join, left=left, right=right, condition=condition, as_of=as_of), at


def _passing_on(
    plan: Lateral | AssignWindows | Over | Rank | Sort, kept: list[int]
) -> tuple[Plan, Positions]:
    """For the steps that hand on their input's columns, and may add some."""
    width = plan.input.width
    order: tuple[SortKey, ...] = getattr(plan, "order", ())
    used = {*getattr(plan, "partition", ()), *(each.column for each in order)}
    if isinstance(plan, Lateral):
        used |= columns_in([plan.rows])
    elif isinstance(plan, AssignWindows):
        used.update(_window_columns(plan.window))
    elif isinstance(plan, Over):
        used |= columns_in(each for call in plan.calls for each in call.inputs)
    below, at = _only(plan.input, [*used, *(each for each in kept if each < width)])

    narrower: Plan
    if isinstance(plan, Lateral):
        narrower = replace(plan, input=below, rows=renumbered(plan.rows, at))
    elif isinstance(plan, AssignWindows):
        narrower = replace(plan, input=below, window=_moved(plan.window, at))
    else:
        plan = replace(plan, order=tuple(each._replace(column=at[each.column]) for each in order))
        narrower = _ordered(plan, below, at, width in kept)
    added = range(narrower.width - below.width)
    return narrower, at | {width + each: below.width + each for each in added}


def _ordered(plan: Over | Rank | Sort, below: Plan, at: Positions, is_numbered: bool) -> Plan:
    if isinstance(plan, Sort):
        return replace(plan, input=below)
    partition = tuple(at[each] for each in plan.partition)
    if isinstance(plan, Rank):
        return replace(plan, input=below, partition=partition, is_numbered=is_numbered)
    calls = tuple(with_columns(call, at) for call in plan.calls)
    return replace(plan, input=below, partition=partition, calls=calls)
