"""The script's side of a job on Ray."""

import pickle
import threading
from collections.abc import Callable
from contextlib import suppress
from dataclasses import fields, replace
from functools import partial
from typing import Any

import headrace
from headrace._engine.cluster.calls import LeftRayError, call, in_ray, require_joined
from headrace._engine.cluster.connection import NAMESPACE, asking, connect, ray
from headrace._engine.cluster.coordinator import Coordinator, Parcel
from headrace._engine.cluster.feed import Cursor
from headrace._engine.cluster.placement import release_groups
from headrace._engine.cluster.shipping import ShippedScript, runtime_env
from headrace._engine.core import options
from headrace._engine.core.errors import HeadraceError, InvalidJobError, JobExecutionError
from headrace._engine.core.log import log
from headrace._engine.hosts.supervision import HAS_ENDED, Deliver, Finale
from headrace._engine.monitor.control import Answer
from headrace._engine.plan.job_plan import JobPlan
from headrace._engine.process.signals import deaf_threads
from headrace._engine.protocol.requests import (
    Abandon,
    Ending,
    Interrupt,
    Outcome,
    SavepointRequest,
    refuse,
)
from headrace._engine.storage.remote import start_daemon
from headrace._engine.storage.uris import absolute
from headrace._engine.supervisor.inquiries import Situation
from headrace._engine.transport.tls import Certificates

_MAX_PARCEL_BYTES = 90 << 20
"""Ray refuses a larger class."""
_QUIET_START_SECONDS = 10
_PATIENCE_SECONDS = 5
_MAX_CALLS = 64
_LOCATIONS = options.CHECKPOINT_DIR, options.SAVEPOINT_DIR, options.RECOVERY_PATH
_UPLOADED = "/runtime_resources/working_dir_files/"


