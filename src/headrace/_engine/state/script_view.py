"""Lets a job's functions find the copies of the script's classes in the module `__main__`.

`pickle` and `typing.get_type_hints` look classes up there. In the script's process they would find
the originals, which are other classes than the worker's, and in any other process nothing.
"""

import importlib
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from types import ModuleType
from typing import Any

_SHOWN: ContextVar[dict[str, Any]] = ContextVar("headrace_script_names")


class _Script(ModuleType):
    """Outside a worker it is a module like any other."""

    def __getattribute__(self, name: str) -> Any:
        shown = _SHOWN.get({})
        if name in shown:
            return shown[name]
        found = super().__getattribute__(name)
        return found | shown if shown and name == "__dict__" else found

    def __reduce__(self) -> Any:
        return importlib.import_module, ("__main__",)


@contextmanager
def own_view_of_script() -> Iterator[None]:
    """For the thread of a worker."""
    token = _SHOWN.set({})
    try:
        yield
    finally:
        _SHOWN.reset(token)


def show_in_script(names: dict[str, Any]) -> None:
    """Has no effect outside `own_view_of_script`."""
    if names and (shown := _SHOWN.get(None)) is not None:
        shown.update(names)
        if type(script := sys.modules["__main__"]) is ModuleType:
            script.__class__ = _Script
