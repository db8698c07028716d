"""What the hosts of real workers share: a thread for I/O, and a calm garbage collector."""

import queue
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from headrace._engine.core.clock import Clock
from headrace._engine.hosts.child_pools import support_multiprocessing
from headrace._engine.process.gc_schedule import calm_collector
from headrace._engine.process.signals import deaf_threads
from headrace._engine.state.script_view import own_view_of_script

_DRAIN_SECONDS = 1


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
        support_multiprocessing()
        try:
            with calm_collector(), own_view_of_script():
                yield
        finally:
            self._work.put(None)
            thread.join(_DRAIN_SECONDS)

    def _run_background(self) -> None:
        for work in iter(self._work.get, None):
            work()
