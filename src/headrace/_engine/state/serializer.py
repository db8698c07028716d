"""Pickling for one job.

Plain pickle names a class by its module, which fails for a script's classes in a child process.
Pickling them by value would fix the old definition into every checkpoint. So such classes travel
once, in a table, and every other pickle refers to them by name.
"""

import importlib
import io
import marshal
import pickle
import sys
from collections.abc import Callable
from functools import cache, reduce
from types import CodeType, FunctionType, ModuleType
from typing import Any

import cloudpickle

from headrace._engine.core.naming import public

PROTOCOL = 5

Migration = Callable[[dict[str, Any]], Any]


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


@cache
def _travels_by_value(module_name: str | None) -> bool:
    """Whether a worker could not import the module, as when it was loaded from a file's path."""
    module = sys.modules.get(module_name or "")
    if module is None or module_name == "__main__":
        return True
    package = module.__name__.partition(".")[0]
    if not hasattr(module, "__file__") or any(f.find_spec(package, None) for f in sys.meta_path):
        return False
    cloudpickle.register_pickle_by_value(module)
    return True


def is_importable(kind: type) -> bool:
    if _travels_by_value(kind.__module__):
        return False
    found: Any = sys.modules.get(kind.__module__)
    for part in kind.__qualname__.split("."):
        found = getattr(found, part, None)
    return found is kind


def is_made_in_python(kind: type) -> bool:
    heap_type, immutable_type = 1 << 9, 1 << 8
    return kind.__flags__ & (heap_type | immutable_type) == heap_type


class _CodePickler(cloudpickle.Pickler):  # type: ignore[misc]
    def reducer_override(self, value: Any) -> Any:
        if isinstance(value, CodeType):  # cloudpickle drops the file name, which reports need
            return marshal.loads, (marshal.dumps(value),)
        if isinstance(value, (type, FunctionType)):
            _travels_by_value(value.__module__)
            return super().reducer_override(value)
        return NotImplemented


class _Pickler(_CodePickler):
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


class _TablePickler(_CodePickler):
    """Pickles the script's classes by value, and notes which it met."""

    def __init__(self, file: io.BytesIO) -> None:
        super().__init__(file, PROTOCOL)
        self.found: list[type] = []

    def reducer_override(self, value: Any) -> Any:
        reduced = super().reducer_override(value)
        if not (isinstance(value, type) and is_made_in_python(value)) or is_importable(value):
            return reduced
        self.found.append(value)
        # Without its tracking id a class loads as a new one in this process too, as it does in a
        # child. With it, cloudpickle would overwrite the methods of the script's own class.
        make, (*definition, _tracking_id, extra), *rest = reduced
        return make, (*definition, None, extra), *rest


class _Unpickler(pickle.Unpickler):
    classes: dict[str, type]

    def find_class(self, module: str, name: str) -> Any:
        if (module, name) == SCRIPT_CLASS:
            return lambda name: self.classes.get(name) or _script_class(name)
        return super().find_class(module, name)


class Serializer:
    """Pickles functions, records and state against the job's table of classes."""

    def __init__(
        self, classes: dict[str, type] | None = None, migrations: dict[str, Migration] | None = None
    ) -> None:
        self.migrations = migrations or {}
        """By the name of the class whose saved instances each function replaces."""
        self._met: set[type] = set()
        self._classes = classes or {}
        self._names = {kind: name for name, kind in self._classes.items()}

    @staticmethod
    def from_table(table: bytes) -> "Serializer":
        """A serializer with its own fresh copy of the classes."""
        return Serializer(*pickle.loads(table))

    def table(self) -> bytes:
        buffer = io.BytesIO()
        _TablePickler(buffer).dump((self._classes, self.migrations))
        return buffer.getvalue()

    def learn_classes(self, value: Any) -> None:
        """Add the script's classes that `value` reaches. Raises if it cannot be pickled."""
        finder = _TablePickler(io.BytesIO())
        finder.dump(value)
        for kind in finder.found:
            if kind not in self._names:
                name = f"{kind.__module__}:{kind.__qualname__}"
                while name in self._classes:  # one factory can make several
                    name += "'"
                self._classes[name] = kind
                self._names[kind] = name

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
        return self._classes.get(name) or _script_class(name)

    def loads(self, data: bytes) -> Any:
        unpickler = _Unpickler(io.BytesIO(data))
        unpickler.classes = self._classes
        return unpickler.load()


def find_unpicklable(value: Any, path: str, depth: int = 8) -> tuple[str, Any]:
    """Follow attributes, items and captured variables to what keeps `value` from being pickled."""
    for name, part in _parts(value, path) if depth else ():
        try:
            cloudpickle.dumps(part, PROTOCOL)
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
