"""The logical plan. Its steps never change, so that queries can share them.

Build steps with the functions in `rules`, which push filters down and merge projections as they go.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from datetime import tzinfo
from enum import Enum
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple

from headrace._sql.errors import Place, SqlError
from headrace._sql.expressions import TRUE, Call, Column, Expr
from headrace._sql.functions.aggregates import AggregateCall
from headrace._sql.limits import MAX_PLAN_STEPS
from headrace._sql.syntax.tree import PatternStep
from headrace._sql.types import BIGINT, TIMESTAMP, TIMESTAMP_LTZ, SqlType

if TYPE_CHECKING:
    from headrace._sql.join_conditions import JoinParts
    from headrace._sql.tables import Table


class Role(Enum):
    """What a column says about time."""

    ROWTIME = "ROWTIME"
    PROCTIME = "PROCTIME"
    WINDOW_START = "WINDOW_START"
    WINDOW_END = "WINDOW_END"
    WINDOW_TIME = "WINDOW_TIME"
    """A window's last millisecond. Unlike other event times, it is not late at its end."""


EVENT_TIMES = Role.ROWTIME, Role.WINDOW_TIME
WINDOW_ROLES = Role.WINDOW_START, Role.WINDOW_END, Role.WINDOW_TIME
NOW = -1
"""In place of a column of processing time whose value nothing reads."""
_NULL_ONLY_IF_EMPTY = "SUM", "AVG", "MIN", "MAX", "FIRST_VALUE", "LAST_VALUE"


@dataclass(frozen=True)
class Field:
    name: str
    type: SqlType
    role: Role | None = None
    zone: tzinfo | None = None
    """For the bound of a window over instants, the zone whose clocks it is read from."""

    def keeping(self, roles: Sequence[Role]) -> Field:
        return self if self.role in roles else Field(self.name, self.type)

    @property
    def or_null(self) -> Field:
        return replace(self, type=self.type.or_null)


class SortKey(NamedTuple):
    column: int
    descending: bool
    nulls_first: bool


@dataclass(frozen=True)
class Window:
    """Lengths are in microseconds."""

    kind: str
    time: int | None
    """The column, or None for processing time."""
    size: int
    """For a session, the gap."""
    step: int
    offset: int = 0
    zone: tzinfo | None = None
    partition: tuple[int, ...] = ()

    @property
    def fields(self) -> tuple[Field, ...]:
        time = TIMESTAMP_LTZ if self.zone else TIMESTAMP
        return (
            Field("window_start", TIMESTAMP.not_null, Role.WINDOW_START, self.zone),
            Field("window_end", TIMESTAMP.not_null, Role.WINDOW_END, self.zone),
            Field("window_time", time.not_null, Role.WINDOW_TIME),
        )


@dataclass(frozen=True, eq=False)
class Plan:
    place: Place | None = field(default=None, kw_only=True, repr=False)

    def __post_init__(self) -> None:
        if self.size > MAX_PLAN_STEPS:
            raise SqlError(f"A query may have at most {MAX_PLAN_STEPS} steps, with its views.")

    @cached_property
    def size(self) -> int:
        return 1 + sum(each.size for each in self.inputs)

    @property
    def inputs(self) -> tuple[Plan, ...]:
        return ()

    @cached_property
    def fields(self) -> tuple[Field, ...]:
        return self._fields()

    def _fields(self) -> tuple[Field, ...]:
        raise NotImplementedError

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(each.name for each in self.fields)

    @property
    def types(self) -> tuple[SqlType, ...]:
        return tuple(each.type for each in self.fields)

    @property
    def width(self) -> int:
        return len(self.fields)

    @property
    def columns(self) -> list[Expr]:
        return [Column(index, each.type) for index, each in enumerate(self.fields)]

    def window_end_among(self, columns: Sequence[int]) -> int | None:
        """If these columns have both bounds of a window, the one that is its end."""
        roles = {self.fields[each].role: each for each in columns}
        return roles.get(Role.WINDOW_END) if Role.WINDOW_START in roles else None


@dataclass(frozen=True, eq=False)
class Scan(Plan):
    table: Table
    selected: tuple[int, ...]

    def _fields(self) -> tuple[Field, ...]:
        return tuple(self.table.fields[each] for each in self.selected)


