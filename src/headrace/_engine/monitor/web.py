"""A job's web server: a thread for each request, and an end that lets answers get out."""

import socket
import threading
from collections.abc import Callable
from contextlib import suppress
from socketserver import TCPServer
from typing import Any
from wsgiref.simple_server import WSGIRequestHandler, WSGIServer

from headrace._engine.core import options
from headrace._engine.core.errors import HeadraceError
from headrace._engine.core.log import log
from headrace._engine.core.secrets import without_secrets
from headrace._engine.core.settings import Settings
from headrace._engine.monitor.access import Token, token_from
from headrace._engine.monitor.page_routes import PageRoutes
from headrace._engine.process.forks import keep_from_forks

_MAX_CONNECTIONS = 64
_CLOSING_SECONDS = 0.5
_MAX_DISCARDED_READS = 16


class _Handler(WSGIRequestHandler):
    timeout = 10

    def log_message(self, format: str, *args: Any) -> None:
        log.debug("%s", without_secrets(format % args))


class WebServer(WSGIServer):
    """Raises `HeadraceError` if its settings are unsafe, or if it cannot listen."""

    request_queue_size = _MAX_CONNECTIONS

    def __init__(self, settings: Settings, routes: Callable[[Token], PageRoutes]) -> None:
        host, token = settings[options.REST_ADDRESS], token_from(settings[options.REST_TOKEN])
        self.address_family = socket.AF_INET6 if ":" in host else socket.AF_INET
        try:
            super().__init__((host, port := settings[options.REST_PORT]), _Handler)
        except (OSError, UnicodeError) as error:
            raise HeadraceError(f"cannot listen on {host}, port {port}: {error}") from None
        self.url = f"http://{f'[{host}]' if ':' in host else host}:{self.server_port}/"
        if not token.is_chosen:
            self.url += f"?token={token.secret}"
        self.set_app(routes(token))
        self._clients: list[threading.Thread] = []
        self._is_closed = False
        self._thread = threading.Thread(target=self._accept, name="headrace-web", daemon=True)
        self._thread.start()

    def server_bind(self) -> None:
        """Without the base class's look-up of the host's name, which can take seconds."""
        TCPServer.server_bind(self)
        keep_from_forks(self.socket)
        self.server_name, self.server_port = self.socket.getsockname()[:2]
        self.setup_environ()

    def _accept(self) -> None:
        while not self._is_closed:
            self.handle_request()
        self.server_close()

    def process_request(self, request: Any, client_address: Any) -> None:
        self._clients = [*filter(threading.Thread.is_alive, self._clients)]
        if self._is_closed or len(self._clients) >= _MAX_CONNECTIONS:
            self.shutdown_request(request)
            return
        client = threading.Thread(target=self._serve, args=[request, client_address], daemon=True)
        client.start()
        self._clients.append(client)

    def _serve(self, request: Any, client_address: Any) -> None:
        with suppress(OSError), keep_from_forks(request):  # a client that goes away is no news
            self.finish_request(request, client_address)
            # Closing with a refused request's body unread would reset the connection, and the
            # client could lose the answer.
            request.shutdown(socket.SHUT_WR)
            for _ in range(_MAX_DISCARDED_READS):
                if not request.recv(65536):
                    break

    def close(self) -> None:
        """Whoever has asked the job to stop gets the answer first."""
        self._is_closed = True
        with suppress(OSError), socket.socket(self.address_family) as knock:
            knock.settimeout(_CLOSING_SECONDS)
            knock.connect(self.socket.getsockname())  # the portable way to end an accept
        self._thread.join(_CLOSING_SECONDS)
        for client in self._clients:
            client.join(_CLOSING_SECONDS / len(self._clients))
