"""A job's supervisor as a Ray actor. Ray restarts it, and it goes on from checkpoint storage."""

import logging
import os
import pickle
import sys
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, ClassVar

from headrace._engine.checkpoint.store import Submission, job_folder
from headrace._engine.cluster.connection import ray
from headrace._engine.cluster.executor import RayExecutor
from headrace._engine.cluster.feed import Cursor, Feed
from headrace._engine.cluster.node import Checklist
from headrace._engine.cluster.nodes import Nodes
from headrace._engine.cluster.placement import Placement, needs_of_worker, release_groups
from headrace._engine.cluster.shipping import ShippedScript
from headrace._engine.core import errors, options
from headrace._engine.core.log import log
from headrace._engine.hosts.controls import Controls
from headrace._engine.hosts.supervision import Finale, Supervision
from headrace._engine.monitor.control import Answer
from headrace._engine.plan.job_plan import JobPlan
from headrace._engine.plan.replanning import with_connectors
from headrace._engine.protocol.failures import describe_failure
from headrace._engine.protocol.messages import Acknowledge, Done, Executor
from headrace._engine.protocol.requests import Cancel, Ending, Outcome
from headrace._engine.state.serializer import Serializer
from headrace._engine.storage import keys
from headrace._engine.supervisor.inquiries import Situation
from headrace._engine.transport.relay import LinesToParent, Logged, Printed
from headrace._engine.transport.tls import Certificates

_LINGER_SECONDS = 2
"""How long a detached job's coordinator outlives it, so that its last answers arrive."""
_RETRY_SECONDS = 5
_FINAL_REFUSALS = errors.OwnershipError, errors.RestoreError


@dataclass
class Parcel:
    """All that a coordinator is given. The plan lacks its sources and sinks."""

    job_id: str
    version: str
    plan: JobPlan
    script: ShippedScript
    is_detached: bool


