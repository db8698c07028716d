"""What runs on each node: a check of the node, and the parent of each worker process."""

import os
import pickle
import subprocess
import sys
from collections import deque
from dataclasses import dataclass
from typing import NamedTuple

import headrace
from headrace._engine.core.errors import HeadraceError
from headrace._engine.hosts.child import become_child, command_for, serve
from headrace._engine.storage import keys
from headrace._engine.storage.uris import storage_for
from headrace._engine.transport.connections import Address, Credentials, dial, listen_on
from headrace._engine.transport.tls import Certificates

_LAST_LINES = 10


@dataclass(frozen=True)
class Checklist:
    version: str
    certificates: Certificates | None
    storage_keys: dict[str, str]
    variables: dict[str, str]
    marker: str | None = None
    """A file that the coordinator has just written in the checkpoint folder."""


def find_fault(checklist: Checklist) -> str | None:
    """Why this node cannot take part, worded to follow its name."""
    if headrace.__version__ != checklist.version:
        return f"has headrace {headrace.__version__}, and the job was built on {checklist.version}"
    try:
        if checklist.certificates:
            checklist.certificates.check()
    except OSError as error:
        files = ", ".join(dict.fromkeys(vars(checklist.certificates).values()))
        return f"cannot use {files} for TLS: {error}"
    return _storage_fault(checklist, checklist.marker) if checklist.marker else None


def _storage_fault(checklist: Checklist, marker: str) -> str | None:
    os.environ.update(checklist.variables)
    keys.configure(checklist.storage_keys)
    folder = marker.rpartition("/")[0]
    try:
        storage = storage_for(folder)
        if storage.stat(marker):
            storage.check_writable(folder)
            return None
    except (OSError, HeadraceError) as error:
        return f"cannot use the checkpoint folder {folder}: {error}"
    return (
        f"does not see what the coordinator writes in the checkpoint folder {folder}. Every node "
        "must reach it: use s3://, hdfs:// or a folder that all have mounted"
    )


@dataclass(frozen=True)
class Ticket:
    """How one worker finds its coordinator."""

    worker: int
    coordinator: Address
    credentials: Credentials


class Hello(NamedTuple):
    """A worker's greeting on each of its two connections to the coordinator."""

    worker: int
    is_from_worker: bool
    address: tuple[str, int]
    pid: int


def host_worker(ticket: Ticket) -> tuple[int, str]:
    """Ray's task. Returns the process's status, and the end of what it wrote past `sys.stderr`."""
    from headrace._engine.cluster.connection import ray  # which the child does without

    with subprocess.Popen(
        command_for(main), stdin=subprocess.PIPE, stderr=subprocess.PIPE
    ) as process:
        assert process.stdin and process.stderr
        with process.stdin:
            pickle.dump((ticket, ray.util.get_node_ip_address()), process.stdin)
        last: deque[str] = deque(maxlen=_LAST_LINES)
        for line in process.stderr:
            last.append(line.decode(errors="replace"))
            sys.stderr.write(last[-1])
    return process.returncode, "".join(last).rstrip()


def main() -> None:
    become_child()
    ticket, host = pickle.load(sys.stdin.buffer)
    listener = listen_on(host)
    hello = Hello(ticket.worker, False, listener.getsockname()[:2], os.getpid())
    try:
        incoming = dial(ticket.coordinator, ticket.credentials, hello)
        outgoing = dial(ticket.coordinator, ticket.credentials, hello._replace(is_from_worker=True))
    except OSError as error:
        sys.exit(f"It cannot reach the coordinator at {ticket.coordinator}: {error}")
    incoming.socket.settimeout(2 * ticket.credentials.patience_seconds)
    serve(incoming, outgoing, listener, is_remote=True)
