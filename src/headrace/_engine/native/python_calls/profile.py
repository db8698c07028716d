"""What the interpreter has seen of each operation: what it was done to, and what it gave.

Only an operation that has been seen is compiled to go through Python. One that has not is a side
exit, which costs nothing while it is rare, and from which the profile learns if it is not.

A result is *typed* if compiled code may work on a copy of it. That is so if it cannot change, or if
nothing else refers to it. Any other result stays an *opaque* Python object.
"""

import sys
from collections.abc import Hashable
from types import FunctionType, ModuleType
from typing import Any

from headrace._engine.effects.operations import (
    Conduct,
    conduct_of_call,
    conduct_of_use,
    package_behind,
    receiver_and_name,
)
from headrace._engine.effects.source import original_of
from headrace._engine.native import types
from headrace._engine.native.types import NEVER, Type

_SAMPLES = 64
"""How many results of one operation are looked into, unless one is of a new class."""
_MAX_CLASSES = 8


def references_to(result: Any) -> int:
    return sys.getrefcount(result)


def _kind_of_callee(callee: Any) -> Hashable:
    """It is the same for callees that behave alike, such as one method of two objects."""
    owner, name = receiver_and_name(callee)
    if name:
        return id(owner if type(owner) in (type, ModuleType) else type(owner)), name
    if type(callee) is FunctionType:
        return id(original_of(callee.__code__))
    return id(callee if issubclass(type(callee), type) else type(callee))


class Operation:
    def __init__(self, is_call: bool) -> None:
        self._is_call = is_call
        self.is_seen = self.is_wanted = False
        """The second says that the compiler has asked for it."""
        self.version = 0
        self.conduct = Conduct.PURE
        """The worst of any that it has been seen to have."""
        self.packages: set[str | None] = set()
        """Those whose code it has called."""
        self.keeps_operands = False
        """Whether it has kept a copy of an object that the function may go on to change."""
        self.result: Type = NEVER
        """The type of its typed results."""
        self.opaque: list[type] = []
        """The classes of its other results."""
        self._subjects: set[Any] = set()
        self._classes: set[int] = set()
        self._samples = _SAMPLES

    def renew(self) -> None:
        self._samples = _SAMPLES

    def note_subject(self, subject: Any) -> None:
        """The callee, or the object whose attribute, item or operator is used."""
        kind = _kind_of_callee(subject) if self._is_call else id(type(subject))
        if kind not in self._subjects:
            self._subjects.add(kind)
            conduct = (conduct_of_call if self._is_call else conduct_of_use)(subject)
            self.packages |= {package_behind(subject)} if self._is_call else set()
            self.version += not self.is_seen or conduct > self.conduct
            self.is_seen, self.conduct = True, max(conduct, self.conduct)

    def note_result(self, result: Any, is_shared: bool, is_news: bool = False) -> None:
        cls = type(result)
        if id(cls) in self._classes and not is_news and (self._samples <= 0 or cls in (str, int)):
            return
        self._classes.add(id(cls))
        self._samples -= 1
        try:
            is_kept = is_shared and not (cls in types.ATOMS or issubclass(cls, tuple))
            type_ = None if is_kept and not types.is_single(result) else types.type_of(result)
            is_typed = type_ and (not is_shared or types.is_unchanging(type_))
            if type_ and is_typed and set not in types.classes_in(type_):
                self._widen(type_)
                return
        except Exception:  # it has no type, or a class with unusual hooks has objected
            pass
        if cls not in self.opaque and len(self.opaque) < _MAX_CLASSES:
            self.opaque.append(cls)
            self.result = types.join_all(
                each
                for each in types.alternatives(self.result)
                if each.cls is not cls or types.is_unchanging(each)  # type: ignore[attr-defined]
            )
            self.version += 1

    def _widen(self, type_: Type) -> None:
        if type_.cls not in self.opaque or types.is_unchanging(type_):  # type: ignore[attr-defined]
            wider = types.join(self.result, type_)
            self.version += wider is not self.result
            self.result = wider


class OperationProfile(dict[str, Operation]):
    """The operations of one chain, by their keys."""

    def __missing__(self, key: str) -> Operation:
        operation = self[key] = Operation(is_call=key.endswith("Call value"))
        return operation

    @property
    def version(self) -> int:
        """It rises when there is news of an operation that the compiler has asked for."""
        return sum(each.version for each in self.values() if each.is_wanted)

    def renew(self) -> None:
        for each in self.values():
            each.renew()
