"""Expressions whose names are resolved and whose types are known."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from headrace._sql.types import BOOLEAN, RAW, SqlType


@dataclass(frozen=True)
class Column:
    index: int
    type: SqlType


@dataclass(frozen=True)
class Literal:
    value: Any
    """In the form that `types` describes."""
    type: SqlType


@dataclass(frozen=True)
class Call:
    name: str
    args: tuple[Expr, ...]
    type: SqlType
    code: str | Callable[..., Any]
    """A function to call, or Python source with `{0}`, `{1}` for the arguments.

    The source may use `{t}` as a variable of its own, and the names in `runtime`. It is empty for
    `AND`, `OR`, `CASE` and `COALESCE`, which the code generator knows itself.
    """
    strict: bool = True
    """Whether a NULL argument makes the result NULL without running the code."""
    deterministic: bool = True
    constants: str = ""
    """The constant arguments as they were given, since planning may move them into the code."""


@dataclass(frozen=True)
class ForEach:
    """A list of `body` for each item of a list. In `body`, the item is column 0."""

    items: Expr
    body: Expr
    type: SqlType

    @property
    def args(self) -> tuple[Expr, ...]:
        return (self.items,)


Expr = Column | Literal | Call | ForEach

TRUE = Literal(True, BOOLEAN.not_null)
FALSE = Literal(False, BOOLEAN.not_null)


def constant(value: Any, type_: SqlType = RAW) -> Literal:
    return Literal(value, type_.with_nullable(value is None))


def constants_among(args: Sequence[Expr]) -> str:
    return repr([(i, each.value) for i, each in enumerate(args) if isinstance(each, Literal)])


def walk(expr: Expr) -> Iterator[Expr]:
    waiting = [expr]
    while waiting:
        yield (each := waiting.pop())
        waiting += getattr(each, "args", ())


def columns_in(exprs: Iterable[Expr]) -> set[int]:
    return {each.index for expr in exprs for each in walk(expr) if isinstance(each, Column)}


def is_deterministic(expr: Expr) -> bool:
    return all(each.deterministic for each in walk(expr) if isinstance(each, Call))


def with_args(expr: Expr, change: Callable[[Expr], Expr]) -> Expr:
    """The expression with `change` applied to each of its direct arguments."""
    if isinstance(expr, Call):
        return replace(expr, args=tuple([change(each) for each in expr.args]))
    return replace(expr, items=change(expr.items)) if isinstance(expr, ForEach) else expr


def substituted(expr: Expr, values: Sequence[Expr]) -> Expr:
    """The expression with `values[i]` in place of column `i`."""
    if isinstance(expr, Column):
        value = values[expr.index]
        return value if value.type == expr.type else replace(value, type=expr.type)
    return with_args(expr, lambda each: substituted(each, values))


def renumbered(expr: Expr, indexes: Mapping[int, int]) -> Expr:
    if isinstance(expr, Column):
        return Column(indexes[expr.index], expr.type)
    return with_args(expr, lambda each: renumbered(each, indexes))


def shifted(expr: Expr, offset: int) -> Expr:
    return renumbered(expr, {index: index + offset for index in columns_in([expr])})


def operands(name: str, expr: Expr) -> list[Expr]:
    """The parts of an `AND` or an `OR`, or else the expression alone."""
    return list(expr.args) if isinstance(expr, Call) and expr.name == name else [expr]


def conjuncts(expr: Expr) -> list[Expr]:
    return [] if expr == TRUE else operands("AND", expr)


def all_of(conditions: Iterable[Expr]) -> Expr:
    return _connected("AND", conditions, TRUE)


def any_of(conditions: Iterable[Expr]) -> Expr:
    return _connected("OR", conditions, FALSE)


def _connected(name: str, conditions: Iterable[Expr], neutral: Expr) -> Expr:
    parts = [part for each in conditions for part in operands(name, each) if part != neutral]
    if len(parts) < 2:
        return parts[0] if parts else neutral
    type_ = BOOLEAN.with_nullable(any(part.type.nullable for part in parts))
    return Call(name, tuple(parts), type_, "", strict=False)


def describe(expr: Expr, names: Sequence[str]) -> str:
    """The expression as text, for a plan."""
    if isinstance(expr, Column):
        return names[expr.index]
    if isinstance(expr, Literal):
        if expr.type.name == "DECIMAL" and expr.value is not None:
            return f"{expr.value}E-{expr.type.scale}"
        return "NULL" if expr.value is None else repr(expr.value)
    if isinstance(expr, ForEach):
        return f"EACH({describe(expr.items, names)}, {describe(expr.body, ['item'])})"
    shown = [each for each in expr.args if each.type.name != "RAW" or not isinstance(each, Literal)]
    args = [describe(each, names) for each in shown]
    if expr.name in ("CONVERT", "NOT_NULL"):  # to and from Python's objects
        return args[0]
    if expr.name == "CAST":
        return f"CAST({args[0]} AS {expr.type.or_null})"
    if len(args) > 1 and (expr.name in ("AND", "OR") or not expr.name[0].isalpha()):
        return f"({f' {expr.name} '.join(args)})"
    return f"{expr.name}({', '.join(args)})"
