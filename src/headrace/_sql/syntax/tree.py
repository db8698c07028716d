"""Statements as they were written, with no name resolved. The Table API builds these too."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from headrace._sql.errors import Place
from headrace._sql.expressions import Expr
from headrace._sql.types import SqlType

if TYPE_CHECKING:
    from headrace._sql.plan import Plan

Path = tuple[str, ...]


@dataclass(frozen=True)
class Node:
    place: Place | None = field(default=None, compare=False, kw_only=True, repr=False)


# Expressions


@dataclass(frozen=True)
class Name(Node):
    parts: Path


@dataclass(frozen=True)
class Star(Node):
    table: Path = ()


@dataclass(frozen=True)
class Value(Node):
    """A literal, or another expression that is bound already."""

    expr: Expr


@dataclass(frozen=True)
class Cast(Node):
    value: Expression
    type: SqlType
    is_safe: bool = False


@dataclass(frozen=True)
class Apply(Node):
    """A call of a function or an operator."""

    name: str
    args: tuple[Expression, ...] = ()
    distinct: bool = False
    condition: Expression | None = None
    """The `FILTER` of an aggregate."""
    over: Window | str | None = None
    ignores_nulls: bool = False
    function: Any = None
    """A Python function, which the Table API gives in place of a name."""


@dataclass(frozen=True)
class Subquery(Node):
    kind: str
    """`VALUE`, `EXISTS` or `IN`."""
    query: Query
    operands: tuple[Expression, ...] = ()


Expression = Name | Star | Value | Cast | Apply | Subquery


def children(node: Expression) -> list[Expression]:
    """The expressions directly inside, but not those of a subquery or a window."""
    if isinstance(node, Apply):
        return [*node.args, *([node.condition] if node.condition else [])]
    return [node.value] if isinstance(node, Cast) else list(getattr(node, "operands", ()))


def descendants(node: Expression) -> Iterator[Expression]:
    waiting = [node]
    while waiting:
        yield (each := waiting.pop())
        waiting += reversed(children(each))


@dataclass(frozen=True)
class Ordering:
    value: Expression
    descending: bool = False
    nulls_first: bool = True


@dataclass(frozen=True)
class Window:
    partition: tuple[Expression, ...] = ()
    order: tuple[Ordering, ...] = ()
    counts_rows: bool = False
    """`ROWS`, as opposed to `RANGE`."""
    preceding: Expression | None = None
    """None means unbounded."""
    following: Expression | None = None
    is_open_ended: bool = False
    """`UNBOUNDED FOLLOWING`."""


@dataclass(frozen=True)
class Item:
    value: Expression
    name: str | None = None


# What a FROM may name


@dataclass(frozen=True)
class TableName(Node):
    path: Path
    options: tuple[tuple[str, str], ...] = ()
    """From an `OPTIONS` hint."""
    as_of: Expression | None = None


@dataclass(frozen=True)
class Planned(Node):
    """A table of the Table API."""

    plan: Plan


@dataclass(frozen=True)
class Aliased(Node):
    source: Source
    name: str
    columns: tuple[str, ...] = ()


@dataclass(frozen=True)
class WindowTable(Node):
    """`TUMBLE`, `HOP`, `CUMULATE` or `SESSION`."""

    kind: str
    source: Source
    partition: tuple[Expression, ...]
    time: Expression
    intervals: tuple[Expression, ...]


@dataclass(frozen=True)
class Lateral(Node):
    """`UNNEST` or a table function, which gives rows for each row to its left."""

    call: Apply
    with_ordinality: bool = False


@dataclass(frozen=True)
class LateralQuery(Node):
    """A subquery that may use the columns to its left."""

    query: Query


@dataclass(frozen=True)
class Join(Node):
    kind: str
    """`INNER`, `LEFT`, `RIGHT` or `FULL`."""
    left: Source
    right: Source
    condition: Expression | None = None
    using: tuple[str, ...] = ()
    is_natural: bool = False


@dataclass(frozen=True)
class PatternStep:
    variable: str
    least: int = 1
    most: int | None = 1
    is_greedy: bool = True


@dataclass(frozen=True)
class Match(Node):
    source: Source
    partition: tuple[Expression, ...]
    order: tuple[Ordering, ...]
    measures: tuple[Item, ...]
    skip: tuple[str, str]
    """`PAST LAST ROW`, `NEXT ROW`, `FIRST` or `LAST`, and for the last two a variable."""
    pattern: tuple[PatternStep, ...]
    within: Expression | None
    conditions: tuple[Item, ...]


# Queries


@dataclass(frozen=True)
class Select(Node):
    items: tuple[Item, ...]
    source: Source | None = None
    where: Expression | None = None
    grouping_sets: tuple[tuple[Expression, ...], ...] | None = None
    """A plain `GROUP BY` has one."""
    having: Expression | None = None
    distinct: bool = False
    windows: tuple[tuple[str, Window], ...] = ()
    qualify: Expression | None = None


@dataclass(frozen=True)
class Values(Node):
    rows: tuple[tuple[Expression, ...], ...]


@dataclass(frozen=True)
class SetOperation(Node):
    kind: str
    """`UNION`, `INTERSECT` or `EXCEPT`."""
    left: Query
    right: Query
    keeps_repeats: bool


@dataclass(frozen=True)
class Sorted(Node):
    query: Query
    order: tuple[Ordering, ...]
    offset: int = 0
    limit: int | None = None


@dataclass(frozen=True)
class With(Node):
    tables: tuple[Aliased, ...]
    query: Query


Query = Select | Values | SetOperation | Sorted | With | Planned
Source = Query | TableName | Aliased | WindowTable | Lateral | LateralQuery | Join | Match


# Other statements


@dataclass(frozen=True)
class ColumnDefinition(Node):
    name: str
    type: SqlType | None = None
    computed: Expression | None = None
    metadata_key: str | None = None
    is_virtual: bool = False
    text: str = ""
    """The expression of a computed column, as `DESCRIBE` shows it."""
    comment: str | None = None


@dataclass(frozen=True)
class WatermarkDefinition(Node):
    column: str
    value: Expression
    text: str


@dataclass(frozen=True)
class TableDefinition(Node):
    columns: tuple[ColumnDefinition, ...] = ()
    watermark: WatermarkDefinition | None = None
    primary_key: tuple[str, ...] = ()
    partition_keys: tuple[str, ...] = ()
    options: tuple[tuple[str, str], ...] = field(default=(), repr=False)
    option_places: tuple[tuple[str, Place], ...] = field(default=(), compare=False, repr=False)


@dataclass(frozen=True)
class Create(Node):
    kind: str
    """`TABLE`, `VIEW`, `FUNCTION`, `DATABASE` or `CATALOG`."""
    path: Path
    is_temporary: bool = False
    if_absent: bool = False
    replaces: bool = False
    definition: TableDefinition = field(default_factory=TableDefinition)
    query: Source | None = None
    like: Path = ()
    like_options: tuple[tuple[str, str], ...] = ()
    """Pairs such as `EXCLUDING` and `OPTIONS`."""
    python_name: str = ""


@dataclass(frozen=True)
class Drop(Node):
    kind: str
    path: Path
    is_temporary: bool = False
    if_present: bool = False
    cascades: bool = False


@dataclass(frozen=True)
class SchemaChange:
    action: str
    """`ADD`, `MODIFY`, `RENAME`, `DROP`, `DROP WATERMARK` or `DROP PRIMARY KEY`."""
    element: TableDefinition = field(default_factory=TableDefinition)
    """It has the column, the key or the watermark that is added or modified."""
    after: str | None = None
    """The column that it is to follow. It is empty for `FIRST`."""
    name: str = ""
    new_name: str = ""


@dataclass(frozen=True)
class Alter(Node):
    kind: str
    path: Path
    if_present: bool = False
    changes: tuple[SchemaChange, ...] = ()
    query: Source | None = None
    new_path: Path = ()
    options: tuple[tuple[str, str], ...] = field(default=(), repr=False)
    reset: tuple[str, ...] = ()


@dataclass(frozen=True)
class Insert(Node):
    target: TableName
    query: Query
    columns: tuple[str, ...] = ()
    partition: tuple[Item, ...] = ()


@dataclass(frozen=True)
class StatementSet(Node):
    inserts: tuple[Insert, ...]


@dataclass(frozen=True)
class Explain(Node):
    statement: Query | Insert | StatementSet


@dataclass(frozen=True)
class Show(Node):
    subject: str
    """Such as `TABLES`, `CURRENT DATABASE` or `COLUMNS`, which is also what `DESCRIBE` shows."""
    path: Path = ()
    pattern: str | None = None
    is_negated: bool = False


@dataclass(frozen=True)
class Use(Node):
    is_catalog: bool
    path: Path


@dataclass(frozen=True)
class Setting(Node):
    """`SET` or `RESET`. Without a key, `SET` lists the settings, and `RESET` drops all."""

    key: str | None
    value: str | None = field(repr=False)
    is_reset: bool = False


@dataclass(frozen=True)
class AddJar(Node):
    pass


Statement = (
    Query | Create | Drop | Alter | Insert | StatementSet | Explain | Show | Use | Setting | AddJar
)
