"""An OAuth token endpoint for the client credentials grant. Its tokens are unsigned."""

import json
import threading
import time
from base64 import b64encode, urlsafe_b64encode
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

CLIENT_ID, CLIENT_SECRET = "gauges", "hush-hush"


def _part(claims):
    return urlsafe_b64encode(json.dumps(claims).encode()).rstrip(b"=").decode()


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        self.server.forms.append(self.rfile.read(int(self.headers["Content-Length"])).decode())
        given = self.headers["Authorization"]
        if given == f"Basic {b64encode(f'{CLIENT_ID}:{CLIENT_SECRET}'.encode()).decode()}":
            now = int(time.time())
            claims = {"sub": CLIENT_ID, "iat": now - 1, "exp": now + 3600}
            self._answer(200, {"access_token": f"{_part({'alg': 'none'})}.{_part(claims)}."})
        else:  # a careless server, which quotes the credentials
            self._answer(401, {"error": "invalid_client", "error_description": given})

    def _answer(self, status, content):
        body = json.dumps(content).encode()
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *arguments):
        pass


@contextmanager
def token_endpoint():
    """The server has its `url`, and the `forms` that it was sent."""
    with ThreadingHTTPServer(("127.0.0.1", 0), _Handler) as server:
        server.url, server.forms = f"http://127.0.0.1:{server.server_port}/token", []
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        try:
            yield server
        finally:
            server.shutdown()
