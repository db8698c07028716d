"""A job in the script's process: the supervisor's thread, and the ways to reach it."""

import atexit
import math
import os
import queue
import random
import signal
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future
from typing import Any

from headrace._engine.core import options
from headrace._engine.core.clock import Clock
from headrace._engine.core.errors import CheckpointError, HeadraceError, InvalidJobError
from headrace._engine.core.log import log
from headrace._engine.executors.collecting import CollectedChunks
from headrace._engine.executors.in_process import InProcessExecutor, OwnThread, WorkerThread
from headrace._engine.executors.refusals import starting
from headrace._engine.executors.signals import CallingThread, Signals, deaf_threads
from headrace._engine.executors.watching import Watching
from headrace._engine.monitor.control import Answer, ControlServer
from headrace._engine.operators.client_sinks import Collected
from headrace._engine.plan.job_plan import JobPlan
from headrace._engine.runtime.inquiries import Inquiry, Situation
from headrace._engine.runtime.messages import Executor
from headrace._engine.runtime.requests import (
    Abandon,
    Cancel,
    Ending,
    Interrupt,
    Outcome,
    SavepointRequest,
)
from headrace._engine.runtime.supervisor import Supervisor
from headrace._engine.state.serializer import Serializer
from headrace._engine.storage import keys

LIVE_JOBS: list["Job"] = []
UNHEARD_FAILURES: set[str] = set()
"""The ids of background jobs that failed, and whose script has not asked how they ended."""
BEFORE_START: list[Callable[[JobPlan], None]] = []
"""Each sees a plan before it runs, and may raise so that it does not."""

_MAX_SLEEP_SECONDS = 3600
_SUPERVISOR_PATIENCE_SECONDS = 10
_HAS_ENDED = "the job has ended"
_FINAL_STATUSES = {Ending.CANCELLED: "CANCELED", Ending.FAILED: "FAILED"}


