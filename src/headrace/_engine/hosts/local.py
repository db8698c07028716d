"""Workers on the script's machine: one in the script's own process, or several in others."""

from collections.abc import Callable
from typing import Any

from headrace._engine.hosts.in_process import InProcessExecutor, WorkerThread
from headrace._engine.process.gc_schedule import free_what_a_worker_left
from headrace._engine.protocol.messages import Deployment, Executor, Stuck


class LocalExecutor:
    """Chooses for each attempt, since a job can be rescaled."""

    def __init__(self, thread: WorkerThread, report: Callable[[int, Any], None]) -> None:
        self._thread = thread
        self._report = report
        self._chosen: Executor = InProcessExecutor(report, thread)
        self._had_worker_here = False

    def start(self, deployments: list[Deployment]) -> None:
        if self._had_worker_here:
            free_what_a_worker_left()
        self._had_worker_here = len(deployments) == 1
        if self._had_worker_here:
            self._chosen = InProcessExecutor(self._report, self._thread)
        else:
            from headrace._engine.hosts.processes import ProcessExecutor

            self._chosen = ProcessExecutor(self._report)
        self._chosen.start(deployments)

    def send(self, worker: int, message: Any) -> None:
        self._chosen.send(worker, message)

    def stuck(self) -> list[Stuck]:
        return self._chosen.stuck()

    def stop(self, grace_seconds: float) -> None:
        self._chosen.stop(grace_seconds)
