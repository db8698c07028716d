"""Measures a running job every few seconds, whether or not anybody has its dashboard open.

It runs on a thread of its own. A worker's only part is to answer one question between two steps,
and no record is sampled for it. Trouble with the history's file never reaches the job.
"""

import threading
import time
from collections.abc import Callable, Iterator

from headrace._engine.core import options
from headrace._engine.core.clock import Clock
from headrace._engine.core.errors import HeadraceError
from headrace._engine.core.log import log
from headrace._engine.monitor import dashboard
from headrace._engine.monitor.control import Answer
from headrace._engine.monitor.history.archive import (
    HistoryFile,
    JobHistory,
    history_folder,
    read_history,
)
from headrace._engine.monitor.history.hiding import hide_records
from headrace._engine.monitor.history.series import Point
from headrace._engine.monitor.history.timeline import Event
from headrace._engine.monitor.job_view import JobView, known_time
from headrace._engine.plan.job_plan import JobPlan
from headrace._engine.protocol.statistics import StatisticsRequest
from headrace._engine.storage.remote import start_daemon
from headrace._engine.supervisor.history import COMPLETED
from headrace._engine.supervisor.inquiries import Inquiry, Situation

_FIRST_SECONDS = 1
_PATIENCE_SECONDS = 0.5
_ENDING_SECONDS = 3
"""A job that is ending refuses questions a little before it tells of its end."""
_LAST_WRITE_SECONDS = 5
"""How long the job's end waits for a slow disk."""
_BYTES_PER_SECOND = 10_000
"""A long history is written less often, so that the disk gets about this much."""
_ABSENCE_MS = 15_000
"""A measurement that is this late shows that the whole process has stood still."""
_CLOCK_SLACK_MS = 1000
"""A clock that stands, or steps back by less than this, must not cost the previous point."""
_TROUBLES = "shortage", "not-answering", "stuck", "failed-checkpoints", "watermark", "silent-source"
"""The kinds of finding that go into the timeline. Failures go there too, with their own times."""

_now_ms = Clock().now_ms


