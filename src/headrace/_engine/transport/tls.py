"""Mutual TLS between a job's processes. Any certificate that the authority signed will do."""

import socket
import ssl
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from typing import Self

from headrace._engine.core import options
from headrace._engine.core.errors import InvalidJobError
from headrace._engine.core.security_keys import wants_internal_tls
from headrace._engine.core.settings import Settings


@dataclass(frozen=True)
class Certificates:
    """The paths of PEM files, which each node has. So the key never travels."""

    certificate: str
    key: str
    authority: str

    @classmethod
    def of(cls, settings: Settings) -> Self | None:
        if not wants_internal_tls(settings):
            return None
        if not (certificate := settings[options.TLS_CERTIFICATE]):
            raise InvalidJobError(
                f"{options.TLS.key} needs {options.TLS_CERTIFICATE.key}, a PEM file on each node"
            )
        key, authority = settings[options.TLS_KEY], settings[options.TLS_AUTHORITY]
        return cls(certificate, key or certificate, authority or certificate)

    def check(self) -> None:
        """Raises OSError if the files cannot be used."""
        _context(self, True)

    def wrap(self, connection: socket.socket, is_server: bool) -> socket.socket:
        """The handshake is left to the first read or write."""
        context = _context(self, is_server)
        return context.wrap_socket(connection, is_server, do_handshake_on_connect=False)


@cache
def _context(files: Certificates, is_server: bool) -> ssl.SSLContext:
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER if is_server else ssl.PROTOCOL_TLS_CLIENT)
    context.minimum_version = ssl.TLSVersion.TLSv1_3
    context.check_hostname = False
    context.verify_mode = ssl.CERT_REQUIRED
    context.load_cert_chain(files.certificate, files.key, password="")  # so that it never prompts
    context.load_verify_locations(files.authority)
    return context


class SecuredSocket:
    """Makes a TLS socket that does not block behave as a plain one does."""

    def __init__(self, connection: socket.socket) -> None:
        self._connection = connection
        self.fileno = connection.fileno

    def sendmsg(self, chunks: Iterable[bytes | memoryview]) -> int:
        chunk = next(iter(chunks))
        try:
            return self._connection.send(chunk) if chunk else 0
        except (ssl.SSLWantReadError, ssl.SSLWantWriteError):
            raise BlockingIOError from None

    def recv_into(self, room: memoryview) -> int:
        """Fills `room` if it can, since a selector does not see what is decrypted but unread."""
        size = 0
        with suppress(ssl.SSLWantReadError, ssl.SSLWantWriteError):
            while size < len(room) and (count := self._connection.recv_into(room[size:])):
                size += count
            return size
        if not size:
            raise BlockingIOError
        return size
