"""Says what a step of a plan means, in a form that does not depend on names.

A stateful operator's uid is made from the signature of its step, which covers every step before it.
So an edited query finds its state only if that state still means the same. Signatures therefore
reach checkpoints, and `tests/sql/test_recovery.py` pins some of them.
"""

import re
from dataclasses import fields, is_dataclass
from datetime import tzinfo
from enum import Enum
from hashlib import sha256
from typing import Any

from headrace._sql.expressions import Call, columns_in, renumbered
from headrace._sql.functions.aggregates import AggregateCall
from headrace._sql.plan import Field, Plan, Scan, Values
from headrace._sql.tables import Table
from headrace._sql.types import SqlType

_NO_MEANING = {"place", "labels"}


class Signatures:
    """With `is_exact`, functions and streams that merely look alike get different signatures."""

    def __init__(self, is_exact: bool) -> None:
        self._is_exact = is_exact
        self._known: dict[Plan, str] = {}

    def of(self, plan: Plan) -> str:
        if plan not in self._known:
            text = f"{type(plan).__name__}{self._spelled(self._parts(plan))}"
            self._known[plan] = sha256(text.encode(errors="replace")).hexdigest()[:16]
        return self._known[plan]

    def _parts(self, plan: Plan) -> list[Any]:
        if isinstance(plan, Values):
            return [plan.schema, id(plan.rows) if self._is_exact else repr(plan.rows)]
        if not isinstance(plan, Scan):
            return [
                getattr(plan, each.name) for each in fields(plan) if each.name not in _NO_MEANING
            ]
        # A source checks for itself that it still reads the same input.
        table = plan.table
        columns = [(table.names[i], table.fields[i], table.exprs[i]) for i in plan.selected]
        if self._is_exact:
            return [
                columns,
                table.name,
                id(table.new_connector),
                repr(table.definition),
                table.definition.options,
            ]
        meanings = [(table.fields[i], _origin(table, i)) for i in plan.selected]
        return [table.name, meanings, table.definition.primary_key]

    def _spelled(self, value: Any) -> str:
        if isinstance(value, Plan):
            return self.of(value)
        if isinstance(value, Call):
            value = (
                value.name,
                value.args,
                value.type,
                value.constants,
                self._is_exact and value.code,
            )
        elif isinstance(value, AggregateCall):
            helper = self._is_exact and value.fold
            value = (
                value.name,
                value.inputs,
                value.distinct,
                value.skips_nulls,
                value.constants,
                helper,
            )
        elif isinstance(value, Field):
            value = value.type, value.role
        elif is_dataclass(value) and not isinstance(value, SqlType | type) and _is_ours(value):
            value = [getattr(value, each.name) for each in fields(value)]
        if isinstance(value, (tuple, list)):
            return f"({','.join([self._spelled(each) for each in value])})"
        if isinstance(value, frozenset):
            return repr(sorted(map(repr, value)))
        if isinstance(value, re.Pattern):
            return repr(value.pattern)
        if isinstance(value, SqlType | Enum | tzinfo):
            return str(value)
        if value is None or isinstance(value, (str, bytes, int, float)):
            return repr(value)
        return str(id(value)) if self._is_exact else "function"


def _origin(table: Table, column: int) -> Any:
    """Where a column's values come from. Only in CSV does its position count."""
    if table.columns[column].computed:
        used = sorted(columns_in([table.exprs[column]]), key=table.names.__getitem__)
        expr = renumbered(table.exprs[column], {old: new for new, old in enumerate(used)})
        return expr, [_origin(table, each) for each in used]
    if column in table.metadata:
        return "metadata", table.metadata[column]
    is_csv = any("format" in key and value == "csv" for key, value in table.definition.options)
    return table.physical.index(column) if is_csv else table.names[column]


def _is_ours(value: object) -> bool:
    return type(value).__module__.startswith("headrace._sql.")
