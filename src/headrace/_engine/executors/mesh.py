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
from multiprocessing import AuthenticationError
from multiprocessing.connection import Connection, answer_challenge, deliver_challenge
from typing import Any

_HEADER = struct.Struct("<Q?")
"""A chunk's length, and whether it ends its frame."""
_SOCKET_BYTES = 4 << 20
_READ_BYTES = 16 << 10
_CHUNKS_PER_WRITE = 256
_MAX_SLEEP_SECONDS = 3600


class _Peer:
    def __init__(self, connection: Connection) -> None:
        self.socket = socket.socket(fileno=os.dup(connection.fileno()))
        connection.close()
        self.socket.setblocking(False)
        with suppress(OSError):  # the system's limit will do
            self.socket.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, _SOCKET_BYTES)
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
    def __init__(self) -> None:
        self._peers: dict[int, _Peer] = {}
        self._selector = selectors.DefaultSelector()
        self._alarm, self._alarm_bell = socket.socketpair()
        self._alarm_bell.setblocking(False)
        self._selector.register(self._alarm, selectors.EVENT_READ)
        self._buffer = memoryview(bytearray(_READ_BYTES))

    def connect(
        self, worker: int, listener: socket.socket, addresses: list[str], secret: bytes
    ) -> None:
        """Call the workers before this one, and answer those after it. Both prove the secret."""
        for other in range(worker):
            calling = socket.socket(socket.AF_UNIX)
            calling.connect(addresses[other])
            connection = Connection(calling.detach())
            answer_challenge(connection, secret)
            deliver_challenge(connection, secret)
            connection.send(worker)
            self._add(other, connection)
        while len(self._peers) < len(addresses) - 1:
            connection = Connection(listener.accept()[0].detach())
            try:
                deliver_challenge(connection, secret)
                answer_challenge(connection, secret)
                self._add(connection.recv(), connection)
            except (AuthenticationError, EOFError, OSError):
                connection.close()
        listener.close()
        with suppress(OSError):  # the last one out removes the folder
            os.unlink(addresses[worker])
            os.rmdir(os.path.dirname(addresses[worker]))

    def _add(self, worker: int, connection: Connection) -> None:
        peer = self._peers[worker] = _Peer(connection)
        self._selector.register(peer.socket, selectors.EVENT_READ, peer)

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
        except ConnectionError:
            self._lose(peer)

    def _read(self, peer: _Peer, receive: Callable[[Any], None]) -> None:
        is_dry = False
        while not is_dry:
            room = peer.unfilled or self._buffer
            try:
                size = peer.socket.recv_into(room)
            except BlockingIOError:
                return
            except ConnectionError:
                size = 0
            if not size:
                self._lose(peer)
                return
            if peer.unfilled:
                peer.unfilled = room[size:]
            else:
                peer.unread += room[:size]
            for *buffers, data in peer.frames():
                receive(pickle.loads(data, buffers=buffers))
            is_dry = size < len(room)

    def _lose(self, peer: _Peer) -> None:
        """The supervisor sees the death too, and knows more about its cause."""
        peer.is_lost = True
        peer.unsent.clear()
        self._selector.unregister(peer.socket)
