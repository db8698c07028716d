"""The sockets between workers. All channels of a pair share one, and no call here blocks on it.

Flow control is by credit, above this layer, so whatever arrives is read at once. A frame is
a pickle, led by its out-of-band buffers. Each of these chunks follows its length.
"""

import os
import pickle
import selectors
import socket
import struct
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import suppress
from itertools import islice
from typing import Any

from headrace._engine.process.forks import keep_from_forks
from headrace._engine.transport.connections import Address, Credentials, Door, dial

_HEADER = struct.Struct("<Q?")
"""A chunk's length, and whether it ends its frame."""
_SOCKET_BYTES = 4 << 20
_READ_BYTES = 16 << 10
_CHUNKS_PER_WRITE = 256
_MAX_SLEEP_SECONDS = 3600
_PROBES = 3
_MAX_PROBE_SECONDS = 32767


def _host_of(address: Address) -> str:
    return "" if isinstance(address, str) else address[0]


class _Peer:
    def __init__(self, worker: int, connection: socket.socket) -> None:
        self.worker = worker
        self.socket: Any = keep_from_forks(connection)
        self.unsent = deque[bytes | memoryview]()
        self.unread = bytearray()
        self.chunks: list[bytearray] = []
        self.unfilled = memoryview(b"")
        """The rest of the last chunk, which is read straight into its place."""
        self.is_last_chunk = False
        self.is_lost = False

    def frames(self) -> Iterator[list[bytearray]]:
        """The chunks of each that is now whole."""
        while not self.unfilled:
            if self.is_last_chunk:
                yield self.chunks
                self.chunks, self.is_last_chunk = [], False
            if len(self.unread) < _HEADER.size:
                return
            size, self.is_last_chunk = _HEADER.unpack_from(self.unread)
            start = self.unread[_HEADER.size : _HEADER.size + size]
            del self.unread[: _HEADER.size + size]
            self.chunks.append(chunk := bytearray(size))
            chunk[: len(start)] = start
            self.unfilled = memoryview(chunk)[len(start) :]