@dataclass(frozen=True, eq=False)
class Values(Plan):
    schema: tuple[Field, ...]
    rows: Sequence[tuple[Any, ...]]

    def _fields(self) -> tuple[Field, ...]:
        return self.schema


@dataclass(frozen=True, eq=False)
class Union(Plan):
    """Keeps repeats. Its inputs have the same types, but for whether they may be NULL."""

    parts: tuple[Plan, ...]

    @property
    def inputs(self) -> tuple[Plan, ...]:
        return self.parts

    def _fields(self) -> tuple[Field, ...]:
        return tuple(map(_merged, zip(*(each.fields for each in self.parts), strict=True)))


def _merged(fields: Sequence[Field]) -> Field:
    first = fields[0].or_null if any(each.type.nullable for each in fields) else fields[0]
    return first if len({(each.role, each.zone) for each in fields}) == 1 else first.keeping(())


@dataclass(frozen=True, eq=False)
class Step(Plan):
    """A step with one input."""

    input: Plan

    @property
    def inputs(self) -> tuple[Plan, ...]:
        return (self.input,)

    def _fields(self) -> tuple[Field, ...]:
        return self.input.fields

    def field_for(self, name: str, expr: Expr) -> Field:
        """A column that is only passed on keeps its role."""
        if isinstance(expr, Column):
            source = self.input.fields[expr.index]
            if source.type.or_null == expr.type.or_null:
                return replace(source, name=name, type=expr.type)
        is_proctime = isinstance(expr, Call) and expr.name == "PROCTIME"
        return Field(name, expr.type, Role.PROCTIME if is_proctime else None)


@dataclass(frozen=True, eq=False)
class Calc(Step):
    """A filter, and then a projection."""

    exprs: tuple[Expr, ...]
    labels: tuple[str, ...]
    condition: Expr = TRUE

    def _fields(self) -> tuple[Field, ...]:
        return tuple(map(self.field_for, self.labels, self.exprs))


@dataclass(frozen=True, eq=False)
class Expand(Step):
    """Gives a row for each of several projections, as grouping sets need."""

    projections: tuple[tuple[Expr, ...], ...]
    labels: tuple[str, ...]

    def _fields(self) -> tuple[Field, ...]:
        rows = (map(self.field_for, self.labels, each) for each in self.projections)
        return tuple(map(_merged, zip(*rows, strict=True)))


@dataclass(frozen=True, eq=False)
class Lateral(Step):
    """Joins each row with the rows of an array that is worked out from it."""

    rows: Expr
    keeps_unmatched: bool = False

    def _fields(self) -> tuple[Field, ...]:
        row = self.rows.type.parts[0]
        added = map(Field, row.names, row.parts)
        return (*self.input.fields, *(f.or_null if self.keeps_unmatched else f for f in added))


@dataclass(frozen=True, eq=False)
class AssignWindows(Step):
    window: Window

    def _fields(self) -> tuple[Field, ...]:
        keeps_times = self.window.kind != "SESSION" and self.window.time is not None
        kept = (Role.ROWTIME, Role.PROCTIME) if keeps_times else ()
        return (*(each.keeping(kept) for each in self.input.fields), *self.window.fields)


def _result_field(name: str, call: AggregateCall, is_never_empty: bool) -> Field:
    has_nulls = call.condition != TRUE or any(each.type.nullable for each in call.args)
    is_present = is_never_empty and not has_nulls and call.name in _NULL_ONLY_IF_EMPTY
    return Field(name, call.type.not_null if is_present else call.type)


@dataclass(frozen=True, eq=False)
class Aggregate(Step):
    """Gives the keys, then the three columns of its window if any, and then the results."""

    keys: tuple[int, ...]
    calls: tuple[AggregateCall, ...]
    window: Window | None = None

    def _fields(self) -> tuple[Field, ...]:
        kept = () if self.input.window_end_among(self.keys) is None else WINDOW_ROLES
        is_grouped = bool(self.keys or self.window)
        return (
            *(self.input.fields[each].keeping(kept) for each in self.keys),
            *(self.window.fields if self.window else ()),
            *(_result_field(f"${i}", call, is_grouped) for i, call in enumerate(self.calls)),
        )


@dataclass(frozen=True)
class Frame:
    """How far an OVER window reaches from its row. None is unbounded."""

    counts_rows: bool = False
    preceding: int | float | None = None
    following: int | float | None = 0


