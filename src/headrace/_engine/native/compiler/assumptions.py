"""What compiled code took for constant: globals, attributes, closures and small containers."""

import operator
from collections.abc import Callable, Mapping
from types import CellType
from typing import Any

from headrace._engine.native.compiler.survey import Reach
from headrace._engine.native.compiler.values import Outside

UNSET: Any = object()


class Assumptions:
    """`rivals` is what the interpreted operators of the same chain could change.

    Those run ahead of native code or behind it, so what they can change is never constant. Anything
    else, such as a thread or a checkpoint hook, is noticed by `hold` before the next batch.
    """

    def __init__(self, rivals: Reach) -> None:
        self._rivals = rivals
        self._entries: dict[tuple[int, str], tuple[Mapping[str, Any], str, Any]] = {}
        self._checks: dict[Any, Callable[[], bool]] = {}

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

    def contents(self, container: Any) -> None:
        self.private(container)
        copy = container.copy()
        self._checks[id(container)] = lambda: _is_same(container, copy)

    def private(self, container: object) -> None:
        """For one that compiled code reads as it is at the time."""
        if id(container) in self._rivals.objects:
            kind = type(container).__name__
            raise Outside(f"reads a {kind} that an interpreted operator could change")

    def _refuse_if_rebound(self, owner: object, name: str) -> None:
        if name in self._rivals.assigned and id(owner) in self._rivals.objects:
            raise Outside(f"reads {name}, which an interpreted operator could change")


def _is_same(container: Any, copy: Any) -> bool:
    """Equal is not enough: 1.0 is not 1, and a dict shows its order."""
    if type(copy) is set:
        return bool(container == copy)
    is_same = len(container) == len(copy) and all(map(operator.is_, container, copy))
    if is_same and type(copy) is dict:
        return all(map(operator.is_, container.values(), copy.values()))
    return is_same
