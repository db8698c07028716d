"""What a coordinator has for its client, kept until the client has taken it."""

import os
import threading
from collections import deque
from typing import Any

from headrace._engine.operators.client_sinks import Collected
from headrace._engine.transport.relay import Printed

Cursor = tuple[bytes, int]
"""Which coordinator's feed, and how many of its items the client has."""

_MAX_BYTES = 16 << 20
_POLL_SECONDS = 5
_GATHER_SECONDS = 0.1
"""A call through Ray costs both sides a millisecond, which is too much for each printed line."""


def _size(item: Any) -> int:
    if isinstance(item, Printed):
        return len(item.text)
    return len(item.records) if isinstance(item, Collected) else 0


class Feed:
    def __init__(self) -> None:
        self._name = os.urandom(8)
        self._items: deque[Any] = deque()
        self._taken = self._bytes = self._last_output = 0
        self._changed = threading.Condition()
        self._is_urgent = threading.Event()

    def put(self, item: Any) -> None:
        """A client that falls behind holds the workers back."""
        size = _size(item)
        with self._changed:
            self._changed.wait_for(lambda: not size or self._bytes < _MAX_BYTES)
            self._items.append(item)
            self._bytes += size
            if size:
                self._last_output = self._taken + len(self._items)
            if not size or self._bytes >= _MAX_BYTES:
                self._is_urgent.set()
            self._changed.notify_all()

    def drain(self) -> None:
        """Wait until the client has the workers' output so far."""
        with self._changed:
            if (last := self._last_output) > self._taken:
                self._is_urgent.set()
            self._changed.wait_for(lambda: self._taken >= last)

    def take(self, cursor: Cursor | None, wait: bool = True) -> tuple[Cursor, list[Any]]:
        with self._changed:
            while cursor and cursor[0] == self._name and self._taken < cursor[1]:
                self._bytes -= _size(self._items.popleft())
                self._taken += 1
            self._changed.notify_all()
            self._changed.wait_for(lambda: self._items, _POLL_SECONDS if wait else 0)
        self._is_urgent.wait(_GATHER_SECONDS if wait else 0)
        with self._changed:
            self._is_urgent.clear()
            return (self._name, self._taken + len(self._items)), [*self._items]
