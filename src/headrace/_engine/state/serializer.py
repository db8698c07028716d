"""Pickling for one job.

Plain pickle names a class by its module, which fails for a script's classes in a child process.
Pickling them by value would fix the old definition into every checkpoint. So such classes travel
once, in a table, and every other pickle refers to them by name.
"""

import importlib
import io
import pickle
import sys
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import partial, reduce
from itertools import chain
from types import CodeType, FunctionType, ModuleType
from typing import Any, ClassVar

import cloudpickle

from headrace._engine.core.naming import public
from headrace._engine.core.stored_names import present_module
from headrace._engine.state.class_table import (
    ClassFinder,
    CopyingPickler,
    TablePickler,
    annotated_names,
    globals_in,
    is_scripts,
)
from headrace._engine.state.definitions import PROTOCOL, Call, ValuePickler
from headrace._engine.state.importing import is_importable, is_made_in_python, travels_by_value
from headrace._engine.state.shipments import Shipment

__all__ = [
    "PROTOCOL",
    "SCRIPT_CLASS",
    "Migration",
    "Serializer",
    "SlotsUnpickler",
    "find_unpicklable",
    "is_importable",
    "is_made_in_python",
]

Migration = Callable[[dict[str, Any]], Any]
Pickled = bytes | Shipment


@public("headrace")
def _script_class(name: str) -> type:
    """The class with this name, when there is no job to ask. Its path is part of the format."""
    module, _, qualified = name.partition(":")
    try:
        found: type = reduce(getattr, qualified.split("."), importlib.import_module(module))  # type: ignore[assignment]
    except (ImportError, AttributeError):
        raise pickle.UnpicklingError(f"the job no longer defines the class {qualified}") from None
    return found


SCRIPT_CLASS = _script_class.__module__, _script_class.__name__
"""What an unpickler is asked to find for one of the script's classes."""


class _Pickler(ValuePickler):
    names: dict[type, str]
    met: set[type]

    def reducer_override(self, value: Any) -> Any:
        if isinstance(value, type):
            self.met.add(value)
            if name := self.names.get(value):
                return _script_class, (name,)
        elif not isinstance(value, (FunctionType, CodeType)):
            return NotImplemented
        return super().reducer_override(value)


class _OperatorPickler(CopyingPickler):
    """Each operator gets its own copy of its functions and of their global variables.

    But an object that the script's classes use too, such as a sentinel or a registry, must stay one
    object. It goes in the table, and is referred to by its place there.
    """

    serializer: "Serializer"

    def reduce(self, value: Any) -> Any:
        serializer = self.serializer
        if isinstance(value, type) and (name := serializer._names.get(value)):
            return _script_class, (name,)
        if type(value) is object and id(value) in serializer._class_data:
            return serializer._share(value).__reduce__()
        reduced = super().reduce(value)
        variables = globals_in(value, reduced)
        for name, each in variables.items():
            if id(each) in serializer._class_data:
                variables[name] = serializer._share(each)
        return reduced


def _shared(serializer: "Serializer", source: Pickled, place: int) -> Any:
    return serializer._shared[place]


def _unpacked(serializer: "Serializer", source: Pickled, value: Any, copies: list[Any]) -> Any:
    if table := serializer._table:
        (source if isinstance(source, Shipment) else Shipment(source, table)).deliver(copies)
    return value


class _FindsClasses:
    serializer: "Serializer"
    source: Pickled

    def find_class(self, module: str, name: str) -> Any:
        if (module, name) == SCRIPT_CLASS:
            return self.serializer.class_named
        found = super().find_class(present_module(module, name), name)  # type: ignore[misc]
        return partial(found, self.serializer, self.source) if module == __name__ else found


