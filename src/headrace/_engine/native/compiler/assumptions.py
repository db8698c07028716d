"""What compiled code takes for granted of the code around it.

It takes globals, attributes, closures and small containers for constants. It also takes a copy of
an object for as good as the original, as long as no other code could tell them apart.
"""

import operator
from collections.abc import Callable, Collection, Hashable, Mapping
from types import CellType
from typing import Any, NamedTuple, TypeVar

from headrace._engine.effects.classes import UNSET
from headrace._engine.effects.nodes import within
from headrace._engine.effects.summary import Effects
from headrace._engine.native.compiler.values import NotCompilable

T = TypeVar("T")


class Observers(NamedTuple):
    """Who may change an object in place later. The numbers are depths within a stored value."""

    output: bool = False
    values: Collection[int] = ()
    collections: Collection[int] = ()


class Assumptions:
    """`rivals` is what the other operators of the same chain could change.

    Those run ahead of native code or behind it, so what they can change is never constant. Anything
    else, such as a thread or a checkpoint hook, is noticed by `hold` before the next batch.
    """

    def __init__(self, rivals: Effects | None = None, observers: Observers | None = None) -> None:
        self.observers = observers or Observers()
        self._rivals = rivals or Effects()
        self._entries: dict[tuple[int, str], tuple[Mapping[str, Any], str, Any]] = {}
        self._checks: dict[Any, Callable[[], bool]] = {}
        self._private: set[int] = set()

    def hold(self) -> bool:
        for namespace, name, value in self._entries.values():
            if namespace.get(name, UNSET) is not value:
                return False
        return not self._checks or all(map(operator.call, self._checks.values()))

    def entry(self, owner: object, namespace: Mapping[str, Any], name: str) -> Any:
        """A global or an attribute, or UNSET."""
        self._refuse_if_rebound(owner, name)
        value = namespace.get(name, UNSET)
        self._entries[id(owner), name] = namespace, name, value
        return value

    def slot(self, owner: object, name: str) -> Any:
        self._refuse_if_rebound(owner, name)
        value = getattr(owner, name, UNSET)
        self._checks[id(owner), name] = lambda: getattr(owner, name, UNSET) is value
        return value

    def cell(self, cell: CellType, name: str) -> Any:
        self._refuse_if_rebound(cell, name)
        try:
            value = cell.cell_contents
        except ValueError:
            return UNSET
        self._checks[id(cell)] = lambda: cell.cell_contents is value
        return value

    def contents(self, container: Any, owner: object = None) -> None:
        """The items of a small container, which may be the inside of its `owner`."""
        if not self._rivals.changed.isdisjoint((id(container), id(owner))):
            raise _changed_by_rival(container if owner is None else owner)
        copy = container.copy()
        self._checks[id(container)] = lambda: _is_same(container, copy)

    def private(self, container: object) -> None:
        """For one that compiled code reads, with all that is in it, as it is at the time."""
        changed = self._rivals.changed.union(owner for owner, _ in self._rivals.assigned)
        if changed and id(container) not in self._private:
            if not changed.isdisjoint(within([container])):
                raise _changed_by_rival(container)
            self._private.add(id(container))

    def unchanged(self, read: Callable[[], T], key: Hashable = None) -> T:
        """What `read` returns. Of several functions with one `key`, only one is checked."""
        value = read()
        self._checks["read", key or read] = lambda: read() == value
        return value

    def _refuse_if_rebound(self, owner: object, name: str) -> None:
        if self._rivals.may_change(owner, name):
            raise NotCompilable(f"reads {name}, which another operator could change")


def _changed_by_rival(container: object) -> NotCompilable:
    return NotCompilable(f"reads a {type(container).__name__} that another operator could change")


def _is_same(container: Any, copy: Any) -> bool:
    """Equal is not enough: 1.0 is not 1, and a dict shows its order."""
    if type(copy) is set:
        return bool(container == copy)
    is_same = len(container) == len(copy) and all(map(operator.is_, container, copy))
    if is_same and type(copy) is dict:
        return all(map(operator.is_, container.values(), copy.values()))
    return is_same
