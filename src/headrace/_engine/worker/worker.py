"""One worker: subtask i of every chain, on one thread that owns all their state.

The host calls `step` over and over, and may sleep for as long as it returns, or until a message
or a frame arrives. Other threads only `post`.
"""

import math
import sys
import threading
import traceback
from collections import deque
from contextlib import closing
from functools import partial
from operator import call
from typing import Any

from headrace._engine.checkpoint.limits import SizeLimits
from headrace._engine.checkpoint.writing import (
    OperatorSnapshot,
    OversizedError,
    SnapshotWriter,
    TaskPart,
)
from headrace._engine.core import options
from headrace._engine.core.elements import Barrier, Purpose
from headrace._engine.core.log import log
from headrace._engine.protocol.failures import FailureSite, debugged, describe_failure
from headrace._engine.protocol.messages import (
    Abort,
    Acknowledge,
    Commit,
    Committed,
    Decline,
    Deployment,
    Done,
    Failure,
    Host,
    Oversized,
    Ready,
    Shutdown,
    Stuck,
    TaskId,
)
from headrace._engine.protocol.statistics import LookUp, Question, Reply, StatisticsRequest
from headrace._engine.protocol.totals import WorkerTotals
from headrace._engine.state.backends import is_synchronous, sends_snapshots
from headrace._engine.worker.key_state import look_up
from headrace._engine.worker.task import STEP_SECONDS, Task
from headrace._engine.worker.task_statistics import statistics_of, totals_of
from headrace._engine.worker.turns import Turns
from headrace._engine.worker.wiring import Wiring

_MAX_SNAPSHOT_SLICE_SECONDS = 0.04
_STUCK_SECONDS = 1


