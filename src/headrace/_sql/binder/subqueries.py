"""Turns subqueries into joins.

A subquery may use columns of the query around it in the tests at the top of its WHERE. Those tests
move out of the subquery, and become the condition of the join.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, NamedTuple

from headrace._sql import rules
from headrace._sql.binder.scopes import Relation, Scope
from headrace._sql.binder.values import conjuncts_of
from headrace._sql.errors import SqlError, located, unsupported
from headrace._sql.expressions import FALSE, TRUE, Expr, Literal, all_of, any_of, constant, shifted
from headrace._sql.functions import apply
from headrace._sql.functions.aggregates import aggregate
from headrace._sql.plan import Join, Plan
from headrace._sql.syntax import tree
from headrace._sql.types import BOOLEAN, INT

if TYPE_CHECKING:
    from headrace._sql.binder.selects import SelectBinder

_ZERO = constant(0, INT)
_COUNT_ALL = tree.Apply("COUNT", (tree.Star(),))


class _Split(NamedTuple):
    """A SELECT without the tests that use the outer query, and those tests."""

    select: tree.Select
    source: Relation
    tests: list[tree.Expression]


def _names(node: tree.Expression) -> list[tree.Name]:
    return [each for each in tree.descendants(node) if isinstance(each, tree.Name)]


def _is_outer(name: tree.Name, inner: Scope) -> bool:
    with located(name.place):
        return inner.find(name.parts) is None


def _split(outer: SelectBinder, query: tree.Query) -> _Split | None:
    if not isinstance(query, tree.Select):
        return None
    source = outer.queries.inside(outer.scope).source_of(query)
    parts = conjuncts_of(query.where)
    tests = [
        each
        for each in parts
        if any(_is_outer(n, source.scope) and outer.scope.find(n.parts) for n in _names(each))
    ]
    own = tuple(each for each in parts if each not in tests)
    return _Split(replace(query, where=tree.Apply("AND", own) if own else None), source, tests)


def _aggregates(outer: SelectBinder, select: tree.Select) -> list[tree.Expression]:
    roots = [*(each.value for each in select.items), *filter(None, [select.having])]
    nodes = (each for root in roots for each in tree.descendants(root))
    return list(dict.fromkeys(each for each in nodes if outer.values.is_aggregate(each)))


def _correlated(outer: SelectBinder, split: _Split) -> tuple[Plan, int, list[tree.Expression]]:
    """The subquery with further columns for its tests, its own width, and those columns."""
    select, inner = split.select, split.source.scope
    is_grouped = select.grouping_sets is not None or bool(_aggregates(outer, select))
    needed: list[tree.Expression] = []
    for test in split.tests:
        if not is_grouped:
            needed += [each for each in _names(test) if not _is_outer(each, inner)]
            continue
        sides = test.args if isinstance(test, tree.Apply) and test.name == "=" else ()
        kinds = [{_is_outer(name, inner) for name in _names(side)} for side in sides]
        if kinds not in ([{False}, {True}], [{True}, {False}]):
            what = "an aggregating subquery that is tied to the outer query by anything but ="
            raise unsupported(what, test.place)
        needed.append(sides[kinds.index({False})])
    if needed and is_grouped:
        sets = tuple((*each, *needed) for each in select.grouping_sets or ((),))
        select = replace(select, grouping_sets=sets)
    overs = (
        getattr(n, "over", None) for each in select.items for n in tree.descendants(each.value)
    )
    if split.tests and (any(overs) or select.qualify):
        raise unsupported("OVER in a subquery that uses columns of the outer query")
    select = replace(select, items=(*select.items, *map(tree.Item, needed)))
    plan = outer.queries.inside(outer.scope).select(select, split.source)
    return plan, plan.width - len(needed), needed


def _bound_with(
    outer: SelectBinder, nodes: Sequence[tree.Expression], known: dict[tree.Expression, Expr]
) -> list[Expr]:
    """Bind in the outer query, where some nodes stand for columns of the subquery."""
    usual = outer.values.special
    outer.values.special = lambda node: known.get(node) or usual(node)
    try:
        return [outer.values.bind(each) for each in nodes]
    finally:
        outer.values.special = usual


def _joinable(
    outer: SelectBinder, query: tree.Query, split: _Split | None
) -> tuple[Plan, list[Expr], Expr]:
    """The subquery's plan, and in terms of the join, its own columns and the join's condition."""
    if split is None:
        plan = outer.queries.inside(outer.scope).query(query)
        return plan, [shifted(each, outer.plan.width) for each in plan.columns], TRUE
    plan, width, needed = _correlated(outer, split)
    columns = [shifted(each, outer.plan.width) for each in plan.columns]
    if any(isinstance(n, tree.Subquery) for each in split.tests for n in tree.descendants(each)):
        raise unsupported("a subquery within a test that uses columns of the outer query")
    tests = _bound_with(outer, split.tests, dict(zip(needed, columns[width:], strict=True)))
    return plan, columns[:width], apply("AND", *tests)


def _unwrapped(node: tree.Expression) -> tuple[tree.Expression, bool]:
    if isinstance(node, tree.Apply) and node.name == "NOT":
        inner, is_negated = _unwrapped(node.args[0])
        return inner, not is_negated
    return node, False


def is_filter(node: tree.Expression) -> bool:
    """Whether the test is `[NOT] IN` or `[NOT] EXISTS`, which one join can do."""
    inner = _unwrapped(node)[0]
    return isinstance(inner, tree.Subquery) and inner.kind != "VALUE"


def filter_by(outer: SelectBinder, test: tree.Expression) -> None:
    node, is_negated = _unwrapped(test)
    assert isinstance(node, tree.Subquery)
    with located(node.place):
        operands = [outer.values.bind(each) for each in node.operands]
        split = _split(outer, node.query)
        if split and split.tests and _is_one_group(outer, split.select):
            raise unsupported(f"{node.kind} with an aggregate that uses the outer query")
        plan, columns, condition = _joinable(outer, node.query, split)
        tests = [condition]
        for value, column in _paired(operands, columns) if node.kind == "IN" else ():
            # NOT IN holds only if each comparison is FALSE, and so not if one is NULL.
            nulls = [apply("IS_NULL", e) for e in (value, column) if is_negated and e.type.nullable]
            tests.append(any_of([apply("=", value, column), *nulls]))
        kind = "ANTI" if is_negated else "SEMI"
        outer.plan = rules.joined(Join(kind, outer.plan, plan, all_of(tests), place=node.place))


def _paired(operands: list[Expr], columns: list[Expr]) -> list[tuple[Expr, Expr]]:
    if len(operands) != len(columns):
        raise SqlError(f"The subquery must give {len(operands)} column(s), not {len(columns)}.")
    return list(zip(operands, columns, strict=True))


def _is_one_group(outer: SelectBinder, select: tree.Select) -> bool:
    return select.grouping_sets is None and bool(_aggregates(outer, select))


def _attach(outer: SelectBinder, plan: Plan, condition: Expr, node: tree.Node) -> list[Expr]:
    """Join a plan that has at most one row for each outer row, and return its columns."""
    width = outer.plan.width
    outer.plan = rules.joined(Join("LEFT", outer.plan, plan, condition, place=node.place))
    return outer.plan.columns[width:]


def lateral_join(
    outer: SelectBinder, node: tree.LateralQuery, kind: str
) -> tuple[Join, list[Expr], Sequence[str]]:
    """The join, and in terms of its inputs, the subquery's values and their names."""
    split = _split(outer, node.query)
    is_one_row = bool(split and split.tests and _is_one_group(outer, split.select))
    if split and is_one_row and (split.select.having or not _are_plain(outer, split.select)):
        raise unsupported("HAVING, or a computed column, in a LATERAL aggregate without GROUP BY")
    plan, columns, condition = _joinable(outer, node.query, split)
    if split and is_one_row:  # it gives a row even where nothing matches
        calls = [getattr(each.value, "name", "") for each in split.select.items]
        columns = [replace(each, type=each.type.or_null) for each in columns]
        pairs = zip(columns, calls, strict=True)
        columns = [apply("COALESCE", c, _ZERO) if name == "COUNT" else c for c, name in pairs]
    join = Join("LEFT" if is_one_row else kind, outer.plan, plan, condition, place=node.place)
    return join, columns, plan.names[: len(columns)]


