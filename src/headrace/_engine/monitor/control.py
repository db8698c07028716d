"""How the `headrace` command reaches a job on this machine.

Each running job listens on a Unix socket in a folder that only its user can enter. A request and
its answer are one line of JSON each.
"""

import json
import os
import socket
import stat
import threading
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from headrace._engine.core.errors import HeadraceError
from headrace._engine.process.forks import keep_from_forks

Answer = dict[str, Any]

NOT_ANSWERING = "NOT ANSWERING"

_SUFFIX = ".sock"
_MAX_REQUEST_BYTES = 65536
_PATIENCE_SECONDS = 2


def run_folder() -> str:
    # Not the temporary folder of the moment: the job and the command must agree on it.
    folder = os.environ.get("HEADRACE_RUN_DIR") or f"/tmp/headrace-{os.getuid()}"
    os.makedirs(folder, mode=0o700, exist_ok=True)
    status = os.lstat(folder)
    if status.st_uid != os.getuid() or not stat.S_ISDIR(status.st_mode) or status.st_mode & 0o022:
        raise PermissionError(f"{folder} must be a folder that only you can write to")
    return folder


class ControlServer:
    """`answer` is called on a thread of its own for each request, and may take its time."""

    def __init__(self, job_id: str, answer: Callable[[Answer], Answer]) -> None:
        self._answer = answer
        self._path = f"{run_folder()}/{job_id[:12]}{_SUFFIX}"
        self._clients: list[threading.Thread] = []
        self._is_closed = False
        self._listener = keep_from_forks(socket.socket(socket.AF_UNIX))
        try:
            # It gets its name only once it listens, since a name that refuses is taken for stale.
            self._listener.bind(f"{self._path}~")
            os.chmod(f"{self._path}~", 0o600)
            self._listener.listen()
            os.rename(f"{self._path}~", self._path)
        except OSError:
            self._listener.close()
            raise
        threading.Thread(target=self._accept, name="headrace-control", daemon=True).start()

    def _accept(self) -> None:
        with self._listener:
            while not self._is_closed:
                client = threading.Thread(
                    target=self._serve, args=self._listener.accept(), daemon=True
                )
                client.start()
                self._clients = [*filter(threading.Thread.is_alive, self._clients), client]

    def _serve(self, connection: socket.socket, _address: object) -> None:
        with suppress(OSError), connection, connection.makefile("rb") as lines:
            keep_from_forks(connection).settimeout(_PATIENCE_SECONDS)
            try:
                answer = self._answer(json.loads(lines.readline(_MAX_REQUEST_BYTES)))
            except (HeadraceError, ValueError, KeyError, TypeError) as error:
                answer = {"error": str(error)}
            connection.sendall(json.dumps(answer).encode() + b"\n")

    def close(self) -> None:
        """Those who wait for the job's end get their answers first."""
        self._is_closed = True
        with suppress(OSError):
            with socket.socket(socket.AF_UNIX) as knock:  # the portable way to end an accept
                knock.connect(self._path)
            os.unlink(self._path)
        for client in self._clients:
            client.join(_PATIENCE_SECONDS)


def ask(job_id: str, request: Answer, timeout: float | None = None) -> Answer:
    with socket.socket(socket.AF_UNIX) as connection:
        connection.settimeout(timeout)
        connection.connect(f"{run_folder()}/{job_id[:12]}{_SUFFIX}")
        connection.sendall(json.dumps(request).encode() + b"\n")
        with connection.makefile("rb") as lines:
            answer: Answer = json.loads(lines.readline() or '{"error": "the job died meanwhile"}')
    if "error" in answer:
        raise HeadraceError(answer["error"])
    return answer


def running_jobs() -> list[Answer]:
    jobs = []
    folder = run_folder()
    for name in sorted(each for each in os.listdir(folder) if each.endswith(_SUFFIX)):
        job_id = name.removesuffix(_SUFFIX)
        try:
            jobs.append(ask(job_id, {"command": "status"}, _PATIENCE_SECONDS))
        except ConnectionRefusedError:  # it was killed
            with suppress(FileNotFoundError):
                os.unlink(f"{folder}/{name}")
        except (TimeoutError, BlockingIOError):  # the second, once its queue of callers is full
            jobs.append({"id": job_id, "status": NOT_ANSWERING})
        except (OSError, HeadraceError):  # it is just ending
            pass
    return jobs
