"""Workers as Ray's tasks. Each starts a process, which calls the coordinator back."""

import os
import queue
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any

from headrace._engine.cluster.connection import ray
from headrace._engine.cluster.node import Hello, Ticket, host_worker
from headrace._engine.cluster.nodes import Nodes
from headrace._engine.cluster.placement import Placement
from headrace._engine.core import options
from headrace._engine.hosts.child import LinkLost, Setup
from headrace._engine.hosts.script import Script
from headrace._engine.protocol.messages import Deployment, Failure
from headrace._engine.transport.connections import Address, Connection, Credentials, Door, listen_on
from headrace._engine.transport.tls import Certificates
from headrace._engine.transport.worker_connection import (
    MIN_START_SECONDS,
    ConnectedExecutor,
    WorkerConnection,
)

_EXIT_SECONDS = 1
"""How long the news of a process's end may take."""
_POLL_SECONDS = 0.1

_host_worker = ray.remote(max_retries=0, max_calls=0)(host_worker)


class _Task(WorkerConnection):
    def start(
        self, ticket: Ticket, placement: Placement, nodes: Nodes, peers: list[WorkerConnection]
    ) -> None:
        assert placement.group
        self.hello: Hello | None = None
        self._node = placement.group.nodes[self.worker]
        self._nodes = nodes
        self._peers = peers
        needs = dict(placement.needs)
        self.result = _host_worker.options(
            name=f"headrace worker {self.worker + 1}",
            num_cpus=needs.pop("CPU"),
            num_gpus=needs.pop("GPU", None),
            memory=needs.pop("memory", None),
            resources=needs,
            scheduling_strategy=ray.util.scheduling_strategies.PlacementGroupSchedulingStrategy(
                placement.group.handle, self.worker
            ),
        ).remote(ticket)

    @property
    def name(self) -> str:
        process = f"process {self.hello.pid} " if self.hello else ""
        return f"worker {self.worker + 1} ({process}on {self._nodes.address(self._node)})"

    def take(self, message: Any) -> None:
        if isinstance(message, LinkLost):
            # If the other has ended, its own report says more, and comes first.
            timer = threading.Timer(2 * _EXIT_SECONDS, self._judge, [message])
            timer.daemon = True
            timer.start()
        else:
            super().take(message)

    def _judge(self, lost: LinkLost) -> None:
        if not (other := self._peers[lost.other]).has_said_why:
            self.report(Failure(f"{self.name} has lost its link to {other.name}: {lost.reason}"))

    def describe_death(self) -> Failure:
        try:
            return self.describe_exit(*ray.get(self.result, timeout=_EXIT_SECONDS))
        except ray.exceptions.OutOfMemoryError:
            return Failure(f"{self.name} was killed by Ray, since its node is short of memory")
        except (ray.exceptions.RayError, TimeoutError):
            return Failure(f"{self.name} was lost, perhaps with its node")

    def kill(self) -> None:
        try:
            ray.get(self.result, timeout=_POLL_SECONDS)
        except (ray.exceptions.RayError, TimeoutError):
            self._nodes.suspect(self._node)
            ray.cancel(self.result, force=True)


class RayExecutor(ConnectedExecutor):
    """Each attempt has a port and a secret of its own, which keep out workers of an earlier one."""

    def __init__(
        self, placement: Placement, nodes: Nodes, script: Script, report: Callable[[int, Any], None]
    ) -> None:
        super().__init__()
        self._placement = placement
        self._nodes = nodes
        self._script = script
        self._report = report
        self._is_stopped = threading.Event()
        self._gatherer: threading.Thread | None = None

    def start(self, deployments: list[Deployment]) -> None:
        settings = deployments[0].plan.settings
        timeout = settings[options.HEARTBEAT_TIMEOUT] / 1000
        report = partial(self._report, deployments[0].attempt.number)
        patience = max(timeout, MIN_START_SECONDS)
        credentials = Credentials(os.urandom(32), patience, Certificates.of(settings))
        listener = listen_on(ray.util.get_node_ip_address())
        tasks = [_Task(each.worker, timeout, report) for each in deployments]
        self._lines = [*tasks]
        for task in tasks:
            ticket = Ticket(task.worker, listener.getsockname()[:2], credentials)
            task.start(ticket, self._placement, self._nodes, self._lines)
        self._is_stopped.clear()
        work = partial(self._gather, Door(listener, credentials), credentials, tasks, deployments)
        self._gatherer = threading.Thread(target=work, name="headrace-gather", daemon=True)
        self._gatherer.start()

    def _gather(
        self,
        door: Door,
        credentials: Credentials,
        tasks: list[_Task],
        deployments: list[Deployment],
    ) -> None:
        connections: dict[tuple[int, bool], Connection] = {}
        deadline = time.monotonic() + credentials.patience_seconds
        while len(connections) < 2 * len(tasks) and not self._is_stopped.is_set():
            with suppress(queue.Empty):
                hello, connection = door.arrivals.get(timeout=_POLL_SECONDS)
                connections[hello.worker, hello.is_from_worker], tasks[hello.worker].hello = (
                    connection,
                    hello,
                )
                continue
            if failure := _failure_to_start(tasks, deadline):
                tasks[0].report(failure)
                break
        door.close()
        if len(connections) < 2 * len(tasks):
            for connection in connections.values():
                connection.socket.close()
            return
        addresses: list[Address] = [task.hello.address for task in tasks if task.hello]
        for task, deployment in zip(tasks, deployments, strict=True):
            setup = Setup(deployment, addresses, credentials, self._script)
            task.connect(connections[task.worker, True], connections[task.worker, False], setup)

    def stop(self, grace_seconds: float) -> None:
        self._is_stopped.set()
        if self._gatherer:
            self._gatherer.join()
        self._placement.forget()
        super().stop(grace_seconds)


def _failure_to_start(tasks: list[_Task], deadline: float) -> Failure | None:
    by_result = {task.result: task for task in tasks}
    if ended := ray.wait([*by_result], timeout=0)[0]:
        return by_result[ended[0]].describe_death()
    if time.monotonic() > deadline:
        late = next((task for task in tasks if not task.hello), tasks[0])
        return Failure(f"{late.name} has not started in time")
    return None