@dataclass(frozen=True, eq=False)
class Over(Step):
    partition: tuple[int, ...]
    order: tuple[SortKey, ...]
    frame: Frame
    calls: tuple[AggregateCall, ...]

    def _fields(self) -> tuple[Field, ...]:
        has_own_row = min(self.frame.preceding or 0, self.frame.following or 0) >= 0
        results = (_result_field(f"${i}", call, has_own_row) for i, call in enumerate(self.calls))
        return (*self.input.fields, *results)


@dataclass(frozen=True, eq=False)
class Rank(Step):
    """Keeps the rows of each partition whose rank is above `offset` and at most `limit`."""

    partition: tuple[int, ...]
    order: tuple[SortKey, ...]
    limit: int
    offset: int = 0
    is_numbered: bool = False
    """Whether the rank is added as a column."""

    @property
    def time_role(self) -> Role | None:
        """For a deduplication, the kind of time by which it keeps the first or the last row."""
        if len(self.order) != 1 or (self.offset, self.limit) != (0, 1):
            return None
        role = self.input.fields[self.order[0].column].role
        return role if role in (*EVENT_TIMES, Role.PROCTIME) else None

    def _fields(self) -> tuple[Field, ...]:
        kept: Sequence[Role] = list(Role) if self.time_role else ()
        if self.input.window_end_among(self.partition) is not None:
            kept = WINDOW_ROLES
        number = [Field("$0", BIGINT.not_null)] * self.is_numbered
        return (*(each.keeping(kept) for each in self.input.fields), *number)


@dataclass(frozen=True, eq=False)
class Sort(Step):
    order: tuple[SortKey, ...]
    offset: int = 0
    limit: int | None = None

    def _fields(self) -> tuple[Field, ...]:
        keeps_time = self.limit is None or not self.order
        return tuple(each if keeps_time else each.keeping(()) for each in self.input.fields)


class Term(NamedTuple):
    """A value that depends on the rows which a pattern has matched so far."""

    variable: str | None
    """None stands for the rows of all variables."""
    value: Expr | AggregateCall
    position: int = -1
    """Which row an expression reads, as Python counts."""


@dataclass(frozen=True, eq=False)
class Match(Step):
    """In `conditions` and `measures`, each column stands for one of the `terms`."""

    partition: tuple[int, ...]
    order: tuple[SortKey, ...]
    pattern: tuple[PatternStep, ...]
    within: int | None
    skip: tuple[str, str]
    terms: tuple[Term, ...]
    conditions: tuple[tuple[str, Expr], ...]
    measures: tuple[Expr, ...]
    measured: tuple[Field, ...]

    def _fields(self) -> tuple[Field, ...]:
        return (*(self.input.fields[each].keeping(()) for each in self.partition), *self.measured)


@dataclass(frozen=True, eq=False)
class Join(Plan):
    kind: str
    """`INNER`, `LEFT`, `RIGHT` or `FULL`, or `SEMI` or `ANTI`, which give only the left columns."""
    left: Plan
    right: Plan
    condition: Expr = TRUE
    as_of: int | None = None
    """For a temporal or a look-up join, the left column that has the time, or `NOW`."""

    @property
    def is_lookup(self) -> bool:
        if self.as_of is None:
            return False
        return self.as_of == NOW or self.left.fields[self.as_of].role is Role.PROCTIME

    @property
    def inputs(self) -> tuple[Plan, ...]:
        return self.left, self.right

    @cached_property
    def parts(self) -> JoinParts:
        from headrace._sql.join_conditions import split_condition

        return split_condition(self)

    def _fields(self) -> tuple[Field, ...]:
        kept: Sequence[Role] = ()
        if self.parts.window_ends:
            kept = WINDOW_ROLES
        elif self.parts.interval or self.as_of is not None:
            kept = (*EVENT_TIMES, Role.PROCTIME)
        left = [each.keeping(kept) for each in self.left.fields]
        right = [each.keeping(kept if self.as_of is None else ()) for each in self.right.fields]
        if self.kind in ("RIGHT", "FULL"):
            left = [each.or_null.keeping(()) for each in left]
        if self.kind in ("LEFT", "FULL"):
            right = [each.or_null.keeping(()) for each in right]
        return (*left,) if self.kind in ("SEMI", "ANTI") else (*left, *right)
