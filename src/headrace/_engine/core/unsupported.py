"""Stand-ins for PyFlink classes that headrace lacks: they import, and fail when used."""

import sys
from collections.abc import Iterable
from typing import Any, NoReturn

from headrace._engine.core.errors import UnsupportedError


class _StandIn(type):
    _message: str

    def __call__(cls, *args: Any, **kwargs: Any) -> NoReturn:
        raise UnsupportedError(cls._message)

    def __getattr__(cls, name: str) -> NoReturn:
        # Tools such as pickle, typing and inspect probe classes for underscore names.
        if name.startswith("_"):
            raise AttributeError(name)
        raise UnsupportedError(cls._message)


def unsupported_class(name: str, advice: str) -> Any:
    """A class that raises UnsupportedError with `advice` when called or asked for an attribute."""
    message = f"headrace does not support {name}. {advice}"
    return _StandIn(name, (), {"_message": message, "__doc__": message})


def unsupported_names(module: str, names: Iterable[str], advice: str) -> None:
    """Define an unsupported class for each of `names` in the module that is named `module`."""
    for name in names:
        stand_in = unsupported_class(name, advice)
        stand_in.__module__ = module
        setattr(sys.modules[module], name, stand_in)
