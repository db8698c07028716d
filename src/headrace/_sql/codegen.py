"""Turns expressions into Python functions, which both tiers run like any function of a user's.

No text from a query gets into the source. A column is a position in a tuple, a number is spelled by
`repr`, and every other value is a global variable of the generated module.
"""

import linecache
import math
from collections.abc import Callable, Iterable, Sequence
from hashlib import sha256
from itertools import count
from typing import Any

from headrace._sql import runtime
from headrace._sql.expressions import Call, Column, Expr, ForEach, Literal
from headrace._sql.types import SqlType

# Python's parser refuses deeply nested source, so deeper parts become functions of their own.
_MAX_NESTING = 20
_MAX_BRANCHES = 20

Columns = Sequence[str]
"""The source that reads each column, such as `row[0]`."""


def columns_of(variable: str, width: int) -> list[str]:
    return [f"{variable}[{index}]" for index in range(width)]


def tuple_of(items: Iterable[str]) -> str:
    return f"({''.join(f'{item}, ' for item in items).removesuffix(' ')})"


class Source:
    """The text of a generated module. A worker that unpickles it can show it and compile it."""

    def __init__(self, text: str) -> None:
        self.text = text
        self.file_name = f"<sql {sha256(text.encode()).hexdigest()[:12]}>"
        linecache.cache[self.file_name] = len(text), None, text.splitlines(True), self.file_name

    def __reduce__(self) -> tuple[Any, ...]:
        return Source, (self.text,)


class Module:
    """Collects the source of one function and of what it needs."""

    def __init__(self) -> None:
        self._globals = {name: getattr(runtime, name) for name in runtime.__all__}
        self._names: dict[int, str] = {}
        self._definitions: list[str] = []
        self._numbers = count()

    def function(self, name: str, parameters: str, *lines: str) -> Any:
        self._define(name, parameters, lines)
        source = Source("\n\n".join(self._definitions))
        namespace = {**self._globals, "__name__": "headrace._sql.generated"}
        exec(compile(source.text, source.file_name, "exec"), namespace)
        namespace[name].source = source
        return namespace[name]

    def _define(self, name: str, parameters: str, lines: Iterable[str]) -> None:
        body = "".join(f"    {line}\n" for line in lines)
        self._definitions.append(f"def {name}({parameters}):\n{body}")

    def variable(self, stem: str = "t") -> str:
        return f"{stem}{next(self._numbers)}"

    def constant(self, value: Any) -> str:
        if value is None or type(value) in (bool, int) or _is_finite(value):
            return f"({value!r})" if repr(value).startswith("-") else repr(value)
        if id(value) not in self._names:
            self._names[id(value)] = self.variable("f" if callable(value) else "c")
            self._globals[self._names[id(value)]] = value
        return self._names[id(value)]

    def row(self, exprs: Iterable[Expr], columns: Columns, *more: str) -> str:
        return tuple_of([*(self.value(each, columns) for each in exprs), *more])

    def key(self, expr: Expr, columns: Columns) -> str:
        """The value in a form that can be hashed."""
        value = self.value(expr, columns)
        return f"frozen({value})" if needs_freezing(expr.type) else value

    def condition(self, expr: Expr, columns: Columns) -> str:
        """Source that is true only if the expression is TRUE. It need not tell FALSE from NULL."""
        if isinstance(expr, Call) and expr.name in ("AND", "OR"):
            parts = (self.value(each, columns) for each in expr.args)
            return f"({f' {expr.name.lower()} '.join(parts)})"
        return self.value(expr, columns)

    def value(self, expr: Expr, columns: Columns, depth: int = 0) -> str:
        """Source that needs no further brackets around it."""
        if isinstance(expr, Column):
            return columns[expr.index]
        if isinstance(expr, Literal):
            return self.constant(expr.value)
        if depth > _MAX_NESTING:
            return self._in_function(expr, columns)
        if isinstance(expr, ForEach):
            items, item = self.variable(), self.variable()
            body = self._in_function(expr.body, [item])
            test = f"({items} := {self.value(expr.items, columns, depth + 1)}) is None"
            return f"(None if {test} else [{body} for {item} in {items}])"
        if expr.name == "CASE" and len(expr.args) > 2 * _MAX_BRANCHES + 1:
            rest = Call("CASE", expr.args[2 * _MAX_BRANCHES :], expr.type, "", strict=False)
            args = [self.value(each, columns, depth + 1) for each in expr.args[: 2 * _MAX_BRANCHES]]
            return self._special(expr, [*args, self._in_function(rest, columns)])
        args = [self.value(each, columns, depth + 1) for each in expr.args]
        return self._call(expr, args) if expr.code else self._special(expr, args)

    def _in_function(self, expr: Expr, columns: Columns) -> str:
        name = self.variable("part")
        parameters = ", ".join(dict.fromkeys(each.partition("[")[0] for each in columns))
        self._define(name, parameters, [f"return {self.value(expr, columns)}"])
        return f"{name}({parameters})"

    def _call(self, call: Call, args: list[str]) -> str:
        null_tests = []
        for index, each in enumerate(call.args if call.strict else ()):
            is_repeated = isinstance(call.code, str) and call.code.count(f"{{{index}}}") > 1
            if each.type.nullable or (is_repeated and isinstance(each, (Call, ForEach))):
                variable = self.variable()
                null_tests.append(f"({variable} := {args[index]}) is None")
                args[index] = variable
        if isinstance(call.code, str):
            result = call.code.format(*args, t=self.variable())
        else:
            result = f"{self.constant(call.code)}({', '.join(args)})"
        return f"(None if {' or '.join(null_tests)} else {result})" if null_tests else f"({result})"

    def _special(self, call: Call, args: list[str]) -> str:
        """The forms that skip the arguments which they do not need."""
        if call.name == "CASE":
            branches = zip(args[1::2], args[:-1:2], strict=True)
            return f"({''.join(f'{then} if {test} else ' for then, test in branches)}{args[-1]})"
        if call.name == "COALESCE":
            t = self.variable()
            tests = "".join(f"{t} if ({t} := {each}) is not None else " for each in args[:-1])
            return f"({tests}{args[-1]})"
        if not call.type.nullable:
            return f"({f' {call.name.lower()} '.join(args)})"
        decisive = call.name == "OR"
        variables = [self.variable() for _ in args]
        pairs = zip(variables, args, strict=True)
        decided = " or ".join(f"({name} := {value}) is {decisive}" for name, value in pairs)
        unknown = " or ".join(f"{name} is None" for name in variables)
        return f"({decisive} if {decided} else None if {unknown} else {not decisive})"