class Mesh:
    def __init__(self, on_lost: Callable[[int, str], None]) -> None:
        self._on_lost = on_lost
        self._peers: dict[int, _Peer] = {}
        self._selector = selectors.DefaultSelector()
        self._alarm, self._alarm_bell = socket.socketpair()
        self._alarm_bell.setblocking(False)
        self._selector.register(self._alarm, selectors.EVENT_READ)
        self._buffer = memoryview(bytearray(_READ_BYTES))
        # Once glibc has freed a block this large, it keeps twice as much free memory. Otherwise it
        # gives the chunks that were read back to the system, and their pages fault again.
        bytes(_SOCKET_BYTES)

    def connect(
        self,
        worker: int,
        listener: socket.socket,
        addresses: list[Address],
        credentials: Credentials,
        timeout: float,
    ) -> bool:
        """Call the workers before this one, and answer those after it. False if one is lost."""
        door, ours = Door(listener, credentials), addresses[worker]
        greetings = [
            (other, is_sentinel)
            for other, theirs in enumerate(addresses)
            for is_sentinel in (False, True)
            if other != worker and (not is_sentinel or _host_of(theirs) != _host_of(ours))
        ]
        for other, is_sentinel in greetings:
            if other > worker:
                (other, is_sentinel), connection = door.arrivals.get()
            else:
                try:
                    connection = dial(addresses[other], credentials, (worker, is_sentinel))
                except OSError as error:
                    self._on_lost(other, str(error))
                    return False
            if is_sentinel:
                self._add_sentinel(other, connection.socket, timeout)
            else:
                self._add(other, connection.socket, bool(credentials.certificates))
        door.close()
        if isinstance(ours, str):
            with suppress(OSError):  # the last one out removes the folder
                os.unlink(ours)
                os.rmdir(os.path.dirname(ours))
        return True

    def _add(self, worker: int, connection: socket.socket, is_secured: bool = False) -> None:
        if connection.family == socket.AF_UNIX:  # TCP sizes its own buffers
            with suppress(OSError):  # the system's limit will do
                connection.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, _SOCKET_BYTES)
        self._peers[worker] = self._watch(worker, connection, is_secured)

    def _add_sentinel(self, worker: int, connection: socket.socket, timeout: float) -> None:
        """A silent connection, which the kernels keep alive however busy the workers are.

        One that has data waiting gets no such probes, and a busy reader looks like a cut link.
        """
        connection.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
        seconds = min(max(round(timeout / (_PROBES + 1)), 1), _MAX_PROBE_SECONDS)
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_KEEPIDLE, seconds)
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_KEEPINTVL, seconds)
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_KEEPCNT, _PROBES)
        self._watch(worker, socket.socket(fileno=connection.detach()), is_secured=False)

    def _watch(self, worker: int, connection: socket.socket, is_secured: bool) -> _Peer:
        connection.setblocking(False)
        peer = _Peer(worker, connection)
        if is_secured:
            from headrace._engine.transport.tls import SecuredSocket

            peer.socket = SecuredSocket(connection)
        self._selector.register(peer.socket, selectors.EVENT_READ, peer)
        return peer

    def wake(self) -> None:
        with suppress(BlockingIOError):
            self._alarm_bell.send(b"\0")

    def send(self, worker: int, frame: Any) -> None:
        peer = self._peers[worker]
        if peer.is_lost:
            return
        was_waiting = bool(peer.unsent)
        buffers: list[pickle.PickleBuffer] = []
        data = pickle.dumps(frame, pickle.HIGHEST_PROTOCOL, buffer_callback=buffers.append)
        for chunk in map(pickle.PickleBuffer.raw, buffers):
            peer.unsent += _HEADER.pack(len(chunk), False), chunk
        peer.unsent += _HEADER.pack(len(data), True), data
        if not was_waiting:
            self._write(peer)
            if peer.unsent:
                self._selector.modify(
                    peer.socket, selectors.EVENT_READ | selectors.EVENT_WRITE, peer
                )

    def poll(self, seconds: float, receive: Callable[[Any], None]) -> None:
        for key, events in self._selector.select(min(seconds, _MAX_SLEEP_SECONDS)):
            peer = key.data
            if peer is None:
                self._alarm.recv(4096)
                continue
            if events & selectors.EVENT_WRITE:
                self._write(peer)
                if not peer.unsent and not peer.is_lost:
                    self._selector.modify(peer.socket, selectors.EVENT_READ, peer)
            if events & selectors.EVENT_READ and not peer.is_lost:
                self._read(peer, receive)

    def _write(self, peer: _Peer) -> None:
        unsent = peer.unsent
        try:
            while unsent:
                sent = peer.socket.sendmsg(islice(unsent, _CHUNKS_PER_WRITE))
                while unsent and len(unsent[0]) <= sent:
                    sent -= len(unsent.popleft())
                if sent:
                    unsent[0] = memoryview(unsent[0])[sent:]
        except BlockingIOError:
            pass
        except OSError as error:
            self._lose(peer, str(error))

    def _read(self, peer: _Peer, receive: Callable[[Any], None]) -> None:
        is_dry = False
        while not is_dry:
            room = peer.unfilled or self._buffer
            try:
                size = peer.socket.recv_into(room)
            except BlockingIOError:
                return
            except OSError as error:
                self._lose(peer, str(error))
                return
            if not size:
                self._lose(peer, "the connection was closed")
                return
            if peer.unfilled:
                peer.unfilled = room[size:]
            else:
                peer.unread += room[:size]
            for *buffers, data in peer.frames():
                receive(pickle.loads(data, buffers=buffers))
            is_dry = size < len(room)

    def _lose(self, peer: _Peer, reason: str) -> None:
        self._on_lost(peer.worker, reason)
        peer.is_lost = True
        peer.unsent.clear()
        self._selector.unregister(peer.socket)
