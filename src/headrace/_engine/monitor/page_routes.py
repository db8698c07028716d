"""What the servers of a running job and of an ended one share: the page, and the token's check."""

import json
import secrets
from abc import ABC, abstractmethod
from pathlib import Path
from typing import Any

from bottle import Bottle, HTTPResponse, abort, request, response, static_file

from headrace._engine.monitor import access, dashboard
from headrace._engine.monitor.control import Answer

_PAGE_FOLDER = Path(__file__).parent / "page"


class PageRoutes(ABC):
    """A WSGI application. A subclass may add routes to `app`, and they need the token too."""

    def __init__(self, token: access.Token) -> None:
        self._token = token
        # A browser sends no token for scripts and styles. Only the page knows where they are.
        self._assets = f"_dashboard/{secrets.token_hex(16)}/"
        self.app = app = Bottle()
        app.default_error_handler = _error_as_json
        app.add_hook("before_request", self._admit)
        app.route("/", callback=self._page)
        app.route(
            f"/{self._assets}<name:path>", callback=lambda name: static_file(name, _PAGE_FOLDER)
        )
        app.route("/_dashboard/view", callback=self._view)

    @abstractmethod
    def view(self, revision: str | None) -> Answer:
        """What the page shows. It has the history if the page names an outdated `revision`."""

    def __call__(self, environ: Any, start_response: Any) -> Any:
        def start_guarded(status: str, headers: list[tuple[str, str]], *rest: Any) -> Any:
            return start_response(status, [*headers, *access.HEADERS.items()], *rest)

        return self.app(environ, start_guarded)

    def _admit(self) -> None:
        if request.path.startswith(f"/{self._assets}"):
            return
        headers = {name: request.headers.raw(name) for name in request.headers}  # need not be UTF-8
        # A link on another site, as in a notebook, may lead to the page itself.
        if request.path != "/" and (refusal := access.refusal(request.method, headers)):
            abort(*refusal)
        if access.has_token(headers, request.query.get("token", ""), self._token.secret):
            return
        is_open = not self._token.is_chosen and request.path == "/metrics"
        if is_open and access.is_local(request.environ["REMOTE_ADDR"], headers):
            return
        if request.path == "/":
            form = (_PAGE_FOLDER / "sign-in.html").read_text("utf-8")
            raise HTTPResponse(
                form.replace("{hidden}", "" if "token" in request.query else "hidden"), 401
            )
        abort(
            401,
            "this needs the job's token, as ?token=TOKEN or in the header 'Authorization: Bearer "
            "TOKEN'. It is rest.token, or else in the address that `headrace list` prints",
        )

    def _page(self) -> str:
        return (_PAGE_FOLDER / "index.html").read_text("utf-8").replace("{assets}", self._assets)

    def _view(self) -> bytes:
        content = dashboard.encode(self.view(request.query.get("history")))
        response.content_type = "application/json"
        return content


def _error_as_json(error: Any) -> str:
    response.content_type = "application/json"
    return json.dumps({"errors": [error.body]})
