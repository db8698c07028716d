"""Only those who know the secret get in, and strangers keep nobody out."""

import os
import pickle
import socket
import struct
import threading
from contextlib import ExitStack, closing
from dataclasses import replace
from pickle import PickleBuffer

import pytest

from headrace._engine.transport.connections import Connection, Credentials, Door, dial, listen_on
from headrace._engine.transport.mesh import Mesh
from headrace._engine.transport.tls import Certificates
from servers.certificates import make_certificates


def certificates_in(folder):
    folder.mkdir()
    return Certificates(*map(str, make_certificates(folder)[:2]), str(folder / "ca.pem"))


@pytest.fixture(params=["plain", "tls"])
def credentials(request, tmp_path):
    certificates = certificates_in(tmp_path / "ours") if request.param == "tls" else None
    return Credentials(os.urandom(32), 60, certificates)


@pytest.fixture
def door(credentials):
    listener = listen_on("127.0.0.1")
    with closing(Door(listener, credentials)) as door:
        door.address = listener.getsockname()
        yield door


class Trap:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return os.mkdir, (self.path,)


def lets_in_only(door, credentials):
    with dial(door.address, credentials, "friend").socket:
        greeting, link = door.arrivals.get(timeout=60)
        link.socket.close()
    return greeting == "friend" and door.arrivals.empty()


def test_strangers_are_dropped_and_nothing_of_theirs_is_unpickled(door, credentials, tmp_path):
    trap = pickle.dumps(Trap(tmp_path / "sprung"))
    framed = struct.pack("<Q", len(trap)) + trap
    for data in (b"GET / HTTP/1.0\r\n\r\n", b"\xff" * 999, struct.pack("<Q", 1 << 40), framed * 3):
        with socket.create_connection(door.address, 60) as stranger:
            stranger.sendall(data)
            with pytest.raises(ConnectionError):
                Connection(stranger)._read(1 << 16)
    with pytest.raises(ConnectionError):
        dial(door.address, replace(credentials, secret=b"guess"), Trap(tmp_path / "sprung"))
    assert lets_in_only(door, credentials) and not (tmp_path / "sprung").exists()


def test_silent_strangers_keep_nobody_waiting(door, credentials):
    with ExitStack() as strangers:
        for _ in range(200):
            strangers.enter_context(socket.create_connection(door.address))
        assert lets_in_only(door, credentials)


@pytest.mark.parametrize("credentials", ["tls"], indirect=True)
def test_tls_needs_a_certificate_from_the_same_authority(door, credentials, tmp_path):
    theirs = certificates_in(tmp_path / "theirs")
    trusting = replace(theirs, authority=credentials.certificates.authority)
    for certificates in (theirs, trusting):
        with pytest.raises(OSError):
            dial(door.address, replace(credentials, certificates=certificates), "stranger")
    assert lets_in_only(door, credentials)


def test_frames_cross_tcp_whole_and_in_order(credentials):
    meshes, listeners = [Mesh(pytest.fail) for _ in "ab"], [listen_on("127.0.0.1") for _ in "ab"]
    addresses = [each.getsockname() for each in listeners]
    answering = threading.Thread(
        target=meshes[0].connect, args=(0, listeners[0], addresses, credentials, 60)
    )
    answering.start()
    assert meshes[1].connect(1, listeners[1], addresses, credentials, 60)
    answering.join()
    frames = [
        [n, bytearray(os.urandom(size))] for n, size in enumerate([0, 9, 20_000, 3 << 20] * 4)
    ]
    for number, data in frames:
        meshes[0].send(1, [number, PickleBuffer(data)])
    received = []
    while len(received) < len(frames):
        meshes[0].poll(0, received.append)
        meshes[1].poll(0.01, received.append)
    assert received == frames
