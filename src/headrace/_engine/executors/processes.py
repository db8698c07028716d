"""Workers as child processes of the script's."""

import linecache
import os
import pickle
import queue
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from multiprocessing.connection import Connection
from typing import Any

from headrace._engine.core import options
from headrace._engine.core.aliasing import is_aliased
from headrace._engine.executors.child import Heartbeat, Setup
from headrace._engine.executors.relay import Logged, LoggingSetup, Printed
from headrace._engine.runtime.failures import describe_failure
from headrace._engine.runtime.messages import Deployment, Done, Failure, Shutdown, Stuck

_BOOT = (
    "import sys; sys.path[:] = sys.argv[2:]; "
    "from headrace._engine.executors.child import main; main(int(sys.argv[1]))"
)
_MAX_SOCKET_FOLDER_LENGTH = 60
_MIN_START_SECONDS = 30
_MAX_HEARTBEAT_SECONDS = 0.5


def _heartbeat_seconds(timeout: float) -> float:
    return min(timeout / 4, _MAX_HEARTBEAT_SECONDS)


class _Child:
    """A process, with a thread for each direction so that the supervisor never waits for it."""

    def __init__(
        self, index: int, listener: socket.socket, timeout: float, report: Callable[[Any], None]
    ) -> None:
        self.stuck: Stuck | None = None
        self._index = index
        self._timeout = timeout
        self._report = report
        self._outbox: queue.SimpleQueue[Any] = queue.SimpleQueue()
        ours, theirs = socket.socketpair()
        with ours, theirs:
            self.process = subprocess.Popen(
                [sys.executable, "-c", _BOOT, str(theirs.fileno()), *map(str, sys.path)],
                stdin=subprocess.DEVNULL if index else None,  # the first worker may read it
                pass_fds=[theirs.fileno(), listener.fileno()],
            )
            self._inbox = Connection(os.dup(ours.fileno()), writable=False)
            sending = Connection(ours.detach(), readable=False)
        self._reader = threading.Thread(target=self._read, name="headrace-child", daemon=True)
        self._reader.start()
        threading.Thread(target=self._write, args=[sending], daemon=True).start()

    def send(self, message: Any) -> None:
        self._outbox.put(message)

    def reap(self, deadline: float) -> None:
        self._reader.join(max(deadline - time.monotonic(), 0))
        self.process.kill()
        self.process.wait()
        self._outbox.put(None)

    def _write(self, connection: Connection) -> None:
        with connection, suppress(OSError):
            for message in iter(self._outbox.get, None):
                connection.send(message)

    def _read(self) -> None:
        has_said_why = False
        timeout = max(self._timeout, _MIN_START_SECONDS)
        with self._inbox, suppress(EOFError, OSError):
            # The second wait is for a job that was suspended as a whole, and has just woken.
            while self._inbox.poll(timeout) or self._inbox.poll(2 * _heartbeat_seconds(timeout)):
                timeout = self._timeout
                message = pickle.loads(self._inbox.recv_bytes())
                has_said_why = has_said_why or isinstance(message, (Done, Failure))
                self._take(message)
            self._report(Failure(f"{self._name()} has not answered for {timeout:g} s"))
            self.process.kill()
            return
        if not has_said_why:
            self._report(self._describe_death(self.process.wait()))

    def _take(self, message: Any) -> None:
        if isinstance(message, Heartbeat):
            self.stuck = message.stuck
        elif isinstance(message, Logged):
            try:
                message.deliver()
            except Exception as error:  # from a filter or a handler of the script's
                self._report(describe_failure(error, "logging"))
        elif isinstance(message, Printed):
            try:
                message.deliver()
            except (OSError, ValueError) as error:
                self._report(
                    Failure(f"standard output cannot be written: {error}", can_restart=False)
                )
        else:
            self._report(message)

    def _name(self) -> str:
        return f"worker {self._index + 1} (process {self.process.pid})"

    def _describe_death(self, status: int) -> Failure:
        if status == -signal.SIGKILL:  # from outside, so no sign of a fault that would come again
            return Failure(f"{self._name()} was killed by SIGKILL, perhaps for lack of memory")
        how = (
            f"died of {signal.strsignal(-status)}" if status < 0 else f"exited with status {status}"
        )
        return Failure(f"{self._name()} {how}", culprit=f"worker {self._index}", signature=how)


class ProcessExecutor:
    """Call it from a thread that has the stop signals blocked, and that outlives the workers."""

    def __init__(self, report: Callable[[int, Any], None]) -> None:
        self._report = report
        self._children: list[_Child] = []
        self._socket_folder: str | None = None

    def start(self, deployments: list[Deployment]) -> None:
        # A socket's path is limited to about a hundred bytes.
        is_short = len(tempfile.gettempdir()) <= _MAX_SOCKET_FOLDER_LENGTH
        self._socket_folder = tempfile.mkdtemp(prefix="headrace-", dir=None if is_short else "/tmp")
        addresses = [f"{self._socket_folder}/{n}" for n in range(len(deployments))]
        timeout = deployments[0].plan.settings[options.HEARTBEAT_TIMEOUT] / 1000
        report = partial(self._report, deployments[0].attempt.number)
        secret = os.urandom(32)
        cells = {name: e for name, e in linecache.cache.copy().items() if e[1:2] == (None,)}
        for deployment, address in zip(deployments, addresses, strict=True):
            with socket.socket(socket.AF_UNIX) as listener:
                listener.bind(address)
                listener.listen(len(addresses))
                self._children.append(_Child(deployment.worker, listener, timeout, report))
                setup = Setup(
                    deployment,
                    listener.fileno(),
                    addresses,
                    secret,
                    sys.argv,
                    LoggingSetup(),
                    is_aliased(),
                    _heartbeat_seconds(timeout),
                    cells,
                )
            self._children[-1].send(setup)

    def send(self, worker: int, message: Any) -> None:
        self._children[worker].send(message)

    def stuck(self) -> list[Stuck]:
        return [child.stuck for child in self._children if child.stuck]

    def stop(self, grace_seconds: float) -> None:
        children, self._children = self._children, []
        deadline = time.monotonic() + grace_seconds
        for child in children:
            child.send(Shutdown())
        for child in children:
            child.reap(deadline)
        if self._socket_folder:
            shutil.rmtree(self._socket_folder, ignore_errors=True)
            self._socket_folder = None
