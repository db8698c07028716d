"""Binds an INSERT: matches the query's columns to the table's, and converts them."""

from typing import NamedTuple

from headrace._sql import rules
from headrace._sql.binder.queries import QueryBinder, values_of
from headrace._sql.binder.scopes import Scope
from headrace._sql.errors import Place, SqlError, located, suggestion
from headrace._sql.expressions import Expr, Literal
from headrace._sql.external import required
from headrace._sql.functions.casts import cast, coerce
from headrace._sql.plan import Plan
from headrace._sql.syntax import tree
from headrace._sql.tables import Table
from headrace._sql.types import SqlType


class BoundInsert(NamedTuple):
    table: Table
    plan: Plan
    """It has the table's writable columns, in their order and with their types."""
    place: Place | None = None
    named_columns: tuple[int, ...] = ()
    """The columns that the statement gives values for."""


def bind_insert(
    binder: QueryBinder, insert: tree.Insert, table: Table | None = None
) -> BoundInsert:
    with located(insert.place):
        table = table or binder.table(insert.target)
        constants = {
            _writable(table, str(each.name)): binder.values_in(Scope()).bind(each.value)
            for each in insert.partition
        }
        targets = [_writable(table, name) for name in insert.columns]
        targets = targets or [each for each in table.writable if each not in constants]
        if len({*targets, *constants}) < len(targets) + len(constants):
            raise SqlError("The INSERT names a column twice.")
        plan = _bound_rows(binder, insert.query, table, targets)
        values = dict(zip(targets, _assigned(plan.columns, table, targets), strict=True))
        values |= {index: cast(each, table.fields[index].type) for index, each in constants.items()}
        exprs = [_checked(values.get(each), table, each) for each in table.writable]
        plan = rules.projected(plan, exprs, [table.names[each] for each in table.writable])
        return BoundInsert(table, plan, insert.place, tuple(sorted(values)))


def _writable(table: Table, name: str) -> int:
    names = {table.names[each]: each for each in table.writable}
    if name not in names:
        raise SqlError(f"{table.name} has no column '{name}' to write.{suggestion(name, names)}")
    return names[name]


def _bound_rows(binder: QueryBinder, query: tree.Query, table: Table, targets: list[int]) -> Plan:
    """Each row of a VALUES is converted by itself, so the rows need no common type."""
    if not (isinstance(query, tree.Select) and isinstance(query.source, tree.Values)):
        return binder.query(query)
    if query != tree.Select((tree.Item(tree.Star()),), query.source):
        return binder.query(query)
    values = binder.values_in(Scope())
    rows = [_assigned([values.bind(v) for v in row], table, targets) for row in query.source.rows]
    return values_of(rows, [table.fields[each].type.or_null for each in targets])


def _assigned(exprs: list[Expr], table: Table, targets: list[int]) -> list[Expr]:
    fields = [table.fields[each] for each in targets]
    if len(exprs) != len(fields):
        names = ", ".join(each.name for each in fields)
        raise SqlError(
            f"The query gives {len(exprs)} column(s), but {table.name} takes {len(fields)}: "
            f"{names}."
        )
    for position, (expr, field) in enumerate(zip(exprs, fields, strict=True), 1):
        if not _is_assignable(expr.type, field.type):
            raise SqlError(
                f"Column {position} of the query is {expr.type.or_null}, but '{field.name}' of "
                f"{table.name} is {field.type.or_null}. Columns match by position. Add a CAST."
            )
    return [coerce(expr, field.type) for expr, field in zip(exprs, fields, strict=True)]


def _is_assignable(source: SqlType, target: SqlType) -> bool:
    """The casts that an INSERT makes by itself. They lose only a value's last digits."""
    if source.name == "NULL" or (source.is_text and target.is_text):
        return True
    if source.parts or target.parts:
        is_alike = source.name == target.name and len(source.parts) == len(target.parts)
        return is_alike and all(map(_is_assignable, source.parts, target.parts))
    if source.is_number and target.is_number:
        return source.is_integer or not target.is_integer  # one that does not fit fails the job
    if source.is_timestamp:
        return target.is_time_point
    return source.name == target.name or (source.is_binary and target.is_binary)


def _checked(value: Expr | None, table: Table, column: int) -> Expr:
    type_ = table.fields[column].type
    if value is None and not type_.nullable:
        raise SqlError(f"The INSERT gives no value for {table.label(column)}, which is NOT NULL.")
    value = value or Literal(None, type_)
    return value if type_.nullable else required(value, table.label(column))
