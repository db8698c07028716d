"""Binds queries, and the tables and joins in a FROM."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

from headrace._sql import rules
from headrace._sql.binder import subqueries, windows
from headrace._sql.binder.definitions import bind_table
from headrace._sql.binder.patterns import MatchBinder
from headrace._sql.binder.scopes import Relation, Scope, Visible, unique_names
from headrace._sql.binder.selects import SelectBinder
from headrace._sql.binder.values import ValueBinder
from headrace._sql.catalog import Catalog, View
from headrace._sql.codegen import evaluate
from headrace._sql.errors import SqlError, located, suggestion, unsupported
from headrace._sql.expressions import (
    TRUE,
    Call,
    Column,
    Expr,
    Literal,
    all_of,
    constant,
    shifted,
    walk,
)
from headrace._sql.functions import apply, python
from headrace._sql.functions.aggregates import aggregate
from headrace._sql.functions.calls import strict
from headrace._sql.functions.casts import coerce, entries, map_items, row_from
from headrace._sql.plan import Field, Join, Lateral, Plan, Scan, Sort, Union, Values
from headrace._sql.syntax import tree
from headrace._sql.tables import Table
from headrace._sql.types import INT, SqlType, array_of, common_type, row_of

ONE_ROW = Values((), [()])


@dataclass(frozen=True)
class QueryBinder:
    catalog: Catalog
    is_batch: bool
    database: tuple[str, str] | None = None
    """Where names are looked up, if not in the current database."""
    named: Mapping[str, Plan] = field(default_factory=dict)
    """The tables of a WITH."""
    outer: Scope | None = None
    views: tuple[View, ...] = ()
    """Those that are being bound, outermost first."""

    def inside(self, scope: Scope) -> QueryBinder:
        return replace(self, outer=scope)

    def values_in(self, scope: Scope) -> ValueBinder:
        return ValueBinder(self.catalog.functions, scope)

    def table(self, name: tree.TableName) -> Table:
        entry = self.catalog.find(name.path, self.database)
        if isinstance(entry, View):
            raise SqlError(f"'{name.path[-1]}' is a view, and not a table with a connector.")
        definition = replace(entry, options=tuple(dict((*entry.options, *name.options)).items()))
        return bind_table(name.path[-1], definition, self.catalog.functions)

    # Queries

    def query(self, node: tree.Source) -> Plan:
        with located(node.place):
            if isinstance(node, tree.Select):
                return self.select(node, self.source_of(node))
            if isinstance(node, tree.Planned):
                return node.plan
            if isinstance(node, tree.Values):
                return self._values(node)
            if isinstance(node, tree.SetOperation):
                return self._set_operation(node)
            if isinstance(node, tree.Sorted):
                return self._sorted(node)
            if isinstance(node, tree.With):
                binder = self
                for table in node.tables:
                    binder = replace(self, named={**binder.named, table.name: binder.query(table)})
                return binder.query(node.query)
            return self.query(tree.Select((tree.Item(tree.Star()),), node))

    def source_of(self, select: tree.Select) -> Relation:
        plan, scope = self.source(select.source) if select.source else (ONE_ROW, Scope())
        return Relation(plan, scope.inside(self.outer))

    def select(self, select: tree.Select, source: Relation) -> Plan:
        return SelectBinder(self, select, source).bind()

    def _values(self, node: tree.Values) -> Plan:
        rows = [[self.values_in(Scope()).bind(each) for each in row] for row in node.rows]
        if len({len(row) for row in rows}) > 1:
            raise SqlError("Each row of VALUES must have the same number of columns.")
        types = [common_type([each.type for each in column]) for column in zip(*rows, strict=True)]
        return values_of([list(map(coerce, row, types)) for row in rows], types)

    def _set_operation(self, node: tree.SetOperation) -> Plan:
        parts = [self.query(node.left), self.query(node.right)]
        if parts[0].width != parts[1].width:
            widths = f"{parts[0].width} and {parts[1].width}"
            raise SqlError(f"Both sides of {node.kind} must have as many columns, not {widths}.")
        names = parts[0].names
        types = [
            common_type([a.type, b.type]) for a, b in zip(*(p.fields for p in parts), strict=True)
        ]
        parts = [rules.projected(p, list(map(coerce, p.columns, types)), names) for p in parts]
        if node.kind != "UNION":
            return rules.renamed(_by_counts(node, parts), names)
        both = Union(tuple(q for p in parts for q in (p.parts if isinstance(p, Union) else [p])))
        return both if node.keeps_repeats else rules.distinct(both, node.place)

    def _sorted(self, node: tree.Sorted) -> Plan:
        """ORDER BY takes the result's columns, by name or number, or else those of its source."""
        query = node.query
        source = self.source_of(query) if isinstance(query, tree.Select) else None
        plan = (
            self.select(query, source)
            if isinstance(query, tree.Select) and source
            else self.query(query)
        )
        keys = [self._sort_key(each.value, plan) for each in node.order]
        width = plan.width
        if hidden := [
            each.value for each, key in zip(node.order, keys, strict=True) if key is None
        ]:
            if not (isinstance(query, tree.Select) and source):
                self.values_in(Scope.of(plan)).bind(hidden[0])
            assert isinstance(query, tree.Select) and source
            if query.distinct and not set(hidden) <= {each.value for each in query.items}:
                raise SqlError(
                    "With DISTINCT, ORDER BY takes only what is selected.", hidden[0].place
                )
            plan = self.select(
                replace(query, items=(*query.items, *map(tree.Item, hidden))), source
            )
        extra = iter(plan.columns[width:])
        plan, columns = rules.extended(plan, [key or next(extra) for key in keys])
        order = windows.sort_keys(node.order, plan, columns)
        place = node.order[0].value.place if node.order else node.place
        return rules.selected(Sort(plan, order, node.offset, node.limit, place=place), range(width))

    def _sort_key(self, node: tree.Expression, plan: Plan) -> Expr | None:
        number = node.expr if isinstance(node, tree.Value) else None
        if isinstance(number, Literal) and number.type.is_integer:
            if not 1 <= number.value <= plan.width:
                raise SqlError(f"The result has no column number {number.value}.", node.place)
            return plan.columns[int(number.value) - 1]
        try:
            return self.values_in(Scope.of(plan)).bind(node)
        except SqlError:
            return None

    # Sources

    def source(self, node: tree.Source) -> Relation:
        with located(node.place):
            if isinstance(node, tree.TableName):
                return self._named(node)
            if isinstance(node, tree.Join):
                return self._join(node)
            if isinstance(_without_alias(node), tree.Lateral):
                return self._lateral(Relation(ONE_ROW, Scope()), node, "INNER", None)
            if isinstance(node, tree.Aliased):
                plan = _with_names(self.query(node.source), node)
                return Relation(plan, Scope.of(plan, (node.name,)))
            if isinstance(node, tree.WindowTable):
                plan = self._window_table(node)
            elif isinstance(node, tree.LateralQuery):  # with nothing to its left
                plan = self.query(node.query)
            elif isinstance(node, tree.Match):
                source = self.source(node.source)
                plan = MatchBinder(self.values_in(source.scope), source, node).bind(self.is_batch)
            else:
                plan = self.query(node)
            return Relation(plan, Scope.of(plan))

    def _named(self, node: tree.TableName) -> Relation:
        if len(node.path) == 1 and node.path[0] in self.named:
            plan = self.named[node.path[0]]
        elif isinstance(entry := self.catalog.find(node.path, self.database), View):
            if any(entry is each for each in self.views):
                raise SqlError(f"The view '{node.path[-1]}' is defined by means of itself.")
            if node.options:
                raise SqlError("An OPTIONS hint belongs on a table, and not on a view.")
            within = QueryBinder(
                self.catalog, self.is_batch, entry.database, views=(*self.views, entry)
            )
            plan = within.query(entry.query)
        else:
            table = self.table(node)
            plan = Scan(table, tuple(range(len(table.fields))), place=node.place)
        path = (*self.catalog.full_name(node.path[:-1], self.database), node.path[-1])
        return Relation(plan, Scope.of(plan, path))

    def _window_table(self, node: tree.WindowTable) -> Plan:
        rows = self.query(node.source)
        binder = self.values_in(Scope.of(rows))
        if node.partition and node.kind != "SESSION":
            raise SqlError(f"{node.kind} takes no PARTITION BY. Group by those columns instead.")
        partition = [binder.bind(each) for each in node.partition]
        plan = windows.with_windows(rows, binder, node, partition, self.is_batch)
        result = rules.selected(plan, [*range(rows.width), *range(plan.width)[-3:]])
        # Over an earlier window's result, the plain names go to the new window.
        return rules.renamed(result, unique_names(reversed(result.names))[::-1])

    def _join(self, node: tree.Join) -> Relation:
        left, right_table = self.source(node.left), _without_alias(node.right)
        if isinstance(right_table, tree.Lateral):
            return self._lateral(left, node.right, node.kind, node.condition)
        if isinstance(right_table, tree.LateralQuery):
            return self._lateral_query(left, node, right_table)
        right = self.source(node.right)
        join = Join(node.kind, left.plan, right.plan, place=node.place)
        if isinstance(right_table, tree.TableName) and right_table.as_of:
            join = replace(join, as_of=self._as_of(left, right_table.as_of, node.kind))
        width = left.plan.width
        right_scope = right.scope.moved([shifted(each, width) for each in right.plan.columns])
        before = Scope((*left.scope.columns, *right_scope.columns), self.outer)
        shared = node.using
        if node.is_natural:
            names = {each.name for each in right_scope.all_of(())}
            shared = tuple(each.name for each in left.scope.all_of(()) if each.name in names)
        tests = [apply("=", left.scope.resolve((n,)), right_scope.resolve((n,))) for n in shared]
        if node.condition:
            tests.append(self.values_in(before).condition(node.condition))
        plan = rules.joined(replace(join, condition=all_of(tests)))
        scope = before.moved(plan.columns)
        return (
            _merging(plan, scope, len(left.scope.columns), shared)
            if shared
            else Relation(plan, scope)
        )

    def _lateral_query(self, left: Relation, node: tree.Join, query: tree.LateralQuery) -> Relation:
        if node.kind not in ("INNER", "LEFT") or node.using or node.is_natural:
            raise SqlError("LATERAL takes only an inner or a left join, and no USING.")
        outer = SelectBinder(self, tree.Select(()), left)
        join, values, names = subqueries.lateral_join(outer, query, node.kind)
        table: tree.Path = ()
        if isinstance(node.right, tree.Aliased):
            names, table = _aliases(names, node.right), (node.right.name,)
        added = map(Visible, [table] * len(names), names, values)
        scope = Scope((*left.scope.columns, *added), self.outer)
        test = self.values_in(scope).condition(node.condition) if node.condition else TRUE
        if node.kind == "LEFT":
            if test != TRUE and not all(isinstance(each, Column) for each in values):
                raise unsupported("a left join with a LATERAL count on anything but TRUE")
            join, test = replace(join, condition=all_of([join.condition, test])), TRUE
        plan = rules.filtered(rules.joined(join), test)
        return Relation(plan, scope.moved(plan.columns))

    def _as_of(self, left: Relation, node: tree.Expression, kind: str) -> int:
        time = self.values_in(left.scope).bind(node)
        with located(node.place):
            if kind not in ("INNER", "LEFT") or not isinstance(time, Column):
                raise SqlError(
                    "FOR SYSTEM_TIME AS OF needs an inner or a left join, and a column of its "
                    "left side."
                )
            windows.require_time_attribute(left.plan, time.index, "FOR SYSTEM_TIME AS OF")
        return time.index

    def _lateral(
        self, left: Relation, node: tree.Source, kind: str, condition: tree.Expression | None
    ) -> Relation:
        lateral = _without_alias(node)
        assert isinstance(lateral, tree.Lateral)
        with located(lateral.place):
            if kind not in ("INNER", "LEFT"):
                raise SqlError("UNNEST and table functions take only an inner or a left join.")
            rows = self._rows_of(self.values_in(left.scope), lateral)
            plan: Plan = Lateral(left.plan, rows, kind == "LEFT", place=lateral.place)
        names: Sequence[str] = plan.names[left.plan.width :]
        table: tree.Path = ()
        if isinstance(node, tree.Aliased):
            is_bare_value = names == ("EXPR$0",) and not node.columns
            names, table = [node.name] if is_bare_value else _aliases(names, node), (node.name,)
        added = map(Visible, [table] * len(names), names, plan.columns[left.plan.width :])
        scope = Scope((*left.scope.columns, *added), self.outer)
        test = self.values_in(scope).condition(condition) if condition else TRUE
        if kind == "LEFT" and test != TRUE:
            raise unsupported("a left join with a table function on anything but TRUE", node.place)
        return Relation(rules.filtered(plan, test), scope)

    def _rows_of(self, binder: ValueBinder, node: tree.Lateral) -> Expr:
        call, function = node.call, binder.python_function(node.call)
        if function and function.kind == "table":
            rows = python.table_call(function, binder.arguments(call))
        elif call.name == "UNNEST" and len(call.args) == 1:
            rows = _unnested(binder.bind(call.args[0]))
        else:
            known = [name for name, each in self.catalog.functions.items() if each.kind == "table"]
            hint = suggestion(call.name, [*known, "UNNEST", "TUMBLE", "HOP", "CUMULATE", "SESSION"])
            raise SqlError(f"There is no table function {call.name} with these arguments.{hint}")
        if not node.with_ordinality:
            return rows
        row = rows.type.parts[0]
        numbered = row_of((*row.names, "ORDINALITY"), (*row.parts, INT.not_null)).not_null
        return strict("WITH_ORDINALITY", _with_positions, array_of(numbered).not_null, rows)


