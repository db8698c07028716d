"""What passes between the thread of a `SourceFunction` and the worker's.

The thread appends to a buffer under the checkpoint lock, and the worker takes from it. The worker
never waits for the lock: it asks for it, and is woken when the thread lets go. The thread waits for
room before it takes the lock, and with the lock only if it emits very much at once.
"""

import sys
import threading
from collections import deque
from collections.abc import Callable
from typing import Any

from headrace._engine.core.arguments import describe
from headrace._engine.core.clock import MAX_TIMESTAMP, MIN_TIMESTAMP
from headrace._engine.core.elements import Idleness, Watermark
from headrace._engine.core.io_functions import SourceFunction
from headrace._engine.core.time_units import refuse_float_seconds, warn_of_wrong_unit
from headrace._engine.operators.base import EVENT, Output
from headrace._engine.state.copying import ATOMS, isolate

_FULL = 1024
_FULL_WITH_LOCK = 4 * _FULL


class SourceCancelled(BaseException):
    """Ends a `run` that goes on emitting. It is no Exception, so that `run` cannot swallow it."""


class CheckpointLock:
    def __init__(self, buffer: deque[Output], wake_worker: Callable[[], None]) -> None:
        self.is_cancelled = False
        self._buffer = buffer
        self._wake_worker = wake_worker
        self._lock = threading.RLock()
        self._changed = threading.Condition()
        self._is_wanted = False
        self.worker_has_it = False
        # These two belong to whoever has the lock.
        self._depth = 0
        self._was_left_by_error = False
        """State and records may then disagree, so no snapshot is taken until `run` goes on."""

    def __enter__(self) -> None:
        self._lock.acquire()
        if not self._depth:
            if self._was_left_by_error and sys.exception() is None:
                self._was_left_by_error = False
            while self._must_give_way():
                self._lock.release()
                self._wake_worker()
                self._wait_while(self._must_give_way)
                self._lock.acquire()
        self._depth += 1

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        self._depth -= 1
        is_outermost = not self._depth
        if kind and is_outermost:
            self._was_left_by_error = True
        self._lock.release()
        if is_outermost and self._is_wanted:
            self._wake_worker()

    def forgive_error(self) -> None:
        """`run` has caught it, and returned."""
        self._was_left_by_error = False

    def _must_give_way(self) -> bool:
        is_wanted = self._is_wanted and not self._was_left_by_error
        return not self.is_cancelled and (is_wanted or len(self._buffer) >= _FULL)

    def wait_for_room(self) -> None:
        """With the lock held."""
        if not self.worker_has_it:
            self._wait_while(lambda: len(self._buffer) >= _FULL and not self.is_cancelled)

    def _wait_while(self, condition: Callable[[], bool]) -> None:
        with self._changed:
            self._changed.wait_for(lambda: not condition())

    # The worker's side

    def try_to_take(self) -> bool:
        self._is_wanted = True
        if not self._lock.acquire(blocking=False):
            return False
        if self._was_left_by_error:
            self._lock.release()
            return False
        self.worker_has_it, self._depth = True, 1
        return True

    def give_back(self) -> None:
        self._is_wanted = False
        if self.worker_has_it:
            self.worker_has_it, self._depth = False, 0
            self._lock.release()
        self.notify()

    def notify(self) -> None:
        with self._changed:
            self._changed.notify_all()


class Context(SourceFunction.SourceContext):
    def __init__(
        self, wake_reader: Callable[[], None], wake_worker: Callable[[], None], run_id: str
    ) -> None:
        self._run_id = run_id
        self._knows_unit = False
        self.buffer: deque[Output] = deque()
        self.lock = CheckpointLock(self.buffer, wake_worker)
        self._wake_reader = wake_reader
        self._watermark = MIN_TIMESTAMP
        self._is_idle = False

    def collect(self, element: Any) -> None:
        self._emit(element if type(element) in ATOMS else isolate(element), None)

    def collect_with_timestamp(self, element: Any, timestamp: int) -> None:
        self._emit(isolate(element), self._millis("collect_with_timestamp", timestamp))

    def emit_watermark(self, mark: Watermark | int) -> None:
        given = mark.timestamp if isinstance(mark, Watermark) else mark
        # Only the end of the input may send the last watermark.
        timestamp = min(self._millis("emit_watermark", given), MAX_TIMESTAMP - 1)
        with self.lock:
            if timestamp > self._watermark:
                self._watermark = timestamp
                self._emit(EVENT, Watermark(timestamp))

    def mark_as_temporarily_idle(self) -> None:
        with self.lock:
            if not self._is_idle:
                self._emit(EVENT, Idleness(True))
                self._is_idle = True

    def get_checkpoint_lock(self) -> CheckpointLock:
        return self.lock

    def _emit(self, value: Any, detail: Any) -> None:
        buffer, lock = self.buffer, self.lock
        with lock:
            if len(buffer) >= _FULL_WITH_LOCK:
                lock.wait_for_room()
            if lock.is_cancelled:
                raise SourceCancelled
            added = 1
            if self._is_idle:
                self._is_idle, added = False, 2
                buffer.append((EVENT, Idleness(False)))
            buffer.append((value, detail))
            if len(buffer) <= added:
                self._wake_reader()

    def _millis(self, call: str, timestamp: Any) -> int:
        if not hasattr(timestamp, "__index__"):
            refuse_float_seconds(timestamp, f"the time given to {call}()")
            raise TypeError(
                f"{call}() needs whole milliseconds since 1970, not {describe(timestamp)}"
            )
        if not self._knows_unit:
            self._knows_unit = True
            warn_of_wrong_unit(int(timestamp), f"the first time given to {call}()", self._run_id)
        return int(timestamp)
