"""A table of the Table API. Each method builds the tree of the SQL that means the same."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import count
from typing import Any

from headrace._engine.core.arguments import describe, require_int
from headrace._sql import rules
from headrace._sql.binder.definitions import bind_table
from headrace._sql.binder.inserts import bind_insert
from headrace._sql.binder.scopes import Scope
from headrace._sql.binder.values import ValueBinder
from headrace._sql.catalog import View
from headrace._sql.errors import SqlError, suggestion, unsupported
from headrace._sql.functions.casts import field_of
from headrace._sql.plan import Lateral, Plan
from headrace._sql.session import Session
from headrace._sql.syntax import tree
from headrace.table import _pandas
from headrace.table._columns import items_of, spread
from headrace.table.catalog import ResolvedSchema
from headrace.table.explain_detail import ExplainDetail
from headrace.table.expression import Expression
from headrace.table.statement_set import TablePipeline
from headrace.table.table_descriptor import TableDescriptor
from headrace.table.table_result import TableResult
from headrace.table.table_schema import TableSchema
from headrace.table.udf import UserDefinedFunctionWrapper
from headrace.table.window import GroupWindow, OverWindow

__all__ = ["GroupWindowedTable", "GroupedTable", "OverWindowedTable", "Table", "WindowGroupedTable"]

_Call = Expression | UserDefinedFunctionWrapper
_NUMBERS = count()
_ALL = (tree.Item(tree.Star()),)


def path_of(text: str) -> tree.Path:
    if "`" not in text:
        return tuple(text.split("."))
    from headrace._sql.syntax.statements import parse_path

    return parse_path(text)


def _checked(given: object) -> Expression:
    if isinstance(given, UserDefinedFunctionWrapper):
        return given._on_whole_rows()
    if not isinstance(given, Expression):
        raise TypeError(
            f"expected an expression such as col('a') or call_sql('a + 1'), not {describe(given)}"
        )
    return given


def _columns(names: Iterable[str]) -> list[tree.Item]:
    return [tree.Item(tree.Name((name,))) for name in names]


class Table:
    """Stands for a query that has not run yet. Each method returns a new table.

    `table.a` is its column `a`, and `str(table)` is a name by which SQL can refer to it.

    Examples:
        >>> orders = t_env.from_elements([("tea", 2), ("jam", 5), ("tea", 1)], ["item", "n"])
        >>> totals = orders.group_by(orders.item).select(orders.item, orders.n.sum)
        >>> sorted(tuple(row) for row in totals.execute().collect())
        [('jam', 5), ('tea', 3)]
    """

    def __init__(self, session: Session, plan: Plan, sort: tree.Sorted | None = None) -> None:
        self._session, self._plan, self._sort = session, plan, sort
        self._view_name = ""
        self._definition: tree.TableDefinition | None = None

    def __getattr__(self, name: str) -> Expression:
        if name.startswith("_") and not name[1:].lstrip("c").isdigit():
            raise AttributeError(name)
        if name not in self._plan.names:
            hint = suggestion(name, [*self._plan.names, *dir(Table)])
            raise AttributeError(f"The table has no column '{name}'.{hint}")
        return Expression(tree.Name((name,)))

    def __str__(self) -> str:
        if not self._view_name:
            self._view_name, catalog = f"UnnamedTable${next(_NUMBERS)}", self._session.catalog
            catalog.add((self._view_name,), View(self._source, catalog.current), is_temporary=True)
        return self._view_name

    @property
    def _source(self) -> tree.Planned:
        return tree.Planned(self._plan)

    def _then(self, query: tree.Source) -> Table:
        return Table(self._session, self._session.bind(query))

    def _spread(self, fields: Iterable[_Call]) -> list[Expression]:
        return list(spread(map(_checked, fields), self._plan))

    def _items(self, fields: Iterable[Expression], first: int = 0) -> list[tree.Item]:
        binder = ValueBinder(self._session.catalog.functions, Scope())
        return items_of(self._spread(fields), binder, first)

    def _grouped(self, fields: Iterable[Expression]) -> tuple[Table, list[tree.Expression]]:
        """The keys, and the table with a column for each key that has an alias."""
        keys = self._spread(fields)
        named = [each for each in keys if each._names]
        nodes = [tree.Name(each._names[:1]) if each._names else each._node for each in keys]
        return self.add_or_replace_columns(*named) if named else self, nodes

    def _selecting(self, items: Iterable[tree.Item], **clauses: Any) -> Table:
        return self._then(tree.Select(tuple(items), self._source, **clauses))

    # Columns

    def select(self, *fields: Expression) -> Table:
        """Compute these columns from each row.

        A computed column that has no alias is named by its position, as in `_c1`. An aggregate
        is named as `EXPR$0`.
        """
        return self._selecting(self._items(fields))

    def alias(self, field: str, *fields: str) -> Table:
        """Rename the first columns, and keep the names of the others."""
        names = field, *fields
        if len(names) > self._plan.width:
            raise SqlError(f"alias() got {len(names)} names for {self._plan.width} column(s).")
        return Table(
            self._session, rules.renamed(self._plan, (*names, *self._plan.names[len(names) :]))
        )

    def add_columns(self, *fields: Expression) -> Table:
        """Append columns. It is an error if the table has one of their names already."""
        added = self._items(fields, self._plan.width)
        if taken := [each.name for each in added if each.name in self._plan.names]:
            raise SqlError(
                f"The table has a column '{taken[0]}' already. Use add_or_replace_columns()."
            )
        return self._selecting((*_ALL, *added))

    def add_or_replace_columns(self, *fields: Expression) -> Table:
        """Replace the columns that have these expressions' names, and append the others."""
        items: dict[str | None, tree.Item] = dict(
            zip(self._plan.names, _columns(self._plan.names), strict=True)
        )
        return self._selecting(
            (items | {each.name: each for each in self._items(fields, len(items))}).values()
        )

    def rename_columns(self, *fields: Expression) -> Table:
        """Rename columns. Each argument has the form `col("old").alias("new")`."""
        self.select(*fields)
        names = {str(each): each._names[0] for each in fields if each._names}
        return self.alias(*(names.get(each, each) for each in self._plan.names))

    def drop_columns(self, *fields: Expression) -> Table:
        """Keep every column except these."""
        dropped = self.select(*fields)._plan.names
        return self._selecting(_columns(each for each in self._plan.names if each not in dropped))

    # Rows

    def filter(self, predicate: Expression) -> Table:
        """Keep the rows for which the condition is TRUE."""
        return self._selecting(_ALL, where=_checked(predicate)._node)

    where = filter

    def distinct(self) -> Table:
        """Keep only one of each set of equal rows."""
        return self._selecting(_ALL, distinct=True)

    def order_by(self, *fields: Expression) -> Table:
        """Sort the rows. Use `col("a").desc` to put the largest first.

        Unlike in SQL, NULL counts as the largest value.
        """
        order = (tree.Ordering(f._node, f._descending, f._descending) for f in self._spread(fields))
        return self._sorted(tree.Sorted(self._source, tuple(order)))

    def _sorted(self, sort: tree.Sorted) -> Table:
        return Table(self._session, self._session.bind(sort), sort if sort.limit is None else None)

    def offset(self, offset: int) -> Table:
        """Skip this many rows, usually after an `order_by`."""
        sort = self._sort or tree.Sorted(self._source, ())
        return self._sorted(replace(sort, offset=sort.offset + require_int("offset", offset, 0)))

    def fetch(self, fetch: int) -> Table:
        """Keep at most this many rows, usually after an `order_by`."""
        return self._sorted(
            replace(
                self._sort or tree.Sorted(self._source, ()), limit=require_int("fetch", fetch, 0)
            )
        )

    def limit(self, fetch: int, offset: int = 0) -> Table:
        """Skip `offset` rows, and then keep at most `fetch` rows."""
        return self.offset(offset).fetch(fetch)

    # Groups and windows

    def group_by(self, *fields: Expression) -> GroupedTable:
        """Group the rows that are equal in these columns. Follow it with `select`."""
        return GroupedTable(*self._grouped(fields))

    def window(self, window: GroupWindow) -> GroupWindowedTable:
        """Put the rows into windows of time. Follow it with a `group_by` that names the window."""
        return GroupWindowedTable(self, window)

    def over_window(self, *over_windows: OverWindow) -> OverWindowedTable:
        """Define windows that the next `select` can use with `Expression.over`."""
        return OverWindowedTable(self, over_windows)

    def aggregate(self, func: _Call) -> Table:
        """Apply an aggregate function to all rows. The fields of its result become columns."""
        return self.group_by().aggregate(func)

    def flat_aggregate(self, func: _Call) -> Table:
        """Apply a table aggregate function to all rows, and give the rows that it yields."""
        return self.group_by().flat_aggregate(func)

    # Functions of whole rows

    def map(self, func: _Call) -> Table:
        """Replace each row with a function's result. The fields of a row result become columns."""
        call = _checked(func)
        return self._selecting([tree.Item(call._node, "f0")])._flattened(call._names)

    def _flattened(self, names: Sequence[str], is_array: bool = False) -> Table:
        """The table with its last column spread out."""
        plan = self._plan
        *kept, last = plan.columns
        with self._session.planning():
            if is_array:
                plan = Lateral(plan, last)
                exprs, own = plan.columns[len(kept) + 1 :], last.type.parts[0].names
            else:
                own = last.type.names or ("f0",)
                exprs = [field_of(last, index) for index in range(len(last.type.names))] or [last]
            if len(names) not in (0, len(own)):
                raise SqlError(
                    f"The function gives {len(own)} column(s), but has {len(names)} alias(es)."
                )
            return Table(
                self._session,
                rules.projected(plan, [*kept, *exprs], [*plan.names[: len(kept)], *(names or own)]),
            )

    def flat_map(self, func: _Call) -> Table:
        """Replace each row with the rows that a table function yields for it."""
        call = _checked(func)
        return self._then(
            tree.Select((tree.Item(tree.Star(("$rows",))),), self._lateral("INNER", call, None))
        )

    def _lateral(self, kind: str, call: Expression, condition: Expression | None) -> tree.Join:
        rows = tree.Aliased(tree.Lateral(call._call("A lateral join")), "$rows", call._names)
        return tree.Join(kind, self._source, rows, None if condition is None else condition._node)

    def join_lateral(
        self, table_function_call: _Call, join_predicate: Expression | None = None
    ) -> Table:
        """Join each row with the rows that a table function yields for it.

        A row for which it yields nothing is dropped.
        """
        return self._then(self._lateral("INNER", _checked(table_function_call), join_predicate))

    def left_outer_join_lateral(
        self, table_function_call: _Call, join_predicate: Expression | None = None
    ) -> Table:
        """Join as `join_lateral` does, but keep a row that has no match, padded with NULLs."""
        return self._then(self._lateral("LEFT", _checked(table_function_call), join_predicate))

    # Two tables

    def _other(self, right: Table) -> tree.Planned:
        if not isinstance(right, Table) or right._session is not self._session:
            raise SqlError("Both sides must be tables of one table environment.")
        return right._source

    def _join(self, kind: str, right: Table, condition: Expression | None) -> Table:
        other = self._other(right)
        if shared := sorted(set(self._plan.names) & set(other.plan.names)):
            raise SqlError(f"Both tables have a column '{shared[0]}'. Rename one before the join.")
        return self._then(
            tree.Join(
                kind, self._source, other, None if condition is None else _checked(condition)._node
            )
        )

    def join(self, right: Table, join_predicate: Expression | None = None) -> Table:
        """Pair the rows of two tables for which the condition holds.

        The condition may also come in a `where` after the join. The tables must have no column name
        in common.
        """
        return self._join("INNER", right, join_predicate)

    def left_outer_join(self, right: Table, join_predicate: Expression | None = None) -> Table:
        """Join as `join` does, and also keep this table's unmatched rows, padded with NULLs."""
        return self._join("LEFT", right, join_predicate)

    def right_outer_join(self, right: Table, join_predicate: Expression) -> Table:
        """Join as `join` does, and also keep the unmatched rows of `right`, padded with NULLs."""
        return self._join("RIGHT", right, join_predicate)

    def full_outer_join(self, right: Table, join_predicate: Expression) -> Table:
        """Join as `join` does, and also keep both tables' unmatched rows, padded with NULLs."""
        return self._join("FULL", right, join_predicate)

    def _combined(self, kind: str, right: Table, keeps_repeats: bool) -> Table:
        return self._then(tree.SetOperation(kind, self._source, self._other(right), keeps_repeats))

    def union(self, right: Table) -> Table:
        """Give the rows that are in either table, each only once."""
        return self._combined("UNION", right, False)

    def union_all(self, right: Table) -> Table:
        """Give the rows of both tables, including repeats."""
        return self._combined("UNION", right, True)

    def intersect(self, right: Table) -> Table:
        """Give the rows that are in both tables, each only once."""
        return self._combined("INTERSECT", right, False)

    def intersect_all(self, right: Table) -> Table:
        """Give each row as often as it occurs in the table that has fewer of it."""
        return self._combined("INTERSECT", right, True)

    def minus(self, right: Table) -> Table:
        """Give the rows that are not in `right`, each only once."""
        return self._combined("EXCEPT", right, False)

    def minus_all(self, right: Table) -> Table:
        """Give this table's rows, less one copy for each equal row in `right`."""
        return self._combined("EXCEPT", right, True)

    # Results

    def get_resolved_schema(self) -> ResolvedSchema:
        """Return the names and the types of the table's columns."""
        return ResolvedSchema(self._plan.fields, self._definition)

    def get_schema(self) -> TableSchema:
        """Return the table's columns in the older form of `TableSchema`."""
        schema = self.get_resolved_schema()
        return TableSchema(schema.get_column_names(), schema.get_column_data_types())

    def print_schema(self) -> None:
        """Print the name and the SQL type of each column."""
        print(self.get_resolved_schema())

    def explain(self, *extra_details: ExplainDetail) -> str:
        """Return the steps of the query's plan as text, without running it."""
        return self._session.explain(self._plan)

    def print_explain(self, *extra_details: ExplainDetail) -> None:
        """Print the steps of the query's plan, without running it."""
        print(self.explain())

    def execute(self) -> TableResult:
        """Start the query as a job. Read its rows with the result's `collect` or `print`."""
        return TableResult(self._session, self._session.run(self._plan))

    def to_pandas(self) -> Any:
        """Run the query to its end, and return its final rows as a data frame."""
        with self.execute().collect() as changes:
            return _pandas.frame_of(changes, self._plan.fields)

    def insert_into(
        self, table_path_or_descriptor: str | TableDescriptor, overwrite: bool = False
    ) -> TablePipeline:
        """Return an INSERT of these rows into a table, without running it.

        `overwrite=True` is not supported.
        """
        if overwrite:
            raise unsupported("overwrite=True", advice="Published files are never removed.")
        target, path, table = table_path_or_descriptor, ("anonymous",), None
        with self._session.planning() as binder:
            if isinstance(target, TableDescriptor):
                own = target._definition
                columns = own.columns or tuple(
                    map(tree.ColumnDefinition, self._plan.names, self._plan.types)
                )
                table = bind_table(path[0], replace(own, columns=columns), binder.catalog.functions)
            name = tree.TableName(path_of(target) if isinstance(target, str) else path)
            return TablePipeline(
                self._session, [bind_insert(binder, tree.Insert(name, self._source), table)]
            )

    def execute_insert(
        self, table_path_or_descriptor: str | TableDescriptor, overwrite: bool = False
    ) -> TableResult:
        """Start a job that writes the rows to a table. Call `wait()` on the result."""
        return self.insert_into(table_path_or_descriptor, overwrite).execute()


