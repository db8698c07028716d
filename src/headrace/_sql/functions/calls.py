"""Builds calls, and works out at once those whose arguments are constant."""

from collections.abc import Callable
from typing import Any

from headrace._sql.codegen import evaluate
from headrace._sql.errors import SqlError
from headrace._sql.expressions import Call, Expr, Literal, constant
from headrace._sql.types import BIGINT, INT, INTEGER_BITS, SqlType, decimal

Code = str | Callable[..., Any]


def strict(name: str, code: Code, type_: SqlType, *args: Expr) -> Expr:
    """A call that is NULL if an argument is. `type_` is nullable if it may be NULL otherwise."""
    nullable = type_.nullable or any(each.type.nullable for each in args)
    return folded(Call(name, args, type_.with_nullable(nullable), code))


def lenient(name: str, code: Code, type_: SqlType, *args: Expr) -> Expr:
    """A call whose code also sees NULLs. Source must use each argument at most once."""
    return folded(Call(name, args, type_, code, strict=False))


def folded(call: Call) -> Expr:
    if call.type.parts or not all(isinstance(each, Literal) for each in call.args):
        return call
    try:
        return Literal(evaluate(call), call.type)
    except (ValueError, ArithmeticError):
        return call  # it fails only if a row gets there, which a CASE may prevent


def checked(code: str, type_: SqlType) -> str:
    """Source that fails unless the exact number from `code` fits the type."""
    if type_.is_integer:
        bound = 2 ** (INTEGER_BITS[type_.name] - 1)
        low, high = -bound, bound - 1
    else:
        low, high = 1 - 10**type_.precision, 10**type_.precision - 1
    # Machine code holds no integer past 64 bits, so test for a narrower range first.
    test = f"{low} <= ({{t}} := {code}) <= {high}"
    if high >= 2**63:
        test = f"{-(2**62)} <= ({{t}} := {code}) <= {2**62} or {low} <= {{t}} <= {high}"
    return f"{{t}} if {test} else overflow('{type_.or_null}')"


def literal_value(expr: Expr, what: str) -> Any:
    if not isinstance(expr, Literal) or expr.value is None:
        raise SqlError(f"{what} must be a constant that is not NULL.")
    return expr.value


def string(text: str) -> Literal:
    return constant(text, SqlType("CHAR", precision=len(text)))


def whole_number(value: int) -> Literal:
    if -(2**63) <= value < 2**63:
        return constant(value, INT if -(2**31) <= value < 2**31 else BIGINT)
    return constant(value, decimal(len(str(abs(value))), 0))
