"""The threads on which a supervisor does its slow I/O."""

import queue
import threading
from collections.abc import Callable
from contextvars import copy_context
from functools import partial

from headrace._engine.storage.remote import start_daemon
from headrace._engine.supervisor.background import Lane, WorkDone


class ThreadLanes:
    """A lane gets its thread with its first work. The threads are daemons, unlike those of an
    executor, so that a server which does not answer cannot keep the process from ending."""

    def __init__(self, post: Callable[[WorkDone], None]) -> None:
        self._post = post
        self._queues: dict[Lane, queue.SimpleQueue[Callable[[], None] | None]] = {}

    def submit(self, lane: Lane, work: Callable[[], WorkDone]) -> None:
        if lane not in self._queues:
            self._queues[lane] = queue.SimpleQueue()
            waiting = self._queues[lane]
            start_daemon(f"headrace-{lane.value}", partial(copy_context().run, _serve, waiting))
        self._queues[lane].put(lambda: self._post(work()))

    def wait_for(self, lane: Lane) -> None:
        if lane in self._queues:
            is_done = threading.Event()
            self._queues[lane].put(is_done.set)
            is_done.wait()

    def close(self) -> None:
        for waiting in self._queues.values():
            waiting.put(None)


def _serve(waiting: queue.SimpleQueue[Callable[[], None] | None]) -> None:
    while work := waiting.get():
        work()
        del work  # which may hold a whole snapshot