class Coordinator:
    """The client makes a subclass with the parcel in it.

    Ray keeps an actor's class for as long as the actor, but a large argument only for as long as
    the client that passed it.
    """

    parcel: ClassVar[bytes]

    def __init__(self) -> None:
        self._job: Parcel = pickle.loads(self.parcel)
        self._feed = Feed()
        self._is_heard = True
        self._controls: Future[Controls | None] = Future()
        self._own_streams = {"stdout": sys.stdout, "stderr": sys.stderr}
        self._actor = ray.get_runtime_context().current_actor
        self._is_replacement = ray.get_runtime_context().was_current_actor_reconstructed
        if self._is_replacement:
            self._is_heard = not self._job.is_detached
            threading.Thread(target=self.open, daemon=True).start()

    def open(self) -> tuple[Cursor, list[Any]]:
        """Returns what the feed has by then, which ends with a `Finale` if the job is refused."""
        try:
            controls = self._open()
        except Exception as error:
            if self._is_replacement and not isinstance(error, _FINAL_REFUSALS):
                # What took the last coordinator may have taken the storage too, or it is this node.
                log.warning("%s\n  another coordinator tries in %d s", error, _RETRY_SECONDS)
                time.sleep(_RETRY_SECONDS)
                os._exit(1)
            self._controls.set_result(None)
            self._end(Finale(Outcome(Ending.FAILED, error)))
            return self._feed.take(None)
        if self._job.is_detached:
            controls.serve(is_foreground=False)
            self._is_heard = False
        said = self._feed.take(None, wait=False)
        self._running.start(partial(self._finish, controls))
        self._controls.set_result(controls)
        return said

    def _open(self) -> Controls:
        job, settings = self._job, self._job.plan.settings
        job.script.follow(self._deliver)
        for stream in self._own_streams:
            LinesToParent.replace(stream, self._deliver)
        keys.configure(settings.storage_keys)
        directory = settings[options.CHECKPOINT_DIR]
        folder = job_folder(directory, job.plan.name) if directory else None
        self._nodes = Nodes(
            Checklist(
                job.version, Certificates.of(settings), settings.storage_keys, job.script.variables
            ),
            folder,
        )
        self._placement = Placement(job.job_id, needs_of_worker(settings), self._nodes)
        if self._is_replacement:
            log.warning("the coordinator was lost, and another takes its place")
        else:
            self._nodes.require_fit(self._placement.needs, settings[options.RAY_COORDINATOR])
        serializer = Serializer.from_table(job.plan.classes)
        plan = with_connectors(job.plan, serializer)
        submission = Submission(job.job_id, self._is_replacement, plan.script)
        self._running = Supervision(
            plan, serializer, submission, self._deliver, self._make_executor, self._placement
        )
        self._running.open()
        release_groups(job.job_id)
        return Controls(job.job_id, plan, self._running, lambda: self._running.request(Cancel()))

    def _make_executor(self, report: Callable[[int, Any], None]) -> Executor:
        def report_in_order(attempt: int, message: Any) -> None:
            # Output from before a checkpoint would be lost with this process, and not made again.
            if isinstance(message, (Acknowledge, Done)) and self._is_heard:
                self._feed.drain()
            report(attempt, message)

        return RayExecutor(self._placement, self._nodes, self._job.script, report_in_order)

    def _deliver(self, output: Any) -> None:
        """With no client, output goes to Ray's log of this process."""
        if self._is_heard:
            self._feed.put(output)
            return
        if isinstance(output, Logged):
            text = logging.makeLogRecord(output.fields).getMessage()
            output = Printed("stderr", f"{output.logger}: {text}\n".encode(errors="replace"))
        stream = self._own_streams[output.stream]
        print(output.text.decode(errors="replace"), end="", file=stream, flush=True)

    def _finish(self, controls: Controls, finale: Finale) -> None:
        _exit_if_replaced()
        try:
            self._placement.forget()
            release_groups(self._job.job_id)
        finally:
            controls.end(finale)
            self._end(finale)
            controls.close()

    def _end(self, finale: Finale) -> None:
        outcome = replace(finale.outcome, error=_portable(finale.outcome.error))
        if outcome.ending is Ending.FAILED and not self._is_heard:
            log.error("%s", outcome.error)
        self._feed.put(Finale(outcome, finale.last and _light(finale.last), finale.accumulators))
        if self._job.is_detached:
            threading.Timer(_LINGER_SECONDS, self._leave).start()

    def _leave(self) -> None:
        _exit_if_replaced()
        ray.kill(self._actor)

    def take(self, cursor: Cursor | None) -> tuple[Cursor, list[Any]]:
        return self._feed.take(cursor)

    def request(self, kind: type, fields: dict[str, Any]) -> Any:
        request = kind(**fields)
        if not self._controls.result():
            raise errors.HeadraceError("the job has ended")
        self._running.request(request)
        result = request.result.result() if hasattr(request, "result") else None
        return _light(result) if isinstance(result, Situation) else result

    def answer(self, request: Answer) -> Answer | None:
        """None if the job has ended, or has not started and can only say so."""
        if self._controls.done():
            controls = self._controls.result()
            return controls.answer(request) if controls and not controls.finale.done() else None
        status = "RESTARTING" if self._is_replacement else "CREATED"
        about = {"id": self._job.job_id, "name": self._job.plan.name, "status": status}
        return about if request["command"] == "status" else None


def _exit_if_replaced() -> None:
    """Ray has given up on this node, so the actor and the placement groups are another's now."""
    here = ray.get_runtime_context().get_node_id()
    if not any(node["Alive"] and node["NodeID"] == here for node in ray.nodes()):
        os._exit(1)


def _light(situation: Situation) -> Situation:
    plan = situation.plan.for_worker(situation.plan.workers)
    return replace(situation, plan=replace(plan, classes=b""))


def _portable(error: Exception | None) -> Exception | None:
    """The client may not be able to unpickle any other kind."""
    for kind in type(error).__mro__:
        if getattr(errors, kind.__name__, None) is kind:
            portable: Exception = kind(str(error))
            return portable
    if error is None:
        return None
    failure = describe_failure(error, "starting")
    return errors.JobExecutionError("\n".join(filter(None, [failure.summary, failure.details])))
