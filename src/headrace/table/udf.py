"""Python functions in queries. They run in the query's own process, and compile with it."""

from __future__ import annotations

import inspect
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import Any, Generic, TypeVar

from headrace._engine.core.arguments import describe
from headrace._sql.data_types import sql_type
from headrace._sql.functions.python import PythonFunction
from headrace._sql.operators.base import FunctionContext
from headrace._sql.syntax import tree
from headrace._sql.types import SqlType, row_of
from headrace.table.expression import Expression, node_of
from headrace.table.types import DataType

__all__ = [
    "AggregateFunction",
    "AsyncScalarFunction",
    "FunctionContext",
    "ScalarFunction",
    "TableAggregateFunction",
    "TableFunction",
    "UserDefinedFunction",
    "UserDefinedFunctionWrapper",
    "udaf",
    "udf",
    "udtaf",
    "udtf",
]

T = TypeVar("T")
ACC = TypeVar("ACC")
_Type = DataType | str
_Types = _Type | Sequence[_Type] | None


class UserDefinedFunction(ABC):
    """This is the base of the classes whose objects SQL can call as functions.

    Each operator that calls the function has its own copy in each subtask.
    """

    def open(self, function_context: FunctionContext) -> None:
        """Prepare for work, for example by loading a model. It is called before the first row."""

    def close(self) -> None:
        """Release what `open` acquired. It is called after the last row."""

    def is_deterministic(self) -> bool:
        """Return False if equal arguments may give different results."""
        return True


class ScalarFunction(UserDefinedFunction):
    """Computes one value from the arguments of each call. Pass an instance to `udf`."""

    @abstractmethod
    def eval(self, *args: Any) -> Any:
        """Return the result for these arguments. SQL's NULL is None, in both directions."""


class AsyncScalarFunction(UserDefinedFunction):
    """Computes one value with a coroutine, so that waits overlap. Pass an instance to `udf`."""

    @abstractmethod
    async def eval(self, *args: Any) -> Any:
        """Return the result for these arguments. Calls for several rows run concurrently."""


class TableFunction(UserDefinedFunction):
    """Gives any number of rows for each call. Pass an instance to `udtf`."""

    @abstractmethod
    def eval(self, *args: Any) -> Any:
        """Yield the rows for these arguments, each as a tuple, a `Row` or a single value."""


class ImperativeAggregateFunction(UserDefinedFunction, Generic[T, ACC]):
    """This is the base of the functions that fold a group's rows into an accumulator."""

    @abstractmethod
    def create_accumulator(self) -> ACC:
        """Return the accumulator of a group without rows. It may be any picklable object."""

    @abstractmethod
    def accumulate(self, accumulator: ACC, *args: Any) -> None:
        """Add a row, by changing the accumulator."""

    def retract(self, accumulator: ACC, *args: Any) -> None:
        """Take a row back. Only a query over rows that are updated needs this."""
        raise NotImplementedError

    def merge(self, accumulator: ACC, accumulators: Iterable[ACC]) -> None:
        """Merge accumulators. It is never called, because a session window keeps its rows."""
        raise NotImplementedError

    def get_result_type(self) -> _Type | None:
        """Return the type of the result. Override this unless you pass `result_type`."""
        return None

    def get_accumulator_type(self) -> _Type | None:
        """Return the accumulator's type. It has no effect, because accumulators are pickled."""
        return None

    def _has(self, method: str) -> bool:
        return getattr(type(self), method) is not getattr(ImperativeAggregateFunction, method)


class AggregateFunction(ImperativeAggregateFunction[T, ACC]):
    """Folds the rows of a group into one value. Pass an instance to `udaf`."""

    @abstractmethod
    def get_value(self, accumulator: ACC) -> T:
        """Return the result for the rows that the accumulator has taken in so far."""


class TableAggregateFunction(ImperativeAggregateFunction[T, ACC]):
    """Folds the rows of a group into any number of rows. Pass an instance to `udtaf`."""

    @abstractmethod
    def emit_value(self, accumulator: ACC) -> Iterable[T]:
        """Yield the result's rows for what the accumulator has taken in so far."""


