"""Turns the expressions that a method of `Table` is given into named columns."""

from collections.abc import Iterable, Iterator, Sequence

from headrace._sql.binder.values import GROUP_FUNCTIONS, ValueBinder
from headrace._sql.errors import SqlError, suggestion
from headrace._sql.plan import Plan
from headrace._sql.syntax import tree
from headrace.table.expression import Expression


def _position(node: tree.Expression, names: Sequence[str]) -> int:
    given = (
        node.parts[0]
        if isinstance(node, tree.Name)
        else getattr(getattr(node, "expr", None), "value", None)
    )
    if given in names:
        return names.index(given)
    if isinstance(given, int) and 1 <= given <= len(names):
        return given - 1
    raise SqlError(f"The table has no column {given!r}.{suggestion(str(given), names)}")


def _positions(node: tree.Expression, names: Sequence[str]) -> range:
    ends = node.args if isinstance(node, tree.Apply) and node.name == "COLUMN_RANGE" else (node,)
    return range(_position(ends[0], names), _position(ends[-1], names) + 1)


def spread(fields: Iterable[Expression], plan: Plan) -> Iterator[Expression]:
    """The fields, with one for each column of a `with_columns`, `without_columns` or `flatten`."""
    types = dict(zip(plan.names, plan.types, strict=True))
    for field in fields:
        node = field._node
        if isinstance(node, tree.Apply) and node.name in ("WITH_COLUMNS", "WITHOUT_COLUMNS"):
            chosen = [plan.names[at] for each in node.args for at in _positions(each, plan.names)]
            if node.name == "WITHOUT_COLUMNS":
                chosen = [each for each in plan.names if each not in chosen]
            yield from (Expression(tree.Name((each,))) for each in chosen)
        elif isinstance(node, tree.Star) and len(node.table) == 1 and node.table[0] in types:
            paths: list[tree.Path] = [(*node.table, each) for each in types[node.table[0]].names]
            paths = paths or [node.table]
            yield from (Expression(tree.Name(each), ("$".join(each),)) for each in paths)
        else:
            yield field


def items_of(fields: Sequence[Expression], binder: ValueBinder, first: int) -> list[tree.Item]:
    """As in Flink, a bare aggregate is named by its number among the aggregates, as `EXPR$0`."""
    parts = (part for each in fields if not each._names for part in tree.descendants(each._node))
    aggregates = [
        each
        for each in dict.fromkeys(part for part in parts if isinstance(part, tree.Apply))
        if binder.is_aggregate(each) or each.name in GROUP_FUNCTIONS
    ]

    def name_of(position: int, field: Expression) -> str | None:
        if field._names or isinstance(field._node, tree.Name | tree.Star):
            return next(iter(field._names), None)
        if isinstance(field._node, tree.Apply) and field._node in aggregates:
            return f"EXPR${aggregates.index(field._node)}"
        return f"_c{position}"

    return [tree.Item(each._node, name_of(at, each)) for at, each in enumerate(fields, first)]
