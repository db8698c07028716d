"""The records of `execute_and_collect`, between the workers and the script that reads them."""

import threading
from collections import deque

from headrace._engine.operators.client_sinks import Collected

_MAX_BYTES = 16 << 20


class CollectedChunks:
    """A reader that falls behind holds the workers back."""

    def __init__(self) -> None:
        self._chunks: deque[bytes] = deque()
        self._bytes = 0
        self._numbers: dict[str, int] = {}
        self._is_closed = False
        self._changed = threading.Condition()

    def put(self, collected: Collected) -> None:
        with self._changed:
            self._changed.wait_for(lambda: self._bytes < _MAX_BYTES or self._is_closed)
            # A restore commits again what may have been committed already.
            if collected.number > self._numbers.get(collected.writer, 0):
                self._numbers[collected.writer] = collected.number
                self._chunks.append(collected.records)
                self._bytes += len(collected.records)
                self._changed.notify_all()

    def take(self) -> bytes | None:
        """The next chunk; None once the job has ended and all are taken."""
        with self._changed:
            self._changed.wait_for(lambda: self._chunks or self._is_closed)
            if not self._chunks:
                return None
            self._bytes -= len(self._chunks[0])
            self._changed.notify_all()
            return self._chunks.popleft()

    def close(self) -> None:
        with self._changed:
            self._is_closed = True
            self._changed.notify_all()
