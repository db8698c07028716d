"""Joining a Ray cluster, and finding the jobs on it."""

import logging
import signal
import socket
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from importlib import import_module
from typing import Any
from urllib.parse import urlsplit

from headrace._engine.core.errors import HeadraceError, InvalidJobError
from headrace._engine.core.extras import import_extra
from headrace._engine.monitor.control import NOT_ANSWERING, Answer

ray: Any = import_extra("ray", "ray", "Running on Ray")
# Ray pickles a class as a copy, which no `except` catches, unless its module has been imported.
import_module(HeadraceError.__module__)

NAMESPACE = "headrace"
_KNOCK_SECONDS = 5
_PATIENCE_SECONDS = 5


def connect(address: str) -> None:
    """A script that has joined a cluster itself keeps to that one."""
    if ray.is_initialized():
        return
    try:
        if address != "auto":
            _knock(address)
        with _keeping_hooks():
            ray.init(address, log_to_driver=False, logging_level=logging.ERROR)
        # Or Ray's news of lost nodes lands among the job's records on standard output.
        ray._private.worker._worker_logs_enabled = False
    except (OSError, ValueError, RuntimeError, ray.exceptions.RayError) as error:
        raise InvalidJobError(f"cannot join the Ray cluster at {address}: {error}") from None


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
def _keeping_hooks() -> Iterator[None]:
    """With Ray's, SIGTERM would end the script without a last checkpoint."""
    excepthook, handler = sys.excepthook, signal.getsignal(signal.SIGTERM)
    try:
        yield
    finally:
        sys.excepthook = excepthook
        if threading.current_thread() is threading.main_thread():
            signal.signal(signal.SIGTERM, handler)


@contextmanager
def asking() -> Iterator[None]:
    try:
        yield
    except ray.exceptions.RayTaskError as error:
        raise error.cause from None
    except ray.exceptions.RayError:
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
            answer: Answer = ray.get(self._send(job_id, request))
        return answer

    def _send(self, job_id: str, request: Answer) -> Any:
        return ray.get_actor(job_id, NAMESPACE).answer.remote(request)
