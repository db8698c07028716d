"""Calls of the user's Python functions. They are part of the generated code, like any other."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from headrace._sql.errors import SqlError
from headrace._sql.expressions import Call, Column, Expr, ForEach, Literal, constant, walk
from headrace._sql.external import from_python, to_python
from headrace._sql.functions.aggregates import AggregateCall, Fold, listing
from headrace._sql.functions.casts import cast, row_from
from headrace._sql.types import RAW, SqlType, array_of, row_of

BATCHED, AWAITED = "PANDAS_CALL", "ASYNC_CALL"
"""The names of calls that need an operator of their own. Their first argument is the function."""


@dataclass(frozen=True, eq=False)
class PythonFunction:
    name: str
    kind: str
    """`scalar`, `table`, `aggregate` or `table aggregate`."""
    implementation: Any
    """A plain callable, or an object with `open` and `close`."""
    result: SqlType
    parameters: Sequence[SqlType] | None = None
    deterministic: bool = True
    uses_pandas: bool = False
    is_async: bool = False


def is_opened(implementation: Any) -> bool:
    return hasattr(implementation, "is_deterministic")


def python_functions_in(exprs: Iterable[Expr]) -> list[Any]:
    """The objects among the user's functions that must be opened and closed."""
    found = {}
    for each in (part for expr in exprs for part in walk(expr)):
        if isinstance(each, Literal) and is_opened(each.value):
            found[id(each.value)] = each.value
    return list(found.values())


def _arguments(function: PythonFunction, args: Sequence[Expr]) -> list[Expr]:
    if function.parameters is not None:
        if len(function.parameters) != len(args):
            expected = len(function.parameters)
            raise SqlError(f"The function {function.name} takes {expected} arguments.")
        return list(map(cast, args, function.parameters))
    return list(args)


def _call(function: PythonFunction, args: Sequence[Expr]) -> Expr:
    objects = [to_python(each) for each in _arguments(function, args)]
    method = ".eval" if is_opened(function.implementation) else ""
    code = f"{{0}}{method}({', '.join(f'{{{index + 1}}}' for index in range(len(args)))})"
    name = BATCHED if function.uses_pandas else AWAITED if function.is_async else function.name
    all_args = constant(function.implementation), *objects
    return Call(name, all_args, RAW, code, False, function.deterministic, function.name)


def scalar_call(function: PythonFunction, args: Sequence[Expr]) -> Expr:
    return from_python(_call(function, args), function.result, f"the result of {function.name}")


def as_row(type_: SqlType) -> SqlType:
    return (type_ if type_.name == "ROW" else row_of(["f0"], [type_])).not_null


def _rows(function: PythonFunction, results: Expr) -> Expr:
    row = as_row(function.result)
    items = Call("ROWS", (results, constant(len(row.parts) == 1)), RAW.not_null, _as_rows, False)
    convert = from_python(Column(0, RAW), row, f"a row from {function.name}")
    return ForEach(items, convert, array_of(row).not_null)


def _as_rows(results: Any, is_one_column: bool) -> list[Any]:
    """A function may return nothing or one row, and may give the value of one column bare."""
    if results is None:
        return []
    if isinstance(results, (tuple, str, int, float)) or hasattr(results, "get_row_kind"):
        results = [results]
    return [
        (each,)
        if is_one_column and not (type(each) is tuple or hasattr(each, "get_row_kind"))
        else each
        for each in results
    ]


def table_call(function: PythonFunction, args: Sequence[Expr]) -> Expr:
    """An array of the rows that the function gives."""
    return _rows(function, _call(function, args))


def aggregate_call(function: PythonFunction, args: Sequence[Expr]) -> AggregateCall:
    """The result of a table aggregate is an array of rows."""
    implementation, name = function.implementation, function.name
    objects = [to_python(each) for each in _arguments(function, args)]
    what = f"the result of {name}"
    if function.uses_pandas:
        fold = listing(_over_series, RAW, constant(implementation), constant(len(args)), name=name)
        result = from_python(fold.result, function.result, what)
        fold = Fold(fold.initial, fold.add, result, fold.retract, fold.merge)
        return AggregateCall(name, (row_from(objects),), fold)

    method = "get_value" if function.kind == "aggregate" else "emit_value"
    slots = constant(implementation), Column(0, RAW)
    value = Call(name, slots, RAW, f"{{0}}.{method}({{1}})", strict=False)
    is_table = function.kind == "table aggregate"
    result = _rows(function, value) if is_table else from_python(value, function.result, what)
    arguments = "".join(f", {{{index}}}" for index in range(len(args)))
    fold = Fold(
        ("{f}.create_accumulator()",),
        (f"{{f}}.accumulate({{a}}{arguments})",),
        result,
        (f"{{f}}.retract({{a}}{arguments})",) if implementation._has("retract") else None,
        None,  # without `merge`, which many lack, a session keeps its rows
        implementation,
    )
    return AggregateCall(name, tuple(objects), fold, skips_nulls=False)


def _over_series(rows: list[tuple[Any, ...]], function: Any, width: int) -> Any:
    import pandas  # type: ignore[import-untyped,unused-ignore]

    columns = [pandas.Series([row[index] for row in rows]) for index in range(width)]
    if not is_opened(function):
        return function(*columns)
    accumulator = function.create_accumulator()
    function.accumulate(accumulator, *columns)
    return function.get_value(accumulator)
