"""Builds steps of a plan, and improves the plan as it does so.

Filters are pushed down at once. Whether a join is an interval join, and so whether its columns are
still time attributes, depends on that, and the next clause needs to know.
"""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import replace

from headrace._sql.errors import Place
from headrace._sql.expressions import (
    TRUE,
    Call,
    Column,
    Expr,
    Literal,
    all_of,
    columns_in,
    conjuncts,
    is_deterministic,
    renumbered,
    shifted,
    substituted,
    walk,
)
from headrace._sql.functions.aggregates import AggregateCall
from headrace._sql.plan import Aggregate, AssignWindows, Calc, Join, Over, Plan, Rank


def projected(plan: Plan, exprs: Sequence[Expr], names: Sequence[str] | None = None) -> Plan:
    if names is None:
        names = [plan.names[e.index] if isinstance(e, Column) else "$f" for e in exprs]
    if list(exprs) == plan.columns and tuple(names) == plan.names:
        return plan
    if isinstance(plan, Calc) and _merges(plan, exprs):
        merged = tuple(substituted(each, plan.exprs) for each in exprs)
        return Calc(plan.input, merged, tuple(names), plan.condition, place=plan.place)
    return Calc(plan, tuple(exprs), tuple(names))


def _merges(inner: Calc, exprs: Sequence[Expr]) -> bool:
    """Whether nothing would be worked out twice."""
    uses = Counter(e.index for expr in exprs for e in walk(expr) if isinstance(e, Column))
    return all(count == 1 or _is_simple(inner.exprs[index]) for index, count in uses.items())


def _is_simple(expr: Expr) -> bool:
    return isinstance(expr, Column | Literal)


def selected(plan: Plan, indexes: Iterable[int]) -> Plan:
    columns = plan.columns
    return projected(plan, [columns[each] for each in indexes])


def renamed(plan: Plan, names: Sequence[str]) -> Plan:
    return projected(plan, plan.columns, names)


def extended(plan: Plan, exprs: Sequence[Expr]) -> tuple[Plan, list[int]]:
    """The plan with a column for each expression that is not one yet, and the position of each."""
    columns = plan.columns
    for each in exprs:
        if each not in columns:
            columns.append(each)
    return projected(plan, columns), [columns.index(each) for each in exprs]


def filtered(plan: Plan, condition: Expr) -> Plan:
    tests = conjuncts(condition)
    if isinstance(plan, Calc):
        plan, tests = _below_calc(plan, tests)
    elif isinstance(plan, Join):
        plan, tests = _into_join(plan, tests)
    elif isinstance(plan, Over):
        plan, tests = _as_rank(plan, tests)
    return Calc(plan, (*plan.columns,), plan.names, all_of(tests)) if tests else plan


def _below_calc(calc: Calc, tests: list[Expr]) -> tuple[Plan, list[Expr]]:
    movable = [t for t in tests if all(_is_simple(calc.exprs[i]) for i in columns_in([t]))]
    if not movable:
        return calc, tests
    moved = [substituted(each, calc.exprs) for each in movable]
    below = filtered(calc.input, all_of([calc.condition, *moved]))
    return projected(below, calc.exprs, calc.labels), [t for t in tests if t not in movable]


def _into_join(join: Join, tests: list[Expr]) -> tuple[Plan, list[Expr]]:
    if not all(map(is_deterministic, tests)):
        plan, rest = _into_join(join, [each for each in tests if is_deterministic(each)])
        return plan, [*rest, *(each for each in tests if not is_deterministic(each))]
    if join.kind == "INNER":
        return joined(replace(join, condition=all_of([join.condition, *tests]))), []
    left, right, rest = _by_side(
        join, tests, join.kind in ("LEFT", "SEMI", "ANTI"), join.kind == "RIGHT"
    )
    return replace(join, left=left, right=right), rest


def joined(join: Join) -> Join:
    """The join, with the tests that need only one side moved into that side where they may be."""
    to_left = join.kind in ("INNER", "RIGHT", "SEMI")
    # Filtering versions would let an older version stand in for the one that fails the test.
    to_right = join.kind in ("INNER", "LEFT", "SEMI", "ANTI") and join.as_of is None
    left, right, rest = _by_side(join, conjuncts(join.condition), to_left, to_right)
    return replace(join, left=left, right=right, condition=all_of(rest))


def _by_side(
    join: Join, tests: list[Expr], to_left: bool, to_right: bool
) -> tuple[Plan, Plan, list[Expr]]:
    width = join.left.width
    lefts, rights, rest = [], [], []
    for test in tests:
        used = columns_in([test]) if is_deterministic(test) else set()
        if to_left and used and max(used) < width:
            lefts.append(test)
        elif to_right and used and min(used) >= width:
            rights.append(shifted(test, -width))
        else:
            rest.append(test)
    return filtered(join.left, all_of(lefts)), filtered(join.right, all_of(rights)), rest