class RemoteSupervision:
    def __init__(self, plan: JobPlan, job_id: str, deliver: Deliver, is_detached: bool) -> None:
        _require_movable(plan, is_detached)
        self._plan = plan
        self._job_id = job_id
        self._deliver = deliver
        self._is_detached = is_detached
        self._cursor: Cursor | None = None
        self._finale: Finale | None = None
        self._given_up: Outcome | None = None
        self._last_status: Answer = {
            **dict.fromkeys(["pid", "checkpoint", "checkpoint_folder", "waiting_for"]),
            "parallelism": plan.workers,
            "restarts": 0,
        }

    def open(self) -> None:
        settings = self._plan.settings
        parcel, environment = self._pack(), runtime_env(settings)
        connect(settings[options.RAY_ADDRESS])
        # Without a checkpoint to go on from, another coordinator would repeat all output.
        can_go_on = self._plan.is_checkpointing and settings[options.CHECKPOINT_DIR]
        self._actor = ray.remote(
            num_cpus=0,
            resources=settings[options.RAY_COORDINATOR],
            max_restarts=-1 if can_go_on else 0,
            max_concurrency=_MAX_CALLS,
            name=self._job_id,
            namespace=NAMESPACE,
            lifetime="detached" if self._is_detached else None,
            runtime_env=environment,
        )(type("Coordinator", (Coordinator,), {"parcel": parcel})).remote()
        try:
            self._wait_until_open(self._actor.open.remote())
        except BaseException:
            ray.kill(self._actor)
            raise
        if self._is_detached:
            log.info("%r runs detached, with the id %s", self._plan.name, self._job_id[:12])

    def _pack(self) -> bytes:
        plan = replace(self._plan, settings=self._plan.settings.copy(), sources={}, sinks={})
        for option in _LOCATIONS:
            plan.settings[option] = plan.settings[option] and absolute(plan.settings[option])
        script = ShippedScript.of(plan.settings)
        parcel = pickle.dumps(
            Parcel(self._job_id, headrace.__version__, plan, script, self._is_detached)
        )
        if len(parcel) > _MAX_PARCEL_BYTES:
            largest = max(plan.operators.values(), key=lambda each: len(each.pickled))
            raise InvalidJobError(
                f"the job takes {len(parcel) >> 20} MB, and at most {_MAX_PARCEL_BYTES >> 20} MB "
                f"go to Ray. The largest operator is {largest.name!r}. Read its data from a file, "
                "or load it in open()"
            )
        return parcel

    def _wait_until_open(self, opened: Any) -> None:
        try:
            if not ray.wait([opened], timeout=_QUIET_START_SECONDS)[0]:
                needs = self._plan.settings[options.RAY_COORDINATOR]
                where = f"a node with {', '.join(needs)}" if needs else "the cluster"
                log.info("waiting for the job's coordinator to start on %s", where)
            self._receive(*ray.get(opened))
        except ray.exceptions.RayError as error:
            cause = "\n".join(str(error).strip().splitlines()[-12:])
            raise InvalidJobError(f"the job's coordinator did not start on Ray: {cause}") from None
        if self._finale and self._finale.outcome.error:
            raise self._finale.outcome.error

    def start(self, on_end: Callable[[Finale], None]) -> None:
        self._thread = start_daemon("headrace", lambda: on_end(self._follow()))

    def join(self) -> None:
        self._thread.join()

    def _follow(self) -> Finale:
        take = self._actor.take.options(max_task_retries=-1)
        try:
            while not self._finale:
                self._receive(*call(take, self._cursor))
        except LeftRayError:
            self._finale = Finale(self._departure())
        except ray.exceptions.RayError:
            self._finale = Finale(self._given_up or self._loss())
            start_daemon("headrace-release", self._release).join(_PATIENCE_SECONDS)
        if not self._is_detached:
            self._kill()
        return self._finale

    def _kill(self) -> None:
        with suppress(LeftRayError), in_ray():
            ray.kill(self._actor)

    def _release(self) -> None:
        with suppress(LeftRayError, ray.exceptions.RayError):  # the whole cluster is lost
            require_joined()
            release_groups(self._job_id)

    def _receive(self, cursor: Cursor, items: list[Any]) -> None:
        self._cursor = cursor
        for item in items:
            if isinstance(item, Finale):
                self._finale = replace(item, last=item.last and self._completed(item.last))
            elif failure := self._deliver(item):
                error = JobExecutionError(f"job {self._plan.name!r} failed: {failure.summary}")
                self._give_up(Outcome(Ending.FAILED, error))
                return

    def _loss(self) -> Outcome:
        text = (
            f"job {self._plan.name!r} failed: its coordinator was lost. Ray replaces one only for "
            f"a job with checkpoints in {options.CHECKPOINT_DIR.key}, and not once it is cancelled"
        )
        return Outcome(Ending.FAILED, JobExecutionError(text))

    def _departure(self) -> Outcome:
        name = self._plan.name
        if self._is_detached:
            text = f"the script has left Ray, and hears no more of the detached job {name!r}"
            return Outcome(Ending.INTERRUPTED, JobExecutionError(text))
        text = f"job {name!r} failed: its script left Ray, and only a detached job outlives that"
        return Outcome(Ending.FAILED, JobExecutionError(text))

    def _give_up(self, outcome: Outcome) -> None:
        """Its workers die with the coordinator, and its checkpoints stay."""
        if not self._finale:
            self._given_up = self._given_up or outcome
            self._kill()

    def request(self, request: Any) -> None:
        if self._finale:
            refuse(request, HAS_ENDED)
            return
        start_daemon("headrace-request", lambda: self._ask(request))
        if isinstance(request, (Interrupt, Abandon)):  # the coordinator may be away
            seconds = self._plan.settings[options.STOP_TIMEOUT] / 1000 + _PATIENCE_SECONDS
            timer = threading.Timer(seconds, self._give_up, [Outcome(Ending.INTERRUPTED)])
            timer.daemon = True
            with deaf_threads():
                timer.start()

    def _ask(self, request: Any) -> None:
        if isinstance(request, SavepointRequest):
            request.directory = request.directory and absolute(request.directory)
        values = {f.name: getattr(request, f.name) for f in fields(request) if f.name != "result"}
        awaited = getattr(request, "result", None)
        method = self._actor.request.options(max_task_retries=0 if awaited else -1)
        try:
            with asking():
                result = call(method, type(request), values)
        except HeadraceError as error:
            if awaited:
                awaited.set_exception(error)
        else:
            if awaited:
                is_situation = isinstance(result, Situation)
                awaited.set_result(self._completed(result) if is_situation else result)

    def _completed(self, situation: Situation) -> Situation:
        plan = replace(situation.plan, sources=self._plan.sources, sinks=self._plan.sinks)
        return replace(situation, plan=plan)

    def describe(self) -> Answer:
        ask = partial(call, self._actor.answer, timeout=_PATIENCE_SECONDS / 4)
        with suppress(LeftRayError, ray.exceptions.RayError, TimeoutError):
            if status := not self._finale and ask({"command": "status"}):
                self._last_status |= {k: v for k, v in status.items() if k != "dashboard"}
                return self._last_status
        return self._last_status | {"status": "RESTARTING"}


def _require_movable(plan: JobPlan, is_detached: bool) -> None:
    Certificates.of(plan.settings)
    if plan.settings[options.POST_MORTEM]:
        raise InvalidJobError("--pdb needs a terminal, and workers on Ray have none")
    if plan.is_tied_to_script:
        raise InvalidJobError("the job reads standard input, which workers on Ray do not have")
    if is_detached and plan.collects:
        raise InvalidJobError("a detached job has no script to give execute_and_collect() to")
    if plan.settings[options.STANDBY]:
        raise InvalidJobError("--standby is not for Ray, which replaces a lost coordinator itself")
    kept = [absolute(path) for option in _LOCATIONS[:2] if (path := plan.settings[option])]
    for place in [*kept, *(sink.get_location() or "" for sink in plan.sinks.values())]:
        if _UPLOADED in place:
            raise InvalidJobError(
                f"the job would write to {place}. That is Ray's copy of the working folder, which "
                "each node has to itself and Ray deletes. Give a path that all nodes share"
            )
