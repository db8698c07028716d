"""Loading state whose classes are not at hand, in a form that pickles back as it was."""

import copyreg
import io
import pickle
from reprlib import recursive_repr
from typing import Any, ClassVar, Self

from headrace._engine.core.naming import public
from headrace._engine.state.class_layouts import (
    ClassLayout,
    ClassLayouts,
    FindsUsersClasses,
    layout_of,
)
from headrace._engine.state.serializer import Serializer


@public("headrace.savepoint")
class SavedObject:
    """Stands in for a saved object whose class cannot be imported, or has changed since.

    `class_name` names that class, and `fields` holds the object's attributes.
    """

    class_name: ClassVar[str]
    """As `module:name`."""
    fields: dict[str, Any]

    _layout: ClassVar[ClassLayout]
    _arguments: list[str]
    _state: tuple[str, list[str], list[str]] | None
    """The form in which pickle gave the state, and which fields were in which part of it."""
    _was_called = False

    def __new__(cls, *arguments: Any) -> Self:
        self = super().__new__(cls)
        self._state, self._arguments = None, cls._names_for(arguments)
        self.fields = dict(zip(self._arguments, arguments, strict=True))
        return self

    def __init__(self, *arguments: Any) -> None:
        self._was_called = True
        members = [name for name, value in self._layout if [value] == [*map(repr, arguments)]]
        if members:  # of an enum
            self._arguments, self.fields = ["value"], {"name": members[0], "value": arguments[0]}

    @classmethod
    def _names_for(cls, values: Any) -> list[str]:
        names = [name for name, _ in cls._layout]
        # A plain class's names are sorted and have no types, so they say nothing about places.
        is_in_order = any(kind for _, kind in cls._layout) or names != sorted(names)
        if is_in_order and len(names) == len(values):
            return names
        return [f"_{place}" for place in range(len(values))]

    def __setstate__(self, state: Any) -> None:
        if _is_attributes(state):
            self._state, fields = ("dict", [], []), state
        elif type(state) is tuple and len(state) == 2 and _is_slots(*state):
            self._state = "slots", [*(state[0] or ())], [*state[1]]
            fields = {**(state[0] or {}), **state[1]}
        elif type(state) is list and not self._arguments:
            fields = dict(zip(self._names_for(state), state, strict=True))
            self._state = "list", [*fields], []
        else:
            self._state, fields = ("own", [], []), {"_state": state}
        self.fields.update(fields)

    # Pickle fills subclasses of list and dict through these.

    def append(self, item: Any) -> None:
        """Add an item to `fields["_items"]`. Unpickling calls this for a subclass of `list`."""
        self.fields.setdefault("_items", []).append(item)

    def __setitem__(self, key: Any, value: Any) -> None:
        self.fields.setdefault("_entries", {})[key] = value

    def __reduce_ex__(self, protocol: Any) -> tuple[Any, ...]:
        fields = dict(self.fields)
        arguments = tuple(map(fields.pop, self._arguments))
        items, entries = fields.pop("_items", ()), fields.pop("_entries", {})
        state: Any = None
        match self._state:
            case "dict", _, _:
                state = fields
            case "slots", plain, slots:
                state = {n: fields[n] for n in plain} or None, {n: fields[n] for n in slots}
            case "list", names, _:
                state = [fields[name] for name in names]
            case "own", _, _:
                state = fields["_state"]
        rest = state, iter(items), iter(entries.items())
        if self._was_called:
            return type(self), arguments, *rest
        return copyreg.__newobj__, (type(self), *arguments), *rest  # type: ignore[attr-defined]

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, SavedObject):
            return NotImplemented
        return (self.class_name, self.fields) == (other.class_name, other.fields)

    def __hash__(self) -> int:
        atoms = (each for each in self.fields.values() if isinstance(each, (str, bytes, int)))
        return hash((self.class_name, *atoms))

    @recursive_repr()
    def __repr__(self) -> str:
        fields = ", ".join(f"{name}={value!r}" for name, value in self.fields.items())
        return f"{type(self).__name__}({fields})"


def _is_attributes(state: Any) -> bool:
    return type(state) is dict and all(type(name) is str for name in state)


def _is_slots(plain: Any, slots: Any) -> bool:
    return (plain is None or _is_attributes(plain)) and _is_attributes(slots)


class Loader:
    """Unpickles one subtask's state. `layouts` are those that the checkpoint noted."""

    def __init__(self, layouts: ClassLayouts, serializer: Serializer) -> None:
        self.stand_ins: dict[str, type] = {}
        self._layouts = layouts
        self._serializer = serializer
        self._found: dict[str, Any] = {}

    def loads(self, data: bytes) -> Any:
        unpickler = _Unpickler(io.BytesIO(data))
        unpickler.find = self.find
        return unpickler.load()

    def find(self, name: str) -> Any:
        if name not in self._found:
            self._found[name] = self._unchanged(name) or self._stand_in(name)
        return self._found[name]

    def _unchanged(self, name: str) -> Any:
        try:
            kind = self._serializer.class_named(name)
            return (
                kind
                if name not in self._layouts or self._layouts[name] == layout_of(kind)
                else None
            )
        except Exception:  # importing a module can raise anything
            return None

    def _stand_in(self, name: str) -> type:
        members = {"class_name": name, "_layout": self._layouts.get(name, [])}
        short = name.partition(":")[2].rpartition(".")[2]
        kind = self.stand_ins[name] = type(short, (SavedObject,), members)
        return kind


class _Unpickler(FindsUsersClasses, pickle.Unpickler):
    pass