def _is_finite(value: Any) -> bool:
    return type(value) is float and math.isfinite(value)


def needs_freezing(type_: SqlType) -> bool:
    return type_.is_approximate or (
        any(map(needs_freezing, type_.parts)) if type_.name == "ROW" else bool(type_.parts)
    )


def generate(name: str, parameters: str, result: Callable[[Module], str]) -> Callable[..., Any]:
    """A function that returns one expression, whose source `result` writes."""
    module = Module()
    function: Callable[..., Any] = module.function(name, parameters, f"return {result(module)}")
    return function


def value_function(name: str, expr: Expr, width: int) -> Callable[[Any], Any]:
    """A function from a row to the value of the expression."""
    return generate(name, "row", lambda module: module.value(expr, columns_of("row", width)))


def row_function(name: str, exprs: Sequence[Expr], width: int) -> Callable[[Any], Any]:
    """A function from a row to the tuple of these expressions."""
    return generate(name, "row", lambda module: module.row(exprs, columns_of("row", width)))


def key_function(exprs: Sequence[Expr], width: int) -> Callable[[Any], Any]:
    """A function from a row to the tuple of these expressions, in a form that can be hashed."""
    columns = columns_of("row", width)
    return generate("key", "row", lambda m: tuple_of([m.key(e, columns) for e in exprs] or ["0"]))


def evaluate(expr: Expr) -> Any:
    """The value of an expression that reads no column."""
    return expr.value if isinstance(expr, Literal) else value_function("constant", expr, 0)(())
