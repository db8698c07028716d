"""The ways in which one job is watched. Each is loaded only once somebody looks."""

import logging
import sys
import threading
from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING

from headrace._engine.core import options
from headrace._engine.core.clock import Clock
from headrace._engine.core.errors import HeadraceError
from headrace._engine.core.log import is_terminal, log
from headrace._engine.monitor.control import Answer
from headrace._engine.monitor.open_pages import OpenPages
from headrace._engine.plan.job_plan import JobPlan
from headrace._engine.protocol.requests import Ending
from headrace._engine.supervisor.inquiries import Inquiry, Situation

if TYPE_CHECKING:
    from headrace._engine.monitor.history.recorder import Recorder
    from headrace._engine.monitor.observer import Observer
    from headrace._engine.monitor.terminal import LiveLine
    from headrace._engine.monitor.web import WebServer


def _has_line(is_foreground: bool) -> bool:
    return is_foreground and is_terminal(sys.stderr) and log.isEnabledFor(logging.INFO)


class Watching:
    def __init__(
        self, plan: JobPlan, status: Callable[[], Answer], ask: Callable[[Inquiry], Situation]
    ) -> None:
        self._plan = plan
        self._status = status
        self._ask = ask
        self._lock = threading.Lock()
        self._observer: Observer | None = None
        self._recorder: Recorder | None = None
        self._pages = OpenPages()
        self._web: WebServer | None = None
        self._line: LiveLine | None = None

    @property
    def url(self) -> str | None:
        return self._web.url if self._web else None

    def observer(self) -> "Observer":
        from headrace._engine.monitor.observer import Observer

        with self._lock:
            self._observer = self._observer or Observer(self._plan, self._status, self._ask)
            return self._observer

    def needs_counts(self, is_foreground: bool) -> bool:
        """Workers count records only if they are told to."""
        return self._plan.settings[options.REST_PORT] >= 0 or _has_line(is_foreground)

    def start(self, savepoint: Callable[[str | None, bool], str], is_foreground: bool) -> None:
        if self._plan.settings[options.REST_PORT] >= 0:
            self._start_dashboard(savepoint)
        if _has_line(is_foreground):
            from headrace._engine.monitor.terminal import LiveLine

            self._line = LiveLine(self.observer())

    def _start_dashboard(self, savepoint: Callable[[str | None, bool], str]) -> None:
        from headrace._engine.monitor.history.recorder import Recorder
        from headrace._engine.monitor.routes import JobRoutes
        from headrace._engine.monitor.web import WebServer

        if self._plan.settings[options.HISTORY_INTERVAL]:
            self._recorder = Recorder(self._plan, self._status, self._ask)
        routes = partial(JobRoutes, self.observer(), self._recorder, self._pages, savepoint)
        # Flink's configuration files have these keys, and must not keep a job from running.
        try:
            self._web = WebServer(self._plan.settings, routes)
        except HeadraceError as error:
            log.warning("the job runs without its dashboard: %s", error)
        else:
            log.info("the dashboard is at %s", self._web.url)

    def why(self) -> Answer:
        from headrace._engine.monitor.why import findings

        job_view = self.observer().sampled_job_view()
        job = {"id": job_view.job["id"], "name": job_view.job["name"]}
        return job | {"findings": findings(job_view, Clock().now_ms())}

    def on_end(self, ending: Answer, last: Situation | None) -> None:
        """`ending` has what the job's status is about to say of its end."""
        if self._recorder:
            self._recorder.on_end(self._status() | ending, last)
        if self._observer:
            self._observer.on_end(last)

    def say_last_words(self, ending: Ending, last: Situation | None, seconds: float) -> None:
        self._pages.tell_of_the_end()
        if not self._line:
            return
        from headrace._engine.monitor.job_view import JobView
        from headrace._engine.monitor.terminal import closing_lines

        self._line.close()
        # Only workers that have ended in order have sent their totals.
        if last and last.is_final and ending not in (Ending.FAILED, Ending.CANCELLED):
            job_view = JobView(last.plan, self._status(), last)
            word = "finished" if ending is Ending.FINISHED else "stopped"
            log.info("%s", closing_lines(job_view, word, seconds))

    def close(self) -> None:
        if self._web:
            self._web.close()
