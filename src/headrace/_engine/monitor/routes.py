"""The routes of a running job's web server. Those under /_dashboard are private to the page."""

from collections.abc import Callable
from functools import partial
from typing import Any

from bottle import HTTPError, abort, request, response

from headrace._engine.core.clock import Clock
from headrace._engine.core.errors import HeadraceError
from headrace._engine.monitor import dashboard, flink_api, prometheus
from headrace._engine.monitor.access import Token
from headrace._engine.monitor.control import Answer
from headrace._engine.monitor.history.recorder import Recorder
from headrace._engine.monitor.job_view import JobView
from headrace._engine.monitor.observer import Observer
from headrace._engine.monitor.open_pages import OpenPages
from headrace._engine.monitor.page_routes import PageRoutes

Savepoint = Callable[[str | None, bool], str]
"""Takes a folder and whether to stop, and gives the savepoint's path."""

_JOB_ROUTES: dict[str, Callable[[JobView, int], Answer]] = {
    "": flink_api.details,
    "/status": lambda job_view, _: {"status": job_view.job["status"]},
    "/plan": flink_api.graph,
    "/exceptions": flink_api.exceptions,
    "/checkpoints": flink_api.checkpoints,
    "/checkpoints/config": flink_api.checkpoint_settings,
}
_now_ms = Clock().now_ms


class JobRoutes(PageRoutes):
    def __init__(
        self,
        observer: Observer,
        recorder: Recorder | None,
        pages: OpenPages,
        savepoint: Savepoint,
        token: Token,
    ) -> None:
        super().__init__(token)
        self._observer = observer
        self._recorder = recorder
        self._pages = pages
        self._savepoint = savepoint
        app = self.app
        app.install(_with_clear_errors)
        app.route("/metrics", callback=self._metrics)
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

    def _metrics(self) -> bytes:
        response.content_type = prometheus.CONTENT_TYPE
        return prometheus.exposition(self._observer.job_view_with_rates(), _now_ms())

    def view(self, revision: str | None) -> Answer:
        """A page names itself. While it is `hidden`, it is told of nothing but the job's end."""
        page = request.query.get("page", "")
        has_ended = page and self._pages.pause(page)
        if "hidden" in request.query and not has_ended:
            return {}
        job_view = self._observer.job_view_with_rates(samples=True)
        view = dashboard.view(job_view, _now_ms())
        if self._recorder and revision is not None:
            view |= self._recorder.news(revision)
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