class UserDefinedFunctionWrapper:
    """Holds a Python function with its SQL types, as `udf` and its relatives return it.

    Call it with expressions in the Table API, or register it for SQL with
    `create_temporary_function`.
    """

    def __init__(self, function: PythonFunction, names: tuple[str, ...] = ()) -> None:
        self._function, self._names = function, names

    def __call__(self, *args: Any) -> Expression:
        call = tree.Apply(self._function.name, tuple(map(node_of, args)), function=self._function)
        return Expression(call)

    def alias(self, *alias_names: str) -> UserDefinedFunctionWrapper:
        """Name the result's columns, for a step that gives the function whole rows."""
        return UserDefinedFunctionWrapper(self._function, alias_names)

    def _on_whole_rows(self) -> Expression:
        call = tree.Apply(self._function.name, (tree.Star(),), function=self._function)
        return Expression(call, self._names)


def _types(given: _Types) -> list[SqlType] | None:
    if given is None:
        return None
    return [sql_type(each) for each in ([given] if isinstance(given, DataType | str) else given)]


def _wrap(
    kind: str,
    f: Any,
    input_types: _Types,
    result: _Types,
    deterministic: bool | None,
    name: str | None,
    func_type: str = "general",
) -> Any:
    if f is None:
        return partial(
            _wrap,
            kind,
            input_types=input_types,
            result=result,
            deterministic=deterministic,
            name=name,
            func_type=func_type,
        )
    is_object = isinstance(f, UserDefinedFunction)
    needs_object = "aggregate" in kind and func_type != "pandas"
    if not is_object and (needs_object or not callable(f) or isinstance(f, type)):
        expected = (
            "an AggregateFunction object" if needs_object else "a function or a function object"
        )
        raise TypeError(f"a {kind} function must be {expected}, not {describe(f)}")
    if func_type not in ("general", "pandas"):
        raise ValueError(f"func_type must be 'general' or 'pandas', not {func_type!r}")
    results = _types(result or (f.get_result_type() if hasattr(f, "get_result_type") else None))
    if not results:
        raise TypeError(
            f"a {kind} function needs the type of its result, such as result_type='INT'"
        )
    function = PythonFunction(
        name or getattr(f, "__name__", type(f).__name__),
        kind,
        f,
        results[0]
        if len(results) == 1
        else row_of([f"f{n}" for n in range(len(results))], results),
        _types(input_types),
        deterministic is not False and (not is_object or f.is_deterministic()),
        func_type == "pandas",
        inspect.iscoroutinefunction(getattr(f, "eval", f)),
    )
    return UserDefinedFunctionWrapper(function)


def udf(
    f: Callable[..., Any] | UserDefinedFunction | None = None,
    input_types: _Types = None,
    result_type: _Type | None = None,
    deterministic: bool | None = None,
    name: str | None = None,
    func_type: str = "general",
) -> Any:
    """Make a function from values to one value usable in queries. It also works as a decorator.

    `result_type` is required. With `func_type="pandas"` the function maps series to a series.

    Examples:
        >>> double = udf(lambda n: n * 2, result_type="BIGINT")
        >>> t_env.create_temporary_function("double_of", double)
        >>> [tuple(row) for row in t_env.execute_sql("SELECT double_of(21)").collect()]
        [(42,)]
    """
    return _wrap("scalar", f, input_types, result_type, deterministic, name, func_type)


def udtf(
    f: Callable[..., Any] | TableFunction | None = None,
    input_types: _Types = None,
    result_types: _Types = None,
    deterministic: bool | None = None,
    name: str | None = None,
) -> Any:
    """Make a function that yields any number of rows usable in lateral joins and `flat_map`.

    `result_types` gives the type of each column of those rows.
    """
    return _wrap("table", f, input_types, result_types, deterministic, name)


def udaf(
    f: Callable[..., Any] | AggregateFunction[Any, Any] | None = None,
    input_types: _Types = None,
    result_type: _Type | None = None,
    accumulator_type: _Type | None = None,
    deterministic: bool | None = None,
    name: str | None = None,
    func_type: str = "general",
) -> Any:
    """Make an `AggregateFunction` usable in queries.

    With `func_type="pandas"`, it takes a plain function from series to one value instead.
    """
    return _wrap("aggregate", f, input_types, result_type, deterministic, name, func_type)


def udtaf(
    f: TableAggregateFunction[Any, Any] | None = None,
    input_types: _Types = None,
    result_type: _Type | None = None,
    accumulator_type: _Type | None = None,
    deterministic: bool | None = None,
    name: str | None = None,
    func_type: str = "general",
) -> Any:
    """Make a `TableAggregateFunction`, which gives rows for a group, usable in `flat_aggregate`."""
    return _wrap("table aggregate", f, input_types, result_type, deterministic, name, func_type)
