"""Work that goes on beside the thread that asked for it."""

import threading
from collections.abc import Callable
from concurrent.futures import Future
from typing import TypeVar

T = TypeVar("T")


def on_new_thread(work: Callable[[], T], name: str) -> Future[T]:
    """Start the work on a thread that the process waits for, or do it now if none can start.

    An executor would refuse all work once the script has ended, though a job may outlive that.
    """
    outcome = Future[T]()

    def run() -> None:
        try:
            outcome.set_result(work())
        except Exception as error:
            outcome.set_exception(error)

    try:
        threading.Thread(target=run, name=name, daemon=False).start()
    except RuntimeError:  # the process is at its limit of threads, or is shutting down
        run()
    return outcome
