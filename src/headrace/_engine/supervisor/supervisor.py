"""A job's life: attempts, restarts, and the ways in which it ends.

The host calls `handle` for each report or request, and `tick` after it and whenever the time that
`tick` returned has come, until there is an `outcome`. Neither waits for bulk I/O while workers run:
that is done in the `background`.
"""

import math
import random
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from functools import partial
from typing import Any

from headrace._engine.checkpoint.store import RunIsOver, Submission
from headrace._engine.core import options
from headrace._engine.core.clock import Clock
from headrace._engine.core.elements import Purpose
from headrace._engine.core.errors import (
    InvalidJobError,
    JobCancelledError,
    JobExecutionError,
    OwnershipError,
)
from headrace._engine.core.log import log
from headrace._engine.operators.context import Attempt
from headrace._engine.plan.job_plan import JobPlan
from headrace._engine.protocol.failures import describe_failure
from headrace._engine.protocol.messages import (
    Acknowledge,
    Capacity,
    Committed,
    Decline,
    Deployment,
    Done,
    Ended,
    Executor,
    Failure,
    RanOut,
    Reached,
    Ready,
    TaskCaughtUp,
    TaskId,
)
from headrace._engine.protocol.requests import (
    Abandon,
    Cancel,
    Ending,
    Interrupt,
    Outcome,
    Rescale,
    SavepointRequest,
    refuse,
)
from headrace._engine.protocol.statistics import Reply
from headrace._engine.state.serializer import Serializer
from headrace._engine.supervisor.background import Lane, Lanes, WorkDone, in_background
from headrace._engine.supervisor.checkpointing import Checkpointing
from headrace._engine.supervisor.discovery import Discovery
from headrace._engine.supervisor.finished_runs import AlreadyPublished
from headrace._engine.supervisor.history import History
from headrace._engine.supervisor.inquiries import Inquiries, Inquiry
from headrace._engine.supervisor.next_run import next_run
from headrace._engine.supervisor.reports import accumulators_in, report_odd_records
from headrace._engine.supervisor.restarts import GiveUp, RestartPolicy
from headrace._engine.supervisor.savepoints import usable_directory
from headrace._engine.supervisor.sizing import POLL_SECONDS, Sizing
from headrace._engine.supervisor.start import Starter
from headrace._engine.time.alignment import AlignmentGroups, Floor
from headrace._engine.time.stalls import StallWatch, WatermarkHold

_GRACE_SECONDS = 2
_SHORT_GRACE_SECONDS = 0.5


class _AttemptFailedError(Exception):
    def __init__(self, failure: Failure) -> None:
        self.failure = failure


def _fail_attempt(failure: Failure) -> None:
    raise _AttemptFailedError(failure)