def _are_plain(outer: SelectBinder, select: tree.Select) -> bool:
    return all(outer.values.is_aggregate(each.value) for each in select.items)


def as_value(outer: SelectBinder, node: tree.Subquery) -> Expr:
    if node.kind == "IN":
        return _is_among(outer, node)
    split = _split(outer, node.query)
    if split and split.select.grouping_sets is None and not split.select.having:
        select, is_one_group = split.select, _is_one_group(outer, split.select)
        if node.kind == "EXISTS" and is_one_group:
            return TRUE
        if node.kind == "EXISTS":
            return apply(">", _of_one_group(outer, node, split, _COUNT_ALL), _ZERO)
        value = select.items[0].value
        if len(select.items) == 1 and is_one_group:
            return _of_one_group(outer, node, split, value)
        if len(select.items) == 1 and split.tests and not isinstance(value, tree.Star):
            single = tree.Apply("SINGLE_VALUE", (value,), distinct=select.distinct)
            return _of_one_group(outer, node, split, single)
    if split and split.tests:
        raise unsupported("this subquery here, since it uses columns of the outer query")
    plan = _joinable(outer, node.query, split)[0]
    if node.kind == "EXISTS":
        [count] = _attach(outer, rules.aggregated(plan, (), [aggregate("COUNT")]), TRUE, node)
        return apply("NOT", apply("IS_NULL", apply("NULLIF", count, _ZERO)))
    if plan.width != 1:
        raise SqlError(
            f"A subquery that is used as a value must give one column, not {plan.width}."
        )
    single_value = rules.aggregated(plan, (), [aggregate("SINGLE_VALUE", *plan.columns)])
    return _attach(outer, single_value, TRUE, node)[0]


