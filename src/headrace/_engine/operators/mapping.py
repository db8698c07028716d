"""map, flat_map and filter, with their two-input forms, and project."""

from collections.abc import Callable
from typing import Any

from headrace._engine.core.functions import Function
from headrace._engine.effects.analysis import is_self_contained
from headrace._engine.operators.base import Operator
from headrace._engine.operators.loop import Emitter, Loop, Record, Sharing, sharing_after
from headrace._engine.operators.results import each_result, refuse_coroutine, refuse_false_truth


class _CallsOneMethod(Operator):
    """`methods` names the function's method for each input."""

    is_stateless_forward = True

    def __init__(self, function: Function, *methods: str) -> None:
        super().__init__(function)
        self.methods = methods

    def _method(self, input_index: int) -> Callable[[Any], Any]:
        method: Callable[[Any], Any] = getattr(self.functions[0], self.methods[input_index])
        return method

    def _call(self, loop: Loop, record: Record, input_index: int) -> tuple[Record, str]:
        """The record as it was given, with who may hold it now, and the result."""
        method = self._method(input_index)
        has_state = self.context.keyed or self.has_operator_state() or len(self.methods) > 1
        if has_state and not is_self_contained(method):
            self.write_cursor(loop, record)
            record = loop.owned(record)
        else:
            record = loop.given_to(method, record)
        result = loop.call(method, record.value)
        return record._replace(sharing=sharing_after(method, record, has_state)), result


class MapOperator(_CallsOneMethod):
    kind = "map"

    def write(self, loop: Loop, record: Record, input_index: int, emit: Emitter) -> None:
        record, result = self._call(loop, record, input_index)
        refuse_coroutine(loop, self._method(input_index), result)
        emit.record(record._replace(value=result))


class CoMapOperator(_CallsOneMethod):
    kind = "map"

    def write(self, loop: Loop, record: Record, input_index: int, emit: Emitter) -> None:
        record, result = self._call(loop, record, input_index)
        with loop.block(f"if {result} is not None"):
            refuse_coroutine(loop, self._method(input_index), result)
            emit.record(record._replace(value=result))


class FlatMapOperator(_CallsOneMethod):
    kind = "flat_map"

    def write(self, loop: Loop, record: Record, input_index: int, emit: Emitter) -> None:
        record, results = self._call(loop, record, input_index)
        with each_result(loop, self._method(input_index), results) as item:
            # Even a self-contained function may put one object into several results.
            emit.record(record.replaced(item, Sharing.HELD))


class FilterOperator(_CallsOneMethod):
    kind = "filter"

    def write(self, loop: Loop, record: Record, input_index: int, emit: Emitter) -> None:
        record, keep = self._call(loop, record, input_index)
        with loop.block(f"if {keep}"):
            refuse_false_truth(loop, self._method(input_index), keep)
            emit.record(record)


class ProjectOperator(Operator):
    kind = "project"
    is_stateless_forward = True

    def __init__(self, indexes: tuple[int, ...]) -> None:
        super().__init__()
        self.indexes = indexes

    def write(self, loop: Loop, record: Record, input_index: int, emit: Emitter) -> None:
        fields = "".join(f"{record.value}[{index}], " for index in self.indexes)
        emit.record(record._replace(value=loop.assign(f"({fields})")))
