"""Tells what another process can import from what must be sent to it by value."""

import sys
from functools import cache
from types import ModuleType
from typing import Any

import cloudpickle


@cache
def travels_by_value(module_name: str | None) -> bool:
    """Whether a worker could not import the module, as when it was loaded from a file's path."""
    module = sys.modules.get(module_name or "")
    if module is None or module_name == "__main__":
        return True
    package = module.__name__.partition(".")[0]
    if not hasattr(module, "__file__") or any(f.find_spec(package, None) for f in sys.meta_path):
        return False
    cloudpickle.register_pickle_by_value(module)
    return True


def is_importable(definition: Any) -> bool:
    """Whether a worker finds this class or function under its own module and name."""
    if travels_by_value(definition.__module__):
        return False
    found: Any = sys.modules.get(definition.__module__)
    for part in (getattr(definition, "__qualname__", None) or definition.__name__).split("."):
        found = getattr(found, part, None)
    return found is definition


def is_made_in_python(kind: type) -> bool:
    heap_type, immutable_type = 1 << 9, 1 << 8
    return kind.__flags__ & (heap_type | immutable_type) == heap_type


def exported_as(value: object) -> str | None:
    """The shortest `module:name` under which a worker can import this very object."""
    names = [
        f"{module_name}:{name}"
        for module_name, module in sys.modules.copy().items()
        if issubclass(type(module), ModuleType) and module_name != "__mp_main__"
        for name, each in _namespace(module).copy().items()
        if each is value and name != "_" and not travels_by_value(module_name)
    ]
    return min(names, key=lambda name: (name.count("."), name), default=None)


def _namespace(module: ModuleType) -> dict[str, Any]:
    """Unlike `vars`, this does not make a lazy module load."""
    namespace: dict[str, Any] = object.__getattribute__(module, "__dict__")
    return namespace


@cache
def _misnamed_class(kind: type) -> str | None:
    return exported_as(kind)


def extension_name(kind: type) -> str | None:
    """Where to import a class of an extension module that does not know its own module.

    Classes that are written in Rust or C often say that they are in `builtins`.
    """
    if is_importable(kind):
        return None
    module = sys.modules.get(kind.__module__)
    if module and travels_by_value(kind.__module__):
        return None
    return _misnamed_class(kind) if _has_machine_code(kind) else None


def _has_machine_code(kind: type) -> bool:
    compiled = type(len), type(str.join), type(int.__add__)
    members = [getattr(each, "__func__", each) for each in vars(kind).values()]
    return kind.__module__ == "builtins" or any(isinstance(each, compiled) for each in members)
