"""Window joins, as one window over both streams. Each record is `(side, record)`, side 0 or 1."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack
from operator import itemgetter
from typing import Any

from headrace._engine.core.functions import (
    CoGroupFunction,
    FlatJoinFunction,
    Function,
    JoinFunction,
    KeySelector,
    RuntimeContext,
)
from headrace._engine.core.results import checked_results, may_return_a_record
from headrace._engine.core.window_functions import WindowFunction
from headrace._engine.state.copying import isolate
from headrace._engine.state.lazy import LazyItems


class Wrapper(Function):
    """Opens and closes the user's functions with itself."""

    def __init__(self, *inner: Function) -> None:
        self.inner: tuple[Any, ...] = inner

    def open(self, runtime_context: RuntimeContext) -> None:
        self._opened = ExitStack()
        for function in {id(each): each for each in self.inner}.values():
            function._runtime_context = runtime_context
            self._opened.callback(function.close)
            function.open(runtime_context)

    def close(self) -> None:
        self._opened.close()


class SideKey(Wrapper, KeySelector):
    def get_key(self, value: Any) -> Any:
        side, record = value
        return self.inner[1].get_key(record) if side else self.inner[0].get_key(record)


def _side(inputs: Iterable[Any], side: int) -> Sequence[Any]:
    if isinstance(inputs, LazyItems):
        return inputs.filtered(lambda each: each[0] == side).mapped(itemgetter(1))
    return [record for theirs, record in inputs if theirs == side]


class BothSides(Wrapper, WindowFunction[Any, Any, Any, Any]):
    def __init__(self, function: JoinFunction | FlatJoinFunction | CoGroupFunction) -> None:
        super().__init__(function)
        is_co_group = isinstance(function, CoGroupFunction)
        method = getattr(function, "co_group" if is_co_group else "join")
        self._needs_check = may_return_a_record(method)

    def apply(self, key: Any, window: Any, inputs: Iterable[Any]) -> Iterator[Any]:
        function = self.inner[0]
        sides = _side(inputs, 0), _side(inputs, 1)
        if isinstance(function, CoGroupFunction):
            results = function.co_group(*sides)
            if self._needs_check and results is not None and not isinstance(results, list):
                results = checked_results(function.co_group, results)
            yield from results or ()
            return
        for first in sides[0]:
            for second in sides[1]:
                results = function.join(isolate(first), isolate(second))
                if not isinstance(function, FlatJoinFunction):
                    results = [results]
                elif self._needs_check and results is not None and not isinstance(results, list):
                    results = checked_results(function.join, results)
                yield from results or ()