def values_of(rows: Sequence[Sequence[Expr]], types: Sequence[SqlType]) -> Plan:
    """A table of these rows, whose expressions read no column."""
    names = [f"EXPR${index}" for index in range(len(types))]
    parts = [part for row in rows for expr in row for part in walk(expr)]
    is_late = any(isinstance(each, Call) and not each.deterministic for each in parts)
    if is_late or any(callable(getattr(each, "value", None)) for each in parts) or _opens(rows):
        return Union(tuple(rules.projected(ONE_ROW, row, names) for row in rows))
    try:
        return Values(tuple(map(Field, names, types)), [tuple(map(evaluate, row)) for row in rows])
    except (ValueError, ArithmeticError) as error:
        raise SqlError(f"A row of VALUES cannot be worked out: {error}.") from None


def _opens(rows: Sequence[Sequence[Expr]]) -> bool:
    return bool(python.python_functions_in(expr for row in rows for expr in row))


def _without_alias(node: tree.Source) -> tree.Source:
    return node.source if isinstance(node, tree.Aliased) else node


def _aliases(names: Sequence[str], node: tree.Aliased) -> Sequence[str]:
    if node.columns and len(node.columns) != len(names):
        counts = f"{len(names)} column(s), but {len(node.columns)} name(s)"
        raise SqlError(f"'{node.name}' has {counts}.", node.place)
    return node.columns or names


