"""The routes of a job's web server. Those under /_dashboard are private to the page."""

import json
import secrets
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

from bottle import Bottle, HTTPError, HTTPResponse, abort, request, response, static_file

from headrace._engine.core.clock import Clock
from headrace._engine.core.errors import HeadraceError
from headrace._engine.monitor import access, dashboard, flink_api, prometheus
from headrace._engine.monitor.control import Answer
from headrace._engine.monitor.job_view import JobView
from headrace._engine.monitor.observer import Observer
from headrace._engine.monitor.open_pages import OpenPages

Savepoint = Callable[[str | None, bool], str]
"""Takes a folder and whether to stop, and gives the savepoint's path."""

_PAGE_FOLDER = Path(__file__).parent / "page"
_JOB_ROUTES: dict[str, Callable[[JobView, int], Answer]] = {
    "": flink_api.details,
    "/status": lambda job_view, _: {"status": job_view.job["status"]},
    "/plan": flink_api.graph,
    "/exceptions": flink_api.exceptions,
    "/checkpoints": flink_api.checkpoints,
    "/checkpoints/config": flink_api.checkpoint_settings,
}
_now_ms = Clock().now_ms


class Routes:
    def __init__(
        self,
        observer: Observer,
        pages: OpenPages,
        savepoint: Savepoint,
        token: str,
        has_open_metrics: bool,
    ) -> None:
        self._observer = observer
        self._pages = pages
        self._savepoint = savepoint
        self._token = token
        self._has_open_metrics = has_open_metrics
        # A browser sends no token for scripts and styles. Only the page knows where they are.
        self._assets = f"_dashboard/{secrets.token_hex(16)}/"
        self.app = app = Bottle()
        app.default_error_handler = _error_as_json
        app.add_hook("before_request", self._admit)
        app.install(_with_clear_errors)
        app.route("/", callback=self._page)
        app.route(f"/{self._assets}<name>", callback=lambda name: static_file(name, _PAGE_FOLDER))
        app.route("/metrics", callback=self._metrics)
        app.route("/_dashboard/view", callback=self._view)
        app.route("/_dashboard/key", "POST", self._key)
        app.route("/_dashboard/savepoint", "POST", partial(self._save, False))
        app.route("/_dashboard/stop", "POST", partial(self._save, True))
        for jobs in ("/jobs", "/v1/jobs"):
            app.route(jobs, callback=self._jobs)
            app.route(f"{jobs}/overview", callback=self._overview)
            for path, answer in _JOB_ROUTES.items():
                app.route(f"{jobs}/<job_id>{path}", callback=partial(self._of_job, answer))
            details = f"{jobs}/<job_id>/checkpoints/details/<number:int>"
            app.route(details, callback=self._checkpoint)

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
        if access.has_token(headers, request.query.get("token", ""), self._token):
            return
        is_open = self._has_open_metrics and request.path == "/metrics"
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

    def _metrics(self) -> bytes:
        response.content_type = prometheus.CONTENT_TYPE
        return prometheus.exposition(self._observer.job_view_with_rates(), _now_ms())

    def _view(self) -> Answer:
        """A page names itself. While it is `hidden`, it is told of nothing but the job's end."""
        page = request.query.get("page", "")
        has_ended = page and self._pages.pause(page)
        if "hidden" in request.query and not has_ended:
            return {}
        job_view = self._observer.job_view_with_rates(samples=True)
        view = dashboard.view(job_view, _now_ms())
        if job_view.job.get("ending"):
            self._pages.has_seen_the_end(page)
        return view

    def _key(self) -> Answer:
        return {"keys": self._observer.look_up(_field("operator"), _field("key"))}

    def _save(self, stop: bool) -> Answer:
        return {"path": self._savepoint(_field("directory") or None, stop)}

    def _jobs(self) -> Answer:
        job = self._observer.status()
        return {"jobs": [{"id": job["id"], "status": job["status"]}]}

    def _overview(self) -> Answer:
        return {"jobs": [flink_api.overview(self._observer.status(), _now_ms())]}

    def _job_view(self, job_id: str) -> JobView:
        if job_id != self._observer.status()["id"]:
            abort(404, f"there is no job {job_id} here: see /jobs")
        return self._observer.job_view()

    def _of_job(self, answer: Callable[[JobView, int], Answer], job_id: str) -> Answer:
        return answer(self._job_view(job_id), _now_ms())

    def _checkpoint(self, job_id: str, number: int) -> Answer:
        job_view = self._job_view(job_id)
        for record in [*job_view.past.checkpoints, *job_view.past.latest.values()]:
            if record.checkpoint_id == number:
                return flink_api.checkpoint_details(job_view, record, _now_ms())
        raise HTTPError(404, f"checkpoint {number} is not among the recent ones")


def _field(name: str) -> str:
    body = request.json
    if not (isinstance(body, dict) and isinstance(value := body.get(name), str)):
        raise HTTPError(400, f"the request must be a JSON object with the text {name!r}")
    return value


def _with_clear_errors(callback: Callable[..., Any]) -> Callable[..., Any]:
    def guarded(**arguments: Any) -> Any:
        try:
            return callback(**arguments)
        except HeadraceError as error:
            raise HTTPError(409, str(error)) from None

    return guarded


def _error_as_json(error: Any) -> str:
    response.content_type = "application/json"
    return json.dumps({"errors": [error.body]})
