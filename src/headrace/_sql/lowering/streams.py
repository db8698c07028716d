"""A data stream of rows, with what is known about the changes in it."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from datetime import tzinfo
from functools import partial
from operator import add
from typing import Any, TypeVar

from headrace._engine.core.clock import MAX_TIMESTAMP
from headrace._engine.core.functions import MapFunction, as_function
from headrace._engine.operators.assigner import IngestionTimeAssigner
from headrace._engine.operators.retiming import RetimeOperator
from headrace._sql.codegen import columns_of, generate, key_function, row_function, value_function
from headrace._sql.errors import SqlError, unsupported
from headrace._sql.expressions import Call, Column, Expr, constant, is_deterministic
from headrace._sql.functions.calls import strict
from headrace._sql.functions.python import python_functions_in
from headrace._sql.operators import base
from headrace._sql.operators.base import INSERT, Generated, SqlFunction
from headrace._sql.operators.calls import WithTimestamp
from headrace._sql.plan import Field
from headrace._sql.types import BIGINT, INT, RAW, SqlType
from headrace._sql.zones import fixed_offset, last_instant_before
from headrace.datastream import DataStream, KeyedStream

F = TypeVar("F", bound=SqlFunction)

END_OF_INPUT = MAX_TIMESTAMP - 1
"""The time of a timer that only the last watermark fires."""

_WRAPPERS = {"map": base.Map, "filter": base.Filter, "flat_map": base.FlatMap}


def calling(function: F, exprs: Iterable[Expr]) -> F:
    """Have the function open and close the user's functions that these expressions call."""
    function.user_functions = python_functions_in(exprs)
    return function


def following(before: DataStream, after: Any) -> Any:
    """Run a step in the subtasks of the step before it. Dealing rows out would reorder them."""
    if len(before._origins) == 1 and before._origins[0].partitioning is None:
        after._node.parallelism_of = before._origins[0].node
    return after


def stateless(
    data: DataStream, method: str, function: Generated, exprs: Iterable[Expr], name: str
) -> DataStream:
    """`map`, `filter` or `flat_map` with a function that was generated from these expressions."""
    exprs = list(exprs)
    wrapped = calling(_WRAPPERS[method](function), exprs)
    if len(data._origins) > 1 and data._origins[0].partitioning is None:
        # Each part of a union keeps its own subtasks.
        parts = [DataStream(data._environment, (each,), data._type) for each in data._origins]
        first, *others = (stateless(each, method, function, exprs, name) for each in parts)
        return first.union(*others)
    result: DataStream = getattr(data, method)(wrapped if wrapped.user_functions else function)
    following(data, result.name(name))
    return result


