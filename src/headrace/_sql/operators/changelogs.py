"""Converts between streams that take whole rows back and streams of upserts by a key."""

from collections.abc import Iterator
from typing import Any

from headrace._sql.operators.base import (
    DELETE,
    INSERT,
    UPDATE_AFTER,
    UPDATE_BEFORE,
    Row,
    SqlFunction,
    States,
)
from headrace._sql.runtime import frozen
from headrace.datastream.functions import KeyedProcessFunction


class FromUpserts(SqlFunction, KeyedProcessFunction):
    """Remembers each key's row, so as to take it back when it is replaced or deleted."""

    def declare_state(self, states: States) -> None:
        self.row = states.value("row")

    def process_element(self, value: Any, ctx: Any) -> Iterator[Row]:
        row, before = value[:-1], self.row.value()
        if value[-1] & 1:
            if before is not None:
                self.row.clear()
                yield (*before, DELETE)
            return
        self.row.update(row)
        if before is None:
            yield (*row, INSERT)
        elif before != row or self.ttl is not None:
            yield (*before, UPDATE_BEFORE)
            yield (*row, UPDATE_AFTER)


class ToUpserts(SqlFunction, KeyedProcessFunction):
    """For a sink whose key is not known to be the query's.

    A key's new row may then arrive before its old row is taken back, by another way. So the state
    has all the rows that are not taken back yet, and the sink shows the newest of them.
    """

    def declare_state(self, states: States) -> None:
        self.rows = states.value("rows")

    def process_element(self, value: Any, ctx: Any) -> Iterator[Row]:
        row, rows = value[:-1], self.rows.value() or []
        if value[-1] & 1 == 0:
            rows.append(row)
            self.rows.update(rows)
            yield (*row, UPDATE_AFTER if len(rows) > 1 else INSERT)
            return
        key = frozen(row)
        index = next((i for i, each in enumerate(rows) if frozen(each) == key), -1)
        if index >= 0:
            rows.pop(index)
        if not rows:
            self.rows.clear()
            yield (*row, DELETE)
            return
        self.rows.update(rows)
        if index == len(rows):
            yield (*rows[-1], UPDATE_AFTER)
