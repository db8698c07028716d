"""One worker in the script's own process, where debuggers and notebooks can reach it."""

import pickle
import threading
from collections.abc import Callable
from functools import partial
from typing import Any, Protocol

from headrace._engine.hosts.host import ThreadedHost
from headrace._engine.process.signals import hear_signals
from headrace._engine.protocol.messages import Deployment, Shutdown, Stuck
from headrace._engine.worker.worker import Worker

_MAX_SLEEP_SECONDS = 3600


class WorkerThread(Protocol):
    """The thread that a worker borrows."""

    def run(self, work: Callable[[], None]) -> None:
        """Start `work` there, without waiting for it."""

    def interrupt(self) -> None:
        """Make `work` raise, if that can be done."""


class OwnThread:
    """A call that never returns is left behind, with its daemon thread."""

    def run(self, work: Callable[[], None]) -> None:
        def run() -> None:
            hear_signals()
            work()

        threading.Thread(target=run, name="headrace-worker", daemon=True).start()

    def interrupt(self) -> None:
        pass


class _Host(ThreadedHost):
    def __init__(self, deployment: Deployment, report: Callable[[Any], None]) -> None:
        super().__init__()
        self.report = report
        self.worker = Worker(deployment, self)
        self.has_left = threading.Event()
        self._woken = threading.Event()

    def send(self, worker: int, frame: Any) -> None:
        raise AssertionError("a single worker has no peers")

    def wake(self) -> None:
        self._woken.set()

    def serve(self) -> None:
        try:
            with self.serving():
                while not self.worker.is_over:
                    if seconds := self.worker.step():
                        self._woken.wait(min(seconds, _MAX_SLEEP_SECONDS))
                        self._woken.clear()
        finally:
            self.has_left.set()


class InProcessExecutor:
    def __init__(self, report: Callable[[int, Any], None], thread: WorkerThread) -> None:
        self._report = report
        self._thread = thread
        self._host: _Host | None = None

    def start(self, deployments: list[Deployment]) -> None:
        # A copy, so that the worker shares no more with the supervisor than a child would.
        deployment = pickle.loads(pickle.dumps(deployments[0]))
        self._host = _Host(deployment, partial(self._report, deployment.attempt.number))
        self._thread.run(self._host.serve)

    def send(self, worker: int, message: Any) -> None:
        if self._host:
            self._host.worker.post(message)

    def stuck(self) -> list[Stuck]:
        stuck = self._host and self._host.worker.stuck()
        return [stuck] if stuck else []

    def stop(self, grace_seconds: float) -> None:
        host, self._host = self._host, None
        if host:
            host.worker.post(Shutdown())
            if not host.has_left.wait(grace_seconds):
                self._thread.interrupt()
                host.has_left.wait(grace_seconds / 2)
            if host.has_left.is_set():
                del host.worker  # a borrowed thread holds the host until its next work
