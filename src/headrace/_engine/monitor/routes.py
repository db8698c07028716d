"""The routes of a job's web server. Those under /_dashboard are private to the page."""

import json
import os
from collections.abc import Callable
from functools import partial
from typing import Any

from bottle import Bottle, HTTPError, abort, request, response, static_file

from headrace._engine.core.clock import Clock
from headrace._engine.core.errors import HeadraceError
from headrace._engine.monitor import access, dashboard, flink_api, prometheus
from headrace._engine.monitor.control import Answer
from headrace._engine.monitor.observer import Observer
from headrace._engine.monitor.picture import Picture

Savepoint = Callable[[str | None, bool], str]
"""Takes a folder and whether to stop, and gives the savepoint's path."""

_PAGE_FOLDER = os.path.join(os.path.dirname(__file__), "page")
_PAGE_FILES = {"/": "index.html"} | {f"/{name}": name for name in os.listdir(_PAGE_FOLDER)}
_JOB_ROUTES: dict[str, Callable[[Picture, int], Answer]] = {
    "": flink_api.details,
    "/status": lambda picture, _: {"status": picture.job["status"]},
    "/plan": flink_api.graph,
    "/exceptions": flink_api.exceptions,
    "/checkpoints": flink_api.checkpoints,
    "/checkpoints/config": flink_api.checkpoint_settings,
}
_now_ms = Clock().now_ms


class Routes:
    def __init__(self, observer: Observer, savepoint: Savepoint, token: str) -> None:
        self._observer = observer
        self._savepoint = savepoint
        self._token = token
        self.app = app = Bottle()
        app.default_error_handler = _error_as_json
        app.add_hook("before_request", self._admit)
        app.install(_with_clear_errors)
        for path, name in _PAGE_FILES.items():
            app.route(path, callback=partial(static_file, name, _PAGE_FOLDER), skip=True)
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
        is_page = request.path in _PAGE_FILES
        headers = {name: request.headers.raw(name) for name in request.headers}  # need not be UTF-8
        if refusal := access.refusal(request.method, headers, self._token, is_page):
            abort(*refusal)

    def _metrics(self) -> bytes:
        response.content_type = prometheus.CONTENT_TYPE
        return prometheus.exposition(self._observer.picture(), _now_ms())

    def _view(self) -> Answer:
        return dashboard.view(self._observer.picture(samples=True), _now_ms())

    def _key(self) -> Answer:
        return {"keys": self._observer.look_up(_field("operator"), _field("key"))}

    def _save(self, stop: bool) -> Answer:
        return {"path": self._savepoint(_field("directory") or None, stop)}

    def _jobs(self) -> Answer:
        job = self._observer.status()
        return {"jobs": [{"id": job["id"], "status": job["status"]}]}

    def _overview(self) -> Answer:
        return {"jobs": [flink_api.overview(self._observer.status(), _now_ms())]}

    def _picture(self, job_id: str) -> Picture:
        if job_id != self._observer.status()["id"]:
            abort(404, f"there is no job {job_id} here: see /jobs")
        return self._observer.picture()

    def _of_job(self, answer: Callable[[Picture, int], Answer], job_id: str) -> Answer:
        return answer(self._picture(job_id), _now_ms())

    def _checkpoint(self, job_id: str, number: int) -> Answer:
        picture = self._picture(job_id)
        for record in [*picture.past.checkpoints, *picture.past.latest.values()]:
            if record.checkpoint_id == number:
                return flink_api.checkpoint_details(picture, record, _now_ms())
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
