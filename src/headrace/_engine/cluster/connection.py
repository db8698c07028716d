"""Joining a Ray cluster, and finding the jobs on it."""

import logging
import socket
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from importlib import import_module
from typing import Any
from urllib.parse import urlsplit

from headrace._engine.core.errors import HeadraceError, InvalidJobError
from headrace._engine.core.extras import import_extra
from headrace._engine.core.log import log
from headrace._engine.core.secrets import without_secrets
from headrace._engine.monitor.control import NOT_ANSWERING, Answer
from headrace._engine.storage.remote import start_daemon

ray: Any = import_extra("ray", "ray", "Running on Ray")
# Ray pickles a class as a copy, which no `except` catches, unless its module has been imported.
import_module(HeadraceError.__module__)

NAMESPACE = "headrace"
_KNOCK_SECONDS = 5
_PATIENCE_SECONDS = 5
_JOINED: set[str] = set()


def connect(address: str) -> None:
    """A script that has joined a cluster itself keeps to that one."""
    if (shown := without_secrets(address)) != address:
        raise InvalidJobError(
            f"cannot join the Ray cluster at {shown}: the address must not hold a password or a "
            "token. Ray takes its token from the variable RAY_AUTH_TOKEN"
        )
    if ray.is_initialized():
        joined = ray.get_runtime_context().gcs_address
        if address not in ("auto", joined, *_JOINED):
            log.warning("the script has joined Ray at %s, so the job runs there", joined)
        return
    # On this thread Ray would take over SIGTERM, and its own threads would take signals.
    errors: list[Exception] = []
    start_daemon("headrace-ray", lambda: _join(address, errors)).join()
    if errors:
        raise InvalidJobError(f"cannot join the Ray cluster at {address}: {errors[0]}")
    _JOINED.add(address)


def _join(address: str, errors: list[Exception]) -> None:
    excepthook = sys.excepthook
    try:
        if address != "auto":
            _knock(address)
        ray.init(address, log_to_driver=False, logging_level=logging.ERROR)
        # Or Ray's news of lost nodes lands among the job's records on standard output.
        ray._private.worker._worker_logs_enabled = False
    except Exception as error:
        errors.append(error)
    sys.excepthook = excepthook


def _knock(address: str) -> None:
    """Ray would try for minutes, or start a cluster of its own."""
    parts = urlsplit(address if "://" in address else f"//{address}")
    if parts.scheme or not (parts.hostname and parts.port):
        raise ValueError(
            "give the head's HOST:PORT or `auto`, on a machine of the cluster. From elsewhere, "
            "use `ray job submit`"
        )
    socket.create_connection((parts.hostname, parts.port), _KNOCK_SECONDS).close()


@contextmanager
def asking() -> Iterator[None]:
    try:
        yield
    except ray.exceptions.RayTaskError as error:
        raise error.cause from None
    except (ray.exceptions.RayError, ValueError):  # the latter if no actor has the name
        raise HeadraceError("the job's coordinator was lost meanwhile, or has ended") from None


class Cluster:
    """For the `headrace` command. Each job's coordinator is an actor, named by the job's id."""

    def __init__(self, address: str) -> None:
        connect(address)

    def running_jobs(self) -> list[Answer]:
        asked = {}
        for actor in ray.util.list_named_actors(all_namespaces=True):
            if actor["namespace"] == NAMESPACE:
                with suppress(ValueError):  # it is just ending
                    asked[actor["name"]] = self._send(actor["name"], {"command": "status"})
        ray.wait([*asked.values()], num_returns=len(asked), timeout=_PATIENCE_SECONDS)
        jobs = []
        for job_id, answer in sorted(asked.items()):
            try:
                jobs.append(ray.get(answer, timeout=0))
            except (TimeoutError, ray.exceptions.ActorUnavailableError):
                jobs.append({"id": job_id, "status": NOT_ANSWERING})
            except ray.exceptions.RayError:
                pass
        return [job for job in jobs if job]

    def ask(self, job_id: str, request: Answer) -> Answer:
        with asking():
            answer: Answer | None = ray.get(self._send(job_id, request))
            if answer:
                return answer
            if request["command"] != "cancel":
                raise HeadraceError("the job's coordinator is still starting, or has just ended")
            ray.kill(ray.get_actor(job_id, NAMESPACE))
        return {}

    def _send(self, job_id: str, request: Answer) -> Any:
        return ray.get_actor(job_id, NAMESPACE).answer.remote(request)
