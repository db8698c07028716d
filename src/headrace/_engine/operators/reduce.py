"""The rolling reduction of a keyed stream."""

import operator
from collections.abc import Callable, Iterator
from typing import Any

from headrace._engine.core.arguments import describe
from headrace._engine.core.clock import MAX_TIMESTAMP
from headrace._engine.core.errors import BadRecordError
from headrace._engine.core.functions import ReduceFunction
from headrace._engine.core.row import Row
from headrace._engine.core.stored_names import (
    REDUCED,
)
from headrace._engine.effects.analysis import is_self_contained
from headrace._engine.operators.base import Operator, Output
from headrace._engine.operators.loop import Emitter, Loop, Record, Sharing
from headrace._engine.state.tables import Declaration, HeapTables


class ReduceOperator(Operator):
    kind = "reduce"
    checks_keys = True

    def __init__(self, function: ReduceFunction) -> None:
        super().__init__(function)
        self._function = function

    def initialize_state(self) -> None:
        super().initialize_state()
        self.tables.declare(REDUCED, Declaration("reducing"))
        self._table = self.tables.table(REDUCED)

    def write(self, loop: Loop, record: Record, input_index: int, emit: Emitter) -> None:
        reduce, key = self._function.reduce, record.key
        table, entries = loop.bind(self._table, "table"), loop.bind(self._table.entries, "entries")
        # A dict keeps the key that it has, but RocksDB's cache may keep any that it is asked for.
        is_checked = not (is_self_contained(reduce) and isinstance(self.tables, HeapTables))
        if is_checked:
            loop.check_key(key)
            self.write_cursor(loop, record)
        total, peek = loop.variable("total"), loop.hoist(f"{table}.peeker()", "peek")
        # An unhashable key counts as a miss, so that `check_key` is the one to refuse it.
        loop.line(
            "try:",
            f"    {total} = {peek}({key}, MISSING)",
            "except TypeError:",
            f"    {total} = MISSING",
        )
        with loop.block(f"if {total} is MISSING"):
            if not is_checked:
                loop.check_key(key)  # a key that is found has passed before
            loop.line(f"{total} = {loop.owned(record).value}")
        with loop.block("else"):
            may_mutate = not loop.expression(reduce, total, record.value)
            with loop.block(f"if {loop.hoist(f'bool({table}.watchers)', 'is_watched')}"):
                loop.line(f"{table}.{'protect' if may_mutate else 'hold'}({key})")
            loop.line(f"{total} = {loop.fold(reduce, record, total, record.value)}")
        loop.line(f"{entries}[{key}] = {total}")
        if not self.context.job.batch_mode:
            emit.record(record.replaced(total, Sharing.HELD))

    def on_watermark(self) -> Iterator[Output]:
        if self.context.job.batch_mode:
            yield from ((total, MAX_TIMESTAMP) for total in self._table.entries.values())


class FieldReduction(ReduceFunction):
    """`sum`, `min` and `max` of one field, which keep the first record's other fields."""

    def __init__(self, field: int | str, combine: Callable[[Any, Any], Any]) -> None:
        self._field = field
        self._combine = combine

    def reduce(self, value1: Any, value2: Any) -> Any:
        field: Any = self._field
        if isinstance(value1, (list, dict, Row)):
            value1[field] = self._combine(value1[field], value2[field])
            return value1
        if isinstance(value1, tuple):
            fields = list(value1)
            index = _tuple_index(value1, field)
            fields[index] = self._combine(value1[index], value2[index])
            return tuple.__new__(type(value1), fields)
        if field == 0:
            return self._combine(value1, value2)
        setattr(value1, field, self._combine(_field_of(value1, field), _field_of(value2, field)))
        return value1


class RecordChoice(ReduceFunction):
    """`min_by` and `max_by`, which keep a whole record, the first of a tie."""

    def __init__(self, field: int | str, beats: Callable[[Any, Any], Any] = operator.lt) -> None:
        self._field = field
        self._beats = beats

    def reduce(self, value1: Any, value2: Any) -> Any:
        wins = self._beats(_field_of(value2, self._field), _field_of(value1, self._field))
        return value2 if wins else value1


def _tuple_index(record: tuple[Any, ...], field: int | str) -> int:
    if isinstance(field, int):
        return field
    if field not in getattr(record, "_fields", ()):
        raise _no_such_field(record, field)
    index: int = record._fields.index(field)  # type: ignore[attr-defined]
    return index


def _field_of(record: Any, field: Any) -> Any:
    if isinstance(record, tuple):
        return record[_tuple_index(record, field)]
    if isinstance(record, (list, dict, Row)):
        return record[field]
    if field == 0:
        return record
    if isinstance(field, str) and hasattr(record, field):
        return getattr(record, field)
    raise _no_such_field(record, field)


def _no_such_field(record: Any, field: int | str) -> BadRecordError:
    return BadRecordError(f"{describe(record)} has no field {field!r}")
