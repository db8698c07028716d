"""What a checkpoint notes of each class in it, so that a restore can tell that one has changed."""

import dataclasses
import sys
from collections.abc import Callable
from enum import Enum
from functools import lru_cache
from typing import Any

from headrace._engine.core.stored_names import present_module
from headrace._engine.state.serializer import SCRIPT_CLASS, Serializer

ClassLayout = list[list[str]]
"""`[name, type]` for each field, in order. An enum has its members, with their values."""

ClassLayouts = dict[str, ClassLayout]
"""By `module:name`."""


def is_users(name: str) -> bool:
    """Whether a class with this `module:name` may change along with a job."""
    package = name.partition(":")[0].partition(".")[0]
    return package != "headrace" and package not in sys.stdlib_module_names


class FindsUsersClasses:
    """For an unpickler: `find` gets the `module:name` of whatever may have changed."""

    find: Callable[[str], Any]

    def find_class(self, module: str, name: str) -> Any:
        if (module, name) == SCRIPT_CLASS:
            return self.find
        if is_users(module):
            return self.find(f"{module}:{name}")
        return super().find_class(present_module(module, name), name)  # type: ignore[misc]


def is_named_tuple(kind: type) -> bool:
    return issubclass(kind, tuple) and hasattr(kind, "_fields")


@lru_cache(maxsize=1024)
def layout_of(kind: Any) -> ClassLayout:
    if issubclass(kind, Enum):
        return [[name, repr(member.value)] for name, member in kind.__members__.items()]
    if dataclasses.is_dataclass(kind):
        return [[field.name, _spelled(field.type)] for field in dataclasses.fields(kind)]
    if is_named_tuple(kind):
        types = getattr(kind, "__annotations__", {})
        return [[name, _spelled(types.get(name, ""))] for name in kind._fields]
    # The nearest that a plain class has to fields is the names that its constructor uses.
    code = getattr(kind.__init__, "__code__", None)
    names = (*code.co_varnames[1 : code.co_argcount], *code.co_names) if code else ()
    return [[name, ""] for name in sorted(set(names))]


def _spelled(annotation: Any) -> str:
    """Alike whether or not the module has `from __future__ import annotations`, as a rule."""
    if isinstance(annotation, type):
        return annotation.__name__
    return str(getattr(annotation, "__forward_arg__", annotation)).replace("typing.", "")


def pickled_layouts(serializer: Serializer) -> ClassLayouts:
    classes = serializer.pickled_classes()
    return {name: layout_of(kind) for name, kind in classes.items() if is_users(name)}
