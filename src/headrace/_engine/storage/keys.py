"""The configuration of remote file systems. As in Flink, it holds for a whole process."""

import threading
from collections.abc import Callable, Mapping
from typing import TypeVar

from headrace._engine.core.errors import InvalidJobError
from headrace._engine.storage.base import Storage

T = TypeVar("T")
Factory = Callable[[Mapping[str, str]], Storage]

_lock = threading.Lock()
_keys: dict[str, str] = {}
_made: dict[Factory, Storage] = {}


def configure(keys: Mapping[str, str], others_are_running: bool = False) -> None:
    """Take a job's storage keys. One that has none shares those of the jobs that are running."""
    with _lock:
        if others_are_running and keys in (_keys, {}):
            return
        if others_are_running and (_keys or _made):
            differing = min(key for key in {*keys, *_keys} if keys.get(key) != _keys.get(key))
            raise InvalidJobError(
                f"another job in this process runs with another value of {differing}. Give both "
                "the same storage keys, or start each from a script of its own"
            )
        _keys.clear()
        _keys.update(keys)
        _made.clear()  # the environment, which clients read too, may have changed


def shared(factory: Factory) -> Storage:
    """One for the process, since it holds connections."""
    with _lock:
        if factory not in _made:
            _made[factory] = factory(dict(_keys))
        return _made[factory]


def parsed(keys: Mapping[str, str], key: str, parse: Callable[[object], T], default: T) -> T:
    """For values that are no secret."""
    try:
        return parse(keys[key]) if key in keys else default
    except ValueError as expected:
        raise InvalidJobError(f"{key} needs {expected}, not {keys[key]!r}") from None
