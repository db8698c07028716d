"""Connections between a job's processes. A peer proves a secret before anything is unpickled."""

import pickle
import queue
import socket
import struct
import threading
from collections import deque
from contextlib import suppress
from dataclasses import dataclass, field
from multiprocessing import AuthenticationError
from multiprocessing.connection import answer_challenge, deliver_challenge
from typing import TYPE_CHECKING, Any

from headrace._engine.process.forks import keep_from_forks
from headrace._engine.process.signals import deaf_threads

if TYPE_CHECKING:
    from headrace._engine.transport.tls import Certificates

Address = str | tuple[str, int]
"""A Unix socket's path, or a host and a port."""

_LENGTH = struct.Struct("<Q")
_WAKING_SECONDS = 1
_MAX_UNPROVEN = 128


class Connection:
    """Whole messages over a blocking socket. One thread at a time may use it."""

    def __init__(self, sock: socket.socket) -> None:
        self.socket = keep_from_forks(sock)

    def send(self, message: Any) -> None:
        self.send_bytes(pickle.dumps(message, pickle.HIGHEST_PROTOCOL))

    def receive(self) -> Any:
        return pickle.loads(self.recv_bytes())

    def send_bytes(self, data: bytes) -> None:
        self.socket.sendall(_LENGTH.pack(len(data)) + data)

    def recv_bytes(self, limit: int | None = None) -> bytes:
        """Named as the standard library's challenge expects."""
        (size,) = _LENGTH.unpack(self._read(_LENGTH.size))
        if limit is not None and size > limit:
            raise ConnectionError(f"a message of {size} bytes is past the limit of {limit}")
        return bytes(self._read(size))

    def _read(self, size: int) -> bytearray:
        data = bytearray(size)
        room = memoryview(data)
        while room:
            if not (count := self._read_into(room)):
                raise ConnectionError("the connection was closed")
            room = room[count:]
        return data

    def _read_into(self, room: memoryview) -> int:
        with suppress(TimeoutError):
            return self.socket.recv_into(room)
        # The job may have been suspended as a whole, and have just woken.
        timeout = self.socket.gettimeout()
        self.socket.settimeout(min((timeout or 0) / 2, _WAKING_SECONDS))
        count = self.socket.recv_into(room)
        self.socket.settimeout(timeout)
        return count

    def cut(self) -> None:
        """From any thread. Whoever uses the connection gets an error, and closes it."""
        with suppress(OSError):
            socket.socket.shutdown(self.socket, socket.SHUT_RDWR)  # below any TLS


@dataclass(frozen=True)
class Credentials:
    """Those of one attempt. `patience_seconds` is for each step of a handshake."""

    secret: bytes = field(repr=False)
    patience_seconds: float
    certificates: "Certificates | None" = None

    def secure(self, sock: socket.socket, is_server: bool) -> socket.socket:
        sock.settimeout(self.patience_seconds)
        if sock.family != socket.AF_UNIX:
            sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        return self.certificates.wrap(sock, is_server) if self.certificates else sock

    def prove(self, connection: Connection, is_server: bool) -> None:
        """A server answers no challenge until the caller has answered one."""
        sock: Any = connection
        steps = [deliver_challenge, answer_challenge]
        try:
            for step in steps if is_server else reversed(steps):
                step(sock, self.secret)
        except (AuthenticationError, AssertionError):  # Python 3.11 asserts the challenge's form
            raise ConnectionError("the peer does not know the job's secret") from None


def listen_on(host: str) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    return socket.create_server((host, 0), family=family, backlog=socket.SOMAXCONN)


def dial(address: Address, credentials: Credentials, greeting: Any) -> Connection:
    if isinstance(address, str):
        sock = socket.socket(socket.AF_UNIX)
        sock.connect(address)
    else:
        sock = socket.create_connection(address, credentials.patience_seconds)
    connection = Connection(credentials.secure(sock, is_server=False))
    try:
        credentials.prove(connection, is_server=False)
        connection.send(greeting)
    except OSError:
        connection.socket.close()
        raise
    connection.socket.settimeout(None)
    return connection


class Door:
    """Lets in those who `dial`. Each caller has a thread, so that a silent one holds nobody up."""

    def __init__(self, listener: socket.socket, credentials: Credentials) -> None:
        self.arrivals: queue.SimpleQueue[tuple[Any, Connection]] = queue.SimpleQueue()
        """Each caller's greeting, and its connection."""
        self._listener = keep_from_forks(listener)
        self._credentials = credentials
        self._unproven: deque[Connection] = deque()
        self._is_closed = threading.Event()
        with deaf_threads():
            threading.Thread(target=self._accept, name="headrace-door", daemon=True).start()

    def _accept(self) -> None:
        while not self._is_closed.is_set():
            try:
                sock = self._listener.accept()[0]
                connection = Connection(self._credentials.secure(sock, is_server=True))
            except OSError:  # the caller has left already, or descriptors are short
                self._is_closed.wait(0.01)
                continue
            self._unproven.append(connection)
            if len(self._unproven) > _MAX_UNPROVEN:
                self._unproven.popleft().cut()
            threading.Thread(target=self._examine, args=[connection], daemon=True).start()

    def _examine(self, connection: Connection) -> None:
        try:
            try:
                self._credentials.prove(connection, is_server=True)
            finally:
                with suppress(ValueError):
                    self._unproven.remove(connection)
            greeting = connection.receive()
        except OSError:
            connection.socket.close()
        else:
            connection.socket.settimeout(None)
            self.arrivals.put((greeting, connection))

    def close(self) -> None:
        self._is_closed.set()
        Connection(self._listener).cut()
        self._listener.close()
        for connection in self._unproven.copy():
            connection.cut()
