"""SIGINT and SIGTERM while a script waits for its job, and a worker on the waiting thread."""

import os
import queue
import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from types import FrameType

STOP_SIGNALS = signal.SIGINT, signal.SIGTERM
_HARMLESS = signal.SIGURG
_NO_SIGNAL = 0
_UNCLAIMED = signal.SIG_DFL, signal.SIG_IGN, signal.default_int_handler


@contextmanager
def deaf_threads() -> Iterator[None]:
    """Threads that start in here take no stop signal.

    One that did would leave the main thread asleep in its call, with the handler not run.
    """
    before = signal.pthread_sigmask(signal.SIG_BLOCK, STOP_SIGNALS)
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, before)


@contextmanager
def _rousing_main_thread() -> Iterator[None]:
    """Have the main thread run its handler also for a stop signal that another thread took.

    Threads that run users' code cannot be deaf, since a process that one starts would be deaf too.
    Python writes each signal's number to a pipe, and a harmless signal ends the main thread's call.
    """
    if signal.getsignal(_HARMLESS) is not signal.SIG_DFL:
        yield
        return
    reading, writing = os.pipe()
    os.set_blocking(writing, False)
    main = threading.get_ident()

    def relay() -> None:
        while (number := os.read(reading, 1)[0]) != _NO_SIGNAL:
            if number in STOP_SIGNALS:
                signal.pthread_kill(main, _HARMLESS)

    signal.signal(_HARMLESS, lambda *_: None)
    thread = threading.Thread(target=relay, name="headrace-signals", daemon=True)
    with deaf_threads():
        thread.start()
    if (theirs := signal.set_wakeup_fd(writing)) != -1:
        signal.set_wakeup_fd(theirs)  # the script's event loop needs it
    try:
        yield
    finally:
        if (current := signal.set_wakeup_fd(-1)) != writing:
            signal.set_wakeup_fd(current)
        os.write(writing, bytes([_NO_SIGNAL]))
        thread.join()
        signal.signal(_HARMLESS, signal.SIG_DFL)
        os.close(reading)
        os.close(writing)


class WorkerInterrupted(BaseException):
    """Ends a call that would not return. It is no Exception, so that the call cannot swallow it."""


class Signals:
    def __init__(self, on_signal: Callable[[], None]) -> None:
        self.received: int | None = None
        self._on_signal = on_signal
        self._ours: list[signal.Signals] = []
        self._is_interrupting = False
        self.is_in_worker = False

    @contextmanager
    def handled(self) -> Iterator[None]:
        """Handlers that the script has set are left alone."""
        if threading.current_thread() is not threading.main_thread() or self._ours:
            yield
            return
        self._ours = [each for each in STOP_SIGNALS if signal.getsignal(each) in _UNCLAIMED]
        before = {each: signal.signal(each, self._handle) for each in self._ours}
        try:
            with _rousing_main_thread():
                yield
        finally:
            self._ours = []
            for each, handler in before.items():
                signal.signal(each, handler)

    def _handle(self, number: int, frame: FrameType | None) -> None:
        if not self._is_interrupting:
            self.received = self.received or number
            self._on_signal()
            return
        self._is_interrupting = False
        if self.is_in_worker:
            raise WorkerInterrupted

    def interrupt_worker(self) -> None:
        if self.is_in_worker and (ours := self._ours) and (main := threading.main_thread().ident):
            self._is_interrupting = True
            signal.pthread_kill(main, ours[0])


class CallingThread:
    """Lends the thread that waits in `execute` to the worker."""

    def __init__(self, signals: Signals) -> None:
        self._signals = signals
        self._work: queue.SimpleQueue[Callable[[], None] | None] = queue.SimpleQueue()

    def run(self, work: Callable[[], None] | None) -> None:
        """None ends the loan."""
        self._work.put(work)

    def interrupt(self) -> None:
        self._signals.interrupt_worker()

    def serve(self) -> None:
        for work in iter(self._work.get, None):
            with suppress(WorkerInterrupted):
                self._signals.is_in_worker = True
                try:
                    work()
                finally:
                    self._signals.is_in_worker = False
