"""A job's supervisor on a thread of this process."""

import os
import queue
import random
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, Protocol

from headrace._engine.checkpoint.store import Submission
from headrace._engine.core.clock import Clock
from headrace._engine.core.log import log
from headrace._engine.hosts.lanes import ThreadLanes
from headrace._engine.monitor.control import Answer
from headrace._engine.operators.client_sinks import Collected
from headrace._engine.plan.job_plan import JobPlan
from headrace._engine.process.signals import deaf_threads
from headrace._engine.protocol.messages import Capacity, Executor, Failure
from headrace._engine.protocol.requests import Ending, Outcome, refuse
from headrace._engine.state.serializer import Serializer
from headrace._engine.supervisor.inquiries import Situation
from headrace._engine.supervisor.supervisor import Supervisor
from headrace._engine.transport.relay import Logged, Printed

Output = Printed | Logged | Collected
Deliver = Callable[[Output], Failure | None]
"""Hands what a worker made to the script, and says if that fails the attempt."""

HAS_ENDED = "the job has ended"
_MAX_SLEEP_SECONDS = 3600
_FINAL_STATUSES = {Ending.CANCELLED: "CANCELED", Ending.FAILED: "FAILED"}


@dataclass
class Finale:
    outcome: Outcome
    last: Situation | None = None
    accumulators: dict[str, int] = field(default_factory=dict)

    @property
    def status(self) -> str:
        return _FINAL_STATUSES.get(self.outcome.ending, "FINISHED")


class Running(Protocol):
    """A job's supervisor, here or on a cluster."""

    def open(self) -> None:
        """Raises if the job cannot start."""

    def start(self, on_end: Callable[[Finale], None]) -> None: ...

    def request(self, request: Any) -> None:
        """Does not wait. A request with a `result` always gets one."""

    def describe(self) -> Answer: ...

    def join(self) -> None:
        """Wait until `on_end` has returned."""


class Supervision:
    def __init__(
        self,
        plan: JobPlan,
        serializer: Serializer,
        submission: Submission,
        deliver: Deliver,
        make_executor: Callable[[Callable[[int, Any], None]], Executor],
        capacity: Capacity | None = None,
    ) -> None:
        self._plan = plan
        self._serializer = serializer
        self._submission = submission
        self._deliver = deliver
        self._executor = make_executor(self._report)
        self._capacity = capacity
        self._events: queue.SimpleQueue[Any] = queue.SimpleQueue()
        self._lanes = ThreadLanes(self._events.put)
        self._requests_lock = threading.RLock()  # a signal's handler makes requests too
        self._takes_requests = True
        self._has_started = False
        """While its first attempt is being started, the supervisor looks as if it restarted."""

    def open(self) -> None:
        self.supervisor = Supervisor(
            self._plan,
            self._serializer,
            self._executor,
            self._lanes,
            Clock(),
            random.SystemRandom(),
            self._submission,
            self._capacity,
        )

    def start(self, on_end: Callable[[Finale], None]) -> None:
        self._thread = threading.Thread(
            target=lambda: on_end(self._supervise()), name="headrace", daemon=True
        )
        with deaf_threads():
            self._thread.start()

    def join(self) -> None:
        self._thread.join()

    def request(self, request: Any) -> None:
        with self._requests_lock:
            if self._takes_requests:
                self._events.put(request)
            else:
                refuse(request, HAS_ENDED)

    def describe(self) -> Answer:
        supervisor = self.supervisor
        latest, shortage = supervisor.store.latest, self._capacity and self._capacity.shortage
        is_restarting = self._has_started and supervisor.is_restarting and not supervisor.outcome
        status = "RESTARTING" if is_restarting else "RUNNING"
        return {
            "status": "CREATED" if shortage and not supervisor.attempts else status,
            "pid": os.getpid(),
            "parallelism": supervisor.plan.workers,
            "restarts": supervisor.restarts,
            "checkpoint": latest.metadata.checkpoint_id if latest else None,
            "checkpoint_folder": latest.folder if latest else None,
            "waiting_for": shortage,
        }

    def _report(self, attempt: int, message: Any) -> None:
        if isinstance(message, Output):
            message = self._deliver(message)
        if message:
            self._events.put((attempt, message))

    def _supervise(self) -> Finale:
        supervisor = self.supervisor
        try:
            while supervisor.outcome is None:
                seconds = supervisor.tick() - time.monotonic()
                self._has_started = supervisor.attempts > 0
                if supervisor.is_restarting:
                    supervisor.inquiries.on_stop()
                try:
                    event = self._events.get(timeout=min(max(seconds, 0), _MAX_SLEEP_SECONDS))
                except queue.Empty:
                    continue
                if supervisor.outcome:
                    refuse(event, HAS_ENDED)
                supervisor.inquiries.overhear(event)
                supervisor.handle(event)
            outcome = supervisor.outcome
        except Exception as error:  # a bug here must not leave workers running, or callers waiting
            log.exception("the supervisor has failed")
            self._executor.stop(0)
            supervisor.store.close()
            outcome = Outcome(Ending.FAILED, error)
        self._lanes.close()
        with self._requests_lock:
            self._takes_requests = False
        while not self._events.empty():
            supervisor.inquiries.overhear(event := self._events.get())
            refuse(event, HAS_ENDED)
        supervisor.inquiries.on_stop()
        return Finale(outcome, supervisor.inquiries.situation({}), supervisor.accumulators)
