"""Binds expressions."""

from collections.abc import Callable, Mapping
from dataclasses import replace

from headrace._sql.binder.scopes import Scope
from headrace._sql.errors import SqlError, located, suggestion, unsupported
from headrace._sql.expressions import Expr, Literal
from headrace._sql.functions import FUNCTIONS, apply, python
from headrace._sql.functions.aggregates import AGGREGATES, RANKINGS, AggregateCall, aggregate
from headrace._sql.functions.calls import literal_value
from headrace._sql.functions.casts import cast, row_from, try_cast
from headrace._sql.functions.python import PythonFunction
from headrace._sql.functions.registry import TRUTH, expect
from headrace._sql.functions.temporal import WATERMARK
from headrace._sql.limits import MAX_EXPRESSION_DEPTH
from headrace._sql.syntax import tree
from headrace._sql.syntax.rewrites import DISTRIBUTIONS
from headrace._sql.types import DURATION, MONTHS

WINDOW_KINDS = "TUMBLE", "HOP", "SESSION"
WINDOW_PROPERTIES = {"START": 0, "END": 1, "ROWTIME": 2, "PROCTIME": 2}
"""The position of each among the columns of a `Window`."""
GROUP_FUNCTIONS = {
    *("GROUPING", "GROUPING_ID", "WINDOW_START", "WINDOW_END", "WINDOW_ROWTIME", "WINDOW_PROCTIME"),
    *(f"{kind}_{name}" for kind in WINDOW_KINDS for name in WINDOW_PROPERTIES),
}


class ValueBinder:
    """`special` may bind a node in its own way. It returns None for those that it leaves alone."""

    may_use_watermark = False

    def __init__(
        self,
        functions: Mapping[str, PythonFunction],
        scope: Scope,
        special: Callable[[tree.Expression], Expr | None] = lambda node: None,
    ) -> None:
        self.functions, self.scope, self.special = functions, scope, special
        self._depth = 0

    def bind(self, node: tree.Expression) -> Expr:
        with located(node.place):
            if self._depth >= MAX_EXPRESSION_DEPTH:
                raise SqlError(f"An expression may be nested at most {MAX_EXPRESSION_DEPTH} deep.")
            self._depth += 1
            try:
                return self.special(node) or self._bind(node)
            finally:
                self._depth -= 1

    def condition(self, node: tree.Expression) -> Expr:
        with located(node.place):
            return TRUTH(self.bind(node))

    def duration(self, node: tree.Expression, what: str) -> int:
        """A constant interval, in microseconds."""
        with located(node.place):
            value = self.bind(node)
            if value.type.name == MONTHS.name:
                raise unsupported(f"months or years as {what}", advice="Nor does Flink.")
            expect(
                value, value.type.name == DURATION.name, "an interval such as INTERVAL '5' MINUTE"
            )
            return int(literal_value(value, what.capitalize()))

    def _bind(self, node: tree.Expression) -> Expr:
        if isinstance(node, tree.Value):
            return node.expr
        if isinstance(node, tree.Name):
            return self.scope.resolve(node.parts)
        if isinstance(node, tree.Cast):
            return (try_cast if node.is_safe else cast)(self.bind(node.value), node.type)
        if isinstance(node, tree.Subquery):
            raise unsupported("a subquery at this place")
        if isinstance(node, tree.Star):
            raise SqlError("A * stands only in SELECT and in COUNT(*).")
        return self._call(node)

    def python_function(self, call: tree.Apply) -> PythonFunction | None:
        """As in Flink, the user's function wins over a built-in one of its name."""
        return call.function or self.functions.get(call.name.upper())

    def is_aggregate(self, node: tree.Expression) -> bool:
        if not isinstance(node, tree.Apply) or node.over is not None:
            return False
        function = self.python_function(node)
        return "aggregate" in function.kind if function else node.name in AGGREGATES

    def arguments(self, call: tree.Apply) -> list[Expr]:
        """A Python function may take `*`, which is the whole row."""
        if self.python_function(call) and call.args == (tree.Star(),):
            columns = self.scope.all_of(())
            return [row_from([each.expr for each in columns], [each.name for each in columns])]
        return [self.bind(each) for each in call.args]

    def _call(self, call: tree.Apply) -> Expr:
        name, function = call.name, self.python_function(call)
        if call.over is not None:
            raise SqlError("OVER stands only in SELECT, QUALIFY and ORDER BY, and is not nested.")
        if self.is_aggregate(call):
            raise SqlError(f"The aggregate {name} cannot stand here. To filter groups, use HAVING.")
        if call.distinct or call.condition:
            raise SqlError(f"{name} is not an aggregate, so it takes neither DISTINCT nor FILTER.")
        if function and function.kind == "table":
            raise SqlError(f"{function.name} gives rows. Put it in FROM, as LATERAL TABLE(...).")
        if function:
            return python.scalar_call(function, self.arguments(call))
        if name in RANKINGS or name in DISTRIBUTIONS:
            raise SqlError(f"{name} needs OVER (PARTITION BY ... ORDER BY ...).")
        if name in GROUP_FUNCTIONS or name in WINDOW_KINDS:
            raise SqlError(f"{name} needs a GROUP BY that fits it.")
        if name.upper() not in FUNCTIONS:
            known = [*FUNCTIONS, *AGGREGATES, *RANKINGS, *self.functions]
            raise SqlError(f"There is no function {name}.{suggestion(name, known)}")
        if name.upper() == WATERMARK and not self.may_use_watermark:
            raise unsupported(f"{WATERMARK} anywhere but in the columns and the WHERE of a SELECT")
        return apply(name.upper(), *self.arguments(call))

    def aggregate_call(self, call: tree.Apply) -> AggregateCall:
        with located(call.place):
            if function := self.python_function(call):
                bound = python.aggregate_call(function, self.arguments(call))
            elif call.name == "COUNT" and call.args == (tree.Star(),):
                bound = aggregate("COUNT")
            elif call.name == "APPROX_COUNT_DISTINCT":
                return self.aggregate_call(replace(call, name="COUNT", distinct=True))
            elif call.name in AGGREGATES:
                bound = aggregate(call.name, *self.arguments(call))
            else:
                hint = suggestion(call.name, [*AGGREGATES, *RANKINGS])
                raise SqlError(f"There is no aggregate function {call.name}.{hint}")
            if call.ignores_nulls and call.name in ("LAG", "LEAD"):
                raise unsupported(f"IGNORE NULLS with {call.name}")
            if call.name == "COUNT" and not call.distinct:
                needed = (a for a in bound.args if a.type.nullable or not isinstance(a, Literal))
                bound = replace(bound, args=tuple(needed), constants="")
            return replace(
                bound,
                distinct=call.distinct and bound.name not in ("MIN", "MAX"),
                condition=self.condition(call.condition) if call.condition else bound.condition,
                skips_nulls=bound.skips_nulls or call.ignores_nulls,
            )


def conjuncts_of(node: tree.Expression | None) -> list[tree.Expression]:
    if isinstance(node, tree.Apply) and node.name == "AND":
        return [part for each in node.args for part in conjuncts_of(each)]
    return [] if node is None else [node]
