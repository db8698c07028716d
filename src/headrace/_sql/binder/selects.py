"""Binds one SELECT, clause by clause. Each clause adds steps to the plan."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

from headrace._sql import rules
from headrace._sql.binder import subqueries, windows
from headrace._sql.binder.scopes import Relation, unique_names
from headrace._sql.binder.values import (
    GROUP_FUNCTIONS,
    WINDOW_KINDS,
    WINDOW_PROPERTIES,
    ValueBinder,
    conjuncts_of,
)
from headrace._sql.errors import SqlError, located, suggestion
from headrace._sql.expressions import Call, Expr, Literal, all_of, columns_in, constant
from headrace._sql.functions import apply
from headrace._sql.functions.calls import strict
from headrace._sql.functions.casts import retyped
from headrace._sql.plan import Expand, Plan
from headrace._sql.syntax import tree
from headrace._sql.syntax.rewrites import DISTRIBUTIONS, distribution
from headrace._sql.types import BIGINT, INT

if TYPE_CHECKING:
    from headrace._sql.binder.queries import QueryBinder


class SelectBinder:
    """Subqueries and OVER add columns at the plan's end, so earlier ones keep their place."""

    def __init__(self, queries: QueryBinder, select: tree.Select, source: Relation) -> None:
        self.queries, self.select = queries, select
        self.plan, self.scope = source
        self.values = ValueBinder(queries.catalog.functions, self.scope, self._special)
        self.values.may_use_watermark = True
        self.known: dict[tree.Expression, Expr] = {}
        """Calls that a column of the plan holds the result of."""
        self._plain = ValueBinder(queries.catalog.functions, self.scope)
        self._keys: dict[Expr, Expr] | None = None
        """After grouping, the column for each expression that was grouped by."""

    def bind(self) -> Plan:
        select = self.select
        items, names = zip(*self._items(), strict=True)
        self._filter(select.where)
        later = [*items, *filter(None, [select.having, select.qualify])]
        calls = [each for each in self._nodes_in(later) if self.values.is_aggregate(each)]
        if calls or select.grouping_sets is not None or select.having:
            self._group(list(dict.fromkeys(calls)), later, dict(zip(names, items, strict=True)))
            self._filter(select.having)
        self._add_windows(later)
        exprs = [self.values.bind(each) for each in items]
        if select.qualify:
            self._qualify(select.qualify, dict(zip(names, exprs, strict=True)))
        plan = rules.projected(self.plan, exprs, unique_names(names))
        return (
            rules.renamed(rules.distinct(plan, select.place), plan.names)
            if select.distinct
            else plan
        )

    def _items(self) -> Iterator[tuple[tree.Expression, str]]:
        position = 0
        for item in self.select.items:
            value = item.value
            if isinstance(value, tree.Star):
                with located(value.place):
                    if not (columns := self.scope.all_of(value.table)):
                        raise SqlError("A * needs a table after FROM.")
                yield from (
                    (tree.Value(each.expr, place=value.place), each.name) for each in columns
                )
                position += len(columns)
            else:
                own = value.parts[-1] if isinstance(value, tree.Name) else f"EXPR${position}"
                yield value, item.name or own
                position += 1

    def _special(self, node: tree.Expression) -> Expr | None:
        if self.known and isinstance(node, tree.Apply | tree.Name) and node in self.known:
            return self.known[node]
        if isinstance(node, tree.Subquery):
            value = subqueries.as_value(self, node)
            return retyped(value, value.type.or_null) if node.kind == "VALUE" else value
        return None if self._keys is None else self._grouped(node, self._keys)

    def _filter(self, condition: tree.Expression | None) -> None:
        parts = conjuncts_of(condition)
        joins = [each for each in parts if subqueries.is_filter(each)]
        tests = [self.values.condition(each) for each in parts if not subqueries.is_filter(each)]
        self.plan = rules.filtered(self.plan, all_of(tests))
        for each in joins:
            subqueries.filter_by(self, each)

    def _qualify(self, condition: tree.Expression, by_name: dict[str, Expr]) -> None:
        for name, expr in by_name.items():
            if self.scope.find((name,)) is None:
                self.known[tree.Name((name,))] = expr
        self._filter(condition)

    def _window_of(self, call: tree.Apply) -> tree.Window:
        if isinstance(call.over, tree.Window):
            return call.over
        named, name = dict(self.select.windows), str(call.over)
        if name not in named:
            raise SqlError(f"There is no window '{name}'.{suggestion(name, named)}", call.place)
        return named[name]

    def _nodes_in(self, roots: Sequence[tree.Expression]) -> Iterator[tree.Apply]:
        """All the calls, among them those in the windows of OVER."""
        for node in (each for root in roots for each in tree.descendants(root)):
            if isinstance(node, tree.Apply):
                yield node
                if node.over is not None:
                    window = self._window_of(node)
                    yield from self._nodes_in([*window.partition, *(o.value for o in window.order)])

    def _add_windows(self, roots: Sequence[tree.Expression]) -> None:
        groups: dict[tuple[tree.Window, bool], list[tree.Apply]] = {}
        derived: dict[tree.Apply, tree.Expression] = {}
        for call in self._nodes_in(roots):
            if call.over is not None and call.name in DISTRIBUTIONS:
                if (meaning := distribution(call, self._window_of(call))) is None:
                    raise SqlError(f"{call.name} cannot take these arguments.", call.place)
                derived[call] = meaning
        nodes = self._nodes_in([*roots, *derived.values()])
        for call in dict.fromkeys(n for n in nodes if n.over is not None and n not in derived):
            window = windows.own_window(call, self._window_of(call))
            groups.setdefault((window, call.name == "LEAD"), []).append(call)
        for (window, _), calls in groups.items():
            self.plan = windows.with_over(self.plan, self.values, window, calls)
            self.known.update(zip(calls, self.plan.columns[-len(calls) :], strict=True))
        self.known.update({call: self.values.bind(each) for call, each in derived.items()})

    # Grouping

    def _group(
        self,
        nodes: list[tree.Apply],
        later: Sequence[tree.Expression],
        aliases: dict[str, tree.Expression],
    ) -> None:
        sets = self.select.grouping_sets or ((),)
        spelled = dict.fromkeys(each for keys in sets for each in keys)
        window = next((each for each in spelled if self._is_window(each)), None)
        bound = {each: self._key(each, aliases) for each in spelled if each != window}
        keys = list(dict.fromkeys(bound.values()))
        calls = [self.values.aggregate_call(each) for each in nodes]
        if isinstance(window, tree.Apply):
            if len(sets) > 1 or not window.args:
                raise SqlError("A group window needs a time, and a plain GROUP BY.", window.place)
            node = tree.WindowTable(window.name, self.select, (), window.args[0], window.args[1:])
            with located(window.place):
                partition = keys if window.name == "SESSION" else ()
                node, is_batch = replace(node, place=window.place), self.queries.is_batch
                self.plan = windows.with_windows(self.plan, self.values, node, partition, is_batch)
            keys += self.plan.columns[-3:]
        self.plan, columns = rules.extended(self.plan, keys)
        self.plan, calls = rules.with_plain_inputs(self.plan, calls)
        members = [{bound[each] for each in chosen if each in bound} for chosen in sets]
        if len(sets) > 1:
            columns = self._expand(keys, columns, members)
        self.plan = rules.aggregated(self.plan, columns, calls, self.select.place)

        results = self.plan.columns
        self.known.update(zip(nodes, results[len(columns) :], strict=True))
        for call in self._nodes_in(later):
            if call.name in ("GROUPING", "GROUPING_ID"):
                set_number = results[len(keys)] if len(sets) > 1 else constant(0, INT)
                self.known[call] = self._grouping(call, keys, members, set_number)
            elif call.name in GROUP_FUNCTIONS and isinstance(window, tree.Apply):
                kind, _, name = call.name.partition("_")
                if kind != "WINDOW" and (kind, call.args) != (window.name, window.args):
                    raise SqlError(
                        f"{call.name} must repeat the window of the GROUP BY.", call.place
                    )
                self.known[call] = results[len(keys) - 3 + WINDOW_PROPERTIES[name]]
        self._keys = dict(zip(keys, results, strict=False))

    def _is_window(self, node: tree.Expression) -> bool:
        return isinstance(node, tree.Apply) and node.name in WINDOW_KINDS

    def _key(self, node: tree.Expression, aliases: dict[str, tree.Expression]) -> Expr:
        is_alias = isinstance(node, tree.Name) and len(node.parts) == 1 and node.parts[0] in aliases
        if isinstance(node, tree.Name) and is_alias and self.scope.find(node.parts) is None:
            node = aliases[node.parts[0]]
        return self.values.bind(node)

    def _expand(self, keys: list[Expr], columns: list[int], members: list[set[Expr]]) -> list[int]:
        """Add a copy of each key that is NULL in the sets which lack it, and the set's number."""
        row, projections = self.plan.columns, []
        for number, chosen in enumerate(members):
            copies = [
                row[column] if key in chosen else Literal(None, key.type.or_null)
                for key, column in zip(keys, columns, strict=True)
            ]
            projections.append((*row, *copies, constant(number, INT)))
        names = (*self.plan.names, *(self.plan.names[each] for each in columns), "$set")
        self.plan = Expand(self.plan, tuple(projections), names)
        return list(range(len(row), len(names)))

    def _grouping(
        self, call: tree.Apply, keys: list[Expr], members: list[set[Expr]], set_number: Expr
    ) -> Expr:
        args = [self._plain.bind(each) for each in call.args]
        if not args or any(each not in keys for each in args):
            raise SqlError(f"{call.name} takes expressions of the GROUP BY.", call.place)
        bits = list(enumerate(reversed(args)))
        masks = tuple(sum(2**i for i, arg in bits if arg not in chosen) for chosen in members)
        return strict("GROUPING", "{0}[{1}]", BIGINT.not_null, constant(masks), set_number)

    def _grouped(self, node: tree.Expression, keys: dict[Expr, Expr]) -> Expr | None:
        """The column of the group for this node, or None if it must be bound from its parts."""
        for each in tree.descendants(node):
            if isinstance(each, tree.Subquery) or each in self.known:
                return None
        expr = self._plain.bind(node)
        if (found := _key_or_its_field(expr, keys)) is not None:
            return found
        if isinstance(node, tree.Name | tree.Value) and columns_in([expr]):
            names = (each.name for each in self.scope.columns if each.expr == expr)
            name = ".".join(node.parts) if isinstance(node, tree.Name) else next(names, "*")
            raise SqlError(f"'{name}' must be in the GROUP BY, or inside an aggregate such as MAX.")
        return None


def _key_or_its_field(expr: Expr, keys: dict[Expr, Expr]) -> Expr | None:
    if expr in keys or not (isinstance(expr, Call) and expr.name == "FIELD"):
        return keys.get(expr)
    row = _key_or_its_field(expr.args[0], keys)
    return row and apply("FIELD", row, expr.args[1])