def _of_one_group(
    outer: SelectBinder, node: tree.Node, split: _Split, value: tree.Expression
) -> Expr:
    """Only the aggregates are joined, so that a COUNT of no rows is 0 within `value` too."""
    calls = _aggregates(outer, tree.Select((tree.Item(value),)))
    select = replace(split.select, items=tuple(map(tree.Item, calls)), distinct=False)
    plan, _, condition = _joinable(outer, select, split._replace(select=select))
    known = dict(zip(calls, _attach(outer, plan, condition, node), strict=False))
    for call, column in known.items():
        if isinstance(call, tree.Apply) and call.name == "COUNT":
            known[call] = apply("COALESCE", column, _ZERO)
    return _bound_with(outer, [value], known)[0]


def _is_among(outer: SelectBinder, node: tree.Subquery) -> Expr:
    operands = [outer.values.bind(each) for each in node.operands]
    split = _split(outer, node.query)
    if len(operands) > 1 or (split and split.tests):
        raise unsupported("this IN anywhere but at the top of a WHERE, joined by AND")
    plan, columns, _ = _joinable(outer, node.query, split)
    [(value, column)] = _paired(operands, columns)
    [found] = _attach(outer, rules.distinct(plan), apply("=", value, column), node)
    counts = rules.aggregated(plan, (), [aggregate("COUNT"), aggregate("COUNT", *plan.columns)])
    rows, present = _attach(outer, counts, TRUE, node)
    is_unknown = any_of([apply("IS_NULL", value), apply("<", present, rows)])
    is_found = apply("NOT", apply("IS_NULL", found))
    is_null = all_of([apply(">", rows, _ZERO), is_unknown])
    return apply("CASE", is_found, TRUE, is_null, Literal(None, BOOLEAN), FALSE)
