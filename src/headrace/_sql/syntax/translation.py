"""Turns sqlglot's nodes into those of `tree`. Whatever has no meaning in Flink is refused."""

from dataclasses import replace
from typing import Any, ClassVar

from sqlglot import exp

from headrace._sql.errors import Place, unsupported
from headrace._sql.expressions import Literal
from headrace._sql.functions.calls import string, whole_number
from headrace._sql.syntax import tree
from headrace._sql.syntax.rewrites import quantified

_OPERATORS: dict[type, str] = {
    exp.Add: "+",
    exp.Sub: "-",
    exp.Mul: "*",
    exp.Div: "/",
    exp.Mod: "%",
    exp.DPipe: "||",
    exp.EQ: "=",
    exp.NEQ: "<>",
    exp.LT: "<",
    exp.LTE: "<=",
    exp.GT: ">",
    exp.GTE: ">=",
    exp.Like: "LIKE",
    exp.SimilarTo: "SIMILAR",
}
_MODIFIERS = {"with_", "order", "limit", "offset"}
_CLAUSES = {"expressions", "from_", "where", "group", "having", "distinct", "windows", "qualify"}


class Parsed(exp.Expression, exp.Condition):
    """Carries something that the dialect has parsed itself through sqlglot's tree."""

    arg_types: ClassVar[dict[str, bool]] = {"this": False}

    @staticmethod
    def of(content: Any) -> "Parsed":
        parsed = Parsed()
        parsed.meta["content"] = content
        return parsed


def _content(node: Any, default: Any = None) -> Any:
    return default if node is None else node.meta["content"]


def _apply(name: str, *args: tree.Expression) -> tree.Apply:
    places = [each.place for each in args if each.place]
    place = Place(places[0].text, places[0].start, places[-1].end) if places else None
    return tree.Apply(name, args, place=place)


def expression_of(node: Any) -> tree.Expression:
    if isinstance(node, Parsed):
        content: tree.Expression = _content(node)
        return content
    if isinstance(node, exp.Paren):
        return expression_of(node.this)
    if isinstance(node, (exp.And, exp.Or)):
        return _apply(node.key.upper(), *map(expression_of, node.flatten(unnest=False)))
    if isinstance(node, exp.Not):
        return _apply("NOT", expression_of(node.this))
    if isinstance(node, exp.Neg):
        return _negated(expression_of(node.this))
    if isinstance(node, exp.Between):
        value, low, high = (expression_of(node.args[each]) for each in ("this", "low", "high"))
        if node.args.get("symmetric"):
            low, high = _apply("LEAST", low, high), _apply("GREATEST", low, high)
        return _apply("BETWEEN", value, low, high)
    escape = []
    if isinstance(node, exp.Escape):
        text = node.expression.name
        node, escape = node.this, [tree.Value(string(text))]
    if type(node) not in _OPERATORS:
        raise unsupported(f"the operator {node.key.upper()}")
    args = expression_of(node.this), expression_of(node.expression), *escape
    name = _OPERATORS[type(node)]
    call = quantified(name, args[0], args[1]) or _apply(name, *args)
    return _apply("NOT", call) if node.args.get("negate") else call


def _negated(value: tree.Expression) -> tree.Expression:
    """-2147483648 is an INT, though 2147483648 is not."""
    number = value.expr if isinstance(value, tree.Value) else None
    is_whole = number and number.type.name in ("INT", "BIGINT", "DECIMAL") and not number.type.scale
    if is_whole and isinstance(number, Literal):
        return tree.Value(whole_number(-number.value), place=value.place)
    return _apply("NEGATE", value)


def query_of(node: Any) -> tree.Query:
    query: tree.Query
    if isinstance(node, exp.Subquery):
        _require_known(node, {"this"})
        query = query_of(node.this)
    elif isinstance(node, exp.SetOperation):
        _require_known(node, {"this", "expression", "distinct"})
        query = _set_operation(node)
    elif isinstance(node, exp.Select):
        _require_known(node, _CLAUSES)
        query = _select(node.args)
    else:
        raise unsupported("this kind of query")
    order, offset, limit = (_content(node.args.get(each)) for each in ("order", "offset", "limit"))
    if order or offset or limit is not None:
        query = tree.Sorted(query, order or (), offset or 0, limit)
    if tables := node.args.get("with_"):
        _require_known(tables, {"expressions"})
        query = tree.With(tuple(map(_content, tables.expressions)), query)
    return query


def _require_known(node: Any, known: set[str]) -> None:
    for name, value in node.args.items():
        if value and name not in known and name not in _MODIFIERS:
            raise unsupported(f"{name.rstrip('_').upper()} in this query")


def _set_operation(node: Any) -> tree.Query:
    """sqlglot reads these from left to right, but INTERSECT binds more tightly than the others."""
    kind, keeps_repeats = node.key.upper(), not node.args.get("distinct")
    left, right = query_of(node.this), query_of(node.expression)
    is_chained = kind == "INTERSECT" and isinstance(node.this, exp.SetOperation)
    if is_chained and isinstance(left, tree.SetOperation) and left.kind != kind:
        return replace(left, right=tree.SetOperation(kind, left.right, right, keeps_repeats))
    return tree.SetOperation(kind, left, right, keeps_repeats)


def _select(clauses: dict[str, Any]) -> tree.Select:
    def condition(name: str) -> tree.Expression | None:
        return expression_of(clauses[name].this) if clauses.get(name) else None

    if (distinct := clauses.get("distinct")) and distinct.args.get("on"):
        raise unsupported("DISTINCT ON", advice="Use ROW_NUMBER() to keep one row for each key.")
    return tree.Select(
        tuple(map(_content, clauses["expressions"])),
        _content(clauses["from_"].this) if clauses.get("from_") else None,
        condition("where"),
        _content(clauses.get("group")),
        condition("having"),
        distinct is not None,
        tuple(map(_content, clauses.get("windows") or ())),
        condition("qualify"),
    )