@dataclass(frozen=True)
class Stream:
    data: DataStream
    types: tuple[SqlType, ...]
    updates: bool = False
    """Whether rows may be taken back. Each tuple then ends with its kind."""
    key: frozenset[int] | None = None
    """Columns that no two rows share, and for which an UPDATE_AFTER follows each UPDATE_BEFORE."""
    clocks: frozenset[int] = frozenset()
    """The columns that are known to equal the records' timestamps."""
    is_repeatable: bool = True
    """Whether a row that is taken back equals the one that was added."""
    updater: SqlFunction | None = None
    """The function that made the changes, if only steps without state have followed it."""

    @property
    def width(self) -> int:
        return len(self.types)

    @property
    def columns(self) -> list[Expr]:
        return [Column(index, type_) for index, type_ in enumerate(self.types)]

    @property
    def kind(self) -> Expr:
        """The row's kind, for use beside its columns."""
        return Column(self.width, INT.not_null) if self.updates else constant(INSERT, INT)

    def function(self, name: str, expr: Expr) -> Generated:
        return value_function(name, expr, self.width + self.updates)

    def encoded(self, expr: Expr, name: str) -> DataStream:
        """The stream of one expression's values."""
        return stateless(self.data, "map", self.function("encode", expr), [expr], name)

    def filtered(self, condition: Expr, name: str) -> Stream:
        columns = columns_of("row", self.width + self.updates)
        test = generate("where", "row", lambda module: module.condition(condition, columns))
        data = stateless(self.data, "filter", test, [condition], name)
        is_repeatable = self.is_repeatable and (not self.updates or is_deterministic(condition))
        return replace(self, data=data, key=None, is_repeatable=is_repeatable)

    def projected(self, exprs: Sequence[Expr], name: str, input_width: int | None = None) -> Stream:
        """`input_width` is for tuples that have further items at their end."""
        sources = [_source_of(each) for each in exprs]
        data = self.data
        is_plain = all(isinstance(each, Column) for each in exprs) and not input_width
        if not is_plain or sources != list(range(self.width)):
            items = [*exprs, self.kind] if self.updates else exprs
            function = row_function("select", items, input_width or self.width + self.updates)
            data = stateless(data, "map", function, exprs, name)
        has_key = self.key is not None and self.key <= set(sources)
        return Stream(
            data,
            tuple(each.type for each in exprs),
            self.updates,
            frozenset(map(sources.index, self.key or ())) if has_key else None,
            frozenset(index for index, source in enumerate(sources) if source in self.clocks),
            self.is_repeatable and (not self.updates or all(map(is_deterministic, exprs))),
            self.updater,
        )

    def with_kinds(self) -> Stream:
        if self.updates:
            return self
        function = row_function("as_change", [*self.columns, self.kind], self.width)
        return replace(self, data=stateless(self.data, "map", function, (), "Insert"), updates=True)

    def keyed_by(self, keys: Sequence[Expr]) -> KeyedStream:
        """For a step with state, which must find the row that a change takes back."""
        if not self.is_repeatable:
            raise unsupported(
                "a function such as NOW() or RAND(), or a look-up, on rows that are updated later",
                advice="The old row could not be found again. Call it before the updating step.",
            )
        return self.data.key_by(key_function(keys, self.width))

    def keyed_by_columns(self, indexes: Iterable[int]) -> KeyedStream:
        return self.keyed_by([self.columns[each] for each in indexes])

    def require_inserts(self, subject: str) -> None:
        if self.updates:
            raise SqlError(
                f"{subject} needs input that only adds rows, but this input also updates them. A "
                "GROUP BY without a window, an outer join and a top-N do that."
            )

    # Time

    def retimed(self, millis: Expr, move: Callable[[int], int] = int) -> Stream:
        timestamp_of = as_function("map", self.function("timestamp", millis), MapFunction)
        data = self.data._then_alike("Retime", RetimeOperator(timestamp_of, move), keyed=False)
        return replace(self, data=following(self.data, data), clocks=frozenset())

    def timed_by(self, column: int) -> Stream:
        """The stream with this time attribute as the timestamp of its records."""
        if column in self.clocks:
            return self
        return replace(self.retimed(millis_of(self.columns[column])), clocks=frozenset([column]))

    def delayed(self, column: int, delay_ms: int) -> Stream:
        """Like `timed_by`, for a column that may be this far behind the watermark."""
        retimed = self.retimed(millis_of(self.columns[column]), partial(add, -delay_ms))
        return replace(retimed, clocks=frozenset([column]))

    def on_the_clock(self) -> Stream:
        """Turn processing time into event time: the clock gives timestamps and watermarks."""
        data = self.data._then_alike("Processing time", IngestionTimeAssigner(), keyed=False)
        return replace(self, data=following(self.data, data), clocks=frozenset())

    def with_timestamp_in(self, column: int, type_: SqlType) -> Stream:
        """Put each record's timestamp in a column, which may be a new one at the end."""
        items = columns_of("row", self.width)
        items[column : column + 1] = ["time"]
        function = generate("with_time", "row, time", lambda module: f"({', '.join(items)},)")
        data = following(self.data, self.data.process(WithTimestamp(function)).name("Timestamp"))
        types = (*self.types[:column], type_, *self.types[column + 1 :])
        return replace(self, data=data, types=types, clocks=frozenset([column]))


def _source_of(expr: Expr) -> int:
    """The column whose value the expression passes on, if only after a check for NULL, or -1."""
    if isinstance(expr, Call) and expr.name == "NOT_NULL":
        return _source_of(expr.args[0])
    return expr.index if isinstance(expr, Column) else -1


def millis_of(time: Expr) -> Expr:
    return strict("MILLIS", "{0} // 1000", BIGINT.not_null, time)


def last_millisecond(end: Expr, zone: tzinfo | None) -> Expr:
    """The last instant of a window, from its end as the zone's clocks show it."""
    offset = 0 if zone is None else fixed_offset(zone)
    if offset is None:
        return strict("WINDOW_TIME", last_instant_before, BIGINT.not_null, end, constant(zone, RAW))
    return strict("WINDOW_TIME", f"({{0}} - {offset}) // 1000 - 1", BIGINT.not_null, end)


def end_function(stream: Stream, fields: Sequence[Field], window_end: int | None) -> Generated:
    """When a row's group is complete: at the end of its window, or without one, of the input."""
    if window_end is None:
        return stream.function("end", constant(END_OF_INPUT, BIGINT))
    return stream.function(
        "end", last_millisecond(stream.columns[window_end], fields[window_end].zone)
    )
