"""Windows for `Table.window` and `Table.over_window`."""

from __future__ import annotations

from dataclasses import dataclass, replace

from headrace._sql.errors import SqlError, unsupported
from headrace._sql.syntax import tree
from headrace.table.expression import Expression

__all__ = ["GroupWindow", "Over", "OverWindow", "Session", "Slide", "Tumble"]


@dataclass(frozen=True)
class GroupWindow:
    """Describes the windows of `Table.window`. Start with `Tumble`, `Slide` or `Session`.

    It needs `on` and `alias`, and a sliding window also needs `every`.
    """

    _kind: str
    _lengths: tuple[tree.Expression, ...]
    _time: tree.Expression | None = None
    _name: str = ""

    def every(self, slide: Expression) -> GroupWindow:
        """Set the interval between the start of one sliding window and the start of the next."""
        return replace(self, _lengths=(slide._node, *self._lengths))

    def on(self, time_field: Expression) -> GroupWindow:
        """Name the time column by which rows are put into windows."""
        return replace(self, _time=time_field._node)

    def alias(self, alias: str) -> GroupWindow:
        """Set the name by which `group_by` and `select` refer to the window."""
        return replace(self, _name=alias)

    def _as_key(self) -> tree.Apply:
        if self._time is None or not self._name:
            raise SqlError("A window needs on() and alias().")
        if any(
            isinstance(each, tree.Value) and each.expr.type.is_integer for each in self._lengths
        ):
            raise unsupported("a group window of a number of rows", advice="Use Table.over_window.")
        return tree.Apply(self._kind, (self._time, *self._lengths))


class Tumble:
    """Describes tumbling windows, which have one size and do not overlap."""

    @staticmethod
    def over(size: Expression) -> GroupWindow:
        """Start a description of tumbling windows of this size, such as `lit(5).minutes`."""
        return GroupWindow("TUMBLE", (size._node,))


class Slide:
    """Describes sliding windows, which have one size and may overlap."""

    @staticmethod
    def over(size: Expression) -> GroupWindow:
        """Start a description of sliding windows of this size. Follow it with `every`."""
        return GroupWindow("HOP", (size._node,))


class Session:
    """Describes session windows, which last as long as a key's rows keep coming."""

    @staticmethod
    def with_gap(gap: Expression) -> GroupWindow:
        """Start a description of windows that end when a key has had no row for this long."""
        return GroupWindow("SESSION", (gap._node,))


@dataclass(frozen=True)
class OverWindow:
    """Describes the rows around each row over which `Expression.over` aggregates.

    It needs `order_by` and `alias`. By default it reaches back to the partition's first row.
    """

    _window: tree.Window
    _name: str = ""

    def order_by(self, order_by: Expression) -> OverWindow:
        """Name the column that orders the rows of a partition."""
        order = tree.Ordering(order_by._node, order_by._descending, order_by._descending)
        return replace(self, _window=replace(self._window, order=(order,)))

    def preceding(self, preceding: Expression) -> OverWindow:
        """Set how far back the window reaches.

        Give an interval of time, a `row_interval`, `UNBOUNDED_ROW` or `UNBOUNDED_RANGE`.
        """
        node, name = preceding._node, getattr(preceding._node, "name", "")
        counts_rows = name == "UNBOUNDED_ROW" or (
            isinstance(node, tree.Value) and node.expr.type.is_integer
        )
        bound = None if name.startswith("UNBOUNDED") else node
        return replace(
            self, _window=replace(self._window, counts_rows=counts_rows, preceding=bound)
        )

    def following(self, following: Expression) -> OverWindow:
        """Set how far ahead the window reaches. By default it ends at the current row."""
        name = getattr(following._node, "name", "")
        bound = None if name.startswith(("CURRENT", "UNBOUNDED")) else following._node
        window = replace(self._window, following=bound, is_open_ended=name.startswith("UNBOUNDED"))
        return replace(self, _window=window)

    def alias(self, alias: str) -> OverWindow:
        """Set the name by which `Expression.over` refers to the window."""
        return replace(self, _name=alias)


class Over:
    """Starts the description of a window for `Table.over_window`."""

    @staticmethod
    def partition_by(*partition_by: Expression) -> OverWindow:
        """Start a window that holds only the rows with the same values in these columns."""
        return OverWindow(tree.Window(tuple(each._node for each in partition_by)))

    @staticmethod
    def order_by(order_by: Expression) -> OverWindow:
        """Start a window over all rows, in the order of this column."""
        return Over.partition_by().order_by(order_by)
