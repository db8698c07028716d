"""Frames between two workers arrive whole and in order, however the socket cuts them."""

import random
import socket
from pickle import PickleBuffer

import pytest

from headrace._engine.transport.mesh import Mesh


def test_frames_and_their_buffers_survive_a_narrow_socket():
    sender, receiver = Mesh(pytest.fail), Mesh(pytest.fail)
    for mesh, end in zip((sender, receiver), socket.socketpair(), strict=True):
        mesh._add(0, end)
    sender._peers[0].socket.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, 5000)
    rng, sizes = random.Random(1), [0, 0, 1, 8, 9, 1000, 16384, 70_000]
    frames = [
        [bytearray(rng.randbytes(rng.choice(sizes))) for _ in range(rng.randrange(1, 4))]
        for _ in range(400)
    ]
    received = []
    for first, *others in frames:
        sender.send(0, [first, *map(PickleBuffer, others)])
        if rng.random() < 0.3:
            receiver.poll(0, received.append)
    for _ in range(100_000):
        if len(received) < len(frames):
            sender.poll(0, received.append)
            receiver.poll(0, received.append)
    assert received == frames
