"""Comparisons, the logic of three truth values, and conditional expressions."""

from collections.abc import Sequence
from contextvars import ContextVar

from headrace._sql.codegen import needs_freezing
from headrace._sql.errors import SqlError
from headrace._sql.expressions import Expr, Literal, all_of, any_of, constant
from headrace._sql.functions.calls import lenient, strict
from headrace._sql.functions.casts import cast, field_of, unified
from headrace._sql.functions.registry import TRUTH, apply, rule
from headrace._sql.types import BOOLEAN, NULL, STRING, SqlType, common_type, decimal

DATABASE: ContextVar[str] = ContextVar("headrace_database")
"""The name of the current one, while a statement is planned."""
_TRUTH = BOOLEAN.not_null


def comparable(exprs: Sequence[Expr]) -> list[Expr]:
    """The expressions in a form in which Python's operators compare them as SQL does."""
    types = [each.type for each in exprs if each.type.name != "NULL"]
    if all(each.is_integer for each in types) or all(each.is_text for each in types):
        return list(exprs)
    if all(each.is_number and not each.is_approximate for each in types):
        scale = max(each.scale for each in types)
        return [cast(each, decimal(99, scale)) for each in exprs]
    if others := [each for each in types if not each.is_text]:
        exprs = [_read_as(each, others[0]) for each in exprs]
    try:
        return unified(exprs)
    except SqlError:
        names = " with ".join(dict.fromkeys(str(each.or_null) for each in types))
        raise SqlError(f"Cannot compare {names}. Add a CAST.") from None


def _read_as(expr: Expr, other: SqlType) -> Expr:
    """A string is read as the time that it is compared with. A constant one may be a number too."""
    if not expr.type.is_text:
        return expr
    if other.is_time_point:
        return cast(expr, other if other.name == "DATE" else SqlType(other.name, precision=6))
    if isinstance(expr, Literal) and not other.parts:
        read = cast(expr, decimal(38, 18) if other.name == "DECIMAL" else other)
        is_exact = not other.is_integer or "." not in (expr.value or "")
        return read if isinstance(read, Literal) and is_exact else expr
    return expr


def _compare(name: str, symbol: str, left: Expr, right: Expr) -> Expr:
    a, b = comparable([left, right])
    if a.type.name == "ROW" and name in ("=", "<>"):
        fields = range(len(a.type.parts))
        same = all_of(apply("=", field_of(a, each), field_of(b, each)) for each in fields)
        return same if name == "=" else not_(same)
    if a.type.parts and name not in ("=", "<>"):
        raise SqlError(f"Values of the type {a.type.or_null} have no order.")
    return strict(name, f"{{0}} {symbol} {{1}}", _TRUTH, a, b)


def _register_comparison(name: str, symbol: str) -> None:
    rule(name)(lambda left, right: _compare(name, symbol, left, right))


for _name in "=", "<>", "<", "<=", ">", ">=":
    _register_comparison(_name, {"=": "==", "<>": "!="}.get(_name, _name))


@rule("IS_NOT_DISTINCT_FROM")
def is_not_distinct(left: Expr, right: Expr) -> Expr:
    a, b = comparable([left, right])
    code = "frozen({0}) == frozen({1})" if needs_freezing(a.type) else "{0} == {1}"
    return lenient("IS_NOT_DISTINCT_FROM", code, _TRUTH, a, b)


@rule("AND")
def and_(*conditions: Expr) -> Expr:
    return all_of(map(TRUTH, conditions))


@rule("OR")
def or_(*conditions: Expr) -> Expr:
    return any_of(map(TRUTH, conditions))


@rule("NOT")
def not_(condition: Expr) -> Expr:
    return strict("NOT", "not {0}", _TRUTH, TRUTH(condition))


@rule("IS_NULL")
def is_null(value: Expr) -> Expr:
    if isinstance(value, Literal):
        return Literal(value.value is None, _TRUTH)
    return lenient("IS_NULL", "{0} is None", _TRUTH, value)


@rule("IS_TRUE")
def is_true(condition: Expr) -> Expr:
    return lenient("IS_TRUE", "{0} is True", _TRUTH, TRUTH(condition))


@rule("IS_FALSE")
def is_false(condition: Expr) -> Expr:
    return lenient("IS_FALSE", "{0} is False", _TRUTH, TRUTH(condition))


@rule("BETWEEN")
def between(value: Expr, low: Expr, high: Expr) -> Expr:
    return all_of([apply(">=", value, low), apply("<=", value, high)])


@rule("IN")
def in_(value: Expr, *choices: Expr) -> Expr:
    needle, *items = comparable([value, *choices])
    constants = [each.value for each in items if isinstance(each, Literal)]
    if len(constants) < len(items) or needle.type.parts:
        return any_of(apply("=", value, each) for each in choices)
    found = constant(frozenset(constants) - {None})
    if None in constants:
        return strict("IN", "True if {0} in {1} else None", BOOLEAN, needle, found)
    return strict("IN", "{0} in {1}", _TRUTH, needle, found)


@rule("CASE")
def case(*parts: Expr) -> Expr:
    # A condition and its result for each branch, and last the result for all other rows.
    results = unified([*parts[1::2], parts[-1]])
    args = [each for pair in zip(map(TRUTH, parts[:-1:2]), results, strict=False) for each in pair]
    return lenient("CASE", "", common_type([each.type for each in results]), *args, results[-1])


@rule("IF")
def if_(condition: Expr, then: Expr, otherwise: Expr) -> Expr:
    """The second argument if the condition is TRUE, and otherwise the third."""
    chosen = case(condition, then, otherwise)
    type_ = chosen.type.with_nullable(chosen.type.nullable or condition.type.nullable)
    return lenient("IF", "{0}", type_, chosen)


@rule("COALESCE IFNULL NVL")
def coalesce(first: Expr, *others: Expr) -> Expr:
    """The first argument that is not NULL."""
    args = unified([first, *others])
    type_ = args[0].type.with_nullable(all(each.type.nullable for each in args))
    return lenient("COALESCE", "", type_, *args)


@rule("NULLIF")
def null_if(value: Expr, other: Expr) -> Expr:
    """NULL if the two are equal, and otherwise the first."""
    return case(apply("=", value, other), Literal(None, NULL), value)


def _extreme(name: str, choose: str, values: Sequence[Expr]) -> Expr:
    args = unified(values)
    if args[0].type.parts:
        raise SqlError(f"Values of the type {args[0].type.or_null} have no order.")
    items = "".join(f"{{{index}}}, " for index in range(len(args)))
    return strict(name, f"{choose}(({items}))", args[0].type.not_null, *args)


@rule("GREATEST")
def greatest(first: Expr, *others: Expr) -> Expr:
    """The largest argument, or NULL if any is NULL."""
    return _extreme("GREATEST", "max", [first, *others])


@rule("LEAST")
def least(first: Expr, *others: Expr) -> Expr:
    """The smallest argument, or NULL if any is NULL."""
    return _extreme("LEAST", "min", [first, *others])


@rule("TYPEOF")
def type_of(value: Expr, serializable: Expr | None = None) -> Expr:
    """The name of the argument's type."""
    return Literal(str(value.type), STRING)


@rule("CURRENT_DATABASE")
def current_database() -> Expr:
    """The name of the database that is in use."""
    return constant(DATABASE.get(), STRING)