def _with_names(plan: Plan, node: tree.Aliased) -> Plan:
    return rules.renamed(plan, _aliases(plan.names, node))


def _merging(plan: Plan, scope: Scope, left_count: int, shared: Sequence[str]) -> Relation:
    """After USING, each shared column comes first, and only once."""
    sides = Scope(scope.columns[:left_count]), Scope(scope.columns[left_count:])
    merged = [apply("COALESCE", *(side.resolve((name,)) for side in sides)) for name in shared]
    plan, positions = rules.extended(plan, merged)
    first = [
        Visible((), name, plan.columns[at]) for name, at in zip(shared, positions, strict=True)
    ]
    rest = [
        each._replace(needs_table=each.needs_table or each.name in shared) for each in scope.columns
    ]
    return Relation(plan, Scope((*first, *rest), scope.outer))


def _unnested(value: Expr) -> Expr:
    """An array of rows, none of which is NULL."""
    if value.type.name == "MAP":
        return entries(value)
    if value.type.name == "MULTISET":
        value = strict("ITEMS", _repeated, array_of(value.type.parts[0]).not_null, value)
    if value.type.name != "ARRAY":
        raise SqlError(f"UNNEST takes an array, a map or a multiset, not {value.type.or_null}.")
    item = value.type.parts[0]
    if item.name != "ROW":
        return map_items(value, lambda each: row_from([each]))
    if not item.nullable:
        return value
    row = replace(item, parts=tuple(each.or_null for each in item.parts), nullable=False)
    nulls = Literal((None,) * len(item.parts), row)
    return map_items(value, lambda each: Call("COALESCE", (each, nulls), row, "", strict=False))