def _as_rank(over: Over, tests: list[Expr]) -> tuple[Plan, list[Expr]]:
    """A filter such as `row_number <= 3` means that only three rows of a partition matter."""
    if [call.name for call in over.calls] != ["ROW_NUMBER"]:
        return over, tests
    offsets, limits, rest = [0], [], []
    for test in tests:
        if (bounds := _rank_bounds(test, over.input.width)) is None:
            rest.append(test)
        else:
            offsets.append(bounds[0])
            limits += bounds[1]
    if not limits:
        return over, tests
    limit, offset = max(min(limits), 0), max(offsets)
    return Rank(over.input, over.partition, over.order, limit, offset, True, place=over.place), rest


def _rank_bounds(test: Expr, column: int) -> tuple[int, list[int]] | None:
    """How many ranks the test skips, and the highest that it lets through, if there is one."""
    if not (isinstance(test, Call) and test.name in ("<", "<=", "=", ">=", ">")):
        return None
    name, (rank, bound) = test.name, test.args
    if isinstance(rank, Literal):
        name, rank, bound = name.translate(str.maketrans("<>", "><")), bound, rank
    is_rank = isinstance(rank, Column) and rank.index == column
    if (
        not (is_rank and isinstance(bound, Literal) and bound.type.is_integer)
        or bound.value is None
    ):
        return None
    n = bound.value
    return {"<": (0, [n - 1]), "<=": (0, [n]), "=": (n - 1, [n]), ">=": (n - 1, []), ">": (n, [])}[
        name
    ]


def aggregated(
    plan: Plan, keys: Sequence[int], calls: Sequence[AggregateCall], place: Place | None = None
) -> Plan:
    """The keys, and then the results. The calls' arguments and filters are columns or constants."""
    plain = Aggregate(plan, tuple(keys), tuple(calls), place=place)
    return _in_windows(plain) or plain


def _in_windows(plain: Aggregate) -> Plan | None:
    """Fuse the aggregation with the step that assigns windows, which then copies no row."""
    calc = plain.input
    if not isinstance(calc, Calc):
        calc = Calc(calc, (*calc.columns,), calc.names)
    assign = calc.input
    if not isinstance(assign, AssignWindows) or calc.window_end_among(plain.keys) is None:
        return None
    window, rows = assign.window, assign.input
    bounds = {
        key: expr.index - rows.width
        for key in plain.keys
        if isinstance(expr := calc.exprs[key], Column) and expr.index >= rows.width
    }
    keys = [each for each in plain.keys if each not in bounds]
    used = sorted({*keys, *columns_in(each for call in plain.calls for each in call.inputs)})
    exprs = [calc.exprs[each] for each in used]
    if max(columns_in([*exprs, calc.condition]), default=-1) >= rows.width:
        return None
    if window.kind == "SESSION":
        partition = {rows.columns[each] for each in window.partition}
        if calc.condition != TRUE or partition != {calc.exprs[each] for each in keys}:
            return None
    if window.time is not None:
        exprs.append(rows.columns[window.time])
        window = replace(window, time=len(used))
    positions = {old: new for new, old in enumerate(used)}
    fused = Aggregate(
        projected(filtered(rows, calc.condition), exprs),
        tuple(positions[each] for each in keys),
        tuple(with_columns(call, positions) for call in plain.calls),
        replace(window, partition=()),
        place=plain.place,
    )
    order = [len(keys) + bounds[key] if key in bounds else keys.index(key) for key in plain.keys]
    return selected(fused, [*order, *range(len(keys) + 3, fused.width)])


def with_columns(call: AggregateCall, positions: dict[int, int]) -> AggregateCall:
    args = tuple(renumbered(each, positions) for each in call.args)
    return replace(call, args=args, condition=renumbered(call.condition, positions))


def with_plain_inputs(
    plan: Plan, calls: Sequence[AggregateCall]
) -> tuple[Plan, list[AggregateCall]]:
    """Move the calls' arguments and filters into columns of the plan."""
    exprs = [each for call in calls for each in call.inputs if not isinstance(each, Literal)]
    plan, positions = extended(plan, exprs)
    columns: dict[Expr, Expr] = {
        expr: Column(at, expr.type) for expr, at in zip(exprs, positions, strict=True)
    }

    def moved(call: AggregateCall) -> AggregateCall:
        *args, condition = (columns.get(each, each) for each in call.inputs)
        return replace(call, args=tuple(args), condition=condition)

    return plan, [moved(call) for call in calls]


def distinct(plan: Plan, place: Place | None = None) -> Plan:
    return aggregated(plan, range(plan.width), (), place)
