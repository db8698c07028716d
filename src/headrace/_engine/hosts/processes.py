"""Workers as child processes of the script's."""

import os
import shutil
import socket
import subprocess
import tempfile
from collections.abc import Callable
from functools import partial
from typing import Any

from headrace._engine.core import options
from headrace._engine.hosts.child import Setup, command_for, main
from headrace._engine.hosts.script import Script
from headrace._engine.protocol.messages import Deployment, Failure
from headrace._engine.transport.connections import Address, Connection, Credentials
from headrace._engine.transport.worker_connection import (
    MIN_START_SECONDS,
    ConnectedExecutor,
    WorkerConnection,
)

_MAX_SOCKET_FOLDER_LENGTH = 60


class _Child(WorkerConnection):
    def start(self, listener: socket.socket, setup: Setup) -> None:
        (incoming, their_outgoing), (outgoing, their_incoming) = (
            socket.socketpair(),
            socket.socketpair(),
        )
        with their_incoming, their_outgoing:
            descriptors = [each.fileno() for each in (their_incoming, their_outgoing, listener)]
            self._process = subprocess.Popen(
                command_for(main, *descriptors),
                stdin=subprocess.DEVNULL if self.worker else None,  # the first worker may read it
                pass_fds=descriptors,
            )
        self.connect(Connection(incoming), Connection(outgoing), setup)

    @property
    def name(self) -> str:
        return f"worker {self.worker + 1} (process {self._process.pid})"

    def describe_death(self) -> Failure:
        return self.describe_exit(self._process.wait())

    def kill(self) -> None:
        self._process.kill()
        self._process.wait()


class ProcessExecutor(ConnectedExecutor):
    """Call it from a thread that has the stop signals blocked, and that outlives the workers."""

    def __init__(self, report: Callable[[int, Any], None]) -> None:
        super().__init__()
        self._report = report
        self._socket_folder: str | None = None

    def start(self, deployments: list[Deployment]) -> None:
        # A socket's path is limited to about a hundred bytes.
        is_short = len(tempfile.gettempdir()) <= _MAX_SOCKET_FOLDER_LENGTH
        self._socket_folder = tempfile.mkdtemp(prefix="headrace-", dir=None if is_short else "/tmp")
        addresses: list[Address] = [f"{self._socket_folder}/{n}" for n in range(len(deployments))]
        timeout = deployments[0].plan.settings[options.HEARTBEAT_TIMEOUT] / 1000
        report = partial(self._report, deployments[0].attempt.number)
        credentials, script = Credentials(os.urandom(32), max(timeout, MIN_START_SECONDS)), Script()
        for deployment, address in zip(deployments, addresses, strict=True):
            with socket.socket(socket.AF_UNIX) as listener:
                listener.bind(address)
                listener.listen(len(addresses))
                child = _Child(deployment.worker, timeout, report)
                child.start(listener, Setup(deployment, addresses, credentials, script))
            self._lines.append(child)

    def stop(self, grace_seconds: float) -> None:
        super().stop(grace_seconds)
        if self._socket_folder:
            shutil.rmtree(self._socket_folder, ignore_errors=True)
            self._socket_folder = None