def _repeated(counts: dict[object, int]) -> list[object]:
    return [value for value, count in counts.items() for _ in range(count)]


def _with_positions(rows: list[tuple[object, ...]]) -> list[tuple[object, ...]]:
    return [(*row, number) for number, row in enumerate(rows, 1)]


def _by_counts(node: tree.SetOperation, parts: Sequence[Plan]) -> Plan:
    """INTERSECT and EXCEPT count how often each side has a row."""
    width = parts[0].width
    marks = [[constant(int(side == own), INT) for side in range(2)] for own in range(2)]
    both = Union(
        tuple(rules.projected(p, [*p.columns, *m]) for p, m in zip(parts, marks, strict=True))
    )
    sums = [aggregate("SUM0", each) for each in both.columns[width:]]
    counted = rules.aggregated(both, range(width), sums, node.place)
    left, right = counted.columns[width:]
    zero = constant(0, INT)
    if node.kind == "INTERSECT":
        copies = apply("LEAST", left, right)
    elif node.keeps_repeats:
        copies = apply("-", left, right)
    else:
        copies = apply("IF", apply("=", right, zero), left, zero)
    if node.keeps_repeats:
        empty_rows = array_of(row_of((), ()).not_null).not_null
        plan: Plan = Lateral(counted, strict("COPIES", "[()] * {0}", empty_rows, copies))
    else:
        plan = rules.filtered(counted, apply(">", copies, zero))
    return rules.selected(plan, range(width))