class Job:
    def __init__(self, plan: JobPlan, serializer: Serializer) -> None:
        self.plan = plan
        self.serializer = serializer
        self.job_id = os.urandom(16).hex()
        self.runtime_ms = 0
        self.is_cancelled = False
        self.outcome: Future[Outcome] = Future()
        self.collected = CollectedChunks()
        self.signals = Signals(lambda: self._events.put(Interrupt()))
        self._events: queue.SimpleQueue[Any] = queue.SimpleQueue()
        self._requests_lock = threading.Lock()
        self._takes_requests = True
        self._is_awaited = plan.collects
        self._started = time.time()
        self.watching = Watching(plan, self._describe, self._inquire)

    def run(self) -> None:
        """Run the job to its end, with a single worker on this thread."""
        self._is_awaited = True
        thread = CallingThread(self.signals)
        self.outcome.add_done_callback(lambda _: thread.run(None))
        with self.signals.handled():
            self.start(thread)
            try:
                thread.serve()
            except BaseException:
                self.abandon()
                raise
            self.wait()

    def start(self, thread: WorkerThread | None = None) -> None:
        """Raises if the job cannot start."""
        for hook in BEFORE_START:
            hook(self.plan)
        self._executor = self._choose_executor(thread or OwnThread())
        with starting():
            is_shared = any(not job.outcome.done() for job in LIVE_JOBS)
            keys.configure(self.plan.settings.storage_keys, others_are_running=is_shared)
            self._supervisor = Supervisor(
                self.plan, self.serializer, self._executor, Clock(), random.SystemRandom()
            )
        self._control: ControlServer | None = None
        try:
            with deaf_threads():
                self._control = ControlServer(self.job_id, self._answer)
        except OSError as error:
            log.warning("the headrace command will not find this job: %s", error)
        with deaf_threads():
            self.watching.start(self._savepoint_now, is_foreground=thread is not None)
        LIVE_JOBS.append(self)
        self._thread = threading.Thread(target=self._supervise, name="headrace", daemon=True)
        with deaf_threads():
            self._thread.start()

    def _choose_executor(self, thread: WorkerThread) -> Executor:
        if self.plan.workers == 1:
            return InProcessExecutor(self._report, thread)
        if self.plan.settings[options.POST_MORTEM]:
            raise InvalidJobError(
                f"--pdb ({options.POST_MORTEM.key}) needs parallelism 1, since other workers have "
                f"no terminal, but the job has {self.plan.workers}"
            )
        from headrace._engine.executors.processes import ProcessExecutor

        return ProcessExecutor(self._report)

    def wait(self) -> Outcome:
        with self.signals.handled():
            self._thread.join()
        return self.outcome.result()

    def raise_unless_finished(self) -> None:
        """Wait for the end. After a signal the script ends too, as if the signal had ended it."""
        self._is_awaited = True
        outcome = self.wait()
        UNHEARD_FAILURES.discard(self.job_id)
        if outcome.error:
            raise outcome.error.with_traceback(None)
        if outcome.ending is Ending.INTERRUPTED:
            raise SystemExit(128 + (self.signals.received or signal.SIGTERM))

    @property
    def accumulators(self) -> dict[str, int]:
        return self._supervisor.accumulators

    @property
    def status(self) -> str:
        """The name of a JobStatus."""
        if self.outcome.done():
            return _FINAL_STATUSES.get(self.outcome.result().ending, "FINISHED")
        return "RESTARTING" if self._supervisor.is_restarting else "RUNNING"

    def savepoint(self, directory: str | None, stop: bool, drain: bool) -> Future[str]:
        request = SavepointRequest(directory, stop, drain)
        with self._requests_lock:
            if self._takes_requests:
                self._events.put(request)
            else:
                _refuse(request)
        return request.result

    def _savepoint_now(self, directory: str | None, stop: bool) -> str:
        return self.savepoint(directory, stop, drain=False).result()

    def _inquire(self, inquiry: Inquiry) -> Situation:
        with self._requests_lock:
            if not self._takes_requests:
                raise HeadraceError(_HAS_ENDED)
            self._events.put(inquiry)
        try:
            return inquiry.result.result(inquiry.patience_seconds + _SUPERVISOR_PATIENCE_SECONDS)
        except TimeoutError:
            raise HeadraceError("the job's supervisor is busy, perhaps with slow storage") from None

    def cancel(self, quietly: bool = False) -> None:
        self.is_cancelled = True
        self.collected.close()
        self._events.put(Cancel(quietly))

    def abandon(self) -> None:
        self.collected.close()
        self._events.put(Abandon())
        self._thread.join()

    def _report(self, attempt: int, message: Any) -> None:
        if isinstance(message, Collected):
            self.collected.put(message)
        else:
            self._events.put((attempt, message))

    def _supervise(self) -> None:
        supervisor = self._supervisor
        try:
            while supervisor.outcome is None:
                seconds = supervisor.tick() - time.monotonic()
                try:
                    event = self._events.get(timeout=min(max(seconds, 0), _MAX_SLEEP_SECONDS))
                except queue.Empty:
                    continue
                if isinstance(event, (SavepointRequest, Inquiry)) and supervisor.outcome:
                    _refuse(event)
                supervisor.handle(event)
            outcome = supervisor.outcome
        except Exception as error:  # a bug here must not leave workers running, or callers waiting
            log.exception("the supervisor has failed")
            self._executor.stop(0)
            supervisor.store.close()
            outcome = Outcome(Ending.FAILED, error)
        self._finish(outcome)

    def _finish(self, outcome: Outcome) -> None:
        with self._requests_lock:
            self._takes_requests = False
        while not self._events.empty():
            if isinstance(event := self._events.get(), (SavepointRequest, Inquiry)):
                _refuse(event)
        self.runtime_ms = round((time.time() - self._started) * 1000)
        inquiries = self._supervisor.inquiries
        inquiries.expire(math.inf)
        self.watching.say_last_words(
            outcome.ending, inquiries.situation({}), self.runtime_ms / 1000
        )
        if outcome.ending is Ending.FAILED and not self._is_awaited:
            UNHEARD_FAILURES.add(self.job_id)
            log.error("%s", outcome.error)
        self.outcome.set_result(outcome)
        self.collected.close()
        if self._control:
            self._control.close()
        self.watching.close()
        LIVE_JOBS.remove(self)

    def _answer(self, request: Answer) -> Answer:
        match request["command"]:
            case "savepoint":
                path = self.savepoint(request["directory"], request["stop"], request["drain"])
                return {"path": path.result()}
            case "cancel":
                self.cancel()
                self.outcome.result()
            case "why":
                return self.watching.why()
        return self._describe()

    def _describe(self) -> Answer:
        latest = self._supervisor.store.latest
        return {
            "id": self.job_id,
            "name": self.plan.name,
            "status": self.status,
            "pid": os.getpid(),
            "parallelism": self.plan.workers,
            "started": round(self._started * 1000),
            "restarts": max(self._supervisor.attempts - 1, 0),
            "checkpoint": latest.metadata.checkpoint_id if latest else None,
            "checkpoint_folder": latest.folder if latest else None,
            "dashboard": self.watching.url,
        }


def _refuse(request: SavepointRequest | Inquiry) -> None:
    if isinstance(request, Inquiry):
        request.result.set_exception(HeadraceError(_HAS_ENDED))
    else:
        request.result.set_exception(CheckpointError(f"no savepoint was taken: {_HAS_ENDED}"))


@atexit.register
def _abandon_live_jobs() -> None:
    for job in list(LIVE_JOBS):
        if not (job.outcome.done() or job.is_cancelled):
            log.warning("the script has ended, so the job %r ends too, unfinished", job.plan.name)
        job.abandon()
