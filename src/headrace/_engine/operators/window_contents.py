"""What a window keeps of its records, and the function that turns that into results."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from typing import Any, ClassVar

from headrace._engine.core.errors import InvalidJobError
from headrace._engine.core.functions import (
    AggregateFunction,
    Function,
    KeyedStateStore,
    ReduceFunction,
)
from headrace._engine.core.results import checked_results, may_return_a_record
from headrace._engine.core.window_functions import (
    AllWindowFunction,
    ProcessAllWindowFunction,
    ProcessWindowFunction,
    WindowFunction,
)
from headrace._engine.operators.base import Operator
from headrace._engine.operators.context import require_keyed
from headrace._engine.operators.loop import Loop, Record
from headrace._engine.state.copying import isolate
from headrace._engine.state.handles import Cursor
from headrace._engine.state.paged_list import concatenated
from headrace._engine.state.tables import MISSING


class Contents(ABC):
    """`stored` is MISSING for an empty window."""

    kind: ClassVar[str]
    functions: tuple[Function, ...] = ()
    is_read_again = False
    """Whether a window may fire twice, so that its function must not change what is stored."""

    @abstractmethod
    def add(self, stored: Any, value: Any) -> Any: ...

    @abstractmethod
    def write_add(self, loop: Loop, stored: str, record: Record) -> None:
        """`add`, as lines that leave the result in the variable `stored`."""

    @abstractmethod
    def merge(self, first: Any, second: Any) -> Any: ...

    def elements(self, stored: Any) -> list[Any]:
        """What the window function gets."""
        elements = self._elements(stored)
        is_shared = self.is_read_again and type(elements) is list  # lazy items are copies already
        return isolate(elements) if is_shared else elements

    @abstractmethod
    def _elements(self, stored: Any) -> list[Any]: ...


class AllRecords(Contents):
    kind = "list"

    def add(self, stored: Any, value: Any) -> Any:
        if stored is MISSING:
            return [value]
        stored.append(value)
        return stored

    def write_add(self, loop: Loop, stored: str, record: Record) -> None:
        loop.line(f"if {stored} is MISSING:", f"    {stored} = []")
        loop.line(f"{stored}.append({loop.owned(record).value})")

    def merge(self, first: Any, second: Any) -> Any:
        return concatenated(first, second)

    def _elements(self, stored: Any) -> list[Any]:
        elements: list[Any] = stored.copy()
        return elements


class Reduced(Contents):
    kind = "reducing"

    def __init__(self, function: ReduceFunction) -> None:
        self.functions = (function,)
        self._function = function

    def add(self, stored: Any, value: Any) -> Any:
        return value if stored is MISSING else self._function.reduce(stored, value)

    def write_add(self, loop: Loop, stored: str, record: Record) -> None:
        with loop.block(f"if {stored} is MISSING"):
            loop.line(f"{stored} = {loop.owned(record).value}")
        with loop.block("else"):
            loop.line(
                f"{stored} = {loop.fold(self._function.reduce, record, stored, record.value)}"
            )

    def merge(self, first: Any, second: Any) -> Any:
        return self._function.reduce(first, second)

    def _elements(self, stored: Any) -> list[Any]:
        return [stored]


class Aggregated(Contents):
    kind = "aggregating"

    def __init__(self, function: AggregateFunction) -> None:
        self.functions = (function,)
        self._function = function

    def add(self, stored: Any, value: Any) -> Any:
        if stored is MISSING:
            stored = self._function.create_accumulator()
        return self._function.add(value, stored)

    def write_add(self, loop: Loop, stored: str, record: Record) -> None:
        with loop.block(f"if {stored} is MISSING"):
            loop.line(f"{stored} = {loop.bind(self._function.create_accumulator)}()")
        loop.line(f"{stored} = {loop.fold(self._function.add, record, record.value, stored)}")

    def merge(self, first: Any, second: Any) -> Any:
        return self._function.merge(first, second)

    def _elements(self, stored: Any) -> list[Any]:
        return [self._function.get_result(stored)]


class WindowCaller(ProcessWindowFunction.Context[Any]):
    """Calls any of the four kinds of window function, or none, and is the context that they get."""

    def __init__(self, operator: Operator, function: Function | None, merges: bool = False) -> None:
        self._operator = operator
        self._merges = merges
        self._function: Any = function
        self._window: Any = None
        self.cursor = Cursor()
        self.store = operator.new_keyed_store(self.cursor, scope="window/")
        self.clears = isinstance(function, (ProcessWindowFunction, ProcessAllWindowFunction))
        self._method: Any = getattr(function, "process" if self.clears else "apply", None)
        self._needs_check = self._method is not None and may_return_a_record(self._method)
        self._call: Callable[[Any, list[Any]], Any]
        if isinstance(function, ProcessWindowFunction):
            self._call = lambda key, elements: function.process(key, self, elements)
        elif isinstance(function, ProcessAllWindowFunction):
            self._call = lambda key, elements: self._function.process(self, elements)
        elif isinstance(function, WindowFunction):
            self._call = lambda key, elements: function.apply(key, self._window, elements)
        elif isinstance(function, AllWindowFunction):
            self._call = lambda key, elements: function.apply(self._window, elements)
        else:
            self._call = lambda key, elements: elements

    def _enter(self, key: Any, window: Any) -> None:
        self._operator.cursor.key = key
        self.cursor.key = key, window
        self._window = window

    def results(self, key: Any, window: Any, elements: list[Any]) -> Iterable[Any] | None:
        self._enter(key, window)
        results: Iterable[Any] | None = self._call(key, elements)
        if self._needs_check:
            results = checked_results(self._method, results)
        return results

    def clear(self, key: Any, window: Any) -> None:
        """The window is over. Its per-window state goes, whether or not the function clears it."""
        if self.clears:
            self._enter(key, window)
            self._function.clear(self)
        self._operator.tables.forget((key, window), "window/")

    def window(self) -> Any:
        return self._window

    def current_processing_time(self) -> int:
        return self._operator.clock.now_ms()

    def current_watermark(self) -> int:
        return self._operator.watermark

    def window_state(self) -> KeyedStateStore:
        if self._merges:
            raise InvalidJobError(
                "window_state() cannot be used with windows that merge, such as sessions, since "
                "a merge would lose it: use global_state()"
            )
        return self.store

    def global_state(self) -> KeyedStateStore:
        return require_keyed(self._operator.keyed_store)
