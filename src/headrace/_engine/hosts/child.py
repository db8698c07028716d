"""A worker in a process of its own. It does not run the user's script, and dies with its parent."""

import os
import signal
import socket
import sys
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, NoReturn

from headrace._engine.core import options
from headrace._engine.hosts.child_pools import end_helpers
from headrace._engine.hosts.host import ThreadedHost
from headrace._engine.hosts.script import Script
from headrace._engine.process.signals import STOP_SIGNALS, deaf_threads, hear_signals, take_signal
from headrace._engine.protocol.messages import Deployment
from headrace._engine.storage import keys
from headrace._engine.transport.connections import Address, Connection, Credentials
from headrace._engine.transport.mesh import Mesh
from headrace._engine.transport.relay import LinesToParent
from headrace._engine.transport.worker_connection import Heartbeat, heartbeat_seconds
from headrace._engine.worker.worker import Worker


@dataclass
class Setup:
    """The first message."""

    deployment: Deployment
    addresses: list[Address]
    credentials: Credentials
    script: Script


@dataclass(frozen=True)
class LinkLost:
    """A worker on a cluster no longer reaches another, which may just have ended."""

    other: int
    reason: str


class _Host(ThreadedHost):
    def __init__(self, outgoing: Connection, is_remote: bool) -> None:
        super().__init__()
        self.mesh = Mesh(self._on_lost)
        self.send = self.mesh.send
        self.wake = self.mesh.wake
        self._outgoing = outgoing
        # On one machine a lost peer has died, which the supervisor sees.
        self._reports_loss = is_remote
        self._lock = threading.RLock()

    def _on_lost(self, other: int, reason: str) -> None:
        if self._reports_loss:
            self._reports_loss = False  # the attempt is over with the first
            self.report(LinkLost(other, reason))

    def report(self, message: Any) -> None:
        with self._lock:
            try:
                self._outgoing.send(message)
            except OSError:
                os._exit(1)

    def listen(self, incoming: Connection, worker: Worker) -> NoReturn:
        with suppress(OSError):
            while True:
                if not isinstance(message := incoming.receive(), Heartbeat):
                    worker.post(message)
        os._exit(1)

    def beat(self, worker: Worker, seconds: float) -> NoReturn:
        while True:
            self.report(Heartbeat(worker.stuck()))
            time.sleep(seconds)


def command_for(function: Callable[..., None], *arguments: int) -> list[str]:
    """Calls the function in a new interpreter, with this one's path."""
    code = (
        "import sys; sys.path[:] = sys.argv[1:]; "
        f"from {function.__module__} import {function.__name__} as main; main(*{arguments})"
    )
    return [sys.executable, "-c", code, *map(str, sys.path)]


def become_child() -> None:
    # The supervisor decides what a signal means. They came blocked, so none has been missed.
    for number in STOP_SIGNALS:
        take_signal(number, lambda *_: None)
    hear_signals()
    # The listening thread would end the process too, but not while a C call keeps the GIL.
    if sys.platform == "linux":
        import ctypes

        set_parent_death_signal = 1
        ctypes.CDLL(None).prctl(set_parent_death_signal, signal.SIGKILL)


def main(*descriptors: int) -> None:
    become_child()
    for descriptor in descriptors:
        os.set_inheritable(descriptor, False)
    incoming, outgoing, listener = (socket.socket(fileno=each) for each in descriptors)
    serve(Connection(incoming), Connection(outgoing), listener, is_remote=False)


def serve(
    incoming: Connection, outgoing: Connection, listener: socket.socket, is_remote: bool
) -> None:
    try:
        setup: Setup = incoming.receive()
    except OSError:
        return
    settings = setup.deployment.plan.settings
    timeout = settings[options.HEARTBEAT_TIMEOUT] / 1000
    host = _Host(outgoing, is_remote)
    setup.script.follow(host.report)
    keys.configure(settings.storage_keys)
    outputs = [LinesToParent.replace("stdout", host.report)]
    if is_remote:
        outputs.append(LinesToParent.replace("stderr", host.report))
        incoming.socket.settimeout(timeout)

    worker = Worker(setup.deployment, host)
    with deaf_threads():
        threading.Thread(target=host.listen, args=[incoming, worker], daemon=True).start()
        beat = threading.Thread(
            target=host.beat, args=[worker, heartbeat_seconds(timeout)], daemon=True
        )
        beat.start()
    index = setup.deployment.worker
    if not host.mesh.connect(index, listener, setup.addresses, setup.credentials, timeout):
        threading.Event().wait()  # for the supervisor to end the attempt
    with host.serving():
        while not worker.is_over:
            host.mesh.poll(worker.step(), worker.receive)
    for output in outputs:
        output.finish()
    sys.stderr.flush()
    end_helpers()
    os._exit(0)  # freeing a large heap object by object takes long, and gains nothing
