"""The supervisor's end of its connections to one worker process."""

import queue
import signal
import threading
import time
from abc import ABC, abstractmethod
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from headrace._engine.protocol.messages import Done, Failure, Shutdown, Stuck
from headrace._engine.transport.connections import Connection

MIN_START_SECONDS = 30
_MAX_HEARTBEAT_SECONDS = 0.5


def heartbeat_seconds(timeout: float) -> float:
    return min(timeout / 4, _MAX_HEARTBEAT_SECONDS)


@dataclass
class Heartbeat:
    stuck: Stuck | None = None


class WorkerConnection(ABC):
    """A thread for each direction, so that the supervisor never waits for the worker."""

    def __init__(self, worker: int, timeout: float, report: Callable[[Any], None]) -> None:
        self.worker = worker
        self.stuck: Stuck | None = None
        self.has_said_why = False
        """Whether the worker has reported its end."""
        self.report = report
        self._timeout = timeout
        self._outbox: queue.SimpleQueue[Any] = queue.SimpleQueue()
        self._connections: tuple[Connection, ...] = ()
        self._reader: threading.Thread | None = None

    @property
    @abstractmethod
    def name(self) -> str: ...

    @abstractmethod
    def describe_death(self) -> Failure: ...

    @abstractmethod
    def kill(self) -> None: ...

    def connect(self, incoming: Connection, outgoing: Connection, setup: Any) -> None:
        """`setup` goes first, and then what has been sent meanwhile."""
        self._connections = incoming, outgoing
        reader = threading.Thread(
            target=self._read, args=[incoming], name="headrace-child", daemon=True
        )
        reader.start()
        self._reader = reader
        threading.Thread(target=self._write, args=[outgoing, setup], daemon=True).start()

    def send(self, message: Any) -> None:
        self._outbox.put(message)

    def reap(self, deadline: float) -> None:
        if self._reader:
            self._reader.join(max(deadline - time.monotonic(), 0))
        self.kill()
        self._outbox.put(None)
        for connection in self._connections:
            connection.cut()

    def _write(self, connection: Connection, message: Any) -> None:
        with connection.socket, suppress(OSError):
            while message is not None:
                connection.send(message)
                try:
                    message = self._outbox.get(timeout=heartbeat_seconds(self._timeout))
                except queue.Empty:
                    message = Heartbeat()

    def _read(self, connection: Connection) -> None:
        timeout = max(self._timeout, MIN_START_SECONDS)
        try:
            with connection.socket:
                while True:
                    connection.socket.settimeout(timeout)
                    self.take(connection.receive())
                    timeout = self._timeout
        except TimeoutError:
            self.kill()
            self.report(Failure(f"{self.name} has not answered for {timeout:g} s"))
        except OSError:
            if not self.has_said_why:
                self.report(self.describe_death())

    def take(self, message: Any) -> None:
        self.has_said_why = self.has_said_why or isinstance(message, (Done, Failure))
        if isinstance(message, Heartbeat):
            self.stuck = message.stuck
        else:
            self.report(message)

    def describe_exit(self, status: int, last_words: str = "") -> Failure:
        if status == -signal.SIGKILL:  # from outside, so no sign of a fault that would come again
            return Failure(f"{self.name} was killed by SIGKILL, perhaps for lack of memory")
        how = (
            f"died of {signal.strsignal(-status)}" if status < 0 else f"exited with status {status}"
        )
        return Failure(f"{self.name} {how}", last_words, f"worker {self.worker}", how)


class ConnectedExecutor:
    """What executors share whose workers are processes."""

    def __init__(self) -> None:
        self._lines: list[WorkerConnection] = []

    def send(self, worker: int, message: Any) -> None:
        self._lines[worker].send(message)

    def stuck(self) -> list[Stuck]:
        return [line.stuck for line in self._lines if line.stuck]

    def stop(self, grace_seconds: float) -> None:
        lines, self._lines = self._lines, []
        deadline = time.monotonic() + grace_seconds
        for line in lines:
            line.send(Shutdown())
        for line in lines:
            line.reap(deadline)