class Worker:
    def __init__(self, deployment: Deployment, host: Host) -> None:
        self.is_over = False
        self._index = deployment.worker
        self._host = host
        self._plan = deployment.plan
        self._settings = deployment.plan.settings
        self._is_counted = deployment.plan.is_counted
        self._now = host.clock.monotonic
        self._wiring = Wiring(deployment, host, self._write_snapshot)
        self._tasks: list[Task] = []
        self._mailbox: deque[Any] = deque()
        self._frames: list[Any] = []
        self._snapshots: deque[tuple[int, SnapshotWriter]] = deque()
        self._busy: tuple[int, float] | None = None

    def post(self, message: Any) -> None:
        self._mailbox.append(message)
        self._host.wake()

    def receive(self, frame: Any) -> None:
        self._frames.append(frame)

    def step(self) -> float:
        """Give each task a turn, and return how many seconds the host may sleep."""
        self._busy = threading.get_ident(), self._now()
        try:
            return self._step()
        except BaseException as error:
            failure = describe_failure(error, None, self._settings)
            if self._settings[options.POST_MORTEM] and isinstance(error, Exception):
                self._busy = None  # it is not stuck
                failure = debugged(error, failure)
            self._keep_totals()
            self._host.report(failure)
            self._dispose_quietly()
            if not isinstance(error, (Exception, SystemExit)):
                raise
            return 0
        finally:
            self._busy = None

    def stuck(self) -> Stuck | None:
        """Where the worker is, if one step has taken long. For other threads to call."""
        if not (busy := self._busy) or (seconds := self._now() - busy[1]) < _STUCK_SECONDS:
            return None
        stack = list(traceback.walk_stack(sys._current_frames()[busy[0]]))
        ours = [frame.f_code is Worker._step.__code__ for frame, _ in stack]
        failure_site = FailureSite(reversed(stack[: ours.index(True)] if any(ours) else []))
        where = f" at {failure_site.line()}" if failure_site.line() else ""
        description = f"{failure_site.place()} has been in one call for {seconds:.0f} s{where}"
        return Stuck(seconds, description, failure_site.operator is not None)

    def _step(self) -> float:
        if not self._tasks:
            self._open()
        while self._mailbox:
            message = self._mailbox.popleft()
            if isinstance(message, Shutdown):
                self._keep_totals()
                self._dispose_quietly()
                return 0
            if isinstance(message, Question):
                self._reply(message.number, message.subject)
                continue
            if isinstance(message, Commit):
                for operator in self._wiring.operators:
                    operator.commit(message.checkpoint_id, message.is_last)
                self._keep_totals()
                self._host.report(Committed(message, self._index))
                continue
            if isinstance(message, Abort):
                self._abort_snapshots(message.checkpoint_id)
            for task in self._tasks:
                task.mail.append(message)
        for address, element in self._frames:
            self._wiring.endpoints[address](element)
        self._frames.clear()

        began, writing = self._now(), len(self._snapshots)
        worked = self._turns.go_round()
        if all(task.has_committed_all for task in self._tasks):
            if self._is_counted:
                self._reply(None, StatisticsRequest(samples=False))
            failures = self._dispose()
            self._host.report(failures[0] if failures else Done(self._index))
            return 0
        if len(self._snapshots) > writing:
            return 0  # records have just waited for the barrier, so they go first
        if self._snapshots:
            rest = self._write_snapshots(self._now() - began)
            return 0 if worked else rest
        if worked:
            return 0
        return max(min(task.wakes_at() for task in self._tasks) - self._now(), 0)

    def _open(self) -> None:
        self._tasks = self._wiring.build_tasks()
        self._turns = Turns(self._tasks, self._plan)
        for task in reversed(self._tasks):
            task.open()
        self._host.report(Ready(self._index))

    def _reply(self, number: int | None, subject: StatisticsRequest | LookUp) -> None:
        try:
            content = (
                self._gather_statistics(subject)
                if isinstance(subject, StatisticsRequest)
                else self._find(subject)
            )
        except Exception as error:  # as from a user's __eq__: a question must not fail the job
            content = describe_failure(error, "answering")
        self._host.report(Reply(number, self._index, content))

    def _keep_totals(self) -> None:
        """So that they outlast this worker, even if nobody asks before it fails or is killed."""
        if self._is_counted:
            self._report_totals()

    def _report_totals(self) -> None:
        self._host.report(WorkerTotals(self._index, totals_of(self._tasks)))

    def _gather_statistics(self, asked: StatisticsRequest) -> Any:
        self._report_totals()
        now = self._now()
        for task in self._tasks if asked.samples else ():
            task.meter.keep_sampling(now)
        return [statistics_of(task, now, self._is_counted) for task in self._tasks]

    def _find(self, asked: LookUp) -> Any:
        return next(
            look_up(link, asked.key)
            for task in self._tasks
            for link in task.parts.links
            if link.operator.context.operator_id == asked.operator_id
        )

    def _write_snapshot(
        self, task: TaskId, barrier: Barrier, snapshots: list[OperatorSnapshot]
    ) -> None:
        is_limited = barrier.purpose is Purpose.PERIODIC and sends_snapshots(self._settings)
        at_once = is_synchronous(self._settings)
        meter = next(each.meter for each in self._tasks if each.parts.task_id == task)
        alignment_ms = round(meter.alignment_seconds * 1000)
        writer = SnapshotWriter(
            snapshots,
            self._index,
            barrier.folder,
            "task-{}-{}".format(*task),
            call if at_once else self._host.in_background,
            partial(self._on_snapshot_written, task, barrier.checkpoint_id, alignment_ms),
            SizeLimits(self._settings) if is_limited else None,
            self._settings[options.INCREMENTAL] and not barrier.is_portable,
        )
        if at_once:
            while writer.advance():
                pass
        else:
            self._snapshots.append((barrier.checkpoint_id, writer))

    def _on_snapshot_written(
        self,
        task: TaskId,
        checkpoint_id: int,
        alignment_ms: int,
        outcome: TaskPart | OSError | OversizedError,
    ) -> None:
        if isinstance(outcome, OversizedError):
            self._host.report(Oversized(checkpoint_id, str(outcome)))
        elif isinstance(outcome, OSError):
            self._host.report(Decline(checkpoint_id, str(outcome)))
        else:
            self._host.report(Acknowledge(checkpoint_id, task, outcome, alignment_ms))

    def _write_snapshots(self, seconds_of_records: float) -> float:
        """Snapshots get as much time as records just had, so that neither starves."""
        share = min(max(seconds_of_records, STEP_SECONDS), _MAX_SNAPSHOT_SLICE_SECONDS)
        ends = self._now() + share
        while self._snapshots and self._now() < ends:
            writer = self._snapshots[0][1]
            if writer.is_waiting:
                return 0.001
            if not writer.advance():
                self._snapshots.popleft()
        return 0

    def _abort_snapshots(self, checkpoint_id: float) -> None:
        """Of one checkpoint, or with infinity of all."""
        for each in [each for each in self._snapshots if checkpoint_id in (each[0], math.inf)]:
            each[1].abort()
            self._snapshots.remove(each)

    def _dispose(self) -> list[Failure]:
        self.is_over = True
        self._abort_snapshots(math.inf)
        failures = []
        operators, self._wiring.operators = self._wiring.operators, []
        for operator in operators:
            try:
                with closing(operator.tables):
                    operator.dispose()
            except Exception as error:
                failures.append(describe_failure(error, None, self._settings))
        return failures

    def _dispose_quietly(self) -> None:
        """The attempt is over for another reason, which these errors must not hide."""
        for failure in self._dispose():
            log.warning("closing failed too: %s", failure.summary)