class Supervisor:
    def __init__(
        self,
        plan: JobPlan,
        serializer: Serializer,
        executor: Executor,
        lanes: Lanes,
        clock: Clock,
        rng: random.Random,
        submission: Submission,
        capacity: Capacity | None = None,
    ) -> None:
        """Raises if the job cannot start. The first `tick` starts the workers."""
        self.outcome: Outcome | None = None
        self.attempts = 0
        self.restarts = 0
        """The attempts that followed a failure."""
        self.accumulators: dict[str, int] = {}
        self._sizing = Sizing(plan, serializer, capacity)
        self._executor = executor
        self._lanes = lanes
        self._clock = clock
        self._history = History(clock)
        self.inquiries = Inquiries(plan, executor, self._history)
        self._starter = Starter(
            plan, serializer, clock, partial(in_background, lanes, Lane.DELETIONS)
        )
        self.store = self._starter.store
        try:
            self._starter.open(rng, submission)
        except RunIsOver as how:
            log.info("the run of %r %s, so there is nothing to take over", plan.name, how)
            self.outcome = _outcome_of_run(plan.name, str(how))
        except AlreadyPublished as why:
            log.info("%s", why)
            self.outcome = Outcome(Ending.FINISHED)
        self._sizing.wanted = self.store.entry.parallelism or self._sizing.wanted
        self._restarts = RestartPolicy(plan.settings, plan.is_checkpointing, rng)
        restored_id = self.store.latest.metadata.checkpoint_id if self.store.latest else 0
        self._next_checkpoint_id = max(restored_id, self.store.entry.last_checkpoint_id) + 1
        self._requests: deque[SavepointRequest] = deque()
        self._unchecked_requests: deque[SavepointRequest] = deque()
        """Those whose directory is being tried out."""
        self._leave_by = math.inf
        self._start_at = -math.inf
        self._has_failed = False
        # These belong to the attempt, if one is running.
        self._attempt: Attempt | None = None
        self._checkpointing: Checkpointing | None = None
        self._unready: set[int] = set()
        self._undone: set[int] = set()
        self._running: set[TaskId] = set()
        self._reading: set[TaskId] = set()
        """The running tasks that have not caught up."""

    @property
    def plan(self) -> JobPlan:
        return self._sizing.plan

    @property
    def is_restarting(self) -> bool:
        return self._attempt is None and self.attempts > 0

    def handle(self, event: Any) -> None:
        """Take a request, or a worker's report as `(attempt number, message)`."""
        self._guarded(lambda: self._handle(event))

    def tick(self) -> float:
        """Do what is due, and return when to be called next, on the monotonic clock."""
        next_time = self._guarded(self._tick)
        next_answer = self.inquiries.expire(self._clock.monotonic())
        return -math.inf if next_time is None else min(float(next_time), next_answer)

    def _guarded(self, action: Any) -> Any:
        try:
            try:
                return None if self.outcome else action()
            except _AttemptFailedError as error:
                self._on_failure(error.failure)
        except OwnershipError as error:
            self._end(Outcome(Ending.FAILED, error))
        return None

    def _handle(self, event: Any) -> None:
        match event:
            case (number, message) if self._attempt and number == self._attempt.number:
                self._on_report(message)
            case WorkDone(then, outcome):
                then(outcome)
            case SavepointRequest():
                self._on_savepoint_request(event)
            case Rescale():
                self._on_rescale(event)
            case Inquiry():
                self.inquiries.ask(event, self._clock.monotonic(), bool(self._attempt))
            case Interrupt():
                self._on_interrupt()
            case Abandon():
                self._end(Outcome(Ending.INTERRUPTED))
            case Cancel(quietly):
                self._cancel(quietly)

    def _on_report(self, message: Any) -> None:
        match message:
            case Failure():
                _fail_attempt(message)
            case Ready(worker):
                self._unready.remove(worker)
            case Ended(task):
                self._running.remove(task)
                self._reading.discard(task)
            case TaskCaughtUp(task):
                self._reading.discard(task)
            case Acknowledge() if self._checkpointing:
                self._checkpointing.on_acknowledge(message)
            case Decline() if self._checkpointing:
                self._checkpointing.on_decline(message)
            case Committed() if self._checkpointing:
                self._checkpointing.on_committed(message)
            case Reply():
                self.inquiries.on_reply(message)
            case WatermarkHold():
                if warning := self._stalls.observe(message, self._clock.monotonic()):
                    log.warning("%s", warning)
            case Floor():
                if warning := self._groups.observe(message, self._clock.monotonic()):
                    log.warning("%s", warning)
            case RanOut() | Reached():
                self._discovery.observe(message)
            case Done(worker):
                self._undone.remove(worker)

    def _tick(self) -> float:
        now = self._clock.monotonic()
        if self._checkpointing and not self._undone:
            if self._checkpointing.is_copying and now < self._leave_by:
                return self._leave_by
            self._succeed()
            return now
        if now >= self._leave_by:
            self._leave_without_checkpoint()
            return now
        if self._attempt is None:
            if now < self._start_at:
                return self._start_at
            if not self._sizing.next_plan():
                while self._requests and (shortage := self._sizing.shortage):
                    refuse(self._requests.popleft(), f"the job waits for {shortage}")
                return now + POLL_SECONDS
            self._prepare_attempt()
        if self._attempt is None or self._unready:
            return self._leave_by
        if self._checkpointing is None:
            self._checkpointing = Checkpointing(
                self.plan,
                self._attempt,
                self._next_checkpoint_id,
                self.store,
                self._executor,
                self._lanes,
                self._clock,
                _fail_attempt,
                self._history,
            )
        self._checkpointing.is_interrupted = self._leave_by < math.inf
        self._checkpointing.has_caught_up = has_caught_up = (
            bool(self._running) and not self._reading
        )
        leaves = self._sizing.wants_restart() or self._checkpointing.is_interrupted or has_caught_up
        next_time = self._checkpointing.tick(self._requests, self._running, leaves)
        if self._sizing.is_unsettled:
            next_time = min(next_time, now + POLL_SECONDS)
        if self._checkpointing.scheduler.is_ending:
            return min(next_time, self._leave_by)
        for message in self._groups.news():
            for worker in range(self.plan.workers):
                self._executor.send(worker, message)
        return min(next_time, self._leave_by, self._discovery.tick(now))

    def _prepare_attempt(self) -> None:
        entry, number = self.store.entry, self.attempts
        is_first = number == 0 and not self.store.continues_run
        attempt = Attempt(entry.run_id, entry.owner, number, is_first)
        prepare = partial(self._starter.deployments, self.plan, attempt)
        self.attempts += 1
        self.restarts, self._has_failed = self.restarts + self._has_failed, False
        if not number:  # opening the job has done the slow part already
            self._start_attempt(attempt, prepare)
            return
        try:
            self.store.confirm()
        except OwnershipError:
            raise
        except Exception as error:
            _fail_attempt(describe_failure(error, "starting"))
        self._start_at = math.inf
        in_background(
            self._lanes, Lane.INPUT, prepare, lambda done: self._start_attempt(attempt, done.result)
        )

    def _start_attempt(self, attempt: Attempt, deployments: Callable[[], list[Deployment]]) -> None:
        self._start_at = -math.inf
        self.inquiries.on_attempt(attempt.number, self.plan)
        try:
            self._executor.start(deployments())
        except Exception as error:
            _fail_attempt(describe_failure(error, "starting"))
        self._attempt = attempt
        self._unready = set(range(self.plan.workers))
        self._undone = set(self._unready)
        self._running, self._reading = self.plan.tasks(), self.plan.tasks()
        patience_seconds = self.plan.settings[options.WATERMARK_STALL_WARNING] / 1000
        self._stalls = StallWatch(patience_seconds)
        self._groups = AlignmentGroups(patience_seconds)
        now = self._clock.monotonic()
        self._discovery = Discovery(
            self.plan, self._starter, self._executor, self._lanes, _fail_attempt, now
        )

    def _stop_attempt(self, reason: str, grace_seconds: float = _GRACE_SECONDS) -> None:
        self._executor.stop(grace_seconds)
        if self._checkpointing:
            self._next_checkpoint_id = self._checkpointing.scheduler.next_id
            self._checkpointing.abandon(reason)
        self._attempt = self._checkpointing = None

    def _on_failure(self, failure: Failure) -> None:
        was_stopping = bool(
            self._checkpointing and self._checkpointing.last and self._checkpointing.stop
        )
        self._stop_attempt(failure.summary)
        self._history.on_failure(failure)
        self._has_failed = True
        resume_point = self.store.latest or "the beginning"
        try:
            if was_stopping or self._leave_by < math.inf:
                raise GiveUp
            delay = self._restarts.delay(failure, self._clock.monotonic())
        except GiveUp as why:
            self._fail(failure, str(why))
            return
        self._start_at = self._clock.monotonic() + delay
        log.warning("%s\n  restarting in %.1f s from %s", failure.brief, delay, resume_point)

    # Requests

    def _on_savepoint_request(self, request: SavepointRequest) -> None:
        self._unchecked_requests.append(request)
        check = partial(usable_directory, self.plan, self.store.folder, request.directory)
        in_background(self._lanes, Lane.SAVEPOINTS, check, self._on_directory_checked)

    def _on_directory_checked(self, directory: Future[str]) -> None:
        request = self._unchecked_requests.popleft()
        if error := directory.exception():
            request.result.set_exception(error)
        else:
            request.directory = directory.result()
            self._requests.append(request)

    def _on_rescale(self, request: Rescale) -> None:
        try:
            self._sizing.accept(request)
        except InvalidJobError as error:
            refuse(request, f"the job cannot be rescaled: {error}")
        else:
            self._note(parallelism=request.parallelism)

    def _note(self, **fields: Any) -> None:
        """For whoever takes over. The job's results do not depend on it."""
        with suppress(OSError):
            self.store.note(**fields)

    def _on_interrupt(self) -> None:
        now = self._clock.monotonic()
        # A BATCH job commits all of its output or none.
        is_finishing = self._attempt and not self._running
        if self._leave_by < math.inf:
            self._leave_by = now
        elif self._attempt and (is_finishing or not self.plan.batch_mode):
            self._leave_by = now + self.plan.settings[options.STOP_TIMEOUT] / 1000
        else:
            self._end(Outcome(Ending.INTERRUPTED))
            log.info("interrupted. %s", self._next_run())

    # Endings

    def _next_run(self, last_is: str | None = None) -> str:
        return next_run(self.store, self.plan.settings, last_is)

    def _succeed(self) -> None:
        checkpointing = self._checkpointing
        assert checkpointing and checkpointing.last
        purpose, checkpoint = checkpointing.last
        stop, checkpointing.stop = checkpointing.stop, None
        is_interrupted = self._leave_by < math.inf
        if purpose is Purpose.STOP and not (stop or is_interrupted or checkpointing.has_caught_up):
            log.info("rescaling from %s", checkpoint)
            self._stop_attempt("the job was rescaled")
            return
        report_odd_records(checkpoint)
        self.accumulators = accumulators_in(checkpoint)
        if purpose is Purpose.FINISH:
            self._executor.stop(_GRACE_SECONDS)
            try:
                self._starter.finished_runs.finish(self._clock.now_ms())
                self.store.end_run(Ending.FINISHED.value)
            except OSError as error:
                self._end_unsure(error)
            else:
                self._end(Outcome(Ending.FINISHED))
            return
        if is_stopped := stop or not is_interrupted:
            with suppress(OwnershipError):  # whoever asked must hear of the savepoint
                self._note(halt="was stopped")
        self._end(Outcome(Ending.STOPPED if is_stopped else Ending.INTERRUPTED))
        if stop and checkpointing.stop_savepoint:
            log.info("stopped with the savepoint %s", checkpointing.stop_savepoint)
            stop.result.set_result(checkpointing.stop_savepoint)
        else:
            how = "stopped" if is_interrupted else "caught up"
            log.info("%s, with output committed. %s", how, self._next_run())

    def _end_unsure(self, error: OSError) -> None:
        """All output is committed, so the job has finished whatever the log says."""
        log.warning(
            "the job has finished, but that could not be logged in %s: %s. The next run may only "
            "find that nothing is left to do",
            self.store.folder,
            error,
        )
        self._end(Outcome(Ending.FINISHED))

    def _leave_without_checkpoint(self) -> None:
        stuck = self._executor.stuck()
        why = f" ({stuck[0].description})" if stuck else ""
        self._stop_attempt("the job was interrupted", _SHORT_GRACE_SECONDS)
        self._end(Outcome(Ending.INTERRUPTED))
        log.warning("left without waiting for a last checkpoint%s. %s", why, self._next_run())

    def _cancel(self, quietly: bool) -> None:
        self._stop_attempt("the job was cancelled")
        retention = self.plan.settings[options.CHECKPOINT_RETENTION]
        # A script that has collected enough results expects them from the start the next time.
        is_spent = quietly and not self.plan.publishes
        if retention != "retain-on-cancellation" and (retention or is_spent):
            with suppress(OSError):  # then they stay, which loses nothing
                self.store.end_run("was cancelled")
        else:
            self._note(halt="was cancelled")
        self._end(_outcome_of_run(self.plan.name, "was cancelled"))
        if not quietly and self.store.folder:
            log.info("cancelled. %s", self._next_run())

    def _fail(self, failure: Failure, why_no_restart: str) -> None:
        origin = self._starter.split_ids.place_of(failure.origin)
        if self.plan.settings[options.CHECKPOINT_RETENTION] == "no-externalized-checkpoints":
            with suppress(OSError):
                self.store.end_run(Ending.FAILED.value)
        lines = [
            f"job {self.plan.name!r} failed: {failure.summary}",
            failure.details,
            origin and f"From: {origin}",
            why_no_restart,
        ]
        if self.store.folder and self.store.latest:
            # What no restart can mend may be the checkpoint's own fault.
            good = "good " if failure.can_restart else ""
            lines.append(self._next_run(f"last {good}checkpoint") + ".")
        self._end(Outcome(Ending.FAILED, JobExecutionError("\n".join(filter(None, lines)))))

    def _end(self, outcome: Outcome) -> None:
        reason = (
            f"the job has {'been ' * (outcome.ending not in _ACTIVE_ENDINGS)}{outcome.ending.value}"
        )
        self._stop_attempt(reason)
        for request in [*self._requests, *self._unchecked_requests]:
            refuse(request, reason)
        self._sizing.abandon(reason)
        self._lanes.wait_for(Lane.DELETIONS)
        self.store.close()
        self.outcome = outcome


_ACTIVE_ENDINGS = Ending.FINISHED, Ending.FAILED


def _outcome_of_run(name: str, logged_ending: str) -> Outcome:
    ending = Ending(logged_ending.removeprefix("was "))
    kind = {Ending.CANCELLED: JobCancelledError, Ending.FAILED: JobExecutionError}.get(ending)
    return Outcome(ending, kind(f"job {name!r} {logged_ending}") if kind else None)
