"""Windows for `Table.window` and `Table.over_window`."""

from __future__ import annotations

from dataclasses import dataclass, replace

from headrace._sql.errors import SqlError
from headrace._sql.syntax import tree
from headrace.table.expression import Expression

__all__ = ["GroupWindow", "Over", "OverWindow", "Session", "Slide", "Tumble"]


@dataclass(frozen=True)
class GroupWindow:
    """It needs `on` and `alias`, and if it slides, `every`."""

    _kind: str
    _lengths: tuple[tree.Expression, ...]
    _time: tree.Expression | None = None
    _name: str = ""

    def every(self, slide: Expression) -> GroupWindow:
        return replace(self, _lengths=(slide._node, *self._lengths))

    def on(self, time_field: Expression) -> GroupWindow:
        return replace(self, _time=time_field._node)

    def alias(self, alias: str) -> GroupWindow:
        """The name by which `group_by` and `select` refer to the window."""
        return replace(self, _name=alias)

    def _as_key(self) -> tree.Apply:
        if self._time is None or not self._name:
            raise SqlError("A window needs on() and alias().")
        return tree.Apply(self._kind, (self._time, *self._lengths))


class Tumble:
    @staticmethod
    def over(size: Expression) -> GroupWindow:
        """Windows of one size that follow each other."""
        return GroupWindow("TUMBLE", (size._node,))


class Slide:
    @staticmethod
    def over(size: Expression) -> GroupWindow:
        """Windows of one size, of which a new one starts as often as `every` says."""
        return GroupWindow("HOP", (size._node,))


class Session:
    @staticmethod
    def with_gap(gap: Expression) -> GroupWindow:
        """Windows that end when a key has had no row for this long."""
        return GroupWindow("SESSION", (gap._node,))


@dataclass(frozen=True)
class OverWindow:
    """It needs `order_by` and `alias`. By default it reaches back to the partition's first row."""

    _window: tree.Window
    _name: str = ""

    def order_by(self, order_by: Expression) -> OverWindow:
        order = tree.Ordering(order_by._node, order_by._descending, not order_by._descending)
        return replace(self, _window=replace(self._window, order=(order,)))

    def preceding(self, preceding: Expression) -> OverWindow:
        """An interval, a `row_interval`, `UNBOUNDED_ROW` or `UNBOUNDED_RANGE`."""
        node, name = preceding._node, getattr(preceding._node, "name", "")
        counts_rows = name == "UNBOUNDED_ROW" or (
            isinstance(node, tree.Value) and node.expr.type.is_integer
        )
        bound = None if name.startswith("UNBOUNDED") else node
        return replace(
            self, _window=replace(self._window, counts_rows=counts_rows, preceding=bound)
        )

    def following(self, following: Expression) -> OverWindow:
        name = getattr(following._node, "name", "")
        bound = None if name.startswith(("CURRENT", "UNBOUNDED")) else following._node
        window = replace(self._window, following=bound, is_open_ended=name.startswith("UNBOUNDED"))
        return replace(self, _window=window)

    def alias(self, alias: str) -> OverWindow:
        """The name that `Expression.over` takes."""
        return replace(self, _name=alias)


class Over:
    @staticmethod
    def partition_by(*partition_by: Expression) -> OverWindow:
        return OverWindow(tree.Window(tuple(each._node for each in partition_by)))

    @staticmethod
    def order_by(order_by: Expression) -> OverWindow:
        return Over.partition_by().order_by(order_by)
