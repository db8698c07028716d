"""A worker in a process of its own. It does not run the user's script, and dies with its parent."""

import io
import linecache
import os
import signal
import socket
import sys
import threading
import time
from contextlib import suppress
from dataclasses import dataclass
from multiprocessing.connection import Connection
from typing import Any, NoReturn

from headrace._engine.core.aliasing import alias_pyflink
from headrace._engine.executors.host import ThreadedHost
from headrace._engine.executors.mesh import Mesh
from headrace._engine.executors.relay import LinesToParent, LoggingSetup
from headrace._engine.executors.signals import STOP_SIGNALS, deaf_threads
from headrace._engine.runtime.messages import Deployment, Stuck
from headrace._engine.runtime.worker import Worker
from headrace._engine.storage import keys


@dataclass
class Setup:
    """The first message: what the script's process would have given a worker of its own."""

    deployment: Deployment
    listener: int
    addresses: list[str]
    secret: bytes
    argv: list[str]
    logging: LoggingSetup
    aliases_pyflink: bool
    heartbeat_seconds: float
    cells: dict[str, Any]
    """The entries of `linecache` that no file stands behind, such as a notebook's cells."""


@dataclass
class Heartbeat:
    stuck: Stuck | None


class _Host(ThreadedHost):
    def __init__(self, control: Connection) -> None:
        super().__init__()
        self.mesh = Mesh()
        self.send = self.mesh.send
        self.wake = self.mesh.wake
        self._control = control
        self._lock = threading.Lock()

    def report(self, message: Any) -> None:
        with self._lock:
            try:
                self._control.send(message)
            except ConnectionError:
                os._exit(1)

    def listen(self, worker: Worker) -> NoReturn:
        with suppress(EOFError, OSError):
            while True:
                worker.post(self._control.recv())
        os._exit(1)

    def beat(self, worker: Worker, seconds: float) -> NoReturn:
        while True:
            self.report(Heartbeat(worker.stuck()))
            time.sleep(seconds)


def _die_with_parent() -> None:
    """The listening thread does that too, but not while a C call keeps the interpreter's lock."""
    if sys.platform == "linux":
        import ctypes

        set_parent_death_signal = 1
        ctypes.CDLL(None).prctl(set_parent_death_signal, signal.SIGKILL)


def _follow_parent(setup: Setup, host: _Host) -> None:
    sys.argv = setup.argv
    linecache.cache.update(setup.cells)
    if setup.aliases_pyflink:
        alias_pyflink()
    setup.logging.mirror(host.report)
    keys.configure(setup.deployment.plan.settings.storage_keys)


def main(control_descriptor: int) -> None:
    # The supervisor decides what a signal means. They came blocked, so none has been missed.
    for number in STOP_SIGNALS:
        signal.signal(number, lambda *_: None)
    signal.pthread_sigmask(signal.SIG_UNBLOCK, STOP_SIGNALS)
    _die_with_parent()
    os.set_inheritable(control_descriptor, False)
    control = Connection(control_descriptor)
    try:
        setup: Setup = control.recv()
    except (EOFError, OSError):
        return
    host = _Host(control)
    _follow_parent(setup, host)
    output: Any = LinesToParent(host.report)
    sys.stdout = io.TextIOWrapper(output, "utf-8", "surrogatepass", write_through=True)

    worker = Worker(setup.deployment, host)
    with deaf_threads():
        threading.Thread(target=host.listen, args=[worker], daemon=True).start()
        beat = threading.Thread(
            target=host.beat, args=[worker, setup.heartbeat_seconds], daemon=True
        )
        beat.start()
    listener = socket.socket(fileno=setup.listener)
    try:
        host.mesh.connect(setup.deployment.worker, listener, setup.addresses, setup.secret)
    except (EOFError, OSError):
        threading.Event().wait()  # a peer has died, which the supervisor sees and acts on
    with host.serving():
        while not worker.is_over:
            host.mesh.poll(worker.step(), worker.receive)
    output.finish()
    sys.stderr.flush()
    os._exit(0)  # freeing a large heap object by object takes long, and gains nothing
