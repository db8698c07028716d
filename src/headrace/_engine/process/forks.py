"""Keeps a job's locks and sockets out of the processes that its functions fork.

A forked process, such as one of a `multiprocessing.Pool`, shares every open file with its parent.
If it outlived a killed job, it would hold the job's lock and ports, and keep the job's peers from
seeing its connections close. A program that is started with `exec` loses them without any help.
"""

import os
import weakref
from contextlib import suppress
from typing import Protocol, TypeVar


class _HasDescriptor(Protocol):
    def fileno(self) -> int: ...


F = TypeVar("F", bound=_HasDescriptor)

_KEPT = weakref.WeakSet[_HasDescriptor]()


def keep_from_forks(file: F) -> F:
    """Return the file or the socket, which no process that is forked from now on will hold."""
    _KEPT.add(file)
    return file


def _let_go() -> None:
    """Each number stays taken, since its object may yet close it."""
    if not _KEPT:
        return
    nothing = os.open(os.devnull, os.O_RDWR)
    for file in list(_KEPT):
        with suppress(Exception):  # it is closed, which each class says in its own way
            os.dup2(nothing, file.fileno(), inheritable=False)
    os.close(nothing)
    _KEPT.clear()


os.register_at_fork(after_in_child=_let_go)