class SlotsUnpickler(pickle._Unpickler):
    """Slow, but it also loads instances that were saved when their class's copy had no slots.

    The first release made such copies. It saved each slot twice, once as part of a `__dict__`.
    """

    dispatch: ClassVar[dict[int, Any]] = dict(pickle._Unpickler.dispatch)
    stack: list[Any]

    def load_state(self) -> None:
        instance, state = self.stack[-2:]
        is_twofold = type(state) is tuple and list(map(type, state)) == [dict, dict]
        if is_twofold and not hasattr(instance, "__dict__") and state[0].keys() <= state[1].keys():
            self.stack[-1] = None, state[1]
        _LOAD_STATE(self)

    dispatch[pickle.BUILD[0]] = load_state


_LOAD_STATE: Any = pickle._Unpickler.dispatch[pickle.BUILD[0]]


class _Unpickler(_FindsClasses, pickle.Unpickler):
    pass


class _SlowUnpickler(_FindsClasses, SlotsUnpickler):
    pass


class Serializer:
    """Pickles functions, records and state against the job's table of classes."""

    def __init__(
        self, classes: dict[str, type] | None = None, migrations: dict[str, Migration] | None = None
    ) -> None:
        self.migrations = migrations or {}
        """By the name of the class whose saved instances each function replaces."""
        self.classes = classes or {}
        """The script's, by `module:name`."""
        self.moved: dict[str, str] = {}
        """The present name of each saved class that the job now has in another module."""
        self._met: set[type] = set()
        self._names = {kind: name for name, kind in self.classes.items()}
        self._in_order = [*self._names]
        self._class_data: dict[int, Any] = {}
        self._shared: list[Any] = []
        self._shared_places: dict[int, int] = {}
        self._annotated: dict[str, Any] = {}
        self._needs_subclasses = False
        self._table: Shipment | None = None

    @staticmethod
    def from_table(table: Pickled) -> "Serializer":
        """A serializer with its own fresh copy of the classes."""
        shipment = table if isinstance(table, Shipment) else Shipment(table, None)
        _, classes, migrations, moved, annotated, shared, copies = pickle.loads(shipment.data)
        shipment.deliver(copies)
        serializer = Serializer(classes, migrations)
        serializer.moved, serializer._table, serializer._annotated = moved, shipment, annotated
        for each in shared:
            serializer._class_data[id(each)] = each
            serializer._share(each)
        return serializer

    def table(self) -> bytes:
        pickler = TablePickler(buffer := io.BytesIO(), self._in_order)
        contents = self.classes, self.migrations, self.moved, self._annotated, self._shared
        pickler.dump((pickler.steps(), *contents, pickler.copied))
        return buffer.getvalue()

    def learn_classes(self, value: Any) -> None:
        """Add the script's classes that `value` reaches. Raises if it cannot be pickled."""
        finder = ClassFinder(self._names)
        finder.dump(value)
        for kind in finder.found:
            name = f"{kind.__module__}:{kind.__qualname__}"
            while name in self.classes:  # one factory can make several
                name += "'"
            self.classes[name] = kind
            self._names[kind] = name
        self._in_order += finder.finished
        self._class_data |= finder.data
        self._needs_subclasses |= finder.asks_for_subclasses
        if self._needs_subclasses:  # code can reach those without naming them
            subclasses: Iterable[type] = chain(*map(type.__subclasses__, self._names))
            if new := [each for each in subclasses if each not in self._names and is_scripts(each)]:
                self.learn_classes(new)
        for kind in finder.found:
            for name, meaning in annotated_names(kind).items():
                with suppress(Exception):  # few jobs evaluate annotations, so this is no error
                    self.learn_classes(meaning)
                    self._annotated[name] = meaning

    def script_names(self) -> dict[str, Any]:
        """What is known here of the names at the top level of the script."""
        names = ((name.removeprefix("__main__:"), kind) for name, kind in self.classes.items())
        return self._annotated | {name: kind for name, kind in names if name.isidentifier()}

    def learn_saved_classes(self, names: Iterable[str]) -> bool:
        """Add those that a checkpoint holds and the script defines, but that no function uses.

        Returns whether there were any.
        """
        known = len(self.classes)
        for name in sorted({*names} - self.classes.keys()):
            module = name.partition(":")[0]
            if module in sys.modules and travels_by_value(module):
                with suppress(Exception):  # a worker that needs it will say that it is missing
                    self.learn_classes(_script_class(name))
        return len(self.classes) > known

    def ship(self, value: Any) -> bytes:
        """Pickle an operator or a function for the workers. This must come before `table`."""
        self.learn_classes(value)
        pickler = _OperatorPickler(buffer := io.BytesIO())
        pickler.serializer = self
        pickler.dump(Call(_unpacked, value, pickler.copied))
        return buffer.getvalue()

    def _share(self, value: Any) -> Call:
        if id(value) not in self._shared_places:
            self._shared_places[id(value)] = len(self._shared)
            self._shared.append(value)
        return Call(_shared, self._shared_places[id(value)])

    def dumps(self, value: Any) -> bytes:
        buffer = io.BytesIO()
        self.pickler(buffer).dump(value)
        return buffer.getvalue()

    def pickler(self, buffer: io.BytesIO) -> pickle.Pickler:
        pickler = _Pickler(buffer, PROTOCOL)
        pickler.names, pickler.met = self._names, self._met
        return pickler

    def pickled_classes(self) -> dict[str, type]:
        """Those that pickles from here have named so far."""
        return {
            self.name_of(kind): kind
            for kind in list(self._met)
            if is_made_in_python(kind) and (kind in self._names or is_importable(kind))
        }

    def name_of(self, kind: type) -> str:
        return self._names.get(kind) or f"{kind.__module__}:{kind.__qualname__}"

    def class_named(self, name: str) -> type:
        """Raises UnpicklingError if there is none."""
        name = self.moved.get(name, name)
        return self.classes.get(name) or _script_class(name)

    def loads(self, data: bytes) -> Any:
        try:
            return self._load(_Unpickler(io.BytesIO(data)), data)
        except AttributeError:
            return self._load(_SlowUnpickler(io.BytesIO(data)), data)

    def _load(self, unpickler: _Unpickler | _SlowUnpickler, source: Pickled) -> Any:
        unpickler.serializer, unpickler.source = self, source
        return unpickler.load()

    def unpack(self, shipment: Shipment) -> Any:
        """Load an operator again that another process has loaded, so that their tickets agree."""
        return self._load(_Unpickler(io.BytesIO(shipment.data)), shipment)


