"""Every public class, function, method and property, for the tests of their docstrings."""

import inspect
from functools import cache, cached_property
from importlib import import_module

from support import surface


@cache
def definitions():
    """Return each one by the path at which it is defined."""
    exports = surface.exports_by_module().items()
    waiting = [getattr(import_module(module), name) for module, names in exports for name in names]
    found = {}
    for each in waiting:
        if inspect.isfunction(each):
            found[f"{each.__module__}:{each.__qualname__}"] = each, each.__doc__
        elif is_ours(each) and (path := f"{each.__module__}:{each.__qualname__}") not in found:
            # `__doc__` alone would find the text that dataclasses and enums make up.
            found[path] = each, written_docstring(each)
            for name, owner, member in members(each):
                if inspect.isclass(member):
                    waiting.append(member)
                else:
                    path = f"{owner.__module__}:{owner.__qualname__}.{name}"
                    found[path] = member, inherited_docstring(owner, name)
    return found


def is_ours(value):
    is_class = inspect.isclass(value) and not surface.is_stand_in(value)
    return is_class and value.__module__.startswith("headrace.")


def written_docstring(cls):
    text = vars(cls).get("__doc__")
    return None if not text or text.startswith(f"{cls.__name__}(") else text


def members(cls):
    """Yield the class's public members, those from private base classes too."""
    seen = set()
    for owner in filter(is_ours, cls.__mro__):
        for name, member in vars(owner).items():
            member = getattr(member, "__func__", member)
            is_code = inspect.isfunction(member) or isinstance(member, property | cached_property)
            if (is_code or is_ours(member)) and not name.startswith("_") and name not in seen:
                yield name, owner, member
            seen.add(name)


def inherited_docstring(cls, name):
    """An override may leave the explanation to the method that it overrides."""
    texts = (
        vars(each)[name].__doc__ for each in filter(is_ours, cls.__mro__) if name in vars(each)
    )
    return next(filter(None, texts), None)
