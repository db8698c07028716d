"""Binds MATCH_RECOGNIZE."""

from headrace._sql import rules
from headrace._sql.binder.scopes import Relation, Scope
from headrace._sql.binder.values import ValueBinder
from headrace._sql.binder.windows import require_time_attribute, sort_keys
from headrace._sql.errors import SqlError, located, suggestion, unsupported
from headrace._sql.expressions import Column, Expr
from headrace._sql.functions.calls import literal_value
from headrace._sql.functions.registry import INTEGER
from headrace._sql.plan import Field, Match, Plan, Role, Term
from headrace._sql.syntax import tree

_TIMES = {"MATCH_ROWTIME": Role.ROWTIME, "MATCH_PROCTIME": Role.PROCTIME}


class MatchBinder:
    def __init__(self, plain: ValueBinder, source: Relation, node: tree.Match) -> None:
        self._node, self._plain = node, plain
        self._variables = [step.variable for step in node.pattern]
        self._terms: list[Term] = []
        exprs = [plain.bind(each) for each in (*node.partition, *(o.value for o in node.order))]
        self._plan, self._columns = rules.extended(source.plan, exprs)
        # Inside a term, `A.price` is simply the column `price` of one row.
        columns = source.scope.all_of(())
        qualified = (
            c._replace(table=(v,), needs_table=True) for v in self._variables for c in columns
        )
        self._of_row = ValueBinder(plain.functions, Scope((*source.scope.columns, *qualified)))
        self._values = ValueBinder(plain.functions, Scope(), self._term)

    def bind(self, is_batch: bool) -> Plan:
        node, count = self._node, len(self._node.partition)
        self._check_pattern()
        order = sort_keys(node.order, self._plan, self._columns[count:])
        with located(node.order[0].value.place):
            if not is_batch:
                require_time_attribute(self._plan, order[0].column, "MATCH_RECOGNIZE")
            if order[0].descending or not self._plan.fields[order[0].column].type.is_timestamp:
                raise SqlError("MATCH_RECOGNIZE must be ordered by a timestamp first, ascending.")
        conditions = [(str(c.name), self._values.condition(c.value)) for c in node.conditions]
        measures = [self._values.bind(each.value) for each in node.measures]
        roles = [_TIMES.get(getattr(each.value, "name", "")) for each in node.measures]
        names = [str(each.name) for each in node.measures]
        return Match(
            self._plan,
            tuple(self._columns[:count]),
            order,
            node.pattern,
            self._plain.duration(node.within, "the time of WITHIN") if node.within else None,
            node.skip,
            tuple(self._terms),
            tuple(conditions),
            tuple(measures),
            tuple(map(Field, names, [each.type for each in measures], roles)),
            place=node.place,
        )

    def _check_pattern(self) -> None:
        node, variables = self._node, self._variables
        if len(set(variables)) < len(variables):
            raise SqlError("Each variable may stand only once in a PATTERN.")
        for name in [*(str(each.name) for each in node.conditions), *filter(None, node.skip[1:])]:
            if name not in variables:
                raise SqlError(
                    f"The PATTERN has no variable '{name}'.{suggestion(name, variables)}"
                )
        if not any(step.least for step in node.pattern):
            raise SqlError("A PATTERN must not match an empty row sequence.")
        if any(step.most is not None and step.most < max(step.least, 1) for step in node.pattern):
            raise SqlError("In a PATTERN, {n,m} needs an m that is at least 1 and at least n.")
        last = node.pattern[-1]
        if last.is_greedy and last.least != last.most:
            advice = "Add ? to it, or end the PATTERN with a variable for the row that stops it."
            raise unsupported("a greedy quantifier on the last variable", advice=advice)

    def _term(self, node: tree.Expression) -> Expr | None:
        if isinstance(node, tree.Name):
            return self._add(Term(self._variable_in(node), self._of_row.bind(node)))
        if not isinstance(node, tree.Apply):
            return None
        if node.name in _TIMES:
            time = self._plan.columns[self._columns[len(self._node.partition)]]
            return self._add(Term(None, time))
        if node.name in ("PREV", "NEXT", "CLASSIFIER", "MATCH_NUMBER"):
            raise unsupported(
                node.name, advice="Nor does Flink. LAST(A.x, 1) reads an earlier row."
            )
        if node.name in ("FIRST", "LAST") and 1 <= len(node.args) <= 2:
            value, *offsets = node.args
            steps = sum(literal_value(INTEGER(self._plain.bind(o)), "The offset") for o in offsets)
            if steps < 0:
                raise SqlError("The offset must not be negative.")
            index = steps if node.name == "FIRST" else -1 - steps
            return self._add(Term(self._variable_in(value), self._of_row.bind(value), index))
        if self._plain.is_aggregate(node):
            variable = self._variable_in(node)
            if node.args and isinstance(node.args[0], tree.Star):
                node = tree.Apply(node.name, (tree.Star(),), place=node.place)
            return self._add(Term(variable, self._of_row.aggregate_call(node)))
        return None

    def _variable_in(self, node: tree.Expression) -> str | None:
        paths = (
            each.parts[:-1] if isinstance(each, tree.Name) else each.table
            for each in tree.descendants(node)
            if isinstance(each, tree.Name | tree.Star)
        )
        found = {path[0] if path and path[0] in self._variables else None for path in paths}
        if len(found) > 1:
            raise SqlError("This expression must use the rows of one variable only.")
        return next(iter(found), None)

    def _add(self, term: Term) -> Expr:
        if term not in self._terms:
            self._terms.append(term)
        type_ = term.value.type
        is_count = getattr(term.value, "fold", None) and not type_.nullable
        return Column(self._terms.index(term), type_ if is_count else type_.or_null)
