"""What compiled code takes for granted of the code around it.

It takes globals, attributes, closures and small containers for constants. It also takes a copy of
an object for as good as the original, as long as no other code could tell them apart.
"""

import operator
from collections.abc import Callable, Collection, Hashable, Mapping
from types import CellType
from typing import Any, NamedTuple, TypeVar

from headrace._engine.effects.classes import UNSET
from headrace._engine.effects.nodes import CODE, within
from headrace._engine.effects.operations import is_engines_own
from headrace._engine.effects.summary import Effects
from headrace._engine.native.compiler.values import NotCompilable
from headrace._engine.native.python_calls.replay import Log

T = TypeVar("T")


class Observers(NamedTuple):
    """Who may change an object in place later. The numbers are depths within a stored value."""

    output: bool = False
    values: Collection[int] = ()
    collections: Collection[int] = ()


class Limits(NamedTuple):
    """What an operation through Python may do in this operator."""

    may_act_outward: bool = True
    may_print: bool = True
    may_keep: bool = True
    """Whether it may keep a copy of an object. It may not if a later function changes records."""
    adds_in_order: bool = True
    """Whether a record leads to the same calls in the same order on both tiers. With windows that
    overlap or merge it may not, and a replay would then not match its log."""


class Assumptions:
    """`rivals` is what the other operators of the same chain could change.

    Those run ahead of native code or behind it, so what they can change is never constant. Anything
    else, such as a thread or a checkpoint hook, is noticed by `hold` before the next batch.
    """

    def __init__(
        self,
        rivals: Effects | None = None,
        observers: Observers | None = None,
        own: Effects | None = None,
        log: Log | None = None,
        limits: Limits | None = None,
    ) -> None:
        self.observers, self.limits = observers or Observers(), limits or Limits()
        self.own, self.log = own or Effects(), log
        self._rivals = rivals or Effects()
        self._changing = Effects()
        """What this operator may change from compiled code, through Python."""
        self.is_outdated = False
        """Whether code has been written that takes one of those for a constant."""
        self._entries: dict[tuple[int, str], tuple[Mapping[str, Any], str, Any]] = {}
        self._checks: dict[Any, Callable[[], bool]] = {}
        self._private: set[int] = set()

    def hold(self) -> bool:
        for namespace, name, value in self._entries.values():
            if namespace.get(name, UNSET) is not value:
                return False
        return not self._checks or all(map(operator.call, self._checks.values()))

    def expect_changes(self) -> None:
        """From now on, nothing that the operator's own functions may change is a constant."""
        if self._changing is not self.own and (self.own.changed or self.own.assigned):
            self._changing, self.is_outdated = self.own, True

    def start_over(self) -> None:
        """Forget outdated assumptions, before all the code is written anew."""
        if self.is_outdated:
            self.forget_since((0, 0))
            self._private.clear()
        self.is_outdated = False

    def mark(self) -> tuple[int, int]:
        return len(self._entries), len(self._checks)

    def forget_since(self, mark: tuple[int, int]) -> None:
        """Forget the assumptions made since the mark, whose code has been taken back."""
        tables: list[dict[Any, Any]] = [self._entries, self._checks]
        for table, size in zip(tables, mark, strict=True):
            while len(table) > size:
                table.popitem()

    def entry(self, owner: object, namespace: Mapping[str, Any], name: str) -> Any:
        """A global or an attribute, or UNSET."""
        self._refuse_if_rebound(owner, name)
        value = namespace.get(name, UNSET)
        self._refuse_if_changing(owner, name, value)
        self._entries[id(owner), name] = namespace, name, value
        return value

    def slot(self, owner: object, name: str) -> Any:
        self._refuse_if_rebound(owner, name)
        value = getattr(owner, name, UNSET)
        self._refuse_if_changing(owner, name, value)
        self._checks[id(owner), name] = lambda: getattr(owner, name, UNSET) is value
        return value

    def cell(self, cell: CellType, name: str) -> Any:
        self._refuse_if_rebound(cell, name)
        try:
            value = cell.cell_contents
        except ValueError:
            return UNSET
        self._refuse_if_changing(cell, name, value)
        self._checks[id(cell)] = lambda: cell.cell_contents is value
        return value

    def contents(self, container: Any, owner: object = None) -> None:
        """The items of a small container, which may be the inside of its `owner`."""
        if not self._rivals.changed.isdisjoint((id(container), id(owner))):
            raise _changed_by_rival(container if owner is None else owner)
        if not self._changing.changed.isdisjoint((id(container), id(owner))):
            raise _changed_by_itself(container)
        copy = container.copy()
        self._checks[id(container)] = lambda: _is_same(container, copy)

    def private(self, container: object) -> None:
        """For one that compiled code reads, with all that is in it, as it is at the time."""
        if id(container) in self._changing.changed:
            raise _changed_by_itself(container)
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

    def _refuse_if_changing(self, owner: object, name: str, value: Any) -> None:
        """A state or a function that is assigned was most likely set up late, and then stays."""
        is_set_up = is_engines_own(value) or isinstance(value, CODE)
        if (id(owner), name) in self._changing.assigned and not is_set_up:
            raise NotCompilable(f"reads {name}, which the operator changes")


def _changed_by_itself(container: object) -> NotCompilable:
    return NotCompilable(f"goes through a {type(container).__name__} that the operator changes")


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
