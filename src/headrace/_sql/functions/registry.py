"""The table of scalar functions, and the three ways of adding one.

- `@function` registers a Python function, which generated code calls.
- `inline` registers a piece of source.
- `@rule` registers a function that runs during planning, gets expressions, and returns one.

A function's description, which is its docstring, goes into the manual's table of functions.
"""

import inspect
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, NamedTuple, TypeVar

from headrace._sql.errors import SqlError, suggestion
from headrace._sql.expressions import Call, Expr, constants_among
from headrace._sql.functions.calls import Code, lenient, strict
from headrace._sql.functions.casts import cast, coerce
from headrace._sql.types import BIGINT, BOOLEAN, BYTES, DOUBLE, STRING, SqlType

F = TypeVar("F", bound=Callable[..., Any])
Parameter = Callable[[Expr], Expr]
"""Checks an argument, and converts it to the type that the function works on."""
Result = SqlType | Callable[..., SqlType]


class Function(NamedTuple):
    signature: inspect.Signature
    build: Callable[..., Expr]
    description: str
    group: str


FUNCTIONS: dict[str, Function] = {}


def apply(name: str, *args: Expr) -> Expr:
    """A call of a built-in function or operator."""
    if name not in FUNCTIONS:
        raise SqlError(f"There is no function {name}.{suggestion(name, FUNCTIONS)}")
    found = FUNCTIONS[name]
    require_arguments(name, found.signature, args)
    result = found.build(*args)
    if isinstance(result, Call) and result.code and all(result is not each for each in args):
        return replace(result, constants=constants_among(args))
    return result


def require_arguments(name: str, signature: inspect.Signature, args: Sequence[Any]) -> None:
    try:
        signature.bind(*args)
    except TypeError:
        given = f"{len(args)} argument{'' if len(args) == 1 else 's'}"
        raise SqlError(f"{usage(name, signature)} cannot take {given}.") from None


def usage(name: str, signature: inspect.Signature) -> str:
    """Such as `ROUND(number[, digits])`."""
    text = ""
    for each in signature.parameters.values():
        part = f"{', ' if text else ''}{each.name.rstrip('_')}"
        if each.kind is each.VAR_POSITIONAL:
            part += "..."
        text += part if each.default is each.empty else f"[{part}]"
    return f"{name}({text})"


def _register(names: str, described: Callable[..., Any], build: Callable[..., Expr]) -> None:
    description = " ".join((described.__doc__ or "").split())
    group = described.__module__.rpartition(".")[2]
    for name in names.split():
        FUNCTIONS[name] = Function(inspect.signature(described), build, description, group)


def rule(names: str) -> Callable[[F], F]:
    def register(build: F) -> F:
        _register(names, build, build)
        return build

    return register


def _builder(
    name: str, code: Code, parameters: Sequence[Parameter], returns: Result, sees_nulls: bool
) -> Callable[..., Expr]:
    def build(*given: Expr) -> Expr:
        # The last parameter stands for any further arguments.
        args = [parameters[min(i, len(parameters) - 1)](each) for i, each in enumerate(given)]
        type_ = returns if isinstance(returns, SqlType) else returns(*(a.type for a in args))
        return (lenient if sees_nulls else strict)(name, code, type_, *args)

    return build


def function(
    names: str, *parameters: Parameter, returns: Result, sees_nulls: bool = False
) -> Callable[[F], F]:
    """Unless it `sees_nulls`, the function is not called if an argument is NULL.

    `returns` is then a NOT NULL type if only a NULL argument can make the result NULL.
    """

    def register(code: F) -> F:
        _register(names, code, _builder(names.split()[0], code, parameters, returns, sees_nulls))
        return code

    return register


def inline(
    group: str, names: str, code: Code, returns: Result, description: str, **parameters: Parameter
) -> None:
    kind = inspect.Parameter.POSITIONAL_ONLY
    signature = inspect.Signature([inspect.Parameter(each, kind) for each in parameters])
    build = _builder(names.split()[0], code, [*parameters.values()], returns, False)
    for name in names.split():
        FUNCTIONS[name] = Function(signature, build, description, group)


def expect(expr: Expr, is_right: bool, expected: str) -> Expr:
    if not is_right:
        raise SqlError(f"Expected {expected} here, but found {expr.type.or_null}. Add a CAST.")
    return expr


def _parameter(
    expected: str, accepts: Callable[[SqlType], bool], type_of_null: SqlType
) -> Parameter:
    def check(expr: Expr) -> Expr:
        if expr.type.name == "NULL":
            return cast(expr, type_of_null)
        return expect(expr, accepts(expr.type), expected)

    return check


TEXT = _parameter("a string", lambda each: each.is_text, STRING)
BINARY = _parameter("bytes", lambda each: each.is_binary, BYTES)
INTEGER = _parameter("a whole number", lambda each: each.is_integer, BIGINT)
NUMBER = _parameter("a number", lambda each: each.is_number, BIGINT)
TRUTH = _parameter("a condition", lambda each: each.name == "BOOLEAN", BOOLEAN)


def REAL(expr: Expr) -> Expr:
    return coerce(NUMBER(expr), DOUBLE)


def ARRAY(expr: Expr) -> Expr:
    return expect(expr, expr.type.name == "ARRAY", "an array")


def MAP(expr: Expr) -> Expr:
    return expect(expr, expr.type.name == "MAP", "a map")


def ANY(expr: Expr) -> Expr:
    return expr


def like_first(first: SqlType, *others: SqlType) -> SqlType:
    return first.not_null
