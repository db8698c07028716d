"""What the hosts of real workers share: a thread for I/O, and a garbage collector set for state."""

import gc
import queue
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from headrace._engine.core.clock import Clock
from headrace._engine.executors.signals import deaf_threads

_DRAIN_SECONDS = 1

# Batches make many objects that die young without cycles, and passes over state are wasted.
_GC_THRESHOLDS = 100_000, 20, 10
_gc_lock = threading.Lock()
_gc_users: list[tuple[int, int, int]] = []


@contextmanager
def _calm_collector() -> Iterator[None]:
    with _gc_lock:
        _gc_users.append(gc.get_threshold())
        gc.set_threshold(*_GC_THRESHOLDS)
    try:
        yield
    finally:
        with _gc_lock:
            gc.set_threshold(*_gc_users.pop())


class ThreadedHost:
    clock = Clock()

    def __init__(self) -> None:
        self._work: queue.SimpleQueue[Callable[[], None] | None] = queue.SimpleQueue()

    def in_background(self, work: Callable[[], None]) -> None:
        self._work.put(work)

    @contextmanager
    def serving(self) -> Iterator[None]:
        thread = threading.Thread(target=self._run_background, name="headrace-io", daemon=True)
        with deaf_threads():
            thread.start()
        try:
            with _calm_collector():
                yield
        finally:
            self._work.put(None)
            thread.join(_DRAIN_SECONDS)

    def _run_background(self) -> None:
        for work in iter(self._work.get, None):
            work()
