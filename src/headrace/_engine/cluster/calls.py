"""Calls to Ray from the background threads of a script, which may leave Ray at any time.

Ray ends the process with status 1 if a thread is inside it as it shuts down, and a later call
would start a new cluster.
"""

import atexit
import threading
from collections.abc import Iterator
from concurrent.futures import wait
from contextlib import contextmanager
from typing import Any

from headrace._engine.cluster.connection import ray
from headrace._engine.core.errors import HeadraceError

_LOOK_SECONDS = 0.5
_PATIENCE_SECONDS = 5
_CALLING = threading.Lock()
_IS_EXITING = threading.Event()


class LeftRayError(HeadraceError):
    def __init__(self) -> None:
        super().__init__("the script has left Ray")


@atexit.register  # after Ray's own handler, so as to run before it
def _stop_calling() -> None:
    _IS_EXITING.set()
    if _CALLING.acquire(timeout=_PATIENCE_SECONDS):
        _CALLING.release()


def require_joined() -> None:
    if _IS_EXITING.is_set() or not ray.is_initialized():
        raise LeftRayError


@contextmanager
def in_ray() -> Iterator[None]:
    """For a call that does not wait."""
    with _CALLING:
        require_joined()
        yield


def call(method: Any, *arguments: Any, timeout: float | None = None) -> Any:
    """As `ray.get(method.remote(...))`, but it waits outside Ray."""
    with in_ray():
        answer = method.remote(*arguments).future()
    while not (timeout or wait([answer], _LOOK_SECONDS).done):
        require_joined()
    return answer.result(timeout)
