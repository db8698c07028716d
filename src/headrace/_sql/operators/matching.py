"""The conditions and the measures of MATCH_RECOGNIZE, for the library of patterns."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from headrace._sql.operators.aggregation import Accumulators
from headrace._sql.operators.base import Generated, Row, SqlFunction
from headrace.cep import IterativeCondition, PatternSelectFunction


class TermReader(NamedTuple):
    variables: Sequence[str]
    """Those whose rows it looks at."""
    value: Generated | Accumulators
    position: int

    def read(self, rows_of: Callable[[str], list[Row]]) -> Any:
        rows = [row for variable in self.variables for row in rows_of(variable)]
        if isinstance(self.value, Accumulators):
            return self.value.result(self.value.over(rows))[0]
        return self.value(rows[self.position]) if -len(rows) <= self.position < len(rows) else None


class Condition(SqlFunction, IterativeCondition):
    """The row that is being tested counts as the last one of its variable."""

    def __init__(self, variable: str, terms: Sequence[TermReader], holds: Generated) -> None:
        self.variable, self.terms, self.holds = variable, terms, holds

    def filter(self, value: Any, ctx: Any) -> bool:
        def rows_of(variable: str) -> list[Row]:
            earlier = ctx.get_events_for_pattern(variable)
            return [*earlier, value] if variable == self.variable else list(earlier)

        return bool(self.holds([each.read(rows_of) for each in self.terms]))


class Measures(SqlFunction, PatternSelectFunction):
    def __init__(self, terms: Sequence[TermReader], output: Generated) -> None:
        self.terms, self.output = terms, output

    def select(self, pattern: Any) -> Any:
        return self.output([each.read(lambda name: pattern.get(name, [])) for each in self.terms])