class GroupedTable:
    """Holds the groups that `Table.group_by` made, until they are aggregated."""

    def __init__(self, table: Table, keys: Sequence[tree.Expression]) -> None:
        self._table, self._keys = table, tuple(keys)

    def select(self, *fields: Expression) -> Table:
        """Give a row for each group. Each column must be made of keys and aggregates."""
        return self._table._selecting(self._table._items(fields), grouping_sets=(self._keys,))

    def _with_result(self, func: _Call, is_array: bool) -> Table:
        call = _checked(func)
        keys = [Expression(each) for each in self._keys if isinstance(each, tree.Name)]
        return self.select(*keys, call.alias("$result"))._flattened(call._names, is_array)

    def aggregate(self, func: _Call) -> Table:
        """Give a row for each group, with its keys and the fields of the function's result."""
        return self._with_result(func, False)

    def flat_aggregate(self, func: _Call) -> Table:
        """Give each row that a table aggregate function yields for a group, after its keys."""
        return self._with_result(func, True)


class WindowGroupedTable(GroupedTable):
    """Holds groups within windows. Its `select` may use a window's `start`, `end` and `rowtime`."""


class GroupWindowedTable:
    """Holds a table whose rows `Table.window` has put into windows, until they are grouped."""

    def __init__(self, table: Table, window: GroupWindow) -> None:
        self._table, self._window = table, window

    def group_by(self, *fields: Expression) -> WindowGroupedTable:
        """Group the rows by the window's alias, which is required, and by any other columns."""
        key, name = self._window._as_key(), tree.Name((self._window._name,))
        table, keys = self._table._grouped(fields)
        if name not in keys:
            raise SqlError(f"group_by() must name the window '{self._window._name}'.")
        return WindowGroupedTable(table, [key if each == name else each for each in keys])


class OverWindowedTable:
    """Holds a table together with the windows that `Table.over_window` defined."""

    def __init__(self, table: Table, windows: Sequence[OverWindow]) -> None:
        self._table, self._windows = table, tuple((each._name, each._window) for each in windows)

    def select(self, *fields: Expression) -> Table:
        """Compute columns for each row, which may be aggregates `over` one of the windows."""
        return self._table._selecting(self._table._items(fields), windows=self._windows)