def find_unpicklable(value: Any, path: str, depth: int = 8) -> tuple[str, Any]:
    """Follow attributes, items and captured variables to what keeps `value` from being pickled."""
    for name, part in _parts(value, path) if depth else ():
        try:
            ClassFinder(()).dump(part)
        except Exception:
            return find_unpicklable(part, name, depth - 1)
    return path, value


def _parts(value: Any, path: str) -> list[tuple[str, Any]]:
    if isinstance(value, FunctionType):
        captured = cloudpickle.cloudpickle._function_getstate(value)[1]["__globals__"]
        cells = zip(value.__code__.co_freevars, value.__closure__ or (), strict=True)
        captured |= {name: cell.cell_contents for name, cell in cells}
        return [(f"{name} (used by {value.__qualname__})", v) for name, v in captured.items()]
    if isinstance(value, dict):
        return [(f"{path}[{key!r}]", item) for key, item in value.items()]
    if isinstance(value, (list, tuple)):
        return [(f"{path}[{index}]", item) for index, item in enumerate(value)]
    if isinstance(value, ModuleType):
        return []
    if hasattr(value, "__func__"):
        return [(path, value.__self__)]
    owner = value if isinstance(value, type) else type(value)
    parts = [(f"{owner.__name__}.{name}", v) for name, v in getattr(value, "__dict__", {}).items()]
    if owner is value:
        return [(name, part) for name, part in parts if "__" not in name and "_abc_" not in name]
    return [*parts, (path, owner)]
