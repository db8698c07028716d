"""SIGINT and SIGTERM while a script waits for its job, and a worker on the waiting thread."""

import os
import queue
import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from types import FrameType
from typing import Any

STOP_SIGNALS = signal.SIGINT, signal.SIGTERM
_HARMLESS = signal.SIGURG
_NO_SIGNAL = 0
_UNCLAIMED = signal.SIG_DFL, signal.SIG_IGN, signal.default_int_handler
_FOR_FORKS: dict[int, Any] = {}
"""The handlers that a forked process gets in place of the job's."""
_WAKEUP_PIPES: set[int] = set()
_forking = threading.local()


def _before_fork() -> None:
    """Python drops a signal that a child catches before its handlers are back, so it must wait."""
    _forking.mask = signal.pthread_sigmask(signal.SIG_BLOCK, STOP_SIGNALS)


def _after_fork() -> None:
    signal.pthread_sigmask(signal.SIG_SETMASK, _forking.mask)


def _after_fork_in_child() -> None:
    """A process that a function forks is not the job, so `terminate()` and Ctrl-C must end it."""
    while _FOR_FORKS:
        signal.signal(*_FOR_FORKS.popitem())
    if _WAKEUP_PIPES and (current := signal.set_wakeup_fd(-1)) not in _WAKEUP_PIPES:
        signal.set_wakeup_fd(current)
    _WAKEUP_PIPES.clear()
    _after_fork()


os.register_at_fork(
    before=_before_fork, after_in_parent=_after_fork, after_in_child=_after_fork_in_child
)


def take_signal(number: int, handler: Callable[[int, FrameType | None], None]) -> None:
    """Set a handler that forked processes do not inherit."""
    _FOR_FORKS[number] = signal.getsignal(number)
    signal.signal(number, handler)


def _give_back(number: int) -> None:
    if number in _FOR_FORKS:
        signal.signal(number, _FOR_FORKS[number])
        del _FOR_FORKS[number]


def hear_signals() -> None:
    """For a thread that runs users' code. A program that it starts inherits what it blocks."""
    signal.pthread_sigmask(signal.SIG_UNBLOCK, STOP_SIGNALS)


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

    take_signal(_HARMLESS, lambda *_: None)
    _WAKEUP_PIPES.add(writing)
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
        _give_back(_HARMLESS)
        _WAKEUP_PIPES.discard(writing)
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
        for each in self._ours:
            take_signal(each, self._handle)
        try:
            with _rousing_main_thread():
                yield
        finally:
            taken, self._ours = self._ours, []
            for each in taken:
                _give_back(each)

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