class Recorder:
    def __init__(
        self, plan: JobPlan, status: Callable[[], Answer], ask: Callable[[Inquiry], Situation]
    ) -> None:
        self._plan = plan
        self._status = status
        self._ask = ask
        self._interval_ms = plan.settings[options.HISTORY_INTERVAL]
        self._history = JobHistory()
        self._file: HistoryFile | None = None
        self._revision = 0
        self._history_lock = threading.Lock()
        """Pages take this one, so it is never held while the disk is at work."""
        self._turn = threading.Lock()
        self._is_over = threading.Event()
        self._is_open = False
        self._measured_ms = self._tried_ms = _now_ms()
        self._situation: Situation | None = None
        self._counts = [0, 0, 0, 0]
        self._last_failure_ms = 0
        self._write_at = 0.0
        self._has_warned = False
        start_daemon("headrace-history", self._follow)

    def news(self, known_revision: str) -> Answer:
        """The history and its revision, or nothing if the page has that revision already."""
        with self._history_lock:
            if known_revision == str(self._revision):
                return {}
            return {"history": {"revision": self._revision, **self._history.for_page()}}

    def on_end(self, job: Answer, last: Situation | None) -> None:
        """Record the job's end, and write the history for the last time."""
        self._is_over.set()
        start_daemon("headrace-history", lambda: self._finish(job, last)).join(_LAST_WRITE_SECONDS)

    def _follow(self) -> None:
        pause = min(_FIRST_SECONDS, self._interval_ms / 1000)
        while not self._is_over.wait(min(pause, threading.TIMEOUT_MAX)):
            pause = self._interval_ms / 1000
            situation, silence = None, ""
            try:
                inquiry = Inquiry(StatisticsRequest(samples=False), None, _PATIENCE_SECONDS)
                situation = self._ask(inquiry)
            except HeadraceError as error:
                silence = f"The job could not be measured: {error}"
                self._is_over.wait(_ENDING_SECONDS)
            job = self._status()
            with self._turn:
                if self._is_over.is_set():
                    return
                self._open(job)
                is_news = self._record(job, situation) if situation else self._note(silence)
                if is_news or time.monotonic() >= self._write_at:
                    self._write()

    def _finish(self, job: Answer, last: Situation | None) -> None:
        with self._turn:
            self._open(job)
            # A job on Ray that has lost its coordinator has no last situation.
            if situation := last or self._situation:
                self._record(job, situation)
            error = (job["failure"] or "").partition("\n")[0]
            with self._history_lock:
                self._history.timeline.mark(job["ending"], error or "The run ended.", _now_ms())
                self._revision += 1
            self._write()
            if self._file:
                self._file.close()

    def _open(self, job: Answer) -> None:
        """Take over the history of the job's earlier runs, unless that has been done."""
        if self._is_open:
            return
        self._is_open = True
        settings, history = self._plan.settings, JobHistory()
        try:
            if folder := history_folder(settings):
                self._file = HistoryFile(folder, self._plan.name, settings)
        except (OSError, HeadraceError) as error:
            log.warning("the dashboard's history will end with the job: %s", error)
        try:
            if self._file and self._file.path.exists():
                history = read_history(self._file.path)
                if settings[options.HIDE_RECORDS]:
                    hide_records(history)
                history.close_last_run()
        except (OSError, HeadraceError) as error:
            log.warning("the dashboard's history starts anew, since %s", error)
        history.hides_records, history.view = settings[options.HIDE_RECORDS], {}
        message = f"A run started at parallelism {job['parallelism']}."
        history.timeline.mark("started", message, job["started"])
        with self._history_lock:
            self._history = history

    def _record(self, job: Answer, situation: Situation) -> bool:
        """Add one measurement, and say whether it has found a new trouble."""
        now_ms, before = _now_ms(), self._situation
        if 0 <= self._measured_ms - now_ms < _CLOCK_SLACK_MS:
            now_ms = self._measured_ms + 1
        is_same_attempt = before and before.attempt == situation.attempt
        job_view = JobView(situation.plan, job, situation, before if is_same_attempt else None)
        view = dashboard.view(job_view, now_ms)
        view["job"] = {**job, "dashboard": None}  # the address has the token in it
        troubles = [*self._troubles(job_view, view, now_ms)]
        point = self._point(job_view, view, now_ms)
        with self._history_lock:
            self._history.view = view
            self._history.series.add(point)
            self._revision += 1
            is_news = self._history.timeline.update(troubles, now_ms)
        self._situation = situation
        self._measured_ms = self._tried_ms = now_ms
        return is_news

    def _note(self, silence: str) -> bool:
        """Note that the supervisor has not answered, and say whether that is new."""
        self._tried_ms = _now_ms()
        trouble = Event("not-answering", "job", silence, self._measured_ms, None)
        with self._history_lock:
            self._revision += 1
            return self._history.timeline.update([trouble], self._tried_ms)

    def _point(self, job_view: JobView, view: Answer, now_ms: int) -> Point:
        operators, checkpoints = view["operators"], job_view.past.checkpoints
        counts = [
            sum(each["records_in"] for each in operators if each["is_source"]),
            sum(each["records_in"] for each in operators if each["is_sink"]),
            view["job"]["restarts"],
            view["failed"],
        ]
        # The counts start again from 0 when Ray replaces the job's coordinator.
        pairs = zip(counts, self._counts, strict=True)
        read, written, restarts, failed = (new - old if new >= old else new for new, old in pairs)
        self._counts = counts
        durations = [
            each.duration_ms(now_ms)
            for each in checkpoints
            if each.status == COMPLETED and not each.is_savepoint
            if (each.ended_ms or 0) >= self._measured_ms
        ]

        def highest_percent(share: str) -> int | None:
            highest: float = max(each[share] for each in operators)
            return round(100 * highest) if job_view.has_workers else None

        watermark, last = _lowest_watermark(job_view), view["last_completed"]
        return Point(
            min(self._measured_ms, now_ms - 1),
            now_ms,
            read,
            written,
            restarts,
            failed,
            None if watermark is None else now_ms - watermark,
            highest_percent("busy"),
            highest_percent("back_pressured"),
            max(durations, default=None),
            last and last["size"],
        )

    def _troubles(self, job_view: JobView, view: Answer, now_ms: int) -> Iterator[Event]:
        if now_ms - self._tried_ms > self._interval_ms + _ABSENCE_MS:
            message = "The job's process stood still. It may have been suspended."
            yield Event("not-answering", "job", message, self._tried_ms, now_ms)
        for finding in view["findings"]:
            if finding["kind"] in _TROUBLES:
                subject = str(finding.get("source") or finding.get("subtask", ""))
                began_ms = now_ms - round(1000 * finding.get("seconds", 0))
                yield Event(finding["kind"], subject, finding["message"], began_ms, None)
        failures = job_view.past.failures  # the newest comes first
        new = [each for each in failures if each.time_ms > self._last_failure_ms]
        is_restarting = job_view.state == "restarting"
        # The failure that ends the job has an event of its own.
        if (new or (failures and is_restarting)) and view["job"]["restarts"]:
            first, self._last_failure_ms = (new or failures)[-1], failures[0].time_ms
            message = f"The job failed: {first.failure.brief}"
            yield Event("restart", "", message, first.time_ms, None if is_restarting else now_ms)

    def _write(self) -> None:
        if not (self._file and self._history.view):
            return
        content = dashboard.encode(self._history)
        self._write_at = time.monotonic() + len(content) / _BYTES_PER_SECOND
        try:
            self._file.write(content)
        except OSError as error:
            if not self._has_warned:
                log.warning(
                    "cannot write the dashboard's history to %s: %s", self._file.path, error
                )
            self._has_warned = True


def _lowest_watermark(job_view: JobView) -> int | None:
    """That of the slowest operator at an end of the job. Idle inputs do not hold those back."""
    ends = job_view.plan.operators.keys() - {edge.source for edge in job_view.plan.edges}
    times = (known_time(job_view.watermark(each)) for each in ends)
    return min((each for each in times if each is not None), default=None)
